"""Texts as counts of hashed terms. Stored models hold these hashes, so they never change.

Nothing here is learnt, so all folds share the work. It is done on whole arrays, since
scikit-learn's vectorisers spend a Python call on each term.
"""

import weakref
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from hpsearch.data.columns.hashing import level_keys

BUCKETS = 1 << 20
_MOST_CHARACTERS = 10_000
_GRAM_LENGTHS = (2, 3, 4)
_BETWEEN_WORDS = r"[^\pL\pN\pM]+"
_MIXER = np.uint32(0x9E3779B1)
_TEXTS_A_BLOCK = 20_000


class Terms:
    """The terms of a column's distinct texts. Each result ends in an empty row, for missing.

    A chunk is what lies between spaces. Character n-grams are counted once for each distinct
    chunk, so a text's are its row of `chunks @ grams`, a product that is too large to form.
    """

    def __init__(self, texts: pd.Index) -> None:
        self._texts = texts.array

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each whole text."""
        return level_keys(np.append(np.asarray(self._texts, object), ""))

    @cached_property
    def chunks(self) -> csr_array:
        """Texts × chunks."""
        starts, places, distinct = self._split
        return _counts(starts, places, len(distinct))

    @cached_property
    def grams(self) -> csr_array:
        """Chunks × the buckets of character n-grams."""
        distinct = self._split[2]
        firsts = range(0, max(len(distinct), 1), _TEXTS_A_BLOCK)
        return vstack([_grams(distinct.slice(i, _TEXTS_A_BLOCK).to_pylist()) for i in firsts])

    @cached_property
    def words(self) -> csr_array:
        """Texts × the buckets of words, and of pairs of neighbouring words."""
        starts, places, distinct = self._split
        parts = pc.split_pattern_regex(distinct, _BETWEEN_WORDS)
        spelt = parts.flatten().to_numpy(zero_copy_only=False)
        kept = spelt != ""
        hashes = pd.util.hash_array(spelt[kept], categorize=False).astype(np.uint32)
        hashed = pa.LargeListArray.from_arrays(_before(kept)[parts.offsets.to_numpy()], hashes)
        blocks = []
        for first in range(0, len(starts) - 1, _TEXTS_A_BLOCK):
            own = starts[first : first + _TEXTS_A_BLOCK + 1]
            words = hashed.take(places[own[0] : own[-1]])
            blocks.append(_words(words.offsets.to_numpy()[own - own[0]], words.values.to_numpy()))
        return vstack(blocks)

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """Where each text starts among all chunks, their places among the distinct, and those."""
        texts = pa.array([*(text[:_MOST_CHARACTERS] for text in self._texts)], pa.large_string())
        chunks = pc.ascii_split_whitespace(texts)
        starts, coded = chunks.offsets.to_numpy(), chunks.flatten().dictionary_encode()
        return np.append(starts, starts[-1]), coded.indices.to_numpy(), coded.dictionary


_KNOWN: dict[int, Terms] = {}


def terms_of(column: pd.Series) -> Terms:
    """The terms of a column's levels, kept for as long as any rows have those levels."""
    levels = column.array.categories
    if id(levels) not in _KNOWN:
        _KNOWN[id(levels)] = Terms(levels.copy(deep=True))
        weakref.finalize(levels, _KNOWN.pop, id(levels), None)
    return _KNOWN[id(levels)]


def _words(starts: np.ndarray, hashes: np.ndarray) -> csr_array:
    """Each word also counts as a pair with the next one, or with the end of its text."""
    following = np.roll(hashes, -1)
    following[starts[starts > 0] - 1] = 1
    both = np.column_stack([hashes, _mixed(hashes, following)]).ravel()
    return _counts(2 * starts, _buckets(both), BUCKETS)


def _grams(chunks: list[str]) -> csr_array:
    padded = "".join(f" {chunk} " for chunk in chunks)
    letters = np.frombuffer(padded.encode("utf-32-le"), "<u4")
    sizes = np.array([len(chunk) + 2 for chunk in chunks], int)
    starts = _before(sizes)
    room = np.repeat(starts[1:], sizes) - np.arange(len(letters))
    hashes, found = letters, []
    for length in _GRAM_LENGTHS:
        hashes = _mixed(hashes, np.roll(letters, 1 - length))
        found.append(hashes)
    fits = room[:, None] >= _GRAM_LENGTHS
    buckets = _buckets(np.column_stack(found)[fits])
    return _counts(_before(fits.sum(axis=1))[starts], buckets, BUCKETS)


def _counts(starts: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    """1 + the logarithm of how often each row has each column."""
    parts = np.ones(len(columns), np.float32), columns.astype(np.int32), starts.astype(np.int32)
    counts = csr_array(parts, shape=(len(starts) - 1, width))
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    return counts


def _mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    spread = first * _MIXER
    return np.asarray((spread ^ (spread >> 15)) + second)


def _buckets(hashes: np.ndarray) -> np.ndarray:
    return np.asarray(hashes * _MIXER // np.uint32(2**32 // BUCKETS))


def _before(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes))
