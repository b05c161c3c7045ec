"""Nielsen's way to begin: beat chance on a reduced problem, then find the largest useful η."""

import time
from contextlib import closing
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np

from hpsearch.nn import FULL_BATCH_SOLVERS, DivergenceError
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.results.summary import Record
from hpsearch.search.job import Failure, Job, Objective, Progress, Result, reports
from hpsearch.spec.dimensions import is_number, show
from hpsearch.spec.trial import as_error
from hpsearch.utils.errors import InputError

AnyTrainer = TypeVar("AnyTrainer", bound=Trainer)
_ROWS = 2000
_SECONDS = 2.5
_RATES = [factor * 10.0**power for power in range(-5, 2) for factor in (1, 3)]
_RATE_EPOCHS = 3
_LINEAR = {
    "hidden_layer_sizes": [],
    "reconstruction": 0,
    "solver": "adam",
    "learning_rate": 0.01,
    "max_iter": 40,
}


class Probe(Record):
    model: str
    rows: int
    value: float | None
    """The validation score, or None if it diverged."""
    chance: float
    beats_chance: bool


class Rates(Record):
    largest: float | None
    """The largest η at which the training cost falls from the first epoch on."""
    low: float
    high: float
    fits: bool
    verdict: str


def run_for(objective: Objective, job: Job, seconds: float) -> Progress | Result | Failure | None:
    """A job's outcome or, if time runs out first, its last report. A fault is the study's."""
    deadline, last = time.monotonic() + seconds, None
    with closing(reports(objective, job)) as stream:
        for report in stream:
            last = report or last
            if time.monotonic() > deadline:
                break
    if isinstance(last, Failure) and not last.diverged:
        raise InputError(f"a first trial failed: {last.reason}")
    return last


def learning_probes(study: Study) -> list[Probe]:
    if not isinstance(study, SupervisedStudy):
        return []
    trainer = _reduced(study.trainer)
    fold = trainer.folds[0]
    chance = trainer.folds.chance_on(fold)
    models: dict[str, dict[str, Any]] = {f"the untuned {study.family or 'estimator'}": {}}
    if isinstance(trainer, NetworkTrainer):
        models = {"no hidden layer": _LINEAR, "the untuned network": {}}
    probes = []
    for name, params in models.items():
        outcome = run_for(trainer, Job(0, params, study.spec.seed), _SECONDS)
        value = outcome.value if isinstance(outcome, Progress | Result) else None
        beats = as_error(value, study.direction) < 0.98 * as_error(chance, study.direction)
        probes.append(
            Probe(model=name, rows=len(fold.y), value=value, chance=chance, beats_chance=beats)
        )
    return probes


def learning_rates(study: Study) -> Rates | None:
    """The useful learning rates, or None where no rate is in play."""
    if not isinstance(study.evaluator, NetworkTrainer):
        return None
    trainer, usual = _reduced(study.evaluator), _middle(study)
    network = trainer.build(usual, seed=0)
    if network.solver in FULL_BATCH_SOLVERS:
        return None
    dimension = study.space.dimensions.get("learning_rate")
    rates = list(filter(is_number, dimension.examples() if dimension else [network.learning_rate]))
    start = _costs(trainer, usual, 1e-12, epochs=1)
    largest = None
    for rate in _RATES:
        costs = start + _costs(trainer, usual, rate, _RATE_EPOCHS)
        # An epoch's cost is taken before its steps, so with one batch the first is the start's.
        if costs[-1] < costs[0] and all(new <= old * 1.001 for old, new in pairwise(costs)):
            largest = rate
        elif largest and rate > 20 * largest:
            break
    fits, verdict = _judge(largest, min(rates), max(rates))
    return Rates(largest=largest, low=min(rates), high=max(rates), fits=fits, verdict=verdict)


def _reduced(whole: AnyTrainer) -> AnyTrainer:
    """The trainer on a part of its first fold."""
    fold = whole.folds[0].reduced(_ROWS / len(whole.folds[0].y))
    return whole.on(fold.validating_on_some(2 * _ROWS))


def _middle(study: Study) -> dict[str, Any]:
    """The searched settings that shape a step, at their middle choices. The rest stay untuned."""
    examples = {name: each.examples() for name, each in study.space.dimensions.items()}
    shaping = ("solver", "hidden_layer_sizes", "activation", "init", "loss")
    return {name: each[(len(each) - 1) // 2] for name, each in examples.items() if name in shaping}


def _costs(trainer: NetworkTrainer, usual: dict[str, Any], rate: float, epochs: int) -> list[float]:
    plain = {"l2": 0, "dropout": 0, "schedule": "constant"}
    network = trainer.build(usual | plain | {"learning_rate": rate, "max_iter": epochs}, 0)
    try:
        with closing(trainer.epochs(network, trainer.folds[0])) as fit:
            return [epoch.loss for epoch in islice(fit, epochs)]
    except DivergenceError:
        return [np.inf]


def _judge(largest: float | None, low: float, high: float) -> tuple[bool, str]:
    if largest is None:
        return False, "The cost falls at no rate. Check the inputs' scale and the fixed settings."
    better = f"Search from {show(largest / 100)} to {show(largest)}."
    if low > largest:
        return False, f"That is too high: training will oscillate or diverge. {better}"
    if high > 30 * largest:
        return False, f"Its upper part will waste trials. {better}"
    if high < largest / 100:
        return False, f"That is far lower than it need be, so training will be slow. {better}"
    return True, "That fits."
