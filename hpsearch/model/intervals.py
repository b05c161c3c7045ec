"""Prediction intervals: conformal, from out-of-fold residuals divided by their expected size.

A calibration is a stored format. It holds the `terms` of one target's spread, its sorted `scores`,
the columns that had `gaps` and, where the metric bounds the target, the `floor` of its intervals.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.typed import Typed, TypedColumns
from hpsearch.data.io.cells import quote_some
from hpsearch.model.spread import fit_spread, spread
from hpsearch.utils.errors import InputError

Calibration = dict[str, Any]

REPORTED_LEVEL = 0.9
_ENOUGH_ROWS, _ENOUGH_GROUPS = 200, 30


def calibrate(
    typed: pd.DataFrame, predicted: np.ndarray, truth: np.ndarray, parts: np.ndarray
) -> Calibration:
    """No row's score uses a spread that was fitted to its own one of `parts`."""
    residuals = truth - predicted
    terms, unseen = fit_spread(typed, predicted, np.abs(residuals), parts)
    gaps = TypedColumns.of(typed).with_gaps()
    return {"terms": terms, "scores": np.sort(residuals / unseen), "gaps": gaps}


def bounds(
    calibration: Calibration, typed: Typed, predicted: np.ndarray, level: float
) -> np.ndarray:
    """A row of (low, high) for each prediction."""
    widths = spread(calibration["terms"], TypedColumns.of(typed), predicted)
    ends = predicted[:, None] + widths[:, None] * _score_range(calibration["scores"], level)
    return np.maximum(ends, np.minimum(calibration.get("floor", -math.inf), predicted)[:, None])


def _score_range(scores: np.ndarray, level: float) -> np.ndarray:
    """A new score is as likely to fall in any one of the gaps that the sorted scores leave.

    The gaps are the middle ones or, if those would leave the prediction out, the nearest that do
    not.
    """
    last = len(scores) - 1
    gaps = min(math.ceil(level * (len(scores) + 1)), last)
    zero = int(np.searchsorted(scores, 0))
    first = min(max((last - gaps) // 2, zero - gaps), max(zero - 1, 0), last - gaps)
    return np.array([min(scores[first], 0), max(scores[first + gaps], 0)])


def check_level(level: Any) -> None:
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise InputError(f"an interval's level lies between 0 and 1, such as 0.9, not {level!r}.")


def level_warning(calibration: Calibration, level: float) -> str | None:
    count = len(calibration["scores"])
    if level <= (most := (count - 1) / (count + 1)):
        return None
    return (
        f"The intervals rest on {count:,} rows, too few for a level of {level:g}. They are the "
        f"widest that those rows support, and cover about {most:.2%}."
    )


def gap_warning(calibration: Calibration, typed: Typed) -> str | None:
    gaps = TypedColumns.of(typed).with_gaps()
    if not (new := [name for name in gaps if name not in calibration["gaps"]]):
        return None
    return (
        f"Some rows have gaps in {quote_some(new)}, and the rows that the intervals rest on had "
        "none. Those rows' intervals may be far too narrow."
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
