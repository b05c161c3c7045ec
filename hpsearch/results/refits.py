"""A blend's members: its runs' fold models, and refits that learn the validation rows too."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hpsearch.engines.base import Engine, run_all
from hpsearch.objectives.base import Job, Result, derive_seed
from hpsearch.results.finalists import Run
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
    planned = _affordable(study, blends, engine, seconds) if study.spec.final == "ensemble" else []
    jobs = [replace(each.job, number=_FIRST_JOB + i) for i, each in enumerate(planned)]
    # The longest go first, so that the workers end together.
    by_length = sorted(zip(planned, jobs, strict=True), key=lambda pair: -pair[0].seconds)
    outcomes = run_all(engine, [job for _, job in by_length])
    refits: defaultdict[Run, list[Member]] = defaultdict(list)
    for each, job in zip(planned, jobs, strict=True):
        outcome = outcomes[job.number]
        if job.refit and isinstance(outcome, Result) and _is_sound(study, each, outcome):
            refits[each.run].append((outcome.models[0], _REFIT_WEIGHT, job.refit.fold))
    return [
        [member for run, weight in blend for member in _shared(run, refits[run], weight)]
        for blend in blends
    ]


def _is_sound(study: Study, planned: _Planned, refit: Result) -> bool:
    """A refit keeps its last epoch, however bad. It must match the fold model on rows it learnt."""
    assert planned.job.refit is not None
    unseen = planned.run.result.details["folds"][planned.job.refit.fold]
    return as_loss(refit.value, study.direction) <= as_loss(unseen, study.direction)


def _shared(run: Run, refits: list[Member], weight: float) -> list[Member]:
    members = [(model, 1.0, fold) for fold, model in enumerate(run.result.models)] + refits
    total = sum(share for _, share, _ in members)
    return [(model, weight * share / total, fold) for model, share, fold in members]


def _affordable(
    study: Study, blends: Sequence[Blend], engine: Engine, seconds: float
) -> list[_Planned]:
    spare, taken = seconds * max(engine.size(), 1), []
    wanted = [each for blend in blends for each in _wanted(study, blend)]
    for each in sorted(wanted, key=lambda each: -each.priority):
        if each.seconds <= min(seconds, spare):
            spare -= each.seconds
            taken.append(each)
    return taken[:MOST_REFITS]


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
