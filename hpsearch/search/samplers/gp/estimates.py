"""What a Gaussian process makes of a finished search: its winner, and what is left to gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from hpsearch.search.samplers.cube import UnitCube
from hpsearch.search.samplers.gp.acquisition import log_chance, maximise
from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.noise import is_noisy, spread
from hpsearch.search.samplers.gp.surrogate import LATEST_KEPT, Beliefs, Surrogate, one_thread
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial, as_loss, in_play

_LEAST_TRIALS, _MOST_TRIALS = 10, 1000
_DEVIATIONS = 1.96
_LEADERS = 5


@dataclass(frozen=True)
class Estimates:
    """All are in the units of the study's metric."""

    winner: Trial
    score: tuple[float, float, float] | None
    """The winner's true score and its 95% interval, if the objective is noisy."""
    noise: float
    """The standard deviation of a score near the best."""
    gain: float
    """A bound on how much better than the winner any setting is (Makarova et al., 2022)."""
    spread: float
    """How much better than a typical setting the best trial is."""


def estimate(space: Space, objectives: Objectives, trials: Sequence[Trial]) -> Estimates | None:
    """None if the trials are too few to tell, or have a front in place of a winner."""
    cube, ranked = UnitCube(space, 0), objectives.ranked(trials)[: _MOST_TRIALS // 2]
    if len(ranked) < _LEAST_TRIALS or objectives.has_several_metrics or not cube.axes:
        return None
    ended = [trial for trial in in_play(trials) if trial.is_finished]
    # In a long search: the first, which hold the replicate, the latest and the best.
    some = {t.number: t for t in (*ended[: _MOST_TRIALS // 2], *ended[-LATEST_KEPT:], *ranked)}
    placed = {n: point for n in sorted(some) if (point := cube.point(some[n].params, n))}
    complete = [n for n in placed if some[n].state == State.COMPLETE]
    if ranked[0].number not in placed:
        return None
    features, sign = Features(space, cube), as_loss(1.0, objectives.direction)
    losses = np.array([as_loss(some[n].value, objectives.direction) for n in complete])
    noisy = is_noisy(features(np.array([placed[n] for n in complete])), losses)
    taught = list(placed)
    if noisy and len(taught) > 2 * LATEST_KEPT:  # The best of many are lucky, and would mislead.
        step = math.ceil(len(ended) / LATEST_KEPT)
        some |= (fair := {t.number: t for t in (*ended[::step], *ended[-LATEST_KEPT:])})
        placed |= {n: point for n in fair if (point := cube.point(some[n].params, n))}
        taught = sorted(fair.keys() & placed.keys())
    surrogate = Surrogate(features, objectives)
    for number in taught:
        surrogate.learn(placed[number], some[number])
    surrogate.refit()
    rivals = [trial for trial in ranked if trial.number in placed]
    points = np.array([placed[trial.number] for trial in rivals])
    with one_thread():
        beliefs = surrogate.beliefs(features(points[:0]))
        posterior = beliefs.metrics[0]
        mean, sd = posterior(features(points))
        at = int((mean + sd / 2).argmin()) if noisy else 0
        least = _least_possible(space, cube, features, beliefs, points[mean.argsort()[:_LEADERS]])
    noise, reach = math.sqrt(posterior.kernel.noise), _DEVIATIONS * sd[at]
    value, low, high, noisier, floor = posterior.warp.inverse(
        np.append(mean[at] + np.array([0, -reach, reach, noise]), least)
    ).tolist()
    if not noisy:
        return Estimates(rivals[0], None, 0.0, max(losses.min() - floor, 0.0), spread(losses))
    score = (sign * value, *sorted([sign * low, sign * high]))
    return Estimates(rivals[at], score, noisier - value, max(value - floor, 0.0), spread(losses))


def _least_possible(
    space: Space, cube: UnitCube, features: Features, beliefs: Beliefs, leaders: np.ndarray
) -> float:
    """The least lower confidence bound, among the settings that are likely to be allowed."""

    def hope(points: np.ndarray) -> np.ndarray:
        mean, sd = beliefs.metrics[0](rows := features(points))
        return np.where(log_chance(beliefs, rows) > math.log(0.5), _DEVIATIONS * sd - mean, -np.inf)

    def accepts(point: np.ndarray) -> bool:
        return space.allows(space.settle(cube.values(point.tolist())))

    best = maximise(hope, features, RandomState(0), leaders, accepts, bool(space.rules))
    return -float(hope(np.vstack([best, leaders])).max())
