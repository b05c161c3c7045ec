"""`asha` for clients, agents and people."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from hpsearch import Client
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.users import ADMIN

AIMS = {"name": "s", "metric": "loss", "direction": "minimize", "space": {"x": [1, 2, 3, 4]}}
SEARCH = {"trials": 4, "steps": 9, "pruner": {"name": "asha", "warmup": 1}}
PAUSES = {"pruner": SEARCH["pruner"] | {"checkpoints": True}}
STUDY = AIMS | {"external": True, "search": SEARCH | PAUSES}


def outcomes(trials):
    return {trial.params["x"]: (trial.state, trial.last_step) for trial in trials}


def test_a_client_trains_each_step_once(home):
    (client := Client()).submit(STUDY)
    trained = Counter()
    for trial in client.trials("s"):
        for step in range((trial.last_step or 0) + 1, trial.stop_step + 1):
            trained[trial.number, step] += 1
            assert not trial.report(step, trial.params["x"] + 1 / step)
        trial.tell(trial.params["x"] + 1 / step)
    assert set(trained.values()) == {1}
    found = outcomes(home.service.trials("s"))
    assert (found[1], found[4]) == (("COMPLETE", 9), ("PRUNED", 1))


def test_a_client_that_starts_again_is_told_so(home):
    (client := Client()).submit(STUDY)
    with pytest.warns(UserWarning, match="started again from its first step"):
        for trial in client.trials("s"):
            for step in range(1, trial.stop_step + 1):
                trial.report(step, trial.params["x"])
            trial.tell(trial.params["x"])


def test_rungs_and_a_leg_outlast_the_service(tmp_path):
    (folder := ServiceFolder(tmp_path)).lay_out()
    with closing(Service(folder, ServiceOptions(0))) as service:
        service.submit(STUDY, ADMIN)
        for key in "abc":
            told = (leases := service.lease_manager("s")).ask(key)
            leases.tell(told["number"], told["lease"], told["params"]["x"], None)
        promoted = leases.ask("d")
        assert (promoted["last_step"], promoted["stop_step"], promoted["max_steps"]) == (1, 3, 9)
    with closing(Service(folder, ServiceOptions(0))) as service:
        leases = service.lease_manager("s")
        leases.tell(told["number"], told["lease"], told["params"]["x"], None)  # A repeat.
        assert leases.ask("d") == promoted
        leases.tell(promoted["number"], promoted["lease"], 0.5, None)
        assert sorted(len(trial.rungs) for trial in leases.trials if trial.is_paused) == [1, 1, 2]


FUNCTION = """
def f(x, checkpoint_dir, stop_step):
    for step in range(len(list(checkpoint_dir.iterdir())) + 1, stop_step + 1):
        (checkpoint_dir / str(step)).touch(exist_ok=False)
        yield x + 1 / step
"""


def test_an_agent_resumes_and_deletes_its_checkpoints(home, write_study, hpsearch_cli, monkeypatch):
    monkeypatch.setattr("hpsearch.service.client.agent.start_backend", lambda spec: InlineBackend())
    Path("legged.py").write_text(FUNCTION)
    done = hpsearch_cli("agent", write_study(AIMS | {"function": "legged:f", "search": SEARCH}))
    assert done.returncode == 0 and "paused at step 3" in done.stdout + done.stderr
    trials = home.service.trials("s")
    assert outcomes(trials)[1] == ("COMPLETE", 9)
    kept = {int(each.parent.name) for each in Path("runs/s-agent/trials").glob("*/checkpoint")}
    assert kept == {trial.number for trial in trials if trial.state == "COMPLETE"}


def test_a_person_is_asked_for_one_leg_at_a_time(in_tmp, write_study, hpsearch_cli):
    file, legs = write_study(STUDY | {"search": STUDY["search"] | {"trials": 2, "steps": 3}}), []
    while (asked := hpsearch_cli("ask", file)).returncode == 0:
        trial = json.loads(asked.stdout)
        legs.append((trial["params"]["x"], trial["last_step"], trial["stop_step"]))
        assert not hpsearch_cli("tell", file, trial["number"], "--value", legs[-1][0]).returncode
    assert [leg[1:] for leg in legs] == [(None, 1), (None, 1), (1, 3)]
    assert legs[2][0] == min(legs[0][0], legs[1][0])
