"""The three stages of a batch: forwards, backwards, and the step of the weights."""

import math
from typing import Any

from hpsearch.nn.kernels.compiling import kernel, routine
from hpsearch.nn.kernels.lookup import lookup_gradient, sum_listed
from hpsearch.nn.kernels.matrices import corner, matrix, row
from hpsearch.nn.kernels.product import FLIP_A, FLIP_B, FLIP_NONE, multiply
from hpsearch.nn.kernels.records import Noise
from hpsearch.nn.kernels.rng import next_key
from hpsearch.nn.kernels.signatures import Cells, Layers, Lookup
from hpsearch.nn.kernels.units import activate, add_noise, drop, rectify
from hpsearch.nn.kernels.update import Step, descend
from hpsearch.nn.kernels.vectors import LANES, filled, if_less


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
    lookup: Lookup,
    low: int,
    rows: int,
    activation: int,
    noise: Noise,
    normal: Cells,
    key: int,
    scratch: Cells,
) -> int:
    """Take `rows` rows from row `low`: from inputs to raw scores. Returns the next random key."""
    depth = len(layers) - 1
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


@routine
def update(
    memory: Cells,
    layers: Layers,
    lookup: Lookup,
    bases: int,
    rows: int,
    step: Step,
    scratch: Cells,
    member: int,
    size: int,
) -> None:
    """Step this member's weights. A strip of the gradient is used while it is in the cache."""
    unpenalised = Step(step.rate, step.momentum, 0.0, 0.0, step.epsilon, step.adam, step.nesterov)
    for number in range(len(layers) - 1, 0, -1):
        below, layer = layers[number - 1], layers[number]
        inputs, width = matrix(memory, below.outputs, below.stride), layer.width
        deltas = matrix(memory, layer.deltas, layer.stride)
        gradient, looks_up = matrix(scratch, 0, layer.stride), number == 1 and bases > 0
        spare = row(gradient, layer.strip)
        for first in range(member * layer.strip, below.units, size * layer.strip):
            height, strip = min(layer.strip, below.units - first), corner(inputs, 0, first)
            if looks_up:
                lookup_gradient(memory, lookup, layer, bases, first, height, gradient, spare)
            else:
                multiply(gradient, strip, deltas, height, width, rows, FLIP_A, spare)
            descend(memory, layer, first, height, gradient, step)

        if member == size - 1:
            if looks_up:
                deltas = matrix(memory, lookup.base_deltas, layer.stride)
            for j in range(0, width, LANES):
                gradient[0, j] = deltas[0, j]
            for i in range(1, bases if looks_up else rows):
                for j in range(0, width, LANES):
                    gradient[0, j] += deltas[i, j]
            descend(memory, layer, below.width, 1, gradient, unpenalised)
