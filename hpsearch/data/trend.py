"""A linear trend in time, which is taken out of numeric targets before a model learns them.

Neither a network nor a tree extrapolates, so the trend is what carries a prediction past the last
training row. It reads the last input, where an encoder with a `time` puts the time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.layout import InputLayout
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.data.target import has_label

_MOST_CELLS, _ROWS = 2_000_000, (1000, 20_000)
_MOST_INPUTS = 100
_PENALTY = 0.01
"""The ridge penalty on the other inputs. Time has none, so it gets what it shares with them."""
_PERIODS, _MOST_PARTS, _FEWEST_TIMES = 8, 8, 4
_FALSE_BENDS, _FALSE_SLOPES = 1e-3, 1e-4
"""The levels of the two F tests."""
_CUTS, _FEWEST_ROWS, _RECENT_SHARE = (0.4, 0.55, 0.7, 0.85), 20, 0.1
_LEAST_GAIN, _LEAST_SHARE_OF_FOLDS = 0.1, 0.75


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

    def refitted(
        self, layout: InputLayout, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> "Trend":
        """The same targets' trends, in other rows of the same encoding."""
        return _fitted(list(map(bool, self.slopes)), layout, X, y, weights)


class _Line(NamedTuple):
    weights: np.ndarray
    slope: float
    inflation: float
    """The factor by which inputs that move with time raise the slope's variance."""


def fit_trend(
    encoder: TableEncoder, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> Trend | None:
    """The trend in encoded training rows, if the encoder has a time."""
    return None if encoder.time is None else _fitted(encoder.trends, encoder.layout, X, y, weights)


def _fitted(
    trends: Sequence[bool],
    layout: InputLayout,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
) -> Trend:
    """The other inputs are fitted along with the trend, as their effects would blur its slope."""
    rows = _sample(y, X.shape[1])
    plain = X[rows][:, ~layout.is_detail]
    shares = np.ones(len(rows)) if weights is None else weights[rows]
    slopes = [
        _regression(plain[:, :-1], plain[:, -1], target, shares).slope if has_trend else 0.0
        for target, has_trend in zip(y[rows].reshape(len(rows), -1).T, trends, strict=True)
    ]
    return Trend(slopes, float(X[:, -1].min()), float(X[:, -1].max()))


def find_trends(rows: Rows, schema: Schema, time: str) -> list[bool]:
    """Whether each target has a trend in the column `time` that is likely to go on.

    A ridge regression stands in for the model. `rows` have that column, even if `schema` has not.
    """
    rows = rows.take(_sample(rows.y, len(schema.kinds)))
    kinds = {name: kind for name, kind in schema.kinds.items() if name not in schema.text}
    quick = replace(schema, kinds=kinds, many_levels=[], named_levels=[])
    encoded = TableEncoder(quick, time=time).fit_transform(rows.X)
    X, times = encoded[:, :-1], encoded[:, -1]
    shares = np.ones(len(rows)) if rows.weights is None else rows.weights
    return [
        _is_straight(X, times, y, shares) or _keeps_paying(X, times, y, shares)
        for y in rows.y.reshape(len(rows), -1).T
    ]


def _is_straight(X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray) -> bool:
    """Whether the slope is clear, and no period strays from the line: a test for lack of fit.

    The noise is that between parts of a period, since neighbouring rows often err together.
    """
    from scipy.special import fdtri

    parts = min(len(y) // _PERIODS, _MOST_PARTS)
    if parts < 2 or len(np.unique(times)) < _FEWEST_TIMES:
        return False
    line = _regression(X, times, y, shares)
    left = y - X @ line.weights - line.slope * times
    pieces = np.array_split(np.argsort(times, kind="stable"), _PERIODS * parts)
    means = np.reshape([np.average(left[p], weights=shares[p]) for p in pieces], (_PERIODS, parts))
    noise, freedom = means.var(axis=1, ddof=1).mean(), means.size - _PERIODS
    bend = parts * means.mean(axis=1).var(ddof=2)
    rise = means.size * line.slope**2 * times.var() / line.inflation
    is_bent = bend > fdtri(_PERIODS - 2, freedom, 1 - _FALSE_BENDS) * noise
    return bool(rise > fdtri(1, freedom, 1 - _FALSE_SLOPES) * noise and not is_bent)


def _keeps_paying(X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray) -> bool:
    """Whether a line helps in most later periods, and in the last, since a trend may have ended."""
    gains = [line < (1 - _LEAST_GAIN) * flat for flat, line in _errors(X, times, y, shares)]
    return len(gains) > 1 and gains[-1] and sum(gains) >= _LEAST_SHARE_OF_FOLDS * len(gains)


def _errors(
    X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> Iterator[tuple[float, float]]:
    """The squared errors without the trend and with it, on each of some folds in order of time."""
    for start, end in pairwise([*np.quantile(times, _CUTS), np.inf]):
        train, held = times < start, (times >= start) & (times < end)
        if train.sum() < _FEWEST_ROWS or not held.any():
            continue
        recent = train & (times >= np.quantile(times[train], 1 - _RECENT_SHARE))
        # The models that this stands for extrapolate in no input, but may keep the recent level.
        inputs, errors = X.clip(X[train].min(axis=0), X[train].max(axis=0)), []
        for time in (np.zeros(len(y)), times):
            line = _regression(inputs[train], time[train], y[train], shares[train])
            left = y - inputs @ line.weights - line.slope * time
            levels = [np.average(left[rows], weights=shares[rows]) for rows in (train, recent)]
            squares = (left[held, None] - levels) ** 2
            errors.append(float(np.average(squares, axis=0, weights=shares[held]).min()))
        yield errors[0], errors[1]


def _regression(X: np.ndarray, times: np.ndarray, y: np.ndarray, shares: np.ndarray) -> _Line:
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
    gram = (columns[:, used].T * shares) @ columns[:, used]
    inverse, weights = np.linalg.inv(gram + np.diag(penalties)), np.zeros(len(spread))
    weights[used] = inverse @ moments[used] / spread[used]
    return _Line(weights[:-1], float(weights[-1]), float(inverse[-1] @ gram @ inverse[-1]))


def _sample(y: np.ndarray, width: int) -> np.ndarray:
    """The positions of enough labelled rows."""
    count = int(np.clip(_MOST_CELLS // max(width, 1), *_ROWS))
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(has_label(y)))[:count])
