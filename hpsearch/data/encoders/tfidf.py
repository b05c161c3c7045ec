"""TF-IDF of words and characters, and its SVD. The class's path and fields are a stored format."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import qr, svd
from scipy.sparse import csr_array
from sklearn.utils.extmath import svd_flip

from hpsearch.data.columns.terms import BUCKETS, terms_of
from hpsearch.data.encoders.cross_fitting import Design

_LEAST_ROWS_A_COMPONENT = 10
_SVD_TERMS = 4096
_SVD_TEXTS = 10_000
_POWER_ITERATIONS = 2


@dataclass(frozen=True, eq=False)
class TfIdf:
    """One column's commonest terms. Words, and character n-grams, each have a norm of about 1."""

    buckets: list[np.ndarray]
    """The buckets of words, and those of n-grams, commonest first."""
    idfs: list[np.ndarray]
    components: np.ndarray
    """The commonest terms × the directions in which texts differ most."""
    centre: np.ndarray

    @classmethod
    def of(cls, column: pd.Series, most_terms: int, components: int) -> Self:
        """Learn from the distinct texts of these rows."""
        terms, (_, rows) = terms_of(column), np.unique(column.array.codes, return_index=True)
        codes = column.array.codes[rows]
        in_chunks = np.bincount(terms.chunks[codes].indices, minlength=terms.chunks.shape[1])
        counts = [
            np.bincount(terms.words[codes].indices, minlength=BUCKETS),
            np.minimum(in_chunks @ terms.grams, len(codes)),
        ]
        buckets = [commonest(each, most_terms).astype(np.int32) for each in counts]
        idfs = [
            (1 + np.log((1 + len(codes)) / (1 + each[kept]))).astype(np.float32)
            for each, kept in zip(counts, buckets, strict=True)
        ]
        plain = cls(buckets, idfs, np.empty((0, 0), np.float16), np.empty(0, np.float32))
        sample = np.random.default_rng(0).permutation(rows)[:_SVD_TEXTS]
        design = plain.design(column.iloc[sample], _SVD_TERMS)
        count = min(components, len(sample) // _LEAST_ROWS_A_COMPONENT, design.width)
        if not count:
            return plain
        directions = _directions(design, len(sample), count).astype(np.float16)
        centre = design.times(directions.astype(np.float32)).mean(axis=0)
        return replace(plain, components=directions, centre=centre)

    def design(self, column: pd.Series, most_terms: int | None = None) -> Design:
        terms, codes = terms_of(column), column.array.codes
        words = _weighted(terms.words[codes], self.buckets[0], self.idfs[0])
        chunks = terms.chunks[codes]
        used = np.flatnonzero(np.bincount(chunks.indices, minlength=chunks.shape[1]))
        chunks = chunks[:, used]
        grams = _weighted(terms.grams[used], self.buckets[1], self.idfs[1])
        _normalise(words, (words**2).sum(axis=1))
        _normalise(chunks, chunks**2 @ (grams**2).sum(axis=1))
        if most_terms:
            words, grams = words[:, :most_terms], grams[:, :most_terms]
        return Design([(words,), (chunks, grams)])

    def reduced(self, column: pd.Series) -> np.ndarray:
        if not len(self.centre):
            return np.empty((len(column), 0), np.float32)
        _, rows, places = np.unique(column.array.codes, return_index=True, return_inverse=True)
        design = self.design(column.iloc[rows], _SVD_TERMS)
        return np.asarray((design.times(self.components.astype(np.float32)) - self.centre)[places])


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """The positions of the largest counts above zero, largest first."""
    seen = np.flatnonzero(counts)
    return seen[np.argsort(-counts[seen], kind="stable")[:most]]


def _weighted(counts: csr_array, buckets: np.ndarray, idf: np.ndarray) -> csr_array:
    kept = counts[:, buckets]
    kept.data *= idf[kept.indices]
    return kept


def _normalise(rows: csr_array, squares: np.ndarray) -> None:
    rows.data /= np.repeat(np.sqrt(np.where(squares > 0, squares, 1)), np.diff(rows.indptr))


def _directions(design: Design, rows: int, count: int) -> np.ndarray:
    """Randomised SVD (Halko and others, 2011). scikit-learn's cannot take a matrix in factors."""
    basis = np.random.default_rng(0).standard_normal((rows, count), np.float32)
    for _ in range(_POWER_ITERATIONS):
        images = design.times(design.transposed_times(basis - basis.mean(axis=0)))
        basis = qr(images - images.mean(axis=0), mode="economic")[0]
    directions = svd(design.transposed_times(basis), full_matrices=False)[0]
    return np.asarray(svd_flip(directions, None)[0])
