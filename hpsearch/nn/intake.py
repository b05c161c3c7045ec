"""From the user's inputs, targets and weights to the rows that a network trains on."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state

from hpsearch.nn.fitted import FittedNetwork
from hpsearch.nn.heads import Head
from hpsearch.nn.rows import IndexedRows
from hpsearch.nn.targets import check_weights


class RowIntake(FittedNetwork, ABC):
    @abstractmethod
    def _read_targets(self, y: Any) -> Any:
        """`y`, checked, in the form that the next two methods take."""

    @abstractmethod
    def _learn_targets(self, y: Any, weights: np.ndarray, classes: Any) -> None:
        """Set `heads_`, and whatever `_encode` needs."""

    @abstractmethod
    def _encode(self, y: Any) -> np.ndarray:
        """The columns that the heads read, with NaN for gaps."""

    def _class_weights(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
        return 1.0

    def _rows(self, X: Any, y: Any, weights: np.ndarray | None) -> IndexedRows:
        """Validation rows have no `weights`."""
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
