"""Evidence about the winner: how it fits, and what more rows or units would do."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.data.target import has_label
from hpsearch.final.model import FinalModel
from hpsearch.final.plan import is_sampled
from hpsearch.final.tasks import TaskRun
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.summary import Diagnostics
from hpsearch.search.job import Fidelity
from hpsearch.spec.trial import Trial, as_error

_MOST_CLASSES = 30
_MOST_RESIDUALS = 600


def diagnose(
    study: Study, fidelity: Fidelity, winner: Trial | None, final: FinalModel | None
) -> Diagnostics:
    known: dict[str, Any] = {"validation": winner.value if winner else None}
    if isinstance(study, SupervisedStudy):
        known["chance"] = study.folds.chance(fidelity)
        known["validation_rows"] = len(study.folds.validation_rows(fidelity))
    if final and final.selection and (runs := final.selection.winner_runs):
        known["validation"] = fmean(run.result.value for run in runs)
        traced = [run.result.details for run in runs if "training" in run.result.details]
        if traced and not is_sampled(fidelity):  # A sample is overfitted where all rows may not be.
            known["training"] = fmean(each["training"] for each in traced)
            known["trace"] = traced[0].get("trace", [])
        if untuned := final.selection.untuned_runs:
            known["untuned"] = fmean(run.result.value for run in untuned)
        known |= _probed(final.study, runs[0], final.probes)
    return Diagnostics(**known)


def beats_chance(known: Diagnostics, direction: str) -> bool:
    """Whether the validation score beats a constant's by more than the best trial's luck."""
    if known.chance is None or known.validation is None:
        return True
    luck = 0.01 + 0.5 / math.sqrt(known.validation_rows or math.inf)
    least = min(as_error(known.validation, direction), as_error(known.untuned, direction))
    return least <= (1 - luck) * as_error(known.chance, direction)


def _probed(study: SupervisedStudy, winner: TaskRun, probes: Sequence[TaskRun]) -> dict[str, Any]:
    fidelity = winner.job.fidelity
    labelled = (has_label(study.folds[i].y).sum() for i in study.folds.numbers(fidelity))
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
    known: Diagnostics, study: SupervisedStudy, truth: np.ndarray, outputs: np.ndarray, rows: str
) -> Diagnostics:
    """Add a confusion matrix and residuals, for the first target of each kind."""
    found: dict[str, Any] = {"shown_rows": rows}
    columns, parts = truth.reshape(len(truth), -1).T, study.metric.outputs.by_target(outputs)
    for classes, y, part in zip(study.dataset.target.classes, columns, parts, strict=True):
        have = np.flatnonzero(~np.isnan(y))
        if classes is None:
            some = np.random.default_rng(0).permutation(have)[:_MOST_RESIDUALS]
            pairs = np.column_stack([part[some, 0], y[some] - part[some, 0]])
            found.setdefault("residuals", list(map(tuple, pairs.tolist())))
        elif "confusion" not in found:
            found |= _confusion(list(map(str, classes)), y[have], part[have].argmax(axis=1))
    return known.model_copy(update=found)


def _confusion(names: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth.astype(int), predicted), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    return {"classes": [names[i] for i in shown], "confusion": counts[shown][:, shown].tolist()}
