"""The classifier and the regressor. Saved models name this module, so the classes stay here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from hpsearch.nn import checks
from hpsearch.nn.backprop import Weights
from hpsearch.nn.base import BaseNetwork
from hpsearch.nn.checks import documented, parameter
from hpsearch.nn.fitted import ATTRIBUTES
from hpsearch.nn.intake import CLASS_HEADS, class_indices, mean_and_scale, to_probabilities
from hpsearch.nn.scoring import CLASS_SCORES, NUMBER_SCORES

UNLABELLED = -1

_CLASS_WEIGHT = checks.Allowed(
    "'balanced', dict",
    "'balanced' or a dict from class to a weight from 0 up",
    lambda v: (
        all(map(checks.NON_NEGATIVE.accepts, v.values()))
        if isinstance(v, dict)
        else isinstance(v, str) and v == "balanced"
    ),
)


@documented(ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, BaseNetwork):
    """A multilayer perceptron for classes, or for several 0/1 labels a row.

    With `reconstruction` above 0, the label -1 means that a row is unlabelled.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, with several labels, their column numbers.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from hpsearch import NetworkClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> network = NetworkClassifier(hidden_layer_sizes=(32,), random_state=0)
    >>> model = make_pipeline(StandardScaler(), network).fit(X, y)
    >>> model.predict(X[[0, 100, 170]])
    array([0, 1, 2])
    """

    class_weight: str | dict[Any, float] | None = parameter(  # noqa: RUF009
        None,
        _CLASS_WEIGHT.or_none(),
        "Each class's weight in the loss. `balanced` gives all classes the same total weight.",
    )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`. Rows sum to 1, unless there are several labels.
        """
        outputs = self._outputs(X)
        return outputs if self._multilabel else to_probabilities(outputs, self.heads_[0][0])

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the natural logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The most probable class, or 0 or 1 for each of several labels.
        """
        probabilities = self.predict_proba(X)
        if self._multilabel:
            return (probabilities > 0.5).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _multilabel(self) -> bool:
        return self.heads_[0][1] == "columns"

    def _read_targets(self, y: Any) -> np.ndarray:
        y = y.toarray() if sparse.issparse(y) else y
        y = check_array(_plain_labels(y), ensure_2d=False, dtype=None, input_name="y")
        if y.ndim == 1 or y.shape[1] == 1:
            return column_or_1d(y, warn=True)
        if not np.isin(y[self._labelled(y)], (0, 1)).all():
            raise ValueError(
                "A y with several columns must hold only 0 and 1. For several targets with "
                "classes of their own, use MultiTaskNetwork."
            )
        return y

    def _labelled(self, y: np.ndarray) -> np.ndarray:
        if not self.reconstruction:
            return np.ones(len(y), bool)
        # NumPy turns the -1 in a list of names into text.
        mark = str(UNLABELLED) if y.dtype.kind == "U" else UNLABELLED
        return (y != mark).reshape(len(y), -1).any(axis=1)

    def _learn_targets(self, y: np.ndarray, weights: np.ndarray, classes: Any) -> None:
        kind = CLASS_HEADS[self.loss]
        if y.ndim == 2:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one class a row; use sample_weight.")
            self.classes_ = np.arange(y.shape[1])
            kind = "logistic_entropy" if kind == "softmax" else kind
            self.heads_ = [[kind, "columns", y.shape[1]]]
            return
        labels = y if classes is None else np.asarray(classes)
        labels = labels[self._labelled(labels)]
        # Whole numbers are always classes, and the check is slow.
        if classes is None and labels.dtype.kind not in "iub":
            check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        self.heads_ = [[kind, "label", len(self.classes_)]]

    def _encode(self, y: np.ndarray) -> np.ndarray:
        labelled = self._labelled(y)
        targets = np.full(y.shape, np.nan)
        targets[labelled] = (
            y[labelled] if self._multilabel else class_indices(y[labelled], self.classes_)
        )
        return targets.reshape(len(y), -1)

    def _class_weights(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
        if self.class_weight is None:
            return 1.0
        labelled = ~np.isnan(targets[:, 0])
        indices = targets[labelled, 0].astype(np.intp)
        if self.class_weight == "balanced":
            totals = np.bincount(indices, weights[labelled])
            by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_
            )
        factors = np.ones(len(targets))
        factors[labelled] = by_class[indices]
        return factors

    def _quick_score(self, targets: np.ndarray) -> Callable[[np.ndarray], float] | None:
        score = CLASS_SCORES.get(self.scoring) if isinstance(self.scoring, str) else None
        if self._multilabel or score is None:
            return None
        truth, kind = targets[:, 0].astype(np.intp), self.heads_[0][0]
        return lambda outputs: score(truth, to_probabilities(outputs, kind))


@documented(ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class NetworkRegressor(RegressorMixin, BaseNetwork):
    """A multilayer perceptron for one or several numeric targets, of any scale.

    It learns `(y - target_mean_) / target_scale_`. With no hidden layer, `coefs_`,
    `l1` and the norm bounds are still in the units of `y`, as in any linear model.
    With `reconstruction` above 0, NaN means that a row is unlabelled.

    Attributes
    ----------
    target_mean_, target_scale_ : ndarray of shape (n_targets,)
        What each target is centred on, and divided by.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from hpsearch import NetworkRegressor
    >>> X, y = make_regression(500, 5, random_state=0)
    >>> network = NetworkRegressor(random_state=0).fit(X[:400], y[:400])
    >>> network.score(X[400:], y[400:]) > 0.95
    True
    """

    loss: str = parameter(
        "squared_error",
        checks.one_of("squared_error")._replace(description="squared_error in regression"),
        "The only loss for numbers.",
    )
    label_smoothing: float = parameter(
        0.0, checks.number("float", "0 in regression", lambda v: v == 0), "Must be 0 in regression."
    )

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Values in the units of `y`.
        """
        values = self._in_target_units(self._outputs(X))
        return values[:, 0] if values.shape[1] == 1 else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _in_target_units(self, standardised: np.ndarray) -> np.ndarray:
        return standardised * self.target_scale_ + self.target_mean_

    def _read_targets(self, y: Any) -> np.ndarray:
        finite = "allow-nan" if self.reconstruction else True
        y = check_array(y, ensure_2d=False, dtype=float, ensure_all_finite=finite, input_name="y")
        y = y.reshape(len(y), -1)
        if (np.isnan(y) != np.isnan(y[:, :1])).any():
            raise ValueError(
                "A row has only some of its targets. For missing values, use MultiTaskNetwork."
            )
        return y

    def _learn_targets(self, y: np.ndarray, weights: np.ndarray, classes: Any) -> None:
        moments = [mean_and_scale(column, weights) for column in y.T]
        self.target_mean_, self.target_scale_ = map(np.array, zip(*moments, strict=True))
        if not self._hidden_sizes and (self.l1 or self.max_norm or self.norm_limit):
            self.target_scale_[:] = self.target_scale_.max()  # See `_weight_unit`.
        self.heads_ = [["linear", "columns", y.shape[1]]]

    def _encode(self, y: np.ndarray) -> np.ndarray:
        return (y - self.target_mean_) / self.target_scale_

    def _quick_score(self, targets: np.ndarray) -> Callable[[np.ndarray], float] | None:
        if not (isinstance(self.scoring, str) and self.scoring in NUMBER_SCORES):
            return None
        score = partial(NUMBER_SCORES[self.scoring], self._in_target_units(targets))
        return lambda outputs: score(self._in_target_units(outputs))

    def _weight_unit(self) -> float:
        return 1.0 if self._hidden_sizes else float(self.target_scale_.max())

    def _publish(self, coefs: list[np.ndarray], intercepts: list[np.ndarray]) -> None:
        if len(coefs) == 1:
            coefs = [coefs[0] * self.target_scale_]
            intercepts = [self._in_target_units(intercepts[0])]
        super()._publish(coefs, intercepts)

    def _weights(self, first: int = 0) -> Weights:
        weights = super()._weights(first)
        if len(self.coefs_) == 1:
            weights[0][-1] -= self.target_mean_
            weights[0] /= self.target_scale_
        return weights


def _plain_labels(y: Any) -> Any:
    """A complete pandas column as an array. scikit-learn would make floats of nullable types."""
    if getattr(y, "ndim", 1) == 2 and hasattr(y, "iloc") and y.shape[1] == 1:
        return np.asarray(_plain_labels(y.iloc[:, 0]))[:, None] if y.notna().all(axis=None) else y
    if hasattr(y, "isna") and y.ndim == 1 and not y.isna().any():
        return np.asarray(y)
    return y
