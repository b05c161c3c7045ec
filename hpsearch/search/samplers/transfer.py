"""The model behind a warm start: what related studies say of this one, given its first results.

Each source has a Gaussian process of its own. Their mean is the prior for this study, and the ways
in which they differ from each other are the ways in which this one is expected to differ.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from hpsearch.search.job import derive_seed
from hpsearch.search.samplers.cube import UnitCube
from hpsearch.search.samplers.gp.acquisition import log_expected_improvement, maximise
from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.process import Kernel, Posterior, Warp
from hpsearch.search.samplers.gp.surrogate import one_thread
from hpsearch.search.samplers.warm import Accepts, Related, WarmStart, loss_of, nearest
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import Trial

_MOST_TRIALS = 100
"""Of each source, and of the study's own."""
_LEADERS = 5
_OFFSET = 2.0
"""A mild warp, since a sharp well around a source's best would lie in the wrong place."""
_AT_RANDOM, _LEAST_DEPTH = 256, 0.3
_UNEXPLAINED = {0.003: 0.07, 0.01: 0.3, 0.03: 0.7, 0.1: 1.0, 0.3: 0.8}
"""The variances that the sources may leave unexplained, on their scale, and the odds of each."""
_ADDITIVE_SHARE, _NOISE, _SHORTER = 0.02, 1e-4, 0.7
_SCALES = np.geomspace(0.002, 3, 40)


class Transfer:
    """A warm start's `Guide`. It keeps nothing that a resumed search would lack."""

    def __init__(
        self, warm: WarmStart, space: Space, objectives: Objectives, seed: int, on_grid: bool
    ) -> None:
        self._warm, self._space, self._objectives = warm, space, objectives
        self._seed, self._on_grid = seed, on_grid

    def __call__(
        self, number: int, finished: Sequence[Trial], running: Sequence[Trial], accepts: Accepts
    ) -> Iterator[Params]:
        """Settings to try, or none if it is the sampler's turn or no source can be trusted."""
        if self._warm.chooses(number) and self._cube.axes:
            with one_thread():
                found = self._choose(number, finished[-_MOST_TRIALS:], running, accepts)
            yield from filter(accepts, found)

    def _choose(
        self, number: int, finished: Sequence[Trial], running: Sequence[Trial], accepts: Accepts
    ) -> list[Params]:
        points = self._points([each.params for each in finished])
        losses = _finite(np.array([loss_of(each, self._objectives) for each in finished]))
        rows = self._features(points)
        if not (sources := [each for each in self._sources if each.agrees(rows, losses)]):
            return []
        pending = self._features(self._points([each.params for each in running]))
        belief = _Belief(sources, rows, losses, pending)
        if number == self._warm.first:
            bests = np.array([each.leaders[0] for each in sources])
            order = belief.prior(self._features(bests))[0].argsort(kind="stable")
            found = [self._settings(bests[at], sources[at].best) for at in order]
            if any(map(accepts, found)):
                return found
        point = maximise(
            lambda candidates: belief.improvement(self._features(candidates)),
            self._features,
            RandomState(derive_seed(self._seed, "warm", number)),
            np.vstack([points[losses.argsort()[:2]], *(each.leaders for each in sources)]),
            lambda point: accepts(self._settings(point, {})),
            bool(self._space.rules or self._objectives.constraints),
        )
        return [self._settings(point, {})]

    @cached_property
    def _cube(self) -> UnitCube:
        return UnitCube(self._space, self._seed)

    @cached_property
    def _features(self) -> Features:
        return Features(self._space, self._cube)

    @cached_property
    def _sources(self) -> list["_Source"]:
        found = []
        for source in filter(None, map(_thinned, self._warm.sources)):
            settings = [nearest(self._space, params) for params, _ in source]
            losses = _finite(np.array([loss for _, loss in source]))
            best = nearest(self._space, source[0][0], self._on_grid)
            found.append(_Source(self._features, self._points(settings), losses, best))
        return found

    def _points(self, settings: Sequence[Params]) -> np.ndarray:
        points = [self._cube.point(nearest(self._space, p), at) for at, p in enumerate(settings)]
        return np.array(points, float).reshape(len(settings), len(self._cube.axes))

    def _settings(self, point: np.ndarray, exact: Params) -> Params:
        values = self._cube.values(point.tolist()) | exact
        return self._space.settle(nearest(self._space, values, self._on_grid))


class _Source:
    """A related study's losses at any rows: 0 at its best, and 1 at a typical setting."""

    def __init__(
        self, features: Features, points: np.ndarray, losses: np.ndarray, best: Params
    ) -> None:
        self.leaders, self.best = points[:_LEADERS], best
        rows, warped = features(points), Warp(losses, _OFFSET)(losses)
        self.kernel = Kernel.fit(features, rows, warped, warps=False)
        self._posterior = Posterior(self.kernel, rows, warped, rows[:0])
        self._least = self._posterior(rows)[0].min()
        anywhere = self._posterior(features(features.at_random(RandomState(0), _AT_RANDOM)))[0]
        self._depth = max(np.median(anywhere) - self._least, _LEAST_DEPTH)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (self._posterior(rows)[0] - self._least) / self._depth

    def agrees(self, rows: np.ndarray, losses: np.ndarray) -> bool:
        """Whether it orders pairs of trials rightly, each counting by the gap that it foresaw."""
        foreseen = self(rows)
        return ((foreseen[:, None] - foreseen) * np.sign(losses[:, None] - losses)).sum() >= 0


class _Fit(NamedTuple):
    likelihood: float
    kernel: Kernel
    root: np.ndarray
    """The inverse of the covariance's Cholesky factor."""
    whitened: np.ndarray


class _Belief:
    """A Gaussian process for this study. At the `pending` rows it takes its own mean as seen."""

    def __init__(
        self, sources: Sequence[_Source], rows: np.ndarray, losses: np.ndarray, pending: np.ndarray
    ) -> None:
        self._sources, self._known = sources, np.vstack([rows, pending])
        self._mean, self._spreads = self.prior(self._known)
        fits = (self._fitted(losses, *each) for each in _UNEXPLAINED.items())
        self._fit = max(fits, key=lambda each: each.likelihood)
        self._best = self._predict(self._known)[0].min(initial=1.0)

    def improvement(self, rows: np.ndarray) -> np.ndarray:
        return log_expected_improvement(*self._predict(rows), self._best)

    def prior(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources' mean, and their deviations, whose products are their covariance."""
        foreseen = np.array([each(rows) for each in self._sources])
        mean = foreseen.mean(axis=0)
        return mean, (foreseen - mean).T / np.sqrt(len(foreseen))

    def _fitted(self, losses: np.ndarray, unexplained: float, odds: float) -> _Fit:
        """The losses are stretched to the sources' scale by whichever factor is most likely."""
        kernels, seen = [each.kernel for each in self._sources], len(losses)
        lengths = _SHORTER * np.exp(np.log([each.lengths for each in kernels]).mean(axis=0))
        joint = unexplained * (1 + 2 / len(kernels))  # A few sources show few ways to differ.
        kernel = replace(kernels[0], lengths=lengths, joint=joint, additive=_ADDITIVE_SHARE * joint)
        known = kernel.embed(self._known)
        covariance = kernel(known, known) + self._spreads @ self._spreads.T
        root = np.linalg.inv(np.linalg.cholesky(covariance + _NOISE * np.eye(len(covariance))))
        likelihood, whitened = np.log(odds), np.zeros(len(root))
        if seen:
            prior, own = self._mean[:seen], root[:seen, :seen]
            gaps = (_SCALES[:, None] * Warp(losses, _OFFSET)(losses) + prior.mean() - prior) @ own.T
            by_scale = (seen - 1) * np.log(_SCALES) - (gaps**2).sum(axis=1) / 2
            likelihood += by_scale.max() + np.log(own.diagonal()).sum()
            whitened[:seen] = gaps[by_scale.argmax()]
        return _Fit(likelihood, kernel, root, whitened)

    def _predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (prior, spreads), (_, kernel, root, whitened) = self.prior(rows), self._fit
        embedded = kernel.embed(rows)
        shared = (kernel(embedded, kernel.embed(self._known)) + spreads @ self._spreads.T) @ root.T
        variance = kernel.variance(embedded) + (spreads**2).sum(axis=1) - (shared**2).sum(axis=1)
        return prior + shared @ whitened, np.sqrt(np.maximum(variance, 1e-12))


def _thinned(source: Related) -> Related:
    """Its best trials, and an even sample of the others."""
    half = _MOST_TRIALS // 2
    return [*source[:half], *source[half :: max(-(-(len(source) - half) // half), 1)]]


def _finite(losses: np.ndarray) -> np.ndarray:
    """A trial without a loss stands a little behind the worst."""
    known = losses[np.isfinite(losses)]
    worst = known.max() + (0.1 * np.ptp(known) or 1.0) if len(known) else 0.0
    return np.where(np.isfinite(losses), losses, worst)
