"""Words that are frequent among numbers or dates. They are levels, and not mistakes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import FEW_LEVELS
from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.hashing import are_among
from hpsearch.data.io.cells import Cells, fold

_NO_ANSWER = {"unknown", "unk", "not available", "not applicable", "no data", "n.d.", "nd", "tbd"}


def frequent_words(cells: Cells, values: Any, strays: Counter[str]) -> list[str]:
    """The strays that would lose their meaning as missing values, folded."""
    counts: Counter[str] = Counter()
    for text in strays.keys() & set(cells.texts) if strays else ():
        counts[fold(text)] += strays[text]
    if not counts:
        return []
    distinct = _distinct(values)
    least = (
        min(5, max(2, len(cells) / 10)) if len(cells) <= 500 or distinct <= 2 else len(cells) / 100
    )
    words = sorted(word for word, count in counts.items() if count >= least)
    # One word among measurements is told apart by the column's missing indicator.
    is_a_code = values.dtype.kind == "f" and distinct <= FEW_LEVELS
    return words if len(words) > 1 or (is_a_code and set(words) - _NO_ANSWER) else []


def are_few(values: Any) -> bool:
    """Whether the values lose little by becoming levels beside the words."""
    return _distinct(values) <= FEW_LEVELS


def word_column(name: str) -> str:
    """Where a typed table holds a column's words. No file's column has two spaces in its name."""
    return f"{name}  (words)"


def split_off_words(cells: Cells, words: Sequence[str]) -> tuple[Cells, pd.Categorical]:
    """The cells without these words, and the words as levels."""
    is_word = are_among([fold(text) for text in cells.texts], words)
    only_words = replace(cells.keep_texts(is_word), numbers=np.full(len(cells), np.nan))
    return cells.keep_texts(~is_word), to_levels(only_words)


def _distinct(values: Any) -> int:
    return pd.Series(values).nunique()
