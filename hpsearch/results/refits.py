"""A blend's members: its runs' fold models, and refits that learn the validation rows too."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hpsearch.engines.base import Engine
from hpsearch.objectives.base import Job, Result, derive_seed
from hpsearch.results.finalists import Run
from hpsearch.results.scheduling import affordable, run_longest_first
from hpsearch.study import Study
from hpsearch.trial import as_loss

Blend = Sequence[tuple[Run, float]]
"""Runs and their weights."""
Member = tuple[Any, float, int]
"""A model, its weight, and the fold whose encoding it takes."""

MOST_REFITS = 25
_REFIT_WEIGHT = 2.0
"""Against 1 for a fold model of the same run."""
_FIRST_JOB = 2 * 10**9


class _Planned(NamedTuple):
    priority: float
    seconds: float
    run: Run
    job: Job


def members_of(
    study: Study, blends: Sequence[Blend], engine: Engine, seconds: float
) -> list[list[Member]]:
    """Each blend's members. A run shares its weight with its refits, which get `seconds`."""
    planned = _plan(study, blends, engine, seconds) if study.spec.final == "ensemble" else []
    outcomes = run_longest_first(engine, [(each.job, each.seconds) for each in planned])
    refits: defaultdict[Run, list[Member]] = defaultdict(list)
    for _, _, run, job in planned:
        assert job.refit is not None
        outcome, fold = outcomes[job.number], job.refit.fold
        if isinstance(outcome, Result) and _is_sound(study, outcome, run, fold):
            refits[run].append((outcome.models[0], _REFIT_WEIGHT, fold))
    return [
        [member for run, weight in blend for member in _shared(run, refits[run], weight)]
        for blend in blends
    ]


def _is_sound(study: Study, refit: Result, run: Run, fold: int) -> bool:
    """A refit keeps its last epoch, however bad. It must match the fold model on rows it learnt."""
    unseen = run.result.details["folds"][fold]
    return as_loss(refit.value, study.direction) <= as_loss(unseen, study.direction)


def _shared(run: Run, refits: list[Member], weight: float) -> list[Member]:
    members = [(model, 1.0, fold) for fold, model in enumerate(run.result.models)] + refits
    total = sum(share for _, share, _ in members)
    return [(model, weight * share / total, fold) for model, share, fold in members]


def _plan(study: Study, blends: Sequence[Blend], engine: Engine, seconds: float) -> list[_Planned]:
    wanted = [each for blend in blends for each in _wanted(study, blend)]
    wanted.sort(key=lambda each: -each.priority)
    taken = affordable(wanted, lambda each: each.seconds, seconds, engine)[:MOST_REFITS]
    return [
        each._replace(job=replace(each.job, number=number))
        for number, each in enumerate(taken, _FIRST_JOB)
    ]


def _wanted(study: Study, blend: Blend) -> list[_Planned]:
    """Heavy runs come first, and a run's first refit before its second."""
    assert study.learning is not None
    heaviest = max((weight for _, weight in blend), default=1.0)
    return [
        _Planned(
            weight / heaviest / (place + 1),
            seconds,
            run,
            replace(run.job, seed=derive_seed(run.job.seed, "refit", place), refit=refit),
        )
        for run, weight in blend
        for place, (refit, seconds) in enumerate(study.learning.learner.refits_for(run.result))
    ]
