"""SGD and Adam: the Python side of the compiled epoch, and a running average of the weights."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from hpsearch.nn.heads import Head
from hpsearch.nn.kernels.records import OptimizerSettings
from hpsearch.nn.kernels.rng import shuffle
from hpsearch.nn.layout import PackedNetwork, pack_heads
from hpsearch.nn.rows import IndexedRows

# Training has exploded once the root mean square of the weights passes this.
_EXPLODED_WEIGHT = 1e4
_LEAST_BATCHES_APART = 8
_MOST_UPDATES_AN_EPOCH = 16


class DivergenceError(ValueError):
    """A network's loss or weights blew up in training. The network is left unfitted.

    Parameters
    ----------
    *args : str
        The message, which says what to change.

    Attributes
    ----------
    args : tuple
        Holds the message, as in any ValueError.

    Examples
    --------
    >>> from hpsearch import DivergenceError, NetworkRegressor
    >>> network = NetworkRegressor(solver="sgd", learning_rate=1e6, random_state=0)
    >>> try:
    ...     network.fit([[0], [1], [2]], [0, 1, 2])
    ... except DivergenceError as error:
    ...     print(str(error).partition(":")[0])
    Training diverged
    """


class MiniBatchSolver:
    def __init__(
        self,
        network: PackedNetwork,
        rows: IndexedRows,
        heads: Sequence[Head],
        optimizer: OptimizerSettings,
        augment: Callable[..., np.ndarray] | None,
        rng: np.random.Generator,
        averaging: float = 0.0,
    ) -> None:
        self.steps = 0
        self.average = WeightAverage(network.parameters, averaging) if averaging else None
        self._network, self._rows, self._heads = network, rows, pack_heads(heads)
        self._optimizer, self._augment, self.rng = optimizer, augment, rng
        self._copied = augment is not None or sparse.issparse(rows.X)
        self._rows_per_call = network.rows_per_call(network.batch_size, self._copied)
        if averaging:
            batches = len(rows.index) // network.batch_size
            apart = max(_LEAST_BATCHES_APART, batches // _MOST_UPDATES_AN_EPOCH)
            self._rows_per_call = min(self._rows_per_call, apart * network.batch_size)
        self._max_squares = _EXPLODED_WEIGHT**2 * sum(coef.size for coef in network.coefs)
        self.converged = False

    def advance(self, rate: float) -> float:
        """Train for an epoch. Returns its mean loss plus the penalties on its final weights."""
        optimizer, total = self._optimizer._replace(rate=rate), 0.0
        order = self._rows.index.copy()
        shuffle[self._rows.X.dtype](order, self._next_key())
        if self.average:
            self.average.resume()
        for chunk in self._rows._replace(index=order).chunks(self._rows_per_call):
            if self._copied:
                chunk = self._augmented(chunk.dense_copy())
            loss, squares, sizes = self._network.learn(
                chunk, self._heads, optimizer, self._next_key(), self.steps
            )
            if not (math.isfinite(loss) and squares < self._max_squares):
                raise DivergenceError(
                    f"Training diverged: the loss or weights blew up at learning_rate={rate:g}. "
                    "Lower learning_rate, momentum or l2, scale the inputs (StandardScaler), "
                    "or set max_norm."
                )
            steps = math.ceil(len(chunk.index) / self._network.batch_size)
            self.steps += steps
            total += loss
            if self.average:
                self.average.update(steps, self.steps)
        if self.average:
            self.average.show()
        return total / len(order) + optimizer.l2 / 2 * squares + optimizer.l1 * sizes

    def _next_key(self) -> int:
        return self.rng.bit_generator.random_raw() >> 1

    def _augmented(self, chunk: IndexedRows) -> IndexedRows:
        if self._augment is None:
            return chunk
        X: Any = np.ascontiguousarray(self._augment(chunk.X, self.rng), chunk.X.dtype)
        if X.shape != chunk.X.shape:
            raise ValueError(f"augment was given shape {chunk.X.shape} and returned {X.shape}.")
        return chunk._replace(X=X)

    def close(self) -> None:
        """Nothing runs between epochs."""


class WeightAverage:
    """A running mean. After k more steps, of t in all: w̄ ← w̄ + min(1, k / (span · t)) (w − w̄).

    It looks back over about the share `span` of the steps so far. That removes the noise of a high
    learning rate at any epoch, as lowering the rate does only at the end.
    """

    def __init__(self, weights: np.ndarray, span: float) -> None:
        self._weights, self._span = weights, span
        self._average, self._trained = weights.copy(), weights.copy()

    @property
    def trained(self) -> np.ndarray:
        """Between epochs, the weights that training goes on from, while the network shows w̄."""
        return self._trained

    def restore(self, trained: np.ndarray) -> None:
        self._average[:], self._trained[:] = self._weights, trained

    def resume(self) -> None:
        self._weights[:] = self._trained

    def update(self, new_steps: int, steps: int) -> None:
        change = np.subtract(self._weights, self._average, out=self._trained)
        change *= min(1.0, new_steps / (self._span * steps))
        self._average += change

    def show(self) -> None:
        self._trained[:] = self._weights
        self._weights[:] = self._average
