"""What a study wants of its trials: its metrics, and constraints on any recorded value."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import le
from typing import Any, Self

from hpsearch.spec.trial import State, Trial, as_loss, in_play

SECONDS, WEIGHTS, LATENCY = "seconds", "weights", "latency"

Values = dict[str, float]
Constraints = dict[str, dict[str, float]]
"""A value's name -> its `min`, its `max` or both."""


def _nothing(params: dict[str, Any]) -> Values:
    return {}


@dataclass(frozen=True)
class Objectives:
    """The first metric is a trial's `value`: it prunes, and it picks the winner."""

    metrics: Sequence[str]
    directions: Sequence[str]
    constraints: Constraints = field(default_factory=dict)
    foresee: Callable[[dict[str, Any]], Values] = _nothing
    """The values that follow from a trial's settings alone."""
    wants_estimates: bool = field(default=False, compare=False)
    """Whether, under noise, the winner is picked by its estimated score."""

    @classmethod
    def to(cls, direction: str) -> Self:
        return cls(["value"], [direction])

    def __str__(self) -> str:
        aims = " and ".join(map("{} {}".format, self.directions, self.metrics))
        constraints = " and ".join(
            f"{name} at {'most' if side == 'max' else 'least'} {_brief(bound)}"
            for name, bounds in self.constraints.items()
            for side, bound in bounds.items()
        )
        return f"{aims}, with {constraints}" if constraints else aims

    @property
    def direction(self) -> str:
        return self.directions[0]

    @property
    def has_several_metrics(self) -> bool:
        return len(self.metrics) > 1

    @property
    def is_plain(self) -> bool:
        return not (self.has_several_metrics or self.constraints)

    @property
    def names(self) -> list[str]:
        """Every value that a complete trial must have."""
        return list(dict.fromkeys([*self.metrics, *self.constraints]))

    def values(self, trial: Trial) -> Values:
        first = {} if trial.value is None else {self.metrics[0]: trial.value}
        return {SECONDS: trial.seconds} | trial.recorded | first

    def losses(self, values: Values) -> tuple[float, ...]:
        """A number for each metric, where lower is better."""
        return tuple(map(as_loss, map(values.get, self.metrics), self.directions))

    def excesses(self, values: Values) -> Values:
        """How far each of `values` is past its constraint. Up to 0 is within it."""
        return {
            name: max(_past(values[name], side, bound) for side, bound in bounds.items())
            for name, bounds in self.constraints.items()
            if name in values
        }

    def excess(self, values: Values) -> float:
        return sum(max(each, 0) for each in self.excesses(values).values())

    def foreseen_excess(self, params: dict[str, Any]) -> float:
        return self.excess(self.foresee(params)) if self.constraints else 0.0

    def allows(self, trial: Trial) -> bool:
        """Whether a trial is known to keep to the constraints. An older one may lack a value."""
        return not self.constraints or self._distance(trial) == 0

    def ranked(self, trials: Iterable[Trial]) -> list[Trial]:
        """The complete trials within the constraints, best first. Later metrics settle a tie."""
        allowed = filter(self.allows, complete(trials))
        return sorted(allowed, key=self.rank_key)

    def rank_key(self, trial: Trial) -> tuple[tuple[float, ...], int]:
        return self.losses(self.values(trial)), trial.number

    def front(self, trials: Iterable[Trial]) -> list[Trial]:
        """The `ranked` trials that no other beats on one metric and matches on the rest."""
        front: list[tuple[Trial, tuple[float, ...]]] = []
        for trial in self.ranked(trials):
            own = self.losses(self.values(trial))
            if not any(other != own and is_no_worse(other, own) for _, other in front):
                front.append((trial, own))
        return [trial for trial, _ in front]

    def nearest(self, trials: Iterable[Trial]) -> Trial | None:
        """The complete trial that is least past the constraints."""
        return min(
            complete(trials),
            key=lambda trial: (self._distance(trial), self.losses(self.values(trial))),
            default=None,
        )

    def breaches(self, values: Values) -> list[str]:
        """Each constraint that one of `values` breaks, in words."""
        return [
            f"{name} {_brief(values[name])}, where the {side} is {_brief(bound)}"
            for name, bounds in self.constraints.items()
            for side, bound in bounds.items()
            if name in values and _past(values[name], side, bound) > 0
        ]

    def shortfall(self, trial: Trial) -> str:
        """Why a trial is not allowed, to follow the word "has"."""
        values = self.values(trial)
        unknown = [f"no record of {name}" for name in self.constraints if name not in values]
        return " and ".join([*self.breaches(values), *unknown])

    def _distance(self, trial: Trial) -> float:
        values = self.values(trial)
        return self.excess(values) if self.constraints.keys() <= values.keys() else math.inf


def complete(trials: Iterable[Trial]) -> list[Trial]:
    """The trials whose scores compete."""
    return [trial for trial in in_play(trials) if trial.state == State.COMPLETE]


def is_no_worse(losses: Sequence[float], others: Sequence[float]) -> bool:
    return all(map(le, losses, others))


def _past(value: float, side: str, bound: float) -> float:
    """The violation as a share of the bound, so that constraints in different units add up."""
    return (value - bound if side == "max" else bound - value) / (abs(bound) or 1)


def _brief(number: float) -> str:
    return f"{number:,.0f}" if float(number).is_integer() else f"{number:.6g}"
