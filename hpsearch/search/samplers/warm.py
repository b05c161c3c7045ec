"""A warm start: related studies choose a search's first trials, whatever its sampler."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import State, Trial, as_loss

Related = Sequence[tuple[Params, float]]
"""A related study's settings with their losses, the best first."""
Accepts = Callable[[Params], bool]
Guide = Callable[[int, Sequence[Trial], Sequence[Trial], Accepts], Iterable[Params]]
"""Settings to try before a sampler's own, given the number and the finished and running trials."""

_MOST_TRIALS = 10
_SOURCE_TRIALS_FOR_ONE = 4
_CONTROL = 1
"""The place among the first trials that is left to the sampler, to judge the sources by."""


@dataclass(frozen=True)
class WarmStart:
    sources: Sequence[Related] = ()
    first: int = 0
    """The number of the first trial that it chooses."""

    def chooses(self, number: int) -> bool:
        known = sum(map(len, self.sources))
        count = min(_CONTROL + 1 + known // _SOURCE_TRIALS_FOR_ONE, _MOST_TRIALS) if known else 0
        return 0 <= number - self.first < count and number - self.first != _CONTROL


COLD = WarmStart()


def related(trials: Iterable[Trial], objectives: Objectives) -> Related:
    pairs = [(trial.params, loss_of(trial, objectives)) for trial in trials]
    return sorted(pairs, key=lambda pair: pair[1])


def loss_of(trial: Trial, objectives: Objectives) -> float:
    """Infinite for a trial that was pruned, failed or broke a constraint."""
    counts = trial.state == State.COMPLETE and not objectives.excess(objectives.values(trial))
    return as_loss(trial.value, objectives.direction) if counts else math.inf


def nearest(space: Space, params: Params, on_grid: bool = False) -> Params:
    """The space's nearest values. A parameter that has none is left out."""
    known = space.dimensions
    found = ((n, _nearest(known[n], each, on_grid)) for n, each in params.items() if n in known)
    return {name: values[0] for name, values in found if values}


def _nearest(dimension: Range | Choices, value: Any, on_grid: bool) -> list[Any]:
    if isinstance(dimension, Range) and not on_grid:
        if dimension.yields(value) or not is_number(value):
            return [value] * dimension.yields(value)
        inside = min(max(value, dimension.low), dimension.high)
        return [dimension.from_unit(dimension.to_unit(inside))]
    choices = Choices(values=dimension.grid())
    if (at := choices.position(value)) is not None:
        return [choices.values[at]]
    numbers = filter(is_number, choices.values) if is_number(value) else ()
    return sorted(numbers, key=lambda each: abs(each - value))[:1]
