"""Thresholds for two classes: the study's rule, the choice of a threshold, and what it does.

The lowest point of an observed cost curve follows a few rows' luck. So the scores are calibrated
by a logistic curve (Platt, 1999), and the threshold is the best by the counts that it expects.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from hpsearch.data.rows import Rows
from hpsearch.model.outputs import Outputs
from hpsearch.spec.decision import DecisionSpec
from hpsearch.utils.errors import InputError

_LEAST_ROWS = 20
"""The rows needed of each class, for a threshold to be more than noise."""
_EDGE = 1e-6
_ABOVE_ONE = 1 + 1e-9
_PRIOR = 0.5
"""The precision with which the curve is drawn towards taking probabilities at their word."""
_LEAST_SLOPE = 1e-6
_STEPS = 30
_CLEAR_MISFIT = 3.0
"""A number of standard deviations. It is high, as the observed best is the luckiest of many."""
_CURVE_POINTS = 100
_MOST_BINS, _ROWS_A_BIN = 10, 30


class ScoredRows(NamedTuple):
    """Each row's score, whether it is positive (1 or 0), and its weight."""

    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray


class Counts(NamedTuple):
    """The confusion matrix, as sums of the rows' weights, with an entry for every threshold."""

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
        """The counts at the one threshold that made these calls."""
        tn, fn, fp, tp = np.bincount(2 * calls + truth, weights, 4).astype(float)[:, None]
        return cls(tp, fp, fn, tn)

    @property
    def has_both_classes(self) -> bool:
        return all(each.true_positive[0] + each.false_negative[0] for each in (self, self.swapped))

    @property
    def swapped(self) -> "Counts":
        """The counts with the other class as the positive one."""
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


@dataclass(frozen=True)
class ThresholdRule:
    """One of a given threshold, the costs of a false positive and negative, or a scorer."""

    are_probabilities: bool
    """Otherwise the scores are margins."""
    given: float | None = None
    costs: tuple[float, float] | None = None
    scorer: str | None = None
    has_enough_rows: bool = True
    """Whether the validation rows have enough of each class for a sound choice."""

    @property
    def in_theory(self) -> float:
        """The threshold where there are no rows to go by."""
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

    def outcome(self, threshold: float, test: ScoredRows | None) -> dict[str, Any]:
        """The fields of the summary's `decision`: the threshold, and what it does to test rows."""
        found: dict[str, Any] = {
            "threshold": threshold,
            "scale": "probability" if self.are_probabilities else "margin",
            "chosen_for": "cost" if self.costs else self.scorer,
        }
        if test:
            counts = Counts.at(np.array([threshold, -np.inf, np.inf]), *test)
            number = int if (test.weights == 1).all() else float
            found["confusion"] = {name: number(each[0]) for name, each in counts._asdict().items()}
            if self.costs:
                found |= zip(("cost", "always", "never"), counts.cost(*self.costs), strict=True)
        return found

    def curves(self, threshold: float, scored: Mapping[str, ScoredRows]) -> dict[str, Any]:
        """The fields of the diagnostics. The calibration curve is of the last of `scored`."""
        every = np.concatenate([each.scores for each in scored.values()])
        cuts = np.linspace(np.nanmin(every), np.nanmax(every), _CURVE_POINTS)
        cuts = np.sort(np.append(cuts, np.clip(threshold, cuts[0], cuts[-1])))
        curves = {}
        for name, rows in scored.items():
            counts = Counts.at(cuts, *rows)
            # With a given threshold, any mistake costs 1.
            row_cost = counts.cost(*self.costs or (1, 1)) / np.sum(counts, axis=0)
            values = self.merit(counts) if self.scorer else row_cost
            curves[name] = list(zip(cuts.tolist(), values.tolist(), strict=True))
        shown = _calibration(*[*scored.values()][-1]) if self.are_probabilities else []
        return {"by_threshold": curves, "calibration": shown}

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


def rule_for(
    scorer: str,
    outputs: Outputs,
    decision: DecisionSpec | None,
    methods: Sequence[str],
    validation: Rows,
) -> tuple[ThresholdRule | None, list[str]]:
    """The rule that a study's metric and `decision` call for, if any, and warnings."""
    method = next((m for m in ("predict_proba", "decision_function") if m in methods), None)
    if decision:
        _check(decision, outputs, method)
    elif not (outputs.has_two_classes and scorer in FORMULAS and method):
        return None, []
    counted = validation.y if validation.weights is None else validation.y[validation.weights > 0]
    fewest = min(int(np.count_nonzero(counted == code)) for code in (0, 1))
    few = f"The validation rows have only {fewest} of the rarer class"
    are_probabilities, is_enough = method == "predict_proba", fewest >= _LEAST_ROWS
    if decision is None:
        if is_enough:
            return ThresholdRule(are_probabilities, scorer=scorer), []
        usual = "a probability of 0.5" if are_probabilities else "a margin of 0"
        return None, [
            f"{few}, and choosing a threshold for {scorer} takes {_LEAST_ROWS}, so it stays "
            f"at {usual}. If trials score alike, use `metric: average_precision` with a `decision`."
        ]
    costs, warnings = decision.costs, []
    if costs and not is_enough:
        warnings.append(f"{few}, so the threshold for these costs is rough.")
    if costs and costs[0] != costs[1] and scorer == "accuracy":
        warnings.append(
            "Trials and the verdict go by accuracy, which counts both mistakes alike, so a cheap "
            "model may score badly. `metric: roc_auc` suits these costs better."
        )
    return ThresholdRule(are_probabilities, decision.threshold, costs, None, is_enough), warnings


def _check(decision: DecisionSpec, outputs: Outputs, method: str | None) -> None:
    task, widths = outputs.task, outputs.widths
    if not outputs.has_two_classes:
        found = f"there are {widths[0]}" if task == "classification" else "the task is regression"
        found = "there are several targets" if len(widths) > 1 else found
        raise InputError(f"this is for two classes, and {found}. Remove it.", "decision")
    if method is None:
        raise InputError(
            "a threshold needs predict_proba or decision_function, and this estimator has "
            "neither. Remove this, or tune another.",
            "decision",
        )
    given = decision.threshold
    if method == "predict_proba" and given is not None and not 0 < given < 1:
        message = f"must be a probability above 0 and below 1, such as 0.3, not {given}."
        raise InputError(message, "decision.threshold")


def _calibration(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> list[tuple[float, float]]:
    """Bins hold equal shares of the probabilities' spread, so a rare class's few rows get some."""
    order = np.argsort(scores, kind="stable")
    spread = np.cumsum(np.sqrt(scores * (1 - scores))[order] + 1e-9)
    count = int(np.clip(len(scores) // _ROWS_A_BIN, 2, _MOST_BINS))
    # Equal scores share a bin.
    bins = (count * spread[np.searchsorted(scores[order], scores)] / spread[-1]).astype(int)
    total, said, seen = (
        np.bincount(bins.clip(0, count - 1), weights * each) for each in (1, scores, truth)
    )
    return [(float(said[i] / total[i]), float(seen[i] / total[i])) for i in np.flatnonzero(total)]


def _logistic_curve(
    odds: np.ndarray, truth: np.ndarray, weights: np.ndarray, are_log_odds: bool
) -> tuple[float, float]:
    """The curve's slope and offset, by Newton's method.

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
