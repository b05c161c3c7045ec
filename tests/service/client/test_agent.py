"""What an agent runs, and what its code can see."""

from pathlib import Path

import pytest

from hpsearch import Client
from hpsearch.search.backends.inline import InlineBackend
from tests.fixtures.service import OBJECTIVES, STUDY


@pytest.mark.parametrize(
    "change",
    [
        {"direction": "maximize"},
        {"metric": ["loss", "size"]},
        {"constraints": {"size": {"max": 1}}},
        {"model": {"epochs": 2}},
    ],
    ids=lambda each: next(iter(each)),
)
def test_an_agent_whose_scores_mean_something_else_runs_nothing(
    home, change, write_study, hpsearch_cli
):
    Client().submit(STUDY)
    refused = hpsearch_cli(
        "agent", write_study(OBJECTIVES | change | {"command": ["true", "{params}"]})
    )
    assert refused.returncode == 2 and f"{next(iter(change))}: the service's" in refused.stderr
    assert home.service.trials("study") == []


def test_an_agents_function_never_sees_the_token(home, write_study, hpsearch_cli, monkeypatch):
    monkeypatch.setattr("hpsearch.service.client.agent.start_backend", lambda spec: InlineBackend())
    Path("peeking.py").write_text(
        "import os\nseen = 'HPSEARCH_TOKEN' in os.environ\n"
        "def f(x): return int(seen or 'HPSEARCH_TOKEN' in os.environ)"
    )
    assert (
        hpsearch_cli("agent", write_study(OBJECTIVES | {"function": "peeking:f"})).returncode == 0
    )
    assert [each.value for each in home.service.trials("study")] == [0, 0]


def test_an_agent_passes_off_no_other_codes_or_spaces_winner(
    home, write_study, hpsearch_cli, monkeypatch
):
    monkeypatch.setattr("hpsearch.service.client.agent.start_backend", lambda spec: InlineBackend())

    def agent(digit, *options, **keys):
        Path("job.sh").write_text(f"""echo 'hpsearch: {{"loss": {digit}}}'""")
        study = write_study(OBJECTIVES | keys | {"command": ["sh", "job.sh", "{x}"]})
        done = hpsearch_cli("agent", study, *options)
        return done.stderr if done.returncode else "done"

    assert agent(1) == agent(1) == "done"
    home.start()
    assert "job.sh changed since this study's trials ran" in agent(2)
    assert "space: the service's 'study' has" in agent(1, space={"x": [20, 30]})
    assert agent(2, "--same-code") == agent(2) == "done"


def test_an_agent_keeps_its_variables_and_resources_to_itself(
    home, write_study, hpsearch_cli, monkeypatch
):
    program = ["sh", "-c", "echo loss=$X$CUDA_VISIBLE_DEVICES"]
    own = {"env": {"X": "{x}"}, "resources": {"gpus": 1}, "search": {"grace": 1}}
    study = write_study(OBJECTIVES | own | {"command": program})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hpsearch_cli("agent", study).returncode == 2 and not home.states()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert hpsearch_cli("agent", study).returncode == 0
    assert sorted(each.value for each in home.service.trials("study")) == [17, 27]
    assert home.service.queue.get("study").study.keys().isdisjoint(["env", "resources"])


def test_an_agent_reads_a_pattern_and_passes_on_a_trials_own_pruning(
    home, write_study, hpsearch_cli, monkeypatch
):
    monkeypatch.setattr("hpsearch.service.client.agent.start_backend", lambda spec: InlineBackend())
    program = {"command": ["echo", "got {x}"], "report": {"pattern": "got (?P<loss>.+)"}}
    done = hpsearch_cli("agent", write_study(OBJECTIVES | program))
    assert (done.stdout + done.stderr).count("loss is read from") == 1
    assert sorted(each.value for each in home.service.trials("study")) == [1, 2]
    Path("giving_up.py").write_text(
        "import optuna\ndef f(x):\n    if x == 2: raise optuna.TrialPruned\n    return x"
    )
    hpsearch_cli("agent", write_study(OBJECTIVES | {"function": "giving_up.f"}, "other"))
    states = {each.params["x"]: each.state for each in home.service.trials("other")}
    assert states == {1: "COMPLETE", 2: "PRUNED"}
