"""Columns of true and false."""

from typing import Any

import numpy as np

from hpsearch.data.columns.base import ColumnKind, ColumnProfile, Parsed, stray_numbers, stray_texts
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.plain_cells import PlainCell

# A spreadsheet exports its booleans in the user's language.
_TRUE = "true yes wahr vrai verdadero vero verdadeiro waar prawda истина"
_FALSE = "false no falsch faux falso onwaar fałsz ложь"
_TRUTH = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)
_SHORT_TRUTH = {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}
_PLAIN_TRUTH: dict[Any, float] = {**_TRUTH, **_SHORT_TRUTH, 1.0: 1.0, 0.0: 0.0, None: np.nan}


class BooleanKind(ColumnKind):
    """Words for true and false, as 1 and 0. Bare ones and zeros are numeric."""

    encoded_as = "boolean"

    def recognises(self, cells: Cells) -> bool:
        """Every cell must say true or false. A letter counts only beside its opposite."""
        if not cells.texts:
            return False
        words = {text.casefold() for text in cells.texts} - _TRUTH.keys()
        numbers = cells.numbers[~np.isnan(cells.numbers)]
        return words in (set(), {"t", "f"}, {"y", "n"}) and bool(np.isin(numbers, (0, 1)).all())

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        truth = _TRUTH | _SHORT_TRUTH
        values = np.array([truth.get(text.casefold(), np.nan) for text in cells.texts])
        is_bit = np.isin(cells.numbers, (0, 1))
        strays = stray_texts(cells, np.isnan(values)) + stray_numbers(cells, ~is_bit)
        bits = np.where(is_bit, cells.numbers, cells.per_row(values, np.nan))
        return bits.astype(np.float32), strays

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> np.ndarray | None:
        values = [_PLAIN_TRUTH.get(c.casefold() if isinstance(c, str) else c) for c in cells]
        return None if None in values else np.array(values, np.float32)
