"""A plot as SVG coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hpsearch.report.plots import Plot, Series
from hpsearch.spec.dimensions import digits_for, show

WIDTH, HEIGHT = 480, 290
LEFT, RIGHT, TOP, BOTTOM = 64, 466, 10, 246
_LETTER, _GAP, _TITLED = 10, 8, 28
"""The width of a letter at a phone's font size, the room between labels, and for a title."""
_LEAST_LETTERS, _MOST_LETTERS = 5, 200
Tick = tuple[float, str]


@dataclass(frozen=True)
class Drawing:
    plot: Plot
    paths: list[tuple[str, str]]
    """SVG paths, each with its CSS classes."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    left: int
    """Where the plot begins, to the right of its labels."""
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Axis:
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

    def ticks(self, whole: bool = False) -> list[Tick]:
        if self.low == self.high:
            values = [self.low]
        elif self.is_log and self.high > 8 * self.low:
            values = _log_ticks(self.low, self.high)
        else:
            values = _linear_ticks(self.low, self.high, whole)
        digits = digits_for(values := list(map(float, values)))
        texts = {show(value, digits): self.place(value) for value in values}
        return [(place, text) for text, place in texts.items()]


def draw(plot: Plot) -> Drawing | None:
    """The drawing, or None if there is nothing to show."""
    points = [point for series in plot.series for point in series.points]
    if not points:
        return None
    y = score_axis([y for _, y in points], plot.worse, BOTTOM, TOP)
    y_ticks = y.ticks()
    widest = max((len(text) for _, text in y_ticks), default=0)
    left = max(LEFT, _LETTER * widest + (_TITLED if plot.x_label else _GAP))
    xs = [x for x, _ in points]
    low, high = (-0.5, len(plot.x_names) - 0.5) if plot.x_names else (min(xs), max(xs))
    x = Axis(low, high, left, RIGHT, plot.x_log)
    if plot.x_names:
        letters = max(int(((RIGHT - left) / len(plot.x_names) - _GAP) / _LETTER), _LEAST_LETTERS)
        x_ticks = [(x.place(i), name) for i, name in enumerate(shortened(plot.x_names, letters))]
    else:
        x_ticks = x.ticks(whole=all(float(each).is_integer() for each in xs))
    return Drawing(
        plot,
        [_path(series, x, y) for series in plot.series if series.points],
        _apart(x_ticks),
        y_ticks,
        left,
        shortened([plot.x_label], (RIGHT - left) // _LETTER)[0],
        shortened([plot.y_label], (BOTTOM - TOP) // _LETTER)[0],
    )


def score_axis(values: Sequence[float], worse: int, start: float, end: float) -> Axis:
    low, high = _y_range(values, worse)
    return Axis(low, high, start, end, is_log=worse > 0 and 0 < 8 * low < high)


def shortened(names: Sequence[str], letters: int) -> list[str]:
    """The names, each cut down to the same part: the one that best tells them apart."""

    def part(name: str, start: int) -> str:
        if len(name) <= letters:
            return name
        if start < 0:
            return f"{name[: letters // 2]}…{name[len(name) - (letters - 1) // 2 :]}"
        if start + letters > len(name):
            return f"…{name[1 - letters :]}"
        return f"…{name[start : start + letters - 2]}…"

    starts = range(-1, min(max(map(len, names), default=0), _MOST_LETTERS))
    cuts = ([part(name, start) for name in names] for start in starts)
    return max(cuts, key=lambda cut: len(set(cut)))


def _apart(ticks: list[Tick]) -> list[Tick]:
    """Every nth label, such that none overlaps the next or leaves the frame."""
    spans = [(place, _LETTER * len(text) / 2, text) for place, text in ticks]
    spans = [(min(max(place, half), WIDTH - half), half, text) for place, half, text in spans]
    for every in range(1, len(spans) + 1):
        if all(a + i + _GAP <= b - j for (a, i, _), (b, j, _) in pairwise(spans[::every])):
            return [(place, text) for place, _, text in spans[::every]]
    return []


def _path(series: Series, x: Axis, y: Axis) -> tuple[str, str]:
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
