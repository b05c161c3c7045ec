"""Parallel coordinates: an axis for each parameter and one for the score, and a line a trial."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpsearch.report.drawing import Axis, Tick, score_axis, shortened
from hpsearch.report.plots import SearchPlots
from hpsearch.spec.dimensions import Choices, Range, label, show
from hpsearch.spec.trial import Trial, as_loss

_BOTTOM, _TOP, _OFF_SCALE = 92, 0, 98
"""In percent of the height. A setting that is inactive or outside its range lies below its axis."""
_MOST_TICKS, _LETTERS = 14, 15


@dataclass(frozen=True)
class Coordinate:
    name: str
    places: list[float]
    """One for each trial."""
    ticks: list[Tick]
    scale: Axis | None = None
    choices: Sequence[str] = ()
    """The whole text of each tick, if it is a choice."""


@dataclass(frozen=True)
class Line:
    trial: Trial
    role: str
    path: str
    """In a frame that has a width of 100 for each axis."""
    merit: float
    """From 0 for the worst score to 1 for the best."""


@dataclass(frozen=True)
class Parallel:
    axes: list[Coordinate]
    lines: list[Line]
    """The best are last, so that they are drawn on top."""


def parallel(plots: SearchPlots, dimensions: Mapping[str, Range | Choices]) -> Parallel | None:
    direction = plots.objectives.direction
    scored = [trial for trial in plots.trials if trial.value is not None]
    scored.sort(key=lambda t: (t.number == plots.winner, -as_loss(t.value, direction)))
    if len(scored) < 2 or not dimensions:
        return None
    scores = [trial.value or 0.0 for trial in scored]
    scale = score_axis(scores, 1 if direction == "minimize" else -1, _BOTTOM, _TOP)
    axes = [_coordinate(name, each, scored) for name, each in dimensions.items()]
    metric = plots.objectives.metrics[0]
    axes.append(Coordinate(metric, list(map(scale.place, scores)), scale.ticks(), scale))
    lines = [
        Line(
            trial,
            plots.role(trial),
            "M" + "L".join(f"{100 * i + 50} {axis.places[at]}" for i, axis in enumerate(axes)),
            round(at / (len(scored) - 1), 2),
        )
        for at, trial in enumerate(scored)
    ]
    return Parallel(axes, lines)


def _coordinate(name: str, dimension: Range | Choices, trials: Sequence[Trial]) -> Coordinate:
    def places(axis: Axis, value_of: Callable[[Any], float | None]) -> list[float]:
        values = (value_of(t.params[name]) if name in t.params else None for t in trials)
        return [_OFF_SCALE if each is None else axis.place(each) for each in values]

    if isinstance(dimension, Choices):
        axis = Axis(0, len(dimension.values) - 1, _BOTTOM, _TOP)
        shown = range(0, len(dimension.values), -(-len(dimension.values) // _MOST_TICKS))
        texts = [show(dimension.values[each]) for each in shown]
        brief = shortened([show(label(dimension.values[each])) for each in shown], _LETTERS)
        ticks = list(zip(map(axis.place, shown), brief, strict=True))
        return Coordinate(name, places(axis, dimension.position), ticks, choices=texts)
    axis = Axis(dimension.low, dimension.high, _BOTTOM, _TOP, dimension.scale == "log")
    ticks = axis.ticks(whole=dimension.type == "int")
    if dimension.has_special:
        ticks.append((_OFF_SCALE, show(dimension.special)))
    found = places(
        axis, lambda v: v if dimension.holds(v) and not dimension.is_special(v) else None
    )
    return Coordinate(name, found, ticks, axis)
