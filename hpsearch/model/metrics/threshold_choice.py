"""From a study's `decision` and metric to the way that its threshold is chosen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.metrics.threshold import LEAST_ROWS, ThresholdRule
from hpsearch.spec.decision import DecisionSpec
from hpsearch.utils.errors import InputError


def with_threshold(
    metric: Metric,
    decision: DecisionSpec | None,
    methods: Sequence[str],
    validation: Rows,
) -> tuple[Metric, list[str]]:
    """The metric with its rule, and warnings. The trials' scores never depend on `decision`."""
    method = next((m for m in ("predict_proba", "decision_function") if m in methods), None)
    if decision:
        _check(decision, metric, method)
    elif not metric.takes_a_threshold or method is None:
        return metric, []
    counted = validation.y if validation.weights is None else validation.y[validation.weights > 0]
    fewest = min(int(np.count_nonzero(counted == code)) for code in (0, 1))
    few = f"The validation rows have only {fewest} of the rarer class"
    if not decision and fewest < LEAST_ROWS:
        usual = "a probability of 0.5" if method == "predict_proba" else "a margin of 0"
        return metric, [
            f"{few}, and choosing a threshold for {metric.name} takes {LEAST_ROWS}, so it stays "
            f"at {usual}. If trials score alike, use `metric: average_precision` with a `decision`."
        ]
    rule = ThresholdRule(method == "predict_proba", scorer=metric.scorer)
    if decision:
        rule = replace(rule, given=decision.threshold, costs=decision.costs, scorer=None)
    seeks = metric.takes_a_threshold and fewest >= LEAST_ROWS
    outputs = replace(metric.outputs, method=str(method))
    warnings = []
    if rule.costs is not None and fewest < LEAST_ROWS:
        warnings.append(f"{few}, so the threshold for these costs is rough.")
    if rule.costs is not None and rule.costs[0] != rule.costs[1] and metric.name == "accuracy":
        warnings.append(
            "Trials and the verdict go by accuracy, which counts both mistakes alike, so a cheap "
            "model may score badly. `metric: roc_auc` suits these costs better."
        )
    return replace(metric, outputs=outputs, rule=rule, seeks_threshold=seeks), warnings


def _check(decision: DecisionSpec, metric: Metric, method: str | None) -> None:
    task, widths = metric.outputs.task, metric.outputs.widths
    if not metric.outputs.has_two_classes:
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
