"""Choosing the score from which a row is called positive.

The lowest point of an observed cost curve follows a few rows' luck. So the scores are calibrated
by a logistic curve (Platt, 1999), and the threshold is the best by the counts that it expects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from hpsearch.model.metrics.confusion import FORMULAS, Counts

LEAST_ROWS = 20
"""Of each class, for a threshold to be more than noise."""
_EDGE = 1e-6
_ABOVE_ONE = 1 + 1e-9
_PRIOR = 0.5
"""The precision with which the curve is drawn towards taking probabilities at their word."""
_LEAST_SLOPE = 1e-6
_STEPS = 30
_CLEAR_MISFIT = 3.0
"""In standard deviations. It is high, since the observed best is the luckiest of many."""


@dataclass(frozen=True)
class ThresholdRule:
    """One of a given threshold, the costs of a false positive and negative, or a scorer."""

    are_probabilities: bool
    """Otherwise the scores are margins."""
    given: float | None = None
    costs: tuple[float, float] | None = None
    scorer: str | None = None

    @property
    def in_theory(self) -> float:
        """With no rows to go by."""
        if self.given is not None:
            return float(self.given)
        if not self.are_probabilities:
            return 0.0
        return self.costs[0] / sum(self.costs) if self.costs else 0.5

    def merit(self, counts: Counts) -> np.ndarray:
        """Greater is better."""
        return -counts.cost(*self.costs) if self.costs else FORMULAS[str(self.scorer)](counts)

    def choose(self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray | None) -> float:
        """`truth` is whether each row is positive."""
        weights = np.ones(len(scores)) if weights is None else weights.astype(float)
        kept = np.flatnonzero(np.isfinite(scores) & (weights > 0))
        if self.given is not None or not len(kept):
            return self.in_theory
        kept = kept[np.argsort(scores[kept], kind="stable")]
        scores, truth, weights = scores[kept], truth[kept].astype(float), weights[kept]
        weights = weights * weights.sum() / (weights @ weights)  # As many rows as they are worth.
        odds = logit(scores.clip(_EDGE, 1 - _EDGE)) if self.are_probabilities else scores
        slope, offset = _logistic_curve(odds, truth, weights, self.are_probabilities)
        chances, cuts = expit(slope * odds + offset), self._cuts(scores)

        def best(labels: np.ndarray) -> float:
            return float(cuts[self.merit(Counts.at(cuts, scores, labels, weights)).argmax()])

        if self.costs:
            smooth = self._score_at((np.log(self.costs[0] / self.costs[1]) - offset) / slope)
        else:
            smooth = best(chances)
        observed = best(truth)
        # Where the rows on which the two differ plainly belie the curve, the rows are right.
        disputed = weights * ((scores >= smooth) != (scores >= observed))
        deviation = np.sqrt(np.square(disputed) @ (chances * (1 - chances)))
        return observed if abs(disputed @ (truth - chances)) > _CLEAR_MISFIT * deviation else smooth

    def _cuts(self, scores: np.ndarray) -> np.ndarray:
        """One for each way to divide the rows, from calling all of them to calling none."""
        levels = np.unique(scores)
        reach = np.ptp(levels) + 1
        ends = (0, _ABOVE_ONE) if self.are_probabilities else levels[[0, -1]] + [-reach, reach]
        return np.concatenate([ends[:1], (levels[1:] + levels[:-1]) / 2, ends[1:]])

    def _score_at(self, odds: float) -> float:
        if not self.are_probabilities:
            return float(odds)
        share = float(expit(odds))
        return 0.0 if share < _EDGE else _ABOVE_ONE if share > 1 - _EDGE else share


def _logistic_curve(
    odds: np.ndarray, truth: np.ndarray, weights: np.ndarray, are_log_odds: bool
) -> tuple[float, float]:
    """Its slope and offset, by Newton's method.

    This runs after every epoch, where scikit-learn's checks would cost more than the fit.
    """
    mean = weights @ odds / weights.sum()
    spread = max(np.sqrt(weights @ np.square(odds - mean) / weights.sum()), _EDGE)
    inputs = np.column_stack([(odds - mean) / spread, np.ones(len(odds))])
    prior = np.array([spread, mean] if are_log_odds else [1.0, 0.0])
    base = logit((weights @ truth + 0.5) / (weights.sum() + 1))

    def loss(at: np.ndarray) -> float:
        fit = weights @ log_expit((2 * truth - 1) * (inputs @ at))
        return float(_PRIOR / 2 * np.square(at - prior).sum() - fit)

    found = np.array([0.0, base])
    for _ in range(_STEPS):
        chances, before = expit(inputs @ found), loss(found)
        gradient = inputs.T @ (weights * (chances - truth)) + _PRIOR * (found - prior)
        hessian = (inputs.T * (weights * chances * (1 - chances))) @ inputs + _PRIOR * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if np.abs(step).max() < 1e-4:
            break
        while loss(found - step) > before:
            step /= 2
        found = found - step
    if found[0] < _LEAST_SLOPE:  # The scores tell nothing.
        found = np.array([_LEAST_SLOPE, base])
    return float(found[0] / spread), float(found[1] - found[0] * mean / spread)
