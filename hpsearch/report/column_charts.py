"""The report's charts of which columns matter, and of what they do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpsearch.report.plots import Plot, Series
from hpsearch.results.summary import ColumnEffect, ColumnImportance
from hpsearch.spec.dimensions import show

_MOST_BARS = 15
_AXIS_KINDS = ("numeric", "date")
Span = tuple[float, float]
"""Where a mark starts and how wide it is, in percent."""


@dataclass(frozen=True)
class BarRow:
    name: str
    text: str
    bar: Span
    whisker: Span | None = None
    is_clear: bool = True


def importance_bars(columns: Sequence[ColumnImportance]) -> list[BarRow]:
    shown = columns[:_MOST_BARS]
    ends = [end for each in shown for end in (each.low, each.high)]
    return [
        BarRow(
            each.name,
            f"{show(each.importance)} ({show(each.low)} to {show(each.high)})",
            _span(0, each.importance, ends),
            _span(each.low, each.high, ends),
            each.low > 0,
        )
        for each in shown
    ]


def level_bars(effect: ColumnEffect) -> list[BarRow]:
    """A bar for each level. Empty for a column whose values lie on an axis."""
    if effect.kind in _AXIS_KINDS:
        return []
    ranked = sorted(zip(effect.means, map(str, effect.values), strict=True), reverse=True)
    return [BarRow(level, show(mean), _span(0, mean, effect.means)) for mean, level in ranked]


def effect_plot(effect: ColumnEffect) -> Plot:
    """A partial dependence plot. Empty for a column of levels."""
    places: list[float] = []
    label = effect.name
    if effect.kind == "numeric":
        places = list(map(float, effect.values))
    elif effect.kind == "date":
        dates = np.array(effect.values, "datetime64[s]")
        first = dates[0].astype("datetime64[D]")
        places, label = ((dates - first) / np.timedelta64(1, "D")).tolist(), f"days since {first}"
    points = list(zip(places, effect.means, strict=False))
    series = [Series("training", points, is_line=True), Series("training", points)]
    return Plot(effect.name, label, effect.output, series)


def _span(one: float, other: float, values: Sequence[float]) -> Span:
    """The span between two values, on an axis that holds `values` and zero."""
    low, high = min(0, *values), max(0, *values)
    scale = 100 / ((high - low) or 1)
    return round(scale * (min(one, other) - low), 1), round(scale * abs(other - one), 1)
