"""The suspected leaks, with the score that the winner's settings get without them."""

from collections.abc import Sequence

import numpy as np

from hpsearch.data.leaks.find import suspected_columns
from hpsearch.final.ablation import validation_rows
from hpsearch.final.model import FinalModel, Member, threshold_of
from hpsearch.final.tasks import TaskRun
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.verdict import CONSTANT, MODEL
from hpsearch.results.summary import Leak, Leaks
from hpsearch.spec.writing import flow

WITHOUT = "without"


def leaks_of(study: Study, final: FinalModel | None, scores: Bootstrap | None) -> Leaks | None:
    """The record, if anything is suspected. `scores` are the test or the validation rows'."""
    if not (isinstance(study, SupervisedStudy) and study.dataset.leaks and study.spec.data):
        return None
    columns = suspected_columns(study.dataset.leaks)
    is_all = len(columns) == len(study.dataset.schema.kinds)
    name = CONSTANT if is_all else WITHOUT
    return Leaks(
        suspected=[
            Leak(kind=each.kind, columns=list(each.columns), target=each.target, text=str(each))
            for each in study.dataset.leaks
        ],
        columns=columns,
        drop=None if is_all else f"drop: {flow([*study.spec.data.drop, *columns])}",
        rows="validation" if study.dataset.test is None else "test",
        score=scores.score(MODEL) if scores else None,
        without=scores.score(name) if scores and name in scores.names else None,
        note=_note(final, is_all),
    )


def ablation_members(final: FinalModel) -> list[Member]:
    """The models that lack the suspected columns, with equal weights."""
    runs = _best_trained(final.ablations)
    return [Member(run.result.models[0], 1 / len(runs), None, run) for run in runs]


def as_judged(final: FinalModel, outputs: np.ndarray) -> np.ndarray:
    """Those models' outputs, at a threshold that their own validation rows choose."""
    metric, (positions, held) = final.study.metric, _out_of_fold(final)
    if not (metric.rule and metric.judges_calls):
        return outputs
    rows = final.study.dataset.train.without_features().take(positions)
    return metric.called(outputs, metric.rule.choose(*metric.scored(rows, held)))


def validation_scores(final: FinalModel, deadline: float) -> Bootstrap | None:
    """The scores with and without the suspected columns, for a study without test rows."""
    study, blend = final.study, final.out_of_fold
    if not study.dataset.leaks or any(run.result.outputs is None for run, _ in final.blend):
        return None
    metric, train, positions = study.metric, study.dataset.train, blend.all_positions
    outputs = {MODEL: metric.judged(blend.outputs, threshold_of(study, final.blend))}
    outputs[CONSTANT] = metric.constant(train, len(positions))
    if final.ablations:  # They may have had the time for only some folds.
        own, held = _out_of_fold(final)
        positions, theirs, ours = np.intersect1d(positions, own, return_indices=True)
        outputs = {MODEL: outputs[MODEL][theirs], WITHOUT: as_judged(final, held[ours])}
    rows = train.without_features().take(positions)
    return Bootstrap(metric.plain, rows, {name: [each] for name, each in outputs.items()}, deadline)


def _best_trained(runs: Sequence[TaskRun]) -> list[TaskRun]:
    return [run for run in runs if not run.result.is_partial] or list(runs)


def _out_of_fold(final: FinalModel) -> tuple[np.ndarray, np.ndarray]:
    runs = _best_trained(final.ablations)
    positions = [validation_rows(final.study, run.task) for run in runs]
    return np.concatenate(positions), np.concatenate([run.result.outputs for run in runs])


def _note(final: FinalModel | None, is_all: bool) -> str:
    if final is None:
        return "With `final: none` there is no fit without the leak, so its score is unknown."
    if is_all:
        return "No other column is left, so the score without the leak is a constant prediction's."
    if not (runs := _best_trained(final.ablations)):
        if final.has_failed_ablations:
            return "The fit without the leak failed, so its score is unknown. A warning says why."
        return "There was no time for a fit without the leak, so its score is unknown."
    text = "The score without the leak is that of the winner's settings, trained again"
    if runs[0].result.is_partial or runs[0].job.fidelity.epochs < 1:
        text += f" in a short fit on {runs[0].result.details['rows']:,} rows, for lack of time"
    return f"{text}. A new search may do better."
