"""From a gradient to new weights: the solvers' steps, the penalties and the norm bounds."""

import math
from typing import Any, NamedTuple

from hpsearch.nn.kernels.compiling import kernel, routine
from hpsearch.nn.kernels.matrices import matrix
from hpsearch.nn.kernels.records import OptimizerSettings
from hpsearch.nn.kernels.signatures import Cells, Layer, Layers, Matrix
from hpsearch.nn.kernels.vectors import (
    LANES,
    absolute,
    filled,
    if_less,
    maximum,
    minimum,
    sqrt,
    sum_of,
)

ADAM_EPSILON = 1e-8


class Step(NamedTuple):
    """`OptimizerSettings` at one step, with Adam's corrections for its start at zero worked in."""

    rate: float
    momentum: float
    l2: float
    l1: float
    threshold: float
    epsilon: float
    adam: bool
    nesterov: bool
    beta_2: float
    decay: float
    """The share of each weight that decoupled decay takes."""


@kernel
def plan_step(optimizer: OptimizerSettings, number: int) -> Step:
    """The constants of step `number`, counted from 1."""
    rate, momentum, l1 = optimizer.rate, optimizer.momentum, optimizer.l1
    threshold, epsilon = rate * l1 / (1 - momentum), 0.0
    if optimizer.adam:
        root = math.sqrt(1 - optimizer.beta_2 ** float(number))
        threshold, epsilon = rate * root * l1, ADAM_EPSILON * root
        rate = rate * root / (1 - momentum ** float(number))
    return Step(
        rate, momentum, optimizer.l2, l1, threshold, epsilon, optimizer.adam, optimizer.nesterov,
        optimizer.beta_2, min(optimizer.rate * optimizer.weight_decay, 1.0),
    )  # fmt: skip


@kernel
def without_penalties(step: Step, pace: float, decay: float) -> Step:
    """The same step at `pace` times the rate, with no `l1` or `l2`, and with this decay."""
    return Step(
        pace * step.rate, step.momentum, 0.0, 0.0, 0.0, step.epsilon, step.adam, step.nesterov,
        step.beta_2, min(pace * decay, 1.0),
    )  # fmt: skip


@routine
def descend(
    memory: Cells, layer: Layer, first: int, rows: int, gradient: Matrix, step: Step
) -> None:
    """Update `rows` rows of a layer's weights, from row `first`. With g = gradient + l2 w:

    SGD:   v ← μ v − η g;  w ← w + v, or w + μ v − η g for Nesterov
    Adam:  v ← μ v + (1 − μ) g;  s ← β₂ s + (1 − β₂) g²;  w ← w − η v / (√s + ε)

    Decay takes its share of the old w. Then L1 moves w towards zero by the threshold, and no
    further.
    """
    stride, width = layer.stride, layer.width
    weights = matrix(memory, layer.weights + first * stride, stride)
    velocity = matrix(memory, layer.velocity + first * stride, stride)
    variance = matrix(memory, layer.variance + first * stride, stride)
    rate, momentum, l2, _, threshold, epsilon, adam, nesterov, beta_2, decay = step
    if adam:
        for i in range(rows):
            for j in range(0, width, LANES):
                w = weights[i, j]
                g = gradient[i, j] + l2 * w
                velocity[i, j] = v = momentum * velocity[i, j] + (1 - momentum) * g
                variance[i, j] = s = beta_2 * variance[i, j] + (1 - beta_2) * g * g
                w -= decay * w
                scale = 1 / (sqrt(s) + epsilon)
                w -= rate * v * scale
                if threshold > 0:
                    w -= maximum(minimum(w, threshold * scale), -threshold * scale)
                weights[i, j] = w
        return
    if momentum > 0 and not (nesterov or threshold > 0 or decay > 0):  # The usual case.
        for i in range(rows):
            for j in range(0, width, LANES):
                w = weights[i, j]
                velocity[i, j] = v = momentum * velocity[i, j] - rate * (gradient[i, j] + l2 * w)
                weights[i, j] = w + v
        return
    for i in range(rows):
        for j in range(0, width, LANES):
            w = weights[i, j]
            change = -rate * (gradient[i, j] + l2 * w)
            if momentum > 0:
                velocity[i, j] = v = momentum * velocity[i, j] + change
                change = momentum * v + change if nesterov else v
            w += change - decay * w
            if threshold > 0:
                w -= maximum(minimum(w, threshold), -threshold)
            weights[i, j] = w


@kernel
def _bound_columns(weights: Any, rows: int, width: int, bound: float, scratch: Any) -> None:
    """Project each unit's incoming weights onto ‖w‖ ≤ bound."""
    factors = matrix(scratch, 0, 0)
    for j in range(0, width, LANES):
        factors[0, j] = filled(weights, 0)
    for i in range(rows):
        for j in range(0, width, LANES):
            factors[0, j] += weights[i, j] * weights[i, j]
    over = filled(weights, 0)
    for j in range(0, width, LANES):
        norms = sqrt(factors[0, j])
        factors[0, j] = if_less(bound, norms, bound / norms, 1)
        over += if_less(bound, norms, 1, 0)
    if sum_of(over) > 0:
        for i in range(rows):
            for j in range(0, width, LANES):
                weights[i, j] *= factors[0, j]


@routine
def measure(memory: Cells, layers: Layers) -> tuple[float, float]:
    """Σ w² and Σ |w| over the network, without the biases."""
    squares = sizes = 0.0
    for number in range(1, len(layers)):
        layer = layers[number]
        weights = matrix(memory, layer.weights, layer.stride)
        for i in range(layers[number - 1].units):
            row_squares = row_sizes = filled(memory, 0)
            for j in range(0, layer.width, LANES):
                w = weights[i, j]
                row_squares += w * w
                row_sizes += absolute(w)
            squares += sum_of(row_squares)
            sizes += sum_of(row_sizes)
    return squares, sizes


@routine
def bound_weights(
    memory: Cells, layers: Layers, optimizer: OptimizerSettings, scratch: Cells
) -> None:
    """Apply `max_norm` to each unit, then project all weights together onto ‖w‖ ≤ `norm_limit`."""
    max_norm, norm_limit = optimizer.max_norm, optimizer.norm_limit
    if max_norm > 0:
        for number in range(1, len(layers)):
            layer = layers[number]
            weights = matrix(memory, layer.weights, layer.stride)
            _bound_columns(weights, layers[number - 1].units, layer.width, max_norm, scratch)
    factor = norm_limit / math.sqrt(measure(memory, layers)[0]) if norm_limit else 1.0
    if factor < 1:
        for number in range(1, len(layers)):
            layer = layers[number]
            weights = matrix(memory, layer.weights, layer.stride)
            for i in range(layers[number - 1].units):
                for j in range(0, layer.width, LANES):
                    weights[i, j] *= factor
