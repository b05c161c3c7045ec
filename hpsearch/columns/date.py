"""Columns of dates, with or without a time."""

import re
from typing import Any

import numpy as np

from hpsearch.columns.base import (
    ColumnKind,
    ColumnProfile,
    Parsed,
    is_mostly,
    stray_numbers,
    stray_texts,
)
from hpsearch.tables.cells import Cells
from hpsearch.tables.dates import (
    DATE_TYPE,
    are_dates,
    date_style,
    dates_from_numbers,
    first_year_around,
    parse_dates,
)
from hpsearch.tables.plain_cells import PlainCell

# In years that every version of pandas can hold.
_ISO_DATE = re.compile(r"(1[7-9]|2[01])\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)


class DateKind(ColumnKind):
    """Days, instants and periods such as months."""

    name = "date"
    in_a_sentence = "a date"

    def recognises(self, cells: Cells) -> bool:
        return bool(cells.texts) and is_mostly(cells, are_dates(cells.texts), np.empty(0), 0.8)

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        style = date_style(column, cells.texts, known.date_order, known.first_year)
        values = parse_dates(cells.texts, style)
        counted = dates_from_numbers(cells.numbers)
        strays = stray_texts(cells, np.isnat(values)) + stray_numbers(cells, np.isnat(counted))
        return np.where(np.isnat(counted), cells.per_row(values, "NaT"), counted), strays

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> np.ndarray | None:
        if not all(cell is None or _ISO_DATE.fullmatch(str(cell)) for cell in cells):
            return None
        try:
            return np.array(cells, DATE_TYPE)
        except ValueError:  # There is no such day.
            return None

    def describe(
        self, column: str, cells: Cells, values: Any, known: ColumnProfile
    ) -> ColumnProfile:
        first_year = first_year_around(values)
        order = date_style(column, cells.texts, known.date_order, first_year).order
        return ColumnProfile(date_order=order, first_year=first_year)
