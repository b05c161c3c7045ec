"""One pass over some rows, batch by batch: to learn from them, to score them or to predict.

A team of threads shares each batch in two stages. First each member takes some of the rows
forwards and backwards; then each updates some of the weights from all the rows. No sum is split
between members, so the weights come out the same for a team of any size.
"""

from typing import Annotated, Any

import numpy as np

from hpsearch.nn.kernels.compiling import entry_point, kernel, routine
from hpsearch.nn.kernels.lookup import fill_table, list_columns, list_rows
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
from hpsearch.nn.kernels.passes import backward, clip, forward, from_row, perturb_weights, update
from hpsearch.nn.kernels.records import FRONT, HEAD, SOFTMAX, Noise, OptimizerSettings
from hpsearch.nn.kernels.rng import next_key
from hpsearch.nn.kernels.signatures import Array1D, Array2D, Layers, Matrix, RowNumbers, array
from hpsearch.nn.kernels.team import SIZE, wait_for_all
from hpsearch.nn.kernels.update import bound_weights, measure, plan_step
from hpsearch.nn.kernels.vectors import FLUSH_DENORMALS, swap_float_mode
from hpsearch.nn.kernels.waves import add_waves, pass_to_waves


@routine
def gather_inputs(inputs: Matrix, X: Matrix, batch: RowNumbers, rows: int, ahead: int) -> None:
    """Copy the rows that `batch` lists. Those listed `ahead` places on are the next to come."""
    for i in range(rows):
        copy_cells(row(inputs, i), row(X, batch[i]), X.stride)
        prefetch(X, batch[i + ahead], 0)
        prefetch(X, batch[i + ahead], X.stride - 1)


@kernel
def _apply_heads(
    memory: Any,
    last: Any,
    heads: Any,
    X: Any,
    y: Any,
    has_targets: bool,
    weights: Any,
    batch: Any,
    low: int,
    rows: int,
    count: int,
    shares: Any,
) -> float:
    """Turn raw scores into outputs and δ. Returns these rows' part of the mean loss of `count`."""
    outputs = from_row(memory, last.outputs, last, low)
    wanted, loss = from_row(memory, last.slopes, last, low), 0.0
    for number in range(len(heads)):
        head = heads[number]
        if has_targets:
            gather_targets(wanted, shares, head, X, y, weights, batch, rows, count)
        scores = corner(outputs, 0, head.start)
        deltas = from_row(memory, last.deltas + head.start, last, low)
        if head.kind == SOFTMAX:
            loss += softmax_head(scores, deltas, wanted, shares, rows, head.units)
        else:
            loss += unitwise_head(scores, deltas, wanted, shares, rows, head.units, head.kind)
    return loss


@kernel
def _step(
    memory: Any,
    layers: Any,
    front: Any,
    bases: int,
    rows: int,
    optimizer: Any,
    number: int,
    scratch: Any,
    member: int,
    team: Any,
) -> None:
    """From the whole batch's δ to new weights."""
    if bases or optimizer.clip_norm > 0:
        if member == 0 and bases:
            list_columns(memory, front.lookup, layers[1], layers[0].units, bases, rows)
        if member == 0 and optimizer.clip_norm > 0:
            clip(memory, layers, front, bases, rows, optimizer.clip_norm, scratch)
        wait_for_all(team)
    step = plan_step(optimizer, number)
    update(memory, layers, front, bases, rows, step, scratch, member, team[SIZE])
    wait_for_all(team)
    if optimizer.max_norm > 0 or optimizer.norm_limit > 0:
        if member == 0:
            bound_weights(memory, layers, optimizer, scratch)
        wait_for_all(team)


@entry_point
def run_rows(
    block: Annotated[np.ndarray, array(1, writable=True)],
    layers: Layers,
    fronts: Annotated[np.ndarray, array(1, FRONT)],
    heads: Annotated[np.ndarray, array(1, HEAD)],
    activation: int,
    features: Array2D,
    targets: Array2D,
    weights: Array1D,
    order: Annotated[np.ndarray, array(1, np.intp)],
    batch_size: int,
    predictions: Annotated[np.ndarray, array(2, writable=True)],
    optimizer: OptimizerSettings,
    noise: Noise,
    quantiles: Array1D,
    key: int,
    steps_done: int,
    workspaces: Annotated[np.ndarray, array(2, writable=True)],
    member: int,
    members: Annotated[np.ndarray, array(1, np.int64, writable=True)],
) -> tuple[float, float, float]:
    """Run the network in `block` over the rows that `order` lists.

    With room in `predictions`, fill it and leave the weights alone; otherwise learn. `targets`
    may be empty when predicting. Returns the summed loss of this member's rows and, from member
    0 after learning, Σ w² and Σ |w|.
    """
    float_mode = swap_float_mode(FLUSH_DENORMALS)
    memory, normal, team = pointer(block), pointer(quantiles), pointer(members)
    scratch, size = advanced(pointer(workspaces), member * workspaces.shape[1]), team[SIZE]
    low, high = batch_size * member // size, batch_size * (member + 1) // size
    X = matrix(pointer(features), 0, features.shape[1])
    y = matrix(pointer(targets), 0, targets.shape[1])
    results = matrix(pointer(predictions), 0, predictions.shape[1])
    first, last, front = layers[0], layers[len(layers) - 1], fronts[0]
    lookup, waves = front.lookup, front.waves
    outputs = from_row(memory, last.outputs, last, low)
    bases = lookup.most_bases if noise.input_noise > 0 else min(lookup.most_bases, 1)
    supervised, total = len(predictions) == 0, 0.0

    for start in range(0, len(order), batch_size):
        count = min(batch_size, len(order) - start)
        rows, batch = max(min(high, count) - low, 0), advanced(pointer(order), start + low)
        if noise.weight_noise > 0:
            key = perturb_weights(memory, layers, noise.weight_noise, normal, key, member, size)
            wait_for_all(team)
        if bases:
            list_rows(memory, lookup, X, batch, low, rows, bases, scratch)
            if supervised or start == 0:
                key = next_key(key)
                fill_table(
                    memory, lookup, layers[1], X.stride, bases, noise.input_noise, normal, key,
                    scratch, member, size,
                )  # fmt: skip
                wait_for_all(team)
        else:
            ahead = batch_size if start + 2 * batch_size <= len(order) else 0
            gather_inputs(from_row(memory, first.outputs, first, low), X, batch, rows, ahead)
        if waves.count:
            add_waves(memory, layers, waves, low, rows, scratch)
        key = forward(memory, layers, front, low, rows, activation, noise, normal, key, scratch)

        loss = _apply_heads(
            memory, last, heads, X, y, len(targets) > 0, pointer(weights), batch, low, rows, count,
            scratch,
        )  # fmt: skip
        total += count * loss

        if not supervised:
            for i in range(rows):
                copy_cells(row(results, start + low + i), row(outputs, i), results.stride)
            continue
        backward(memory, layers, low, rows, noise.dropout, scratch)
        if waves.count:
            pass_to_waves(memory, layers, waves, low, rows, scratch)
        wait_for_all(team)
        steps_done += 1
        _step(memory, layers, front, bases, count, optimizer, steps_done, scratch, member, team)

    squares, sizes = measure(memory, layers) if supervised and member == 0 else (0.0, 0.0)
    swap_float_mode(float_mode)
    return total, squares, sizes
