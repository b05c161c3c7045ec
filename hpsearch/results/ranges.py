"""Moving a dimension past an edge at which the best values lie."""

import math

from hpsearch.spec.dimensions import Choices, Range, is_number


def widened(
    dimension: Range | Choices, end: int, limits: tuple[float, float] | None
) -> Range | Choices | None:
    """The dimension reaching further past its first (0) or last (1) value, if it can."""
    if isinstance(dimension, Choices):
        return _more_choices(dimension, end, limits)
    low, high = dimension.low, dimension.high
    if dimension.scale == "log":
        factor = 4 if dimension.type == "int" else 10
        reach = high * factor if end else low / factor
    elif dimension.scale == "near-one":
        reach = 1 - (1 - high) / 4 if end else 1 - (1 - low) * 4
    else:
        step = dimension.step or (high - low) / 2
        span = step * math.ceil((high - low) / 2 / step)
        reach = high + span if end else low - span
    reach = _within(reach, limits or _likely_limits(low, high, dimension.scale), dimension.type)
    if (reach <= high) if end else (reach >= low):
        return None
    return dimension.model_copy(update={"high" if end else "low": reach})


def _more_choices(
    dimension: Choices, end: int, limits: tuple[float, float] | None
) -> Choices | None:
    values = dimension.values
    if len(values) < 3 or not all(map(is_number, values)):
        return None
    if values not in (sorted(values), sorted(values, reverse=True)):
        return None
    edge, inner = (values[-1], values[-2]) if end else (values[0], values[1])
    is_even = math.isclose(values[1] - values[0], values[-1] - values[-2])
    reach = 2 * edge - inner if is_even or edge * inner <= 0 else edge * edge / inner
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
