"""Frequency and target encoding of many levels. The class's path and fields are a stored format."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hpsearch.data.columns.terms import terms_of
from hpsearch.data.encoders.cross_fitting import CrossFit
from hpsearch.data.encoders.tfidf import commonest

MOST_MEANS = 8
_PRIOR_ROWS = (0.5, 2.0, 8.0, 32.0, 128.0)


@dataclass(frozen=True, eq=False)
class LevelTable:
    """One column's levels, by their hashes. A missing cell is a level too."""

    keys: np.ndarray
    """Sorted."""
    counts: np.ndarray
    means: np.ndarray
    """Levels × outputs: how far the level's targets lie from the mean, shrunk towards zero."""

    @classmethod
    def of(cls, column: pd.Series, most: int) -> Self:
        """A column's table, without means."""
        keys, counts = np.unique(terms_of(column).keys[column.array.codes], return_counts=True)
        kept = np.sort(commonest(counts, most))
        return cls(keys[kept], counts[kept].astype(np.int32), np.empty((len(kept), 0), np.float16))

    def one_hot(self, column: pd.Series) -> csr_array:
        """Rows × levels. A new level's row is empty."""
        keys = terms_of(column).keys[column.array.codes]
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[places] == keys)
        ones = np.ones(len(rows), np.float32)
        return csr_array((ones, (rows, places[rows])), (len(keys), len(self.keys)))

    def encode(self, column: pd.Series) -> np.ndarray:
        """Encode new rows: the frequency, then the means."""
        ones = self.one_hot(column)
        return np.column_stack([self._frequency(ones @ self.counts), ones @ self.means.astype("f")])

    def learn(self, column: pd.Series, fit: CrossFit) -> tuple[Self, np.ndarray]:
        """The table with means, and the training rows as `encode` would have them if new."""
        ones, fit = self.one_hot(column), replace(fit, y=fit.y[:, :MOST_MEANS])
        sums, totals = np.zeros_like(fit.y), np.zeros((len(fit.y), 1), np.float32)
        for model, (weights, mean) in enumerate(zip(fit.weights.T, fit.means(), strict=True)):
            level_sums = ones.T @ (weights[:, None] * (fit.y - mean))
            level_totals = ones.T @ weights[:, None]
            own = ones[rows := np.flatnonzero(fit.parts == model)]
            sums[rows], totals[rows] = own @ level_sums, own @ level_totals
        prior = min(_PRIOR_ROWS, key=lambda each: fit.error(sums / (totals + each)))
        table = replace(self, means=(level_sums / (level_totals + prior)).astype(np.float16))
        # A row does not count itself, nor rows of its group or its future.
        share = (fit.weights.sum(axis=0) / fit.weights[:, -1].sum().clip(1e-9)).clip(1e-9)
        scale = (ones @ self.counts) / (ones @ level_totals[:, 0]).clip(1e-9)
        counts = totals[:, 0] * scale / share[fit.parts]
        return table, np.column_stack([self._frequency(counts), sums / (totals + prior)])

    def _frequency(self, counts: np.ndarray) -> np.ndarray:
        """A scale from 0, for a new level, to 1 for the commonest."""
        return np.asarray(np.log1p(counts) / np.log1p(self.counts.max()))
