"""An estimate of a search's time, from a few of its trials, cut short."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from hpsearch.final.budget import Budget
from hpsearch.final.make import describe_dropped
from hpsearch.final.pilot import Pace, choose_fidelity, describe_fidelity
from hpsearch.final.plan import Planner, models_to_keep
from hpsearch.final.tasks import Role, Timetable
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer, Trainer
from hpsearch.results.summary import Record
from hpsearch.run.preflight.probes import run_for
from hpsearch.run.reruns import FINALISTS, seconds_for_reruns
from hpsearch.search.backends.base import TICK
from hpsearch.search.backends.choice import start_one_slot
from hpsearch.search.backends.slots import slots_here
from hpsearch.search.job import FULL_FIDELITY, Failure, Fidelity, Job, Progress, Result
from hpsearch.search.samplers.random import RandomSampler
from hpsearch.spec.families import qualified
from hpsearch.spec.trial import State, Trial, as_loss
from hpsearch.utils import machine
from hpsearch.utils.errors import InputError

_SAMPLES = 8
_SECONDS = 8.0
_SECONDS_A_FIT = 1.0
_SECONDS_OF_EPOCHS = 2.5
_SECONDS_A_COMMAND = 12.0
_PATIENCE_FOR_A_SCORE = 2.5
"""A program gets so many times as long for its first score, as its imports may be slow."""
# Measured: the imports, and the coordinator's work on one trial.
_START_SECONDS = 4.0
_BOOKKEEPING_SECONDS = 0.025
_USUAL_MEMBERS = 50
_MOST_TRIALS = 1000
_SHARE_TO_THE_BEST_EPOCH = 0.7
_SHARE_PRUNED = 0.6
_STEPS_BEFORE_PRUNING = 1.7
"""The steps that a pruned trial takes, in warm-ups."""


class Stage(Record):
    name: str
    """`start`, `search`, a role of the plan's tasks, or `results`."""
    tasks: int | None = None
    seconds: float
    """The stage's part of the whole command's time."""


class Estimate(Record):
    trials: int | None
    workers: int
    trial_seconds: float | None
    """The time of an unpruned trial, or None if one outlasted the check."""
    seconds: float | None
    """The whole command's time, which is the sum of the plan."""
    plan: list[Stage]
    cuts: list[str]


class _UsualTrial(NamedTuple):
    """What an unpruned trial takes. A network's also has its epochs and its score so far."""

    seconds: float
    epochs: float | None = None
    value: float | None = None


_Timed = dict[str | None, _UsualTrial]
"""A trial of each family."""


def estimate(study: Study, reading_seconds: float) -> Estimate:
    search, limit = study.spec.search, study.spec.time_limit or math.inf
    is_here = study.spec.runs_code and not search.cluster
    workers = slots_here(study.spec).workers if is_here else search.workers or machine.cores()
    parallel = workers if search.cluster or study.spec.resources else min(workers, machine.cores())
    with threadpool_limits(1):  # As in a worker.
        trials, parts = _trials(study), study.each_family
        timed = {p.family: t for p in parts if (t := _usual_trial(p, _SECONDS / len(parts)))}
    if not timed:
        seconds = study.spec.time_limit or search.timeout
        return Estimate(
            trials=trials, workers=workers, trial_seconds=None, seconds=seconds, plan=[], cuts=[]
        )
    budget, start = Budget(study), _START_SECONDS + reading_seconds
    closing = budget.closing_seconds(models=_USUAL_MEMBERS)
    available = max(limit - start - closing, 0)
    fidelity, timed = _within(study, timed, available, parallel)
    a_trial = fmean(each.seconds for each in timed.values())
    searching = search.timeout or math.inf
    if trials is not None:
        work = fmean(
            max(_unpruned_equivalents(study.of(name), trials, usual) / parallel, 1) * usual.seconds
            for name, usual in timed.items()
        )
        searching = min(searching, max(work, trials * _BOOKKEEPING_SECONDS))

    finishing, dropped = [], []
    if models_to_keep(study) and isinstance(study, SupervisedStudy):
        in_time = min(searching, available) * parallel / max(a_trial, 1e-3)
        count = int(min(max(min(trials or math.inf, in_time), 1), _MOST_TRIALS))
        unlimited = replace(study, spec=study.spec.model_copy(update={"constraints": None}))
        planner = Planner(unlimited, _like(timed, count), parallel, fidelity)
        seconds = max(
            budget.most_for_plan(fidelity, available - budget.distillation_seconds),
            min(available - searching, budget.after_timeout) if available > searching else 0,
        )
        plan = planner.forecast(seconds, lambda task: task.role == Role.TRIAL)
        finishing = [*_by_role(plan.selection), *_by_role(plan.refits)]
        dropped = describe_dropped([*plan.selection.dropped, *plan.refits.dropped])
    if search.seeds:
        like = _like(timed, min(trials or FINALISTS, FINALISTS))
        free = replace(study, spec=study.spec.model_copy(update={"constraints": None}))
        seconds = seconds_for_reruns(free, like, parallel, available)
        finishing.append(Stage(name=Role.FINALIST, tasks=search.seeds * len(like), seconds=seconds))
    if distilling := budget.distillation_seconds:
        finishing.append(Stage(name=Role.STUDENT, tasks=min(parallel, 2), seconds=distilling))
    searching = min(searching, available - sum(stage.seconds for stage in finishing))
    stages = [
        Stage(name="start", seconds=start),
        Stage(name="search", tasks=trials, seconds=searching),
        *finishing,
        Stage(name="results", seconds=closing),
    ]
    return Estimate(
        trials=trials,
        workers=workers,
        trial_seconds=a_trial,
        seconds=sum(stage.seconds for stage in stages),
        plan=stages,
        cuts=[*study.cuts, *describe_fidelity(study, fidelity), *dropped],
    )


def _within(study: Study, timed: _Timed, seconds: float, workers: int) -> tuple[Fidelity, _Timed]:
    """The fidelity that the time limit allows, and the trials at that fidelity."""
    if not isinstance(study, SupervisedStudy) or study.spec.time_limit is None:
        return FULL_FIDELITY, timed
    paces = {n: Pace(t.seconds / len(study.folds), t.epochs or 1) for n, t in timed.items()}
    fidelity = choose_fidelity(study, paces, seconds, workers)
    share = len(study.folds.numbers(fidelity)) * fidelity.rows * fidelity.epochs
    return fidelity, {
        name: _UsualTrial(
            paces[name].seconds * share, each.epochs and each.epochs * fidelity.epochs
        )
        for name, each in timed.items()
    }


def _like(timed: _Timed, count: int) -> list[Trial]:
    """Trials as the plan will find them."""
    trials = []
    for number, (family, usual) in zip(range(count), cycle(timed.items())):
        epochs = usual.epochs or 1
        details = {"epochs": epochs, "best_step": math.ceil(_SHARE_TO_THE_BEST_EPOCH * epochs)}
        trial = Trial(number, qualified(family, {}), State.COMPLETE, 0.0, details=details)
        trials.append(replace(trial, seconds=usual.seconds))
    return trials


def _by_role(timetable: Timetable) -> list[Stage]:
    """The roles share the timetable's seconds as they share its work."""
    work: defaultdict[Role, list[float]] = defaultdict(list)
    for task, seconds in timetable.tasks:
        if seconds:
            work[task.role].append(seconds)
    total = sum(map(sum, work.values()))
    return [
        Stage(name=role, tasks=len(each), seconds=timetable.seconds * sum(each) / total)
        for role, each in work.items()
    ]


def _trials(study: Study) -> int | None:
    search = study.spec.search
    size = len(study.space.grid()) if search.walks_grid else study.space.size
    trials = min(size, search.trials or math.inf)
    return None if math.isinf(trials) else int(trials)


def _unpruned_equivalents(study: Study, trials: int, usual: _UsualTrial) -> float:
    pruner, steps = study.spec.search.pruner, usual.epochs or study.steps
    if pruner.name == "none" or study.steps == 1:
        return trials
    cost = min(_STEPS_BEFORE_PRUNING * (pruner.warmup or 1) / steps, 1) if steps else 0.4
    return trials - max(trials - pruner.startup, 0) * _SHARE_PRUNED * (1 - cost)


def sample_jobs(study: Study) -> Iterator[Job]:
    """The trials that are timed, as far as the time allows."""
    sampler = RandomSampler(study.space, study.spec.search, study.objectives, study.spec.seed)
    for number in range(_SAMPLES):
        if (params := sampler.suggest(number)) is None:
            return
        yield Job(number, params, study.spec.seed)


def _usual_trial(study: Study, seconds: float) -> _UsualTrial | None:
    if study.spec.external:
        return None
    deadline, timed = time.monotonic() + seconds, list[_UsualTrial]()
    for job in sample_jobs(study):
        if timed and time.monotonic() > deadline:
            break
        if (trial := _time_trial(study, job)) is None:
            return None
        timed.append(trial)
    if not timed:
        raise InputError("no setting in the space keeps to these constraints.", "constraints")
    # The trials that escape pruning are the good ones, and those tend to train for longest.
    epochs = min(timed, key=lambda each: as_loss(each.value, study.direction)).epochs
    an_epoch = fmean(each.seconds / (each.epochs or 1) for each in timed)
    return _UsualTrial(an_epoch * (epochs or 1), epochs)


def _time_trial(study: Study, job: Job) -> _UsualTrial | None:
    if not isinstance(study, SupervisedStudy):
        return _time_program(study, job)
    one = study.trainer.on(study.folds[0])
    fold = _time_epochs(one, job) if isinstance(one, IterativeTrainer) else _time_fits(one, job)
    return fold._replace(seconds=fold.seconds * len(study.folds))


def _time_program(study: Study, job: Job) -> _UsualTrial | None:
    """Time a trial in a worker, since the user's code may crash, or never stop of itself."""
    with closing(start_one_slot(study.spec)) as backend:
        backend.load(study.evaluator)
        while not backend.has_room():
            backend.events(TICK)
        began, seconds = time.monotonic(), _SECONDS_A_COMMAND
        seconds *= _PATIENCE_FOR_A_SCORE if study.spec.command else 1
        backend.start(job)
        while time.monotonic() - began < seconds:
            for report in (event.report for event in backend.events(TICK)):
                if isinstance(report, Failure) and not (report.diverged or report.is_pruning):
                    raise InputError(f"a first trial failed: {report.reason}")
                if not isinstance(report, Progress):
                    return _UsualTrial(time.monotonic() - began)
                seconds = _SECONDS_A_COMMAND
                backend.go_on(job.number)
    return None


def _time_epochs(trainer: IterativeTrainer, job: Job) -> _UsualTrial:
    """Time the first few epochs, since all cost alike."""
    (most, patience), share = trainer.stopping(job.params), min(50_000 / len(trainer.folds[0].y), 1)
    began = time.monotonic()
    outcome = run_for(trainer, replace(job, share=share), _SECONDS_OF_EPOCHS)
    seconds = (time.monotonic() - began) / share
    if not isinstance(outcome, Result | Progress):
        return _UsualTrial(seconds, 1)
    patience = most if patience is None else patience
    if isinstance(outcome, Result):
        epochs = min(outcome.details["best_step"] + patience, most)
        return _UsualTrial(seconds, epochs, outcome.value)
    epochs = math.sqrt(most * min(outcome.step + patience, most))  # Between soon and never.
    return _UsualTrial(seconds * epochs / outcome.step, epochs, outcome.value)


def _time_fits(trainer: Trainer, job: Job) -> _UsualTrial:
    """Fit more and more rows, and follow the trend, since a fit cannot be cut short."""
    share, before = min(trainer.pilot_rows / len(trainer.folds[0].y), 1), None
    while True:
        began = time.monotonic()
        outcome = run_for(trainer, replace(job, share=share), math.inf)
        seconds = time.monotonic() - began
        if share == 1 or isinstance(outcome, Failure):
            return _UsualTrial(seconds)
        if before and seconds > _SECONDS_A_FIT:
            power = min(max(math.log2(seconds / before), 0.3), 2.2)
            return _UsualTrial(seconds / share**power)
        share, before = min(2 * share, 1), seconds
