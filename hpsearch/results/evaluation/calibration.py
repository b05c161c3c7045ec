"""Giving a study's model its prediction intervals, and testing them."""

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.model.intervals import REPORTED_LEVEL, calibrate, caveats
from hpsearch.model.tuned import TunedModel, interval_bounds, numeric_targets
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.held_out import HeldOut, dealt
from hpsearch.utils import clock

_MOST_ROWS = 5000
_PARTS = 5


def add_intervals(
    model: TunedModel, study: SupervisedStudy, held: HeldOut, deadline: float
) -> None:
    """A model without a numeric target is left as it is.

    Past `deadline` the widths go by the prediction alone, which takes next to no time.
    """
    if not (places := numeric_targets(model)):
        return
    train, positions = study.dataset.train, held.all_positions
    parts, rng = model.outputs.by_target(held.outputs), np.random.default_rng(0)
    counts = True if train.weights is None else train.weights[positions] > 0
    calibrations = []
    for place in places:
        truth, predicted = _column(train.y[positions], place), parts[place][:, 0].astype(float)
        some = rng.permutation(np.flatnonzero(np.isfinite(truth - predicted) & counts))[:_MOST_ROWS]
        if len(some) < 2:
            return
        # One pixel says little about an image's error.
        is_bare = study.dataset.images or clock.now() > deadline
        typed = (train.X[[]] if is_bare else train.X).iloc[positions[some]]
        groups = None if train.groups is None else train.groups[positions[some]]
        calibrations.append(
            calibrate(typed, predicted[some], truth[some], dealt(len(some), groups, _PARTS))
        )
        if (floor := model.outputs.scale.floor) is not None:
            # A target may lie below any prediction, as a count of 0 does.
            calibrations[-1]["floor"] = float(min(floor[place], np.nanmin(_column(train.y, place))))
    fewest = min(len(each["scores"]) for each in calibrations)
    units = None if train.groups is None else len(np.unique(train.groups[positions]))
    model.intervals_ = calibrations
    model.interval_caveats_ = caveats(fewest, units, train.times is not None, held.share < 1)


def coverage(model: TunedModel, rows: Rows, outputs: np.ndarray) -> float | None:
    """The share of the rows' numeric targets that lie inside their intervals."""
    if not hasattr(model, "intervals_"):
        return None
    low, high = interval_bounds(model, rows.X, outputs, REPORTED_LEVEL)[0].transpose(2, 0, 1)
    truth = _column(rows.y, numeric_targets(model))
    known = ~np.isnan(truth)
    return float(((low <= truth) & (truth <= high))[known].mean()) if known.any() else None


def _column(y: np.ndarray, places: int | list[int]) -> np.ndarray:
    return y.reshape(len(y), -1)[:, places]
