"""How long a search will take, from a few of its trials, cut short."""

import math
import time
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from hpsearch.objectives.base import Failure, Job, Progress, Result
from hpsearch.objectives.estimator import EstimatorObjective
from hpsearch.objectives.learner import Learner
from hpsearch.preflight.probes import run_for
from hpsearch.results.conclusion import SHARE_OF_TIMEOUT
from hpsearch.results.finalists import SECONDS_AN_EXTRA, extra_settings
from hpsearch.results.refits import MOST_REFITS
from hpsearch.results.summary import Record
from hpsearch.search.sampling import Sampler
from hpsearch.spec import defaults
from hpsearch.study import Study
from hpsearch.trial import as_loss

_SAMPLES = 8
_SECONDS = 8.0
_SECONDS_A_FIT = 1.0
_SECONDS_A_NETWORK = 2.5
_SECONDS_A_COMMAND = 12.0
# Measured: the imports and the saving of results, and the coordinator's work on one trial.
_FIXED_SECONDS = 5.0
_BOOKKEEPING_SECONDS = 0.025
_SHARE_PRUNED = 0.6
_STEPS_BEFORE_PRUNING = 1.7
"""In warm-ups."""


class Estimate(Record):
    trials: int | None
    workers: int
    trial_seconds: float | None
    """An unpruned trial's. None if one outlasted the check."""
    seconds: float | None
    """The whole command's."""


class _Trial(NamedTuple):
    """What an unpruned trial takes. A network's also has its epochs and its score so far."""

    seconds: float
    epochs: float | None = None
    value: float | None = None


def estimate(study: Study) -> Estimate:
    search = study.spec.search
    workers = search.workers or defaults.workers()
    parallel = workers if search.cluster else min(workers, defaults.workers())
    with threadpool_limits(1):  # As in a worker.
        trials, usual = _trials(study), _usual_trial(study)
    if usual is None:
        return Estimate(trials=trials, workers=workers, trial_seconds=None, seconds=search.timeout)
    searching, each = search.timeout or math.inf, usual.seconds
    if trials is not None:
        whole = _unpruned_equivalents(study, trials, usual.epochs or study.steps)
        work = max(whole / parallel, 1) * each
        searching = min(searching, max(work, trials * _BOOKKEEPING_SECONDS))
    seconds = _FIXED_SECONDS + searching + _final_seconds(study, each, parallel, searching)
    return Estimate(trials=trials, workers=workers, trial_seconds=each, seconds=seconds)


def _trials(study: Study) -> int | None:
    search = study.spec.search
    size = len(study.space.grid()) if search.sampler == "grid" else study.space.size
    trials = min(size, search.trials or math.inf)
    return None if math.isinf(trials) else int(trials)


def _unpruned_equivalents(study: Study, trials: int, steps: float | None) -> float:
    pruner = study.spec.search.pruner
    if pruner.name == "none" or study.steps == 1:
        return trials
    cost = min(_STEPS_BEFORE_PRUNING * (pruner.warmup or 1) / steps, 1) if steps else 0.4
    return trials - max(trials - pruner.startup, 0) * _SHARE_PRUNED * (1 - cost)


def _final_seconds(study: Study, each: float, parallel: int, searching: float) -> float:
    if study.learning is None or study.spec.final == "none":
        return 0.0
    is_searched = bool(study.space.dimensions)
    learner, fit = study.learning.learner, 1.2 * each / len(study.learning.learner.folds)
    reruns = (9 if learner.is_seeded else 2) * each / parallel * is_searched
    allowed = SHARE_OF_TIMEOUT * (study.spec.search.timeout or math.inf)
    if study.spec.final == "best":
        return min(reruns, searching, allowed) + (1 + is_searched) * fit
    if isinstance(learner, EstimatorObjective):
        return min(reruns, searching, allowed)
    without_ramps = 2 * each / parallel * (is_searched and learner.can_drop_ramps)
    refits = min(len(learner.folds) * (6 if is_searched else 1), MOST_REFITS) * fit / parallel
    extras = len(extra_settings(study)) * SECONDS_AN_EXTRA / parallel
    return min(min(reruns + without_ramps + refits, 1.5 * searching) + extras, allowed)


def _usual_trial(study: Study) -> _Trial | None:
    search = study.spec.search.model_copy(update={"sampler": "random"})
    sampler = Sampler(study.space, search, study.direction, study.spec.seed, ())
    deadline, timed = time.monotonic() + _SECONDS, []
    for number in range(_SAMPLES):
        if time.monotonic() > deadline or (params := sampler.propose(number)) is None:
            break
        if (trial := _time_trial(study, Job(number, params, study.spec.seed))) is None:
            return None
        timed.append(trial)
    # The trials that escape pruning are the good ones, and those tend to train for longest.
    epochs = min(timed, key=lambda each: as_loss(each.value, study.direction)).epochs
    return _Trial(
        fmean(each.seconds / (each.epochs or 1) for each in timed) * (epochs or 1), epochs
    )


def _time_trial(study: Study, job: Job) -> _Trial | None:
    if study.learning is None:
        began = time.monotonic()
        outcome = run_for(study.objective, job, _SECONDS_A_COMMAND)
        return None if isinstance(outcome, Progress | None) else _Trial(time.monotonic() - began)
    learner = study.learning.learner
    timer = _time_estimator if isinstance(learner, EstimatorObjective) else _time_network
    fold = timer(replace(learner, folds=learner.folds[:1]), job)
    return fold._replace(seconds=fold.seconds * len(learner.folds))


def _time_network(learner: Learner, job: Job) -> _Trial:
    """A network's epochs cost alike, so the first few tell."""
    network, rows = learner.build(job.params, 0), len(learner.folds[0].y)
    share = min(50_000 / rows, 1)
    began = time.monotonic()
    outcome = run_for(learner, replace(job, share=share), _SECONDS_A_NETWORK)
    seconds, epochs = (time.monotonic() - began) / share, network.max_iter
    if isinstance(outcome, Result):
        if network.early_stopping:
            epochs = min(epochs, outcome.details["best_step"] + network.n_iter_no_change)
        return _Trial(seconds, epochs, outcome.value)
    if not isinstance(outcome, Progress):
        return _Trial(seconds, 1)
    if network.early_stopping:  # It will stop somewhere between soon and never.
        epochs = math.sqrt(epochs * min(outcome.step + network.n_iter_no_change, epochs))
    return _Trial(seconds * epochs / outcome.step, epochs, outcome.value)


def _time_estimator(learner: Learner, job: Job) -> _Trial:
    """A fit cannot be cut short, so fit more and more rows, and follow the trend."""
    share, before = min(1000 / len(learner.folds[0].y), 1), None
    while True:
        began = time.monotonic()
        outcome = run_for(learner, replace(job, share=share), math.inf)
        seconds = time.monotonic() - began
        if share == 1 or isinstance(outcome, Failure):
            return _Trial(seconds)
        if before and seconds > _SECONDS_A_FIT:
            power = min(max(math.log2(seconds / before), 0.3), 2.2)
            return _Trial(seconds / share**power)
        share, before = min(2 * share, 1), seconds
