"""Hyperparameter importance, from a forest fitted to the trials' ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from hpsearch.results.advice.evidence import ELSEWHERE, Evidence, Observations, weigh
from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.trial import State, Trial, as_loss

LEAST_TRIALS = 8
_POINTS = 9
_MOST_TRIALS = 600
_BACKGROUND = 100


@dataclass(frozen=True)
class ParameterImportance:
    share: float
    """The share of the variance that the parameters explain one at a time."""
    ranks: list[float]
    """The expected rank, from 0 (best) to 1, along its range or for each of its choices."""
    evidence: Evidence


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
    total = sum(curve.var() for curve in curves.values()) or 1.0
    return {
        name: ParameterImportance(float(each.var() / total), each.tolist(), evidence[name])
        for name, each in curves.items()
    }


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
    from sklearn.ensemble import RandomForestRegressor  # Slow to import.

    X = sample.places
    forest = RandomForestRegressor(32, min_samples_leaf=2, random_state=0).fit(X, sample.ranks)
    curves = {}
    for column, (name, dimension) in enumerate(dimensions.items()):
        count = min(len(dimension.values), 100) if isinstance(dimension, Choices) else _POINTS
        points = np.linspace(0, 1, count)
        if isinstance(dimension, Range) and dimension.has_special:
            points = np.append(ELSEWHERE, points)
        rows = np.repeat(X[None, :_BACKGROUND], len(points), axis=0)
        rows[:, :, column] = points[:, None]
        curves[name] = forest.predict(np.vstack(list(rows))).reshape(len(points), -1).mean(axis=1)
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
