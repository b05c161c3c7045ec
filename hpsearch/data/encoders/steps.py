"""Where the target jumps along a numeric column: what trees find at once, and networks slowly.

The trees are scikit-learn's for one column, but that takes longer to import than these to grow.
"""

from collections.abc import Iterable
from heapq import heappop, heappush

import numpy as np

from hpsearch.data.encoders.cross_fitting import standardised
from hpsearch.data.target import has_label

# On fewer rows the thresholds fit noise, and the network then trusts them too much.
LEAST_ROWS = 2500
_MOST_ROWS = 50_000
_MOST_STEPS = 47
_LEAST_LEAF = 5
_LEAST_GAIN = 8
"""The least gain of a step, in units of what a split at a random place gains by chance."""


def find_steps(columns: Iterable[np.ndarray], y: np.ndarray) -> list[np.ndarray]:
    """Each column's thresholds, from a small tree that predicts `y` from it alone."""
    rows = np.flatnonzero(has_label(y))
    if len(rows) < LEAST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    if y.dtype.kind == "i":
        shares = np.bincount(y := y[rows]) / len(rows)
        noise = (1 - shares @ shares) / max(int(np.count_nonzero(shares)) - 1, 1) ** 0.5
    else:
        y, noise = standardised(y[rows]).reshape(len(rows), -1), 1.0
    steps = []
    for column in (each[rows] for each in columns):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        x = column[order].astype(float)
        places = np.flatnonzero(column[order][1:] != column[order][:-1]) + 1
        cuts = _cuts(places, y[order], _LEAST_GAIN * noise) if len(places) > 1 else places[:0]
        steps.append(x[cuts - 1] / 2 + x[cuts] / 2)
    return steps


def _cuts(places: np.ndarray, y: np.ndarray, least_gain: float) -> np.ndarray:
    """Those of `places` at which a tree, grown best first, parts the sorted rows."""
    cuts: list[int] = []
    leaves: list[tuple[float, int, int, int]] = []

    def add_leaf(start: int, end: int) -> None:
        first, last = np.searchsorted(places, [start + _LEAST_LEAF, end - _LEAST_LEAF + 1])
        if len(left := places[first:last] - start):
            before, after = _squared_sums(y[start:end]), _squared_sums(y[start:end][::-1])
            right = end - start - left
            gains = before[left - 1] / left + after[right - 1] / right - before[-1] / (end - start)
            if gains.max() >= max(least_gain, 1e-6):
                heappush(leaves, (-gains.max(), start, start + left[gains.argmax()], end))

    add_leaf(0, len(y))
    while leaves and len(cuts) < _MOST_STEPS:
        _, start, cut, end = heappop(leaves)
        cuts.append(cut)
        add_leaf(start, cut)
        add_leaf(cut, end)
    return np.sort(np.array(cuts, int))


def _squared_sums(y: np.ndarray) -> np.ndarray:
    """Up to each row, the targets' mean squared sum, or the sum of the classes' squared counts."""
    if y.ndim == 2:
        return np.square(y.cumsum(axis=0)).mean(axis=1)
    order, counts = np.argsort(y.astype(np.uint16), kind="stable"), np.bincount(y)
    earlier = np.empty(len(y), np.int64)  # The rows of its own class that come before each.
    earlier[order] = np.arange(len(y)) - np.repeat(counts.cumsum() - counts, counts)
    return (2 * earlier + 1).cumsum()
