"""Choosing the next trial's settings.

The samplers see each range as a number from 0 to 1 and each list as a position in it. So
every scale suits every sampler, and history stays usable when the space is edited.
"""

import math
import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

from numpy.random import RandomState

from hpsearch.search.job import derive_seed
from hpsearch.search.samplers.costs import CostModel
from hpsearch.search.samplers.pareto_tpe import ParetoTPE
from hpsearch.search.samplers.tpe import TPE, random_point
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import State, Trial

_TPE_ATTEMPTS = 2
_RANDOM_ATTEMPTS = 8
_REPAIRS, _DRAWS_WITHIN_LIMITS, _MOST_CELLS_WITHIN_LIMITS = 100, 2000, 5000
_START_DRAWS = 20
_SMALL_SPACE = 1000
_DRAWS_FOR_A_QUICK_ONE = 8


class Sampler:
    """Never proposes the same settings twice, nor any that are known to break a limit.

    A proposal depends only on the seed, the trial's number, the earlier proposals and what has
    been learnt, so a resumed search goes on as an unbroken one would.

    `failed` are the settings of trials that were given up, which may have been at fault or not.
    They come after all others or, if they are under `start`, once some trial has a score.
    """

    def __init__(
        self,
        space: Space,
        search: SearchSpec,
        objectives: Objectives,
        seed: int,
        tried: Iterable[Params],
        failed: Sequence[Params] = (),
    ) -> None:
        self._space, self._kind, self._seed = space, search.sampler, seed
        self._objectives = objectives
        self.nearest: Params | None = None
        """Of the settings that were passed over for breaking a limit, those that break it least."""
        self._axes = dict(_axes(space))
        self._free = {name: size for name, size in self._axes.items() if size != 1}
        free = list(self._free.values())
        self._tpe = (
            TPE(free, objectives.direction) if objectives.is_plain else ParetoTPE(free, objectives)
        )
        self._costs = CostModel(free)
        self._rng = RandomState()  # Seeded for each draw, which is far quicker than making one.
        self._tried = {self._space.key(params): params for params in tried}
        self._failures = Counter(map(space.key, failed))
        start = list(map(space.as_listed, search.start))
        by_key = {space.key(params): params for params in failed}
        self._start = deque(each for each in start if not self._is_among(each, by_key))
        self._put_off = [each for each in start if self._is_among(each, by_key)]
        cells = space.grid() if self._kind == "grid" else []
        # In shuffled order, a grid that is cut short still covers the space.
        random.Random(seed).shuffle(cells)
        if failed:
            cells.sort(key=self._times_failed)
        self._cells = deque(filter(self._is_worth_trying, cells))

    def cells_left(self) -> int | None:
        """For a grid or a small space, how many more trials it can give."""
        wanted = [each for each in (*self._start, *self._put_off) if not self._has_tried(each)]
        if self._kind == "grid":
            cells = [*filter(self._is_worth_trying, map(self._on_grid, wanted)), *self._cells]
            return len(set(map(self._space.key, cells)) - self._tried.keys())
        if self._space.size > _SMALL_SPACE:
            return None
        cells = list(self._every_cell(random.Random(self._seed)))
        key = self._space.key
        between_steps = sum(all(key(c | each) != key(c) for c in cells) for each in wanted)
        return len(set(map(key, filter(self._is_worth_trying, cells)))) + between_steps

    def learn(self, trial: Trial) -> None:
        if trial.value is not None:
            self._start += self._put_off
            self._put_off = []
        if self._kind == "tpe" and (point := self._point(trial.params, trial.number)) is not None:
            self._tpe.learn(point, trial)
            if trial.state == State.COMPLETE:
                self._costs.learn(point, trial.seconds)

    def propose(self, number: int, seconds: float = math.inf) -> Params | None:
        """Settings that have not been tried, or None if the space is used up.

        TPE passes over those that are unlikely to end within `seconds`.
        """
        quick = self._quick_enough(number, seconds) if self._costs.is_short(seconds) else ()
        for params in chain(quick, self._candidates(number), self._last_starts(number)):
            if self._is_worth_trying(params):
                self._tried[self._space.key(params)] = params
                return params
        return None

    def _times_failed(self, params: Params) -> int:
        return self._failures[self._space.key(params)]

    def _is_worth_trying(self, params: Params) -> bool:
        if self._space.key(params) in self._tried:
            return False
        excess = self._objectives.foreseen_excess(params)
        if excess and (
            self.nearest is None or excess < self._objectives.foreseen_excess(self.nearest)
        ):
            self.nearest = params
        return not excess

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
        yield from self._starts(number)
        if self._kind == "grid":
            while self._cells:
                yield self._cells.popleft()
            return
        failed = []
        for params in self._draws(number):
            if self._failures and self._times_failed(params):
                failed.append(params)
            else:
                yield params
        yield from sorted(failed, key=self._times_failed)

    def _last_starts(self, number: int) -> Iterator[Params]:
        self._start += self._put_off
        self._put_off = []
        yield from self._starts(number)

    def _starts(self, number: int) -> Iterator[Params]:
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

    def _draws(self, number: int) -> Iterator[Params]:
        seeds = self._seeds(number, "proposal")
        for _ in range(_TPE_ATTEMPTS if self._kind == "tpe" else 0):
            yield self._space.settle(drawn := self._draw(self._tpe.draw, next(seeds)))
            if self._objectives.foreseen_excess(self._space.settle(drawn)):
                yield from self._ever_less_like(drawn, seeds, _REPAIRS)
        for _ in range(_RANDOM_ATTEMPTS):
            yield self._space.settle(self._draw(self._at_random, next(seeds)))
        cells = self._every_cell(random.Random(next(seeds)))
        if (
            self._objectives.constraints and self.nearest is not None
        ):  # Perhaps no cell at all is allowed.
            for _ in range(_DRAWS_WITHIN_LIMITS):
                yield self._space.settle(self._draw(self._at_random, next(seeds)))
            cells = islice(cells, _MOST_CELLS_WITHIN_LIMITS)
        yield from cells

    def _ever_less_like(self, drawn: Params, seeds: Iterator[int], count: int) -> Iterator[Params]:
        """With more and more of the values drawn at random, to bring them within the limits."""
        for attempt, seed in enumerate(islice(seeds, count), 1):
            fresh, rng = self._draw(self._at_random, seed), random.Random(seed)
            changed = {name: each for name, each in fresh.items() if rng.random() < attempt / count}
            yield self._space.settle(drawn | changed)

    def _every_cell(self, rng: random.Random) -> Iterator[Params]:
        return self._space.cells(lambda name: _values(self._space.dimensions[name], rng))

    def _seeds(self, number: int, purpose: str) -> Iterator[int]:
        return (derive_seed(self._seed, purpose, number, attempt) for attempt in count())

    def _has_tried(self, wanted: Params) -> bool:
        return self._is_among(wanted, self._tried)

    def _is_among(self, wanted: Params, trials: dict[str, Params]) -> bool:
        """Whether a trial had these settings, as far as their conditions let them be active."""
        parts = self._space.dimensions.keys()
        enabled = {
            name: value
            for name, value in wanted.items()
            if not (wanted.keys() >= self._space.dimensions[name].when.keys() & parts)
            or self._space.is_active(name, wanted)
        }
        return any(self._space.key(each | enabled) == key for key, each in trials.items())

    def _on_grid(self, wanted: Params) -> Params:
        first = {name: each.grid()[0] for name, each in self._space.dimensions.items()}
        return self._space.settle(first | wanted)

    def _at_random(self, rng: RandomState) -> list[float]:
        point = random_point(list(self._free.values()), rng)
        for at, name in enumerate(self._free):
            if weights := getattr(self._space.dimensions.get(name), "weights", None):
                point[at] = rng.choice(len(weights), p=[each / sum(weights) for each in weights])
        return point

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
