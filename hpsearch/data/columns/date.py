"""Columns of dates, with or without a time."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from hpsearch.data.columns.base import (
    ColumnKind,
    ColumnProfile,
    Parsed,
    is_mostly,
    stray_numbers,
    stray_texts,
)
from hpsearch.data.columns.hashing import is_among
from hpsearch.data.io.cells import Cells, fold
from hpsearch.data.io.dates import (
    are_dates,
    date_style,
    dates_from_numbers,
    doubtful_date,
    first_year_around,
    parse_dates,
    parse_plain_dates,
)
from hpsearch.data.io.plain_cells import PlainCell
from hpsearch.utils.errors import InputError

_OPPOSITE = {"dmy": "mdy", "mdy": "dmy"}


class DateKind(ColumnKind):
    """Days, instants and periods such as months."""

    encoded_as = "date"
    in_a_sentence = "a date"

    def recognises(self, cells: Cells) -> bool:
        return bool(cells.texts) and is_mostly(cells, are_dates(cells.texts), np.empty(0), 0.8)

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        style = date_style(column, cells.texts, known.date_order, known.first_year)
        values = parse_dates(cells.texts, style)
        if known.first_year and style.order in _OPPOSITE and (left := np.isnat(values)).any():
            # A later 12/25/2024 needs no order, whichever the other rows have.
            opposite = style._replace(order=_OPPOSITE[style.order])
            values[left] = parse_dates(list(compress(cells.texts, left)), opposite)
        counted = dates_from_numbers(cells.numbers)
        strays = stray_texts(cells, np.isnat(values)) + stray_numbers(cells, np.isnat(counted))
        return np.where(np.isnat(counted), cells.per_row(values, "NaT"), counted), strays

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> np.ndarray | None:
        texts = [cell for cell in cells if isinstance(cell, str)]
        has_words = known.words and any(is_among(fold(text), known.words) for text in texts)
        if has_words or len(texts) + cells.count(None) < len(cells):
            return None
        try:
            style = date_style("", texts, known.date_order, known.first_year)
        except InputError:
            return None
        return parse_plain_dates([None if cell is None else str(cell) for cell in cells], style)

    def refuse_doubtful(
        self, column: str, texts: Callable[[], Sequence[str]], known: ColumnProfile, is_file: bool
    ) -> None:
        date = doubtful_date(texts(), known.date_order)
        if date and (known.date_order or "." in date[:3] or not is_file):
            raise InputError(
                f"column {column!r} has {date}, where the day or the month could come first. "
                "Write dates as 2025-04-03."
            )

    def describe(
        self, column: str, cells: Cells, values: Any, known: ColumnProfile
    ) -> ColumnProfile:
        first_year = first_year_around(values)
        order = date_style(column, cells.texts, known.date_order, first_year).order
        years = values[~np.isnat(values)].astype("datetime64[Y]").astype(int) + 1970
        earliest = int(years.min()) if len(years) else None
        return ColumnProfile(date_order=order, first_year=first_year, earliest_year=earliest)
