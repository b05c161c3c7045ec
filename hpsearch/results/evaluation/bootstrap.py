"""Scores with their intervals, from resampling the rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, stdtrit

from hpsearch.data.rows import Rows
from hpsearch.model.metrics.metric import Metric
from hpsearch.results.summary import Interval
from hpsearch.utils import clock

_RESAMPLES = 1000
_RESAMPLES_OF_A_SLOW_METRIC = 200
_LEAST_RESAMPLES = 40
_MOST_ROWS_A_RESAMPLE = 5_000
_PERIODS = 8


class Bootstrap:
    """Several models on the same resamples. One with several seeds gets their mean score."""

    def __init__(
        self,
        metric: Metric,
        rows: Rows,
        outputs: Mapping[str, Sequence[np.ndarray]],
        deadline: float = math.inf,
    ) -> None:
        self.names = set(outputs)
        self.unit = "row" if rows.groups is None else "group"
        self.units = len(rows) if rows.groups is None else len(np.unique(rows.groups))
        rows, units = _in_blocks(rows)
        self._tail = _tail(units)
        # The score of the next period differs from the long run's, as this period's does.
        self._drift = 1.0 if rows.times is None else math.sqrt(2)
        is_binary = metric.outputs.task == "classification" and metric.outputs.widths == [2]
        self.rarer_rows = int(np.bincount(rows.y, minlength=2).min()) if is_binary else None
        self._sign = 1 if metric.direction == "maximize" else -1
        self._owners = np.array([name for name, seeds in outputs.items() for _ in seeds])
        models = [each for seeds in outputs.values() for each in seeds]
        scores_of = _scorer(metric, rows, models)
        self._values = scores_of(np.arange(len(rows)))
        drawn: list[np.ndarray] = []
        count = _RESAMPLES if metric.is_quick else _RESAMPLES_OF_A_SLOW_METRIC
        for taken in _resamples(rows, count):
            if len(drawn) >= _LEAST_RESAMPLES and clock.now() > deadline:
                break
            drawn.append(scores_of(taken))
        # A smaller resample varies more, by the square root of the sizes' ratio.
        self._errors = (np.array(drawn) - self._values) * math.sqrt(_resampled_share(rows))

    def values(self, name: str) -> np.ndarray:
        """Each seed's score."""
        return self._values[self._owners == name]

    def score(self, name: str) -> Interval:
        errors = self._drift * self._mean_errors(name)
        return _interval(self.values(name).mean(), errors, self._tail)

    def gain(self, name: str, other: str) -> Interval:
        """How much better one is than the other."""
        value = self.values(name).mean() - self.values(other).mean()
        errors = self._mean_errors(name) - self._mean_errors(other)
        return _interval(self._sign * value, self._sign * errors, self._tail)

    def _mean_errors(self, name: str) -> np.ndarray:
        return self._errors[:, self._owners == name].mean(axis=1)


def _scorer(
    metric: Metric, rows: Rows, models: Sequence[np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from some rows' positions to each model's score on them."""

    def from_outputs(taken: np.ndarray) -> np.ndarray:
        truth, weights = rows.y[taken], rows.weights_at(taken)
        try:
            return np.array([metric.of(truth, m.take(taken, axis=0), weights) for m in models])
        except ValueError:  # These rows lack a class that the metric needs.
            return np.full(len(models), math.nan)

    def from_rows(taken: np.ndarray) -> np.ndarray:
        values, weights = table.take(taken, axis=1), rows.weights_at(taken)
        return values.mean(axis=1) if weights is None else values @ weights / weights.sum()

    by_row = [metric.of_each_row(rows.y, outputs) for outputs in models]
    if by_row[0] is None:
        return from_outputs
    table = np.array(by_row)
    return from_rows


def _in_blocks(rows: Rows) -> tuple[Rows, int]:
    """The rows with the groups that are resampled whole, if any, and how many units there are.

    Rows that are close in time err alike, so a few long periods stand in for groups.
    """
    choices = [rows.groups]
    if rows.times is not None:
        cuts = np.quantile(rows.times, np.arange(1, _PERIODS) / _PERIODS)
        choices.append(np.searchsorted(cuts, rows.times))
    # A single group's resamples would all be the same.
    blocks = {len(np.unique(each)): each for each in choices if each is not None and np.ptp(each)}
    units = min(blocks, default=len(rows))
    return replace(rows, groups=blocks.get(units)), units


def _resampled_share(rows: Rows) -> float:
    share = min(_MOST_ROWS_A_RESAMPLE / len(rows), 1.0)
    if rows.groups is None:
        return share
    groups = len(np.unique(rows.groups))
    return max(math.ceil(share * groups), 2) / groups


def _resamples(rows: Rows, count: int) -> Iterator[np.ndarray]:
    """Rows drawn with replacement, or whole groups, whose rows are not independent."""
    rng, share = np.random.default_rng(0), _resampled_share(rows)
    if rows.groups is None:
        for _ in range(count):
            yield rng.integers(len(rows), size=round(share * len(rows)))
        return
    order = np.argsort(rows.groups, kind="stable")
    _, starts, sizes = np.unique(rows.groups[order], return_index=True, return_counts=True)
    for _ in range(count):
        groups = rng.integers(len(sizes), size=round(share * len(sizes)))
        ends = np.cumsum(sizes[groups])
        offsets = np.repeat(starts[groups] + sizes[groups] - ends, sizes[groups])
        yield order[offsets + np.arange(ends[-1])]


def _tail(units: int) -> float:
    """The share of resamples to cut from each end. Cutting 2.5% is too much when units are few.

    This is the expanded percentile interval: as wide as Student's t for a normal mean.
    """
    freedom = max(units - 1, 1)
    return float(ndtr(math.sqrt(units / freedom) * stdtrit(freedom, 0.025)))


def _interval(value: float, errors: np.ndarray, tail: float) -> Interval:
    known = errors[np.isfinite(errors)]
    below, above = np.quantile(known, [tail, 1 - tail]) if len(known) else (math.nan, math.nan)
    low, high = value + min(below, 0), value + max(above, 0)
    return Interval(value=value + 0.0, low=low + 0.0, high=high + 0.0)  # That turns -0.0 into 0.0.
