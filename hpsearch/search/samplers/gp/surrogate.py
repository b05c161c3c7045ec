"""A search's trials as Gaussian processes: one for each metric, each constraint, and failure."""

import math
from bisect import bisect_right, insort
from collections import defaultdict, deque
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from hpsearch.search.samplers.cube import Point
from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.process import Kernel, Posterior
from hpsearch.spec.objectives import SECONDS, Objectives
from hpsearch.spec.trial import State, Trial, as_loss

BEST_KEPT, LATEST_KEPT = 100, 100
"""The processes see only so many trials, so that a long search does not slow down."""

_GROWTH_BETWEEN_FITS = 1.12
_ALWAYS_FITTED = 12
_CURVES = 20


@dataclass(frozen=True)
class Limit:
    """A process whose value must stay under a bound."""

    posterior: Posterior
    bound: float
    noise: float = 0.0


@dataclass(frozen=True)
class Beliefs:
    points: np.ndarray
    """Those of the trials that the processes have seen, in the order of their ending."""
    losses: np.ndarray
    """Their first metric. A pruned trial's is estimated, and a failed one's is the worst."""
    can_win: np.ndarray
    """Which of them are complete and within the constraints."""
    metrics: list[Posterior]
    limits: list[Limit]


class Surrogate:
    """Hyperparameters are fitted again only as the trials grow by an eighth.

    Each fit depends on the trials up to then alone, so a resumed search makes the same ones.
    """

    def __init__(self, features: Features, objectives: Objectives) -> None:
        self._features, self._objectives = features, objectives
        self.points: list[Point] = []
        self.scored = 0
        """How many trials are complete, or have a score at a rung."""
        self._outcomes: list[list[float]] = []
        """Each trial's losses, its excesses, and whether it failed and can win. NaN is unknown."""
        self._best: list[tuple[bool, float, int]] = []
        self._complete: deque[Trial] = deque(maxlen=_CURVES)
        self._least = math.inf
        self._places: dict[int, int] = {}
        """Where each trial that has paused is among the `points`."""
        self._rung_of: dict[int, int] = {}
        """By place, the rung whose loss a trial has among the outcomes."""
        self._gains: dict[int, dict[int, float]] = defaultdict(dict)
        """By rung and place, how a trial's loss changed in the leg from there."""
        self._fitted_on: list[int] = []
        self._next_fit = 0
        self._kernels: dict[int, Kernel] = {}

    @property
    def has_rungs(self) -> bool:
        return bool(self._places)

    def learn(self, point: Point, trial: Trial) -> None:
        objectives, values = self._objectives, self._objectives.values(trial)
        if trial.state != State.COMPLETE:
            values = {name: each for name, each in values.items() if name != SECONDS}
        losses = [each if each < math.inf else math.nan for each in objectives.losses(values)]
        count, is_at_a_rung = len(self.points), trial.state == State.PRUNED and bool(trial.rungs)
        place = self._places.setdefault(trial.number, count) if trial.rungs else count
        self.scored += place == count and (is_at_a_rung or trial.state == State.COMPLETE)
        self._rung_of.pop(place, None)
        self._learn_gains(place, trial)
        if trial.state == State.COMPLETE:
            self._least = min(self._least, losses[0])
            self._complete.append(trial)
        elif is_at_a_rung:
            self._rung_of[place] = trial.rungs[-1].step
        elif trial.state == State.PRUNED and trial.curve:
            losses[0] = self._final_loss(trial)
        else:
            losses = [math.inf] * len(losses)
        # A violation of a hundred times the bound must not drown those that are near it.
        excesses = objectives.excesses(values)
        bent = [math.asinh(excesses.get(name, math.nan)) for name in objectives.constraints]
        can_win = (is_at_a_rung or trial.state == State.COMPLETE) and objectives.allows(trial)
        if place < count:
            self._best = [each for each in self._best if each[2] != place]
        insort(self._best, (not can_win, losses[0], place))
        del self._best[BEST_KEPT:]
        self.points[place : place + 1] = [point]
        self._outcomes[place : place + 1] = [[*losses, *bent, trial.state == State.FAIL, can_win]]
        if len(self.points) >= self._next_fit:
            self.refit()

    def refit(self) -> None:
        """Have the hyperparameters fitted to the trials so far, when they are next needed."""
        count = len(self.points)
        self._fitted_on, self._kernels = self._kept(), {}
        self._next_fit = math.ceil(count * _GROWTH_BETWEEN_FITS) * (count >= _ALWAYS_FITTED)

    def beliefs(self, pending: np.ndarray) -> Beliefs:
        """The posteriors, given the features of the trials that are running."""
        points, outcomes = self._table(self._kept())
        rows, metrics = self._features(points), len(self._objectives.metrics)

        def posterior(column: int, pending: np.ndarray = pending[:0]) -> Posterior:
            known = ~np.isnan(outcomes[:, column])
            return Posterior(self.kernel(column), rows[known], outcomes[known, column], pending)

        *constraints, failure = range(metrics, outcomes.shape[1] - 1)
        limits = [_limit(posterior(column), 0.0) for column in constraints]
        if outcomes[:, failure].any():
            limits.append(_limit(posterior(failure), 0.5, is_noisy=True))
        posteriors = [posterior(column, pending) for column in range(metrics)]
        return Beliefs(points, outcomes[:, 0], outcomes[:, -1] > 0, posteriors, limits)

    def _kept(self) -> list[int]:
        count = len(self.points)
        latest = range(count) if count <= BEST_KEPT + LATEST_KEPT else range(count)[-LATEST_KEPT:]
        return sorted({*latest, *(place for *_, place in self._best)})

    def _table(self, places: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The points and outcomes, with the worst known loss for a trial that gave none."""
        points = np.array([self.points[each] for each in places], float)
        outcomes = np.array([self._outcomes[each] for each in places], float)
        gains = {step: median(each.values()) for step, each in self._gains.items()}
        for row, place in enumerate(places if gains else ()):
            # A trial at a rung is taken to gain what the promoted ones did from there on.
            rung = self._rung_of.get(place, math.inf)
            outcomes[row, 0] += sum(gain for step, gain in gains.items() if step >= rung)
        for column in outcomes.T:
            known = column[np.isfinite(column)]
            column[np.isinf(column) | (len(known) == 0)] = max(known, default=0.0)
        return points, outcomes

    def kernel(self, column: int) -> Kernel:
        """That of a metric, or after those of a constraint, or last of failure."""
        if column not in self._kernels:
            points, outcomes = self._table(self._fitted_on)
            known, warps = ~np.isnan(outcomes[:, column]), column < len(self._objectives.metrics)
            rows, values = self._features(points[known]), outcomes[known, column]
            self._kernels[column] = Kernel.fit(self._features, rows, values, warps)
        return self._kernels[column]

    def _learn_gains(self, place: int, trial: Trial) -> None:
        ends: list[tuple[int, float | None]] = [(each.step, each.value) for each in trial.rungs]
        ends += [(0, trial.value)] * (trial.state == State.COMPLETE)
        direction = self._objectives.direction
        for (step, before), (_, after) in pairwise(ends):
            self._gains[step][place] = as_loss(after, direction) - as_loss(before, direction)

    def _final_loss(self, trial: Trial) -> float:
        """A pruned trial's best loss, plus what complete trials went on to gain from that step."""
        step, direction = trial.last_step, self._objectives.direction

        def best_so_far(each: Trial) -> float:
            reports = each.curve[: bisect_right(each.curve, (step, math.inf))]
            return min((as_loss(value, direction) for _, value in reports), default=math.inf)

        gains = (as_loss(each.value, direction) - best_so_far(each) for each in self._complete)
        final = best_so_far(trial) + median([*filter(math.isfinite, gains)] or [0])
        return max(final, self._least) if self.scored else final


def _limit(posterior: Posterior, bound: float, is_noisy: bool = False) -> Limit:
    warped = float(posterior.warp(np.array(bound)))
    return Limit(posterior, warped, posterior.kernel.noise if is_noisy else 0.0)


def one_thread() -> AbstractContextManager[Any]:
    """More threads only slow such small matrices, and would make results depend on the cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 (Its BLAS must be loaded to be found.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
