"""The heads: from raw scores to outputs, a loss and its δ.

A head may start and end anywhere in a vector, so lanes past its last unit are written back as
they were. `shares` holds each row's weight in the loss, and δ is scaled by it.
"""

import math

from hpsearch.nn.kernels.compiling import routine
from hpsearch.nn.kernels.matrices import advanced, copy_cells, corner, row
from hpsearch.nn.kernels.records import COLUMNS, INPUTS, LABEL, LINEAR, LOGISTIC_ENTROPY
from hpsearch.nn.kernels.signatures import Cells, Head, Matrix, RowNumbers
from hpsearch.nn.kernels.vectors import (
    LANES,
    absolute,
    exp,
    filled,
    if_less,
    lane_numbers,
    largest_of,
    maximum,
    product_of,
    sum_of,
)


@routine
def gather_targets(
    wanted: Matrix,
    shares: Cells,
    head: Head,
    X: Matrix,
    targets: Matrix,
    weights: Cells,
    batch: RowNumbers,
    rows: int,
    count: int,
) -> None:
    """Fill `wanted` and `shares` for `rows` of a batch's `count` rows. A NaN has no share."""
    units, source, column = head.units, head.source, head.column
    smoothing, weight = head.smoothing, head.weight / count
    floor = smoothing / (units if source == LABEL else 2)
    for i in range(rows):
        index = batch[i]
        label = 0 if source == INPUTS else row(targets, index)[column]
        known = not math.isnan(label)
        shares[i] = weight * weights[index] if known else 0
        if source == INPUTS:
            copy_cells(row(wanted, i), row(X, index), units)
        elif source == COLUMNS and known:
            copy_cells(row(wanted, i), corner(targets, index, column).cells, units)
        else:
            for j in range(0, units, LANES):
                wanted[i, j] = filled(wanted, floor)
            if known:
                row(wanted, i)[int(label)] = 1 - smoothing + floor
    if smoothing > 0 and source == COLUMNS:
        for i in range(rows):
            for j in range(0, units, LANES):
                wanted[i, j] = wanted[i, j] * (1 - smoothing) + floor


@routine
def softmax_head(
    scores: Matrix, deltas: Matrix, wanted: Matrix, shares: Cells, rows: int, units: int
) -> float:
    """The loss of a row is ln Σ exp(z) − Σ y z.

    The work is split into short loops so that the processor overlaps the rows. It needs room for
    `rows` cells after the shares.
    """
    last, row_values = (units - 1) // LANES * LANES, advanced(shares, rows)
    lanes, left = lane_numbers(scores), units - last
    for i in range(rows):
        top = if_less(lanes, left, scores[i, last], -math.inf)
        for j in range(0, last, LANES):
            top = maximum(scores[i, j], top)
        row_values[i] = largest_of(top)
    matched = filled(scores, 0)
    for i in range(rows):
        peak, z = row_values[i], scores[i, last]
        tail = exp(z - peak)
        total, match = (
            if_less(lanes, left, tail, 0),
            if_less(lanes, left, wanted[i, last] * (z - peak), 0),
        )
        scores[i, last] = if_less(lanes, left, tail, z)
        for j in range(0, last, LANES):
            z = scores[i, j] - peak
            scores[i, j] = power = exp(z)
            total += power
            match += wanted[i, j] * z
        matched += shares[i] * match
        row_values[i] = sum_of(total)
    for i in range(rows):
        inverse, share = 1 / filled(scores, row_values[i]), shares[i]
        for j in range(0, last, LANES):
            scores[i, j] = a = scores[i, j] * inverse
            deltas[i, j] = share * (a - wanted[i, j])
        a = scores[i, last] * inverse
        scores[i, last] = if_less(lanes, left, a, scores[i, last])
        deltas[i, last] = if_less(lanes, left, share * (a - wanted[i, last]), deltas[i, last])

    # Rows of equal share take one logarithm together.
    loss, product = -float(sum_of(matched)), 1.0
    for i in range(rows):
        product *= row_values[i]
        if i + 1 == rows or shares[i + 1] != shares[i] or product > 1e200:
            loss, product = loss + shares[i] * math.log(product), 1.0
    return loss


@routine
def unitwise_head(
    scores: Matrix, deltas: Matrix, wanted: Matrix, shares: Cells, rows: int, units: int, kind: int
) -> float:
    """A head whose units are independent: linear or logistic."""
    lanes = lane_numbers(scores)
    losses, logarithms = filled(scores, 0), 0.0
    for i in range(rows):
        share = shares[i]
        for j in range(0, units, LANES):
            z, y, left = scores[i, j], wanted[i, j], units - j
            a, delta = z, z - y
            loss = 0.5 * delta * delta
            if kind != LINEAR:
                small = exp(0 - absolute(z))
                a = if_less(z, 0, small, 1) / (1 + small)
                delta = a - y
                if kind == LOGISTIC_ENTROPY:
                    # max(z, 0) − y z + ln(1 + exp(−|z|)), with one logarithm for all lanes.
                    loss = maximum(z, 0) - y * z
                    logarithms += share * math.log(product_of(if_less(lanes, left, 1 + small, 1)))
                else:
                    loss = 0.5 * delta * delta
                    delta *= a - a * a
            losses += if_less(lanes, left, share * loss, 0)
            scores[i, j] = if_less(lanes, left, a, z)
            deltas[i, j] = if_less(lanes, left, share * delta, deltas[i, j])
    return sum_of(losses) + logarithms
