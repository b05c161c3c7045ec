"""Choosing the winner among the finalists, and the runs that make the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

import numpy as np

from hpsearch.final.blend import blend_weights, hedged_weights
from hpsearch.final.plan import Blend, PlanContext
from hpsearch.final.tasks import Role, Run, Task
from hpsearch.spec.trial import Trial, as_error, as_loss

# Where classes separate, the most overconfident run has the best log loss, by a trifle. So runs
# tie unless this much parts them, summed over the rows.
_TIE_NATS = 2


@dataclass(frozen=True)
class Selection:
    winner: Trial
    finalists: dict[int, list[float | None]]
    """Trial number -> its scores on fresh seeds, the winner first. None is a run that failed."""
    runs: list[Run]

    @property
    def winner_runs(self) -> list[Run]:
        """On fresh seeds, if there are any."""
        own = [run for run in self.runs if run.task.trial == self.winner.number]
        return _of(Role.FINALIST, own) or _of(Role.TRIAL, own)

    @property
    def untuned_runs(self) -> list[Run]:
        return _of(Role.UNTUNED, self.runs)


def select(
    best: Sequence[Trial], runs: list[Run], failed: Sequence[Task], direction: str
) -> Selection:
    """`best` is in the search's order. A trial cannot beat a better one that did not run again."""
    values: dict[int | None, list[float | None]] = {}
    for run in _of(Role.FINALIST, runs):
        values.setdefault(run.task.trial, []).append(run.result.value)
    for task in failed:
        if task.role == Role.FINALIST:
            values.setdefault(task.trial, []).append(None)
    finalists = sorted(
        takewhile(lambda trial: trial.number in values, best),
        key=lambda trial: fmean(as_loss(value, direction) for value in values[trial.number]),
    )
    scores = {trial.number: values[trial.number] for trial in finalists}
    return Selection((finalists or best)[0], scores, runs)


def choose_blend(context: PlanContext, selection: Selection, deadline: float) -> Blend:
    if not context.blends and selection.winner_runs:
        return [(selection.winner_runs[0], 1.0)]
    # The order settles ties, so it must not depend on which run ended first.
    runs = sorted(
        (run for run in selection.runs if run.task.role != Role.UNTUNED),
        key=lambda run: run.job.seed,
    )
    if not runs:
        return []
    if context.study.spec.validation.time is not None:
        weights = hedged_weights([as_error(r.result.value, context.study.direction) for r in runs])
    else:
        weights = _fitted_weights(context, runs, deadline)
    return [(run, float(weight)) for run, weight in zip(runs, weights, strict=True) if weight]


def _fitted_weights(context: PlanContext, runs: Sequence[Run], deadline: float) -> np.ndarray:
    metric = context.supervised.metric
    train, held = context.supervised.dataset.train, context.folds.validation_rows(context.fidelity)
    truth, row_weights = train.y[held], train.weights_at(held)
    return blend_weights(
        [run.result.outputs for run in runs],
        lambda outputs: as_loss(metric.of(truth, outputs, row_weights), context.study.direction),
        _TIE_NATS / len(truth) if metric.name == "log_loss" else 0.0,
        deadline,
    )


def _of(role: Role, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.task.role == role]
