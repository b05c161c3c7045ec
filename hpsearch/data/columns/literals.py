"""Levels that differ only in zeros which a number does without, as 1.10 and 1.1, or 007 and 7."""

import re

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import EXTRA_ZEROS, MOST_CODES, Cells

_LEAST_ROWS_A_CODE = 3
_FRACTION = re.compile(r"[.,](\d+)")


def find_literals(cells: Cells) -> list[str]:
    """The spellings with such zeros, of numbers that the column also spells in another way.

    Any other stays a number, so that it is recognised after pandas or a spreadsheet respells it.
    """
    if cells.written is None:
        return []
    texts, known = cells.written.categories, ~np.isnan(cells.numbers)
    has_zeros = np.array([*(bool(EXTRA_ZEROS.fullmatch(text)) for text in texts), False])
    codes, numbers = cells.written.codes[known], cells.numbers[known]
    ways = pd.DataFrame({"number": numbers, "code": np.where(has_zeros[codes], codes, -1)})
    ways = ways.drop_duplicates()
    twins = ways[ways.number.duplicated(keep=False) & (ways.code >= 0)]
    # The mark in 1,500 may group thousands.
    spelt = zip(texts[twins.code], twins.number, strict=True)
    return sorted(text for text, number in spelt if number % 1 or not _FRACTION.search(text))


def look_like_codes(cells: Cells, literals: list[str]) -> bool:
    """Whether numbers are few and recur. Versions may reach 1.10, but 0.50 beside 0.5 is a half."""
    distinct = pd.Series(cells.numbers).nunique()
    if not literals or distinct > min(MOST_CODES, cells.number_count() / _LEAST_ROWS_A_CODE):
        return False
    parts = [found[1] for text in literals if (found := _FRACTION.search(text))]
    return all(part[0] != "0" and int(part) <= distinct + 10 for part in parts)
