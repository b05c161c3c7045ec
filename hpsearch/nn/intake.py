"""The rows that a network trains on, from the user's inputs, targets and weights."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_consistent_length, check_random_state

from hpsearch.nn.fitted import FittedNetwork
from hpsearch.nn.heads import Head
from hpsearch.nn.rows import IndexedRows

# The head that each `loss` puts on a target of classes.
CLASS_HEADS = {
    "log_loss": "softmax",
    "binary_cross_entropy": "logistic_entropy",
    "squared_error": "logistic_squares",
}


class RowIntake(FittedNetwork, ABC):
    @abstractmethod
    def _read_targets(self, y: Any) -> Any:
        """`y`, checked, in the form that the next two methods take."""

    @abstractmethod
    def _learn_targets(self, y: Any, weights: np.ndarray, classes: Any) -> None:
        """Set `heads_`, and whatever `_encode` needs."""

    @abstractmethod
    def _encode(self, y: Any) -> np.ndarray:
        """The columns that the heads read, with NaN for missing values."""

    def _class_weights(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
        return 1.0

    def _rows(self, X: Any, y: Any, weights: np.ndarray | None) -> IndexedRows:
        """The rows as the solvers take them. Validation rows have no `weights`."""
        check_consistent_length(X, y)
        columns = 1 if y.ndim == 1 else y.shape[1]
        if columns != (expected := sum(Head(*head).columns for head in self.heads_)):
            raise ValueError(f"y has {columns} columns, but the network has {expected} targets.")
        targets = self._encode(y)
        weights = np.ones(len(targets)) if weights is None else weights
        weights = weights * self._class_weights(targets, weights)
        targets = np.array(targets, X.dtype, order="C")
        return IndexedRows(X, targets, weights.astype(X.dtype), np.flatnonzero(weights))

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, resume: bool
    ) -> tuple[IndexedRows, int]:
        """Check the input and, unless a fit is resumed, start afresh. Returns rows and a seed."""
        self.check_params()
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        fresh = not (resume and self.__sklearn_is_fitted__())
        if fresh:
            self._forget()
        X, y = self._features(X, reset=fresh), self._read_targets(y)
        check_consistent_length(X, y)
        weights = check_weights(sample_weight, X.shape[0])
        if fresh:
            self._learn_targets(y, weights, classes)
            self.loss_curve_, self.validation_scores_ = [], None
        rows = self._rows(X, y, weights)
        if fresh and not len(rows.labelled().index):
            raise ValueError("No row has both a label and a weight above zero.")
        return rows, int(check_random_state(self.random_state).randint(2**31))

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)


def to_probabilities(outputs: np.ndarray, kind: str) -> np.ndarray:
    """Logistic units know nothing of each other, so their outputs are scaled to sum to 1."""
    return outputs if kind == "softmax" else outputs / outputs.sum(axis=1, keepdims=True)


def class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position in the sorted `classes`."""
    try:
        positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = labels[classes[positions] != labels]
    except TypeError:  # Text among numbers, or the reverse.
        unknown = labels
    if len(unknown):
        raise ValueError(
            f"The label {unknown.tolist()[0]!r} is not among the classes that the network was "
            f"started with: {np.array2string(classes, threshold=20)}."
        )
    return positions


def mean_and_scale(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and standard deviation of the known values. A constant has scale 1."""
    known = ~np.isnan(values) & (weights > 0)
    if not known.any():
        raise ValueError("A numeric target has no value to learn from.")
    values, weights = values[known], weights[known]
    if values.min() == values.max():
        return float(values[0]), 1.0
    mean = np.average(values, weights=weights)
    reach = np.abs(values - mean).max()  # Divided out, so that the squares cannot overflow.
    variance = np.average(((values - mean) / reach) ** 2, weights=weights)
    return float(mean), float(reach * np.sqrt(variance))


def check_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({rows},).")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights / weights.max()
