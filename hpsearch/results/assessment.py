"""The one look at the test rows: a score with its interval, beside two baselines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, stdtrit

from hpsearch.data.rows import Rows
from hpsearch.objectives.metric import Metric
from hpsearch.results.summary import Baseline, Interval, TestScore

_RESAMPLES = 1000
_RESAMPLES_OF_A_SLOW_METRIC = 200
_MOST_ROWS_A_RESAMPLE = 10_000
_LEAST_FOR_A_VERDICT = 5
"""Rows or groups. Of four, chance alone puts all on one side in one study out of eight."""


def assess(
    metric: Metric,
    rows: Rows,
    tuned: np.ndarray,
    constant: np.ndarray,
    untuned: np.ndarray | None,
    looks: int,
) -> TestScore:
    """The three arrays are outputs for `rows`. All are scored on the same resamples."""
    unit = "row" if rows.groups is None else "group"
    units = len(rows) if rows.groups is None else len(np.unique(rows.groups))
    if units == 1:  # Its resamples would all be the same.
        rows = replace(rows, groups=None)
    tail = _tail(units if units > 1 else len(rows))
    models = [each for each in (tuned, constant, untuned) if each is not None]
    values = np.array(_scores(metric, rows.y, models))
    count = _RESAMPLES if metric.is_quick else _RESAMPLES_OF_A_SLOW_METRIC
    drawn = [
        _scores(metric, rows.y[positions], [each[positions] for each in models])
        for positions in _resamples(rows, count)
    ]
    # A smaller resample varies more, by the square root of the sizes' ratio.
    errors = (np.array(drawn) - values) * math.sqrt(_resampled_share(rows))
    sign = 1 if metric.direction == "maximize" else -1
    baselines = [
        Baseline(
            **dict(_interval(values[i], errors[:, i], tail)),
            gain=_interval(
                sign * (values[0] - values[i]), sign * (errors[:, 0] - errors[:, i]), tail
            ),
        )
        for i in range(1, len(models))
    ]
    over_untuned = baselines[1] if untuned is not None else None
    verdict = _verdict(baselines[0], over_untuned)
    if units < _LEAST_FOR_A_VERDICT:
        verdict = (
            f"The test has only {units} {unit}(s): too few for a verdict, and the intervals are "
            f"too narrow. Raise `data.test`, or add {unit}s."
        )
    return TestScore(
        **dict(_interval(values[0], errors[:, 0], tail)),
        rows=len(rows),
        constant=baselines[0],
        untuned=over_untuned,
        verdict=verdict,
        looks=looks,
    )


def _scores(metric: Metric, truth: np.ndarray, models: Sequence[np.ndarray]) -> list[float]:
    try:
        return [metric.of(truth, outputs) for outputs in models]
    except ValueError:  # These rows lack a class that the metric needs.
        return [math.nan] * len(models)


def _resampled_share(rows: Rows) -> float:
    return min(_MOST_ROWS_A_RESAMPLE / len(rows), 1.0)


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
        groups = rng.integers(len(sizes), size=math.ceil(share * len(sizes)))
        ends = np.cumsum(sizes[groups])
        yield order[
            np.repeat(starts[groups] + sizes[groups] - ends, sizes[groups]) + np.arange(ends[-1])
        ]


def _tail(units: int) -> float:
    """The share of resamples to cut from each end. Cutting 2.5% is too much when units are few.

    This is the expanded percentile interval: as wide as Student's t for a normal mean.
    """
    freedom = max(units - 1, 1)
    return float(ndtr(math.sqrt(units / freedom) * stdtrit(freedom, 0.025)))


def _interval(value: float, errors: np.ndarray, tail: float) -> Interval:
    known = errors[np.isfinite(errors)]
    below, above = np.quantile(known, [tail, 1 - tail]) if len(known) else (math.nan, math.nan)
    return Interval(value=value, low=value + min(below, 0), high=value + max(above, 0))


def _verdict(constant: Baseline, untuned: Baseline | None) -> str:
    if math.isnan(constant.value):
        return "The metric is undefined on these test rows, which lack a class. Use more of them."
    if not constant.gain.low > 0:
        return "The model is not clearly better than a constant prediction."
    if untuned is None:
        return "The model beats a constant prediction."
    if untuned.gain.low > 0:
        return "Tuning helped: the model beats the untuned one by more than the test rows' noise."
    if untuned.gain.high < 0:
        return "Tuning did not help: the untuned model is better on the test rows."
    return "Tuning made no clear difference: the untuned model is within the test rows' noise."
