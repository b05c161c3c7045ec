"""Class labels whose spelling is their meaning: 007, 1.10 beside 1.1, and NA."""

import re
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

import pandas as pd

from hpsearch.data.columns.kinds import infer_kind
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, is_marker, quote_some, tidy
from hpsearch.data.io.limits import MAX_CLASSES
from hpsearch.data.io.numerals import is_number, parse_number, spell

if TYPE_CHECKING:  # A saved model does not need the study's schema.
    from hpsearch.spec.data import DataSpec

_PADDED = re.compile(r"0\d+")
_FRACTION = re.compile(r"\d+[.,]\d*[1-9]\d*")
_RESPELT = re.compile(r"-?\d+[.,]0*")
_CAPITALS = re.compile(r"[A-Z]{2,5}")
_MOST_LIKELY_CLASSES = 50
_LEAST_ROWS_A_CLASS = 3


def literal_labels(
    name: str, cells: Cells, task: str | None, data: "DataSpec"
) -> tuple[list[str], list[str]]:
    """The spellings that name classes though they read as numbers or missing, and warnings."""
    if task == "regression":
        return [], []
    missing, wanted = markers(data.missing), markers(data.not_missing)
    spellings = {text: n for text, n in cells.spellings().items() if text.casefold() not in missing}
    kept = [text for text in spellings if text.casefold() in wanted]
    warnings = []
    if "NA" in spellings and "NA" not in kept and _are_capital_codes(cells):
        kept.append("NA")
        warnings.append(
            f"Column {name!r} has 'NA' in {spellings['NA']:,} row(s), which is read as a class "
            f"like {quote_some(cells.texts, 3)}. If it is missing, set `data.missing: [NA]`."
        )
    is_countable = max(len(spellings), len(pd.unique(cells.numbers)) - 1) <= MAX_CLASSES
    repeats = is_countable and sum(spellings.values()) >= _LEAST_ROWS_A_CLASS * len(spellings)
    if not (repeats or task == "classification"):
        return kept, warnings
    numbers = [text for text in spellings if is_number(text) and text not in kept]
    twins = _twins(numbers) if task or len(numbers) <= _MOST_LIKELY_CLASSES else []
    if twins and task is None:
        warnings.append(
            f"Column {name!r} has both {twins[0]} and {twins[1]}, so it is read as classes. If "
            "those are one number, set `data.task: regression`, or spell them alike."
        )
    is_padded = any(map(_PADDED.fullmatch, numbers)) and all(map(str.isdigit, numbers))
    if is_padded and task is None and len(numbers) > _MOST_LIKELY_CLASSES:
        warnings.append(
            f"Column {name!r} has leading zeros, so it is read as {len(numbers):,} classes. For a "
            "quantity, set `data.task: regression`."
        )
    if kept or twins or is_padded or has_words(cells):
        # A spreadsheet or a missing value makes 1.0 of 1, and that is no other class.
        kept += [text for text in numbers if _is_telling(text, cells.decimal)]
    return kept, warnings


def markers(given: list[str]) -> list[str]:
    """A study's words for cells, as they are compared."""
    return [tidy(marker).casefold() for marker in given]


def marker_hint(unlabelled: Collection[Cells]) -> str:
    """A sentence for a message, if these cells, which count as missing, could be a class."""
    found: Counter[str] = Counter()
    for cells in unlabelled:
        spelt = cells.spellings()
        found.update({text: n for text, n in spelt.items() if is_marker(text) and text[0] != "#"})
    if not found:
        return ""
    [(text, count)] = found.most_common(1)
    return (
        f' {count:,} row(s) say {text!r}: if that is a class, set `data.not_missing: ["{text}"]`.'
    )


def words_are_classes(cells: Cells) -> bool:
    """Whether words among a few numbers are frequent enough to be labels, as in 1, 2, 3+."""
    counts = cells.text_counts()
    if not len(counts) or not cells.number_count() or len(pd.unique(cells.numbers)) > 20:
        return False
    return bool(counts.max() >= max(5, 0.02 * len(cells)))


def has_words(cells: Cells) -> bool:
    """Whether words are among the labels, and not just strays among numbers."""
    bare = cells.without(WEAK_MARKERS)
    return bool(bare.texts) and (
        words_are_classes(bare) or infer_kind(bare) in ("categorical", "boolean")
    )


def _is_telling(text: str, decimal: str | None) -> bool:
    return not _RESPELT.fullmatch(text) and text != spell(parse_number(text, decimal or "."))


def _are_capital_codes(cells: Cells) -> bool:
    """Whether NA is a code, as beside EU and AS. Beside YES and NO, it is R's missing value."""
    texts = cells.texts
    are_codes = all(map(_CAPITALS.fullmatch, texts)) and any(len(text) == 2 for text in texts)
    return are_codes and not cells.number_count() and infer_kind(cells) == "categorical"


def _twins(numbers: list[str]) -> list[str]:
    """Two spellings that differ only in zeros after a fraction, as sections 1.1 and 1.10 do."""
    seen: dict[str, str] = {}
    for text in sorted(filter(_FRACTION.fullmatch, numbers)):
        if (other := seen.setdefault(text.rstrip("0"), text)) != text:
            return [other, text]
    return []
