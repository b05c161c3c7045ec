"""Rows that are equal on some columns, and whether chance explains that."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

Column: TypeAlias = np.ndarray | pd.Categorical

_SAMPLE_ROWS = 30_000
_MOST_COLUMNS = 60
_BEYOND_CHANCE, _BEYOND_NEIGHBOURS = 4, 1.25
"""How many times more equal rows than expected show copying: from distant rows, and from any."""
_FEW_TWINS, _STANDARD_ERRORS = 20, 3
_EVEN_ROWS = 0.3
_NEIGHBOURS = 40
_APART_UNLESS_SORTED = 0.15
_ODD = np.uint64(0x9E3779B97F4A7C15)


def sample(rows: int, most: int) -> np.ndarray:
    """Ascending positions of at most so many rows, at random."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def as_numbers(column: Column) -> np.ndarray:
    """Floats that are equal where the cells are, with NaN for a missing value."""
    if isinstance(column, pd.Categorical):
        return np.where(column.codes < 0, np.nan, column.codes)
    if column.dtype.kind == "M":
        return np.where(np.isnat(column), np.nan, column.astype(np.int64))
    return column.astype(np.float64)


def sets_of(columns: Iterable[Column]) -> np.ndarray:
    """Each row's set of equal rows, numbered by first appearance."""
    return np.asarray(pd.factorize(_hashed_rows(columns))[0])


def _hashed_rows(columns: Iterable[Column]) -> np.ndarray:
    return np.asarray(sum(_hashed(each, i) for i, each in enumerate(columns)))


def _hashed(column: Column, salt: int) -> np.ndarray:
    """Hashes whose sum over columns is the row's, so that a column can be taken out again."""
    values = column.codes if isinstance(column, pd.Categorical) else column
    if values.dtype.kind == "f":  # Adding zero turns -0.0 into 0.0; NaN has many bit patterns.
        values = np.where(np.isnan(values), np.inf, values + 0)
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    bits += np.uint64((salt + 1) * int(_ODD) % 2**64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _ODD
    return bits


def _twins(hashes: np.ndarray) -> np.ndarray:
    """How many other rows have each row's value."""
    codes = pd.factorize(hashes)[0]
    return np.asarray(np.bincount(codes)[codes] - 1)


def are_repeats(sets: np.ndarray) -> np.ndarray:
    """Which rows have the value of an earlier one."""
    return np.asarray(pd.Series(sets).duplicated())


def are_coincidences(columns: Sequence[Column]) -> bool:
    """Whether rows are equal about as often as the columns' few values would make them.

    Columns depend on one another, so their frequencies alone predict too few equal rows. But
    chance also makes rows that differ in a single column, and copying does not. Such rows count
    for less where they are neighbours in the file, which may well be records of one event.
    """
    rows = sample(len(columns[0]), _SAMPLE_ROWS)
    whole = _hashed_rows(each[rows] for each in columns)
    stretch = _hashed(np.arange(len(rows)) // min(_NEIGHBOURS, len(rows) // _NEIGHBOURS + 1), -2)

    def count(hashes: np.ndarray) -> np.ndarray:
        """Each row's twins: all of them, and those that are no neighbours."""
        twins = _twins(hashes)
        return np.array([twins, twins - _twins(hashes + stretch)])

    equal, expected, rarity = count(whole), np.zeros((2, len(rows))), np.zeros(len(rows))
    if_independent, has_order = float(len(rows)) * (len(columns) <= _MOST_COLUMNS), False
    for i in sample(len(columns), _MOST_COLUMNS).tolist():
        own = _hashed(columns[i][rows], i)
        twins = _twins(own)
        agreement = twins.mean() / len(rows)
        near_misses = count(whole - own) - equal
        expected = np.maximum(expected, near_misses * agreement / (1 - agreement))
        if_independent *= agreement
        rarity -= np.log1p(twins)
        has_order = has_order or _is_in_runs(own)

    anywhere, far = expected.clip(max=1).mean(axis=1)
    observed, observed_far = (equal > 0).mean(axis=1)
    if has_order and observed_far < _APART_UNLESS_SORTED * observed:
        far = anywhere  # Sorting makes neighbours of any alike rows.
    if observed > max(_BEYOND_NEIGHBOURS * anywhere, _BEYOND_CHANCE * max(far, if_independent)):
        return False
    # Many plain rows, such as nearly empty ones, would hide the copies among the rarer ones.
    rare = rarity > np.median(rarity)
    by_chance = np.maximum(expected[0, rare], if_independent).clip(max=1).sum()
    return bool(np.count_nonzero(equal[0, rare]) <= _BEYOND_CHANCE * by_chance + _FEW_TWINS)


def are_too_even(sets: np.ndarray) -> bool:
    """Whether one size of set stands out, as two does in a table that was saved twice over.

    Where rows are drawn independently, from any distribution, the sizes are a mixture of Poisson
    variables. Then k! times the number of sets of size k is log-convex in k.
    """
    counts = np.append(np.bincount(np.bincount(sets)), 0)
    doubt = _STANDARD_ERRORS * np.sqrt(counts + 1)
    least, most, k = (counts - doubt).clip(0), counts + doubt, np.arange(2, len(counts) - 1)
    stands_out = k * least[k] ** 2 > (k + 1) * most[k - 1] * most[k + 1]
    # An experiment that repeats each setting makes a few such sets, where the answers agree.
    return bool((stands_out & (k * counts[k] > _EVEN_ROWS * len(sets))).any())


def _is_in_runs(hashes: np.ndarray) -> bool:
    """Whether a column's equal values lie together, as they do if the file is sorted by it."""
    runs = np.count_nonzero(np.diff(hashes)) + 1
    return bool(1 < runs <= min(1.1 * len(pd.unique(hashes)), len(hashes) / 2))
