"""The rows that are searched for leaks, and what their groups and times let a column prove."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hpsearch.data.rows import Rows

EXPLAINED = 0.93
"""The share of a constant prediction's errors, or of its squared error, that a leak removes."""
_OF_THE_ROW_BEFORE = 0.25
"""The most that a leak leaves of the error of repeating the target of the row before in time."""
_ROWS_OF_A_RARE_CLASS, _FEW_CLASSES = 60, 10
_GROUPS_TO_HALVE = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """Some labelled rows in random order."""

    positions: np.ndarray
    y: np.ndarray
    """Class codes (integers) or numbers (floats)."""
    leaders: np.ndarray
    """For each row, the first row of its group."""
    least_explained: float
    """`EXPLAINED`, or more in a series, where a lagged target or a clock would do as well."""

    @classmethod
    def of(cls, rows: Rows, y: np.ndarray, known: np.ndarray, count: int) -> Self:
        """About `count` of the `known` positions."""
        taken, needed = _drawn(known, y, count), EXPLAINED
        groups = taken if rows.groups is None else rows.groups[taken]
        _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
        if rows.times is not None:
            # Rows of one time stay unordered, as the file may be sorted by the target.
            known = np.random.default_rng(0).permutation(known)
            in_order = y[known[np.argsort(rows.times[known], kind="stable")]]
            needed = max(needed, 1 - _OF_THE_ROW_BEFORE * _error_of_the_row_before(in_order))
        return cls(taken, y[taken], firsts[codes], needed)

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind == "i"

    @cached_property
    def learns(self) -> np.ndarray:
        """A mask of half the rows. Groups stay whole, or a column that names them would predict."""
        groups = np.unique(self.leaders, return_inverse=True)[1]
        return (groups if groups.max() + 1 >= _GROUPS_TO_HALVE else np.arange(len(groups))) % 2 == 0

    def independent(self, values: np.ndarray) -> np.ndarray:
        """A mask of the rows that are evidence: one of each group, if `values` describe groups."""
        are_fixed = np.array_equal(values, values[self.leaders], equal_nan=True)
        return (self.leaders == np.arange(len(values))) | (not are_fixed)


def _drawn(known: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Some of the positions, with enough of each rare class to judge it."""
    rng = np.random.default_rng(0)
    taken, rest = np.split(rng.permutation(known), [count])
    if y.dtype.kind == "f" or y.max() >= _FEW_CLASSES:
        return taken
    lacking = (_ROWS_OF_A_RARE_CLASS - np.bincount(y[taken], None, y.max() + 1)).clip(0)
    more = [rest[y[rest] == code][: lacking[code]] for code in np.flatnonzero(lacking)]
    return rng.permutation(np.concatenate([taken, *more])) if any(map(len, more)) else taken


def _error_of_the_row_before(y: np.ndarray) -> float:
    """As a share of a constant prediction's."""
    if y.dtype.kind == "i":
        own, constant = np.count_nonzero(np.diff(y)), len(y) - np.bincount(y).max()
    else:
        y = y / (np.abs(y).max() or 1)
        own, constant = np.square(np.diff(y)).mean(), y.var()
    return float(own / constant) if constant else 1.0
