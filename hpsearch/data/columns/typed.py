"""Typed rows as an encoder reads them. A few are held without pandas, which would take longer."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import kind_named
from hpsearch.data.columns.hashing import hashed, is_hashed, level_keys
from hpsearch.data.columns.terms import terms_of


class TypedColumns:
    """Arrays of numbers or dates, and levels as a `Categorical` or a list with None for missing.

    `kinds` names the kind of each such list, and `columns` may be a typed DataFrame.
    """

    def __init__(self, columns: Any, rows: int, kinds: Mapping[str, str]) -> None:
        self._columns, self._rows, self._kinds = columns, rows, kinds

    @classmethod
    def of(cls, typed: "Typed") -> "TypedColumns":
        return typed if isinstance(typed, TypedColumns) else cls(typed, len(typed), {})

    def __len__(self) -> int:
        return self._rows

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.frame_with(self._columns)

    def frame_with(self, names: Iterable[str]) -> pd.DataFrame:
        """A DataFrame that has at least these columns."""
        if isinstance(self._columns, pd.DataFrame):
            return self._columns
        return pd.DataFrame({name: self._for_pandas(name) for name in names}, copy=False)

    def blocks(self, rows: int) -> "list[tuple[slice, TypedColumns]]":
        """Runs of up to so many rows, and where each lies."""
        runs = [slice(start, start + rows) for start in range(0, len(self), rows)]
        return [(run, self if len(runs) == 1 else self.of(self.frame.iloc[run])) for run in runs]

    def values(self, name: str) -> np.ndarray:
        """A column of numbers or dates."""
        return np.asarray(self._columns[name])

    def holds(self, name: str, level: str | None) -> np.ndarray:
        """Which rows of a column have this level. None asks where any column is missing."""
        column = self._columns[name]
        if isinstance(column, list):
            if level and is_hashed(level):
                column = [each and hashed(each) for each in column]
            return np.array([each == level for each in column], bool)
        if level is None:
            return np.asarray(pd.isna(column), bool)
        levels = pd.Series(column, copy=False)
        (code,) = _codes(levels, [level])
        return np.asarray(levels.array.codes == code) & (code >= 0)

    def with_missing(self) -> list[str]:
        """The columns that have a missing value."""
        return [str(name) for name in self._columns if self.holds(name, None).any()]

    def mark_levels(
        self, name: str, places: Mapping[str | None, int], other: int | None, out: np.ndarray
    ) -> None:
        """Put a 1 in each row of `out`, at its level's place or else at `other`, if that exists."""
        marked = self.level_places(name, places, other)
        if isinstance(marked, list):
            for row, place in enumerate(marked):
                if place >= 0:
                    out[row, place] = 1
            return
        rows = np.flatnonzero(marked >= 0)
        out[rows, marked[rows]] = 1

    def level_places(
        self, name: str, places: Mapping[str | None, int], other: int | None
    ) -> list[int] | np.ndarray:
        """The place of each row's level, or else `other`, or else -1."""
        column, other = self._columns[name], -1 if other is None else other
        if isinstance(column, list):
            stored = (each if each is None or each in places else hashed(each) for each in column)
            return [places.get(each, other) for each in stored]
        levels = (column := pd.Series(column, copy=False)).array
        by_code = np.full(len(levels.categories) + 1, other)
        named = [level for level in places if level is not None]
        found = _codes(column, named)
        by_code[found[found >= 0]] = np.array([places[level] for level in named], int)[found >= 0]
        by_code[-1] = places.get(None, other)
        return np.asarray(by_code[levels.codes])

    def _for_pandas(self, name: str) -> Any:
        column = self._columns[name]
        if not isinstance(column, list):
            return column
        levels = sorted(set(column) - {None})
        codes = [-1 if level is None else levels.index(level) for level in column]
        is_text = name in self._kinds and kind_named(self._kinds[name]).encoded_as == "text"
        return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=str), ordered=is_text)


def _codes(column: pd.Series, stored: list[str]) -> np.ndarray:
    """The code of each of a model's levels, some of which may be hashed, or -1."""
    if not any(map(is_hashed, stored)):
        return np.asarray(column.array.categories.get_indexer(stored))
    keys, wanted = terms_of(column).keys[:-1], level_keys(stored)
    found = np.flatnonzero(np.isin(keys, wanted))
    code_of = dict(zip(keys[found].tolist(), found.tolist(), strict=True))
    return np.array([code_of.get(key, -1) for key in wanted.tolist()], int)


Typed: TypeAlias = pd.DataFrame | TypedColumns
