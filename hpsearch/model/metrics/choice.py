"""The metric that a name stands for, if it can score a study's rows, or else tested advice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.model.metrics.metric import (
    ABOUT_ONE_CLASS,
    NEED_PROBABILITIES,
    NEED_RANKS,
    SKILL,
    Metric,
)
from hpsearch.model.outputs import Outputs
from hpsearch.model.target_scale import domain_problem
from hpsearch.nn.scoring import score_function
from hpsearch.utils.errors import InputError

_SHORT_NAMES = {
    "rmse": "root_mean_squared_error",
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "rmsle": "root_mean_squared_log_error",
    "mape": "mean_absolute_percentage_error",
    "auc": "roc_auc",
    "logloss": "log_loss",
    "cross_entropy": "log_loss",
}
_FOR_NUMBERS = ("error", "r2", "explained_variance", "deviance", "pinball")
_FOR_TWO_CLASSES = {*ABOUT_ONE_CLASS, "roc_auc"} - {"average_precision"}
_USUAL = (
    "neg_log_loss",
    "balanced_accuracy",
    "accuracy",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
)


@dataclass(frozen=True)
class MetricChoice:
    task: str
    widths: list[int]
    methods: Sequence[str]
    """The model's methods for predicting."""
    positive: int = 1
    labels: Sequence[str] = ()
    scored: Mapping[str, Rows] = field(default_factory=dict)
    """Each set of rows that will be scored, under its name in a message."""
    targets: np.ndarray | None = None
    """All that will be learnt or scored. Without them, only what cannot be computed is refused."""

    def choose(self, wanted: str | None) -> Metric:
        if self.task == "multitask":
            if wanted is not None and wanted.lower() != SKILL:
                message = "targets of mixed kinds, or with missing values, are scored by `skill`."
                raise InputError(f"{message} Remove this.", "metric")
            return Metric(SKILL, Outputs(self.task, self.widths))
        usual = "log_loss" if "predict_proba" in self.methods else "accuracy"
        scorer = self._scorer_name(wanted or ("rmse" if self.task == "regression" else usual))
        if problem := self.problem(scorer):
            name = scorer.removeprefix("neg_")
            stem = name.removesuffix("_samples")
            advice = self._advice([stem, f"{stem}_macro", f"{stem}_ovr", *_USUAL])
            raise InputError(f"{name} {problem}.{advice}", "metric")
        return self._metric(scorer)

    def problem(self, scorer: str) -> str | None:
        """Why a scorer cannot be used, as the rest of a sentence that begins with its name."""
        if _mentions(scorer, _FOR_NUMBERS) != (self.task == "regression"):
            return f"does not suit {self.task}, which is this study's `data.task`"
        if scorer.endswith("_samples"):
            return "is for rows with several labels each, and these have one"
        if scorer in _FOR_TWO_CLASSES and self.widths[0] > 2:
            return f"is for two classes, and there are {self.widths[0]}"
        if scorer == "top_k_accuracy" and self.widths[0] == 2 and self.targets is not None:
            return "counts the best two guesses, so with two classes it is always 1"
        if not set(needed := _methods(scorer)) & set(self.methods):
            return f"needs {' or '.join(needed)}, which this estimator lacks"
        if self.targets is not None and (problem := domain_problem(scorer, self.targets)):
            return f"cannot score these rows: {problem}"
        metric = self._metric(scorer)
        problems = (self._problem_on(metric, name, rows) for name, rows in self.scored.items())
        return next(filter(None, problems), None)

    def warnings(self, metric: Metric) -> list[str]:
        lacking = [name for name, rows in self.scored.items() if self.positive not in rows.y]
        if not (metric.is_about_one_class and lacking):
            return []
        return [
            f"There is no {self.labels[self.positive]!r} among {' or '.join(lacking)}, so "
            f"{metric.name} is 0 there for any model."
        ]

    def _problem_on(self, metric: Metric, name: str, rows: Rows) -> str | None:
        # Equal shares, or for numbers ones, which every metric allows.
        outputs = np.full((len(rows), sum(self.widths)), 1 / self.widths[0])
        if not (fault := _fault(metric, rows.y, outputs, rows.weights)):
            return None
        if rows.weights is not None and not _fault(metric, rows.y, outputs, None):
            return "takes no row weights, and `data.weight` is set"
        if absent := [label for code, label in enumerate(self.labels) if code not in rows.y]:
            fault = f"it needs every class, and they have no {absent[0]!r}"
        return f"cannot score {name}: {fault}"

    def _metric(self, scorer: str) -> Metric:
        method = next(each for each in _methods(scorer) if each in self.methods)
        return Metric(scorer, Outputs(self.task, self.widths, method), self.positive)

    def _advice(self, scorers: Iterable[str]) -> str:
        known = set(_scorers().values())
        usable = (each for each in scorers if each in known and not self.problem(each))
        names = [each.removeprefix("neg_") for each in islice(usable, 2)]
        return f" Try {' or '.join(names)}." if names else ""

    def _scorer_name(self, wanted: str) -> str:
        name = wanted.strip().lower().replace("-", "_").replace(" ", "_").removeprefix("neg_")
        name = _SHORT_NAMES.get(name, name)
        for scorer in (name, f"neg_{name}"):
            if score_function(scorer):
                return scorer
        if name in (known := _scorers()):
            return known[name]
        near = (each for each in get_close_matches(name, known) if not self.problem(known[each]))
        hint = f" Did you mean '{meant}'?" if (meant := next(near, None)) else self._advice(_USUAL)
        raise InputError(f"'{wanted}' is not a metric.{hint}", "metric")


def _fault(
    metric: Metric, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None
) -> str | None:
    try:
        is_defined = np.isfinite(metric.of(truth, outputs, weights))
    except (TypeError, ValueError) as error:
        return str(error).rstrip(".")
    return None if is_defined else "it is undefined on them"


def _scorers() -> dict[str, str]:
    from sklearn.metrics import get_scorer_names  # Slow to import, and seldom needed.

    return {each.removeprefix("neg_"): each for each in get_scorer_names()}


def _methods(scorer: str) -> list[str]:
    if _mentions(scorer, NEED_PROBABILITIES):
        return ["predict_proba"]
    return ["predict_proba", "decision_function" if _mentions(scorer, NEED_RANKS) else "predict"]


def _mentions(scorer: str, words: Sequence[str]) -> bool:
    return any(word in scorer for word in words)
