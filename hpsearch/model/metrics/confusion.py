"""Two classes' confusion matrix at many thresholds at once, and the metrics that follow from it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np


class Counts(NamedTuple):
    """Sums of the rows' weights, each with an entry for every threshold."""

    true_positive: np.ndarray
    false_positive: np.ndarray
    false_negative: np.ndarray
    true_negative: np.ndarray

    @classmethod
    def at(
        cls, thresholds: np.ndarray, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
    ) -> Self:
        """`truth` is whether each row is positive, or the chance that it is."""
        order = np.argsort(scores, kind="stable")
        below = np.searchsorted(scores[order], thresholds)
        positives = np.append(0, np.cumsum((weights * truth)[order]))
        negatives = np.append(0, np.cumsum((weights * (1 - truth))[order]))
        missed, passed = positives[below], negatives[below]
        return cls(positives[-1] - missed, negatives[-1] - passed, missed, passed)

    @classmethod
    def of(cls, calls: np.ndarray, truth: np.ndarray, weights: np.ndarray | None) -> Self:
        """At the one threshold that made these calls."""
        tn, fn, fp, tp = np.bincount(2 * calls + truth, weights, 4).astype(float)[:, None]
        return cls(tp, fp, fn, tn)

    @property
    def has_both_classes(self) -> bool:
        return all(each.true_positive[0] + each.false_negative[0] for each in (self, self.swapped))

    @property
    def swapped(self) -> "Counts":
        """With the other class as the positive one."""
        return Counts(*self[::-1])

    def cost(self, false_positive: float, false_negative: float) -> np.ndarray:
        return false_positive * self.false_positive + false_negative * self.false_negative


Formula = Callable[[Counts], np.ndarray]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _f1(counts: Counts) -> np.ndarray:
    return _ratio(2 * counts.true_positive, 2 * counts.true_positive + counts.cost(1, 1))


def _jaccard(counts: Counts) -> np.ndarray:
    return _ratio(counts.true_positive, counts.true_positive + counts.cost(1, 1))


def _recall(counts: Counts) -> np.ndarray:
    return _ratio(counts.true_positive, counts.true_positive + counts.false_negative)


def _matthews(counts: Counts) -> np.ndarray:
    tp, fp, fn, tn = counts
    return _ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def _macro(formula: Formula) -> Formula:
    return lambda counts: (formula(counts) + formula(counts.swapped)) / 2


def _weighted(formula: Formula) -> Formula:
    def mean(counts: Counts) -> np.ndarray:
        share = _ratio(counts.true_positive + counts.false_negative, np.sum(counts, axis=0))
        return share * formula(counts) + (1 - share) * formula(counts.swapped)

    return mean


FORMULAS: dict[str, Formula] = {
    "f1": _f1,
    "f1_macro": _macro(_f1),
    "f1_weighted": _weighted(_f1),
    "jaccard": _jaccard,
    "jaccard_macro": _macro(_jaccard),
    "jaccard_weighted": _weighted(_jaccard),
    "balanced_accuracy": _macro(_recall),
    "recall_macro": _macro(_recall),
    "matthews_corrcoef": _matthews,
}
"""The scorers that get a threshold. Accuracy's is a half; precision's and recall's are trivial."""
