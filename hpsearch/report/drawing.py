"""A plot as SVG coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpsearch.report.plots import LONGEST_NAME, Plot, Series
from hpsearch.spec.dimensions import show

WIDTH, HEIGHT = 480, 290
LEFT, RIGHT, TOP, BOTTOM = 64, 466, 10, 246


@dataclass(frozen=True)
class Drawing:
    plot: Plot
    paths: list[tuple[str, str]]
    """SVG paths, each with its CSS classes."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float
    is_log: bool = False

    def place(self, value: float) -> float:
        warp = math.log10 if self.is_log else float
        share = (warp(value) - warp(self.low)) / ((warp(self.high) - warp(self.low)) or math.inf)
        padded = 0.5 if self.low == self.high else 0.03 + 0.94 * share
        return round(self.start + min(max(padded, 0), 1) * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        if self.low == self.high:
            values = [self.low]
        elif self.is_log and self.high > 8 * self.low:
            values = _log_ticks(self.low, self.high)
        else:
            values = _linear_ticks(self.low, self.high, whole)
        return [(self.place(value), show(float(value))) for value in values]


def draw(plot: Plot) -> Drawing | None:
    """The drawing, or None if there is nothing to show."""
    points = [point for series in plot.series for point in series.points]
    if not points:
        return None
    xs = [x for x, _ in points]
    low, high = (-0.5, len(plot.x_names) - 0.5) if plot.x_names else (min(xs), max(xs))
    x = _Axis(low, high, LEFT, RIGHT, plot.x_log)
    low, high = _y_range([y for _, y in points], plot.worse)
    y = _Axis(low, high, BOTTOM, TOP, is_log=plot.worse > 0 and 0 < 8 * low < high)
    named = [(x.place(i), name[:LONGEST_NAME]) for i, name in enumerate(plot.x_names)]
    return Drawing(
        plot,
        [_path(series, x, y) for series in plot.series if series.points],
        named or x.ticks(whole=all(float(each).is_integer() for each in xs)),
        y.ticks(),
    )


def _path(series: Series, x: _Axis, y: _Axis) -> tuple[str, str]:
    places = [f"{x.place(across)} {y.place(up)}" for across, up in series.points]
    if series.is_line and len(places) > 1:
        return f"line {series.role}", "M" + "L".join(places)
    return f"dots {series.role}", "".join(f"M{place}h0" for place in places)


def _y_range(values: Sequence[float], worse: int) -> tuple[float, float]:
    """A few very bad scores must not flatten the rest."""
    low, high = min(values), max(values)
    tenth, ninth = np.quantile(values, [0.1, 0.9]).tolist()
    if worse > 0 and ninth > low:
        high = min(high, ninth + (ninth - low))
    if worse < 0 and tenth < high:
        low = max(low, tenth - (high - tenth))
    return low, high


def _linear_ticks(low: float, high: float, whole: bool) -> list[float]:
    least = max((high - low) / 6, 1 if whole else 1e-300)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    factors = (1,) if high > 1000 * low else (1, 3)
    values = [factor * 10.0**power for power in powers for factor in factors]
    return [value for value in values if low <= value <= high][:: len(powers) // 8 + 1]
