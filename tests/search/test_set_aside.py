"""Which stored trials count, and what a search does with failures, clocks and shared lists."""

import json
import sqlite3
from contextlib import closing, suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hpsearch import run_study
from hpsearch.objectives.supervised.estimator_trainer import instantiate
from hpsearch.search.job import Failure
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.storage.store import read_trials
from hpsearch.spec.dimensions import Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import RECORDED, State, Trial, in_play
from hpsearch.utils.errors import SearchError

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
LINE = {"x": {"low": 0.0, "high": 1.0}}


def by_x(params):
    return [params["x"]]


def tune(space, function=lambda x: x, **others):
    study = {"space": space, "metric": "loss", "direction": "minimize"} | others
    return run_study(study, "run", function=function)


def test_only_trials_inside_the_space_win_and_count(hpsearch_cli):
    assert tune({"x": [2, 3]}, search={"trials": 2}).best.value == 2
    moved = tune({"x": [20, 30]}, search={"trials": 2})
    assert (moved.best.value, sorted(moved.trials.x)) == (20, [2, 3, 20, 30])
    reasons = pd.read_csv("run/trials.csv").set_aside.fillna("").tolist()
    assert reasons == ["its settings are outside the space"] * 2 + [""] * 2
    shown = json.loads(hpsearch_cli("show", "run", "--json").stdout)
    assert [each["value"] for each in shown["leaderboard"]] == [20, 30]
    assert (shown["best"]["value"], shown["trials"]["COMPLETE"]) == (20, 2)
    with pytest.raises(ValueError, match="trial 0 is set aside"):
        tune({"x": [20, 30]}, winner=0)
    back = tune({"x": [2, 3]}, search={"trials": 2})
    assert (back.best.value, len(back.trials)) == (2, 4)


@pytest.mark.parametrize(
    ("space", "start", "kept"),
    [
        ({"x": {"low": 1, "high": 9, "step": 2}}, [], [1, 3]),
        ({"x": {"low": 1, "high": 9, "step": 2}}, [{"x": 2}], [1, 2, 3]),
        ({"x": {"low": 2, "high": 9}}, [], [2, 3]),
        ({"x": {"low": 2.0, "high": 9.0, "or": 1}}, [], [1, 2, 2.5, 3]),
        ({"x": [1, 2, 3], "new": [0, 1]}, [], []),
        ({"x": [1, 2], "new": {"values": [0, 1], "when": {"x": 1}}}, [], [2]),
        ({"other": [1, 2]}, [], []),
    ],
    ids=str,
)
def test_what_an_edited_space_still_holds(search, database, space, start, kept):
    search(by_x, {"x": [1, 2, 2.5, 3]}, database=database, sampler="grid")
    after = search(lambda params: [0.0], space, database=database, start=start, trials=5).trials
    assert sorted(trial.value for trial in in_play(after[:4])) == kept
    assert read_trials(database, "s") == after


def test_other_code_neither_prunes_nor_uses_up_patience(search, database):
    def run(scale, **settings):
        identity = {"(sources)": {"train.py": [str(scale)]}}
        curve_of = lambda params: [scale + params["x"]] * 20  # noqa: E731
        pruner = {"startup": 4, "warmup": 1}
        return search(
            curve_of, LINE, database=database, identity=identity, pruner=pruner, **settings
        )

    best = min(run(0, trials=12).trials, key=lambda trial: trial.value)
    new = run(100, trials=4, patience=4).trials[12:]
    assert [trial.state for trial in new] == ["COMPLETE"] * 4
    assert new[0].params == best.params


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
@pytest.mark.parametrize("as_start", [False, True])
def test_a_search_gets_past_its_first_failures(search, database, sampler, as_start):
    space, start = {"x": list(range(20))}, [{"x": x} for x in range(15) if as_start]
    order = search(by_x, space, sampler=sampler, start=start).trials
    works = {trial.params["x"] for trial in order[15:]}

    def mostly_broken(params):
        return by_x(params) if params["x"] in works else Failure("no such kernel")

    for _ in range(2):
        with suppress(SearchError):
            search(mostly_broken, space, database=database, sampler=sampler, start=start)
    found = search(mostly_broken, space, database=database, sampler=sampler, start=start)
    assert {trial.value for trial in found.trials if trial.state == "COMPLETE"} == works


@pytest.mark.parametrize("metrics", [["loss"], ["loss", "size"]])
@pytest.mark.parametrize("state", [State.FAIL, State.PRUNED])
def test_tpe_under_limits_avoids_trials_without_a_result(metrics, state):
    objectives = Objectives(metrics, ["minimize"] * len(metrics), {"size": {"max": 0.001}})
    space = Space({"x": Range(low=0.0, high=1.0, type="float")}, {})
    sampler = make_sampler(space, SearchSpec(sampler="tpe"), objectives, 0)
    for number in range(30):
        params, details = {"x": (x := (number + 0.5) / 30)}, {RECORDED: {"size": x}}
        scored = Trial(number, params, State.COMPLETE, x, details=details)
        sampler.learn(scored if x < 0.7 else Trial(number, params, state))
    assert max(sampler.suggest(number)["x"] for number in range(30, 40)) < 0.5


def test_seconds_ignore_the_wall_clock(search, database, monkeypatch):
    hours = count()
    back = SimpleNamespace(now=lambda: datetime(2030, 1, 1) - timedelta(hours=next(hours)))
    monkeypatch.setattr("hpsearch.search.scheduler.datetime", back)
    ticks = count()
    monkeypatch.setattr("hpsearch.search.scheduler.clock", SimpleNamespace(now=lambda: next(ticks)))
    search(by_x, LINE, database=database, trials=2)
    assert [trial.seconds for trial in read_trials(database, "s")] == [2, 2]


def test_a_stored_trial_across_a_change_of_clocks_has_its_true_seconds(search, database):
    search(by_x, LINE, database=database, trials=1)
    times = json.dumps(["2026-10-25T02:59:55", "2026-10-25T02:00:02"])
    with closing(sqlite3.connect(database.file)) as connection, connection:
        connection.execute(
            "UPDATE trial_system_attributes SET value_json = "
            "json_set(json_remove(value_json, '$.seconds'), '$.times', json(?))",
            [times],
        )
    assert read_trials(database, "s")[0].seconds == 7


def test_a_trial_cannot_change_the_lists_of_the_next():
    def grow(x, sizes, fixed):
        sizes.append(0)
        fixed["sizes"].append(0)
        return len(sizes) + len(fixed["sizes"])

    result = tune({"x": [1, 2, 3], "sizes": [[8]]}, grow, model={"fixed": {"sizes": [8]}})
    assert (result.trials.value.tolist(), result.best.params["sizes"]) == ([4] * 3, [8])


def test_each_fold_gets_its_own_lists():
    from sklearn.neural_network import MLPRegressor

    settings = {"hidden_layer_sizes": [8]}
    instantiate(MLPRegressor, settings).hidden_layer_sizes.append(1)
    assert settings == {"hidden_layer_sizes": [8]}


def test_the_model_comes_from_inside_the_space():
    def run(alphas):
        study = {"data": {"dataset": "diabetes"}, "estimator": "sklearn.linear_model.Ridge"}
        return run_study(study | {"space": {"alpha": alphas}, "final": "ensemble"}, "run")

    run([0.1, 1.0])
    result = run([1e4, 1e5])
    summary = json.loads(Path("run/summary.json").read_text())
    assert result.best.params == {"alpha": 1e4}
    assert {each["number"] for each in summary["finalists"]} <= {2, 3}
    assert summary["model"]["members"].keys() <= {"2", "3", "-1"}
