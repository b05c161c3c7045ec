"""`final: compact`: distilling the blend into students of a few sizes, and choosing one."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hpsearch.data.rows import Rows
from hpsearch.final.budget import Budget
from hpsearch.final.execute import Executor
from hpsearch.final.model import FinalModel, Member, can_stand_in, encoder_of
from hpsearch.final.tasks import Role, Task, TaskRun, Tier
from hpsearch.model.target_scale import RescaledModel
from hpsearch.nn.student import can_be_taught, weight_count
from hpsearch.objectives.supervised.distillation import Distillation, Teacher, distance
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.search.job import Job, derive_seed
from hpsearch.spec.objectives import WEIGHTS
from hpsearch.utils import clock

MOST_WEIGHTS = 220_000
"""The weights that, with the encoder, fill less than 1 MB as a model file or as ONNX."""
_WIDTHS = (256, 96)
_DEPTH_FROM_SCRATCH = 2
_MOST_ROWS, _MOST_CELLS = 100_000, 60_000_000
_TOLERANCE = 0.004
"""A smaller student wins unless its extra distance is this share of the blend's own error."""
_LEAST_SECONDS = 0.3
_MODELS_FOR_A_VERDICT = 20


def distilled(final: FinalModel, executor: Executor, budget: Budget, workers: int) -> FinalModel:
    """The model with one student network as its only member.

    A blend that has learnt the test rows gets a student of its own, of the same size.
    """
    results = [each.run.result for each in final.members]
    deadline = budget.tasks_end(results, len(results) + _MODELS_FOR_A_VERDICT)
    study, seconds = final.study, clock.until(deadline) / (2 if final.with_test else 1)
    tasks = _student_tasks(study, final.members, study.dataset.train, workers, seconds)
    runs = executor.run(tasks if seconds > _LEAST_SECONDS else [], clock.now() + seconds)
    if not runs:
        causes = [executor.failed[task].cause for task in tasks if task in executor.failed]
        why = f"Distillation failed ({causes[0]})" if causes else "There was no time to distil"
        cut = f"{why}, so the model is the blend, and not a compact one."
        return replace(final, cuts=[*final.cuts, cut])
    nearest = min(run.result.value for run in runs)
    allowed = nearest + _TOLERANCE * _error_of_the_blend(final)
    run = min((each for each in runs if each.result.value <= allowed), key=_size_of)
    cuts = list(final.cuts)
    if run.result.is_partial:
        cuts.append(f"The compact model got {run.result.details['share']:.0%} of its training.")
    later: list[TaskRun] = []
    if final.with_test and (every := study.folds.with_test):
        tasks = _student_tasks(study, final.with_test, every.rows, workers, seconds)
        later = executor.run(
            [min(tasks, key=lambda task: abs(_width(task) - _width(run.task)))], deadline
        )
    student, *with_test = (Member(each.result.models[0], 1.0, None, each) for each in (run, *later))
    return replace(
        final,
        members=[student],
        distilled_from=final.members,
        with_test=with_test if can_stand_in(with_test, [student]) else [],
        with_test_distilled_from=final.with_test,
        cuts=cuts,
    )


def _width(task: Task) -> int:
    return task.job.params["hidden_layer_sizes"][0]


def _size_of(run: TaskRun) -> int:
    network = _bare(run.result.models[0])
    return sum(each.size for each in [*network.coefs_, *network.intercepts_])


def _student_tasks(
    study: SupervisedStudy, members: Sequence[Member], rows: Rows, workers: int, seconds: float
) -> list[Task]:
    """The students, largest first. With too few workers, a limited time goes to that one alone."""
    distillation = _distillation(study, members, rows)
    inputs = len(distillation.start.coefs_[0]) if distillation.start else distillation.encoder.width
    depth = len(distillation.start.coefs_) - 1 if distillation.start else _DEPTH_FROM_SCRATCH
    outputs = sum(study.metric.outputs.widths)
    most = min(study.objectives.constraints.get(WEIGHTS, {}).get("max", math.inf), MOST_WEIGHTS)
    narrowing = range(_WIDTHS[0], 1, -1)
    widest = next((w for w in narrowing if weight_count(inputs, [w] * depth, outputs) <= most), 1)
    widths = [widest, *(width for width in _WIDTHS if width < 0.75 * widest)]
    if math.isfinite(seconds):
        widths = widths[: max(workers, 1)]
    keys = [f"{each.run.task.key} {each.fold} {each.weight:.6f}" for each in members]
    teacher = hashlib.sha256(repr(keys).encode()).hexdigest()
    seed = derive_seed(study.spec.seed, "student")
    shapes = ({"hidden_layer_sizes": [width] * depth, "teacher": teacher} for width in widths)
    jobs = (Job(0, params, seed, instead=distillation) for params in shapes)
    return [Task(Role.STUDENT, job, 0.0, (Tier.SPARE, i), least=0) for i, job in enumerate(jobs)]


def _distillation(study: SupervisedStudy, members: Sequence[Member], rows: Rows) -> Distillation:
    by_encoder = sorted(members, key=lambda m: (m.run.job.family or "", m.fold is not None, m.fold))
    models = [(each.model, each.weight, encoder_of(study, each)) for each in by_encoder]
    teacher = Teacher(models, study.metric.outputs)
    weight_of_trial = {
        trial: sum(each.weight for each in members if each.run.task.trial == trial)
        for trial in {each.run.task.trial for each in members}
    }

    def promise(member: Member) -> tuple[float, ...]:
        is_deep, task = len(_bare(member.model).coefs_) > 2, member.run.task
        return is_deep, weight_of_trial[task.trial], member.weight

    usual = study.of("network")
    rows = _some(rows, usual.fold_encoders[0].width)
    if able := [each for each in members if can_be_taught(_bare(each.model))]:
        best = max(able, key=promise)
        return Distillation(teacher, rows, encoder_of(study, best), _bare(best.model))
    # Another estimator's inputs may be unscaled, or have missing values.
    numeric = "none" if study.dataset.images else "piecewise"
    encoder = clone(usual.encoder).set_params(numeric=numeric, keep_missing=False)
    encoder.learn(rows)
    return Distillation(teacher, rows, encoder, None)


def _some(rows: Rows, width: int) -> Rows:
    count = min(_MOST_ROWS, _MOST_CELLS // width)
    if len(rows) <= count:
        return rows
    return rows.take(np.random.default_rng(0).permutation(len(rows))[:count])


def _error_of_the_blend(final: FinalModel) -> float:
    """The blend's `distance` from the truth, on the validation rows."""
    if any(run.result.outputs is None for run, _ in final.blend):
        return 0.0
    layout, held = final.study.metric.outputs, final.out_of_fold
    y = held.rows(final.study).y
    columns = y.reshape(len(y), -1)
    whole = ~np.isnan(columns).any(axis=1)
    if not whole.any():
        return 0.0
    truth = [
        column[:, None] if width == 1 else np.eye(width)[column.astype(int)]
        for column, width in zip(columns[whole].T, layout.widths, strict=True)
    ]
    return distance(layout, np.hstack(truth), held.outputs[whole])


def _bare(model: Any) -> Any:
    return model.model if isinstance(model, RescaledModel) else model
