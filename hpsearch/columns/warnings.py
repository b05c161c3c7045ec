"""Warnings about a column whose inferred kind could well be another."""

import re
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.columns.kinds import FEW_LEVELS
from hpsearch.tables.cells import Cells, quote_some
from hpsearch.tables.date_spellings import english_month
from hpsearch.tables.dates import dates_from_numbers
from hpsearch.tables.numerals import is_number, spell, split_unit

_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|fecha)($|[\W_]))|[a-z]Date$")
_SAMPLE_ROWS = 10_000
_SERIAL_DAY_OF_1927 = 10_000
_SAMPLE_LEVELS = 500
_AMOUNT = re.compile(
    r"\d+(?::\d\d){1,2}(?:[.,]\d+)?"  # 35:05
    r"|\d+\.?(?: ?[^\W\d_]+,? |['′] ?)\d.{0,12}"  # 5 ft 11 in
    r"|[^\d\s]{1,4} ?[\d,]+[.,]\d\d"  # RM5.50
)
_DAY_OF_MONTH = re.compile(r"\d\d?[-/. ]+(\w+)\.?|(\w+)[-/. ]+\d\d?")


def kind_warning(name: str, kind: str, cells: Cells, values: Any) -> str | None:
    """The warning for a column that is kept, if it needs one."""
    if kind == "categorical":
        return _mixed_warning(name, cells) or _unread_spelling_warning(name, cells)
    return _numbered_dates_warning(name, values) if kind == "numeric" else None


def _unread_spelling_warning(name: str, cells: Cells) -> str | None:
    """A warning for many levels that look like amounts or dates."""
    if len(cells.texts) <= FEW_LEVELS:
        return None
    sample = cells.texts[:: len(cells.texts) // _SAMPLE_LEVELS + 1]
    if sum(map(_looks_like_a_value, sample)) < 0.9 * len(sample):
        return None
    return (
        f"Column {name!r} is read as categories, such as {quote_some(cells.texts, 3)}. If those "
        "are numbers or dates, write them as 1234.5 or 2025-04-03. If not, set its kind to "
        "`categorical` in `data.kinds`."
    )


def _looks_like_a_value(text: str) -> bool:
    found = _DAY_OF_MONTH.fullmatch(text)
    return bool(_AMOUNT.fullmatch(text) or (found and english_month(found[1] or found[2])))


def _mixed_warning(name: str, cells: Cells) -> str | None:
    """A warning for a categorical column of which much looks like numbers."""
    counts = cells.text_counts()
    numeric = np.array([is_number(split_unit(text)[0]) for text in cells.texts], bool)
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    by_cell = (len(numbers) + counts[numeric].sum()) / (len(numbers) + counts.sum())
    # A measurement that is mostly "unknown" has few cells with numbers, but many distinct ones.
    outnumbered = len(pd.unique(numbers)) + numeric.sum() > 3 * (~numeric).sum()
    if by_cell < 0.4 and not outnumbered:
        return None
    examples = quote_some((cells.texts[i] for i in np.argsort(-counts, kind="stable")), 3)
    return (
        f"Column {name!r} mixes numbers with text ({examples}), and is read as categories. "
        "Set its kind in `data.kinds` to settle it."
    )


def _numbered_dates_warning(name: str, values: np.ndarray) -> str | None:
    """A warning for a "date" that a spreadsheet wrote as 45292, or a database as 20240101."""
    known = values[~np.isnan(values)]
    if not _DATE_NAME.search(name) or not len(known) or known.min() < _SERIAL_DAY_OF_1927:
        return None
    if np.isnat(dates_from_numbers(known[:_SAMPLE_ROWS])).any():
        return None
    return (
        f"Column {name!r} is read as numbers, such as {spell(known[0])}. If those are dates, "
        "set its kind to `date` in `data.kinds`."
    )
