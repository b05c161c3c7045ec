"""Periodic embeddings: more inputs, each height · cos 2π(frequency · x + phase) of one input x.

They follow the rows' own inputs in layer 0.
"""

import math

from hpsearch.nn.kernels.compiling import routine
from hpsearch.nn.kernels.matrices import advanced, copy_cells, corner, matrix, row
from hpsearch.nn.kernels.product import FLIP_B, multiply
from hpsearch.nn.kernels.records import FREQUENCY, HEIGHT, PHASE, SOURCE
from hpsearch.nn.kernels.signatures import Cells, Layers, Waves
from hpsearch.nn.kernels.update import Step, descend
from hpsearch.nn.kernels.vectors import LANES, cosine_of_turns, filled


@routine
def add_waves(
    memory: Cells, layers: Layers, waves: Waves, low: int, rows: int, scratch: Cells
) -> None:
    """Complete `rows` rows of layer 0, from row `low`."""
    inputs, stride = matrix(memory, layers[0].outputs, layers[0].stride), waves.learnt.stride
    learnt, fixed = (
        matrix(memory, waves.learnt.weights, stride),
        matrix(memory, waves.fixed, stride),
    )
    sources, slopes = matrix(memory, waves.sources, stride), matrix(memory, waves.slopes, stride)
    values = matrix(scratch, 0, 0)
    for i in range(low, low + rows):
        own, picked = row(inputs, i), row(sources, i)
        for j in range(waves.count):
            picked[j] = own[int(row(fixed, SOURCE)[j])]
        for j in range(0, waves.count, LANES):
            turns = learnt[FREQUENCY, j] * sources[i, j] + learnt[PHASE, j]
            values[0, j] = fixed[HEIGHT, j] * cosine_of_turns(turns)
            slopes[i, j] = math.tau * fixed[HEIGHT, j] * cosine_of_turns(turns + 0.25)
        copy_cells(advanced(own, layers[0].units - waves.count), scratch, waves.count)


@routine
def pass_to_waves(
    memory: Cells, layers: Layers, waves: Waves, low: int, rows: int, scratch: Cells
) -> None:
    """Pass δ down from the first layer, for `rows` rows from row `low`."""
    layer, stride = layers[1], waves.learnt.stride
    passed = matrix(memory, waves.deltas + low * stride, stride)
    deltas = matrix(memory, layer.deltas + low * layer.stride, layer.stride)
    weights = corner(matrix(memory, layer.seen, layer.stride), layers[0].units - waves.count, 0)
    multiply(passed, deltas, weights, rows, waves.learnt.width, layer.units, FLIP_B, scratch)


@routine
def update_waves(memory: Cells, waves: Waves, rows: int, step: Step, scratch: Cells) -> None:
    stride = waves.learnt.stride
    sources, slopes = matrix(memory, waves.sources, stride), matrix(memory, waves.slopes, stride)
    deltas, gradient = matrix(memory, waves.deltas, stride), matrix(scratch, 0, stride)
    for j in range(0, waves.count, LANES):
        by_frequency = by_phase = filled(memory, 0)
        for i in range(rows):
            change = deltas[i, j] * slopes[i, j]
            by_frequency += change * sources[i, j]
            by_phase += change
        gradient[FREQUENCY, j], gradient[PHASE, j] = by_frequency, by_phase
    descend(memory, waves.learnt, 0, 2, gradient, step)
