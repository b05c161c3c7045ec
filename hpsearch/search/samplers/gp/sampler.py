"""The sampler that tries what a Gaussian process expects to improve most on the best so far."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.random import RandomState

from hpsearch.search.samplers.cube import Axes, Point, UnitCube
from hpsearch.search.samplers.gp.acquisition import (
    Accepts,
    best_accepted,
    improvement,
    log_chance,
    maximise,
)
from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.noise import replicates, spread
from hpsearch.search.samplers.gp.surrogate import Beliefs, Surrogate, one_thread
from hpsearch.search.samplers.model_based import Model, ModelBasedSampler
from hpsearch.spec.dimensions import Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import Trial

_FIRST_TRIALS, _FIRST_CANDIDATES, _FIRST_MARGIN = 5, 32, 0.15
_FIRST_PAUSED = 14
"""Trials that pause are cheap, so more are spread out before the process settles on a region."""
_LEADERS = 5
MOST_RUNNING = 100
"""The process sees only the latest running trials, or hundreds of workers would wait for it."""
_GUESS_WIDTH, _GUESS_WEIGHT = 0.2, 10
_PATIENCE, _SMALL_GAIN = 6, 0.02
_DETOURS, _DETOURS_WHEN_STALLED = 0.1, 0.5
_TOO_NEAR, _CLEARANCES, _LAST_TRIALS, _TINY_GAIN = 0.01, (0.02, 0.4), 3, 3e-3
_SIDE_STEPS = 0.5
_REPLICATE_FROM, _REPLICATE_UNTIL, _SUSPECT_NOISE = 18, 200, 0.01


class GPSampler(ModelBasedSampler):
    _QUICK_DRAWS = 2  # They are much alike.

    def make_model(self, axes: Axes) -> Model:
        def accepts(point: np.ndarray) -> bool:
            return self._is_worth_trying(self.space.settle(self.cube.values(point.tolist())))

        self._gp = GP(self.space, self.cube, self.objectives, accepts)
        return self._gp

    def replicate(self, finished: Sequence[Trial], running: Sequence[Trial]) -> Params | None:
        """Once, the best settings, if the scores look noisy and the space cannot be used up.

        Nothing else tells noise from a rugged objective, whose best score is no luck.
        """
        is_due = _REPLICATE_FROM <= len(finished) <= _REPLICATE_UNTIL
        if not (is_due and self.objectives.wants_estimates and self._gp.suspects_noise()):
            return None
        best = self.objectives.ranked(finished)[:1]
        if not best or replicates(self.space, [*finished, *running]):
            return None
        left = self.cells_left()
        has_room = left is None or left > (self.search.trials or math.inf)
        return best[0].params if has_room and self.space.allows(best[0].params) else None

    def _draws(self, seeds: Iterator[int], running: Sequence[Trial]) -> Iterator[Params]:
        if self._failures and not self._gp.has_scores:  # The centre has failed in an earlier run.
            yield from self._at_random(seeds, 1)
        yield from super()._draws(seeds, running)


class GP:
    """A few trials spread about the centre, and then those of most expected improvement."""

    def __init__(
        self, space: Space, cube: UnitCube, objectives: Objectives, accepts: Accepts
    ) -> None:
        self._features, self._accepts = Features(space, cube), accepts
        self._surrogate = Surrogate(self._features, objectives)
        self._is_restricted = bool(space.rules or objectives.constraints)
        self._guesses = {
            at: each.to_unit(each.guess)
            for at, each in enumerate(map(space.dimensions.get, cube.names))
            if isinstance(each, Range) and each.guess is not None
        }

    def learn(self, point: Point, trial: Trial) -> None:
        self._surrogate.learn(point, trial)

    @property
    def has_scores(self) -> bool:
        return self._surrogate.scored > 0

    def suspects_noise(self) -> bool:
        if not (self.has_scores and len(self._features.sizes)):
            return False
        with one_thread():
            return self._surrogate.kernel(0).noise > _SUSPECT_NOISE

    def draw(self, rng: RandomState, running: Sequence[Point]) -> Point:
        surrogate = self._surrogate
        if not len(self._features.sizes):
            return []
        first = _FIRST_PAUSED if surrogate.has_rungs else _FIRST_TRIALS
        if len(surrogate.points) < first or surrogate.scored < 2:
            return self._spread(rng, np.array([*surrogate.points[-100:], *running])).tolist()
        with one_thread():
            pending = np.reshape(running[-MOST_RUNNING:], (-1, len(self._features.sizes)))
            return self._promising(rng, pending).tolist()

    def _spread(self, rng: RandomState, taken: np.ndarray) -> np.ndarray:
        """The centre, and then points far from all others. The first keep away from the edges."""
        features, ended = self._features, len(self._surrogate.points)
        margin = _FIRST_MARGIN * (len(taken) < 2 * _FIRST_TRIALS and ended < _FIRST_TRIALS)
        points = features.at_random(rng, _FIRST_CANDIDATES, margin)
        if len(taken):
            squares = ((features(points)[:, None] - features(taken)) ** 2).sum(axis=2).min(axis=1)
            scores = np.log(squares + 1e-12) + self._log_prior(points)
        else:
            points[0, features.sizes == 0], scores = 0.5, -np.arange(len(points), dtype=float)
        return best_accepted(points, scores, self._accepts)

    def _promising(self, rng: RandomState, pending: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        features = self._features
        beliefs = self._surrogate.beliefs(features(pending))
        points = np.vstack([beliefs.points, pending])
        rows, ended = features(points), len(beliefs.points)
        # A running trial is a rival too, or every worker would be sent to the same place.
        is_rival = np.append(beliefs.can_win, log_chance(beliefs, rows[ended:]) > math.log(0.5))
        estimates = beliefs.metrics[0](rows)[0]
        detour = self._detour(rng, beliefs, points, points[np.lexsort((estimates, ~is_rival))[0]])
        for at, choice in detour.items():
            if (is_own := points[:, at] == choice).any():
                is_rival = is_own & is_rival if (is_own & is_rival).any() else is_own
        gain = improvement(beliefs, rows[is_rival], rng)
        # A random sum of a row's columns tells it from every other row.
        weights, fading = rng.rand(rows.shape[1]), _GUESS_WEIGHT / len(self._surrogate.points)
        seen = set((rows * weights).sum(axis=1).tolist())

        def score(candidates: np.ndarray, clearance: float = 0.0) -> np.ndarray:
            candidates[:, list(detour)] = list(detour.values())
            scores = gain(new := features(candidates)) + fading * self._log_prior(candidates)
            for at, key in enumerate((new * weights).sum(axis=1).tolist()):
                scores[at] = -math.inf if key in seen else scores[at]
                seen.add(key)
            if clearance:
                is_near = cdist(new, rows, "chebyshev").min(axis=1) < clearance
                scores[is_near | (log_chance(beliefs, new) < math.log(0.8))] = -math.inf
            return scores

        leaders = points[np.lexsort((estimates, ~is_rival))[:_LEADERS]]
        best = maximise(score, features, rng, leaders, self._accepts, self._is_restricted)
        gap = cdist(features(best[None]), rows, "chebyshev").min()
        if gap >= _TOO_NEAR or not _has_stalled(beliefs, _LAST_TRIALS, _TINY_GAIN):
            return best
        # A process that is wrongly sure of itself would try the same place for ever.
        distance = math.exp(rng.uniform(*np.log(_CLEARANCES)))
        side = self._beside(best, distance, rng)
        if rng.rand() < _SIDE_STEPS and (side != best).any() and self._accepts(side):
            return side
        farther = partial(score, clearance=distance)
        return maximise(farther, features, rng, leaders, self._accepts, self._is_restricted)

    def _beside(self, point: np.ndarray, distance: float, rng: RandomState) -> np.ndarray:
        """The point, moved inwards on a range at whose end it lies. Without one, it is unmoved."""
        is_range = (self._features.sizes == 0) & self._features.active(point[None])[0]
        at_an_end = np.flatnonzero(is_range & (np.abs(point - 0.5) > 0.5 - _TOO_NEAR))
        moved = point.copy()
        if len(at_an_end):
            at = rng.choice(at_an_end)
            moved[at] += math.copysign(distance / 2, 0.5 - point[at])
        return moved

    def _detour(
        self, rng: RandomState, beliefs: Beliefs, points: np.ndarray, leader: np.ndarray
    ) -> dict[int, int]:
        """At times, an axis and a little-tried category on it, whose own optimum is to be sought.

        A process settles on the category that did well first, though another may beat it with other
        numbers. So once the leader has stopped gaining, half of the trials go to the others.
        """
        features = self._features
        axes = [at for at in features.categories if features.active(leader[None])[0, at]]
        if not axes or len(beliefs.losses) < 2 * _FIRST_TRIALS:
            return {}
        is_stalled = _has_stalled(beliefs, _PATIENCE, _SMALL_GAIN)
        if rng.rand() >= (_DETOURS_WHEN_STALLED if is_stalled else _DETOURS):
            return {}
        at = axes[rng.randint(len(axes))]
        weights = (1.0 + np.bincount(points[:, at].astype(int), minlength=features.sizes[at])) ** -2
        weights[int(leader[at])] = 0
        return {at: rng.choice(len(weights), p=weights / weights.sum())}

    def _log_prior(self, points: np.ndarray) -> np.ndarray:
        """The guesses, as a normal distribution about each (πBO: Hvarfner et al., 2022)."""
        away = (points[:, list(self._guesses)] - list(self._guesses.values())) / _GUESS_WIDTH
        return -(away**2).sum(axis=1) / 2


def _has_stalled(beliefs: Beliefs, trials: int, share: float) -> bool:
    """Whether the last `trials` have gained no more than a `share` of the losses' spread."""
    losses = beliefs.losses
    if len(losses) <= 2 * _PATIENCE:
        return False
    allowed = np.where(beliefs.can_win, losses, losses.max())
    return bool(allowed[:-trials].min() - allowed.min() <= share * spread(losses))
