"""Python values that read the same in any column, so that a few rows need no `Cells`."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import FIRST_ROUNDED, MARKERS, tidy
from hpsearch.data.io.numerals import is_number, parse_number

PlainCell = float | str | None
"""A number, a tidy text that is no number, or None for a missing value."""

# So short that every parser rounds it alike, and not 1.234, whose point could mark thousands.
_SHORT_NUMBER = re.compile(r"-?(?=.{1,15}\Z)(?![1-9]\d{0,2}\.\d{3}\Z)\d+(\.\d+)?", re.ASCII)
# Wider than what pandas reads as a number. It stops reading at a NUL.
_MAYBE_A_NUMBER = re.compile(r"(?is)[\s+-]*(\.?\d[\d.]*(e[\s\d+-]*)?|inf|infinity)|.*\0.*")
_NOT_PLAIN: Any = object()


def plain_cells(values: Sequence[Any], markers: frozenset[str]) -> list[PlainCell] | None:
    """What `Cells.of(values).without(markers)` holds, or None if it takes that to tell."""
    if len(values) > 1 and _mixes_booleans_and_numbers(values):
        return None
    cells = [_plain_cell(value, markers) for value in values]
    return None if _NOT_PLAIN in cells else cells


def _plain_cell(value: Any, markers: frozenset[str]) -> PlainCell:
    if isinstance(value, str):
        return _of_text(value, markers)
    if isinstance(value, bool | np.bool_):
        return _of_text(str(value), markers)
    if type(value) in (float, int, np.float64, np.float32, np.int64, np.int32):
        return _NOT_PLAIN if abs(value) >= FIRST_ROUNDED else _of_number(float(value), markers)
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if type(value) is date or (type(value) in (datetime, pd.Timestamp) and value.tzinfo is None):
        return _of_text(str(value), markers)
    return _NOT_PLAIN


def _of_number(number: float, markers: frozenset[str]) -> PlainCell:
    return None if math.isnan(number) or number in _as_numbers(markers) else number


def _of_text(written: str, markers: frozenset[str]) -> PlainCell:
    if _SHORT_NUMBER.fullmatch(written):
        return _of_number(float(written), markers)
    if is_number(text := tidy(written)):
        return _NOT_PLAIN  # The other cells settle the decimal mark.
    if text.casefold() in MARKERS:
        return None
    if _MAYBE_A_NUMBER.fullmatch(written.strip()):
        return _NOT_PLAIN
    return None if text.casefold() in markers else text


@lru_cache
def _as_numbers(markers: frozenset[str]) -> frozenset[float]:
    return frozenset(parse_number(each, ".") for each in markers)


def _mixes_booleans_and_numbers(values: Sequence[Any]) -> bool:
    """True equals 1, so pandas reads both as whichever comes first."""
    kinds = {type(value) for value in values}
    return bool(kinds & {bool, np.bool_}) and not kinds <= {bool, np.bool_, str, type(None)}
