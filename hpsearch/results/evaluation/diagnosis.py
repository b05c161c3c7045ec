"""Evidence about the winner: how it fits, and what more rows or units would do."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.data.target import Target, has_label
from hpsearch.final.finish import Final
from hpsearch.final.plan import PlanContext
from hpsearch.final.tasks import Run
from hpsearch.model.outputs import Outputs
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.summary import Diagnostics
from hpsearch.spec.trial import as_error

_MOST_CLASSES = 30
_MOST_RESIDUALS = 600


def diagnose(context: PlanContext, final: Final | None) -> Diagnostics:
    known: dict[str, Any] = {"validation": context.best[0].value if context.best else None}
    if isinstance(context.study, SupervisedStudy):
        known["chance"] = context.folds.chance(context.fidelity)
        known["validation_rows"] = len(context.folds.validation_rows(context.fidelity))
    if final and final.selection and (runs := final.selection.winner_runs):
        known["validation"] = fmean(run.result.value for run in runs)
        traced = [run.result.details for run in runs if "training" in run.result.details]
        if traced and not context.is_sampled:  # A sample is overfitted where all rows may not be.
            known["training"] = fmean(each["training"] for each in traced)
            known["trace"] = traced[0].get("trace", [])
        if untuned := final.selection.untuned_runs:
            known["untuned"] = fmean(run.result.value for run in untuned)
        known |= _probed(context, runs[0], final.probes)
    return Diagnostics(**known)


def beats_chance(known: Diagnostics, direction: str) -> bool:
    """On the validation rows. The best of many trials beats it a little by luck."""
    if known.chance is None or known.validation is None:
        return True
    luck = 0.01 + 0.5 / math.sqrt(known.validation_rows or math.inf)
    least = min(as_error(known.validation, direction), as_error(known.untuned, direction))
    return least <= (1 - luck) * as_error(known.chance, direction)


def _probed(context: PlanContext, winner: Run, probes: Sequence[Run]) -> dict[str, Any]:
    trainer, fidelity = context.trainer, context.fidelity
    labelled = (has_label(trainer.folds[i].y).sum() for i in trainer.folds.numbers(fidelity))
    rows, by_rows = fidelity.rows * fmean(labelled), []
    found: dict[str, Any] = {}
    for job, result in ((probe.job, probe.result) for probe in probes):
        if job.trace:
            found["same_period"] = result.details["training"], result.details["same_period"]
        elif job.share < 1:
            by_rows.append((round(rows * job.share), result.value))
        else:
            own = winner.job.params
            change = {n: v for n, v in job.params.items() if n not in own or own[n] != v}
            found["roomier"] = change, result.value
    by_rows += [(round(rows), winner.result.value)] if by_rows else []
    return found | {"by_rows": sorted(by_rows)}


def with_errors(
    known: Diagnostics,
    study: SupervisedStudy,
    truth: np.ndarray,
    outputs: np.ndarray,
    rows: str,
) -> Diagnostics:
    """Add a confusion matrix and residuals, for the first target of each kind."""
    errors = _errors(study.dataset.target, study.metric.outputs, truth, outputs)
    return known.model_copy(update={"shown_rows": rows, **errors})


def _errors(target: Target, layout: Outputs, truth: np.ndarray, outputs: np.ndarray) -> Any:
    found: dict[str, Any] = {}
    columns = truth.reshape(len(truth), -1).T
    for classes, y, part in zip(target.classes, columns, layout.by_target(outputs), strict=True):
        known = np.flatnonzero(~np.isnan(y))
        if classes is None:
            some = np.random.default_rng(0).permutation(known)[:_MOST_RESIDUALS]
            pairs = np.column_stack([part[some, 0], y[some] - part[some, 0]])
            found.setdefault("residuals", list(map(tuple, pairs.tolist())))
        elif "confusion" not in found:
            found |= _confusion(list(map(str, classes)), y[known], part[known].argmax(axis=1))
    return found


def _confusion(names: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth.astype(int), predicted), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    return {"classes": [names[i] for i in shown], "confusion": counts[shown][:, shown].tolist()}
