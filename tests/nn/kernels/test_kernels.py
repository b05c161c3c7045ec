"""The compiled epoch against plain NumPy, on seeded random shapes."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from hpsearch import PiecewiseLinearEncoder
from hpsearch.nn import NetworkClassifier, layout
from hpsearch.nn.backprop import CostFunction, flatten
from hpsearch.nn.heads import Head
from hpsearch.nn.kernels.records import ACTIVATIONS, KINDS, Noise, OptimizerSettings
from hpsearch.nn.kernels.rng import shuffle
from hpsearch.nn.kernels.team import run_together
from hpsearch.nn.layout import PackedNetwork, pack_heads
from hpsearch.nn.rows import IndexedRows

SINGLE, DOUBLE = np.dtype("float32"), np.dtype("float64")


def random_head(rng, count):
    """A head and its target columns, with gaps."""
    kind, units = str(rng.choice(list(KINDS))), int(rng.integers(2, 20))
    if kind == "softmax" or (kind != "linear" and rng.random() < 0.5):
        source, columns = "label", rng.integers(units, size=(count, 1)).astype(float)
    else:
        source, columns = "columns", rng.integers(2, size=(count, units)).astype(float)
    columns[rng.random(count) < 0.15] = np.nan
    smoothing = 0.0 if kind == "linear" else rng.choice([0, 0.1])
    return Head(kind, source, units, rng.uniform(0.2, 1), smoothing), columns


def encoded_table(rng, count):
    """Ramps with gaps, one-hot columns, a constant, and a column far from zero."""
    numbers = rng.standard_normal((count, rng.integers(4, 9))).round(rng.integers(1, 4))
    numbers[rng.random(numbers.shape) < 0.01] = np.nan
    ramps = PiecewiseLinearEncoder(int(rng.integers(20, 50))).fit_transform(numbers)
    levels = np.eye(9)[rng.geometric(0.6, count).clip(max=9) - 1]
    return np.column_stack([levels, np.ones(count), 5 + rng.random(count), ramps])


def random_problem(rng, dtype, table=False):
    count = int(rng.integers(150, 600) if table else rng.integers(1, 200))
    if table:
        X = encoded_table(rng, count)
    else:
        X = rng.standard_normal((count, rng.integers(1, 170)))
        X *= rng.random(X.shape) < rng.choice([0.1, 1])
    features = X.shape[1]
    heads, columns = zip(*(random_head(rng, count) for _ in range(rng.integers(1, 4))), strict=True)
    heads += (Head("linear", "inputs", features, 0.1),) * (rng.random() < 0.25)
    sizes = [features, *rng.integers(1, 170, rng.integers(4)), sum(head.units for head in heads)]
    weights = [rng.standard_normal((m + 1, n)) / (m + 1) ** 0.5 for m, n in pairwise(sizes)]
    arrays = (
        np.ascontiguousarray(array, dtype) for array in (X, np.hstack(columns), rng.random(count))
    )
    return weights, heads, IndexedRows(*arrays, rng.permutation(count))


def random_optimizer(rng, adam):
    def sometimes(value):
        return value * float(rng.random() < 0.4)

    return OptimizerSettings(
        rate=0.002 if adam else 0.02,
        momentum=float(rng.choice([0, 0.8])),
        l2=sometimes(0.05),
        l1=sometimes(0.01),
        max_norm=sometimes(1.0),
        norm_limit=sometimes(5.0),
        adam=adam,
        nesterov=bool(rng.random() < 0.4),
        beta_2=float(rng.choice([0.9, 0.999])),
        weight_decay=sometimes(2.0),
        clip_norm=sometimes(0.3),
    )


def numpy_epoch(weights, activation, heads, rows, batch_size, optimizer):
    """The equations of docs/reference/estimators.md. Returns new weights and the summed loss."""
    shapes, w = [layer.shape for layer in weights], flatten(weights)
    is_weight = flatten([np.vstack([np.ones((m - 1, n)), np.zeros(n)]) for m, n in shapes])
    v, s, total, mu, beta = 0.0, 0.0, 0.0, optimizer.momentum, optimizer.beta_2
    for t, batch in enumerate(rows.chunks(batch_size), 1):
        cost = CostFunction(shapes, activation, heads, 0.0, batch)
        loss, g = cost.value_and_gradient(w)
        if optimizer.clip_norm:
            g = g * optimizer.clip_norm / max(np.linalg.norm(g), optimizer.clip_norm)
        total, g = total + loss * len(batch.index), g + optimizer.l2 * w * is_weight
        w = w * (1 - optimizer.rate * optimizer.weight_decay * is_weight)
        if optimizer.adam:
            v, s = mu * v + (1 - mu) * g, beta * s + (1 - beta) * g * g
            rate = optimizer.rate / (np.sqrt(s / (1 - beta**t)) + 1e-8)
            w = w - rate * v / (1 - mu**t)
        else:
            v, rate = mu * v - optimizer.rate * g, optimizer.rate / (1 - mu)
            w = w + (mu * v - optimizer.rate * g if optimizer.nesterov else v)
        w = np.sign(w) * np.maximum(np.abs(w) - rate * optimizer.l1 * is_weight, 0)
        layers = [layer[:-1] for layer in cost.unflatten(w)]
        for layer in layers if optimizer.max_norm else ():
            layer /= np.maximum(np.linalg.norm(layer, axis=0) / optimizer.max_norm, 1)
        if optimizer.norm_limit:
            w /= 1 + is_weight * max(np.linalg.norm(w * is_weight) / optimizer.norm_limit - 1, 0)
    return cost.unflatten(w), total


def unpacked(network):
    return [np.vstack(layer) for layer in zip(network.coefs, network.intercepts, strict=True)]


@pytest.fixture
def eager_threads(monkeypatch):
    """Even the smallest batch is shared between as many threads as the pools allow."""
    monkeypatch.setattr(layout, "_THREAD_ROWS", 1)
    monkeypatch.setattr(layout, "_THREAD_WORK", 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_epoch_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    # Adam magnifies the rounding of a gradient near zero, so it is compared in float64.
    dtype, adam = [(SINGLE, False), (DOUBLE, False), (DOUBLE, True)][seed % 3]
    weights, heads, rows = random_problem(rng, dtype, table := seed >= 90)
    activation, optimizer = str(rng.choice(list(ACTIVATIONS))), random_optimizer(rng, adam)
    batch_size = int(rng.integers(max(len(rows.index) // 6, 1), len(rows.index) + 1))
    network = PackedNetwork(weights, activation, dtype, batch_size, moments=1 + adam, inputs=rows)
    assert network.looks_up or not table

    loss, squares, sizes = network.learn(rows, pack_heads(heads), optimizer, 0, 0)

    expected, expected_loss = numpy_epoch(weights, activation, heads, rows, batch_size, optimizer)
    tolerance = 2e-5 if dtype == SINGLE else 1e-8
    np.testing.assert_allclose(flatten(unpacked(network)), flatten(expected), atol=tolerance)
    coefs = flatten([layer[:-1] for layer in expected])
    sums = (expected_loss, coefs @ coefs, np.abs(coefs).sum())
    assert (loss, squares, sizes) == pytest.approx(sums, rel=tolerance)


@pytest.mark.parametrize("seed", range(20))
def test_scoring_matches_numpy_and_leaves_the_weights_alone(seed):
    rng = np.random.default_rng(seed)
    weights, heads, rows = random_problem(rng, SINGLE)
    activation = str(rng.choice(list(ACTIVATIONS)))
    network = PackedNetwork(weights, activation, SINGLE, 7, moments=1, noise=Noise(weight_noise=1))
    before = network.parameters.copy()
    cost = CostFunction([layer.shape for layer in weights], activation, heads, 0.0, rows)
    expected = cost.value_and_gradient(flatten(weights))[0]
    assert network.evaluate(rows, pack_heads(heads))[1] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_array_equal(network.parameters, before)


@pytest.mark.parametrize("seed", range(8))
def test_a_lookup_is_exact_for_rows_unlike_those_it_was_planned_on(seed):
    rng = np.random.default_rng(seed)
    weights, heads, rows = random_problem(rng, SINGLE, table=True)
    others = rows._replace(X=3 * rng.standard_normal(rows.X.shape, SINGLE))
    plain = PackedNetwork(weights, "tanh", SINGLE, 64)
    lookup = PackedNetwork(weights, "tanh", SINGLE, 64, noise=Noise(input_noise=1), inputs=rows)
    assert lookup.looks_up and not plain.looks_up
    outputs = (each.evaluate(others, pack_heads(heads))[0] for each in (lookup, plain))
    np.testing.assert_allclose(*outputs, atol=1e-4)


def test_a_lookups_input_noise_is_gaussian_and_the_same_forwards_and_backwards():
    """An identity layer's δ is each row's noise, and a batch of one base shows it in the biases."""
    inputs, rows = 200, 16
    X = np.repeat(np.tri(inputs, dtype=SINGLE)[[120]], rows, axis=0) - 0.25
    table = IndexedRows.without_targets(np.tri(inputs, dtype=SINGLE) - 0.25)
    batch = IndexedRows(X, X, np.ones(rows, SINGLE), np.arange(rows))
    heads, draws = pack_heads([Head("linear", "columns", inputs)]), []
    for key in range(20):
        network = PackedNetwork(
            [np.eye(inputs + 1, inputs)], "identity", SINGLE, rows,
            moments=1, noise=Noise(input_noise=0.5), inputs=table,
        )  # fmt: skip
        assert network.looks_up
        network.learn(batch, heads, OptimizerSettings(rate=1.0), key, 0)
        draws.append(noise := -network.intercepts[0])
        gradient = np.eye(inputs) - network.coefs[0]
        np.testing.assert_allclose(gradient, np.outer(X[0] + noise, noise), atol=1e-4)
    assert stats.kstest(np.ravel(draws), stats.norm(0, 0.5).cdf).pvalue > 0.01


def test_dense_inputs_and_pixels_are_not_looked_up(digits):
    dense = np.random.default_rng(0).standard_normal((500, 64), SINGLE)
    for X in (dense, digits[0]):
        rows = IndexedRows.without_targets(X)
        assert not PackedNetwork([np.zeros((65, 64))], "relu", SINGLE, 64, inputs=rows).looks_up


@pytest.mark.parametrize("seed", range(18))
def test_threads_do_not_change_the_weights(seed, eager_threads):
    rng = np.random.default_rng(seed)
    weights, heads, rows = random_problem(rng, SINGLE, table := seed >= 12)
    optimizer = random_optimizer(rng, adam=seed % 2 == 0)
    noise = Noise(0.0 if table else 0.1, 0.1, 0.2, 0.1 * (seed % 3 > 0), 0.01)
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            network = PackedNetwork(
                weights, "relu", SINGLE, 37, moments=2, noise=noise, inputs=rows
            )
        assert network.threads == threads and (network.looks_up or not table)
        loss = network.learn(rows, pack_heads(heads), optimizer, 5, 0)[0]
        results.append((loss, network.parameters, network.evaluate(rows, pack_heads(heads))[0]))
    alone, together = results
    assert together[0] == pytest.approx(alone[0], rel=1e-5)
    np.testing.assert_array_equal(together[1], alone[1])
    np.testing.assert_array_equal(together[2], alone[2])


def test_only_a_wide_network_takes_threads():
    wide, narrow = [np.zeros((785, 512)), np.zeros((513, 10))], [np.zeros((21, 64))]
    with threadpool_limits(4):
        assert PackedNetwork(wide, "relu", SINGLE, 128).threads == 4
        assert PackedNetwork(narrow, "relu", SINGLE, 128).threads == 1


def test_interrupting_one_member_releases_the_others(eager_threads, monkeypatch, digits):
    def without_the_first(size, work):
        def interrupted(member, team):
            if member == 0:
                raise KeyboardInterrupt
            return work(member, team)

        return run_together(size, interrupted)

    monkeypatch.setattr(layout, "run_together", without_the_first)
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        NetworkClassifier().fit(*digits[:2])


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_units_are_accurate_and_saturate(activation, dtype):
    z = np.concatenate([np.linspace(-30, 30, 2001), [-1e30, -800, 800, 1e30]]).astype(dtype)
    network = PackedNetwork([np.array([[1.0], [0]])] * 2, activation, dtype, 1)
    heads = pack_heads([Head("linear", "columns", 1)])
    outputs = network.evaluate(IndexedRows.without_targets(z[:, None]), heads)[0][:, 0]
    expected = np.tanh(z.astype(float)) if activation == "tanh" else stats.logistic.cdf(z)
    np.testing.assert_allclose(outputs, expected, atol=4 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("activation", ["silu", "mish"])
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_gated_units_are_accurate_and_never_overflow(activation, dtype):
    z = np.concatenate([np.linspace(-30, 30, 2001), [-1e6, -800, 800, 1e30]]).astype(dtype)
    network = PackedNetwork([np.array([[1.0], [0]])] * 2, activation, dtype, 1)
    heads = pack_heads([Head("linear", "columns", 1)])
    outputs = network.evaluate(IndexedRows.without_targets(z[:, None]), heads)[0][:, 0]
    exact = z.astype(float)
    gate = stats.logistic.cdf(exact) if activation == "silu" else np.tanh(np.logaddexp(0, exact))
    np.testing.assert_allclose(outputs, exact * gate, atol=1e-20, rtol=8 * np.finfo(dtype).eps)


def noisy_values(noise, rows=400, units=50):
    """What the hidden units of an all-ones identity network hold in one training batch.

    Each row has a target of its own, so the last layer's gradient shows each row's units.
    """
    first, last = np.vstack([np.eye(units), np.zeros(units)]), np.zeros((units + 1, rows))
    network = PackedNetwork([first, last], "identity", SINGLE, rows, moments=1, noise=noise)
    ones = np.ones((rows, units), SINGLE)
    batch = IndexedRows(ones, np.eye(rows, dtype=SINGLE), ones[:, 0].copy(), np.arange(rows))
    heads = pack_heads([Head("linear", "columns", rows)])
    network.learn(batch, heads, OptimizerSettings(rate=float(rows)), 7, 0)
    return network.coefs[1].T


@pytest.mark.parametrize("kind", ["dropout", "input_dropout"])
def test_dropout_scales_survivors_and_gives_each_row_its_own_mask(kind):
    values = noisy_values(Noise(**{kind: 0.3}))
    np.testing.assert_allclose(values[values != 0], 1 / 0.7, rtol=1e-5)
    assert (values == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert len(np.unique(values == 0, axis=0)) == len(values)
    assert np.abs(np.corrcoef(values.T) - np.eye(50)).max() < 0.25


def test_relu_with_dropout_needs_no_slopes_to_learn_the_same():
    rng = np.random.default_rng(3)
    weights, heads, rows = random_problem(rng, DOUBLE)
    weights = [rng.standard_normal(shape) / 9 for shape in ((len(weights[0]), 70), (71, 50))] + [
        rng.standard_normal((51, weights[-1].shape[1])) / 9
    ]
    learnt = []
    for planned in (Noise(hidden_noise=1.0), Noise()):  # The first makes room for slopes.
        network = PackedNetwork(weights, "relu", DOUBLE, 20, moments=1, noise=planned)
        network.noise = Noise(dropout=0.3)
        network.learn(rows, pack_heads(heads), OptimizerSettings(rate=0.1), 1, 0)
        learnt.append(network.parameters)
    np.testing.assert_allclose(*learnt, atol=1e-12)


@pytest.mark.parametrize("kind", ["input_noise", "hidden_noise"])
def test_noise_is_gaussian(kind):
    values = noisy_values(Noise(**{kind: 0.5}))
    assert stats.kstest(values.ravel(), stats.norm(1, 0.5).cdf).pvalue > 0.01


def test_weight_noise_is_shared_by_a_batch_and_never_kept():
    rng = np.random.default_rng(0)
    layer = np.vstack([rng.standard_normal((1, 2000)), np.zeros(2000)])
    network = PackedNetwork(
        [layer], "identity", SINGLE, 4, moments=1, noise=Noise(weight_noise=0.3)
    )
    ones = np.ones((4, 1), SINGLE)
    rows = IndexedRows(
        ones, np.tile(layer[0], (4, 1)).astype(SINGLE), np.ones(4, SINGLE), np.arange(4)
    )
    heads = pack_heads([Head("linear", "columns", 2000)])
    network.learn(rows, heads, OptimizerSettings(rate=0.0), 1, 0)
    np.testing.assert_array_equal(network.coefs[0], layer[:1].astype(SINGLE))
    network.learn(rows, heads, OptimizerSettings(rate=1.0), 1, 0)
    errors = -network.intercepts[0]  # The mean δ, which only the noise makes.
    assert stats.kstest(errors, stats.norm(0, 0.3).cdf).pvalue > 0.01


def test_shuffle_makes_every_order_equally_likely():
    seen = Counter()
    for key in np.random.default_rng(0).integers(2**63, size=6000).tolist():
        order = np.arange(4)
        shuffle[SINGLE](order, key)
        seen[tuple(order)] += 1
    assert len(seen) == 24
    assert stats.chisquare(list(seen.values())).pvalue > 0.01


def test_the_float_mode_is_restored(digits):
    NetworkClassifier(max_iter=1).fit(*digits[:2])
    assert np.float32(1e-38) / np.float32(100) > 0
