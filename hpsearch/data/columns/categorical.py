"""Columns of levels, and the frequent words among numbers or dates, which are levels too."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import FEW_LEVELS, MOST_LEVELS, ColumnKind, ColumnProfile, Parsed
from hpsearch.data.columns.hashing import (
    are_among,
    are_common,
    hashed,
    is_among,
    is_hashed,
    level_keys,
    spelling_hashes,
    stored_names,
)
from hpsearch.data.io.cells import EXTRA_ZEROS, MOST_CODES, Cells, fold, quote_some
from hpsearch.data.io.date_spellings import english_month, other_spellings
from hpsearch.data.io.numerals import is_number, spell, split_unit
from hpsearch.data.io.plain_cells import PlainCell

_MOST_REMEMBERED = 1000
_SAMPLE_LEVELS = 500
_AMOUNT = re.compile(
    r"\d+(?::\d\d){1,2}(?:[.,]\d+)?"  # 35:05
    r"|\d+\.?(?: ?[^\W\d_]+,? |['′] ?)\d.{0,12}"  # 5 ft 11 in
    r"|[^\d\s]{1,4} ?[\d,]+[.,]\d\d"  # RM5.50
)
_FRACTION = re.compile(r"-?\d+\.\d*[1-9]")
_DAY_OF_MONTH = re.compile(r"\d\d?[-/. ]+(\w+)\.?|(\w+)[-/. ]+\d\d?")
_LEAST_ROWS_A_CODE = 3
_DECIMALS = re.compile(r"[.,](\d+)")
_NO_ANSWER = {"unknown", "unk", "not available", "not applicable", "no data", "n.d.", "nd", "tbd"}


class CategoricalKind(ColumnKind):
    """Whatever no other kind recognises."""

    encoded_as = "categorical"

    def recognises(self, cells: Cells) -> bool:
        return True

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        levels = to_levels(cells.as_written(_literals(cells, known)))
        return _with_trained_dates(levels, known.levels) if known.levels else levels, Counter()

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> Any:
        if known.literals and any(isinstance(cell, float) for cell in cells):
            return None
        levels = plain_levels(cells)
        if known.levels is None:
            return levels
        return levels if all(is_among(e, known.levels) for e in levels if e is not None) else None

    def describe(
        self, column: str, cells: Cells, values: Any, known: ColumnProfile
    ) -> ColumnProfile:
        levels = values.categories
        counts = np.bincount(values.codes[values.codes >= 0], minlength=len(levels))
        is_common, literals = are_common(counts), _literals(cells, known)
        # A level of one row is as good as new, and a column that is read as text has no graph.
        is_needed = (counts > 1) | known.has_many_levels | levels.isin(literals)
        is_needed &= not known.has_named_levels
        common, is_few = set(levels[is_common]), len(levels) <= _MOST_REMEMBERED
        return replace(
            known,
            literals=sorted(each if each in common else hashed(each) for each in literals),
            levels=sorted(stored_names(levels, counts)) if is_few else None,
            spellings="\n".join(sorted(_usual_spellings(cells, common))),
            rare_spellings=_rare_spellings(cells, levels[is_needed & ~is_common].tolist()),
        )

    def why_useless(self, column: str, present: Any) -> str | None:
        levels = present.categories
        distinct = len(levels) / len(present)
        if distinct > 0.5 and np.mean([level.count(" ") for level in levels[:1000]]) >= 1.5:
            return "it looks like free text"
        return "it looks like an ID" if distinct > 0.9 else None

    def kind_warning(self, column: str, cells: Cells, values: Any) -> str | None:
        if cells.are_stored_as_levels:
            return _digits_warning(column, cells, values)
        return _mixed_warning(column, cells) or _unread_spelling_warning(column, cells)

    def drift_warning(self, column: str, values: Any, profile: ColumnProfile) -> str | None:
        """A warning of any unseen level or, where training had many, of mostly unseen ones."""
        if (known := profile.levels) is None:
            return None
        is_new = ~are_among(values.categories, known)
        in_cells = is_new[values.codes[values.codes >= 0]]
        is_most = 2 * in_cells.sum() > len(in_cells)
        has_few = not profile.has_many_levels and len(known) <= MOST_LEVELS
        if not (is_most or (has_few and in_cells.any())):
            return None
        unseen = quote_some(values.categories[is_new], 3)
        if not is_most:
            count = int(in_cells.sum())
            return f"Column {column!r} has {count:,} value(s) that training never saw: {unseen}."
        named = [level for level in known if not is_hashed(level)]
        return (
            f"Column {column!r} mostly holds values that training never saw, which the model "
            f"cannot tell apart: {unseen}."
        ) + f" Training had {quote_some(named, 3)}." * bool(named)


def to_levels(cells: Cells) -> pd.Categorical:
    """Categories, in one spelling each."""
    return cells.labels([fold(text) for text in cells.texts])


def plain_levels(cells: list[PlainCell]) -> list[str | None]:
    """The cells' levels, as `to_levels` spells them."""
    return [
        None if cell is None else fold(cell) if isinstance(cell, str) else spell(cell)
        for cell in cells
    ]


def _with_trained_dates(values: pd.Categorical, trained: list[str]) -> pd.Categorical:
    """The levels, with each unseen date in the spelling that training knew it by, if any."""
    levels, known, respelt = values.categories, set(trained), {}
    for level in levels[~are_among(levels, trained)]:
        forms = (form for form in map(fold, other_spellings(level)) if is_among(form, known))
        if form := next(forms, None):
            respelt[level] = form
    if not respelt:
        return values
    codes, merged = pd.factorize(levels.map(lambda each: respelt.get(each, each)), sort=True)
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], merged)


def _literals(cells: Cells, known: ColumnProfile) -> list[str]:
    """The spellings here that are levels as they stand, though they read as numbers."""
    if known.literals is None:
        return find_literals(cells)
    written = list(cells.spellings()) if known.literals else []
    return list(compress(written, are_among(written, known.literals))) if written else []


def _usual_spellings(cells: Cells, levels: set[str]) -> list[str]:
    """The given levels, as the cells spell them."""
    texts = [text for text in cells.texts if fold(text) in levels]
    return [*texts, *levels.difference(map(fold, texts))]


def _rare_spellings(cells: Cells, levels: list[str]) -> np.ndarray | None:
    """The `Schema.rare_spellings`, with the forms that a graph cannot work out for itself."""
    if not levels:
        return None
    level_of = {
        level + zeros: level
        for level in filter(_FRACTION.fullmatch, levels)
        for zeros in ("0", "00")
    }
    odd = {level for level in levels if not level.isascii() or len(level) <= 2}
    cases = [form for level in odd for form in (level.upper(), level.title(), level.capitalize())]
    wanted, accented = set(levels), [text for text in cells.texts if not text.isascii()]
    level_of |= {text: fold(text) for text in cases + accented if fold(text) in wanted}
    level_of |= {level: level for level in levels}
    keys = level_keys(list(level_of.values())).view(np.int64)
    hashes, firsts = np.unique(spelling_hashes(list(level_of)), return_index=True)
    return np.column_stack([hashes, keys[firsts]])


def _digits_warning(name: str, cells: Cells, values: pd.Categorical | None) -> str | None:
    if cells.stored_as != "text" or values is None or len(values.categories) <= FEW_LEVELS:
        return None
    return (
        f"Column {name!r} holds whole numbers stored as text, so it is read as categories. "
        "If they are amounts, convert the column, or set its kind to `numeric` in `data.kinds`."
    )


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


def find_literals(cells: Cells) -> list[str]:
    """The spellings such as 1.10 and 007, of numbers that the column also spells in another way.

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
    return sorted(text for text, number in spelt if number % 1 or not _DECIMALS.search(text))


def look_like_codes(cells: Cells, literals: list[str]) -> bool:
    """Whether numbers are few and recur. Versions may reach 1.10, but 0.50 beside 0.5 is a half."""
    distinct = pd.Series(cells.numbers).nunique()
    if not literals or distinct > min(MOST_CODES, cells.number_count() / _LEAST_ROWS_A_CODE):
        return False
    parts = [found[1] for text in literals if (found := _DECIMALS.search(text))]
    return all(part[0] != "0" and int(part) <= distinct + 10 for part in parts)


def frequent_words(cells: Cells, values: Any, strays: Counter[str]) -> list[str]:
    """The strays that would lose their meaning as missing values, folded."""
    counts: Counter[str] = Counter()
    for text in strays.keys() & set(cells.texts) if strays else ():
        counts[fold(text)] += strays[text]
    if not counts:
        return []
    distinct = pd.Series(values).nunique()
    least = (
        min(5, max(2, len(cells) / 10)) if len(cells) <= 500 or distinct <= 2 else len(cells) / 100
    )
    words = sorted(word for word, count in counts.items() if count >= least)
    # One word among measurements is told apart by the column's missing indicator.
    is_a_code = values.dtype.kind == "f" and distinct <= FEW_LEVELS
    return words if len(words) > 1 or (is_a_code and set(words) - _NO_ANSWER) else []


def word_column(name: str) -> str:
    """Where a typed table holds a column's words. No file's column has two spaces in its name."""
    return f"{name}  (words)"


def split_off_words(cells: Cells, words: Sequence[str]) -> tuple[Cells, pd.Categorical]:
    """The cells without these words, and the words as levels."""
    is_word = are_among([fold(text) for text in cells.texts], words)
    only_words = replace(cells.keep_texts(is_word), numbers=np.full(len(cells), np.nan))
    return cells.keep_texts(~is_word), to_levels(only_words)
