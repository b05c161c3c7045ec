"""Metrics of relative error: the values that they allow, and the scale that suits them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpsearch.data.target import has_label
from hpsearch.data.trend import Trend
from hpsearch.nn.fitted import CheckedRows

_ERRORS = {
    "neg_mean_squared_log_error": "log",
    "neg_root_mean_squared_log_error": "log",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_gamma_deviance": "gamma",
    "neg_mean_absolute_percentage_error": "percentage",
}
_REACH = 10
"""How many times past the training targets a prediction on a log scale may go."""
_MOST_ROWS_FOR_A_FACTOR = 20_000


@dataclass(frozen=True)
class TargetScale:
    """How numeric targets are learnt and bounded. Its fields are a stored format.

    The default changes nothing. Each list has an entry for each target.
    """

    error: str | None = None
    """The metric's kind: log, poisson, gamma or percentage."""
    floor: list[float] | None = None
    edge: float | None = None
    """The largest prediction that is raised to the floor, if that is not the floor itself."""
    shift: list[float] | None = None
    """The shift, if models learn log(y + shift)."""
    ceiling: list[float] | None = None
    """The largest value of that logarithm."""

    def learnt(self, y: np.ndarray) -> np.ndarray:
        return y if self.shift is None else np.log(y + self.shift)

    def residual(self, X: np.ndarray, y: np.ndarray, trend: Trend | None) -> np.ndarray:
        """What is left for a model to learn: the targets on this scale, less any trend."""
        return self.learnt(y) if trend is None else self.learnt(y) - trend.at(X).reshape(y.shape)

    def restored(self, learnt: np.ndarray) -> np.ndarray:
        if self.shift is None or self.ceiling is None:
            return learnt
        return self.bounded(np.exp(np.minimum(learnt, self.ceiling)) - self.shift)

    def bounded(self, predicted: np.ndarray) -> np.ndarray:
        if self.floor is None:
            return predicted
        too_low = predicted <= (self.floor if self.edge is None else self.edge)
        return np.where(too_low, self.floor, predicted)

    def fit(
        self,
        model: Any,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        trend: Trend | None = None,
    ) -> Any:
        """Fit `model` on this scale, and return one that predicts in the targets' units."""
        weighted = {} if weights is None else {"sample_weight": weights}
        model.fit(X, self.residual(X, y, trend), **weighted)
        return self.in_units(model, X, y, weights, trend)

    def in_units(
        self,
        model: Any,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        trend: Trend | None,
    ) -> Any:
        """`model` has learnt the `residual` of these rows."""
        plain = self.undone(model, trend)
        if self.shift is None or self.error == "log":
            return plain
        rows = np.flatnonzero(has_label(y))
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS_FOR_A_FACTOR]
        weights = None if weights is None else weights[rows]
        return replace(plain, factor=self._factor(y[rows], plain.predict(X[rows]), weights))

    def undone(self, model: Any, trend: Trend | None) -> Any:
        """A model of the `residual` as one of the targets, with no correction for bias."""
        if self.shift is None and trend is None:
            return model
        return RescaledModel(model, self, np.ones(1), trend)

    def constant(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The best one prediction for these labelled rows."""
        y = y.reshape(len(y), -1)
        if self.error == "log":
            return np.expm1(np.average(np.log1p(y), axis=0, weights=weights))
        return self._factor(y, np.ones_like(y), weights)

    def _factor(self, y: np.ndarray, fitted: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The multiple of `fitted` with the least error. A mean of logs is not the log of one."""
        y = y.reshape(fitted.shape)
        shares = (np.ones(len(y)) if weights is None else weights)[:, None] * np.ones_like(y)
        if self.error == "percentage":
            shares *= fitted / y
            return np.quantile(y / fitted, 0.5, axis=0, weights=shares, method="inverted_cdf")
        shares *= fitted if self.error == "poisson" else 1
        return np.average(y / fitted, axis=0, weights=shares)


@dataclass(frozen=True, eq=False)
class RescaledModel:
    """A model of logarithms, or of what a trend leaves. Its fields are a stored format."""

    model: Any
    scale: TargetScale
    factor: np.ndarray
    trend: Trend | None = None

    def predict(self, X: np.ndarray | CheckedRows) -> np.ndarray:
        line: np.ndarray | float = 0.0
        if self.trend:
            values = X.values if isinstance(X, CheckedRows) else X
            line, values = self.trend.at(values), self.trend.within_span(values)
            X = CheckedRows(values) if isinstance(X, CheckedRows) else values
        learnt = np.asarray(self.model.predict(X), np.float64).reshape(len(X), -1) + line
        return self.factor * self.scale.restored(learnt)


def domain_problem(scorer: str, y: np.ndarray) -> str | None:
    """What the metric needs of targets, if these lack it."""
    error, least = _ERRORS.get(scorer), np.nanmin(y)
    if error == "percentage" and (y == 0).any():
        return "it divides by the target, which is 0 in some rows"
    needs = {
        "log": ("above -1", least > -1),
        "poisson": ("from 0 up", least >= 0),
        "gamma": ("above 0", least > 0),
    }
    words, holds = needs.get(str(error), ("", True))
    return None if holds else f"it needs targets {words}, and one is {least:g}"


def choose_scale(scorer: str, y: np.ndarray, may_take_logs: bool) -> TargetScale:
    """`y` holds the training targets, which are in the metric's domain."""
    error = _ERRORS.get(scorer)
    y = y[has_label(y)].reshape(-1, 1 if y.ndim == 1 else y.shape[1])
    if error is None or (error == "percentage" and y.min() <= 0):
        return TargetScale()
    least, most = y.min(axis=0), y.max(axis=0)
    most = np.where(most > 0, most, 1)
    smallest = np.where(y > 0, y, most).min(axis=0)
    typical = np.maximum(y.mean(axis=0), smallest / len(y))
    if error == "log":
        floor, shift = np.minimum(least, 0), np.ones(len(least))
    else:
        # A count that was predicted as almost 0, and is not, would outweigh all other rows.
        floor = np.where(least > 0, least / 2, np.minimum(smallest, typical) / _REACH)
        shift = np.where(least > 0, 0, smallest)
    if not may_take_logs or not (error == "log" or _logs_are_less_skewed(y, shift)):
        return TargetScale(error, floor.tolist())
    floor = np.where(least > 0, np.minimum(floor, least / _REACH), floor)
    ceiling = np.log(_REACH * (most + shift))
    return TargetScale(error, floor.tolist(), shift=shift.tolist(), ceiling=ceiling.tolist())


def _logs_are_less_skewed(y: np.ndarray, shift: np.ndarray) -> bool:
    def skew(values: np.ndarray) -> float:
        centred = values - values.mean(axis=0)
        spread = centred.std(axis=0)
        return float(np.abs(((centred / np.where(spread, spread, 1)) ** 3).mean(axis=0)).sum())

    return skew(np.log(y + shift)) < skew(y)
