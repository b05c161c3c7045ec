"""Each finding, on a study made to have that fault and on a healthy one."""

import json
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from hpsearch import run_study
from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.supervised.network.family import NetworkFamily
from hpsearch.results.advice.findings import SearchFacts, _overfit, _span
from hpsearch.results.advice.ranges import bounds, is_legal, widened
from hpsearch.results.summary import Diagnostics
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
RATES = {"low": 1e-5, "high": 30, "scale": "log"}


def table(rows, columns, signal, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=signal(X) + noise * rng.normal(size=rows))
    frame.to_csv("table.csv", index=False)
    return {"path": "table.csv", "target": "y"}


def linear(X):
    return X.sum(axis=1) / X.shape[1] ** 0.5


def run(data, space, trials=6, final="best", **model):
    study = {
        "data": data,
        "validation": {"holdout": 0.3},
        "preprocess": {"numeric": "standard"},
        "model": {"hidden_layer_sizes": [16], "max_iter": 15} | model,
        "space": space,
        "search": {"sampler": "random", "trials": trials, "pruner": "none"},
        "final": final,
    }
    result = run_study(study)
    return result, {finding.kind: finding for finding in result.findings}


def test_a_healthy_study_has_no_findings():
    space = {"learning_rate": {"low": 1e-4, "high": 1, "scale": "log"}, "l2": [0, 0.3, 3]}
    result, found = run(table(3000, 3, linear, 0.5), space, trials=30, dropout=0.5)
    assert set(found) <= {"untuned"}
    assert not (result.folder / "next.yaml").exists()


def test_best_values_at_an_edge_move_the_range_in_a_study_that_runs():
    space = {"learning_rate": {"low": 3e-5, "high": 1e-3, "scale": "log"}}
    result, found = run(table(1000, 3, linear, 0.2), space, trials=20)
    assert "learning_rate" in found["edge"].evidence
    assert "untuned" in found
    following = run_study(result.folder / "next.yaml")
    assert following.folder != result.folder
    assert following.trials.learning_rate[0] == result.best.params["learning_rate"]
    assert following.trials.learning_rate.max() > 1e-3
    assert following.best.value < result.best.value


def test_a_parameter_that_does_nothing_is_named():
    space = {"learning_rate": RATES | {"high": 0.1}, "plateau_divisor": {"low": 2, "high": 9}}
    _, found = run(table(400, 3, linear, 0.2), space, trials=40, final="none")
    assert found["no_effect"].evidence.startswith("plateau_divisor made no difference")


def test_divergence_is_traced_to_a_rate():
    space = {"learning_rate": RATES | {"low": 1e-3, "high": 1000}}
    result, found = run(table(400, 3, linear, 0.2), space, trials=20, final="none", solver="sgd")
    lowest = result.trials.query("state == 'FAIL'").learning_rate.min()
    assert f"{lowest:.4g}" in found["diverged"].advice
    assert f"high: {lowest}" in (result.folder / "next.yaml").read_text()


def test_too_few_epochs():
    space = {"learning_rate": [0.001, 0.0012, 0.0015]}
    result, found = run(table(600, 3, linear, 0.05), space, schedule="constant", max_iter=10)
    assert found["still_improving"].advice == "Raise max_iter to 20."
    assert "max_iter: 20" in (result.folder / "next.yaml").read_text()


def test_overfitting_and_too_few_rows():
    model = {"hidden_layer_sizes": [64], "max_iter": 60, "early_stopping": False, "dropout": 0}
    _, found = run(table(300, 60, linear, 0.2), {"learning_rate": [0.01, 0.02]}, **model)
    assert {"overfit", "more_data"} <= set(found)
    assert "underfit" not in found


def test_a_wide_gap_in_accuracy_is_overfitting_even_among_many_classes():
    known = Diagnostics(training=0.983, validation=0.849, chance=0.04)
    spec = StudySpec.model_construct(metric="accuracy", direction="maximize")
    assert [
        each.finding.kind for each in _overfit(SearchFacts(spec, NetworkFamily, [], {}, known))
    ] == ["overfit"]


def test_drift_is_not_taken_for_overfitting():
    rng, day = np.random.default_rng(0), np.arange(900)
    x = rng.normal(size=900)
    y = np.where(day < 450, 3, 0) + day / 60 + x + rng.normal(0, 0.3, 900)
    rows = {"day": np.datetime64("2020-01-01") + day, "x": x, "y": y}
    pd.DataFrame(rows).to_csv("table.csv", index=False)
    study = {"data": {"path": "table.csv", "target": "y"}, "validation": {"time": "day"}}
    study |= {
        "model": {"hidden_layer_sizes": [16], "max_iter": 30},
        "space": {"learning_rate": [0.01, 0.02]},
    }
    found = {finding.kind for finding in run_study(study).findings}
    assert "drift" in found
    assert "overfit" not in found


def test_equal_best_values_are_given_once():
    assert (_span(128, 128), _span(64, 128)) == ("128", "64 to 128")


def test_underfitting():
    data = table(1500, 2, lambda X: X[:, 0] + X[:, 0] * X[:, 1], 0.1)
    _, found = run(data, {"learning_rate": [0.01, 0.02]}, hidden_layer_sizes=[])
    assert "hidden_layer_sizes [64, 64]" in found["underfit"].advice
    assert not {"overfit", "more_data"} & set(found)


def test_nothing_to_learn():
    result, found = run(table(600, 3, lambda X: 0, 1), {"learning_rate": RATES | {"high": 0.1}})
    assert set(found) == {"chance"}
    summary = json.loads((result.folder / "summary.json").read_text())
    assert summary["findings"][0]["advice"] == found["chance"].advice


def test_a_programs_range_stays_since_nothing_shows_what_it_takes():
    report = "import sys; print('hpsearch: {{\"loss\": %s}}' % (9 - float(sys.argv[1])))"
    study = {
        "command": [sys.executable, "-S", "-c", report, "{x}"],
        "metric": "loss",
        "direction": "minimize",
        "space": {"x": {"low": 2, "high": 4, "step": 0.2}},
        "search": {"sampler": "grid"},
    }
    result = run_study(study)
    assert [each.advice for each in result.findings] == ["If x may be above 4, search there too."]
    assert not (result.folder / "next.yaml").exists()


TREE, BOOSTER = "sklearn.tree.DecisionTreeRegressor", "lightgbm.LGBMRegressor"


@pytest.mark.parametrize(
    ("estimator", "name", "dimension", "end", "expected"),
    [
        (BOOSTER, "num_leaves", {"low": 4, "high": 64, "scale": "log"}, 0, None),
        (BOOSTER, "num_leaves", [2, 4, 8], 0, None),
        (BOOSTER, "num_leaves", [2, 4, 8], 1, (2, 16)),
        (BOOSTER, "max_depth", {"low": 3, "high": 9}, 0, None),
        (TREE, "max_leaf_nodes", {"low": 4, "high": 64, "scale": "log"}, 0, (2, 64)),
        (TREE, "min_samples_split", {"low": 2, "high": 20}, 0, None),
        (TREE, "min_weight_fraction_leaf", {"low": 0.1, "high": 0.4}, 1, (0.1, 0.475)),
        (TREE, "max_features", {"low": 0.1, "high": 1.0, "scale": "log"}, 1, None),
        (TREE, "max_depth", {"low": 5, "high": 13, "step": 4}, 0, (1, 13)),
        (TREE, "ccp_alpha", {"low": 1.0, "high": 3.0, "or": 3.1}, 1, None),
        (TREE, "ccp_alpha", {"low": 0.1, "high": 1, "scale": "log", "or": 0}, 0, (0.01, 1)),
        ("sklearn.neighbors.KNeighborsRegressor", "n_neighbors", [20, 40, 80], 1, (20, 90)),
        ("sklearn.cross_decomposition.PLSRegression", "n_components", [1, 2, 3], 1, None),
        (None, "beta_2", {"low": 0.9, "high": 0.99}, 1, (0.9, 0.9999)),
        (None, "plateau_divisor", {"low": 2, "high": 20}, 0, None),
    ],
)
def test_a_bound_moves_only_to_where_it_is_legal(estimator, name, dimension, end, expected, in_tmp):
    if estimator == BOOSTER:
        pytest.importorskip("lightgbm")
    written = {"data": table(120, 3, linear, 0.1) | {"test": 0}, "space": {name: dimension}}
    study = prepare(StudySource(written | {"estimator": estimator}).spec, in_tmp)
    limits, legal = study.kind.limits.get(name), partial(is_legal, study, name)
    wider = widened(study.space.dimensions[name], end, limits, legal)
    assert (wider and bounds(wider)) == expected


def test_an_estimators_next_study_runs_without_a_failure():
    study = {"data": table(200, 3, lambda X: X[:, 0] > 0, 0.6), "estimator": TREE}
    study |= {"space": {"max_leaf_nodes": {"low": 4, "high": 64, "scale": "log", "points": 12}}}
    first = run_study(study | {"search": {"sampler": "grid", "pruner": "none"}, "final": "none"})
    trials = run_study(first.folder / "next.yaml").trials
    assert trials.max_leaf_nodes.min() == 2 and set(trials.state) == {"COMPLETE"}


@pytest.mark.parametrize(
    ("name", "dimension", "end", "expected"),
    [
        ("dropout", Range(low=0, high=0.5), 0, None),
        ("dropout", Range(low=0, high=0.8), 1, Range(low=0, high=0.9)),
        ("batch_size", Choices(values=[16, 32, 64]), 0, Choices(values=[8, 16, 32, 64])),
        ("batch_size", Choices(values=[1, 2, 4]), 0, None),
        ("solver", Choices(values=["sgd", "adam", "cg"]), 1, None),
        ("momentum", Range(low=0.5, high=0.9, scale="near-one"), 1, {"high": 0.975}),
    ],
)
def test_a_range_grows_only_into_valid_values(name, dimension, end, expected):
    expected = dimension.model_copy(update=expected) if isinstance(expected, dict) else expected
    assert widened(dimension, end, NetworkFamily.limits.get(name)) == expected
