"""The cost function and its derivatives in plain float64 NumPy.

The full-batch solvers run on this, and the tests hold the compiled kernels to it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from hpsearch.nn.heads import Head, placed
from hpsearch.nn.rows import CHUNK_CELLS, IndexedRows

Weights = list[np.ndarray]
"""A matrix for each layer: a row for each input, then a row of biases."""


def _mish_gate(z: np.ndarray) -> np.ndarray:
    return np.tanh(np.logaddexp(0, z))


def _mish_slope(z: np.ndarray, _: np.ndarray) -> np.ndarray:
    gate = _mish_gate(z)
    return gate + z * expit(z) * (1 - gate * gate)


# Each activation, and its slope in terms of its input and its output.
UNITS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "identity": (lambda z: z, lambda z, a: 1),
    "relu": (lambda z: np.maximum(z, 0), lambda z, a: a > 0),
    "tanh": (np.tanh, lambda z, a: 1 - a * a),
    "logistic": (expit, lambda z, a: a * (1 - a)),
    "silu": (lambda z: z * expit(z), lambda z, a: a + expit(z) * (1 - a)),
    "mish": (lambda z: z * _mish_gate(z), _mish_slope),
}


def flatten(weights: Weights) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in weights], dtype=np.float64)


@dataclass(frozen=True)
class CostFunction:
    """mean loss + (l2 / 2) Σ w², as a function of all weights and biases in one vector."""

    shapes: Sequence[tuple[int, ...]]
    activation: str
    heads: Sequence[Head]
    l2: float
    rows: IndexedRows

    def unflatten(self, vector: np.ndarray) -> Weights:
        """Views of `vector`."""
        parts = np.split(vector, np.cumsum([m * n for m, n in self.shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def value_and_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        weights, gradient = self.unflatten(vector), self.l2 * self._without_biases(vector)
        value = float(gradient @ vector) / 2
        for chunk in self._chunks():
            inputs, slopes, z = self._forward(weights, chunk.X)
            delta = np.empty_like(z)
            for head, units, wanted, shares in self._targets(chunk):
                losses, errors = head.loss_and_delta(z[:, units], wanted)
                value += float(shares @ losses)
                delta[:, units] = shares[:, None] * errors
            self._backward(weights, inputs, slopes, delta, into=self.unflatten(gradient))
        return value, gradient

    def curvature(self, vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Gauss-Newton form of the Hessian, which is never indefinite, times `direction`."""
        weights, moves = self.unflatten(vector), self.unflatten(direction)
        product = self.l2 * self._without_biases(direction)
        for chunk in self._chunks():
            inputs, slopes, z = self._forward(weights, chunk.X)
            change = inputs[0] @ moves[0][:-1] + moves[0][-1]
            later = zip(inputs[1:], slopes, weights[1:], moves[1:], strict=True)
            for a, slope, layer, move in later:
                change = (change * slope) @ layer[:-1] + a @ move[:-1] + move[-1]
            for head, units, _, shares in self._targets(chunk):
                change[:, units] = shares[:, None] * head.curvature(z[:, units], change[:, units])
            self._backward(weights, inputs, slopes, change, into=self.unflatten(product))
        return product

    def _forward(self, weights: Weights, X: np.ndarray) -> tuple[list[Any], list[Any], np.ndarray]:
        """Each layer's inputs, the hidden layers' slopes, and the raw scores."""
        inputs, slopes = [X.astype(np.float64, copy=False)], []
        activate, slope = UNITS[self.activation]
        for layer in weights[:-1]:
            inputs.append(activate(z := inputs[-1] @ layer[:-1] + layer[-1]))
            slopes.append(slope(z, inputs[-1]))
        return inputs, slopes, inputs[-1] @ weights[-1][:-1] + weights[-1][-1]

    def _backward(
        self, weights: Weights, inputs: list[Any], slopes: list[Any], delta: Any, into: Weights
    ) -> None:
        for number in reversed(range(len(weights))):
            into[number][:-1] += inputs[number].T @ delta
            into[number][-1] += delta.sum(axis=0)
            if number:
                delta = delta @ weights[number][:-1].T * slopes[number - 1]

    def _targets(self, chunk: IndexedRows) -> Iterator[tuple[Head, slice, np.ndarray, np.ndarray]]:
        """Each head with its units, its wanted outputs and each row's share of the mean."""
        for head, units, columns in placed(self.heads):
            wanted, known = head.wanted(chunk.X, chunk.targets[:, columns])
            shares = np.where(known, head.weight / len(self.rows.index), 0) * chunk.weights
            yield head, units, wanted, shares

    def _chunks(self) -> Iterator[IndexedRows]:
        widest = max(max(shape) for shape in self.shapes)
        return (chunk.dense_copy() for chunk in self.rows.chunks(max(CHUNK_CELLS // widest, 16)))

    def _without_biases(self, vector: np.ndarray) -> np.ndarray:
        vector = vector.copy()
        for layer in self.unflatten(vector):
            layer[-1] = 0
        return vector
