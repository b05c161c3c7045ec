"""What happens to each unit's value: activation, noise and dropout.

Random numbers are a hash of a counter. `key` is where a matrix's counters start.
"""

from hpsearch.nn.kernels.compiling import routine
from hpsearch.nn.kernels.records import LOGISTIC, MISH, RELU, SILU, TANH
from hpsearch.nn.kernels.signatures import Cells, Matrix
from hpsearch.nn.kernels.vectors import (
    LANES,
    UNIFORM_RANGE,
    draw,
    exp,
    filled,
    if_less,
    maximum,
    minimum,
    uniform,
)

_SATURATED = 1e9
"""Mish's gate is 1 from here on, and a larger number's square could overflow."""


@routine
def rectify(
    outputs: Matrix, biases: Matrix, rows: int, width: int, floor: float, dropout: float, key: int
) -> None:
    """`activate` without slopes: ReLU for a `floor` of 0, and the identity for −∞."""
    cut, boost = dropout * UNIFORM_RANGE, 1 / (1 - dropout)
    for i in range(rows):
        for j in range(0, width, LANES):
            a = maximum(outputs[i, j] + biases[0, j], floor)
            if dropout > 0:
                a *= if_less(uniform(a, key + i * width + j), cut, 0, boost)
            outputs[i, j] = a


@routine
def activate(
    outputs: Matrix,
    slopes: Matrix,
    biases: Matrix,
    rows: int,
    width: int,
    activation: int,
    dropout: float,
    key: int,
) -> None:
    """Turn weighted sums into outputs, in place, and note each output's slope."""
    cut, boost = dropout * UNIFORM_RANGE, 1 / (1 - dropout)
    if activation in (TANH, LOGISTIC, SILU, MISH):
        # A loop of its own, because the processor overlaps the turns of a short loop better.
        factor = 2.0 if activation == TANH else 1.0 if activation == MISH else -1.0
        for i in range(rows):
            for j in range(0, width, LANES):
                slopes[i, j] = exp(factor * (outputs[i, j] + biases[0, j]))
    for i in range(rows):
        for j in range(0, width, LANES):
            z = outputs[i, j] + biases[0, j]
            if activation == RELU:
                a = maximum(z, 0)
                slope = if_less(0, z, 1, 0)
            elif activation == TANH:
                a = 1 - 2 / (1 + slopes[i, j])
                slope = 1 - a * a
            elif activation == LOGISTIC:
                a = 1 / (1 + slopes[i, j])
                slope = a - a * a
            elif activation == SILU:
                gate = 1 / (1 + slopes[i, j])
                a = z * gate
                slope = gate + a - a * gate
            elif activation == MISH:
                e = minimum(slopes[i, j], _SATURATED)
                share = 1 / (e * (e + 2) + 2)
                gate = e * (e + 2) * share  # tanh(ln(1 + e))
                a = z * gate
                slope = gate + 4 * z * (e * share) * ((e + 1) * share)
            else:
                a = z
                slope = filled(z, 1)
            if dropout > 0:
                mask = if_less(uniform(z, key + i * width + j), cut, 0, boost)
                a *= mask
                slope *= mask
            outputs[i, j] = a
            slopes[i, j] = slope


@routine
def drop(values: Matrix, rows: int, width: int, dropout: float, key: int) -> None:
    cut, boost = dropout * UNIFORM_RANGE, 1 / (1 - dropout)
    for i in range(rows):
        for j in range(0, width, LANES):
            values[i, j] *= if_less(uniform(values, key + i * width + j), cut, 0, boost)


@routine
def add_noise(
    noisy: Matrix, clean: Matrix, rows: int, width: int, deviation: float, normal: Cells, key: int
) -> None:
    """`normal` points to the quantiles of the standard normal distribution."""
    for i in range(rows):
        for j in range(0, width, LANES):
            noisy[i, j] = clean[i, j] + deviation * draw(normal, key + i * width + j)
