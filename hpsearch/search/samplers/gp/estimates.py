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
from hpsearch.spec.objectives import Objectives, complete
from hpsearch.spec.space import Space
from hpsearch.spec.trial import Trial, as_loss, in_play

_LEAST_TRIALS, _FIRST_TRIALS, _LEADERS = 10, 300, 5
_INTERVAL, _BOUND = 1.96, 3.0
"""In standard deviations. A process is often too sure of the places that it has not seen."""
_SMALL_GAIN = 0.05


@dataclass(frozen=True)
class Estimates:
    winner: Trial
    score: tuple[float, float, float] | None
    """The winner's true score and its 95% interval, if the objective is noisy."""
    room: float
    """A bound on how much better than the winner any setting is (Makarova et al., 2022)."""
    more_may_pay: bool
    """Whether that room, or the gain of the last third of the trials, is more than small."""
    likeliest: Sequence[Trial] = ()
    """If the objective is noisy, the trials by their estimated scores, the winner first."""


def estimate(space: Space, objectives: Objectives, trials: Sequence[Trial]) -> Estimates | None:
    """None if the trials are too few or too alike to tell, or have a front in place of a winner."""
    ranked, cube = objectives.ranked(trials), UnitCube(space, 0)
    if len(ranked) < _LEAST_TRIALS or objectives.has_several_metrics or not cube.axes:
        return None
    features, sign = Features(space, cube), as_loss(1.0, objectives.direction)

    def placed(some: Sequence[Trial]) -> tuple[list[Trial], np.ndarray, np.ndarray]:
        """Those that the space holds, each once and in order, with their points and losses."""
        by_number = sorted({each.number: each for each in some}.items())
        found = [(t, point) for n, t in by_number if (point := cube.point(t.params, n))]
        losses = [as_loss(trial.value, objectives.direction) for trial, _ in found]
        return [trial for trial, _ in found], np.array([p for _, p in found]), np.array(losses)

    rivals, points, own = placed(ranked[:_FIRST_TRIALS])
    if ranked[0] not in rivals:
        return None
    *_, losses = placed([*complete(trials)[:_FIRST_TRIALS], ranked[0]])
    if losses.min() == losses.max():
        return None
    ended = [trial for trial in in_play(trials) if trial.is_finished]
    if noisy := objectives.wants_estimates and is_noisy(space, ended[:_FIRST_TRIALS], losses):
        ended = complete(ended)  # A guess at a pruned trial's score would shift the winner's.
    # The best of many noisy trials are the lucky ones, and would mislead the process.
    older = ended[:: math.ceil(len(ended) / LATEST_KEPT)] if noisy else ranked[:LATEST_KEPT]
    taught = ended if len(ended) <= 2 * LATEST_KEPT else [*older, *ended[-LATEST_KEPT:]]
    surrogate = Surrogate(features, objectives)
    for trial, point, _ in zip(*placed(taught), strict=True):
        surrogate.learn(point.tolist(), trial)
    surrogate.refit()
    with one_thread():
        beliefs = surrogate.beliefs(features(points[:0]))
        mean, sd = (posterior := beliefs.metrics[0])(features(points))
        bound = _least_possible(space, cube, features, beliefs, points[mean.argsort()[:_LEADERS]])
    at = int((mean + sd / 2).argmin()) if noisy else rivals.index(ranked[0])
    steps = [0, -_INTERVAL * sd[at], _INTERVAL * sd[at], math.sqrt(posterior.kernel.noise)]
    value, low, high, unlucky, least = posterior.warp.inverse(np.append(mean[at] + steps, bound))
    room = max((value if noisy else own.min()) - least, 0.0)
    is_early = [each.number < ended[2 * len(ended) // 3].number for each in rivals]
    recent = own[is_early].min(initial=math.inf) - own.min()
    small = max((unlucky - value) * noisy, _SMALL_GAIN * spread(losses))
    score = (sign * value, min(sign * low, sign * high), max(sign * low, sign * high))
    likeliest = [rivals[each] for each in (mean + sd / 2).argsort(kind="stable")] if noisy else []
    may_pay = bool(max(room, recent) > small)
    return Estimates(rivals[at], score if noisy else None, room, may_pay, likeliest)


def _least_possible(
    space: Space, cube: UnitCube, features: Features, beliefs: Beliefs, leaders: np.ndarray
) -> float:
    """The least lower confidence bound, among the settings that are likely to be allowed."""

    def hope(points: np.ndarray) -> np.ndarray:
        mean, sd = beliefs.metrics[0](rows := features(points))
        return np.where(log_chance(beliefs, rows) > math.log(0.5), _BOUND * sd - mean, -np.inf)

    def accepts(point: np.ndarray) -> bool:
        return space.allows(space.settle(cube.values(point.tolist())))

    best = maximise(hope, features, RandomState(0), leaders, accepts, bool(space.rules))
    return -float(hope(np.vstack([best, leaders])).max())
