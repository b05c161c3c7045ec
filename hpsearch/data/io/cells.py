"""A column before it has a kind: its numbers, and whatever else its cells say."""

import math
import numbers as abstract
import re
import unicodedata
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Self
from uuid import UUID

import numpy as np
import pandas as pd

from hpsearch.data.io.limits import MAX_CLASSES
from hpsearch.data.io.numerals import parse_number, shown_decimal, spell
from hpsearch.utils.errors import InputError

MARKERS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "<na>", "\\n", "(null)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#calc!"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/d", "#n/b"}
    | {"#¡valor!", "#¡div/0!", "#¡ref!", "#valor!", "#valore!", "#waarde!", "#deel/0!"}
)
"""What a cell says, in lower case, when it is missing."""

WEAK_MARKERS = frozenset({"none", "missing", "-", "--", "–", "—", ".", ".."})
"""Markers that mean "missing" in a feature or among numbers, but can be a class's name."""

EXTRA_ZEROS = re.compile(r"\s*[-+]?(0\d+|\d*[.,]\d*[1-9]0+)\s*")
"""Zeros as in 007 and 1.10, which may be codes. The 1.0 that pandas makes of 1 is none."""
MOST_CODES = 50
"""More numbers than these are amounts, however they are spelt, unless the study says otherwise."""

FIRST_ROUNDED = 2.0**53
_LARGEST = float(np.finfo(float).max)
_SINGLE_VALUES = (
    *(str, abstract.Real, Decimal, np.bool_, Enum, UUID, PurePath),
    *(date, time, timedelta, np.datetime64, np.timedelta64, pd.Period, pd.Interval),
)
"""The types whose text or number says all that they hold."""


@dataclass(frozen=True)
class Cells:
    """Each cell is a number, a text or missing. A text is stored once, however often it occurs.

    A whole number that float64 would round stays a text, since it may be an ID.
    """

    numbers: np.ndarray
    """float64, NaN where the cell is not a number."""
    codes: np.ndarray | None = None
    """Positions in `texts`, -1 where the cell is not text. None when no cell is."""
    texts: list[str] = field(default_factory=list)
    decimal: str | None = None
    """The column's decimal mark, if it is known."""
    written: pd.Categorical | None = None
    """Each text as it stood, for possible class labels: 01 is not yet 1, nor NA missing.

    Other columns keep only the texts with `EXTRA_ZEROS`.
    """
    stored_as: str | None = None
    """`category` or `text`, where the source has types and this column has one of those."""
    unknown_type: str | None = None
    """The type of some cells, such as vectors, whose text only stands in for them."""
    verbatim: pd.Series | None = None
    """Every cell as the file has it, for a column in `ReadOptions.verbatim`."""

    @classmethod
    def of(cls, values: Any, decimal: str | None = None, are_labels: bool = False) -> Self:
        """The cells of a Series or a one-dimensional array of any type."""
        dtype = values.dtype
        if dtype.kind in "iuf":
            numbers = pd.Series(values, copy=False).to_numpy(np.float64, na_value=np.nan)
            if dtype.kind == "f" or not (np.abs(numbers) >= FIRST_ROUNDED).any():
                return cls(numbers, decimal=decimal)
        try:
            codes, distinct = pd.factorize(values)
            given = distinct = list(pd.Index(distinct, tupleize_cols=False))
            if tuple in set(map(type, distinct)):
                raise TypeError
        except (TypeError, NotImplementedError):  # cells of several values, such as lists
            cells = pd.Series(list(values), dtype=object)
            given = cells.dropna().tolist()
            codes, distinct = pd.factorize(cells.map(_spelt, na_action="ignore"))
            distinct = list(distinct)
        numbers, texts = _sort_out(distinct, decimal)
        text_codes, kept = pd.factorize(np.array(texts, dtype=object))
        return cls(
            np.append(numbers, np.nan)[codes],
            np.append(text_codes, -1).astype(np.int32)[codes] if len(kept) else None,
            list(kept),
            decimal,
            _written(codes, distinct, numbers, are_labels),
            unknown_type=_unknown_type(given),
        )

    @classmethod
    def of_whole(cls, values: pd.Series, decimal: str | None, are_labels: bool = False) -> Self:
        """A whole column's cells, with the decimal mark that its texts prove, or else `decimal`."""
        sample = [] if values.dtype.kind in "iufbM" else values.dropna().iloc[:200]
        shown = shown_decimal(each.strip() for each in sample if isinstance(each, str))
        return cls.of(values, shown or decimal, are_labels)

    def __len__(self) -> int:
        return len(self.numbers)

    def refuse_unknown_type(self, name: str) -> None:
        """Stop at a column whose cells are no numbers, texts or dates."""
        if self.unknown_type:
            raise InputError(
                f"column {name!r} holds values of type {self.unknown_type}, such as "
                f"{quote_some(self.texts, 1)}. Give each number or text a column of its own, or "
                "add the column to `data.drop`.",
                key="data.path",
            )

    def take(self, rows: np.ndarray | slice) -> Self:
        """The given rows, with only the texts that they use."""
        codes = None if self.codes is None else self.codes[rows]
        written = None if self.written is None else self.written[rows]
        taken = replace(self, numbers=self.numbers[rows], codes=codes, written=written)
        return taken.keep_texts(taken.text_counts() > 0)

    def without(self, markers: Collection[str]) -> Self:
        """The cells, with each that equals one of these lower-case markers missing."""
        cells = self.keep_texts(np.array([each.casefold() not in markers for each in self.texts]))
        coded = [number for each in markers if not math.isnan(number := parse_number(each, "."))]
        if not coded:
            return cells
        return replace(cells, numbers=np.where(np.isin(self.numbers, coded), np.nan, self.numbers))

    def keep_texts(self, kept: np.ndarray) -> Self:
        """The cells, with those of every other text missing."""
        if not kept.any():
            return replace(self, codes=None, texts=[])
        codes = self.per_row(np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32), -1)
        return replace(self, codes=codes, texts=[self.texts[i] for i in np.flatnonzero(kept)])

    def spellings(self) -> dict[str, int]:
        """How many cells were written in each way, if that was kept."""
        counts = {} if self.written is None else self.written.value_counts()
        return {text: count for text, count in counts.items() if count}

    def as_written(self, spellings: Sequence[str]) -> Self:
        """The cells, with those written so as texts, though they read as numbers or missing."""
        if self.written is None or not spellings:
            return self
        own = self.written.set_categories(spellings).codes.astype(np.int32)
        codes = np.where(own >= 0, own + len(self.texts), -1 if self.codes is None else self.codes)
        numbers = np.where(own >= 0, np.nan, self.numbers)
        cells = replace(self, numbers=numbers, codes=codes, texts=[*self.texts, *spellings])
        return cells.keep_texts(cells.text_counts() > 0)

    def per_row(self, per_text: np.ndarray, otherwise: Any) -> np.ndarray:
        """Spread one value for each text over the rows."""
        if self.codes is None:
            return np.full(len(self), otherwise, per_text.dtype)
        return np.append(per_text, np.array([otherwise], per_text.dtype))[self.codes]

    def text_counts(self) -> np.ndarray:
        """How many cells hold each text."""
        if self.codes is None:
            return np.zeros(0, int)
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    @property
    def are_stored_as_levels(self) -> bool:
        """Whether their type says so. Whole numbers that were kept as text are codes."""
        if self.stored_as != "text":
            return self.stored_as == "category"
        are_digits = all(map(is_long_integer, self.texts))
        return are_digits and not np.any(self.numbers[np.isfinite(self.numbers)] % 1)

    def number_count(self) -> int:
        """How many cells hold a number."""
        return len(self) - int(np.isnan(self.numbers).sum())

    def present(self) -> np.ndarray:
        """Which cells hold anything."""
        has_number = ~np.isnan(self.numbers)
        return has_number if self.codes is None else has_number | (self.codes >= 0)

    def labels(self, spellings: list[str] | None = None) -> pd.Categorical:
        """Every cell as a label, with sorted levels. `spellings` replaces the texts."""
        number_codes, numbers = pd.factorize(self.numbers)
        names = (self.texts if spellings is None else spellings) + [spell(n) for n in numbers]
        level_of, levels = pd.factorize(np.array(names, dtype=object), sort=True)
        own = np.where(number_codes >= 0, number_codes + len(self.texts), -1)
        codes = own if self.codes is None else np.maximum(own, self.codes)
        return pd.Categorical.from_codes(
            np.append(level_of, -1)[codes], pd.Index(levels, dtype=str)
        )


class GrowingCells:
    """Collects a column from a file that is read in pieces."""

    def __init__(self, decimal: str | None, are_labels: bool = False) -> None:
        self._are_labels = are_labels
        self._written: list[tuple[pd.Categorical | None, int]] = []
        self._decimal = decimal
        self._numbers = array("d")
        self._codes = array("i")
        self._code_of: dict[str, int] = {}

    def extend(self, values: pd.Series) -> None:
        """Add the next rows."""
        piece = Cells.of(values, self._decimal, self._are_labels)
        self._written.append((piece.written, len(piece)))
        if piece.texts:
            self._pad_codes()
            codes = [self._code_of.setdefault(text, len(self._code_of)) for text in piece.texts]
            self._codes.frombytes(piece.per_row(np.array(codes, np.intc), -1).tobytes())
        self._numbers.frombytes(piece.numbers.tobytes())

    def finish(self) -> Cells:
        """The whole column."""
        codes = None
        if self._code_of:
            self._pad_codes()
            codes = np.frombuffer(self._codes, np.intc)
        written = None
        if any(own is not None for own, _ in self._written):
            none = pd.Index([], dtype=object)
            written = pd.api.types.union_categoricals(
                [
                    pd.Categorical.from_codes(np.full(rows, -1), none) if own is None else own
                    for own, rows in self._written
                ]
            )
        return Cells(
            np.frombuffer(self._numbers), codes, list(self._code_of), self._decimal, written
        )

    def _pad_codes(self) -> None:
        self._codes.extend(array("i", [-1]) * (len(self._numbers) - len(self._codes)))


def tidy(text: str) -> str:
    """Text without padding, with single spaces and with accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def fold(text: str) -> str:
    """One spelling for Paris and PARIS. In codes such as a, A and Aa the case is the meaning."""
    return text.casefold() if len(text) > 2 or text.casefold() == "no" else text


def is_marker(text: str) -> bool:
    """Whether a tidy text is one of the usual ways to say "missing"."""
    return text.casefold() in MARKERS or text.casefold() in WEAK_MARKERS


def is_long_integer(text: str) -> bool:
    """Whether a text is a whole number that float64 may round."""
    return 16 <= len(text) <= 64 and text.removeprefix("-").isdigit()


def quote_some(texts: Iterable[Any], limit: int = 5) -> str:
    """The first few texts for a message, shortened and with control characters escaped."""
    shown = [str(each) for each in texts]
    quoted = [repr(each if len(each) <= 60 else each[:57] + "...") for each in shown[:limit]]
    return ", ".join(quoted) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def _are_tags(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_list and all(isinstance(each, str) for each in value)


def _spelt(value: Any) -> str:
    """Tags read the same from a list, a tuple and an array."""
    return str(list(map(str, value))) if _are_tags(value) else str(value)


def _unknown_type(values: list[Any]) -> str | None:
    others = {each for each in set(map(type, values)) if not issubclass(each, _SINGLE_VALUES)}
    for value in values if others else ():
        is_text = isinstance(value, bytes) and value.decode(errors="ignore").encode() == value
        if type(value) in others and not (is_text or _are_tags(value)):
            return type(value).__name__
    return None


def _written(
    codes: np.ndarray, distinct: list[Any], numbers: np.ndarray, are_labels: bool
) -> pd.Categorical | None:
    """The `Cells.written`. Numbers that are too many to be classes are spared the work."""
    is_kept = (np.isnan(numbers) | (len(distinct) <= 2 * MAX_CLASSES)) & are_labels
    for i in np.flatnonzero(~is_kept & ~np.isnan(numbers)).tolist():
        is_kept[i] = isinstance(text := distinct[i], str) and bool(EXTRA_ZEROS.fullmatch(text))
    if not (are_labels or is_kept.any()):
        return None
    tidied: list[str | None] = [None] * len(distinct)
    for i in np.flatnonzero(is_kept).tolist():
        if isinstance(text := distinct[i], str | bytes):
            tidied[i] = (
                tidy(text if isinstance(text, str) else text.decode(errors="replace")) or None
            )
    places, spellings = pd.factorize(np.array(tidied, dtype=object))
    return pd.Categorical.from_codes(
        np.append(places, -1)[codes], pd.Index(spellings, dtype=object)
    )


def _sort_out(values: list[Any], decimal: str | None) -> tuple[np.ndarray, list[str | None]]:
    """Each value's number, or else its text."""
    numbers = np.full(len(values), np.nan)
    if decimal != ",":
        strings = pd.Series([v if isinstance(v, str) else None for v in values], dtype=object)
        numbers[:] = pd.to_numeric(strings, errors="coerce")
    texts: list[str | None] = [None] * len(values)
    for i in np.flatnonzero(np.isnan(numbers)).tolist():
        value = values[i]
        if isinstance(value, abstract.Real | Decimal) and not isinstance(value, bool):
            is_too_large = isinstance(value, int) and abs(value) > _LARGEST
            numbers[i] = math.inf if is_too_large else float(value)
            continue
        text = tidy(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
        numbers[i] = number = parse_number(text, decimal)
        if math.isnan(number) and text.casefold() not in MARKERS:
            texts[i] = text
    for i in np.flatnonzero(np.abs(numbers) >= FIRST_ROUNDED).tolist():
        if is_long_integer(text := str(values[i]).strip()):
            numbers[i], texts[i] = np.nan, text
    return numbers, texts
