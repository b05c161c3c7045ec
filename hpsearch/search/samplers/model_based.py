"""Samplers that learn from the scores: all that they need besides their model."""

import math
import random
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Protocol

import numpy as np
from numpy.random import RandomState

from hpsearch.search.samplers.cube import Axes, Point
from hpsearch.search.samplers.random import RandomSampler
from hpsearch.spec.space import Params
from hpsearch.spec.trial import State, Trial

_MODEL_ATTEMPTS, _REPAIRS = 2, 100
_BEST_OF_OTHER_CODE = 3
_RIDGE = 0.5
_MOST_CHOICES = 16
"""A longer list counts as a range."""


class Model(Protocol):
    def learn(self, point: Point, trial: Trial) -> None:
        """Take in a complete, pruned or failed trial. One with `rungs` may come again."""

    def draw(self, rng: RandomState, running: Sequence[Point]) -> Point:
        """A promising point. It must leave the model as it was."""
        ...


class ModelBasedSampler(RandomSampler):
    """A sampler that falls back on random draws where its model's are not worth trying."""

    _QUICK_DRAWS = 8
    """How often the model is asked for a setting that would end in time."""

    @abstractmethod
    def make_model(self, axes: Axes) -> Model: ...

    def set_up(self) -> None:
        super().set_up()
        self._model, self._costs = self.make_model(self.cube.axes), _CostModel(self.cube.axes)
        self._running: dict[int, Point | None] = {}

    def learn(self, trial: Trial) -> None:
        if (point := self.cube.point(trial.params, trial.number)) is not None:
            self._model.learn(point, trial)
            if trial.state == State.COMPLETE:
                self._costs.learn(point, trial.seconds)

    def carried_over(self, earlier: Sequence[Trial]) -> list[Params]:
        """The settings that other code did best with.

        Their scores are not learnt: were they on a better scale, the model would never leave them.
        """
        others = [trial for trial in earlier if trial.set_aside and self.space.holds(trial.params)]
        best = self.objectives.ranked(replace(trial, set_aside="") for trial in others)
        return [trial.params for trial in best[:_BEST_OF_OTHER_CODE]]

    def in_a_hurry(self, number: int, running: Sequence[Trial], seconds: float) -> Iterator[Params]:
        """The starts and the draws that are quick enough, or else the quickest."""
        if not self._costs.is_short(seconds):
            return
        seeds = self._seeds(number, "quick")
        drawn = (self._from_model(seed, running) for seed in islice(seeds, self._QUICK_DRAWS))
        first, seconds_at, slow = next(drawn), self._costs.fitted(), []
        waiting = [first | each for each in self._start if not self._has_tried(each)]
        settled = map(self.space.settle, chain(waiting, [first], drawn))
        for params in chain(settled, islice(self._ever_less_like(first, seeds), 0, None, 5)):
            if (point := self.cube.point(params, number)) is not None:
                if (cost := seconds_at(point)) <= seconds:
                    yield params
                slow.append((cost, params))
        yield from (params for _, params in sorted(slow, key=itemgetter(0))[:1])

    def _draws(self, seeds: Iterator[int], running: Sequence[Trial]) -> Iterator[Params]:
        for seed in islice(seeds, _MODEL_ATTEMPTS):
            drawn = self._from_model(seed, running)
            yield (settled := self.space.mended(drawn, seed) or self.space.settle(drawn))
            if self.objectives.foreseen_excess(settled):
                yield from self._ever_less_like(drawn, seeds)
        yield from super()._draws(seeds, running)

    def _from_model(self, seed: int, running: Sequence[Trial]) -> Params:
        self._running = {  # A trial is placed once, however many draws it outlasts.
            t.number: self._running.get(t.number) or self.cube.point(t.params, t.number)
            for t in running
        }
        points = [point for point in self._running.values() if point is not None]
        return self.cube.draw(seed, partial(self._model.draw, running=points))

    def _ever_less_like(self, drawn: Params, seeds: Iterator[int]) -> Iterator[Params]:
        """Settings with ever more values drawn at random, to bring them within some limit."""
        for attempt, seed in enumerate(islice(seeds, _REPAIRS), 1):
            fresh, rng, share = self.cube.draw(seed), random.Random(seed), attempt / _REPAIRS
            changed = {name: each for name, each in fresh.items() if rng.random() < share}
            yield self.space.settle(drawn | changed)


class _CostModel:
    """A ridge regression of log seconds on each range's position and on each choice."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self._points: list[list[float]] = []
        self._logs: list[float] = []
        self._longest = 0.0

    def learn(self, point: Point, seconds: float) -> None:
        self._points.append(self._features(point))
        self._logs.append(math.log(max(seconds, 1e-6)))
        self._longest = max(self._longest, seconds)

    def is_short(self, seconds: float) -> bool:
        """Whether some setting may well take longer."""
        return seconds < 2 * self._longest

    def fitted(self) -> Callable[[Point], float]:
        """The seconds that a point is likely to take."""
        X, logs = np.array(self._points, float), np.array(self._logs)
        centre = X.mean(axis=0)
        X -= centre
        slopes = np.linalg.solve(X.T @ X + _RIDGE * np.eye(len(centre)), X.T @ logs)
        return lambda point: np.exp(logs.mean() + (self._features(point) - centre) @ slopes)

    def _features(self, point: Point) -> list[float]:
        features: list[float] = []
        for value, size in zip(point, self._axes, strict=True):
            if size is None or size > _MOST_CHOICES:
                features.append(value / (size or 1))
            else:
                features += [value == choice for choice in range(size)]
        return features
