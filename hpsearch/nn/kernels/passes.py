"""The three stages of a batch: forwards, backwards, and the step of the weights."""

import math
from typing import Any

from hpsearch.nn.kernels.compiling import kernel, routine
from hpsearch.nn.kernels.factors import update_factors
from hpsearch.nn.kernels.lookup import lookup_gradient, sum_listed
from hpsearch.nn.kernels.matrices import matrix, row
from hpsearch.nn.kernels.product import FLIP_A, FLIP_B, FLIP_NONE, multiply
from hpsearch.nn.kernels.records import Noise
from hpsearch.nn.kernels.rng import next_key
from hpsearch.nn.kernels.signatures import Cells, Front, Layers, Matrix
from hpsearch.nn.kernels.units import activate, add_noise, drop, rectify
from hpsearch.nn.kernels.update import Step, descend, without_penalties
from hpsearch.nn.kernels.vectors import LANES, filled, if_less, sum_of
from hpsearch.nn.kernels.waves import update_waves


@kernel
def from_row(memory: Any, start: int, layer: Any, low: int) -> Any:
    """The layer's matrix at `start`, from row `low` on."""
    return matrix(memory, start + low * layer.stride, layer.stride)


@routine
def perturb_weights(
    memory: Cells, layers: Layers, deviation: float, normal: Cells, key: int, member: int, size: int
) -> int:
    """Fill this member's rows of the noisy weights. Returns the next random key."""
    for number in range(1, len(layers)):
        layer, units, key = layers[number], layers[number - 1].units, next_key(key)
        low, high = units * member // size, units * (member + 1) // size
        noisy = from_row(memory, layer.seen, layer, low)
        clean = from_row(memory, layer.weights, layer, low)
        add_noise(noisy, clean, high - low, layer.width, deviation, normal, key + low * layer.width)
    return key


@routine
def forward(
    memory: Cells,
    layers: Layers,
    front: Front,
    low: int,
    rows: int,
    activation: int,
    noise: Noise,
    normal: Cells,
    key: int,
    scratch: Cells,
) -> int:
    """Take `rows` rows from row `low`: from inputs to raw scores. Returns the next random key."""
    depth, lookup, waves = len(layers) - 1, front.lookup, front.waves
    for number in range(1, depth + 1):
        below, layer = layers[number - 1], layers[number]
        outputs, width = from_row(memory, layer.outputs, layer, low), layer.width
        if number == 1 and lookup.most_bases:
            lists = matrix(memory, lookup.by_row + low * lookup.row_room, lookup.row_room)
            table = matrix(memory, lookup.table, layer.stride)
            sum_listed(outputs, lists, rows, table, width)
        else:
            inputs, offset = from_row(memory, below.outputs, below, low), low * below.width
            if number == 1 and noise.input_dropout > 0:
                key = next_key(key)
                drop(inputs, rows, below.width, noise.input_dropout, key + offset)
                for i in range(low, low + rows * (waves.count > 0)):  # The same draws again.
                    own = from_row(memory, waves.slopes, waves.learnt, i)
                    own_key = key + i * below.width + below.units - waves.count
                    drop(own, 1, waves.count, noise.input_dropout, own_key)
            deviation = noise.input_noise if number == 1 else noise.hidden_noise
            if deviation > 0:
                key = next_key(key)
                add_noise(inputs, inputs, rows, below.width, deviation, normal, key + offset)
            weights = matrix(memory, layer.seen, layer.stride)
            multiply(outputs, inputs, weights, rows, width, below.units, FLIP_NONE, scratch)

        key = next_key(key)
        biases, own_key = from_row(memory, layer.weights, layer, below.width), key + low * width
        if number == depth:
            rectify(outputs, biases, rows, width, -math.inf, 0.0, 0)
        elif layer.slopes == layer.outputs:
            rectify(outputs, biases, rows, width, 0.0, noise.dropout, own_key)
        else:
            slopes = from_row(memory, layer.slopes, layer, low)
            activate(outputs, slopes, biases, rows, width, activation, noise.dropout, own_key)
    return key


@routine
def backward(
    memory: Cells, layers: Layers, low: int, rows: int, dropout: float, scratch: Cells
) -> None:
    """Pass δ down from the last layer, for `rows` rows from row `low`."""
    boost = filled(memory, 1 / (1 - dropout))
    for number in range(len(layers) - 1, 1, -1):
        below, layer = layers[number - 1], layers[number]
        deltas = from_row(memory, layer.deltas, layer, low)
        passed = from_row(memory, below.deltas, below, low)
        weights = matrix(memory, layer.seen, layer.stride)
        multiply(passed, deltas, weights, rows, below.width, layer.units, FLIP_B, scratch)
        slopes, width = from_row(memory, below.slopes, below, low), below.width
        are_outputs = below.slopes == below.outputs
        for i in range(rows):
            for j in range(0, width, LANES):
                slope = slopes[i, j]
                passed[i, j] *= if_less(0, slope, boost, 0) if are_outputs else slope


@kernel
def _weights_gradient(
    memory: Any,
    layers: Any,
    number: int,
    lookup: Any,
    bases: int,
    rows: int,
    first: int,
    gradient: Any,
) -> int:
    """Make the strip of a layer's gradient that starts at row `first`. Returns its height."""
    below, layer = layers[number - 1], layers[number]
    height, spare = min(layer.strip, below.units - first), row(gradient, layer.strip)
    if number == 1 and bases > 0:
        lookup_gradient(memory, lookup, layer, bases, first, height, gradient, spare)
    else:
        strip = matrix(memory, below.outputs + first, below.stride)
        deltas = matrix(memory, layer.deltas, layer.stride)
        multiply(gradient, strip, deltas, height, layer.width, rows, FLIP_A, spare)
    return height


@kernel
def _sum_rows(total: Matrix, terms: Matrix, rows: int, width: int) -> None:
    for j in range(0, width, LANES):
        total[0, j] = terms[0, j]
    for i in range(1, rows):
        for j in range(0, width, LANES):
            total[0, j] += terms[i, j]


@routine
def update(
    memory: Cells,
    layers: Layers,
    front: Front,
    bases: int,
    rows: int,
    step: Step,
    scratch: Cells,
    member: int,
    size: int,
) -> None:
    """Step this member's weights. A strip of the gradient is used while it is in the cache."""
    unpenalised, lookup = without_penalties(step, 1.0, 0.0), front.lookup
    for number in range(len(layers) - 1, 0, -1):
        below, layer = layers[number - 1], layers[number]
        gradient = matrix(scratch, 0, layer.stride)
        is_factored = number == 1 and front.factors.table > 0
        sharers = 1 if is_factored else size  # A group may reach from one strip into the next.
        end = below.units if member < sharers else 0
        for first in range(member * layer.strip, end, sharers * layer.strip):
            height = _weights_gradient(memory, layers, number, lookup, bases, rows, first, gradient)
            if is_factored:
                update_factors(memory, front.factors, layer, first, height, gradient, step)
            else:
                descend(memory, layer, first, height, gradient, step)

        if member == size - 1:
            looks_up = number == 1 and bases > 0
            deltas = matrix(memory, lookup.base_deltas if looks_up else layer.deltas, layer.stride)
            _sum_rows(gradient, deltas, bases if looks_up else rows, layer.width)
            descend(memory, layer, below.width, 1, gradient, unpenalised)
    if front.waves.count and member == size - 1:
        update_waves(memory, front.waves, rows, unpenalised, scratch)


@kernel
def _sum_of_squares(values: Matrix, rows: int, width: int) -> float:
    total = filled(values, 0)
    for i in range(rows):
        for j in range(0, width, LANES):
            total += values[i, j] * values[i, j]
    return sum_of(total)


@kernel
def _scale(values: Matrix, rows: int, width: int, factor: float) -> None:
    for i in range(rows):
        for j in range(0, width, LANES):
            values[i, j] *= factor


@routine
def clip(
    memory: Cells, layers: Layers, front: Front, bases: int, rows: int, bound: float, scratch: Cells
) -> None:
    """Scale every δ so that the gradient's norm is `bound` at most.

    No gradient is ever held whole, so it is made once here and again for the step.
    """
    squares, lookup, waves = 0.0, front.lookup, front.waves
    for number in range(1, len(layers)):
        layer = layers[number]
        gradient = matrix(scratch, 0, layer.stride)
        for first in range(0, layers[number - 1].units, layer.strip):
            height = _weights_gradient(memory, layers, number, lookup, bases, rows, first, gradient)
            squares += _sum_of_squares(gradient, height, layer.width)
        _sum_rows(gradient, matrix(memory, layer.deltas, layer.stride), rows, layer.width)
        squares += _sum_of_squares(gradient, 1, layer.width)
    if squares > bound * bound:
        factor = bound / math.sqrt(squares)
        for number in range(1, len(layers)):
            layer = layers[number]
            _scale(matrix(memory, layer.deltas, layer.stride), rows, layer.width, factor)
        _scale(matrix(memory, lookup.base_deltas, layers[1].stride), bases, layers[1].width, factor)
        _scale(matrix(memory, waves.deltas, waves.learnt.stride), rows, waves.count, factor)
