"""Fitting a study to its time limit.

Pilots are quick fits on samples, which secure a first model and time the data. From their pace
follows the trials' fidelity: first fewer folds, then fewer rows and epochs.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from hpsearch.final.budget import search_share
from hpsearch.final.execute import Executor
from hpsearch.final.tasks import Role, Task, TaskRun
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.folds import Measures
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import EstimatorTrainer, IterativeTrainer
from hpsearch.search.job import FULL_FIDELITY, Fidelity, Job, Result, derive_seed, reports
from hpsearch.search.samplers.base import make_sampler
from hpsearch.spec.space import Params
from hpsearch.utils import clock

_WAVES = 4
"""Each worker should get through so many unpruned trials."""
_WAVES_WORTH_A_SAMPLE = 2
_EPOCHS_PART = 0.35
"""The power of a cut that falls on the epochs. The rest falls on the rows."""
_LEAST_EPOCHS = 8
_NEARLY_ALL = 0.9
# A fit that cannot be cut short is lost if it overruns, and small samples hide how its time grows.
_CAUTIOUS_SHARE, _HIDDEN_GROWTH = 0.7, 0.5
_SHARE_A_PILOT, _LEAST_SECONDS = 0.03, 0.3
_SHARE_FOR_A_LARGER_ONE = 0.12
_PATIENCE = 0.25
"""The share of the time after which the untuned model will do, if it has ended first."""
_PATIENCE_OF_ONE_WORKER = 0.8
_MORE_ROWS = 3
_LEAST_GROWTH, _USUAL_GROWTH, _MOST_GROWTH = 0.7, 1.2, 2.2


class Pace(NamedTuple):
    """What one fit takes, on a `share` of the last fold's rows."""

    seconds: float
    epochs: float = 1
    share: float = 1
    growth: float = 1
    """The power of the rows that the time grows with."""


def choose_fidelity(study: SupervisedStudy, pace: Pace, seconds: float, workers: int) -> Fidelity:
    """`seconds` are for the search and the plan together."""
    trainer, search = study.trainer, study.spec.search
    trials = min(search.trials or math.inf, study.space.size)
    waves = _WAVES if math.isinf(trials) else min(math.ceil(trials / max(workers, 1)), _WAVES)

    growth, caution = pace.growth, 1.0
    if not isinstance(trainer, IterativeTrainer):
        growth, caution = growth + _HIDDEN_GROWTH, _CAUTIOUS_SHARE if waves == 1 else 1.0
    a_fold = max(pace.seconds, 1e-9) / pace.share**growth

    def searching(on_a_sample: bool) -> float:
        return caution * min(search_share(study, on_a_sample) * seconds, search.timeout or math.inf)

    folds = searching(on_a_sample=False) / waves / a_fold
    if folds >= len(study.folds):
        return FULL_FIDELITY
    if folds * waves >= min(waves, _WAVES_WORTH_A_SAMPLE):
        return Fidelity(folds=max(math.floor(folds), 1) if len(study.folds) > 1 else None)
    cut = max(searching(on_a_sample=True), 0) / waves / a_fold
    epochs = 1.0
    if isinstance(trainer, IterativeTrainer):
        epochs = min(max(cut**_EPOCHS_PART, _LEAST_EPOCHS / pace.epochs), 1)
    least = min(trainer.pilot_rows / 4 / len(study.folds[-1].y), 1)
    rows = max((cut / epochs) ** (1 / growth), least)
    return Fidelity(1 if len(study.folds) > 1 else None, _rounded(rows), _rounded(epochs))


def describe_fidelity(study: Study, fidelity: Fidelity) -> list[str]:
    """What trials go without, if anything."""
    if not isinstance(study, SupervisedStudy):
        return []
    parts = []
    if fidelity.folds is not None:
        parts.append(f"{fidelity.folds} of the {len(study.folds)} folds")
    if fidelity.rows < 1:
        rows = study.folds.rows_learnt(fidelity)
        parts.append(f"{rows:,.0f} of a fold's {rows / fidelity.rows:,.0f} training rows")
    if fidelity.epochs < 1:
        parts.append(f"{fidelity.epochs:.0%} of max_iter")
    return [f"Each trial takes {', and '.join(parts)}."] if parts else []


def _rounded(share: float) -> float:
    return 1.0 if share > _NEARLY_ALL else float(f"{share:.2g}")


def run_pilots(
    study: SupervisedStudy,
    executor: Executor,
    workers: int,
    deadline: float,
    meanwhile: Callable[[], None],
) -> tuple[list[TaskRun], Pace | None]:
    """The runs, and the pace of the first trial's settings unless they failed."""
    trainer, began, seconds = study.trainer, clock.now(), clock.until(deadline)
    spec = study.spec
    params = make_sampler(study.space, spec.search, study.objectives, spec.seed).suggest(0)
    if params is None:  # All of the space breaks a constraint, as the search will say.
        return [], None
    task = pilot_task(study, params, max(_SHARE_A_PILOT * seconds, _LEAST_SECONDS))
    # Either the defaults or the space may be slow, so both are tried.
    is_pointless = trainer.is_untuned(params) or study.is_restricted
    others = [] if is_pointless else [pilot_task(study, {}, task.job.seconds)]

    def is_enough(runs: list[TaskRun]) -> bool:
        is_late = clock.now() > began + _PATIENCE * seconds
        return any(is_late or run.task is task for run in runs) or task in executor.failed

    if others and workers == 1:
        runs = executor.run([task], began + _PATIENCE_OF_ONE_WORKER * seconds, meanwhile=meanwhile)
        runs = runs or executor.run([] if task in executor.failed else others, deadline)
    else:
        runs = executor.run([task, *others], deadline, is_enough, meanwhile)
    if task in executor.failed:
        return runs, None
    if not runs or runs[0].task is not task:
        return runs, Pace(seconds, share=task.job.fidelity.rows)
    last, growth, epochs, done = runs[0], 1.0, 1.0, 1.0
    if isinstance(trainer, IterativeTrainer):
        epochs, done = trainer.likely_epochs(last.job, last.result), last.result.details["epochs"]
    else:
        last, growth = _on_more_rows(executor, last, _SHARE_FOR_A_LARGER_ONE * seconds, deadline)
    an_epoch = last.result.seconds / done
    return [last, *runs[1:]], Pace(epochs * an_epoch, epochs, last.job.fidelity.rows, growth)


def _on_more_rows(
    executor: Executor, run: TaskRun, seconds: float, deadline: float
) -> tuple[TaskRun, float]:
    """The largest pilot that takes about `seconds` at most, and how its time grew with its rows."""
    growth = _USUAL_GROWTH
    while run.job.fidelity.rows < 1 and run.result.seconds * _MORE_ROWS**growth <= seconds:
        factor = min(_MORE_ROWS, 1 / run.job.fidelity.rows)
        job = replace(run.job, fidelity=Fidelity(1, min(_MORE_ROWS * run.job.fidelity.rows, 1)))
        found = executor.run([replace(run.task, job=job)], min(clock.now() + 2 * seconds, deadline))
        if not found:
            return run, _MOST_GROWTH
        if factor > 2:
            ratio = max(found[0].result.seconds, 1e-6) / max(run.result.seconds, 1e-6)
            growth = min(max(math.log(ratio, factor), _LEAST_GROWTH), _MOST_GROWTH)
        run = found[0]
    return run, growth


def pilot_task(study: SupervisedStudy, params: Params, seconds: float = math.inf) -> Task:
    trainer = study.trainer
    fidelity = Fidelity(1, min(trainer.pilot_rows / len(trainer.folds[-1].y), 1))
    seed = derive_seed(study.spec.seed, "pilot")
    job = Job(0, params, seed, keep=True, fidelity=fidelity, seconds=seconds)
    return Task(Role.PILOT, job, 0.0, least=0)


def linear_run(study: SupervisedStudy) -> list[TaskRun]:
    """A linear model on a sample, fitted here. It needs no compiled code."""
    from sklearn.linear_model import LogisticRegression, Ridge  # Slow, and seldom needed.

    trainer = study.trainer
    if (predicted := trainer.metric.outputs.task) == "multitask":
        return []
    # The usual penalties are too light for the many bins of a small sample.
    kind = Ridge if predicted == "regression" else LogisticRegression
    fixed = {"alpha": 10.0} if predicted == "regression" else {"C": 0.1}
    folds = replace(study.folds, measures=Measures())
    linear = EstimatorTrainer(model_class=kind, fixed=fixed, folds=folds)
    task = replace(pilot_task(study, {}), role=Role.LINEAR)
    with warnings.catch_warnings(action="ignore"):
        *_, outcome = reports(linear, task.job)
    return [TaskRun(task, outcome)] if isinstance(outcome, Result) else []
