"""The tree-structured Parzen estimator (TPE), on whole arrays.

`TPE` is Optuna's multivariate TPE with its defaults, and a test holds the two to the same draws.
Optuna's goes through every trial in Python for each draw, while a worker stands idle.
"""

import math
from array import array
from bisect import insort
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
import optuna
from numpy.random import RandomState
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from hpsearch.search.samplers.cube import Axes, Point, random_point
from hpsearch.search.samplers.model_based import Model, ModelBasedSampler
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial, as_loss

MEMORY = 500
"""How many of the latest trials are weighed against the best, which are never forgotten."""

_RANDOM_TRIALS = 10
_CANDIDATES = 24
_GOOD_SHARE, _MOST_GOOD = 0.1, 25
_AT_FULL_WEIGHT = 25
_NARROWEST_KERNEL = 0.01
_UNKNOWN = 1e300
"""An excess beyond any that is measured, and short of a failure's."""


class TPESampler(ModelBasedSampler):
    def make_model(self, axes: Axes) -> Model:
        return make_tpe(axes, self.objectives)


def make_tpe(axes: Axes, objectives: Objectives) -> Model:
    return TPE(axes, objectives.direction) if objectives.is_plain else ParetoTPE(axes, objectives)


class TPE:
    """A model that draws near the best trials, and takes the point least like the others.

    Running trials count among the others, which keeps the workers apart (the constant liar).
    """

    def __init__(self, axes: Axes, direction: str) -> None:
        self._axes, self._direction = axes, direction
        self._coordinates = array("d")
        self._count = 0
        self._best: list[tuple[tuple[float, ...], int]] = []
        self._places: dict[int, int] = {}

    def learn(self, point: Point, trial: Trial) -> None:
        place = self._places.setdefault(trial.number, self._count) if trial.rungs else self._count
        if place == self._count:
            self._coordinates.extend(point)
            self._count += 1
        else:
            self._best = [each for each in self._best if each[1] != place]
        insort(self._best, (_rank(trial, self._direction), place))
        del self._best[_MOST_GOOD:]

    def draw(self, rng: RandomState, running: Sequence[Point] = ()) -> Point:
        if self._count < _RANDOM_TRIALS or not self._axes:
            return random_point(self._axes, rng)
        points = np.frombuffer(self._coordinates).reshape(self._count, -1)
        best = sorted(place for _, place in self._best[: math.ceil(_GOOD_SHARE * self._count)])
        latest = np.arange(max(self._count - MEMORY, 0), self._count)
        good = _Parzen(points[best], self._axes)
        rest = points[np.setdiff1d(latest, best, assume_unique=True)]
        others = _Parzen(np.vstack([rest, *running]), self._axes)
        candidates = good.sample(rng)
        gains = good.log_density(candidates) - others.log_density(candidates)
        return candidates[gains.argmax()].tolist()


def _rank(trial: Trial, direction: str) -> tuple[float, ...]:
    """Complete trials come first, then pruned ones by how far they got, then failed ones."""
    if trial.state == State.COMPLETE:
        return 0, as_loss(trial.value, direction)
    if trial.state == State.PRUNED and trial.curve:
        step, value = trial.curve[-1]
        return 1, -step, as_loss(value, direction)
    return (2,)


class _Parzen:
    """A mixture of one kernel for each point, and a last, wide one that stands for the prior.

    A kernel is a normal distribution, cut to [0, 1], on each range, and a table on each list.
    """

    def __init__(self, points: np.ndarray, axes: Axes) -> None:
        self._weights = _weights(len(points))
        self._tables = {
            axis: _choice_table(points[:, axis], size) for axis, size in enumerate(axes) if size
        }
        self._ranges = [axis for axis, size in enumerate(axes) if size is None]
        shape = len(self._ranges), len(points) + 1
        self._means, self._widths = np.full(shape, 0.5), np.ones(shape)
        self._means[:, :-1] = points.T[self._ranges]
        self._widths[:, :-1] = _widths(self._means[:, :-1])
        self._below = _normal_cdf(-self._means / self._widths)
        self._inside = _normal_cdf((1 - self._means) / self._widths) - self._below

    def sample(self, rng: RandomState) -> np.ndarray:
        kernels = rng.choice(len(self._weights), _CANDIDATES, p=self._weights)
        points = np.empty((len(self._tables) + len(self._ranges), _CANDIDATES))
        for axis, table in self._tables.items():
            bounds = table[kernels, :-1].cumsum(axis=1)
            points[axis] = (bounds < rng.rand(_CANDIDATES, 1)).sum(axis=1)
        shares = rng.rand(len(self._ranges), _CANDIDATES)
        offsets = _normal_quantile(self._below[:, kernels] + shares * self._inside[:, kernels])
        drawn = self._means[:, kernels] + offsets * self._widths[:, kernels]
        points[self._ranges] = drawn.clip(0, 1)
        return points.T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The log density, up to a constant that depends only on the axes."""
        distances = points[:, self._ranges, None] - self._means
        distances /= self._widths
        heights = np.log(self._weights) - np.log(self._widths * self._inside).sum(axis=0)
        logs = heights - 0.5 * np.einsum("pak,pak->pk", distances, distances)
        for axis, table in self._tables.items():
            logs += np.log(table.T)[points[:, axis].astype(int)]
        peak = logs.max(axis=1, keepdims=True)
        return peak[:, 0] + np.log(np.exp(logs - peak).sum(axis=1))


def _weights(count: int) -> np.ndarray:
    """The latest points and the prior count fully, and older points less and less."""
    weights = np.ones(count + 1)
    if (older := count - _AT_FULL_WEIGHT) > 0:
        weights[:older] = np.linspace(1 / count, 1, older)
    return weights / weights.sum()


def _widths(means: np.ndarray) -> np.ndarray:
    """Along each row, the distance to the farther of a point's two neighbours."""
    count = means.shape[1]
    if count == 1:
        return np.maximum(means, 1 - means)
    in_order = np.arange(len(means))[:, None], means.argsort(axis=1)
    gaps = np.zeros((len(means), count + 1))
    gaps[:, 1:-1] = np.diff(means[in_order])
    widths = np.empty_like(means)
    widths[in_order] = np.maximum(gaps[:, :-1], gaps[:, 1:])
    return np.maximum(widths, max(1 / (count + 2), _NARROWEST_KERNEL))


def _normal_cdf(values: np.ndarray) -> np.ndarray:
    return _each(math.erfc, values / -math.sqrt(2)) / 2


def _normal_quantile(shares: np.ndarray) -> np.ndarray:
    return _each(NormalDist().inv_cdf, shares.clip(math.ulp(0), math.nextafter(1, 0)))


def _each(function: Callable[[float], float], values: np.ndarray) -> np.ndarray:
    # SciPy has both functions for arrays, but loading it takes as long as hundreds of draws.
    return np.fromiter(map(function, values.ravel().tolist()), float).reshape(values.shape)


def _choice_table(chosen: np.ndarray, size: int) -> np.ndarray:
    """Each kernel's probability of each choice."""
    table = np.full((len(chosen) + 1, size), 1 / (len(chosen) + 1))
    table[np.arange(len(chosen)), chosen.astype(int)] += 1
    return table / table.sum(axis=1, keepdims=True)


class ParetoTPE:
    """Optuna's own TPE, for several metrics or for constraints."""

    def __init__(self, axes: Axes, objectives: Objectives) -> None:
        self._objectives = objectives
        self._paused: set[int] = set()
        self._study = optuna.create_study(directions=["minimize"] * len(objectives.metrics))
        self._axes: dict[str, BaseDistribution] = {
            str(i): CategoricalDistribution(range(size)) if size else FloatDistribution(0, 1)
            for i, size in enumerate(axes)
        }

    def learn(self, point: Point, trial: Trial) -> None:
        if trial.rungs and trial.state == State.PRUNED:  # Optuna cannot replace what it has learnt.
            if trial.number in self._paused:
                return
            self._paused.add(trial.number)
        # Optuna ranks trials within the constraints first, the complete before the pruned, and then
        # the others by their excess. So one that is not known to be within them needs an excess.
        objectives, values = self._objectives, self._objectives.values(trial)
        is_whole = trial.state == State.COMPLETE and values.keys() >= set(objectives.names)
        is_known = values.keys() >= objectives.constraints.keys()
        excess = objectives.excess(values) if is_known else _UNKNOWN
        # Optuna cannot rank pruned trials by their reports if there are several metrics.
        last = () if is_whole or objectives.has_several_metrics else trial.curve[-1:]
        frozen = create_trial(
            state=TrialState.COMPLETE if is_whole else TrialState.PRUNED,
            values=objectives.losses(values) if is_whole else None,
            intermediate_values={step: as_loss(each, objectives.direction) for step, each in last},
            params=dict(zip(self._axes, point, strict=True)),
            distributions=self._axes,
            constraints={"excess": math.inf if trial.state == State.FAIL else excess},
        )
        self._study.add_trial(frozen)

    def draw(self, rng: RandomState, running: Sequence[Point] = ()) -> Point:
        self._study.sampler = optuna.samplers.TPESampler(
            seed=rng.randint(2**31), multivariate=True, constant_liar=True
        )
        for each in running:
            params = dict(zip(self._axes, each, strict=True))
            liar = create_trial(state=TrialState.RUNNING, params=params, distributions=self._axes)
            self._study.add_trial(liar)
        asked = self._study.ask(self._axes)
        point = [asked.params[name] for name in self._axes]
        for number in range(asked.number - len(running), asked.number + 1):
            self._study.tell(number, state=TrialState.FAIL)  # TPE ignores it, so no trace is left.
        return point
