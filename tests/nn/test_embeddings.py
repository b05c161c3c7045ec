"""Scales, embeddings and waves: the kernels against finite differences, and the estimators."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from hpsearch import NetworkClassifier, NetworkRegressor
from hpsearch.nn import layout
from hpsearch.nn.backprop import CostFunction, flatten
from hpsearch.nn.embeddings import factored
from hpsearch.nn.fitted import checked
from hpsearch.nn.heads import Head
from hpsearch.nn.kernels.records import Noise, OptimizerSettings
from hpsearch.nn.layout import PackedNetwork, pack_heads
from hpsearch.nn.rows import IndexedRows

DOUBLE = np.dtype("float64")
HEADS = [Head("linear", "columns", 1)]
ALL = {"scaling_rate": 6, "embedding_size": 2, "periodic": 5, "input_groups": [1, 1, 6]}


def table(rows=300, seed=0):
    """Two numbers and a one-hot category, and a target that needs all three."""
    rng = np.random.default_rng(seed)
    numbers, levels = rng.standard_normal((rows, 2)), rng.integers(6, size=rows)
    return np.column_stack([numbers, np.eye(6)[levels]]), numbers.prod(axis=1) + levels % 2


def indexed(X, y):
    return IndexedRows(X, y[:, None].copy(), np.ones(len(y)), np.arange(len(y)))


def slopes(cost, array, step=1e-6):
    """Central differences, for each entry of an array that `cost` reads."""
    found = np.zeros_like(array)
    for place in np.ndindex(array.shape):
        for sign in (1, -1):
            kept, array[place] = array[place], array[place] + sign * step
            found[place] += sign * cost() / (2 * step)
            array[place] = kept
    return found


def oracle(weights, waves, groups, rows, batch_size, optimizer):
    """Adam or plain SGD as in docs/reference/estimators.md, with no derivative by hand."""

    def layers():
        first = weights[0].copy()
        if groups:
            first[:-1] = np.vstack([group.embeddings @ group.shared for group in groups])
        return [first, *weights[1:]]

    def cost():
        X = batch.X
        if waves is not None:
            source, height, frequency, phase = waves
            angles = 2 * np.pi * (frequency * X[:, source.astype(int)] + phase)
            X = np.hstack([X, height * np.cos(angles)])
        shapes = [layer.shape for layer in weights]
        function = CostFunction(shapes, "silu", HEADS, optimizer.l2, batch._replace(X=X))
        sizes = optimizer.l1 * np.abs(layers()[0][:-1]).sum()
        return function.value_and_gradient(flatten(layers()))[0] + sizes

    # Each array, its multiple of the rate, and whether it decays.
    learnt = [(layer[-1], 1, False) for layer in weights]
    learnt += [(layer[:-1], 1, True) for layer in weights[bool(groups) :]]
    learnt += [(g.shared, 1, True) for g in groups] + [(g.embeddings, g.rate, True) for g in groups]
    learnt += [] if waves is None else [(waves[2:], 1, False)]
    squares = [0.0] * len(learnt)
    for t, chunk in enumerate(rows.chunks(batch_size), 1):
        batch = chunk.dense_copy()
        gradients = [slopes(cost, array) for array, _, _ in learnt]
        for n, ((array, pace, decays), g) in enumerate(zip(learnt, gradients, strict=True)):
            if optimizer.adam:
                squares[n] = 0.999 * squares[n] + 0.001 * g * g
                g = g / (np.sqrt(squares[n] / (1 - 0.999**t)) + 1e-8)
            array -= pace * optimizer.rate * (g + decays * optimizer.weight_decay * array)
    return layers(), waves


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_steps_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    looks_up, count = seed >= 9, 0 if seed >= 9 else (0, 3, 9)[seed % 3]
    X, y = table(120, seed)
    sizes = [1, 1, 6]
    if looks_up:  # A group that reaches from one strip into the next.
        X, sizes = np.hstack([X, np.tri(62)[rng.integers(62, size=len(X))]]), [*sizes, 62]
    waves = None
    if count:
        waves = np.vstack([np.repeat([0, 1], count), rng.random((3, 2 * count))])
        sizes += [count, count]
    widths = [sum(sizes), 3, 2, 1]
    weights = [rng.standard_normal((m + 1, n)) / 2 for m, n in pairwise(widths)]
    groups = factored(weights[0][:-1], sizes, size=2 * (seed % 2), rate=3.0) if seed != 2 else []
    adam, rows = seed in (3, 4, 5), indexed(X, y)
    optimizer = OptimizerSettings(rate=0.01, l2=0.1, weight_decay=0.5, adam=adam)
    network = PackedNetwork(
        weights, "silu", DOUBLE, 64, moments=1 + adam, inputs=rows, waves=waves, groups=groups
    )
    assert network.looks_up == looks_up

    network.learn(rows, pack_heads(HEADS), optimizer, 0, 0)

    layers, waves = oracle(weights, waves, groups, rows, 64, optimizer)
    found = [np.vstack(layer) for layer in zip(network.coefs, network.intercepts, strict=True)]
    np.testing.assert_allclose(flatten(found), flatten(layers), atol=1e-6 if adam else 1e-9)
    if count:
        np.testing.assert_allclose(network.waves, waves, atol=1e-6 if adam else 1e-9)


def test_l1_acts_on_the_product():
    weights, rows = [np.random.default_rng(0).standard_normal((9, 1))], indexed(*table(50))
    groups = factored(weights[0][:-1], [1, 1, 6], size=1, rate=3.0)
    optimizer = OptimizerSettings(rate=0.01, l1=0.5)
    network = PackedNetwork(weights, "silu", DOUBLE, 25, moments=1, groups=groups)
    network.learn(rows, pack_heads(HEADS), optimizer, 0, 0)
    (layer,), _ = oracle(weights, None, groups, rows, 25, optimizer)
    np.testing.assert_allclose(network.coefs[0], layer[:-1], atol=1e-9)


def test_a_dropped_wave_learns_nothing():
    rng = np.random.default_rng(0)
    waves = np.vstack([np.zeros(40), rng.random((3, 40))])
    weights = [rng.standard_normal((42, 1))]
    network = PackedNetwork(
        weights, "relu", DOUBLE, 1, moments=1, noise=Noise(input_dropout=0.5), waves=waves
    )
    rows = indexed(np.ones((1, 1)), np.ones(1))
    network.learn(rows, pack_heads(HEADS), OptimizerSettings(rate=0.1), 3, 0)
    was_dropped = network.coefs[0][1:, 0] == weights[0][1:-1, 0]
    assert 10 < was_dropped.sum() < 30
    np.testing.assert_array_equal(network.waves[3] == waves[3], was_dropped)


def test_threads_do_not_change_the_weights(monkeypatch):
    monkeypatch.setattr(layout, "_THREAD_ROWS", 1)
    monkeypatch.setattr(layout, "_THREAD_WORK", 1)
    settings = ALL | {"periodic": 40, "clip_norm": 0.5, "input_dropout": 0.1, "max_iter": 2}
    found = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            found.append(NetworkRegressor(**settings, random_state=0).fit(*table()))
    np.testing.assert_array_equal(flatten(found[0].coefs_), flatten(found[1].coefs_))
    np.testing.assert_array_equal(found[0].waves_, found[1].waves_)


@pytest.mark.parametrize("hidden", [(), (16,)])
def test_every_way_to_predict_agrees(hidden):
    X, y = table()
    network = NetworkRegressor(**ALL, hidden_layer_sizes=hidden, averaging=0.2, random_state=0)
    expected = network.fit(X, y).predict(X)
    for rows in (sparse.csr_array(X), checked(X)):
        np.testing.assert_allclose(network.predict(rows), expected, atol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(network)).predict(X), expected)
    assert network.feature_importances_.shape == (8,)
    assert network.feature_importances_.sum() == pytest.approx(1)


def test_a_groups_weights_have_the_embeddings_rank_and_only_numbers_get_waves():
    network = NetworkRegressor(**ALL, dtype="float64", random_state=0).fit(*table())
    assert network.waves_[0].tolist() == [0] * 5 + [1] * 5
    for rows in (slice(2, 8), slice(8, 13), slice(13, 18)):
        assert np.linalg.matrix_rank(network.coefs_[0][rows], tol=1e-9) == 2


def test_waves_learn_a_fast_oscillation():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    y = np.sin(40 * X[:, 0])
    plain, periodic = (
        NetworkRegressor(periodic=count, periodic_scale=5, random_state=0).fit(X, y).score(X, y)
        for count in (0, 16)
    )
    assert plain < 0.3 and periodic > 0.99


def test_scales_and_decay_fade_useless_inputs():
    X = np.random.default_rng(0).standard_normal((500, 20))
    settings = {"hidden_layer_sizes": 32, "l2": 0, "weight_decay": 2.0, "learning_rate": 0.01}
    plain, scaled = (
        NetworkRegressor(**settings, scaling_rate=rate, random_state=0)
        .fit(X, X[:, 0] * X[:, 1])
        .feature_importances_[2:]
        .sum()
        for rate in (0, 6)
    )
    assert scaled < 0.7 * plain


def test_partial_fit_goes_on_from_its_factors_and_a_warm_start_from_its_weights():
    X, y = table()
    settings = ALL | {"batch_size": len(X), "schedule": "constant", "dtype": "float64"}
    whole = NetworkRegressor(**settings, max_iter=3, random_state=0).fit(X, y)
    parts = NetworkRegressor(**settings, random_state=0)
    for _ in range(3):
        parts.partial_fit(X, y)
    np.testing.assert_allclose(parts.predict(X), expected := whole.predict(X), atol=1e-8)
    whole.set_params(warm_start=True, learning_rate=1e-12).fit(X, y)
    np.testing.assert_allclose(whole.predict(X), expected, atol=1e-8)


@pytest.mark.parametrize(("rows", "before", "after"), [(1, 4, 4), (9, 0, 4), (9, 4, 0), (9, 4, 8)])
def test_a_later_fit_cannot_change_the_waves(rows, before, after):
    X, y = table()
    network = NetworkRegressor(periodic=before).partial_fit(X[:rows], y[:rows])
    with pytest.raises(ValueError, match="cannot change periodic"):
        network.set_params(periodic=after).partial_fit(X, y)


def test_dropout_falls_along_the_cosine(monkeypatch):
    seen, learn = [], PackedNetwork.learn

    def noting(network, *arguments):
        seen.append(network.noise.dropout)
        return learn(network, *arguments)

    monkeypatch.setattr(PackedNetwork, "learn", noting)
    NetworkRegressor(dropout=0.4, dropout_schedule="cosine", max_iter=3).fit(*table())
    assert seen == pytest.approx([0.4, 0.3, 0.1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input_groups": [3, 3]}, "input_groups adds up to 6, but X has 8 features"),
        ({"periodic": 4, "solver": "lbfgs"}, "periodic cannot be used with solver='lbfgs'"),
        ({"periodic": 10**9}, "periodic times the 8 features is over 1,000,000"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, message):
    X, y = table()
    with pytest.raises(ValueError, match=message):
        NetworkClassifier(**settings).fit(X, y > 0)
