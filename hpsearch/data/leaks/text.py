"""Text that spells the target, or has one fixed word for each class, as a picture's path has.

Honest text also predicts well, but by many words, none of which is in nearly all of a class.
"""

import re
from collections.abc import Container, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hpsearch.data.leaks.sample import EXPLAINED

_WORD = re.compile(r"[^\W\d_]+|\d+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_END_CHARACTERS = 500
_FEWEST_TEXTS, _ENOUGH_TEXTS = 30, 100
_SPELT, _BY_CHANCE = 0.7, 0.1
"""The share of texts that spell their own target, and the most of the others that may too."""
_LEAST_ERRORS = 10
_AS_OFTEN = 0.9


def gives_away_in_text(
    column: pd.Categorical, y: np.ndarray, classes: np.ndarray | None, characters: float
) -> bool:
    """Whether the texts name the target. It reads about `characters` of them, from the first."""
    texts: list[str] = []
    for text in column.categories.take(column.codes[column.codes >= 0]):
        if len(text) > 2 * _END_CHARACTERS:
            text = f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
        texts.append(text.casefold())
        if (characters := characters - len(text)) < 0 and len(texts) >= _ENOUGH_TEXTS:
            break
    if len(texts) < _FEWEST_TEXTS:
        return False
    y = y[column.codes >= 0][: len(texts)]
    if classes is None:
        return _spells([_numbers_in(text) for text in texts], np.abs(y).tolist(), y)
    words = [_WORD.findall(text) for text in texts]
    names = [f" {' '.join(_WORD.findall(str(each).casefold()))} " for each in classes]
    spaced = [f" {' '.join(each)} " for each in words]
    return _spells(spaced, [names[code] for code in y], y) or _has_markers(words, y)


def _spells(texts: Sequence[Container[Any]], targets: Sequence[Any], y: np.ndarray) -> bool:
    """Whether texts hold their own target, and seldom another row's."""
    own = np.array([each in text for text, each in zip(texts, targets, strict=True)])
    others = [targets[i - 1] in texts[i] for i in np.flatnonzero(y != np.roll(y, 1)).tolist()]
    if len(others) < _LEAST_ERRORS:
        return False
    # The commonest target must not do it alone: "no" is in many a text.
    values, counts = np.unique(y, return_counts=True)
    is_spelt = own[y != values[counts.argmax()]].mean() >= _SPELT
    return bool(is_spelt and np.mean(others) <= _BY_CHANCE)


def _numbers_in(text: str) -> set[float]:
    """The numbers that a text may mean, with either mark as the decimal one."""
    found = set()
    for number in _NUMBER.findall(text):
        for plain in (number.replace(",", ""), number.replace(".", "").replace(",", ".")):
            if plain.count(".") < 2:
                found.add(float(plain))
    return found


def _has_markers(words: list[list[str]], y: np.ndarray) -> bool:
    """Whether one word or pair of words for each class, chosen on half the rows, tells the rest."""
    terms = [[*own, *map(" ".join, pairwise(own))] for own in words]
    codes = pd.factorize(np.array([*chain.from_iterable(terms), ""], object))[0]
    places = np.repeat(np.arange(len(y)), [len(own) for own in terms]), codes[:-1]
    counts = csr_array((np.ones(len(codes) - 1), places), shape=(len(y), codes.max() + 1))
    classes, y = np.unique(y, return_inverse=True)
    learnt = (counts[::2] > 0).astype(float)
    members = csr_array((np.ones(len(y)), (y, np.arange(len(y)))))[:, ::2]
    shared, sizes = (members @ learnt).tocoo(), members.sum(axis=1)
    shared.data = shared.data / (sizes[shared.row] + learnt.sum(axis=0)[shared.col] - shared.data)
    overlaps = shared.tocsr()  # Of a class's rows and a term's, the share that are both's.
    has_marker = overlaps.max(axis=1).toarray().ravel() >= EXPLAINED
    if not has_marker.any():
        return False
    marked, found = np.flatnonzero(has_marker), counts[:, overlaps.argmax(axis=1)[has_marker]]
    # A word that is in nearly every text by nature, as "the" is, comes any number of times.
    is_fixed = [_is_constant(found[:, [i]].data) for i in range(len(marked))]
    present = (found.toarray() > 0) & np.array(is_fixed)
    default = np.where(has_marker, 0, sizes).argmax() if len(marked) < len(classes) else -1
    guesses = np.where(present.any(axis=1), marked[present.argmax(axis=1)], default)
    baseline = (y[1::2] != sizes.argmax()).sum()
    return bool(
        baseline >= _LEAST_ERRORS and (guesses != y)[1::2].sum() <= (1 - EXPLAINED) * baseline
    )


def _is_constant(counts: np.ndarray) -> bool:
    return bool(np.bincount(counts.astype(int)).max() >= _AS_OFTEN * len(counts))
