"""What is stored in place of a rare level, which may be a person's name. Hashes never change."""

import re
import string
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import FEW_LEVELS

SEEDS, MODULUS = (0, 1), 1 << 31
"""The constants of `spelling_hashes`."""
_LEAST_ROWS = 10
_PREFIX = "hashed:"
_HASHED = re.compile(_PREFIX + "[0-9a-f]{16}")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def are_common(counts: Any) -> np.ndarray:
    """Which of a column's levels may be stored by name, given the rows of each. At most 20 may."""
    counts = np.asarray(counts)
    share = counts.sum() / FEW_LEVELS if len(counts) > FEW_LEVELS else 0
    return counts >= max(_LEAST_ROWS, share)


def stored_names(levels: Sequence[str], counts: Any) -> list[str]:
    """All of a column's levels, with the rare ones hashed."""
    named = zip(levels, level_keys(levels).tolist(), are_common(counts), strict=True)
    return [level if is_common else name_of(key) for level, key, is_common in named]


def level_keys(levels: Any) -> np.ndarray:
    """64 bits for each level, which are the same for its hashed name."""
    texts = np.asarray(levels, object)
    keys = np.array(pd.util.hash_array(texts, categorize=False))
    for i in [i for i, text in enumerate(texts) if text.startswith(_PREFIX) and is_hashed(text)]:
        keys[i] = int(texts[i].removeprefix(_PREFIX), 16)
    return keys


def name_of(key: int) -> str:
    """The hashed name of the level that has this key."""
    return f"{_PREFIX}{key:016x}"


@lru_cache(4096)
def hashed(level: str) -> str:
    """A level's hashed name."""
    return name_of(level_keys([level.encode(errors="replace").decode()])[0])


def is_hashed(name: str) -> bool:
    """Whether a stored name is a hashed one."""
    return bool(_HASHED.fullmatch(name))


def is_among(level: str, stored: Collection[str]) -> bool:
    """Whether a level is one of these, by its name or its hashed name."""
    return bool(stored) and (level in stored or hashed(level) in stored)


def are_among(levels: Sequence[str], stored: Sequence[str]) -> np.ndarray:
    """Which levels are among the stored ones, by name or by hash."""
    return np.isin(level_keys(levels), level_keys(stored))


def spelling_hashes(texts: Sequence[str]) -> np.ndarray:
    """Hashes of tidy texts that an ONNX graph can compute, unlike their keys.

    For each seed, it is the sum of a MurmurHash3 of each word and its place.
    """
    from sklearn.utils import murmurhash3_32  # Slow to import.

    split = [(t.translate(_ASCII_LOWER) if len(t) > 2 else t).split(" ") for t in texts]
    words = [word for own in split for word in own]
    sizes = np.array([len(own) for own in split], int)
    starts = np.cumsum(sizes) - sizes
    places = (np.arange(len(words)) - np.repeat(starts, sizes) + 1).astype(np.int32)
    total = np.zeros(len(texts), np.int64)
    for seed in SEEDS:
        own = np.array([murmurhash3_32(word, seed) for word in words], np.int32)
        placed = murmurhash3_32(own ^ places, seed).astype(np.int64)
        total = total * MODULUS + np.add.reduceat(placed, starts) % MODULUS
    return total
