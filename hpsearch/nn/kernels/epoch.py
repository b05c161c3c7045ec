"""One pass over some rows, batch by batch: to learn from them, to score them or to predict.

A team of threads shares each batch in two stages. First each member takes some of the rows
forwards and backwards; then each updates some of the weights from all the rows. No sum is split
between members, so the weights come out the same for a team of any size.
"""

from typing import Any

import numpy as np

from hpsearch.nn.kernels.compiling import entry_point, inlined, kernel
from hpsearch.nn.kernels.losses import gather_targets, softmax_head, unitwise_head
from hpsearch.nn.kernels.matrices import (
    advanced,
    copy_cells,
    corner,
    matrix,
    pointer,
    prefetch,
    row,
)
from hpsearch.nn.kernels.product import FLIP_A, FLIP_B, FLIP_NONE, multiply
from hpsearch.nn.kernels.records import IDENTITY, SOFTMAX, Noise, OptimizerSettings
from hpsearch.nn.kernels.rng import next_key
from hpsearch.nn.kernels.team import SIZE, wait_for_all
from hpsearch.nn.kernels.units import activate, add_noise, drop, multiply_cells
from hpsearch.nn.kernels.update import Step, bound_weights, descend, measure, plan_step
from hpsearch.nn.kernels.vectors import FLUSH_DENORMALS, LANES, filled, swap_float_mode


@kernel
def _from_row(memory: Any, start: int, layer: Any, low: int) -> Any:
    """The layer's matrix at `start`, from row `low` on."""
    return matrix(memory, start + low * layer.stride, layer.stride)


@kernel
def _perturb_weights(
    memory: Any, layers: Any, deviation: float, normal: Any, key: int, member: int, size: int
) -> int:
    """Fill this member's rows of the noisy weights. Returns the next random key."""
    for number in range(1, len(layers)):
        layer, units, key = layers[number], layers[number - 1].units, next_key(key)
        low, high = units * member // size, units * (member + 1) // size
        noisy = _from_row(memory, layer.noisy, layer, low)
        clean = _from_row(memory, layer.weights, layer, low)
        add_noise(noisy, clean, high - low, layer.width, deviation, normal, key + low * layer.width)
    return key


@inlined
def _forward(
    memory: Any,
    layers: Any,
    low: int,
    rows: int,
    activation: int,
    noise: Noise,
    normal: Any,
    key: int,
) -> int:
    """Take `rows` rows from row `low`: from inputs to raw scores. Returns the next random key."""
    depth = len(layers) - 1
    for number in range(1, depth + 1):
        below, layer, hidden = layers[number - 1], layers[number], number < depth
        inputs = _from_row(memory, below.outputs, below, low)
        if number == 1 and noise.input_dropout > 0:
            key = next_key(key)
            drop(inputs, rows, below.width, noise.input_dropout, key + low * below.width)
        deviation = noise.input_noise if number == 1 else noise.hidden_noise
        if deviation > 0:
            key = next_key(key)
            add_noise(inputs, inputs, rows, below.width, deviation, normal, key + low * below.width)

        noisy = matrix(memory, layer.noisy, layer.stride)
        outputs = _from_row(memory, layer.outputs, layer, low)
        multiply(outputs, inputs, noisy, rows, layer.width, below.units, FLIP_NONE, memory)
        key = next_key(key)
        activate(
            outputs,
            _from_row(memory, layer.slopes, layer, low),
            _from_row(memory, layer.weights, layer, below.width),
            rows,
            layer.width,
            activation if hidden else IDENTITY,
            noise.dropout if hidden else 0.0,
            key + low * layer.width,
        )
    return key


@inlined
def _backward(memory: Any, layers: Any, low: int, rows: int, scratch: Any) -> None:
    """Pass δ down from the last layer, for `rows` rows from row `low`."""
    for number in range(len(layers) - 1, 1, -1):
        below, layer = layers[number - 1], layers[number]
        deltas = _from_row(memory, layer.deltas, layer, low)
        passed = _from_row(memory, below.deltas, below, low)
        noisy = matrix(memory, layer.noisy, layer.stride)
        multiply(passed, deltas, noisy, rows, below.width, layer.units, FLIP_B, scratch)
        multiply_cells(passed, _from_row(memory, below.slopes, below, low), rows, below.width)


@inlined
def _update(
    memory: Any, layers: Any, rows: int, step: Step, scratch: Any, member: int, size: int
) -> None:
    """Step this member's weights. A strip of the gradient is used while it is in the cache."""
    unpenalised = Step(step.rate, step.momentum, 0.0, 0.0, step.epsilon, step.adam, step.nesterov)
    for number in range(len(layers) - 1, 0, -1):
        below, layer = layers[number - 1], layers[number]
        inputs = matrix(memory, below.outputs, below.stride)
        deltas = matrix(memory, layer.deltas, layer.stride)
        gradient = matrix(scratch, 0, layer.stride)
        spare = row(gradient, layer.strip)
        for first in range(member * layer.strip, below.units, size * layer.strip):
            height, strip = min(layer.strip, below.units - first), corner(inputs, 0, first)
            multiply(gradient, strip, deltas, height, layer.width, rows, FLIP_A, spare)
            descend(memory, layer, first, height, gradient, step)

        if member == size - 1:
            for j in range(0, layer.width, LANES):
                total = filled(memory, 0)
                for i in range(rows):
                    total += deltas[i, j]
                gradient[0, j] = total
            descend(memory, layer, below.width, np.intp(1), gradient, unpenalised)


@kernel
def _gather_inputs(inputs: Any, X: Any, y: Any, batch: Any, rows: int, ahead: int) -> None:
    """Copy the rows that `batch` lists. Those listed `ahead` places on are the next to come."""
    for i in range(rows):
        copy_cells(row(inputs, i), row(X, batch[i]), X.stride)
        upcoming = batch[i + ahead]
        prefetch(X, upcoming, 0)
        prefetch(X, upcoming, X.stride - 1)
        prefetch(y, upcoming, 0)


@entry_point
def run_rows(
    block: np.ndarray,
    layers: np.ndarray,
    heads: np.ndarray,
    activation: int,
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    predictions: np.ndarray,
    optimizer: OptimizerSettings,
    noise: Noise,
    normal: np.ndarray,
    key: int,
    steps_done: int,
    workspaces: np.ndarray,
    member: int,
    team: np.ndarray,
) -> tuple[float, float, float]:
    """Run the network in `block` over the rows that `order` lists.

    With room in `predictions`, fill it and leave the weights alone; otherwise learn. `targets`
    may be empty when predicting. Returns the summed loss of this member's rows and, from member
    0 after learning, Σ w² and Σ |w|.
    """
    float_mode = swap_float_mode(FLUSH_DENORMALS)
    memory, learning, depth = pointer(block), len(predictions) == 0, len(layers) - 1
    scratch, size = advanced(pointer(workspaces), member * workspaces.shape[1]), team[SIZE]
    low, high = batch_size * member // size, batch_size * (member + 1) // size
    X = matrix(pointer(features), 0, features.shape[1])
    y = matrix(pointer(targets), 0, targets.shape[1])
    results = matrix(pointer(predictions), 0, predictions.shape[1])
    first, last = layers[0], layers[depth]
    inputs = _from_row(memory, first.outputs, first, low)
    outputs = _from_row(memory, last.outputs, last, low)
    wanted = _from_row(memory, last.slopes, last, low)
    total = 0.0

    for start in range(0, len(order), batch_size):
        count = min(batch_size, len(order) - start)
        rows, batch = max(min(high, count) - low, 0), advanced(pointer(order), start + low)
        ahead = batch_size if start + 2 * batch_size <= len(order) else 0
        _gather_inputs(inputs, X, y, batch, rows, ahead)
        if noise.weight_noise > 0:
            key = _perturb_weights(
                memory, layers, noise.weight_noise, pointer(normal), key, member, size
            )
            wait_for_all(pointer(team))
        key = _forward(memory, layers, low, rows, activation, noise, pointer(normal), key)

        shares = scratch
        for number in range(len(heads)):
            head = heads[number]
            if len(targets):
                gather_targets(wanted, shares, head, X, y, pointer(weights), batch, rows, count)
            scores = corner(outputs, 0, head.start)
            deltas = _from_row(memory, last.deltas + head.start, last, low)
            if head.kind == SOFTMAX:
                loss = softmax_head(scores, deltas, wanted, shares, rows, head.units)
            else:
                loss = unitwise_head(scores, deltas, wanted, shares, rows, head.units, head.kind)
            total += count * loss

        if not learning:
            for i in range(rows):
                copy_cells(row(results, start + low + i), row(outputs, i), results.stride)
            continue
        _backward(memory, layers, low, rows, scratch)
        wait_for_all(pointer(team))
        steps_done += 1
        _update(memory, layers, count, plan_step(optimizer, steps_done), scratch, member, size)
        wait_for_all(pointer(team))
        if optimizer.max_norm > 0 or optimizer.norm_limit > 0:
            if member == 0:
                bound_weights(memory, layers, optimizer, scratch)
            wait_for_all(pointer(team))

    squares, sizes = measure(memory, layers) if learning and member == 0 else (0.0, 0.0)
    swap_float_mode(float_mode)
    return total, squares, sizes
