"""A network laid out in one block of memory, as the kernels want it."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from hpsearch.nn import loading
from hpsearch.nn.heads import Head, placed
from hpsearch.nn.kernels.compiling import load_all
from hpsearch.nn.kernels.epoch import run_rows
from hpsearch.nn.kernels.product import FLIP_A, FLIP_B, scratch_cells
from hpsearch.nn.kernels.records import (
    ACTIVATIONS,
    HEAD,
    KINDS,
    LAYER,
    LOOKUP,
    SOURCES,
    SPAN,
    Noise,
    OptimizerSettings,
)
from hpsearch.nn.kernels.team import run_together
from hpsearch.nn.kernels.tiles import REGISTER, SPARSE_DEPTH
from hpsearch.nn.kernels.vectors import LANES, QUANTILES
from hpsearch.nn.lookup_form import bases_for, lookup_form
from hpsearch.nn.rows import CHUNK_CELLS, IndexedRows
from hpsearch.nn.weights import Weights

PREDICTION_BATCH = 96
# A thread is worth having for this many rows of a batch, and this many multiplications forwards.
_THREAD_ROWS, _THREAD_WORK = 8, 2**22
# A kernel cannot be interrupted, so one call does about this many multiplications.
_WORK_PER_CALL = 2**31
_CACHE_LINE, _HUGE_PAGE = 64, 2**21
_NO_OPTIMIZER, _NO_NOISE = OptimizerSettings(), Noise()


class PackedNetwork:
    """Weights, the solver's state and room for one batch.

    Rows are padded with zeros to whole vectors. Padding gets no gradient, so it stays zero.
    """

    def __init__(
        self,
        weights: Weights,
        activation: str,
        dtype: np.dtype,
        batch_size: int,
        *,
        moments: int = 0,
        noise: Noise = _NO_NOISE,
        inputs: IndexedRows | None = None,
    ) -> None:
        """If the `inputs` that it will learn from suit a lookup, its first layer is one."""
        self.batch_size, self.noise = batch_size, noise
        self._activation = ACTIVATIONS[activation]
        self._sizes = [len(weights[0]) - 1, *(layer.shape[1] for layer in weights)]
        keeps_slopes = activation != "relu" or noise.hidden_noise > 0
        self._layers, span, cells = _plan(
            self._sizes, batch_size, moments, noise.weight_noise > 0, keeps_slopes
        )
        form = inputs and lookup_form(inputs, batch_size, self._layers[1]["strip"], noise)
        self.looks_up = form is not None
        bases = bases_for(batch_size, noise) * self.looks_up
        self._lookup, cells = _plan_lookup(self._layers, batch_size, bases, cells)
        self._scoring_layers = self._layers.copy()
        self._scoring_layers["seen"] = self._layers["weights"]
        self._block = _aligned_zeros(cells, dtype)
        if form is not None:
            start, stride = self._lookup[0]["form"], self._lookup[0]["stride"]
            padded = self._block[start : start + len(form) * stride].reshape(-1, stride)
            padded[SPAN] = 1
            padded[:, : form.shape[1]] = form
        needs = [*loading.SCORING, *loading.SLOPES * keeps_slopes, *loading.LOOKUP * self.looks_up]
        load_all(needs, dtype)
        self.threads = _count_threads(span, batch_size)
        workspaces = _aligned_zeros(self.threads * _scratch_cells(self._layers, batch_size), dtype)
        self._workspaces = workspaces.reshape(self.threads, -1)
        self._normal = _normal_quantiles(dtype)
        self._no_predictions = np.empty((0, 0), dtype)
        self.parameters = self._block[:span]
        self.moments = self._block[span : span * (1 + moments)]

        self.coefs, self.intercepts = [], []
        for below, layer in pairwise(self._layers):
            start, rows = layer["weights"], below["width"] + 1
            padded = self._block[start : start + rows * layer["stride"]].reshape(rows, -1)
            self.coefs.append(padded[: below["units"], : layer["units"]])
            self.intercepts.append(padded[-1, : layer["units"]])
        self.load(weights)

    def load(self, weights: Weights) -> None:
        for coef, intercept, layer in zip(self.coefs, self.intercepts, weights, strict=True):
            coef[:], intercept[:] = layer[:-1], layer[-1]

    def rows_per_call(self, batch_size: int, copied: bool) -> int:
        """Whole batches: few enough for Ctrl-C to be heard, and for a dense copy to be small."""
        rows = self.threads * _WORK_PER_CALL // len(self.parameters)
        if copied:
            rows = min(rows, CHUNK_CELLS // self._sizes[0])
        return max(1, rows // batch_size) * batch_size

    def learn(
        self,
        rows: IndexedRows,
        heads: np.ndarray,
        optimizer: OptimizerSettings,
        key: int,
        steps_done: int,
    ) -> tuple[float, float, float]:
        """Take a step for each batch of dense rows. Returns the summed loss, Σ w² and Σ |w|."""
        load_all(loading.for_learning(optimizer, self.noise), self._block.dtype)
        return self._run(
            self._layers, heads, rows, self.batch_size, self._no_predictions, optimizer, self.noise,
            key, steps_done,
        )  # fmt: skip

    def evaluate(self, rows: IndexedRows, heads: np.ndarray) -> tuple[np.ndarray, float]:
        """The outputs of `heads`, side by side, and their mean loss if the rows have targets."""
        layers, units = self._scoring_layers, sum(heads["units"].tolist())
        layers["width"][-1] = _round_up(units, LANES)  # A decoder's units come last: skip them.
        outputs = np.empty((len(rows.index), units), self._block.dtype)
        copied, done, loss = sparse.issparse(rows.X), 0, 0.0
        for chunk in rows.chunks(self.rows_per_call(PREDICTION_BATCH, copied)):
            chunk = chunk.dense_copy() if copied else chunk
            out = outputs[done : done + len(chunk.index)]
            loss += self._run(layers, heads, chunk, PREDICTION_BATCH, out)[0]
            done += len(out)
        return outputs, loss / done

    def _run(
        self,
        layers: np.ndarray,
        heads: np.ndarray,
        rows: IndexedRows,
        batch_size: int,
        predictions: np.ndarray,
        optimizer: OptimizerSettings = _NO_OPTIMIZER,
        noise: Noise = _NO_NOISE,
        key: int = 0,
        steps_done: int = 0,
    ) -> tuple[float, float, float]:
        dtype = self._block.dtype
        load_all(loading.for_heads(heads["kind"].tolist()), dtype)
        work = partial(
            run_rows[dtype], self._block, layers, self._lookup, heads, self._activation,
            rows.X, rows.targets, rows.weights, rows.index, batch_size,
            predictions, optimizer, noise, self._normal, key, steps_done, self._workspaces,
        )  # fmt: skip
        loss, squares, sizes = map(sum, zip(*run_together(self.threads, work), strict=True))
        return loss, squares, sizes


def pack_heads(heads: Sequence[Head]) -> np.ndarray:
    return np.array(
        [
            (
                KINDS[head.kind],
                SOURCES[head.source],
                units.start,
                head.units,
                columns.start,
                head.weight,
                head.smoothing,
            )
            for head, units, columns in placed(heads)
        ],
        HEAD,
    )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _plan(
    sizes: list[int], batch_size: int, moments: int, weight_noise: bool, keeps_slopes: bool
) -> tuple[np.ndarray, int, int]:
    """The table of layers, the cells that the weights span, and the cells in all."""
    layers = np.zeros(len(sizes), LAYER)
    widths = np.array([_round_up(size, LANES) for size in sizes])
    # A head may start anywhere, so its last vector may reach past the last unit.
    strides = np.array([_round_up(size, REGISTER) for size in [*sizes[:-1], sizes[-1] + LANES - 1]])
    # Rows a large power of two apart would all compete for the same few places in the cache.
    strides = np.where(strides % 128 == 0, strides + 2 * LANES, strides)
    layers["units"], layers["width"], layers["stride"] = sizes, widths, strides

    cells = (widths[:-1] + 2) * strides[1:]  # An even count of rows keeps whole cache lines.
    layers["weights"][1:] = np.cumsum(cells) - cells
    span = int(cells.sum())
    layers["velocity"] = layers["weights"] + span * min(moments, 1)
    layers["variance"] = layers["weights"] + span * moments
    layers["seen"] = layers["weights"] + span * (moments + 1) * weight_noise
    end = span * (1 + moments + weight_noise)

    # Spare rows, because a transposed square and a search for zeros reach past the last row.
    cells = _round_up(max(batch_size, PREDICTION_BATCH) + LANES, 2) * strides
    for name, first in (("outputs", 0), ("slopes", 1), ("deltas", 1)):
        layers[name][first:] = end + np.cumsum(cells[first:]) - cells[first:]
        end += int(cells[first:].sum())
    if not keeps_slopes:
        layers["slopes"][:-1] = layers["outputs"][:-1]
    # Short strips stay in the fastest cache; tall ones read a large batch's δ less often.
    layers["strip"] = 32 if batch_size < 64 else 64
    return layers, span, end


def _plan_lookup(
    layers: np.ndarray, batch_size: int, bases: int, end: int
) -> tuple[np.ndarray, int]:
    """The one record of where its matrices lie, from cell `end` on, and the new end."""
    lookup, inputs, width = np.zeros(1, LOOKUP), int(layers[0]["units"]), int(layers[1]["stride"])
    if not bases:
        return lookup, end
    # An odd number of cache lines apart, so that the lists' starts do not compete in the cache.
    row_room, column_room = (_round_up(2 * n + 3, 32) + 16 for n in (inputs, batch_size))
    stride = _round_up(inputs, LANES) + LANES
    lookup["most_bases"], lookup["stride"] = bases, stride
    lookup["row_room"], lookup["column_room"] = row_room, column_room
    for name, cells in {
        "form": 3 * stride,
        "bases": (bases + LANES) * stride,
        "table": (inputs + bases) * width,
        "base_deltas": bases * width,
        "by_row": max(batch_size, PREDICTION_BATCH) * row_room,
        "by_column": (inputs + bases) * column_room,
    }.items():
        lookup[name] = end = _round_up(end, _CACHE_LINE)
        end += cells
    return lookup, end


def _count_threads(weights: int, batch_size: int) -> int:
    """As many as pay, within the limits that the user or a parallel caller set on thread pools."""
    useful = min(batch_size // _THREAD_ROWS, batch_size * weights // _THREAD_WORK)
    if useful < 2:
        return 1
    return min(useful, min((pool["num_threads"] for pool in _pools().info()), default=1))


def _scratch_cells(layers: np.ndarray, batch_size: int) -> int:
    """Room for any one of: a strip of the gradient with its product, another product, two rows."""
    rows, strip = max(batch_size, PREDICTION_BATCH), int(layers["strip"].max())
    widest = int(layers["stride"][1:].max())
    cells = max(
        strip * widest + max(scratch_cells(strip, batch_size, FLIP_A), widest),
        scratch_cells(rows, widest, FLIP_B),
        2 * (int(layers[0]["stride"]) + SPARSE_DEPTH),
    )
    return _round_up(cells, _CACHE_LINE)


@cache
def _pools() -> Any:
    return ThreadpoolController()


@cache
def _normal_quantiles(dtype: np.dtype) -> np.ndarray:
    quantiles = ndtri((np.arange(QUANTILES) + 0.5) / QUANTILES)
    return (quantiles / quantiles.std()).astype(dtype)


def _aligned_zeros(cells: int, dtype: np.dtype) -> np.ndarray:
    """NumPy asks for huge pages from 4 MB on, and they save 4% of a large network's time."""
    size = cells * dtype.itemsize
    step = _HUGE_PAGE if _HUGE_PAGE // 2 < size < 8 * _HUGE_PAGE else _CACHE_LINE
    spare = np.empty(_round_up(size, step) + step, np.uint8)
    start = -spare.ctypes.data % step
    aligned = spare[start : start + size].view(dtype)
    aligned[:] = 0
    return aligned
