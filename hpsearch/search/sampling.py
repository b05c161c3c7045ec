"""Choosing the next trial's settings.

The samplers see each range as a number from 0 to 1 and each list as a position in it. So
every scale suits every sampler, and history stays usable when the space is edited.
"""

import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice
from typing import Any

from numpy.random import RandomState

from hpsearch.objectives.base import derive_seed
from hpsearch.search.costs import CostModel
from hpsearch.search.tpe import TPE, random_point
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params, Space
from hpsearch.trial import State, Trial, as_loss

_TPE_ATTEMPTS = 2
_RANDOM_ATTEMPTS = 8
_START_DRAWS = 20
_SMALL_SPACE = 1000
_DRAWS_FOR_A_QUICK_ONE = 8


class Sampler:
    """Never proposes the same settings twice.

    A proposal depends only on the seed, the trial's number, the earlier proposals and what has
    been learnt, so a resumed search goes on as an unbroken one would.
    """

    def __init__(
        self, space: Space, search: SearchSpec, direction: str, seed: int, tried: Iterable[Params]
    ) -> None:
        self._space, self._kind, self._seed = space, search.sampler, seed
        self._direction = direction
        self._axes = dict(_axes(space))
        self._free = {name: size for name, size in self._axes.items() if size != 1}
        self._tpe = TPE(list(self._free.values()))
        self._costs = CostModel(list(self._free.values()))
        self._at_random = partial(random_point, list(self._free.values()))
        self._rng = RandomState()  # Seeded for each draw, which is far quicker than making one.
        self._tried = {self._space.key(params): params for params in tried}
        self._start = deque(map(space.as_listed, search.start))
        cells = space.grid() if self._kind == "grid" else []
        # In shuffled order, a grid that is cut short still covers the space.
        random.Random(seed).shuffle(cells)
        self._cells = deque(cell for cell in cells if self._space.key(cell) not in self._tried)

    def cells_left(self) -> int | None:
        """For a grid or a small space, how many more trials it can give."""
        wanted = [each for each in self._start if not self._has_tried(each)]
        if self._kind == "grid":
            cells = [*map(self._on_grid, wanted), *self._cells]
            return len(set(map(self._space.key, cells)) - self._tried.keys())
        if self._space.size > _SMALL_SPACE:
            return None
        cells = list(self._every_cell(random.Random(self._seed)))
        key = self._space.key
        between_steps = sum(all(key(c | each) != key(c) for c in cells) for each in wanted)
        return len(set(map(key, cells)) - self._tried.keys()) + between_steps

    def learn(self, trial: Trial) -> None:
        if self._kind == "tpe" and (point := self._point(trial.params, trial.number)) is not None:
            self._tpe.learn(point, _rank(trial, self._direction))
            if trial.state == State.COMPLETE:
                self._costs.learn(point, trial.seconds)

    def propose(self, number: int, seconds: float = math.inf) -> Params | None:
        """Settings that have not been tried, or None if the space is used up.

        TPE passes over those that are unlikely to end within `seconds`.
        """
        quick = self._quick_enough(number, seconds) if self._costs.is_short(seconds) else ()
        for params in chain(quick, self._candidates(number)):
            if (key := self._space.key(params)) not in self._tried:
                self._tried[key] = params
                return params
        return None

    def _quick_enough(self, number: int, seconds: float) -> list[Params]:
        """Those of the settings still to start with, and of some draws, or else the quickest."""
        seeds = islice(self._seeds(number, "quick"), _DRAWS_FOR_A_QUICK_ONE)
        drawn = [self._draw(self._tpe.draw, seed) for seed in seeds]
        waiting = [drawn[0] | each for each in self._start if not self._has_tried(each)]
        settings = list(map(self._space.settle, waiting + drawn))
        points = [point for each in settings if (point := self._point(each, number)) is not None]
        costs = self._costs.seconds(points)
        allowed = max(seconds, costs.min())
        return [each for each, cost in zip(settings, costs, strict=True) if cost <= allowed]

    def _candidates(self, number: int) -> Iterator[Params]:
        seeds = self._seeds(number, "proposal")
        while self._start:
            wanted = self._start.popleft()
            if self._has_tried(wanted):
                continue
            if self._kind == "grid":
                yield self._on_grid(wanted)
                continue
            # What is left out should, if it can, make the wanted settings active.
            draws = (self._draw(self._at_random, seed) for seed in self._seeds(number, "start"))
            filled = [self._space.settle(draw | wanted) for draw in islice(draws, _START_DRAWS)]
            yield max(filled, key=lambda params: len(params.keys() & wanted))
        if self._kind == "grid":
            while self._cells:
                yield self._cells.popleft()
            return
        for _ in range(_TPE_ATTEMPTS if self._kind == "tpe" else 0):
            yield self._space.settle(self._draw(self._tpe.draw, next(seeds)))
        for _ in range(_RANDOM_ATTEMPTS):
            yield self._space.settle(self._draw(self._at_random, next(seeds)))
        yield from self._every_cell(random.Random(next(seeds)))

    def _every_cell(self, rng: random.Random) -> Iterator[Params]:
        return self._space.cells(lambda name: _values(self._space.dimensions[name], rng))

    def _seeds(self, number: int, purpose: str) -> Iterator[int]:
        return (derive_seed(self._seed, purpose, number, attempt) for attempt in count())

    def _has_tried(self, wanted: Params) -> bool:
        """Whether a trial had these settings, as far as their conditions let them be active."""
        parts = self._space.dimensions.keys()
        enabled = {
            name: value
            for name, value in wanted.items()
            if not (wanted.keys() >= self._space.dimensions[name].when.keys() & parts)
            or self._space.is_active(name, wanted)
        }
        return any(self._space.key(each | enabled) == key for key, each in self._tried.items())

    def _on_grid(self, wanted: Params) -> Params:
        first = {name: each.grid()[0] for name, each in self._space.dimensions.items()}
        return self._space.settle(first | wanted)

    def _draw(self, method: Callable[[RandomState], list[float]], seed: int) -> Params:
        """A value for every dimension, active or not."""
        self._rng.seed(seed)
        point, values = dict(zip(self._free, method(self._rng), strict=True)), {}
        for name, dimension in self._space.dimensions.items():
            if isinstance(dimension, Choices):
                values[name] = dimension.values[int(point.get(name, 0))]
            elif point.get(_switch(name)):
                values[name] = dimension.special
            else:
                values[name] = dimension.from_unit(point[name])
        return values

    def _point(self, params: Params, number: int) -> list[float] | None:
        """Where a trial lies on the free axes, or None if the space no longer holds it."""
        # An axis that had no effect on the trial might as well have had any value.
        rng = random.Random(derive_seed(self._seed, "unused", number))
        point: dict[str, Any] = {
            name: rng.random() if size is None else rng.randrange(size)
            for name, size in self._axes.items()
        }
        for name, dimension in self._space.dimensions.items():
            if name not in params:
                continue
            if not dimension.holds(value := params[name]):
                return None
            if isinstance(dimension, Choices):
                point[name] = dimension.position(value)
                continue
            if dimension.has_special:
                point[_switch(name)] = dimension.is_special(value)
            if not dimension.is_special(value):
                point[name] = dimension.to_unit(value)
        return [point[name] for name in self._free]


def _rank(trial: Trial, direction: str) -> tuple[float, ...]:
    """Complete trials come first, then pruned ones by how far they got, then failed ones."""
    if trial.state == State.COMPLETE:
        return 0, as_loss(trial.value, direction)
    if trial.state == State.PRUNED and trial.curve:
        step, value = trial.curve[-1]
        return 1, -step, as_loss(value, direction)
    return (2,)


def _switch(name: str) -> str:
    return f"{name} (or)"


def _axes(space: Space) -> Iterator[tuple[str, int | None]]:
    for name, dimension in space.dimensions.items():
        if isinstance(dimension, Choices):
            yield name, len(dimension.values)
            continue
        yield name, None
        if dimension.has_special:
            yield _switch(name), 2


def _values(dimension: Range | Choices, rng: random.Random) -> Iterable[Any]:
    if isinstance(dimension, Choices):
        return dimension.values
    if dimension.count is None:
        return [dimension.from_unit(rng.random()) for _ in range(_RANDOM_ATTEMPTS)]
    return dimension.every_value()
