"""The rows that a network learns from or is scored on."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# How many cells are made dense or augmented at a time.
CHUNK_CELLS = 2**19


class IndexedRows(NamedTuple):
    """The rows of `X` that `index` lists, so that a split copies nothing.

    `targets` and `weights` have an entry for every row of `X`. A NaN target is missing.
    """

    X: Any
    targets: np.ndarray
    weights: np.ndarray
    index: np.ndarray  # type: ignore[assignment]  # Hides `tuple.index`, which no one needs.

    @classmethod
    def without_targets(cls, X: Any) -> "IndexedRows":
        return cls(X, np.empty((0, 0), X.dtype), np.empty(0, X.dtype), np.arange(X.shape[0]))

    def chunks(self, size: int) -> Iterator["IndexedRows"]:
        for start in range(0, len(self.index), size):
            yield IndexedRows(self.X, self.targets, self.weights, self.index[start : start + size])

    def dense_copy(self) -> "IndexedRows":
        """The listed rows alone, in their order, in arrays of their own."""
        X = self.X[self.index]
        X = X.toarray() if sparse.issparse(X) else X
        labelled = self.index if len(self.targets) else slice(None)
        return IndexedRows(X, self.targets[labelled], self.weights[labelled], np.arange(len(X)))

    def labelled(self) -> "IndexedRows":
        """The rows that have any target."""
        return self._replace(index=self.index[~np.isnan(self.targets[self.index]).all(axis=1)])

    def split(
        self, fraction: float, stratify: bool, rng: np.random.Generator
    ) -> tuple["IndexedRows", "IndexedRows"]:
        """Hold out a fraction of the labelled rows, but never a class's only row.

        With `stratify`, the first target column holds classes, and each gives up its share.
        """
        index = rng.permutation(self.labelled().index)
        classes = np.nan_to_num(self.targets[index, 0], nan=-1) * stratify
        by_class = np.argsort(classes, kind="stable")
        spare = index[by_class][1:][np.diff(classes[by_class]) == 0]
        count = min(math.ceil(fraction * len(index)), len(spare))
        held = np.sort(spare[((np.arange(count) + 0.5) * len(spare) / max(count, 1)).astype(int)])
        kept = np.setdiff1d(self.index, held, assume_unique=True)
        return self._replace(index=kept), self._replace(index=held)
