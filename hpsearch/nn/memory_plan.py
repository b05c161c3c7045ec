"""Where each matrix of a network lies in its one block of memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpsearch.nn.embeddings import Group
from hpsearch.nn.kernels.product import FLIP_A, FLIP_B, scratch_cells
from hpsearch.nn.kernels.records import FRONT, GROUP_FIELDS, LAYER
from hpsearch.nn.kernels.tiles import REGISTER, SPARSE_DEPTH
from hpsearch.nn.kernels.vectors import LANES

PREDICTION_BATCH = 96
_CACHE_LINE, _HUGE_PAGE = 64, 2**21


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def strip_height(batch_size: int) -> int:
    """Short strips stay in the fastest cache; tall ones read a large batch's δ less often."""
    return 32 if batch_size < 64 else 64


class MemoryPlan:
    """The records that the kernels read. Each `add_` method lays more matrices at the `end`.

    The block starts with the `shown` cells that a fitted network keeps. The `learnt` cells are
    those and the factors, and the solver's moments repeat their layout.
    """

    def __init__(
        self, sizes: list[int], waves: int, groups: Sequence[Group], batch_size: int, moments: int
    ) -> None:
        self.layers, self.front = np.zeros(len(sizes), LAYER), np.zeros(1, FRONT)
        self._batch_size, self.end = batch_size, 0
        # Spare rows, because a transposed square and a search for zeros reach past the last row.
        self._batch_rows = round_up(max(batch_size, PREDICTION_BATCH) + LANES, 2)
        layers, factors = self.layers, self.front["factors"][0]
        # A head may start anywhere, so its last vector may reach past the last unit.
        strides = np.array([round_up(n, REGISTER) for n in [*sizes[:-1], sizes[-1] + LANES - 1]])
        # Rows a large power of two apart would all compete for the same few places in the cache.
        layers["stride"] = np.where(strides % 128 == 0, strides + 2 * LANES, strides)
        layers["units"], layers["width"] = sizes, [round_up(size, LANES) for size in sizes]
        layers["strip"] = strip_height(batch_size)
        parts = list(layers[1:])
        for below, layer in zip(layers, parts, strict=False):
            # An even count of rows keeps whole cache lines.
            layer["weights"] = layer["seen"] = self._take((below["width"] + 2) * layer["stride"])
        if waves:
            self.front["waves"]["count"] = waves
            parts.append(self._part(self.front["waves"][0]["learnt"], 2, waves))
        self.shown = self.end
        if groups:
            ranks = [len(group.shared) for group in groups]
            parts.append(self._part(factors["embeddings"], sizes[0], max(ranks), LANES))
            parts.append(self._part(factors["shared"], sum(ranks), sizes[1]))
        self.learnt = self.end
        for part in parts:
            part["velocity"] = part["weights"] + self.learnt * min(moments, 1)
            part["variance"] = part["weights"] + self.learnt * moments
        self._take(self.learnt * moments)
        if waves:
            self._add_waves()
        if groups:
            factors["table"] = self._take_lines(sizes[0] * GROUP_FIELDS)
            for part, rows in ((factors["embeddings"], sizes[0]), (factors["shared"], max(ranks))):
                part["deltas"] = self._take_lines(rows * part["stride"])

    def add_noisy_weights(self) -> None:
        self.layers["seen"] += self._take(self.shown)

    def add_batch(self, keeps_slopes: bool) -> None:
        for name, first in (("outputs", 0), ("slopes", 1), ("deltas", 1)):
            for layer in self.layers[first:]:
                layer[name] = self._take(self._batch_rows * layer["stride"])
        if not keeps_slopes:
            self.layers["slopes"][:-1] = self.layers["outputs"][:-1]

    def add_lookup(self, bases: int) -> None:
        lookup, batch_size = self.front["lookup"][0], self._batch_size
        inputs, width = int(self.layers[0]["units"]), int(self.layers[1]["stride"])
        # An odd number of cache lines apart, so that the lists' starts do not compete in the cache.
        row_room, column_room = (round_up(2 * n + 3, 32) + 16 for n in (inputs, batch_size))
        stride = round_up(inputs, LANES) + LANES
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
            lookup[name] = self._take_lines(cells)

    def _add_waves(self) -> None:
        waves = self.front["waves"][0]
        waves["fixed"] = self._take_lines(2 * waves["learnt"]["stride"])
        for name in ("sources", "slopes", "deltas"):
            waves[name] = self._take_lines(self._batch_rows * waves["learnt"]["stride"])

    def _part(self, record: Any, rows: int, units: int, multiple: int = REGISTER) -> Any:
        """A matrix that is learnt as a layer's weights are."""
        record["units"], record["width"] = units, round_up(units, LANES)
        record["stride"] = round_up(units, multiple)
        record["weights"] = self._take_lines(rows * record["stride"])
        return record

    def _take(self, cells: int) -> int:
        start, self.end = self.end, self.end + int(cells)
        return start

    def _take_lines(self, cells: int) -> int:
        self.end = round_up(self.end, _CACHE_LINE)
        return self._take(round_up(cells, _CACHE_LINE))


def workspace_cells(layers: np.ndarray, batch_size: int) -> int:
    """Room for any one of: a strip of the gradient with its product, another product, two rows."""
    rows, strip = max(batch_size, PREDICTION_BATCH), int(layers["strip"].max())
    widest = int(layers["stride"][1:].max())
    cells = max(
        strip * widest + max(scratch_cells(strip, batch_size, FLIP_A), widest),
        scratch_cells(rows, widest, FLIP_B),
        2 * (int(layers[0]["stride"]) + SPARSE_DEPTH),
    )
    return round_up(cells, _CACHE_LINE)


def aligned_zeros(cells: int, dtype: np.dtype) -> np.ndarray:
    """NumPy asks for huge pages from 4 MB on, and they save 4% of a large network's time."""
    size = cells * dtype.itemsize
    step = _HUGE_PAGE if _HUGE_PAGE // 2 < size < 8 * _HUGE_PAGE else _CACHE_LINE
    spare = np.empty(round_up(size, step) + step, np.uint8)
    start = -spare.ctypes.data % step
    aligned = spare[start : start + size].view(dtype)
    aligned[:] = 0
    return aligned
