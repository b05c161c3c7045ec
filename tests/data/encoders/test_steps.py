import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.steps import find_steps
from hpsearch.data.encoders.table import TableEncoder


@pytest.mark.parametrize("encode", [lambda hit: hit.astype(np.int64), lambda hit: 1e200 * hit])
def test_a_spike_is_found_exactly_and_noise_gets_no_steps(encode):
    rng = np.random.default_rng(0)
    code, noise = 1e12 + rng.integers(100, size=4000), rng.integers(20, size=4000).astype(float)
    steps = find_steps([code, noise], encode(code == 1e12 + 37))
    assert (steps[0] - 1e12).tolist() == [36.5, 37.5]
    assert len(steps[1]) <= 1


@pytest.mark.parametrize("seed", range(9))
def test_the_steps_are_those_of_scikit_learns_trees(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(rng.choice([20, 300, 9999]), size=3000).astype(float)
    y = np.sin(x[:, None] / x.max() * rng.uniform(5, 200, 2)) + rng.normal(0, 0.2, (3000, 2))
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    kind, y, noise = DecisionTreeRegressor, [y, y[:, 0], y[:, 0]][seed % 3], 1.0
    if seed % 3 == 2:
        kind, y = DecisionTreeClassifier, np.digitize(y, [-1, 0, 1])
        noise = (1 - np.square(np.bincount(y) / len(y)).sum()) / 3**0.5
    known = rng.random(3000) > 0.1
    least = 8 * noise / known.sum()
    tree = kind(max_leaf_nodes=48, min_samples_leaf=5, min_impurity_decrease=least)
    nodes = tree.fit(x[known, None], y[known]).tree_
    (steps,) = find_steps([np.where(known, x, np.nan)], y)
    assert len(steps) > 1 and steps.tolist() == sorted(nodes.threshold[nodes.feature >= 0])


def test_steps_make_a_jump_linear_and_leave_gaps_at_zero():
    x = np.random.default_rng(0).uniform(size=3000)
    X, y = pd.DataFrame({"x": x}), (x > 0.4321).astype(float)
    encoder = TableEncoder(Schema({"x": "numeric"}), "piecewise").fit(X, y)
    assert encoder.transform(X)[:, -1] == pytest.approx(y - y.mean(), abs=1e-5)
    assert not encoder.transform(pd.DataFrame({"x": [np.nan]})).any()


def test_few_rows_get_no_steps():
    x = np.arange(500.0)
    assert find_steps([x], x) == []
