"""Any model's predictions as one matrix, which can be scored, blended and resampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.data.target import has_label
from hpsearch.model.target_scale import TargetScale

_AS_THEY_ARE = TargetScale()


@dataclass(frozen=True)
class Outputs:
    """The matrix's layout: a column for each numeric target, and one for each class of the rest.

    Its fields are a stored format.
    """

    task: str
    widths: list[int]
    method: str = "predict_proba"
    """Where a classifier's columns come from: this, `decision_function`, or `predict` as votes."""
    scale: TargetScale = _AS_THEY_ARE

    @property
    def has_two_classes(self) -> bool:
        return self.task == "classification" and self.widths == [2]

    def of(self, model: Any, X: Any) -> np.ndarray:
        if self.task == "regression":
            return self.scale.bounded(np.asarray(model.predict(X)).reshape(len(X), -1))
        if self.task == "multitask":
            values, classes = model.predict(X), iter(model.predict_proba(X))
            parts = [values[:, [i]] if n == 1 else next(classes) for i, n in enumerate(self.widths)]
            return np.hstack(parts)
        found = np.asarray(getattr(model, self.method)(X))
        if self.method == "predict":
            return (found.reshape(-1, 1) == np.arange(self.widths[0])).astype(float)
        if found.ndim == 1:
            found = np.column_stack([-found, found])
        if found.shape[1] == self.widths[0]:
            return found
        # The model never saw some class.
        lowest = 0 if self.method == "predict_proba" else found.min() - 1
        full = np.full((len(X), self.widths[0]), lowest, found.dtype)
        full[:, model.classes_] = found
        return full

    def constant(self, y: np.ndarray, rows: int, weights: np.ndarray | None = None) -> np.ndarray:
        """What is predicted with no features: the targets' means, and the classes' shares.

        `weights` are those of `y`. A metric of relative error gets its own best constant.
        """
        weights = np.ones(len(y)) if weights is None else weights
        if self.scale.error:
            best = self.scale.constant(y[has_label(y)], weights[has_label(y)])
            return self.scale.bounded(np.tile(best, (rows, 1)))
        parts = []
        for column, width in zip(y.reshape(len(y), -1).T, self.widths, strict=True):
            known = ~np.isnan(column) if width == 1 else column >= 0
            if width == 1:
                parts.append([(column[known] * weights[known]).sum() / weights[known].sum()])
            else:
                counts = np.bincount(column[known].astype(int), weights[known], width)
                parts.append(counts / counts.sum())
        return np.tile(np.concatenate(parts), (rows, 1))

    def scores(self, outputs: np.ndarray, positive: int) -> np.ndarray:
        """The probability or margin of the positive one of two classes."""
        own = outputs[:, positive].astype(float)
        return own / outputs.sum(axis=1, dtype=float) if self.method == "predict_proba" else own

    def called(self, outputs: np.ndarray, positive: int, threshold: float | None) -> np.ndarray:
        """Outputs whose greatest column is the class that the threshold calls, if there is one."""
        if threshold is None:
            return outputs
        is_called = self.scores(outputs, positive) >= threshold
        return np.eye(2)[np.where(is_called, positive, 1 - positive)]

    def by_target(self, outputs: np.ndarray) -> list[np.ndarray]:
        if len(self.widths) == 1:
            return [outputs]
        return np.split(outputs, np.cumsum(self.widths)[:-1], axis=1)
