"""A fitted network: its attributes and its forward pass."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted, validate_data

from hpsearch.nn.backprop import UNITS, Weights
from hpsearch.nn.embeddings import with_waves
from hpsearch.nn.heads import Head
from hpsearch.nn.parameters import Hyperparameters
from hpsearch.nn.rows import CHUNK_CELLS, IndexedRows

MOST_ROWS = 2000
"""The rows from about which the kernels are faster."""
ATTRIBUTES = """
coefs_ : list of ndarray of shape (fan_in, fan_out)
    Each layer's weights, with any scales and embeddings multiplied out. The first
    has a row for each input, and then one for each cosine in `waves_`.
intercepts_ : list of ndarray of shape (fan_out,)
    Each layer's biases.
waves_ : ndarray of shape (4, n_cosines) or None
    The periodic embeddings: each cosine's input, height, frequency and phase.
decoder_ : ndarray or None
    With `reconstruction`, the decoder's weights and then a row of its biases.
heads_ : list of list
    For each group of output units: its loss, its kind of target and its size.
n_iter_ : int
    The epochs run, or the iterations of a full-batch solver.
best_iter_ : int
    The epoch whose weights were kept, counted from 1.
loss_curve_ : list of float
    The training loss of each epoch, with the penalties.
validation_scores_ : list of float or None
    The score after each epoch, if there were validation rows.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each input's share of the products of absolute weights along all paths to
    the outputs.
n_features_in_ : int
    The number of columns of `X`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if `X` was a DataFrame whose column names are all strings.
"""


class CheckedRows:
    """A few dense, finite rows. A network predicts them in NumPy, and does not check them again.

    BLAS rounds a row's sums by the batch's size and its threads, so a search never uses these.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)


def checked(X: np.ndarray) -> CheckedRows | np.ndarray:
    """Rows that several networks will predict, in the form that is fastest."""
    return CheckedRows(X) if 0 < len(X) <= MOST_ROWS and np.isfinite(X).all() else X


class FittedNetwork(Hyperparameters):
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    heads_: list[list[Any]]
    waves_: np.ndarray | None
    decoder_: np.ndarray | None
    loss_curve_: list[float]
    validation_scores_: list[float] | None

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input's share of the products of |weight| along all paths to the outputs."""
        check_is_fitted(self)
        reach = np.ones(self.coefs_[-1].shape[1])
        for coef in reversed(self.coefs_):
            reach = np.abs(coef) @ reach
            reach /= reach.sum() or 1
        if self._waves is None:
            return reach
        inputs = np.arange(len(reach) - self._waves.shape[1])
        return np.bincount(np.concatenate([inputs, self._waves[0].astype(int)]), reach)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    @property
    def _waves(self) -> np.ndarray | None:
        """`waves_`, which a network that an earlier release pickled may lack."""
        return getattr(self, "waves_", None)

    def _publish(self, coefs: list[np.ndarray], intercepts: list[np.ndarray]) -> None:
        self.coefs_, self.intercepts_ = coefs, intercepts

    def _weights(self, first: int = 0) -> Weights:
        """The inverse of `_publish`, from layer `first` on."""
        layers = zip(self.coefs_[first:], self.intercepts_[first:], strict=True)
        return [np.vstack(layer) for layer in layers]

    def _layers(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights and biases, as the forward pass takes them.

        They differ from `coefs_` only in a regressor's lone layer, which is published in units.
        """
        if len(self.coefs_) == 1:
            layer = self._weights()[0].astype(self.dtype)
            return [(layer[:-1], layer[-1])]
        return zip(self.coefs_, self.intercepts_, strict=True)

    def _features(self, X: Any, reset: bool = False) -> Any:
        dtype = np.dtype(self.dtype)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtype, order="C")

    def _outputs(self, X: Any) -> np.ndarray:
        """The outputs of all heads, side by side."""
        if isinstance(X, CheckedRows):
            return self._numpy_outputs(X.values.astype(self.dtype, copy=False))
        check_is_fitted(self)
        X = self._features(X)
        # The kernels check no bounds, and these attributes may have been edited.
        waves, outputs = self._waves, sum(head[2] for head in self.heads_)
        inputs = X.shape[1] + (0 if waves is None else waves.shape[1])
        if (len(self.coefs_[0]), self.coefs_[-1].shape[1]) != (inputs, outputs):
            raise ValueError(f"coefs_ must lead from {inputs} features to {outputs} outputs.")
        if waves is not None and not np.isin(waves[0], np.arange(X.shape[1])).all():
            raise ValueError("The first row of waves_ must hold positions of features.")
        if sparse.issparse(X) and waves is None:
            return self._sparse_outputs(X)
        return self._compiled(self._weights(), self.activation, X.dtype, waves)(X)

    @np.errstate(all="ignore")  # As in the kernels.
    def _numpy_outputs(self, X: np.ndarray) -> np.ndarray:
        """For few rows, this ends before the kernels would have been set up."""
        activate, z = UNITS[self.activation][0], with_waves(X, self._waves)
        for number, (coef, intercept) in enumerate(self._layers()):
            z = (activate(z) if number else z) @ coef
            z += intercept
        start = 0
        for kind, _, units in self.heads_:
            scores = z[:, start : (start := start + units)]
            if kind == "softmax":
                np.exp(scores - scores.max(axis=1, keepdims=True), out=scores)
                scores /= scores.sum(axis=1, keepdims=True)
            elif kind != "linear":
                expit(scores, out=scores)
        return z

    def _sparse_outputs(self, X: Any) -> np.ndarray:
        """SciPy takes the first layer, so that its cost follows the stored cells alone."""
        if len(self.coefs_) > 1:
            coef, intercept = self.coefs_[0], self.intercepts_[0]
            activation, rest = self.activation, self._weights(first=1)
        else:  # Only the heads are left, behind a layer that changes nothing.
            (layer,) = self._weights()
            coef, intercept = layer[:-1], layer[-1]
            activation, rest = "identity", [np.eye(len(intercept) + 1, len(intercept))]
        if len(rest[0]) != len(intercept) + 1:
            raise ValueError("The shapes of coefs_ and intercepts_ do not fit together.")
        finish = self._compiled(rest, activation, X.dtype)
        coef, step = np.ascontiguousarray(coef, X.dtype), max(CHUNK_CELLS // len(intercept), 1)
        outputs = []
        for start in range(0, X.shape[0], step):
            z = (X if X.shape[0] <= step else X[start : start + step]) @ coef
            z += intercept
            outputs.append(finish(UNITS[activation][0](z)))
        return np.concatenate(outputs)

    def _compiled(
        self, weights: Weights, activation: str, dtype: np.dtype, waves: np.ndarray | None = None
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The kernels' pass from rows, through these layers, to the heads' outputs."""
        from hpsearch.nn.layout import PackedNetwork, pack_heads  # `CheckedRows` need no Numba.

        network = PackedNetwork(weights, activation, dtype, 1, waves=waves)
        heads = pack_heads([Head(*head) for head in self.heads_])
        return lambda X: network.evaluate(IndexedRows.without_targets(X), heads)[0]


def forward_parts(
    network: FittedNetwork,
) -> tuple[np.ndarray | None, list[tuple[np.ndarray, np.ndarray]]]:
    """A network's `waves_` and layers, for another implementation of the forward pass."""
    return network._waves, list(network._layers())
