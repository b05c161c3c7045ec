"""Encoded folds, which every trial of a study shares."""

from dataclasses import dataclass, replace

import numpy as np

from hpsearch.data.target import has_label

_TRAINING_SAMPLE = 2000


@dataclass(frozen=True)
class Fold:
    """Targets are class codes with -1, or numbers with NaN, where a row has no label."""

    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    is_ramp: np.ndarray | None = None
    """Which columns are ramps or steps, if any are."""

    @property
    def rows(self) -> int:
        return len(self.y) + len(self.y_val)

    def without_ramps(self) -> "Fold":
        if self.is_ramp is None:
            return self
        X, X_val = (each.compress(~self.is_ramp, axis=1) for each in (self.X, self.X_val))
        return Fold(X, self.y, X_val, self.y_val)

    def joined(self) -> "Fold":
        """With the validation rows among the training rows."""
        X, y = np.concatenate([self.X, self.X_val]), np.concatenate([self.y, self.y_val])
        return replace(self, X=X, y=y, X_val=X[:0], y_val=y[:0])

    def reduced(self, share: float) -> "Fold":
        """With a share of the training rows. A smaller share is part of a larger one."""
        if share >= 1:
            return self
        kept = _drawn(np.arange(len(self.y)), max(round(share * len(self.y)), 2))
        return replace(self, X=self.X[kept], y=self.y[kept])

    def training_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Enough labelled training rows to estimate the training score."""
        kept = _drawn(np.flatnonzero(has_label(self.y)), _TRAINING_SAMPLE)
        return self.X[kept], self.y[kept]


def without_unlabelled(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = has_label(y)
    return (X, y) if known.all() else (X[known], y[known])


def _drawn(positions: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(positions)[:count])
