"""Moving a dimension past an edge at which the best values lie, as far as is known to be legal."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any

from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.estimator_trainer import EstimatorTrainer, parameter_defaults
from hpsearch.objectives.supervised.parameters import check_values
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.space import Space
from hpsearch.utils.errors import InputError

_REACHES = 1, 1 / 2, 1 / 4, 1 / 8
"""Shares of the usual move, which are tried in turn."""


def bounds(dimension: Range | Choices) -> tuple[float, float]:
    """The least and the greatest value, of a dimension of numbers."""
    if isinstance(dimension, Choices):
        return min(dimension.values), max(dimension.values)
    return dimension.low, dimension.high


def widened(
    dimension: Range | Choices,
    end: int,
    limits: tuple[float, float] | None,
    is_legal: Callable[[Range | Choices], bool | None] = lambda dimension: True,
) -> Range | Choices | None:
    """The dimension reaching further past its first (0) or last (1) value, if it can."""
    grow: Callable[..., Any] = _more_choices if isinstance(dimension, Choices) else _longer_range
    candidates = (grow(dimension, end, limits, share) for share in _REACHES)
    return next((each for each in candidates if each is not None and is_legal(each)), None)


def is_legal(study: Study, name: str, dimension: Range | Choices) -> bool | None:
    """Whether a study would run with this wider dimension. None is that nothing tells."""
    if not isinstance(study, SupervisedStudy):
        return None
    trainer, space = study.trainer, copy(study.space)
    space.dimensions = space.dimensions | {name: dimension}
    try:
        if study.spec.search.walks_grid:
            space.grid()
        check_values(trainer, space)
    except InputError:
        return False
    if not isinstance(trainer, EstimatorTrainer):  # Its own checks tell.
        return True
    return _suits_estimator(study, name, study.space, dimension)


def _suits_estimator(
    study: SupervisedStudy, name: str, space: Space, dimension: Range | Choices
) -> bool | None:
    """Whether its class's declared constraints allow it or, without any, its default does."""
    (low, high), (was_low, was_high) = bounds(dimension), bounds(space.dimensions[name])
    new = low if low < was_low else high
    if isinstance(new, int) and any(was_high <= size < new for size in _sizes(study)):
        return None
    owner = study.trainer.build(next(each for each in space.examples() if name in each), 0)
    if len(study.metric.outputs.widths) > 1 and name not in owner.get_params():
        owner = getattr(owner, "estimator", owner)
    path, _, key = name.rpartition("__")
    owner = owner.get_params().get(path) if path else owner
    # scikit-learn has no public way to ask.
    declared = getattr(owner, "_parameter_constraints", {}).get(key)
    if isinstance(declared, list):
        intervals = [each for each in declared if hasattr(each, "closed")]
        # One interval must hold the old edge too, as 0.5 and 2 may be a share and a count.
        edge = type(new)(was_low if low < was_low else was_high)
        if intervals:
            return any(all(map(each.is_satisfied_by, (edge, new))) for each in intervals)
    default = parameter_defaults(type(owner)).get(key) if owner is not None else None
    # A default of 0 or -1 often stands for "none", and says nothing of its neighbours.
    if type(default) is type(new) and min(default, was_low) > 0:
        return min(default, was_low) <= new <= max(default, was_high) or None
    return None


def _sizes(study: SupervisedStudy) -> set[int]:
    """A count, as of neighbours or components, may be bounded by any of these, undeclared."""
    trainer = study.trainer
    rows, columns = (min(fold.X.shape[axis] for fold in trainer.folds) for axis in (0, 1))
    return {rows - 1, rows, columns, sum(trainer.metric.outputs.widths) - 1}


def _longer_range(
    dimension: Range, end: int, limits: tuple[float, float] | None, share: float
) -> Range | None:
    low, high = dimension.low, dimension.high
    if dimension.scale == "log":
        factor = (4 if dimension.type == "int" else 10) ** share
        reach = high * factor if end else low / factor
    elif dimension.scale == "near-one":
        reach = 1 - (1 - high) / 4**share if end else 1 - (1 - low) * 4**share
    else:
        span, step = share * (high - low) / 2, dimension.step
        span = step * math.ceil(span / step) if step else span
        reach = high + span if end else low - span
    reach = _within(reach, limits or _likely_limits(low, high, dimension.scale), dimension.type)
    if dimension.step and not end:  # Steps count from `low`, and the old values are to stay.
        steps = math.floor((low - reach) / dimension.step + 1e-6)
        reach = _within(low - steps * dimension.step, (-math.inf, low), dimension.type)
    if (reach <= high) if end else (reach >= low):
        return None
    try:
        return Range.model_validate(dimension.model_dump() | {"high" if end else "low": reach})
    except ValueError:  # As when it takes in the value under `or`.
        return None


def _more_choices(
    dimension: Choices, end: int, limits: tuple[float, float] | None, share: float
) -> Choices | None:
    values = dimension.values
    if dimension.weights or len(values) < 3 or not all(map(is_number, values)):
        return None
    if values not in (sorted(values), sorted(values, reverse=True)):
        return None
    edge, inner = (values[-1], values[-2]) if end else (values[0], values[1])
    is_even = math.isclose(values[1] - values[0], values[-1] - values[-2])
    reach = 2 * edge - inner if is_even or edge * inner <= 0 else edge * edge / inner
    reach = edge + share * (reach - edge)
    kind = "int" if all(isinstance(each, int) for each in values) else "float"
    scale = "linear" if is_even else "log"
    reach = _within(reach, limits or _likely_limits(min(values), max(values), scale), kind)
    if min(values) <= reach <= max(values):
        return None
    return dimension.model_copy(update={"values": [*values, reach] if end else [reach, *values]})


def _likely_limits(low: float, high: float, scale: str) -> tuple[float, float]:
    """A positive parameter is taken to stay positive, and a share to stay a share."""
    floor = -math.inf if low < 0 else 0 if scale == "log" else min(low, 1) / 4
    return floor, 1 if low >= 0 and high <= 1 and scale != "log" else math.inf


def _within(value: float, limits: tuple[float, float], kind: str | None) -> float:
    value = min(max(value, limits[0]), limits[1])
    return math.ceil(value) if kind == "int" else float(f"{value:.6g}")
