"""Cells as values of one kind. Each conversion also names the cells that did not fit."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.columns.units import written_numbers
from hpsearch.errors import InputError
from hpsearch.tables.cells import Cells, fold, quote_some
from hpsearch.tables.dates import DateStyle, dates_from_numbers, parse_dates
from hpsearch.tables.numerals import parse_number, spell

FLOAT32_MAX = float(np.finfo(np.float32).max)

# A spreadsheet exports its booleans in the user's language.
_TRUE = "true yes wahr vrai verdadero vero verdadeiro waar prawda истина"
_FALSE = "false no falsch faux falso onwaar fałsz ложь"
_TRUTH = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)
_SHORT_TRUTH = {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}


def convert(
    name: str, kind: str, cells: Cells, style: DateStyle | None, unit: str | None = None
) -> tuple[Any, Counter[str]]:
    """A feature column's values, and the cells that became missing."""
    if kind == "categorical":
        return to_levels(cells), Counter()
    if kind == "date":
        assert style is not None
        return to_dates(cells, style)
    if kind == "boolean":
        values, strays = to_booleans(cells)
        return values.astype(np.float32), strays
    values, strays = to_numbers(name, cells, unit)
    if infinite := int(np.isinf(values).sum()):
        strays["infinite values"] = infinite
        values = np.where(np.isinf(values), math.nan, values)
    return values, strays


def narrow(values: np.ndarray) -> np.ndarray:
    """As float32, with what would overflow at its largest value."""
    return np.clip(values, -FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


def are_booleans(cells: Cells) -> bool:
    """Whether every cell says true or false. A letter counts only beside its opposite."""
    words = {text.casefold() for text in cells.texts} - _TRUTH.keys()
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    return words in (set(), {"t", "f"}, {"y", "n"}) and bool(np.isin(numbers, (0, 1)).all())


def to_numbers(
    name: str, cells: Cells, trained_unit: str | None = None
) -> tuple[np.ndarray, Counter[str]]:
    """float64 values, NaN where missing, and the stray words. Infinities are kept."""
    if not cells.texts:
        return cells.numbers, Counter()
    values = np.full(len(cells.texts), np.nan)
    for i, number in enumerate(written_numbers(cells, trained_unit)):
        if number is None:
            continue
        values[i] = parse_number(number, cells.decimal)
        if math.isnan(values[i]):
            raise InputError(
                f"column {name!r} has numbers such as {number}, where the comma could mark "
                "decimals or thousands. Set `data.decimal: ','` or `data.thousands: ','`, "
                "or write the numbers without commas.",
                key="data.decimal",
            )
    return np.fmax(cells.numbers, cells.per_row(values, np.nan)), _strays(cells, np.isnan(values))


def to_booleans(cells: Cells) -> tuple[np.ndarray, Counter[str]]:
    """1, 0 or NaN, and the cells that are neither true nor false."""
    truth = _TRUTH | _SHORT_TRUTH
    values = np.array([truth.get(text.casefold(), np.nan) for text in cells.texts])
    is_bit = np.isin(cells.numbers, (0, 1))
    strays = _strays(cells, np.isnan(values)) + _stray_numbers(cells, ~is_bit)
    return np.where(is_bit, cells.numbers, cells.per_row(values, np.nan)), strays


def to_dates(cells: Cells, style: DateStyle) -> tuple[np.ndarray, Counter[str]]:
    """Dates, NaT where missing, and the cells that are no dates."""
    values = parse_dates(cells.texts, style)
    counted = dates_from_numbers(cells.numbers)
    strays = _strays(cells, np.isnat(values)) + _stray_numbers(cells, np.isnat(counted))
    return np.where(np.isnat(counted), cells.per_row(values, "NaT"), counted), strays


def to_levels(cells: Cells) -> pd.Categorical:
    """Categories, in one spelling each."""
    return cells.labels([fold(text) for text in cells.texts])


def describe_strays(name: str, kind: str, strays: Counter[str]) -> str:
    """The warning for cells that are treated as missing."""
    examples = quote_some(text for text, _ in strays.most_common())
    return (
        f"Column {name!r} is {'a date' if kind == 'date' else kind}, so {strays.total():,} "
        f"cell(s) are treated as missing: {examples}."
    )


def _strays(cells: Cells, unfit: np.ndarray) -> Counter[str]:
    counts = cells.text_counts()
    return Counter({cells.texts[i]: int(counts[i]) for i in np.flatnonzero(unfit)})


def _stray_numbers(cells: Cells, unfit: np.ndarray) -> Counter[str]:
    return Counter(map(spell, cells.numbers[unfit & ~np.isnan(cells.numbers)]))
