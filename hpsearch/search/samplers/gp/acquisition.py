"""How much a point promises, and the search for the point that promises most."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.random import RandomState

from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.surrogate import Beliefs

_RAYS = 8
_AT_FIRST, _IN_A_ROUND, _ROUNDS, _PARENTS = 128, 64, 8, 4
_FIRST_STEP, _SHRINKING = 0.2, 0.7
_NEW_CHOICES = 0.3
_MOST_CHECKS = 200

Score = Callable[[np.ndarray], np.ndarray]
Accepts = Callable[[np.ndarray], bool]


def log_expected_improvement(mean: np.ndarray, sd: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The logarithm stays exact far below `best`, where the improvement itself rounds to 0."""
    from scipy.special import erfcx, ndtr

    z, peak = np.maximum((best - mean) / sd, -1e4), 1 / math.sqrt(2 * math.pi)
    below, above = np.minimum(z, 0), np.maximum(z, 0)
    tail = np.log(peak + below * erfcx(-below / math.sqrt(2)) / 2) - below**2 / 2
    head = np.log(above * ndtr(above) + peak * np.exp(-(above**2) / 2))
    return np.log(sd) + np.where(z < 0, tail, head)


def log_chance(beliefs: Beliefs, rows: np.ndarray) -> np.ndarray:
    """The log probability that a trial keeps to the constraints, and does not fail."""
    from scipy.special import log_ndtr

    total = np.zeros(len(rows))
    for limit in beliefs.limits:
        mean, sd = limit.posterior(rows)
        total += log_ndtr((limit.bound - mean) / np.sqrt(sd**2 + limit.noise))
    return total


def improvement(beliefs: Beliefs, rivals: np.ndarray, rng: RandomState) -> Score:
    """The log expected improvement on the `rivals`, times the chance that it counts.

    The rivals stand at their estimated values, so a lucky trial sets no bar. With several metrics,
    it is the expected volume gained beyond some random points of their front.
    """
    if not len(rivals):
        return lambda rows: log_chance(beliefs, rows)
    bars = _on_the_front(np.array([each(rivals)[0] for each in beliefs.metrics]).T, rng)

    def score(rows: np.ndarray) -> np.ndarray:
        volumes = sum(
            log_expected_improvement(*posterior(rows), bar[:, None])
            for posterior, bar in zip(beliefs.metrics, bars.T, strict=True)
        )
        return np.logaddexp.reduce(volumes) + log_chance(beliefs, rows)

    return score


def _on_the_front(losses: np.ndarray, rng: RandomState) -> np.ndarray:
    """Where random rays from beyond the worst losses leave the region that the losses dominate."""
    if losses.shape[1] == 1:
        return losses.min(axis=0, keepdims=True)
    corner = losses.max(axis=0) + 0.1
    rays = np.abs(rng.randn(_RAYS, losses.shape[1])) * (corner - losses.min(axis=0))
    reach = ((corner - losses) / rays[:, None]).min(axis=2).max(axis=1)
    return corner - reach[:, None] * rays


def maximise(
    score: Score,
    features: Features,
    rng: RandomState,
    leaders: np.ndarray,
    accepts: Accepts,
    is_restricted: bool,
) -> np.ndarray:
    """The best point that is accepted, by an evolution strategy from the `leaders` and at random.

    Only in a space that `is_restricted` are the parents checked too, since a check is slow.
    """
    near = _mutated(leaders, features, rng, _AT_FIRST, _FIRST_STEP)
    points = np.vstack([features.at_random(rng, _AT_FIRST), near])
    scores = score(points)
    for age in range(_ROUNDS):
        best = list(islice(_accepted(points, scores, accepts), _PARENTS * is_restricted))
        parents = np.array(best) if best else points[np.argsort(-scores)[:_PARENTS]]
        if age == _ROUNDS // 2:
            parents = np.vstack([parents, leaders[:1]])
        children = _mutated(parents, features, rng, _IN_A_ROUND, _FIRST_STEP * _SHRINKING**age)
        points, scores = np.vstack([points, children]), np.append(scores, score(children))
    return best_accepted(points, scores, accepts)


def best_accepted(points: np.ndarray, scores: np.ndarray, accepts: Accepts) -> np.ndarray:
    """The best point that is accepted or, if none is, the best."""
    best = points[scores.argmax()]
    return next(_accepted(points, scores, accepts), best)


def _accepted(points: np.ndarray, scores: np.ndarray, accepts: Accepts) -> Iterator[np.ndarray]:
    """The points that are accepted, best first. The others lose their scores."""
    for at in np.argsort(-scores, kind="stable")[:_MOST_CHECKS]:
        if scores[at] > -math.inf and accepts(points[at]):
            yield points[at]
        else:
            scores[at] = -math.inf


def _mutated(
    parents: np.ndarray, features: Features, rng: RandomState, count: int, step: float
) -> np.ndarray:
    """Copies of the parents, each changed on anything from one axis to all."""
    points, sizes = parents[rng.randint(len(parents), size=count)], features.sizes
    order, share = rng.rand(*points.shape), len(sizes) ** -rng.rand(count, 1)
    changes = (order < share) | (order == order.min(axis=1, keepdims=True))
    if not sizes.all():  # A new choice mostly spoils a fine step on the ranges.
        changes &= (sizes == 0) | (rng.rand(*points.shape) < _NEW_CHOICES)
    stepped = (points + step * rng.randn(*points.shape) * rng.lognormal(size=(count, 1))).clip(0, 1)
    return np.where(changes, np.where(sizes, features.at_random(rng, count), stepped), points)
