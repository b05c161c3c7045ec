"""Hyperparameter importance, from a forest fitted to the trials' ranks, and the evidence for it.

A forest gives no error bars, and on few trials it overlooks most parameters. So whether a parameter
matters rests on a least-squares fit, with a polynomial for each range and a term for each choice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.spatial.distance import cdist
from scipy.special import fdtrc
from scipy.stats import rankdata

from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.trial import State, Trial, as_loss

ELSEWHERE = -1.0
"""The position of a value that is inactive, or not on its dimension's scale."""
SMALL_EFFECT = 0.2
"""A standard deviation, against that of the losses over the space."""
_OUTLYING, _GAP_IN_DEVIATIONS = 4, 1.5
_CLEAR, _TREND, _SUSPECT = 0.01, 0.05, 0.002
"""P-values. The last is for each of the many ways in which an effect is looked for."""
_CONFIDENCE = 0.9
_TRIALS_A_TERM, _MOST_DEGREE, _FINE_DEGREE = 2, 3, 10
_LEAST_FREEDOM = 4
_POINTS, _DRAWS, _SETTINGS = 21, 400, 4000
_TINY = 1e-9
LEAST_TRIALS = 8
_CURVE_POINTS = 9
_MOST_TRIALS = 600
_BACKGROUND = 100


@dataclass(frozen=True)
class Evidence:
    matters: bool
    """Chance does not explain its effect."""
    is_inert: bool
    """No effect shows, and there are trials enough for one of `SMALL_EFFECT` to have shown."""


class Observations(NamedTuple):
    """A row for each trial."""

    places: np.ndarray
    """The position in each dimension."""
    ranks: np.ndarray
    losses: np.ndarray
    is_complete: np.ndarray


def weigh(dimensions: Mapping[str, Range | Choices], sample: Observations) -> dict[str, Evidence]:
    places, ranks, losses, is_complete = sample
    degree = min(max((len(ranks) - 1) // (_TRIALS_A_TERM * len(dimensions)), 1), _MOST_DEGREE)
    columns = list(zip(dimensions.values(), places.T, strict=True))
    terms = [_terms(dimension, own, degree) for dimension, own in columns]
    worst, scale = _yardstick(dimensions, sample)
    usual, every = np.isfinite(losses) & (losses <= worst), np.ones_like(is_complete)
    sizes = np.where(usual, losses - losses.min(), 0) / scale if scale else np.zeros(len(ranks))
    # Some parameters tell only at the end of training, or only where the others are right.
    views = (every, ranks), (is_complete, ranks), (ranks <= np.median(ranks), ranks), (usual, sizes)
    found = {}
    for at, (name, (dimension, own)) in enumerate(zip(dimensions, columns, strict=True)):
        # Whether it is active is its parent's effect.
        is_unset = (own == ELSEWHERE) & (not getattr(dimension, "has_special", False))
        rest = np.column_stack([every, is_unset, *terms[:at], *terms[at + 1 :]])
        along = _terms(dimension, _spread(dimension), degree)
        is_small = _most_effect(rest[usual], terms[at][usual], along, sizes[usual]) < SMALL_EFFECT
        if isinstance(dimension, Choices):  # A few trials may hide that a choice is erratic.
            is_small = is_small and terms[at].sum(axis=0).min() > _LEAST_FREEDOM
        plain = terms[at], _terms(dimension, own, 1)
        chances = (
            _p_value(rest[rows], shape[rows], scores[rows])
            for shape in (*plain, *_subtler(dimension, places, at))
            for rows, scores in views
        )
        matters = any(
            _p_value(rest[rows], shape[rows], ranks[rows]) < _CLEAR
            for shape in plain
            for rows in (every, is_complete)
        )
        has_a_trend = _p_value(rest[usual], plain[1][usual], sizes[usual]) < _TREND
        is_inert = bool(scale) and is_small and not (matters or has_a_trend)
        is_inert = is_inert and all(p > _SUSPECT for p in chances)
        found[name] = Evidence(matters, is_inert)
    return found


def _yardstick(
    dimensions: Mapping[str, Range | Choices], sample: Observations
) -> tuple[float, float]:
    """The loss past which a trial is an outlier, and how much losses differ over the space.

    A sampler heaps its trials on one spot, so random settings take the nearest trial's loss.
    """
    rng = np.random.default_rng(0)
    spread = np.column_stack([rng.choice(_spread(each), _SETTINGS) for each in dimensions.values()])
    losses = sample.losses[cdist(spread, sample.places).argmin(axis=1)]
    if not len(losses := losses[np.isfinite(losses)]):
        return 0.0, 0.0
    # Beside a few ruinous settings every effect would look small, so the gap to the best counts.
    gap = float(np.median(losses) - (best := sample.losses.min())) or float(losses.mean() - best)
    return best + _OUTLYING * gap, min(float(losses.std()), gap / _GAP_IN_DEVIATIONS)


def _terms(dimension: Range | Choices, places: np.ndarray, degree: int) -> np.ndarray:
    if isinstance(dimension, Choices):
        return np.isclose(places[:, None], _spread(dimension)).astype(float)
    is_on_scale = places != ELSEWHERE
    curves = legvander(2 * places - 1, degree)[:, 1:] * is_on_scale[:, None]
    return np.column_stack([curves, ~is_on_scale]) if dimension.has_special else curves


def _spread(dimension: Range | Choices) -> np.ndarray:
    """Positions over the whole dimension, since a sampler gathers where a parameter is best."""
    if isinstance(dimension, Choices):
        return np.linspace(0, 1, len(dimension.values))[:_DRAWS]
    units = (np.arange(_POINTS) + 0.5) / _POINTS
    places = [dimension.to_unit(dimension.from_unit(unit)) for unit in units]
    return np.array(places + [ELSEWHERE] * (_POINTS * dimension.has_special))


def _subtler(dimension: Range | Choices, places: np.ndarray, at: int) -> list[np.ndarray]:
    """Terms for a narrow bump, and for an effect whose sign depends on another parameter."""
    own, others = _terms(dimension, places[:, at], 1), np.delete(places, at, axis=1)
    own, others = own - own.mean(axis=0), others - others.mean(axis=0)
    products = (own[:, :, None] * others[:, None, :]).reshape(len(own), -1)
    return [_terms(dimension, places[:, at], _FINE_DEGREE), products]


def _residual(terms: np.ndarray, ranks: np.ndarray) -> tuple[float, int]:
    """The sum of squares that a fit leaves, and its degrees of freedom."""
    weights, _, used, _ = np.linalg.lstsq(terms, ranks, rcond=_TINY)
    return float(np.square(ranks - terms @ weights).sum()) + _TINY, len(ranks) - int(used)


def _p_value(rest: np.ndarray, own: np.ndarray, ranks: np.ndarray) -> float:
    """The p-value of the F test for adding `own` to `rest`."""
    if len(ranks) <= _LEAST_FREEDOM:
        return 1.0
    before, had = _residual(rest, ranks)
    after, freedom = _residual(np.hstack([rest, own]), ranks)
    if freedom < _LEAST_FREEDOM or had <= freedom:
        return 1.0
    ratio = max(before - after, 0) / (had - freedom) / (after / freedom)
    return float(fdtrc(had - freedom, freedom, ratio))


def _most_effect(rest: np.ndarray, own: np.ndarray, along: np.ndarray, sizes: np.ndarray) -> float:
    """An upper bound on the standard deviation of the parameter's curve."""
    if len(sizes) <= _LEAST_FREEDOM:
        return np.inf
    terms = np.hstack([rest, own])
    squares, freedom = _residual(terms, sizes)
    if freedom < _LEAST_FREEDOM:
        return np.inf
    # The ridge leaves a vast doubt about whatever no trial has tried.
    scales, axes = np.linalg.eigh(terms.T @ terms + _TINY * np.eye(terms.shape[1]))
    root = axes / np.sqrt(np.maximum(scales, _TINY))
    rng = np.random.default_rng(0)
    noise = np.sqrt(squares / rng.chisquare(freedom, _DRAWS))
    draws = root.T @ (terms.T @ sizes)[:, None] + noise * rng.normal(size=(len(root), _DRAWS))
    curves = (along - along.mean(axis=0)) @ root[rest.shape[1] :] @ draws
    return float(np.quantile(curves.std(axis=0), _CONFIDENCE))


@dataclass(frozen=True)
class ParameterImportance:
    share: float
    """The share of the variance that the parameters explain one at a time."""
    ranks: list[float]
    """The expected rank, from 0 (best) to 1, along its range or for each of its choices."""
    evidence: Evidence
    spread: tuple[float, float] = (0.0, 1.0)
    """The range of the shares in nine tenths of the trees, each fitted to a bootstrap sample."""


def hyperparameter_importance(
    dimensions: Mapping[str, Range | Choices], trials: Sequence[Trial], direction: str
) -> dict[str, ParameterImportance]:
    """Ranks let pruned and diverged trials count, and keep a few huge losses from ruling."""
    judged = [trial for trial in trials if trial.value is not None or trial.diverged]
    if len(judged) < LEAST_TRIALS or not dimensions:
        return {}
    sample = _sample(dimensions, judged, direction)
    curves, evidence = _expected_ranks(dimensions, sample), weigh(dimensions, sample)
    # Pruning ranks trials by how fast they start, which hides what pays off only by the end.
    complete = [trial for trial in judged if trial.state == State.COMPLETE]
    if LEAST_TRIALS <= len(complete) < len(judged):
        at_the_end = _expected_ranks(dimensions, _sample(dimensions, complete, direction))
        curves = {name: (curve + at_the_end[name]) / 2 for name, curve in curves.items()}
    means = [each.mean(axis=0) for each in curves.values()]
    shares = _shares(np.array([each.var() for each in means]))
    by_tree = _shares(np.array([each.var(axis=1) for each in curves.values()]))
    lows, highs = np.quantile(by_tree, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2], axis=1)
    spreads = np.c_[np.minimum(lows, shares), np.maximum(highs, shares)].tolist()
    return {
        name: ParameterImportance(float(share), mean.tolist(), evidence[name], tuple(spread))
        for name, share, mean, spread in zip(curves, shares, means, spreads, strict=True)
    }


def _shares(variances: np.ndarray) -> np.ndarray:
    return variances / np.maximum(variances.sum(axis=0), _TINY)


def _sample(
    dimensions: Mapping[str, Range | Choices], judged: Sequence[Trial], direction: str
) -> Observations:
    rng = np.random.default_rng(0)
    some = rng.permutation(len(judged))[:_MOST_TRIALS]
    X = np.array([[position(d, judged[i], name) for name, d in dimensions.items()] for i in some])
    is_complete = np.array([judged[i].state == State.COMPLETE for i in some])
    losses = np.array([as_loss(judged[i].value, direction) for i in some])
    return Observations(X, _ranks(judged, direction)[some], losses, is_complete)


def _expected_ranks(
    dimensions: Mapping[str, Range | Choices], sample: Observations
) -> dict[str, np.ndarray]:
    """For each parameter, a curve from each tree."""
    from sklearn.ensemble import RandomForestRegressor  # Slow to import.

    X = sample.places
    forest = RandomForestRegressor(32, min_samples_leaf=2, random_state=0).fit(X, sample.ranks)
    curves = {}
    for column, (name, dimension) in enumerate(dimensions.items()):
        count = min(len(dimension.values), 100) if isinstance(dimension, Choices) else _CURVE_POINTS
        points = np.linspace(0, 1, count)
        if isinstance(dimension, Range) and dimension.has_special:
            points = np.append(ELSEWHERE, points)
        rows = np.repeat(X[None, :_BACKGROUND], len(points), axis=0)
        rows[:, :, column] = points[:, None]
        flat = rows.reshape(-1, X.shape[1]).astype(np.float32)
        ranks = np.array([tree.predict(flat, check_input=False) for tree in forest.estimators_])
        curves[name] = ranks.reshape(len(ranks), len(points), -1).mean(axis=2)
    return curves


def position(dimension: Range | Choices, trial: Trial, name: str) -> float:
    """Where a trial's value lies in a dimension, from 0 to 1, or -1 if it is not on its scale."""
    value = trial.params.get(name)
    if name not in trial.params or not dimension.holds(value):
        return ELSEWHERE
    if isinstance(dimension, Choices):
        return (dimension.position(value) or 0) / max(len(dimension.values) - 1, 1)
    is_on_scale = is_number(value) and not dimension.is_special(value)
    return dimension.to_unit(value) if is_on_scale else ELSEWHERE  # type: ignore[arg-type]


def _ranks(trials: Sequence[Trial], direction: str) -> np.ndarray:
    """A pruned trial ranks below the complete ones, by its last value."""
    by_value = rankdata([as_loss(trial.value, direction) for trial in trials])
    is_cut = np.array([trial.state != State.COMPLETE for trial in trials])
    return rankdata(by_value + len(trials) * is_cut) / len(trials)
