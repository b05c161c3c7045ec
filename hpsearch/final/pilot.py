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
from hpsearch.objectives.supervised.estimator_trainer import EstimatorTrainer
from hpsearch.objectives.supervised.folds import Measures
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer
from hpsearch.search.job import FULL_FIDELITY, Fidelity, Result, derive_seed, reports
from hpsearch.search.samplers.base import make_sampler
from hpsearch.spec.space import Params
from hpsearch.utils import clock

_WAVES = 4
"""Each worker should get through so many unpruned trials."""
_LEEWAY = 3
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

    def seconds_at(self, fidelity: Fidelity) -> float:
        return float(self.seconds * fidelity.epochs * (fidelity.rows / self.share) ** self.growth)


Paces = dict[str | None, Pace]
"""Each family's pace, under its `Study.family`."""


def choose_fidelity(study: SupervisedStudy, paces: Paces, seconds: float, workers: int) -> Fidelity:
    """One for all families, so that scores compare. `seconds` are for the search and the plan.

    It is what the first family would have alone, unless another would then hardly end a trial.
    """
    each = (
        _fidelity(study.of(name), pace, seconds * (_LEEWAY if place else 1), workers)
        for place, (name, pace) in enumerate(paces.items())
    )
    return min(each, key=lambda f: (f.folds or len(study.folds)) * f.rows * f.epochs)


def _fidelity(study: SupervisedStudy, pace: Pace, seconds: float, workers: int) -> Fidelity:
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
        whole = "its usual rounds" if study.kind.step == "round" else "max_iter"
        parts.append(f"{fidelity.epochs:.0%} of {whole}")
    return [f"Each trial takes {', and '.join(parts)}."] if parts else []


def _rounded(share: float) -> float:
    return 1.0 if share > _NEARLY_ALL else float(f"{share:.2g}")


def run_pilots(
    study: SupervisedStudy,
    executor: Executor,
    workers: int,
    deadline: float,
    meanwhile: Callable[[], None],
) -> tuple[list[TaskRun], Paces]:
    """The runs, and the pace of each family's first settings unless they failed."""
    began, seconds = clock.now(), clock.until(deadline)
    allowed, firsts = max(_SHARE_A_PILOT * seconds, _LEAST_SECONDS), []
    for part in study.each_family:
        sampler = make_sampler(part.space, part.spec.search, part.objectives, part.spec.seed)
        if (params := sampler.suggest(0)) is not None:
            firsts.append(pilot_task(part, params, allowed))
    if not firsts:  # All of the space breaks a constraint, as the search will say.
        return [], {}
    # Either the defaults or the space may be slow, so both are tried.
    is_pointless = study.parts or study.is_restricted or study.trainer.is_untuned(firsts[0].params)
    others = [] if is_pointless else [pilot_task(study, {}, allowed)]

    def is_enough(runs: list[TaskRun]) -> bool:
        is_late = clock.now() > began + _PATIENCE * seconds
        return bool(runs and is_late) or {*executor.failed, *(r.task for r in runs)} >= {*firsts}

    if others and workers == 1:
        runs = executor.run(firsts, began + _PATIENCE_OF_ONE_WORKER * seconds, meanwhile=meanwhile)
        runs = runs or executor.run([] if firsts[0] in executor.failed else others, deadline)
    else:
        runs = executor.run([*firsts, *others], deadline, is_enough, meanwhile)
    ended, paces = {run.task: run for run in runs}, Paces()
    for task in firsts:
        family = task.job.family
        if task in ended:
            ended[task], paces[family] = _paced(study, executor, ended[task], seconds, deadline)
        elif task not in executor.failed:
            paces[family] = Pace(seconds, share=task.job.fidelity.rows)
    return list(ended.values()), paces


def _paced(
    study: SupervisedStudy, executor: Executor, run: TaskRun, seconds: float, deadline: float
) -> tuple[TaskRun, Pace]:
    """The pace, and the run that it rests on."""
    trainer, growth, epochs, done = study.of(run.job.family).trainer, 1.0, 1.0, 1.0
    if isinstance(trainer, IterativeTrainer):
        epochs, done = trainer.likely_epochs(run.job, run.result), run.result.details["epochs"]
    else:
        run, growth = _on_more_rows(executor, run, _SHARE_FOR_A_LARGER_ONE * seconds, deadline)
    an_epoch = run.result.seconds / done
    return run, Pace(epochs * an_epoch, epochs, run.job.fidelity.rows, growth)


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
    trainer = study.split(params)[0].trainer
    fidelity = Fidelity(1, min(trainer.pilot_rows / len(trainer.folds[-1].y), 1))
    seed = derive_seed(study.spec.seed, "pilot")
    job = study.job(params, seed, keep=True, fidelity=fidelity, seconds=seconds)
    return Task(Role.PILOT, job, 0.0, least=0)


def linear_run(study: SupervisedStudy) -> list[TaskRun]:
    """A linear model on a sample, fitted here. It needs no compiled code."""
    from sklearn.linear_model import LogisticRegression, Ridge  # Slow, and seldom needed.

    trainer = (study := study.of("network")).trainer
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
