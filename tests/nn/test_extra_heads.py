"""Semi-supervised and multi-task learning."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score

from hpsearch.nn import MultiTaskNetwork, NetworkClassifier, NetworkRegressor


@pytest.mark.slow
def test_unlabelled_rows_help(digits):
    X, y, X_test, y_test = digits
    few = np.where(np.arange(len(y)) < 50, y, -1)
    gains = []
    for seed in range(3):
        network = NetworkClassifier(
            hidden_layer_sizes=(128, 32), input_dropout=0.3, max_iter=100, random_state=seed
        )
        alone = clone(network).set_params(max_iter=400).fit(X[:50], y[:50])
        helped = network.set_params(reconstruction=3).fit(X, few)
        gains.append(helped.score(X_test, y_test) - alone.score(X_test, y_test))
    assert helped.classes_.tolist() == list(range(10))
    assert np.mean(gains) > 0.01


def test_minus_one_is_a_class_without_reconstruction(linear):
    X, y = linear[0], np.where(linear[1] > 5, 1, -1)
    assert NetworkClassifier(max_iter=1).fit(X, y).classes_.tolist() == [-1, 1]


@pytest.mark.parametrize("dtype", [object, None])
def test_names_may_be_mixed_with_minus_one(linear, dtype):
    X, y = linear[0], np.array(["a", "b", -1, -1] * 50, dtype)
    network = NetworkClassifier(reconstruction=1, max_iter=2, early_stopping=True).fit(X, y)
    assert network.classes_.tolist() == ["a", "b"]


def test_nan_is_unlabelled_in_regression_and_is_never_scored(linear):
    X, y = linear[0], np.where(np.arange(200) % 2, linear[1], np.nan)
    network = NetworkRegressor(reconstruction=0.1, scoring="r2", random_state=0)
    network.set_params(early_stopping=False).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    score = r2_score(y[151::2], network.predict(X[151::2]))
    assert network.validation_scores_[-1] == pytest.approx(score, abs=1e-5)
    assert score > 0.9
    with pytest.raises(ValueError, match="NaN"):
        NetworkRegressor().fit(X, y)


def test_a_task_with_few_labels_gains_from_a_related_one():
    X = np.random.default_rng(0).standard_normal((1500, 20))
    amount = np.tanh(X[:, :5].sum(axis=1)) + np.abs(X[:, 5:8].sum(axis=1))
    high = amount > np.median(amount)
    settings = {"hidden_layer_sizes": (32, 8), "max_iter": 100, "random_state": 0}
    alone = NetworkClassifier(**settings | {"max_iter": 300}).fit(X[:30], high[:30])
    both = MultiTaskNetwork(
        **settings, tasks=["classification", "regression"], task_weights=[0.1, 1]
    )
    few = np.where(np.arange(1500) < 30, high, np.nan)
    both.fit(X[:1000], np.column_stack([few, amount])[:1000])
    helped = (both.predict(X[1000:])[:, 0] == high[1000:]).mean()
    assert helped > alone.score(X[1000:], high[1000:]) + 0.1


@pytest.fixture
def mixed(linear):
    X, y = linear
    targets = pd.DataFrame({"price": 1e6 * y, "side": np.where(X[:, 0] > 0, "right", "left")})
    targets.loc[::3, "price"], targets.loc[1::5, "side"] = np.nan, None
    return X, targets


def test_classes_and_numbers_with_gaps(mixed):
    X, y = mixed
    network = MultiTaskNetwork(task_weights=[1, 3], random_state=0).fit(X, y)
    assert network.tasks_ == ["regression", "classification"]
    predicted, (probabilities,) = network.predict(X), network.predict_proba(X)
    priced, sided = y["price"].notna(), y["side"].notna()
    assert (predicted[sided, 1] == y["side"][sided]).mean() > 0.95

    r2 = r2_score(y["price"][priced], predicted[priced, 0].astype(float))
    shares = y["side"].value_counts(normalize=True)
    skill = 1 - log_loss(y["side"][sided], probabilities[sided]) / -(shares @ np.log(shares))
    assert r2 > 0.95
    assert network.score(X, y) == pytest.approx((r2 + 3 * skill) / 4, abs=1e-5)


def test_early_stopping_follows_the_combined_score(mixed):
    X, y = mixed
    network = MultiTaskNetwork(early_stopping=True, random_state=0)
    network.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    assert network.score(X[150:], y[150:]) == pytest.approx(max(network.validation_scores_))


def test_one_task_is_the_plain_estimator(linear):
    X, y = linear
    tasks = MultiTaskNetwork(max_iter=5, random_state=0).fit(X, y[:, None])
    regressor = NetworkRegressor(max_iter=5, random_state=0).fit(X, y)
    np.testing.assert_allclose(tasks.predict(X)[:, 0], regressor.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ["regression"]}, "tasks has 1 entries, but y has 2"),
        ({"tasks": ["regression"] * 2}, "'side' must hold numbers"),
        ({"task_weights": [0, 0]}, "a weight above 0"),
    ],
)
def test_bad_tasks_are_named(mixed, settings, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskNetwork(**settings).fit(*mixed)
