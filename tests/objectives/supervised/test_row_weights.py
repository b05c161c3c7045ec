from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, get_scorer_names

from hpsearch.data.folds import Fold
from hpsearch.data.rows import Rows
from hpsearch.model.metrics.choice import MetricChoice
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.outputs import Outputs
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.search.job import FULL_FIDELITY, Refit
from hpsearch.utils.errors import InputError

RNG = np.random.default_rng(0)
A, NOISE, W = RNG.normal(size=60), RNG.normal(size=60), RNG.integers(1, 4, 60).astype(float)
NUMBERS = pd.DataFrame({"a": A, "w": W, "y": np.exp(A + NOISE)})
CLASSES = NUMBERS.assign(y=np.where(A + NOISE > 0.5, "a", "b"))
FULL_BATCH = {"hidden_layer_sizes": [3], "solver": "lbfgs", "max_iter": 6, "dtype": "float64"}
NETWORK = {"model": FULL_BATCH | {"early_stopping": True}}
WEIGHTED = {"weight": "w"}


@pytest.mark.filterwarnings("ignore:.*meaningless")
@pytest.mark.parametrize("width", [1, 2])
def test_in_each_metric_a_weight_is_scikit_learns_and_a_repeated_row(width):
    X, y = A[:, None], NUMBERS.y.to_numpy() if width == 1 else (A + NOISE > 0).astype(int)
    model = (Ridge(1e3) if width == 1 else LogisticRegression()).fit(X, y)
    task, rows = ["regression", "classification"][width - 1], Rows(NUMBERS, y, weights=W)
    choice = MetricChoice(task, [width], dir(model), scored={"the rows": rows})
    usable = [name for name in get_scorer_names() if not choice.problem(name)]
    assert len(usable) > 10
    again = np.repeat(np.arange(60), W.astype(int))
    for name in usable:
        metric = choice.choose(name)
        outputs = metric.outputs.of(model, X)
        value = metric.of(y, outputs, W)
        if "median" not in name and "d2_abs" not in name:  # Older releases treat ties unlike.
            assert value == pytest.approx(metric.of(y[again], outputs[again])), name
        if name != "neg_max_error" and "likelihood" not in name:  # Those scorers take none.
            expected = get_scorer(metric.scorer)(model, X, y, sample_weight=W)
            assert value == pytest.approx(metric.shown(expected)), name


def repeated(fold):
    train, held = (
        np.repeat(np.arange(len(w)), w.astype(int)) for w in (fold.weights, fold.weights_val)
    )
    return Fold(fold.X[train], fold.y[train], fold.X_val[held], fold.y_val[held], fold.held[held])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "data", "study"),
    [
        (NUMBERS, {}, NETWORK),
        (NUMBERS, {}, NETWORK | {"metric": "mean_gamma_deviance"}),
        (CLASSES, {}, NETWORK | {"metric": "average_precision"}),
        (CLASSES.assign(z=NOISE), {"target": ["y", "z"]}, NETWORK),
        (NUMBERS, {}, {"estimator": "sklearn.linear_model.Ridge"}),
    ],
)
def test_a_weight_trains_stops_and_scores_as_a_repeated_row(
    table, data, study, study_on, result_of
):
    weighted = study_on(table, WEIGHTED | data, **study).evaluator
    plain = replace(weighted, folds=replace(weighted.folds, each=[*map(repeated, weighted.folds)]))
    for job in ({}, {"refit": Refit(0, epochs=4)}):
        ours, theirs = (result_of(each, **job) for each in (weighted, plain))
        assert ours.value == pytest.approx(theirs.value, rel=1e-5)
        assert ours.details.get("best_step") == theirs.details.get("best_step")
    assert weighted.folds.chance(FULL_FIDELITY) == pytest.approx(plain.folds.chance(FULL_FIDELITY))


def test_a_refit_with_its_own_encoding_is_weighted(study_on, result_of):
    study = study_on(NUMBERS, WEIGHTED, estimator="sklearn.dummy.DummyRegressor")
    [model], train = (
        result_of(study.evaluator, refit=Refit(None)).models,
        study.dataset.train,
    )
    assert model.constant_.item() == pytest.approx(np.average(train.y, weights=train.weights))


def test_the_test_interval_is_weighted():
    right = np.arange(60) % 2
    rows = Rows(NUMBERS, np.ones(60, int), weights=1 + 8.0 * right)
    metric = Metric("accuracy", Outputs("classification", [2]))
    score = Bootstrap(metric, rows, {"model": [np.eye(2)[right]]}).score("model")
    assert 0.8 < score.low < score.value == pytest.approx(0.9)


def test_weights_are_read_from_both_files_and_are_no_feature(study_on, tmp_path):
    NUMBERS[:5].assign(w=[5, 0, 6, 7, 8]).to_csv(test := tmp_path / "test.csv", index=False)
    data = WEIGHTED | {"test": str(test)}
    dataset = study_on(NUMBERS.assign(w=[0, *W[1:]]), data).dataset
    assert list(dataset.train.X) == ["a"]
    assert (dataset.train.weights.tolist(), dataset.test.weights.tolist()) == (
        [*W[1:]],
        [5, 6, 7, 8],
    )
    assert "1 of 60 rows have a weight of 0, and are left out." in dataset.warnings
    assert study_on(NUMBERS.assign(w=[0, *2 * W[1:]]), data).identity["data"] != dataset.fingerprint
    NUMBERS[:5].drop(columns="w").to_csv(test, index=False)
    with pytest.raises(InputError, match=r"lack the column.*'w'"):
        study_on(NUMBERS, data)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1, 1, -1], "negative.*row 3"),
        ([1, None, 1], "missing.*row 2"),
        ([1, "heavy", 1], "not a number.*row 2"),
        ([1, 1, np.inf], "infinite.*row 3"),
        ([0, 0, 0], "0 in every row"),
    ],
)
def test_a_bad_weight_is_named(weights, expected, study_on):
    with pytest.raises(InputError, match=expected):
        study_on(NUMBERS.assign(w=weights * 20), WEIGHTED)


def test_what_takes_no_weights_is_refused_at_once(study_on):
    with pytest.raises(InputError, match="takes no sample_weight"):
        study_on(NUMBERS, WEIGHTED, estimator="sklearn.neighbors.KNeighborsRegressor")
    with pytest.raises(InputError, match=r"takes no row weights.*Try log_loss"):
        study_on(CLASSES, WEIGHTED, metric="rand_score")
