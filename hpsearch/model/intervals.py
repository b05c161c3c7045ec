"""Prediction intervals: conformal, from out-of-fold residuals divided by their expected size.

That size, the spread, is a sparse log-linear model. Each of its terms names a typed column, or None
for the prediction itself. It is either a `level` (None is a missing value), or a piecewise-linear
bin that rises from 0 to 1 between the two values of `ramp`.

A calibration is a stored format. It holds the `terms` of one target's spread, its sorted `scores`,
the columns that had missing values (`gaps`) and, where the metric bounds the target, its `floor`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.hashing import are_common, hashed
from hpsearch.data.columns.typed import Typed, TypedColumns
from hpsearch.data.io.cells import quote_some

Calibration = dict[str, Any]

REPORTED_LEVEL = 0.9
_ENOUGH_ROWS, _ENOUGH_GROUPS = 200, 30
Term = dict[str, Any]

_KNOTS = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
_LEVELS = 12
_LEAST_ROWS_A_TERM = 10
_MOST_TERMS = 500
_ROUNDS, _RATE = 60, 0.5
_LARGEST_SURPRISE = 5.0
"""A residual counts as no more than so many times its expected size."""
_LARGEST_STEP = 0.5
_SMALLEST_SPREAD = 0.02
"""The least share of the mean size. Rows without any error would drive theirs to zero."""


def calibrate(
    typed: pd.DataFrame, predicted: np.ndarray, truth: np.ndarray, parts: np.ndarray
) -> Calibration:
    """A calibration in which no row's score uses a spread fitted to its own one of `parts`."""
    residuals = truth - predicted
    terms, unseen = fit_spread(typed, predicted, np.abs(residuals), parts)
    missing = TypedColumns.of(typed).with_missing()
    return {"terms": terms, "scores": np.sort(residuals / unseen), "gaps": missing}


def bounds(
    calibration: Calibration, typed: Typed, predicted: np.ndarray, level: float
) -> np.ndarray:
    """A row of (low, high) for each prediction."""
    widths = spread(calibration["terms"], TypedColumns.of(typed), predicted)
    ends = predicted[:, None] + widths[:, None] * _score_range(calibration["scores"], level)
    return np.maximum(ends, np.minimum(calibration.get("floor", -math.inf), predicted)[:, None])


def _score_range(scores: np.ndarray, level: float) -> np.ndarray:
    """The two scores between which a new one falls, with probability `level`.

    It is as likely to fall in any one of the gaps between the sorted scores. The middle gaps are
    taken or, if those would leave the prediction out, the nearest that do not.
    """
    last = len(scores) - 1
    gaps = min(math.ceil(level * (len(scores) + 1)), last)
    zero = int(np.searchsorted(scores, 0))
    first = min(max((last - gaps) // 2, zero - gaps), max(zero - 1, 0), last - gaps)
    return np.array([min(scores[first], 0), max(scores[first + gaps], 0)])


def level_warning(calibration: Calibration, level: float) -> str | None:
    count = len(calibration["scores"])
    if level <= (most := (count - 1) / (count + 1)):
        return None
    return (
        f"The intervals rest on {count:,} rows, too few for a level of {level:g}. They are the "
        f"widest that those rows support, and cover about {most:.2%}."
    )


def missing_warning(calibration: Calibration, typed: Typed) -> str | None:
    missing = TypedColumns.of(typed).with_missing()
    if not (new := [name for name in missing if name not in calibration["gaps"]]):
        return None
    return (
        f"Some rows have missing values in {quote_some(new)}, and the rows that the intervals "
        "rest on had none. Those rows' intervals may be far too narrow."
    )


def caveats(count: int, groups: int | None, is_ordered: bool, is_sampled: bool) -> list[str]:
    """What weakens intervals that rest on `count` rows, in so many groups."""
    found = []
    if count < _ENOUGH_ROWS:
        error = 2 * math.sqrt(REPORTED_LEVEL * (1 - REPORTED_LEVEL) / count)
        found.append(
            f"The prediction intervals rest on only {count} rows, so a {REPORTED_LEVEL:.0%} "
            f"interval's true coverage may be off by {100 * error:.0f} points."
        )
    if groups is not None:
        few = f" They rest on only {groups} group(s)." if groups < _ENOUGH_GROUPS else ""
        found.append(
            "The prediction intervals hold on average over new groups. One group's rows may "
            f"mostly fall outside.{few}"
        )
    if is_ordered:
        found.append(
            "The prediction intervals assume that later errors are like the validation rows'. "
            "They cover less as the data drifts."
        )
    if is_sampled:
        found.append(
            "The prediction intervals come from models of a sample of the rows, so they may be "
            "wider than they need be."
        )
    return found


def spread(terms: Sequence[Term], typed: TypedColumns, predicted: np.ndarray) -> np.ndarray:
    """Each row's expected error, as a multiple of the mean one."""
    total = np.zeros(len(predicted))
    for term in terms:
        total += term["weight"] * (_values(term, typed, predicted) - term["mean"])
    return _from_log(total)


def fit_spread(
    typed: pd.DataFrame, predicted: np.ndarray, sizes: np.ndarray, parts: np.ndarray
) -> tuple[list[Term], np.ndarray]:
    """The terms, and each row's spread by a model that was fitted without the row's part.

    The terms are the mean of those models.
    """
    terms = _candidates(typed, predicted)
    if not (terms and parts.any() and sizes.any()):
        return [], np.ones(len(sizes))
    columns = TypedColumns.of(typed)
    table = np.array([_values(term, columns, predicted) for term in terms], np.float32)
    means = table.mean(axis=1)
    table -= means[:, None]
    weights = _stagewise(table, sizes / sizes.mean(), parts != np.unique(parts)[:, None])
    unseen = _from_log((weights @ table)[parts, np.arange(len(parts))])
    fitted = [
        term | {"weight": float(weight), "mean": float(mean)}
        for term, weight, mean in zip(terms, weights.mean(axis=0), means, strict=True)
        if weight
    ]
    return fitted, unseen


def _stagewise(table: np.ndarray, sizes: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """Forward stagewise gamma regression: a row of weights for each row of masks in `learnt`."""
    counts, models = learnt.sum(axis=1, keepdims=True), np.arange(len(learnt))
    masks = learnt.astype(np.float32)
    squares = masks @ np.square(table).T - np.square(masks @ table.T) / counts
    squares[squares < 1e-3 * squares.max()] = np.inf
    weights, logs = np.zeros(squares.shape), np.zeros(learnt.shape)
    # Noise alone seldom gives any of the terms so high a z-score.
    entry = math.sqrt(2 * math.log(len(table))) + 0.5
    for _ in range(_ROUNDS):
        ratios = masks * sizes / _from_log(logs)
        ratios /= ratios.sum(axis=1, keepdims=True) / counts + 1e-12
        surprise = np.minimum(ratios, _LARGEST_SURPRISE)
        surprise = masks * (surprise - surprise.sum(axis=1, keepdims=True) / counts)
        slopes = surprise.astype(np.float32) @ table.T
        variance = np.square(surprise).sum(axis=1, keepdims=True) / counts + 1e-12
        z = np.abs(slopes) / np.sqrt(squares * variance)
        z[z < np.where(weights == 0, entry, 0.5)] = 0
        if not z.any():
            break
        best = z.argmax(axis=1)
        steps = _RATE * (slopes / squares)[models, best] * z.any(axis=1)
        steps = np.clip(steps, -_LARGEST_STEP, _LARGEST_STEP)
        weights[models, best] += steps
        logs += steps[:, None] * table[best]
    return weights


def _from_log(logs: np.ndarray) -> np.ndarray:
    return (np.exp(logs) + _SMALLEST_SPREAD) / (1 + _SMALLEST_SPREAD)


def _candidates(typed: pd.DataFrame, predicted: np.ndarray) -> list[Term]:
    """Each column's terms, the broadest first. A wide table has room only for those."""
    terms, room = _bins(None, predicted), max(_MOST_TERMS // max(typed.shape[1], 1), 1)
    for name in typed.columns[:: math.ceil(typed.shape[1] / _MOST_TERMS) or 1]:
        column = typed[name]
        if column.dtype.kind in "fM":
            own = _bins(name, _numbers(column.to_numpy()))
        else:
            counts = column.value_counts()
            top = zip(counts.iloc[:_LEVELS].items(), are_common(counts), strict=False)
            own = [
                {"column": name, "level": str(level) if is_common else hashed(str(level))}
                for (level, rows), is_common in top
                if rows >= _LEAST_ROWS_A_TERM
            ]
        if column.isna().sum() >= _LEAST_ROWS_A_TERM:
            own.insert(1, {"column": name, "level": None})
        terms += own[:room]
    return terms


def _bins(name: str | None, values: np.ndarray) -> list[Term]:
    known = values[np.isfinite(values)]
    if len(known) < 2 * _LEAST_ROWS_A_TERM:
        return []
    knots = np.quantile(known, _KNOTS).tolist()
    spans = [(knots[0], knots[-1]), *pairwise(knots[::3]), *pairwise(knots)]
    return [{"column": name, "ramp": [a, b]} for a, b in dict.fromkeys(spans) if a < b]


def _values(term: Term, typed: TypedColumns, predicted: np.ndarray) -> np.ndarray:
    if "level" in term:
        return typed.holds(term["column"], term["level"]).astype(float)
    numbers = predicted if term["column"] is None else _numbers(typed.values(term["column"]))
    rise = np.interp(numbers, term["ramp"], [0, 1])
    return np.where(np.isnan(rise), 0.5, rise)


def _numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
    return values.astype(np.float64, copy=False)
