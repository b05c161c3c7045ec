"""`final: compact`: students of a few sizes, and the choice among them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.final.execute import Executor
from hpsearch.final.finish import Final
from hpsearch.final.members import Member, encoder_of
from hpsearch.final.plan import PlanContext
from hpsearch.final.tasks import Role, Run, Task, Tier
from hpsearch.model.target_scale import LogScaleModel
from hpsearch.nn.student import can_be_taught, weight_count
from hpsearch.objectives.supervised.distillation import Distillation, Teacher, distance
from hpsearch.search.job import Job, derive_seed
from hpsearch.spec.objectives import WEIGHTS
from hpsearch.utils import clock

MOST_WEIGHTS = 220_000
"""With the encoder they fill less than 1 MB, as a model file or as ONNX."""
_WIDTHS = (256, 96)
_DEPTH_OF_A_NOVICE = 2
_MOST_ROWS, _MOST_CELLS = 100_000, 60_000_000
_TOLERANCE = 0.004
"""A smaller student wins unless its extra distance is this share of the blend's own error."""
_LEAST_SECONDS = 0.3


def with_student(context: PlanContext, final: Final, executor: Executor, deadline: float) -> Final:
    """The student becomes the only member, and the blend its `teacher`."""
    seconds = clock.until(deadline)
    tasks = student_tasks(context, final.members, seconds) if seconds > _LEAST_SECONDS else []
    runs = executor.run(tasks, deadline)
    if not runs:
        causes = [executor.failed[task].cause for task in tasks if task in executor.failed]
        why = f"Teaching failed ({causes[0]})" if causes else "There was no time to teach"
        cut = f"{why}, so the model is the blend, and not a compact one."
        return replace(final, cuts=[*final.cuts, cut])
    nearest = min(run.result.value for run in runs)
    allowed = nearest + _TOLERANCE * _error_of_the_blend(context, final)
    run = min((each for each in runs if each.result.value <= allowed), key=size_of)
    cuts = list(final.cuts)
    if run.result.is_partial:
        cuts.append(f"The compact model got {run.result.details['share']:.0%} of its teaching.")
    student = Member(run.result.models[0], 1.0, None, run)
    return replace(final, members=[student], teacher=final.members, cuts=cuts)


def size_of(run: Run) -> int:
    network = _bare(run.result.models[0])
    return sum(each.size for each in [*network.coefs_, *network.intercepts_])


def student_tasks(context: PlanContext, members: Sequence[Member], seconds: float) -> list[Task]:
    """The largest first. With too few workers for them all, a limited time goes to it alone."""
    distillation = _lesson(context, members)
    inputs = len(distillation.start.coefs_[0]) if distillation.start else distillation.encoder.width
    depth = len(distillation.start.coefs_) - 1 if distillation.start else _DEPTH_OF_A_NOVICE
    outputs = sum(context.supervised.metric.outputs.widths)
    most = min(
        context.study.objectives.constraints.get(WEIGHTS, {}).get("max", math.inf), MOST_WEIGHTS
    )
    fitting = (
        w for w in range(_WIDTHS[0], 1, -1) if weight_count(inputs, [w] * depth, outputs) <= most
    )
    widest = next(fitting, 1)
    widths = [widest, *(width for width in _WIDTHS if width < 0.75 * widest)]
    if math.isfinite(seconds):
        widths = widths[: max(context.workers, 1)]
    keys = [f"{each.run.task.key} {each.fold} {each.weight:.6f}" for each in members]
    teacher = hashlib.sha256(repr(keys).encode()).hexdigest()
    seed = derive_seed(context.study.spec.seed, "student")
    jobs = (
        Job(
            0,
            {"hidden_layer_sizes": [width] * depth, "teacher": teacher},
            seed,
            instead=distillation,
        )
        for width in widths
    )
    return [Task(Role.STUDENT, job, 0.0, (Tier.SPARE, i), least=0) for i, job in enumerate(jobs)]


def _lesson(context: PlanContext, members: Sequence[Member]) -> Distillation:
    supervised = context.supervised
    by_encoder = sorted(members, key=lambda each: -1 if each.fold is None else each.fold)
    teacher = Teacher(
        [(each.model, each.weight, encoder_of(supervised, each)) for each in by_encoder],
        supervised.metric.outputs,
    )
    weight_of_trial = {
        trial: sum(each.weight for each in members if each.run.task.trial == trial)
        for trial in {each.run.task.trial for each in members}
    }

    def promise(member: Member) -> tuple[float, ...]:
        is_deep, task = len(_bare(member.model).coefs_) > 2, member.run.task
        return is_deep, weight_of_trial[task.trial], member.weight

    rows = _some(supervised.dataset.train, supervised.fold_encoders[0].width)
    if able := [each for each in members if can_be_taught(_bare(each.model))]:
        best = max(able, key=promise)
        return Distillation(teacher, rows, encoder_of(supervised, best), _bare(best.model))
    # Another estimator's inputs may be unscaled, or have gaps.
    encoder = TableEncoder(
        supervised.dataset.schema, "none" if supervised.dataset.images else "piecewise"
    )
    encoder.learn(rows)
    return Distillation(teacher, rows, encoder, None)


def _some(rows: Rows, width: int) -> Rows:
    count = min(_MOST_ROWS, _MOST_CELLS // width)
    return (
        rows
        if len(rows) <= count
        else rows.take(np.random.default_rng(0).permutation(len(rows))[:count])
    )


def _error_of_the_blend(context: PlanContext, final: Final) -> float:
    """Its `distance` from the truth, on the validation rows."""
    runs = [run for run, _ in final.blend if run.result.outputs is not None]
    if not runs:
        return 0.0
    layout = context.supervised.metric.outputs
    y = context.supervised.dataset.train.y[context.folds.validation_rows(context.fidelity)]
    columns = y.reshape(len(y), -1)
    whole = ~np.isnan(columns).any(axis=1)
    if not whole.any():
        return 0.0
    truth = [
        column[:, None] if width == 1 else np.eye(width)[column.astype(int)]
        for column, width in zip(columns[whole].T, layout.widths, strict=True)
    ]
    outputs = np.sum([weight * run.result.outputs for run, weight in final.blend], axis=0)
    return distance(layout, np.hstack(truth), outputs[whole])


def _bare(model: Any) -> Any:
    return model.model if isinstance(model, LogScaleModel) else model
