"""Gaussian-process regression, with its hyperparameters at their most probable values.

SciPy is imported inside the functions, so that it loads while the first trials run.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpsearch.search.samplers.gp.features import Features

_JITTER = 1e-7
_ITERATIONS = 25
_WIDEST_GAP = 1e6

# Of each hyperparameter's logarithm: the prior's mean and deviation, and the bounds.
_LENGTH_PRIOR = math.log(0.5), 1.0, -3.5, 6.0
_OTHER_PRIORS = (
    (0.0, 1.0, -6.0, 5.0),  # joint
    (-1.0, 1.5, -9.0, 5.0),  # additive
    (-5.0, 2.5, -15.0, 1.0),  # noise
    (-0.5, 1.5, -6.0, 5.0),  # offset
)


class Warp:
    """A logarithm of the gap to the best value, plus `offset` median gaps, standardised.

    A small offset tells the good values apart, however bad the worst are. Without an offset, the
    values are only standardised.
    """

    def __init__(self, values: np.ndarray, offset: float | None) -> None:
        self._least, self._offset = values.min(), offset
        gaps = values[values > self._least] - self._least
        self._unit = float(np.median(gaps)) if len(gaps) else 1.0
        bent = self._bent(values)
        self._centre, self.width = bent.mean(), bent.std() or 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (self._bent(values) - self._centre) / self.width

    def inverse(self, warped: np.ndarray) -> np.ndarray:
        bent = warped * self.width + self._centre
        gaps = bent if self._offset is None else np.exp(bent) - self._offset
        return self._least + gaps * self._unit

    def gaps(self, values: np.ndarray) -> np.ndarray:
        return ((values - self._least) / self._unit).clip(-_WIDEST_GAP, _WIDEST_GAP)

    def _bent(self, values: np.ndarray) -> np.ndarray:
        gaps = self.gaps(values)
        return gaps if self._offset is None else np.log(gaps + self._offset)


class _Embedded(NamedTuple):
    places: np.ndarray
    terms: np.ndarray


@dataclass(frozen=True)
class Kernel:
    """A Matérn 5/2 kernel, plus a sum of one polynomial for each axis, plus a constant.

    The sum carries an axis's own effect to settings far from any trial. An axis's length scale
    says how little it matters, to both parts.
    """

    features: Features
    lengths: np.ndarray
    joint: float
    additive: float
    noise: float
    """The variance of a trial's warped value about the true one."""
    offset: float | None

    @classmethod
    def fit(cls, features: Features, rows: np.ndarray, values: np.ndarray, warps: bool) -> "Kernel":
        """The most probable kernel and, if it `warps`, the most probable warp."""
        from scipy.optimize import minimize

        axes = len(features.sizes)
        mean, deviation, low, high = np.array([*[_LENGTH_PRIOR] * axes, *_OTHER_PRIORS]).T
        mean[:axes] += math.log(axes) / 2  # Points lie farther apart in more dimensions.

        def kernel(logs: np.ndarray) -> "Kernel":
            scales = np.exp(logs)
            joint, additive, noise, offset = scales[axes:].tolist()
            return cls(features, scales[:axes], joint, additive, noise, offset if warps else None)

        if len(set(values.tolist())) < 2:
            return kernel(mean)
        polynomials, gaps = features.polynomials(rows), Warp(values, None).gaps(values)

        def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
            surprise, gradient = kernel(logs).surprise(rows, polynomials, gaps)
            away = (logs - mean) / deviation
            return surprise + away @ away / 2, gradient + away / deviation

        options, bounds = {"maxiter": _ITERATIONS, "ftol": 1e-4}, np.c_[low, high]
        found = minimize(cost, mean, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return kernel(found.x)

    def embed(self, rows: np.ndarray, polynomials: np.ndarray | None = None) -> _Embedded:
        terms = self.features.polynomials(rows) if polynomials is None else polynomials
        weights = math.sqrt(self.additive) / self.lengths[self.features.axis_of_term]
        return _Embedded(rows / self.lengths[self.features.axis_of], terms * weights)

    def __call__(self, one: _Embedded, other: _Embedded) -> np.ndarray:
        return self.joint * _matern(one.places, other.places)[0] + one.terms @ other.terms.T + 1

    def variance(self, each: _Embedded) -> np.ndarray:
        return self.joint + _squares(each.terms) + 1

    def surprise(
        self, rows: np.ndarray, polynomials: np.ndarray, gaps: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The negative log likelihood, and its gradient by each hyperparameter's logarithm."""
        places, terms = self.embed(rows, polynomials)
        correlation, slope = _matern(places, places)
        root = _inverse_root(self.joint * correlation + terms @ terms.T + 1, self.noise)
        bent = gaps if self.offset is None else np.log(gaps + self.offset)
        width, count, axes = bent.std(), len(gaps), len(self.lengths)
        inverse, y = root.T @ root, (bent - bent.mean()) / width
        alpha = inverse @ y
        total, by_offset = y @ alpha / 2 - np.log(root.diagonal()).sum(), 0.0
        if self.offset is not None:
            # The warp's Jacobian, less the best value's term, which grows without bound.
            total += bent.sum() - bent.min() + (count - 1) * math.log(width)
            moves = self.offset / (gaps + self.offset)
            widening = y @ moves / count
            by_offset = alpha @ (moves - moves.mean() - y * widening) / width
            by_offset += moves.sum() - 1 + (count - 1) * widening / width
        by_entry = (inverse - alpha[:, None] * alpha) / 2
        pull = by_entry * slope * (self.joint * 10 / 3)
        by_column = pull.sum(axis=1) @ places**2 - (places * (pull @ places)).sum(axis=0)
        by_term = (terms * (by_entry @ terms)).sum(axis=0)
        by_length = np.bincount(self.features.axis_of, by_column, axes)
        by_length -= 2 * np.bincount(self.features.axis_of_term, by_term, axes)
        by_joint = self.joint * np.vdot(by_entry, correlation)
        others = by_joint, by_term.sum(), self.noise * by_entry.trace(), by_offset
        return total, np.append(by_length, others)


class Posterior:
    """What a process believes of the warped values, once it has seen `values` at `rows`.

    At the `pending` rows it takes its own mean as seen. That leaves every mean as it is, and
    shrinks the variance near them.
    """

    def __init__(
        self, kernel: Kernel, rows: np.ndarray, values: np.ndarray, pending: np.ndarray
    ) -> None:
        self.kernel, self.warp, seen = kernel, Warp(values, kernel.offset), len(rows)
        self._known = kernel.embed(np.vstack([rows, pending]))
        self._root = _inverse_root(kernel(self._known, self._known), kernel.noise)
        self._whitened = np.append(self._root[:seen, :seen] @ self.warp(values), 0 * pending[:, 0])

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation at each row, without noise."""
        embedded = self.kernel.embed(rows)
        shared = self.kernel(embedded, self._known) @ self._root.T
        variance = self.kernel.variance(embedded) - _squares(shared)
        return shared @ self._whitened, np.sqrt(np.maximum(variance, 1e-12))


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _matern(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlations, and -6/5 of their slopes by the squared distance."""
    squares = 5 * np.maximum(_squares(one)[:, None] + _squares(other) - 2 * one @ other.T, 0)
    decay = np.exp(-(distance := np.sqrt(squares)))
    slope = (1 + distance) * decay
    return slope + squares * decay / 3, slope


def _inverse_root(covariance: np.ndarray, noise: float) -> np.ndarray:
    """The inverse of the Cholesky factor. The jitter outweighs any rounding error."""
    from scipy.linalg import lapack

    covariance.flat[:: len(covariance) + 1] += noise + _JITTER * (1 + covariance.max() / 1e4)
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=1)[0], lower=1)[0]
