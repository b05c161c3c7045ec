"""A linear trend in time, which is taken out of numeric targets before a model learns them.

Neither a network nor a tree extrapolates, so the trend is what carries a prediction past the last
training row. It reads the last input, where an encoder with a `time` puts the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.data.target import has_label

_MOST_CELLS, _ROWS = 2_000_000, (1000, 20_000)
_MOST_INPUTS = 100
_PENALTY = 0.01
"""The ridge penalty on the other inputs. Time has none, so it gets what it shares with them."""
_CUTS = (0.4, 0.55, 0.7, 0.85)
_LEAST_ROWS = 20
_RECENT_SHARE, _NEAR = 0.1, 1.06
_LEAST_GAIN, _LEAST_GAIN_OFF_THE_LINE = 0.02, 0.1
"""Shares of the squared error. The second is for a target that also wanders, and so misleads."""


@dataclass(frozen=True)
class Trend:
    """Each target's slope, and the span of time that was learnt. Its fields are a stored format."""

    slopes: list[float]
    first: float
    last: float

    def at(self, X: np.ndarray) -> np.ndarray:
        """The trend at these encoded rows, with a column for each target."""
        return X[:, -1:] * np.array(self.slopes)

    def within_span(self, X: np.ndarray) -> np.ndarray:
        """The rows with their times clipped, so that only the trend extrapolates."""
        X = X.copy()
        X[:, -1] = X[:, -1].clip(self.first, self.last)
        return X


def fit_trend(
    encoder: TableEncoder, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> Trend | None:
    """The trend in encoded training rows, if the encoder has a time.

    The other inputs are fitted along with it, since their effects would blur the slope.
    """
    if encoder.time is None:
        return None
    rows = _sample(y, X.shape[1])
    plain = X[rows][:, ~encoder.layout.is_detail]
    shares = np.ones(len(rows)) if weights is None else weights[rows]
    slopes = [
        _regression(plain[:, :-1], plain[:, -1], target, shares)[1] if has_trend else 0.0
        for target, has_trend in zip(y[rows].reshape(len(rows), -1).T, encoder.trends, strict=True)
    ]
    return Trend(slopes, float(X[:, -1].min()), float(X[:, -1].max()))


def find_trends(rows: Rows, schema: Schema, time: str) -> list[bool]:
    """Whether a trend in the column `time` pays on later rows, for each target.

    A ridge regression stands in for the model, on four folds in order of time. `rows` have that
    column, whether or not `schema` does.
    """
    rows = rows.take(_sample(rows.y, len(schema.kinds)))
    kinds = {name: kind for name, kind in schema.kinds.items() if name not in schema.text}
    quick = replace(schema, kinds=kinds, many_levels=[], named_levels=[])
    X = TableEncoder(quick, time=time).fit_transform(rows.X)
    shares = np.ones(len(rows)) if rows.weights is None else rows.weights
    targets = rows.y.reshape(len(rows), -1).T
    return [_pays(np.array([*_errors(X[:, :-1], X[:, -1], y, shares)])) for y in targets]


def _pays(errors: np.ndarray) -> bool:
    if len(errors) < 2 or not errors[:, :2].all():
        return False
    without, level, line, line_and_level = errors.T
    # The latest fold has a say of its own, since a trend may have ended.
    is_straight = line.sum() < _NEAR * level.sum() and line[-1] < _NEAR**2 * level[-1]
    is_steady = (line_and_level < (1 - _LEAST_GAIN_OFF_THE_LINE) * level).all()
    best = line if is_straight else line_and_level
    return bool((is_straight or is_steady) and np.median(best / without) < 1 - _LEAST_GAIN)


def _errors(
    X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> Iterator[list[float]]:
    """Each fold's squared errors without the trend and with it, each also at the recent level."""
    for start, end in pairwise([*np.quantile(times, _CUTS), np.inf]):
        train, held = times < start, (times >= start) & (times < end)
        if train.sum() < _LEAST_ROWS or not held.any():
            continue
        recent = train & (times >= np.quantile(times[train], 1 - _RECENT_SHARE))
        # The models that this stands for do not extrapolate in any input.
        inputs, errors = X.clip(X[train].min(axis=0), X[train].max(axis=0)), []
        for time in (np.zeros(len(y)), times):
            weights, slope = _regression(inputs[train], time[train], y[train], shares[train])
            left = y - inputs @ weights - slope * time
            for rows in (train, recent):
                level = np.average(left[rows], weights=shares[rows])
                errors.append(float(np.average((left[held] - level) ** 2, weights=shares[held])))
        yield errors


def _regression(
    X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, float]:
    """The coefficients of the inputs, and that of time."""
    shares = shares / shares.sum()
    columns = np.column_stack([X, times]).astype(float)
    missing = np.isnan(columns)
    columns[missing] = 0
    columns -= shares @ columns / np.maximum(shares @ ~missing, 1e-12)
    columns[missing] = 0
    spread = np.sqrt(shares @ columns**2)
    spread[np.ptp(columns, axis=0) == 0] = np.inf
    columns /= spread
    moments = (shares * (y - shares @ y)) @ columns
    used = np.append(np.argsort(-np.abs(moments[:-1]), kind="stable")[:_MOST_INPUTS], -1)
    penalties = np.append(np.full(len(used) - 1, _PENALTY), 1e-9)
    gram = (columns[:, used].T * shares) @ columns[:, used] + np.diag(penalties)
    weights = np.zeros(len(spread))
    weights[used] = np.linalg.solve(gram, moments[used]) / spread[used]
    return weights[:-1], float(weights[-1])


def _sample(y: np.ndarray, width: int) -> np.ndarray:
    """The positions of enough labelled rows."""
    count = int(np.clip(_MOST_CELLS // max(width, 1), *_ROWS))
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(has_label(y)))[:count])
