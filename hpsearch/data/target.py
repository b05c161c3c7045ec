"""What is predicted: the target columns, their classes and the task."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import infer_kind, kind_named
from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.numeric import has_clock_times, to_numbers
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, fold, is_marker, quote_some, tidy
from hpsearch.data.io.limits import MAX_CLASSES
from hpsearch.data.io.numerals import is_number, parse_number, spell
from hpsearch.utils.errors import InputError

if TYPE_CHECKING:  # A saved model does not need the study's schema.
    from hpsearch.spec.data import DataSpec

_CLASS_NAME = re.compile(r"(?i)(^|[\W_])(class|category|type|species|digit|cluster)($|[\W_])")
_KEY = "data.target"
_PADDED = re.compile(r"0\d+")
_FRACTION = re.compile(r"\d+[.,]\d*[1-9]\d*")
_RESPELT = re.compile(r"-?\d+[.,]0*")
_CAPITALS = re.compile(r"[A-Z]{2,5}")
_MOST_LIKELY_CLASSES = 50
_LEAST_ROWS_A_CLASS = 3


@dataclass(frozen=True, eq=False)
class Target:
    """The target columns. Its fields are a stored format: plain values only."""

    names: list[str]
    task: str
    """classification, regression or multitask."""
    classes: list[np.ndarray | None]
    """Each column's sorted labels in their natural type, or None if it is numeric."""
    positive: int = 1
    """The position of the positive one of two classes."""

    @property
    def positive_label(self) -> Any:
        """The positive class, or None unless there is one target, of two classes."""
        classes = self.classes[0]
        if self.task != "classification" or classes is None or len(classes) != 2:
            return None
        return classes.tolist()[self.positive]

    def encode(self, y: Any) -> np.ndarray:
        """Raw labels as `Rows.y`. A label that training did not have counts as missing."""
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        frame = pd.DataFrame(y)
        if frame.shape[1] != len(self.names):
            raise InputError(f"expected {len(self.names)} target column(s), not {frame.shape[1]}.")
        return self.encode_cells(
            [Cells.of(values, ".", are_labels=True) for _, values in frame.items()]
        )

    def encode_cells(self, columns: Sequence[Cells]) -> np.ndarray:
        """Class codes with -1, or numbers with NaN, where a row has no label."""
        encoded = [
            _numbers(name, cells) if classes is None else _codes(cells, classes)
            for name, classes, cells in zip(self.names, self.classes, columns, strict=True)
        ]
        if self.task == "classification":
            return np.nan_to_num(encoded[0], nan=-1).astype(np.int64)
        return np.array(encoded[0]) if len(encoded) == 1 else np.column_stack(encoded)


def has_label(y: np.ndarray) -> np.ndarray:
    """Which rows of an encoded target have at least one label."""
    if y.dtype.kind == "i":
        return y >= 0
    return ~np.isnan(y) if y.ndim == 1 else ~np.isnan(y).all(axis=1)


def infer_target(
    columns: Mapping[str, Cells], task: str | None, data: "DataSpec"
) -> tuple[Target, list[str]]:
    """The target that these columns make, and warnings about them."""
    warnings: list[str] = []
    classes: list[np.ndarray | None] = []
    for name, cells in columns.items():
        literal, found = _literal_labels(name, cells, task, data)
        warnings += found
        try:
            if literal:
                named = cells if _has_words(cells) else cells.without(WEAK_MARKERS)
                labels, counts = _text_classes(named.as_written(literal))
                _check_classes(name, labels, counts, warnings)
                classes.append(labels)
            else:
                classes.append(_infer_classes(name, cells, task, warnings))
        except InputError as error:
            hint = marker_hint([cells.take(~cells.present())]) if task != "regression" else ""
            raise InputError(f"{error}{hint}", error.key) from None
    if all(each is None for each in classes):
        missing = np.isnan([_numbers(name, cells) for name, cells in columns.items()])
        task = "multitask" if (missing != missing[0]).any() else "regression"
    else:
        task = "classification" if len(classes) == 1 else "multitask"
    return Target(list(columns), task, classes), warnings


def describe_task(target: Target, inferred: bool) -> str:
    """One sentence that says what is predicted."""
    parts = [
        f"{name!r} " + ("is a number" if classes is None else f"has {len(classes)} classes")
        for name, classes in zip(target.names, target.classes, strict=True)
    ]
    hint = " Set `data.task` if that is wrong." if inferred else ""
    return f"The task is {target.task}: {', '.join(parts)}.{hint}"


def _infer_classes(
    name: str, cells: Cells, task: str | None, warnings: list[str]
) -> np.ndarray | None:
    if not cells.present().any():
        raise InputError(f"column {name!r} is empty, so there is nothing to learn.", _KEY)
    bare = cells.without(WEAK_MARKERS)
    kind = infer_kind(bare) if bare.present().any() else "categorical"
    if bare.are_stored_as_levels and (task == "regression" or not bare.spellings()):
        # Classes keep their own type, and the study's word outranks the column's.
        kind = infer_kind(replace(bare, stored_as=None))
        task = task or "classification"
    if task != "regression" and has_clock_times(bare):
        kind = "categorical"
    if kind == "date" and task != "classification":
        advice = "Predict a number or a class. If they are classes, set `data.task`."
        raise InputError(f"column {name!r} holds dates. {advice}", _KEY)
    if kind == "numeric" and (task == "regression" or not _words_are_classes(bare)):
        values = _numbers(name, cells)
        if strays := to_numbers(name, bare)[1]:
            warnings.append(kind_named(kind).strays_warning(name, strays))
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        whole = bool((distinct == np.round(distinct)).all() and np.abs(distinct).max() < 2**53)
        if len(distinct) == 1:
            raise InputError(_only_one(name, f"{distinct[0]:g}"), _KEY)
        looks_coded = len(distinct) == 2 or (whole and _are_class_codes(name, distinct, counts))
        if task == "regression" or (task is None and not looks_coded):
            return None
        classes = distinct.astype(np.int64) if whole else distinct
    elif task == "regression":
        raise InputError(
            f"regression needs numbers, but column {name!r} holds {quote_some(cells.texts)}.",
            key="data.task",
        )
    else:
        classes, counts = _text_classes(cells)
    _check_classes(name, classes, counts, warnings)
    return classes


def _are_class_codes(name: str, distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether whole numbers name classes, rather than count or grade something."""
    if counts.mean() < 3:
        return False
    if len(distinct) <= 3 or _CLASS_NAME.search(name):
        return True
    if distinct[0] not in (0, 1) or distinct[-1] > 1.25 * len(distinct):
        return False
    if len(distinct) > 10:
        return bool(counts.min() >= max(5, counts.max() / 3))
    # Counts and grades thin out steadily away from their commonest value.
    peak = counts.argmax()
    one_peak = (np.diff(counts[: peak + 1]) >= 0).all() and (np.diff(counts[peak:]) <= 1).all()
    return not (len(distinct) > 5 and one_peak and counts.min() < counts.max() / 10)


def _text_classes(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The labels, each in its commonest spelling, and their counts."""
    usual: dict[str, str] = {}
    for i in np.argsort(-cells.text_counts(), kind="stable"):
        usual.setdefault(fold(cells.texts[i]), cells.texts[i])
    if set(usual) == {"true", "false"} and not cells.number_count():
        labels, classes = to_levels(cells), np.array([False, True])
    else:
        labels = cells.labels([usual[fold(text)] for text in cells.texts])
        classes = labels.categories.to_numpy(dtype=object)
    return classes, np.bincount(labels.codes[labels.codes >= 0])


def _check_classes(name: str, classes: np.ndarray, counts: np.ndarray, warnings: list[str]) -> None:
    if len(classes) == 1:
        raise InputError(_only_one(name, classes[0]), _KEY)
    if len(classes) > MAX_CLASSES or (counts > 1).sum() < max(2, len(classes) / 4):
        problem = (
            f"past the limit of {MAX_CLASSES:,}"
            if len(classes) > MAX_CLASSES
            else f"and {quote_some(classes[counts == 1])} occur(s) only once: too rare to split"
        )
        raise InputError(
            f"column {name!r} has {len(classes):,} classes, {problem}. Check that it is the "
            "target, add rows or merge classes. For a quantity, set `data.task: regression`.",
            _KEY,
        )
    if (rare := counts < 5).any():
        warnings.append(
            f"Rare class(es) of {name!r} with fewer than 5 rows: {quote_some(classes[rare])}. "
            "They can hardly be learnt or scored, and a class of one row only trains."
        )


def _only_one(name: str, value: Any) -> str:
    return (
        f"column {name!r} has only one class or value, {str(value)!r}, so there is nothing to "
        "learn. At least two are needed."
    )


def _numbers(name: str, cells: Cells) -> np.ndarray:
    values = to_numbers(name, cells.without(WEAK_MARKERS))[0]
    if len(rows := np.flatnonzero(np.isinf(values))):
        raise InputError(
            f"column {name!r} has {len(rows):,} infinite value(s), the first in data row "
            f"{rows[0] + 1:,}. Correct them, or leave those cells empty.",
            _KEY,
        )
    return values


def _by_number(position: dict[str, int]) -> dict[str, int]:
    """A program that read the labels as numbers gives 7 for 007. That counts, if it is clear."""
    plain = {label: spell(parse_number(label, ".")) for label in position if is_number(label)}
    counts = Counter(plain.values())
    return {number: position[label] for label, number in plain.items() if counts[number] == 1}


def _codes(cells: Cells, classes: np.ndarray) -> np.ndarray:
    """Each cell's position among the classes, or NaN."""
    if classes.dtype.kind in "iuf":
        codes = pd.Index(classes.astype(float)).get_indexer(to_numbers("target", cells)[0])
    else:
        position = {fold(str(label)): i for i, label in enumerate(classes)}
        levels = to_levels(cells.as_written([t for t in cells.spellings() if fold(t) in position]))
        if classes.dtype.kind == "b":
            position |= {"0": 0, "1": 1}
        position = _by_number(position) | position
        codes = np.array([*(position.get(level, -1) for level in levels.categories), -1])
        codes = codes[levels.codes]
    return np.where(codes >= 0, codes, np.nan)


def _literal_labels(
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
    if kept or twins or is_padded or _has_words(cells):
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


def _words_are_classes(cells: Cells) -> bool:
    """Whether words among a few numbers are frequent enough to be labels, as in 1, 2, 3+."""
    counts = cells.text_counts()
    if not len(counts) or not cells.number_count() or len(pd.unique(cells.numbers)) > 20:
        return False
    return bool(counts.max() >= max(5, 0.02 * len(cells)))


def _has_words(cells: Cells) -> bool:
    """Whether words are among the labels, and not just strays among numbers."""
    bare = cells.without(WEAK_MARKERS)
    return bool(bare.texts) and (
        _words_are_classes(bare) or infer_kind(bare) in ("categorical", "boolean")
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
