"""`hpsearch import` of studies that Optuna wrote, and trials that Optuna enqueues."""

import logging
import math
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import optuna
import pytest
from ruamel.yaml import YAML

from hpsearch import run_study
from tests.run.earlier.studies import SPACE, bowl, contents, save_studies, tune

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")


def network(trial):
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    layers = trial.suggest_int("layers", 1, 2)
    second = trial.suggest_int("second", 8, 64, step=8) if layers == 2 else 0
    solver = trial.suggest_categorical("solver", ["adam", "sgd", None])
    momentum = trial.suggest_float("momentum", 0, 0.9, step=0.1) if solver == "sgd" else 0
    return rate + second + momentum


def unlucky(trial):
    units = trial.suggest_int("hidden units", 4, 512, log=True)
    units += sum(trial.suggest_categorical("sizes", [[64], [64, 32]]))
    if trial.number == 1:
        raise ValueError
    if trial.number == 3:
        trial.report(-1, step=2)
    if trial.number in (2, 3):
        raise optuna.TrialPruned
    return math.inf if trial.number == 4 else units


def two_parents(trial):
    chosen = [trial.suggest_categorical(name, ["p", "q"]) for name in "ab"]
    return trial.suggest_float("x", 0, 1) + (chosen == ["p", "q"] and trial.suggest_int("n", 1, 99))


def trade_off(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    return x + y, x


def limited(trial):
    trial.set_constraint("heat", 0.5 - (x := trial.suggest_float("x", 0, 1)))
    return x


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A file, and its studies by name."""
    studies = {}
    with warnings.catch_warnings(action="ignore"):  # Of lists as choices, and of new features.
        for objective in (network, unlucky, two_parents, trade_off, limited):
            study = studies[objective.__name__] = optuna.create_study(
                study_name=objective.__name__,
                sampler=optuna.samplers.RandomSampler(0),
                directions=["minimize", "maximize"][: 1 + (objective is trade_off)],
            )
            study.optimize(
                objective, 12 if objective in (network, two_parents) else 7, catch=ValueError
            )
        studies["trade_off"].set_metric_names(["cost", "gain"])
        studies["network"].enqueue_trial({"rate": 0.5})
        return save_studies(tmp_path_factory.mktemp("optuna") / "old.db", studies.values()), studies


def returning(score):
    return lambda **given: score


@pytest.fixture
def carry_on(old, hpsearch_cli):
    """The imported study, its result after one more trial with a poor score, and Optuna's own."""

    def run(name, score=9999):
        study = YAML(typ="safe").load(hpsearch_cli("import", old[0], "--study", name).stdout)
        study["search"]["trials"] = 1
        found = run_study(study, "run", function=returning(score))
        assert found.warnings == []
        assert found.best.value == min(each.values[0] for each in old[1][name].best_trials)
        return study, found, old[1][name]

    return run


def test_a_study_goes_on_with_its_conditions_and_what_was_enqueued(old, carry_on, hpsearch_cli):
    before = contents(old[0].parent)
    assert "--study" in hpsearch_cli("import", old[0]).stderr
    study, found, theirs = carry_on("network")
    assert study["space"] == {
        "rate": {"low": 1e-4, "high": 1, "scale": "log", "type": "float"},
        "layers": {"values": [1, 2]},
        "second": {"low": 8, "high": 64, "step": 8, "type": "int", "when": {"layers": 2}},
        "solver": ["adam", "sgd", None],
        "momentum": {
            "low": 0,
            "high": 0.9,
            "step": 0.1,
            "type": "float",
            "when": {"solver": "sgd"},
        },
    }
    assert (len(found.trials), found.trials.rate[12]) == (13, 0.5)
    assert (found.best.params, contents(old[0].parent)) == (
        pytest.approx(theirs.best_params),
        before,
    )

    theirs.trials_dataframe().to_csv("frame.csv")
    study["search"]["history"] = ["frame.csv"]
    assert len(run_study(study, "run", function=returning(9999)).trials) == 13


def test_a_condition_may_have_two_parents(carry_on):
    assert carry_on("two_parents")[0]["space"]["n"]["when"] == {"a": "p", "b": "q"}


def test_trials_without_a_score_are_left_out_and_a_pruned_one_cannot_win(carry_on):
    study, found, theirs = carry_on("unlucky")
    assert study["space"]["sizes"] == [[64], [64, 32]]
    assert found.trials.state.tolist() == ["COMPLETE", "PRUNED", *["COMPLETE"] * 3]
    assert (found.trials.value[1], found.best.params) == (-1, theirs.best_params)


def test_several_objectives_keep_their_names_directions_and_front(carry_on):
    study, found, theirs = carry_on("trade_off", {"cost": 9, "gain": -9})
    assert (study["metric"], study["direction"]) == (["cost", "gain"], ["minimize", "maximize"])
    assert {each.number for each in found.front} == {each.number for each in theirs.best_trials}


def test_a_trial_that_broke_a_constraint_does_not_win(carry_on):
    study, found, theirs = carry_on("limited", {"value": 9, "heat": 0})
    assert study["constraints"] == {"heat": {"max": 0}}
    assert found.trials.value.min() < found.best.value == theirs.best_value


def test_an_old_file_is_read_without_a_trace(old, hpsearch_cli, monkeypatch):
    with closing(sqlite3.connect(save_studies("old.db", [old[1]["network"]]))) as database:
        database.executescript(  # This is the layout of Optuna 3.0 and 3.1.
            "DROP INDEX ix_trials_study_id; UPDATE alembic_version SET version_num = 'v3.0.0.d'"
        )
    before = contents(".")
    monkeypatch.setattr(logging.root, "handlers", [])
    study = YAML(typ="safe").load(hpsearch_cli("import", "old.db").stdout)
    assert study["search"]["history"] == [str(Path("old.db").resolve())]
    assert (contents("."), logging.root.handlers) == (before, [])


def ours():
    return optuna.load_study(study_name="study", storage="sqlite:///run/study.db")


def test_enqueued_trials_run_even_past_the_budget():
    tune()
    study = ours()
    for settings in ({"x": 0.3, "kind": "a"}, {"x": 7}, {"kind": "b"}):
        study.enqueue_trial(settings, user_attrs={"by": "me"})
    found = tune()
    assert found.trials.state[3:].tolist() == ["COMPLETE", "FAIL", "COMPLETE"]
    assert (found.best.number, found.trials.kind[5]) == (3, "b")
    assert "x: 7 is outside the space" in found.warnings[0]
    best = ours().best_trial
    assert (best.params, best.user_attrs) == ({"x": 0.3, "kind": "a"}, {"by": "me"})
    assert len(tune(trials=6).trials) == 7


def test_a_trial_that_is_enqueued_during_a_run_takes_no_other_s_number(monkeypatch):
    monkeypatch.setattr("hpsearch.search.storage.writer._MAX_BACKLOG", 0)

    def enqueuing(x, kind):
        with Path("calls").open("a") as file:
            print(x, file=file)
        if len(Path("calls").read_text().split()) == 2:
            ours().enqueue_trial({"x": 0.3, "kind": "a"})
        return bowl(x, kind)

    found = run_study(
        {"space": SPACE, "metric": "loss", "direction": "minimize", "search": {"trials": 8}},
        "run",
        function=enqueuing,
        same_code=True,
    )
    calls = list(map(float, Path("calls").read_text().split()))
    assert (found.best.value, found.trials.x.tolist()) == (0, calls)
    assert [(each.number, each.params["x"]) for each in ours().trials] == list(enumerate(calls))
