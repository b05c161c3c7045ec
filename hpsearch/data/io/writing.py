"""CSV that a spreadsheet can open, and a terminal show, safely."""

import re
from numbers import Number
from typing import Any

import pandas as pd

from hpsearch.utils.terminal import printable

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?%?")
# A spreadsheet that splits on semicolons or tabs starts a new cell after each.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*[=+\-@])')
# Control characters but for tabs and line ends, and those that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def csv_text(frame: pd.DataFrame) -> str:
    """The frame without its index. A formula gets an apostrophe, and an escape becomes \\x1b."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufM":
            cells = [_as_text(cell) for cell in frame.iloc[:, position]]
            safe.isetitem(position, pd.Series(cells, index=frame.index, dtype=object))
    safe.columns = [_as_text(name) for name in frame.columns]
    return safe.to_csv(index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    if (pd.api.types.is_scalar(cell) and pd.isna(cell)) or isinstance(cell, Number):
        return cell
    if _NUMBER.fullmatch(text := str(cell)):
        return text
    # A bare carriage return would be written unquoted, and end the row.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _INNER_FORMULA.sub("'", _CONTROL.sub(lambda found: printable(found[0]), text))
    return "'" + text if _FORMULA.match(text) else text
