"""The NumPy cost function against finite differences and scikit-learn's losses."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from hpsearch.nn.backprop import CostFunction
from hpsearch.nn.heads import Head
from hpsearch.nn.rows import IndexedRows

HEADS = {
    "softmax": [Head("softmax", "label", 3, smoothing=0.1)],
    "entropy": [Head("logistic_entropy", "label", 3)],
    "squares": [Head("logistic_squares", "label", 3)],
    "linear": [Head("linear", "columns", 2)],
    "several": [
        Head("softmax", "label", 3, 0.7),
        Head("logistic_entropy", "columns", 1, 2.0),
        Head("linear", "inputs", 4, 0.3),
    ],
}


def problem(activation, heads, hidden=(5, 3)):
    rng = np.random.default_rng(0)
    targets = np.column_stack([rng.integers(3, size=12), rng.integers(2, size=12)]).astype(float)
    targets[[2, 7]] = np.nan
    rows = IndexedRows(rng.standard_normal((12, 4)), targets, rng.random(12), np.arange(1, 12))
    sizes = [4, *hidden, sum(head.units for head in heads)]
    shapes = [(m + 1, n) for m, n in pairwise(sizes)]
    cost = CostFunction(shapes, activation, heads, 0.05, rows)
    return cost, rng.standard_normal(sum(m * n for m, n in shapes))


def slope(function, x, direction):
    return (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("heads", HEADS)
def test_gradient_matches_finite_differences(activation, heads):
    cost, x = problem(activation, HEADS[heads])
    differences = [slope(lambda v: cost.value_and_gradient(v)[0], x, e) for e in np.eye(len(x))]
    np.testing.assert_allclose(cost.value_and_gradient(x)[1], differences, atol=1e-6)


@pytest.mark.parametrize("heads", ["softmax", "entropy", "linear", "several"])
def test_curvature_of_a_linear_model_is_its_hessian(heads):
    cost, x = problem("identity", HEADS[heads], hidden=())
    direction = np.random.default_rng(1).standard_normal(len(x))
    expected = slope(lambda v: cost.value_and_gradient(v)[1], x, direction)
    np.testing.assert_allclose(cost.curvature(x, direction), expected, atol=1e-7)


@pytest.mark.parametrize("heads", HEADS)
def test_curvature_of_a_deep_network_is_symmetric_and_never_indefinite(heads):
    cost, x = problem("tanh", HEADS[heads])
    matrix = np.array([cost.curvature(x, e) for e in np.eye(len(x))])
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert np.linalg.eigvalsh(matrix).min() > -1e-12


def test_value_is_the_mean_loss_plus_a_penalty_that_spares_the_biases():
    rng = np.random.default_rng(0)
    X, y, layer = rng.standard_normal((30, 4)), np.arange(30) % 3, rng.standard_normal((5, 3))
    rows = IndexedRows(X, y[:, None].astype(float), np.ones(30), np.arange(30))
    cost = CostFunction([layer.shape], "relu", [Head("softmax", "label", 3)], 0.2, rows)
    loss = log_loss(y, softmax(X @ layer[:4] + layer[4], axis=1))
    expected = loss + 0.1 * np.square(layer[:4]).sum()
    assert cost.value_and_gradient(layer.ravel())[0] == pytest.approx(expected)
