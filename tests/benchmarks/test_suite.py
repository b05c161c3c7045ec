"""The parts of the accuracy suite that need no data package."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.suite.cache import Cache, split_name

SUITE = Path(__file__).parents[2] / "benchmarks" / "suite"
catalogue, standings = (
    SimpleNamespace(**runpy.run_path(str(SUITE / f"{name}.py")))
    for name in ("catalogue", "standings")
)


def test_the_halves_are_apart_and_each_has_every_kind():
    assert len(catalogue.TABLES) == 44
    for names in catalogue.HALVES.values():
        assert len(names) == 22
        assert len(set(names) & set(catalogue.LONG_RUNS)) == 8
        tags = {tag for name in names for tag in catalogue.TABLES[name].tags.split()}
        assert tags == set(catalogue.TAGS)


def splits(*errors, verdict="unclear"):
    return [{"error": error, "seconds": 1, "verdict": verdict} for error in errors]


def catboost_goal(results):
    return next(line for line in standings.goals_table(results).splitlines() if "catboost" in line)


def test_one_bad_table_fails_a_goal_whose_mean_is_met():
    results = {
        "a": {"ours-60": splits(1, 3), "catboost": splits(4, 4)},
        "b": {"ours-60": splits(1.125), "catboost": splits(1)},
    }
    assert catboost_goal(results).endswith("| 0.750 | 1.125 (b) | no |")
    results["b"]["ours-60"] = splits(1)
    assert catboost_goal(results).endswith("| yes |")


def test_a_goal_is_not_judged_while_a_table_is_missing():
    results = {
        "a": {"ours-60": splits(1), "catboost": splits(2)},
        "b": {"ours-60": splits(1), "catboost": []},
    }
    assert "| 1 of 2 |" in catboost_goal(results)
    assert catboost_goal(results).endswith("|  |")


def test_a_goal_for_the_median_is_not_met_by_one_large_win():
    errors = {"a": 0.25, "b": 1, "c": 1}
    results = {name: {"ours": splits(each), "peer": splits(1)} for name, each in errors.items()}
    goals = [standings.Goal("ours", "peer", 0.99, is_median=each) for each in (False, True)]
    *_, by_mean, by_median = standings.goals_table(results, goals).splitlines()
    assert by_mean.endswith("| 1.000 | 0.630 | 1.000 (b) | yes |") and by_median.endswith("| no |")


def test_a_table_of_several_splits_counts_once_towards_the_share_helped():
    results = {
        "a": {"ours-60": splits(1, verdict="helped")},
        "b": {"ours-60": splits(1, verdict="helped") + splits(1)},
    }
    assert standings.tuning_lines(results) == "- ours-60: tuning helped on 75% of 2 tables."


def test_a_result_is_not_reused_on_another_split(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=["a", "b", "depth"])
    (tmp_path / "tables").mkdir()
    pd.concat([frame] * 2).to_csv(tmp_path / "tables" / "quakes.csv", index=False)
    (cache := Cache(tmp_path)).fill("quakes", "peer", lambda written, folder: {"error": 1})
    split_name.cache_clear()
    assert cache.results("quakes", "peer") == [{"error": 1}]
    split_name.cache_clear()
    monkeypatch.setattr("hpsearch.data.structure.infer._is_usable", lambda *_: False)
    assert cache.results("quakes", "peer") == []
