"""The study's metric: scikit-learn's scorers, with losses shown positive."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hpsearch.data.rows import Rows
from hpsearch.model.metrics.threshold import FORMULAS, Counts, ScoredRows, ThresholdRule, rule_for
from hpsearch.model.outputs import Outputs
from hpsearch.nn.scoring import score_function, skill
from hpsearch.spec.decision import DecisionSpec

SKILL = "skill"
_LIKELIHOOD_RATIOS = ("positive_likelihood_ratio", "neg_negative_likelihood_ratio")
ABOUT_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision", *_LIKELIHOOD_RATIOS)
"""The scorers whose value depends on which of two classes is the positive one."""
NEED_PROBABILITIES = ("log_loss", "brier", "roc_auc_ov")
NEED_RANKS = ("roc_auc", "average_precision", "top_k")
_MOST_ROWS_FOR_A_CONSTANT = 50_000


@dataclass(frozen=True)
class Metric:
    scorer: str
    """scikit-learn's name, or `skill` for targets of mixed kinds."""
    outputs: Outputs
    positive: int = 1
    """The code of the positive one of two classes."""
    rule: ThresholdRule | None = None
    """How a finished model gets its threshold. It has no part in `of`."""
    seeks_threshold: bool = False
    """Whether `of` scores outputs at the threshold that suits them, as a search must."""

    @classmethod
    def named(cls, name: str, direction: str, outputs: Outputs, positive: int) -> "Metric":
        """The metric that a summary names, for a saved model's outputs."""
        return cls(f"neg_{name}" if direction == "minimize" else name, outputs, positive)

    def with_threshold(
        self, decision: DecisionSpec | None, methods: Sequence[str], validation: Rows
    ) -> tuple["Metric", list[str]]:
        """The metric with its rule, and warnings. The trials' scores never depend on `decision`."""
        rule, doubts = rule_for(self.scorer, self.outputs, decision, methods, validation)
        if rule is None:
            return self, doubts
        method = "predict_proba" if rule.are_probabilities else "decision_function"
        outputs = replace(self.outputs, method=method)
        seeks = self.takes_a_threshold and rule.has_enough_rows
        return replace(self, outputs=outputs, rule=rule, seeks_threshold=seeks), doubts

    @property
    def plain(self) -> "Metric":
        """The metric for outputs that have been through `judged`."""
        return replace(self, rule=None, seeks_threshold=False)

    @property
    def judges_calls(self) -> bool:
        """Whether it sees only which of two classes is predicted."""
        sees_more = any(word in self.scorer for word in (*NEED_PROBABILITIES, *NEED_RANKS))
        return self.outputs.has_two_classes and not sees_more

    @property
    def takes_a_threshold(self) -> bool:
        return self.outputs.has_two_classes and self.scorer in FORMULAS

    @property
    def name(self) -> str:
        return self.scorer.removeprefix("neg_")

    @property
    def direction(self) -> str:
        return "maximize" if self.name == self.scorer else "minimize"

    @property
    def is_quick(self) -> bool:
        return self.scorer == SKILL or score_function(self.scorer) is not None

    @property
    def is_about_one_class(self) -> bool:
        return self.scorer in ABOUT_ONE_CLASS and self.outputs.widths == [2]

    def shown(self, score: float) -> float:
        """A scorer's value, where greater is better, with the metric's own sign; or the reverse."""
        return float(score if self.direction == "maximize" else -score)

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.outputs.scores(outputs, self.positive)

    def scored(self, rows: Rows, outputs: np.ndarray) -> ScoredRows:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights.astype(float)
        return ScoredRows(self.scores(outputs), (rows.y == self.positive).astype(float), weights)

    def constant(self, train: Rows, count: int) -> np.ndarray:
        """A constant prediction's outputs. With a threshold, the better of "always" and "never"."""
        if self.rule is None or not self.judges_calls:
            return self.outputs.constant(train.y, count, train.weights)
        known = np.flatnonzero(train.labelled)
        some = np.random.default_rng(0).permutation(known)[:_MOST_ROWS_FOR_A_CONSTANT]
        truth, weights = train.y[some], train.weights_at(some)
        calls = [np.tile(call, (len(some), 1)) for call in np.eye(2)]
        merits = [self.shown(self.plain.of(truth, each, weights)) for each in calls]
        return np.tile(np.eye(2)[np.argmax(merits)], (count, 1))

    def called(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        return self.outputs.called(outputs, self.positive, threshold)

    def judged(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        """What the metric sees of a model that has this threshold."""
        return self.called(outputs, threshold) if self.judges_calls else outputs

    def of_each_row(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray | None:
        """Values whose mean is `of`, where one number a row can stand for many probabilities."""
        if self.scorer == "neg_log_loss":
            tiny = np.finfo(outputs.dtype).eps
            given = outputs[np.arange(len(truth)), truth]
            return -np.log(given.clip(tiny, 1 - tiny), dtype=np.float64)
        if self.scorer == "accuracy" and not self.seeks_threshold:
            return (outputs.argmax(axis=1) == truth).astype(np.float64)
        return None

    def of(
        self, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        if self.seeks_threshold and self.takes_a_threshold:
            own = ThresholdRule(self.outputs.method == "predict_proba", scorer=self.scorer)
            threshold = own.choose(self.scores(outputs), truth == self.positive, weights)
            outputs = self.called(outputs, threshold)
        if self.takes_a_threshold:
            counts = Counts.of(
                outputs.argmax(axis=1) == self.positive, truth == self.positive, weights
            )
            if counts.has_both_classes:  # Otherwise scikit-learn's conventions decide.
                return float(FORMULAS[self.scorer](counts)[0])
        if self.scorer == SKILL:
            return skill(truth, outputs, self.outputs.widths, row_weights=weights)
        if quick := score_function(self.scorer):
            return self.shown(quick(truth, outputs, weights))
        if self.scorer in _LIKELIHOOD_RATIOS and self.is_about_one_class:
            alarms = outputs.argmax(axis=1) == self.positive
            calls = alarms if self.direction == "maximize" else ~alarms
            return _likelihood_ratio(truth == self.positive, calls, weights)
        from sklearn.metrics import get_scorer  # Slow to import, and seldom needed.

        if self.scorer == "neg_max_error" and weights is not None:  # Repeats do not change it.
            truth, outputs, weights = truth[weights > 0], outputs[weights > 0], None
        # scikit-learn's positive class is the last.
        is_reversed = self.is_about_one_class and self.positive == 0
        replay = (
            _Numbers()
            if self.outputs.task == "regression"
            else _Classes(outputs.shape[1], is_reversed)
        )
        extras = {} if weights is None else {"sample_weight": weights}
        truth = 1 - truth if is_reversed else truth
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(enable_metadata_routing=False),
        ):
            return self.shown(get_scorer(self.scorer)(replay, outputs, truth, **extras))


def _likelihood_ratio(
    is_positive: np.ndarray, calls: np.ndarray, weights: np.ndarray | None
) -> float:
    """How much likelier a call is for a positive row than for a negative one.

    Where no negative row has it, half a row stands in, so that a good model has a score.
    """
    weights = np.ones(len(calls)) if weights is None else weights
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    if not (positives and negatives):
        return math.nan
    if not weights[calls].any():
        return 1.0  # It tells nothing.
    strays = weights[calls & ~is_positive].sum() or weights[weights > 0].min() / 2
    return float(weights[calls & is_positive].sum() / positives / (strays / negatives))


class _Numbers(RegressorMixin, BaseEstimator):
    """Hands a scorer the outputs that it is given as `X`."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0] if X.shape[1] == 1 else X


class _Classes(ClassifierMixin, BaseEstimator):
    def __init__(self, count: int, is_reversed: bool) -> None:
        self.count, self.is_reversed, self.classes_ = count, is_reversed, np.arange(count)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return 1 - X.argmax(axis=1) if self.is_reversed else X.argmax(axis=1)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X[:, ::-1] if self.is_reversed else X
