"""Choosing the winner among the finalists, and the runs and weights of the blend."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

import numpy as np

from hpsearch.final.tasks import Blend, Role, Task, TaskRun
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.trial import Trial, as_error, as_loss
from hpsearch.utils import clock

# Where classes separate, the most overconfident run has the best log loss, by a trifle. So runs
# tie unless this much parts them, summed over the rows.
_TIE_NATS = 2
_ROUNDS = 16
_SEEDED = 3
_NEAR = 0.1


@dataclass(frozen=True)
class Selection:
    winner: Trial
    finalists: dict[int, list[float | None]]
    """Trial number -> its scores on fresh seeds, the winner first. None is a run that failed."""
    runs: list[TaskRun]

    @property
    def winner_runs(self) -> list[TaskRun]:
        """The winner's runs, on fresh seeds if there are any."""
        own = [run for run in self.runs if run.task.trial == self.winner.number]
        return _of(Role.FINALIST, own) or _of(Role.TRIAL, own)

    @property
    def untuned_runs(self) -> list[TaskRun]:
        return _of(Role.UNTUNED, self.runs)

    @property
    def family_runs(self) -> dict[str, TaskRun]:
        """The run of each family's best trial, if there are several families."""
        return {r.job.family: r for r in reversed(_of(Role.TRIAL, self.runs)) if r.job.family}


def select(
    best: Sequence[Trial], runs: list[TaskRun], failed: Sequence[Task], direction: str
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


def choose_blend(study: SupervisedStudy, selection: Selection, deadline: float) -> Blend:
    if not study.spec.blends and selection.winner_runs:
        return [(selection.winner_runs[0], 1.0)]
    # The order settles ties, so it must not depend on which run ended first.
    runs = [run for run in selection.runs if run.task.role != Role.UNTUNED]
    runs.sort(key=lambda run: run.job.seed)
    if not runs:
        return []
    if study.spec.validation.time is not None:
        weights = hedged_weights([as_error(r.result.value, study.direction) for r in runs])
    else:
        weights = _fitted_weights(study, runs, deadline)
    return [(run, float(weight)) for run, weight in zip(runs, weights, strict=True) if weight]


def given_blend(weights: Mapping[Task, float], runs: Sequence[TaskRun]) -> Blend:
    """The runs with the weights of an earlier blend. Those that ended make up for the others."""
    total = sum(weights[run.task] for run in runs)
    return [(run, weights[run.task] / total) for run in runs if weights[run.task]]


def _fitted_weights(study: SupervisedStudy, runs: Sequence[TaskRun], deadline: float) -> np.ndarray:
    metric = study.metric
    train, held = study.dataset.train, study.folds.validation_rows(runs[0].job.fidelity)
    truth, row_weights = train.y[held], train.weights_at(held)
    return blend_weights(
        [run.result.outputs for run in runs],
        lambda outputs: as_loss(metric.of(truth, outputs, row_weights), study.direction),
        _TIE_NATS / len(truth) if metric.name == "log_loss" else 0.0,
        deadline,
    )


def _of(role: Role, runs: Sequence[TaskRun]) -> list[TaskRun]:
    return [run for run in runs if run.task.role == role]


def blend_weights(
    outputs: Sequence[np.ndarray],
    loss: Callable[[np.ndarray], float],
    tie: float = 0.0,
    deadline: float = math.inf,
) -> np.ndarray:
    """Greedy selection with replacement (Caruana and others, 2004). The weights sum to 1.

    It starts from the best few and from all that are less than `tie` behind the best, rather than
    from nothing, which keeps the choice from fitting noise.
    """
    alone = np.array([loss(each) for each in outputs])
    counts = (alone < alone.min() + tie).astype(float)
    counts[np.argsort(alone, kind="stable")[:_SEEDED]] = 1
    total = sum(outputs[i].astype(np.float64) for i in np.flatnonzero(counts).tolist())
    for _ in range(_ROUNDS - int(counts.sum()) if len(outputs) > 1 else 0):
        if clock.now() > deadline:
            break
        size = counts.sum() + 1
        losses = [loss((total + each) / size) for each in outputs]
        chosen = min(range(len(outputs)), key=lambda i: (losses[i], counts[i], alone[i]))
        counts[chosen] += 1
        total = total + outputs[chosen]
    if alone.min() + tie < loss(total / counts.sum()):
        return np.eye(len(outputs))[alone.argmin()]
    return counts / counts.sum()


def hedged_weights(errors: Sequence[float]) -> np.ndarray:
    """Equal weights for all that are near the best, for folds in order of time.

    A period's rows share their drift, so a few periods are too little to fit weights to.
    """
    is_near = np.array(errors) <= min(errors) + _NEAR * abs(min(errors))
    return is_near / is_near.sum()
