"""The scheduler's PAUSE, with a pruner that pauses each trial at its second step."""

from contextlib import closing

import pytest

from hpsearch.search.job import Decision
from hpsearch.search.pruners.pruning import PRUNERS, Pruner
from hpsearch.search.storage.store import read_trials
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.users import ADMIN

LINE = {"x": {"low": 0.0, "high": 1.0}}


class Pausing(Pruner):
    def decide(self, number, step, best, latest):
        return Decision.PAUSE if step == 2 else Decision.CONTINUE


@pytest.fixture(autouse=True)
def pausing(monkeypatch):
    monkeypatch.setitem(PRUNERS, "median", Pausing)


def falling(params):
    return [3.0, 2.0, params["x"]]


@pytest.mark.parametrize(("count", "reproducible"), [(3, False), (12, True)])
def test_a_paused_trial_frees_its_slot_and_is_resumed(search, count, reproducible):
    starts = []
    found = search(
        lambda params: starts.append(params) or falling(params),
        LINE,
        trials=count,
        reproducible=reproducible,
    )
    settings = [trial.params for trial in found.trials]
    assert starts[:3] == settings[:3]  # With one slot, and before any has ended.
    assert [starts.count(each) for each in settings] == [2] * count
    assert {trial.state for trial in found.trials} == {"COMPLETE"}
    assert all(t.curve == ((1, 3.0), (2, 2.0), (3, t.params["x"])) for t in found.trials)


def test_a_paused_trial_is_stored_as_unfinished_and_a_later_run_resumes_it(search, database):
    with pytest.raises(KeyboardInterrupt):
        search(falling, LINE, database=database, trials=2, interrupt_after=4)
    before = read_trials(database, "s")
    assert [(trial.state, trial.value) for trial in before] == [("WAITING", None)] * 2
    found = search(falling, LINE, database=database, trials=2)
    assert [trial.value for trial in found.trials] == [trial.params["x"] for trial in before]


def test_a_leased_trial_is_paused_by_the_same_loop(tmp_path):
    study = {"name": "s", "external": True, "metric": "loss", "direction": "minimize"}
    (folder := ServiceFolder(tmp_path)).lay_out()
    with closing(Service(folder, ServiceOptions(0))) as service:
        service.submit(study | {"space": LINE, "search": {"trials": 1}}, ADMIN)
        leases = service.lease_manager("s")
        first = leases.ask("a")
        assert leases.report(0, first["lease"], 2, 0.9) == {"stop": True}
        assert [trial.state for trial in leases.trials] == ["WAITING"]
        again = leases.ask("b")
        assert (again["number"], again["params"]) == (0, first["params"])
        assert leases.report(0, again["lease"], 2, 0.9) == {"stop": False}
        leases.tell(0, again["lease"], 0.5, None)
        assert [trial.value for trial in service.trials("s")] == [0.5]
