"""Which of two classes is the positive one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.data.io.cells import tidy
from hpsearch.data.io.numerals import is_number, parse_number
from hpsearch.data.target import Target
from hpsearch.utils.errors import InputError, did_you_mean

_YES = "true yes positive pos + present ja oui si sí sim wahr vrai verdadero vero"
_NO = "false no negative neg - absent none nein non não falsch faux falso"
_WORDS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_PAIRS = ({"n", "y"}, {"f", "t"}, {"off", "on"})
"""Labels that say no and yes only together. Yes sorts last."""
_NEGATION = re.compile(r"(?:not|non|no)[ _-]?(.+)")
_KEY = "data.positive"


def with_positive(target: Target, given: Any, y: np.ndarray, weights: np.ndarray | None) -> Target:
    """`y` is the whole table's, so that no seed or split can move the default."""
    classes = target.classes[0]
    if target.positive_label is None or classes is None:
        if given is None:
            return target
        found = f"the task is {target.task}"
        if target.task == "classification" and classes is not None:
            found = f"{target.names[0]!r} has {len(classes)}"
        raise InputError(f"this is for one target of two classes, and {found}. Remove it.", _KEY)
    labels = list(map(str, classes))
    if given is not None:
        return replace(target, positive=_named(target, labels, given))
    if (position := _plainly_positive(labels)) is None:
        first, last = np.bincount(y[y >= 0], None if weights is None else weights[y >= 0], 2)
        position = int(last <= first)
    return replace(target, positive=position)


def _named(target: Target, labels: list[str], given: Any) -> int:
    text = tidy(str(given))
    if not isinstance(given, str | bool) and {_number(label) for label in labels} == {given}:
        # YAML has read 1.10 as 1.1, or 01 as 1.
        message = f"as a number this could be {labels[0]!r} or {labels[1]!r}. Put it in quotes."
        raise InputError(message, _KEY)
    if text in labels:
        return labels.index(text)
    # YAML reads yes as true and 01 as 1, and a table's TRUE and 1.0 are read as True and 1.
    for meaning in (str.casefold, _number, _truth):
        meanings = [meaning(label) for label in labels]
        if meaning(text) is not None and meanings.count(meaning(text)) == 1:
            return meanings.index(meaning(text))
    words = [label.casefold() for label in labels]
    if isinstance(given, bool) and set(words) in _PAIRS:
        return words.index(max(words) if given else min(words))
    hint = did_you_mean(text, labels)
    raise InputError(f"{target.names[0]!r} has no class {text!r}. {hint}", _KEY)


def _plainly_positive(labels: list[str]) -> int | None:
    words = [label.casefold() for label in labels]
    if set(words) in _PAIRS:
        return words.index(max(words))
    if None not in (numbers := [_number(word) for word in words]):
        # Beside 2, a 1 is only the first code.
        return numbers.index(1) if set(numbers) in ({0, 1}, {-1, 1}) else None
    for position, (word, other) in enumerate([words, words[::-1]]):
        negated = _NEGATION.fullmatch(other)
        if negated and negated[1] == word:
            return position
        if _truth(word) != _truth(other) and (_truth(word) == 1 or _truth(other) == 0):
            return position
    return None


def _number(text: str) -> float | None:
    return parse_number(text, ".") if is_number(text) else None


def _truth(text: str) -> float | None:
    number = _number(text)
    return number if number in (0, 1) else _WORDS.get(text.casefold())
