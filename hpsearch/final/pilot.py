"""Quick fits on samples, which secure a first model and time the data."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace

from sklearn.linear_model import LogisticRegression, Ridge

from hpsearch import clock
from hpsearch.final.effort import Pace
from hpsearch.final.execute import Executor
from hpsearch.final.tasks import Role, Run, Task
from hpsearch.objectives.base import Effort, Job, Result, derive_seed, reports
from hpsearch.objectives.estimator import EstimatorObjective
from hpsearch.objectives.learner import Learner
from hpsearch.search.sampling import Sampler
from hpsearch.spec.space import Params
from hpsearch.study import Study

_SHARE_A_PILOT, _LEAST_SECONDS = 0.03, 0.3
_SHARE_FOR_A_LARGER_ONE = 0.12
_PATIENCE = 0.25
"""The share of the time after which the untuned model will do, if it has ended first."""
_MORE_ROWS = 3
_GROWTHS = 0.7, 1.5, 2.2
"""The least, the assumed and the most."""


def run_pilots(
    study: Study, executor: Executor, deadline: float, meanwhile: Callable[[], None]
) -> tuple[list[Run], Pace | None]:
    """The runs, and the pace of the first trial's settings unless they failed."""
    assert study.learning is not None
    learner, began, seconds = study.learning.learner, clock.now(), clock.until(deadline)
    spec, rows = study.spec, len(learner.folds[-1].y)
    params = Sampler(study.space, spec.search, study.direction, spec.seed, ()).propose(0) or {}
    task = pilot_task(study, params, max(_SHARE_A_PILOT * seconds, _LEAST_SECONDS))
    # Either the defaults or the space may be slow, so both are tried.
    others = [] if learner.is_untuned(params) else [pilot_task(study, {}, task.job.seconds)]

    def is_enough(runs: list[Run]) -> bool:
        is_late = clock.now() > began + _PATIENCE * seconds
        return any(is_late or run.task is task for run in runs) or task in executor.failed

    runs = executor.run([task, *others], deadline, is_enough, meanwhile)
    if not runs or runs[0].task is not task:
        too_slow = Pace(seconds * rows / min(learner.pilot_rows, rows))
        return runs, None if task in executor.failed else too_slow
    last, (least, growth, most), measured = runs[0], _GROWTHS, 1.0
    while last.job.effort.rows < 1 and not learner.has_epochs:
        share, allowed = (
            min(_MORE_ROWS * last.job.effort.rows, 1),
            _SHARE_FOR_A_LARGER_ONE * seconds,
        )
        if last.result.seconds * _MORE_ROWS**growth > allowed:
            break
        larger = replace(task, job=replace(task.job, effort=Effort(1, share)))
        if not (found := executor.run([larger], min(clock.now() + 2 * allowed, deadline))):
            break
        ratio = max(found[0].result.seconds, 1e-6) / max(last.result.seconds, 1e-6)
        if share > 2 * last.job.effort.rows:
            measured = growth = min(max(math.log(ratio, share / last.job.effort.rows), least), most)
        runs.append(last := found[0])
    return runs, _pace(learner, last, measured)


def pilot_task(study: Study, params: Params, seconds: float = math.inf) -> Task:
    assert study.learning is not None
    learner = study.learning.learner
    effort = Effort(1, min(learner.pilot_rows / len(learner.folds[-1].y), 1))
    seed = derive_seed(study.spec.seed, "pilot")
    job = Job(0, params, seed, keep=True, effort=effort, seconds=seconds)
    return Task(Role.PILOT, job, 0.0, least=0, is_spare=True)


def linear_run(study: Study) -> list[Run]:
    """A linear model on a sample, fitted here. It needs no compiled code."""
    assert study.learning is not None
    learner = study.learning.learner
    kind = {"classification": LogisticRegression, "regression": Ridge}.get(
        learner.metric.outputs.task
    )
    if kind is None:
        return []
    linear = EstimatorObjective(kind=kind, fixed={}, metric=learner.metric, folds=learner.folds)
    task = replace(pilot_task(study, {}), role=Role.LINEAR)
    with warnings.catch_warnings(action="ignore"):
        *_, outcome = reports(linear, task.job)
    return [Run(task, outcome)] if isinstance(outcome, Result) else []


def _pace(learner: Learner, run: Run, growth: float) -> Pace:
    epochs = learner.likely_epochs(run.job, run.result)
    an_epoch = run.result.seconds / run.result.details.get("epochs", 1)
    return Pace(epochs * an_epoch / run.job.effort.rows**growth, epochs, growth)
