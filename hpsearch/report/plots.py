"""What the report's charts show, apart from how they are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from hpsearch.results.summary import ColumnEffect, ColumnImportance, Decision, Diagnostics
from hpsearch.spec.dimensions import Choices, Range, is_number, show
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial, in_play

Points = Sequence[tuple[float, float]]
_MOST_CURVES = 200
_MOST_POINTS_A_CURVE, _MOST_POINTS_ALONE = 60, 400
_ROLES = {"validation": "training", "test": "winner"}
_LEGEND = {
    "pruned": "pruned",
    "paused": "paused",
    "breach": "breaks a constraint",
    "complete": "complete",
    "running": "running",
    "winner": "winner",
}
"""The roles of trials, in the order of drawing."""
_MOST_BARS = 15
_AXIS_KINDS = ("numeric", "date")
Span = tuple[float, float]
"""Where a mark starts and how wide it is, in percent."""


@dataclass(frozen=True)
class Series:
    role: str
    """The style: a trial's role, such as `pruned` or `winner`, or else `training` or `guide`."""
    points: Points
    is_line: bool = False


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    legend: dict[str, str] = field(default_factory=dict)
    """Role -> its name."""
    x_log: bool = False
    x_names: Sequence[str] = ()
    """The names of choices, which stand at 0, 1, 2 and so on."""
    worse: int = 0
    """1 or -1: the direction in which outlying values may be held at the chart's edge."""


@dataclass(frozen=True)
class SearchPlots:
    trials: Sequence[Trial]
    winner: int | None
    objectives: Objectives
    step: str
    """What a trial's steps are: epochs, folds or a program's steps."""
    is_final: bool = True
    """Whether the winner is more than the best so far."""

    def history(self) -> Plot:
        complete = sorted(self.objectives.ranked(self.trials), key=lambda trial: trial.number)
        better = min if self.objectives.direction == "minimize" else max
        values = accumulate((trial.value or 0.0 for trial in complete), better)
        best = [(trial.number, value) for trial, value in zip(complete, values, strict=True)]
        series = [Series("guide", best, is_line=True), *self._dots(lambda trial: trial.number)]
        legend = self._legend(series) | {"guide": "best so far"}
        return self._plot("Search history", "trial", series, legend=legend)

    def curves(self) -> Plot:
        every = len(self.trials) // _MOST_CURVES + 1
        shown = [t for i, t in enumerate(self.trials) if i % every == 0 or t.number == self.winner]
        series = [
            Series(role, _thinned(trial.curve), is_line=True)
            for role in _LEGEND
            for trial in shown
            if self.role(trial) == role and trial.curve
        ]
        return self._plot("Learning curves", self.step, series, legend=self._legend(series))

    def against(self, name: str, title: str, dimension: Range | Choices) -> Plot:
        if isinstance(dimension, Choices):

            def place(trial: Trial) -> float | None:
                found = dimension.position(trial.params[name]) if name in trial.params else None
                # A fixed jitter keeps the trials of one choice apart.
                return None if found is None else found + (trial.number * 0.618 % 1 - 0.5) * 0.4

            names = list(map(show, dimension.values))
            return self._plot(title, "", self._dots(place), x_names=names)
        is_log = dimension.scale == "log"

        def value(trial: Trial) -> float | None:
            found: Any = trial.params.get(name)
            return found if is_number(found) and (found > 0 or not is_log) else None

        return self._plot(title, "", self._dots(value), x_log=is_log)

    def role(self, trial: Trial) -> str:
        if trial.number == self.winner:
            return "winner"
        if trial.state == State.COMPLETE and not self.objectives.allows(trial):
            return "breach"
        return trial.shown_state.lower()

    def _legend(self, series: Sequence[Series]) -> dict[str, str]:
        words = _LEGEND if self.is_final else _LEGEND | {"winner": "leader"}
        drawn = {each.role for each in series if each.points}
        return {role: words[role] for role in reversed(words) if role in drawn}

    def _dots(self, place: Any) -> list[Series]:
        placed = [
            (self.role(t), place(t), t.value) for t in in_play(self.trials) if t.value is not None
        ]
        return [
            Series(role, [(x, y) for own, x, y in placed if own == role and x is not None])
            for role in _LEGEND
        ]

    def _plot(self, title: str, x_label: str, series: list[Series], **options: Any) -> Plot:
        worse = 1 if self.objectives.direction == "minimize" else -1
        return Plot(title, x_label, self.objectives.metrics[0], series, worse=worse, **options)


def trial_plot(trial: Trial, best: Trial | None, metric: str, step: str) -> Plot:
    """One trial's curve, beside that of the best."""
    series = [Series("training", _thinned(trial.curve, _MOST_POINTS_ALONE), True)]
    legend = {}
    if best and best.curve and best.number != trial.number:
        series.insert(0, Series("winner", _thinned(best.curve, _MOST_POINTS_ALONE), True))
        legend = {"training": "this trial", "winner": f"trial {best.number}, the best"}
    return Plot("Learning curve", step, metric, series, legend)


def winner_plots(known: Diagnostics, curve: Points, metric: str, step: str) -> list[Plot]:
    """`curve` is the winner's in the search, which stands in if no training scores were kept."""
    plots = []
    if known.trace:
        training, validation = (list(enumerate(each, 1)) for each in zip(*known.trace, strict=True))
        series = [Series("training", training, True), Series("winner", validation, True)]
        legend = {"training": "training rows", "winner": "validation rows"}
        plots.append(Plot("Training and validation", step, metric, series, legend))
    elif len(curve) > 1:
        plots.append(Plot("Its curve", step, metric, [Series("winner", _thinned(curve), True)]))
    if known.by_rows:
        series = [Series("winner", known.by_rows, True), Series("winner", known.by_rows)]
        plots.append(Plot("With fewer rows", "training rows", f"validation {metric}", series))
    if known.residuals:
        ends = min(known.residuals)[0], max(known.residuals)[0]
        zero = Series("guide", [(x, 0) for x in ends], True)
        series = [Series("complete", known.residuals), zero]
        title = f"Residuals on {known.shown_rows} rows"
        plots.append(Plot(title, "prediction", "truth − prediction", series))
    return plots


def _thinned(curve: Points, most: int = _MOST_POINTS_A_CURVE) -> Points:
    kept = [*curve[: -1 : len(curve) // most + 1], curve[-1]]
    return [(step, value) for step, value in kept if math.isfinite(value)]


def decision_plots(decision: Decision | None, known: Diagnostics) -> list[Plot]:
    if decision is None or not known.by_threshold:
        return []
    names = {"cost": "cost a row", None: "error rate"}
    measure = names.get(decision.chosen_for, str(decision.chosen_for))
    xs, ys = zip(*(point for curve in known.by_threshold.values() for point in curve), strict=True)
    place = min(max(decision.threshold, min(xs)), max(xs))
    series = [Series(_ROLES[name], curve, True) for name, curve in known.by_threshold.items()]
    series.append(Series("guide", [(place, min(ys)), (place, max(ys))], True))
    legend = {_ROLES[name]: f"{name} rows" for name in known.by_threshold} | {"guide": "threshold"}
    plots = [Plot("At each threshold", f"threshold ({decision.scale})", measure, series, legend)]
    if points := known.calibration:
        top = max(map(max, points))
        ideal = Series("guide", [(0, 0), (top, top)], True)
        series = [ideal, Series("training", points, True), Series("training", points)]
        title, legend = f"Calibration on {known.shown_rows} rows", {"guide": "ideal"}
        plots.append(Plot(title, "predicted probability", "share positive", series, legend))
    return plots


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
