"""Settings drawn at random, and cell by cell once the space is nearly used up."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any

from hpsearch.search.job import derive_seed
from hpsearch.search.samplers.base import Sampler
from hpsearch.search.samplers.cube import UnitCube
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.space import Params
from hpsearch.spec.trial import Trial

_RANDOM_ATTEMPTS = 8
_CONSTRAINED_ATTEMPTS, _MOST_CONSTRAINED_CELLS = 2000, 5000
_DRAWS_UNDER_RULES, _MENDED_DRAWS = 200, 4
_START_DRAWS = 20
_SMALL_SPACE, _LONG_RULES = 1000, 100
"""Cells are counted only where the solver is sure to get through them all."""


class RandomSampler(Sampler):
    def set_up(self) -> None:
        self.cube = UnitCube(self.space, self.seed)

    def candidates(self, number: int, running: Sequence[Trial]) -> Iterator[Params]:
        failed = []
        for params in self._draws(self._seeds(number, "proposal"), running):
            if self._failures and self._times_failed(params):
                failed.append(params)
            else:
                yield params
        yield from sorted(failed, key=self._times_failed)

    def filled_in(self, wanted: Params, number: int) -> Params:
        # What is left out should, if it can, make the wanted settings active.
        seeds = islice(self._seeds(number, "start"), _START_DRAWS)
        space, drawn = self.space, [self.cube.draw(seed) | wanted for seed in seeds]

        def merit(values: Params) -> tuple[int, bool]:
            return len((params := space.settle(values)).keys() & wanted), space.allows(params)

        best = max(drawn, key=merit)
        return space.completed(wanted, best) or space.settle(best)

    def cells_left(self) -> int | None:
        if self.space.size * (1 + self.space.rules.terms // _LONG_RULES) > _SMALL_SPACE:
            return None
        cells, key = list(self._every_cell(self.seed)), self.space.key
        between_steps = sum(all(key(c | s) != key(c) for c in cells) for s in self._starts_left())
        return len(set(map(key, filter(self._is_worth_trying, cells)))) + between_steps

    def _draws(self, seeds: Iterator[int], running: Sequence[Trial]) -> Iterator[Params]:
        yield from self._at_random(seeds, _RANDOM_ATTEMPTS)
        if self.space.rules:
            # Plain draws are spread evenly over what the rules allow, but may never hit it.
            yield from self._at_random(seeds, _DRAWS_UNDER_RULES)
            for seed in islice(seeds, _MENDED_DRAWS):
                if mended := self.space.mended(self.cube.draw(seed), seed, stays_close=False):
                    yield mended
        cells = self._every_cell(next(seeds))
        if self.nearest is not None:  # Perhaps no cell at all keeps to the constraints.
            yield from self._at_random(seeds, _CONSTRAINED_ATTEMPTS)
            cells = islice(cells, _MOST_CONSTRAINED_CELLS)
        yield from cells

    def _at_random(self, seeds: Iterator[int], attempts: int) -> Iterator[Params]:
        return (self.space.settle(self.cube.draw(seed)) for seed in islice(seeds, attempts))

    def _every_cell(self, seed: int) -> Iterator[Params]:
        rng = random.Random(seed)
        return self.space.cells(lambda name: _values(self.space.dimensions[name], rng), seed)

    def _seeds(self, number: int, purpose: str) -> Iterator[int]:
        return (derive_seed(self.seed, purpose, number, attempt) for attempt in count())


def _values(dimension: Range | Choices, rng: random.Random) -> Iterable[Any]:
    if isinstance(dimension, Choices):
        return dimension.values
    if dimension.count is None:
        return [dimension.from_unit(rng.random()) for _ in range(_RANDOM_ATTEMPTS)]
    return dimension.every_value()
