"""The final model's members: the chosen runs' fold models, and their refits on all rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.final.plan import is_sampled, needs_refits
from hpsearch.final.tasks import Blend, Role, TaskRun
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import as_error

_REFIT_WEIGHT = 2.0
"""A refit's weight, against 1 for a fold model of the same run."""
_VITAL_TOLERANCE = 0.1
"""A needed refit may have so much more error, and lose so much of the lead over a constant."""
_LEAST_SHARE = 0.8
"""The share of its training that a shortened refit needs to stand in for whole fold models."""


class Member(NamedTuple):
    model: Any
    weight: float
    fold: int | None
    """The fold whose encoding it takes. None stands for that of its run's result."""
    run: TaskRun

    @property
    def encoding(self) -> tuple[int | None, bool]:
        """A key shared by members with like encoders. A student's need not be like a refit's."""
        return self.fold, self.run.task.role == Role.STUDENT


def encoder_of(study: SupervisedStudy, member: Member) -> TableEncoder:
    return member.run.result.encoder if member.fold is None else study.fold_encoders[member.fold]


def members_of(study: SupervisedStudy, blend: Blend, refits: Sequence[TaskRun]) -> list[Member]:
    """A run shares its weight with its refits or, where those are needed, hands it over."""
    shares = [
        [
            Member(
                each.result.models[0],
                _REFIT_WEIGHT * each.result.details["share"],
                each.result.folds[0],
                each,
            )
            for each in refits
            if each.task.source is run.task and is_sound(study, each, run)
        ]
        for run, _ in blend
    ]
    if not study.spec.blends:
        shares = [sorted(own, key=lambda member: -member.weight)[:1] for own in shares]
    if not (any(shares) and needs_refits(study.spec, blend[0][0].job.fidelity)):
        shares = [
            fold_models(study.spec, run) + own for (run, _), own in zip(blend, shares, strict=True)
        ]
    total = sum(weight for (_, weight), own in zip(blend, shares, strict=True) if own)
    return [
        member._replace(weight=weight / total * member.weight / sum(each.weight for each in own))
        for (_, weight), own in zip(blend, shares, strict=True)
        for member in own
    ]


def fold_models(spec: StudySpec, run: TaskRun) -> list[Member]:
    """A run's fold models. In order of time only the last counts, as it has the latest rows."""
    pairs = list(zip(run.result.models, run.result.folds, strict=True))
    pairs = pairs if spec.validation.time is None else pairs[-1:]
    return [Member(model, 1.0, fold, run) for model, fold in pairs]


def fold_average(spec: StudySpec, run: TaskRun) -> list[Member]:
    members = fold_models(spec, run)
    return [member._replace(weight=1 / len(members)) for member in members]


def is_sound(study: SupervisedStudy, refit: TaskRun, run: TaskRun) -> bool:
    """A refit keeps its last epoch, however bad. It must match the fold model on rows it learnt."""
    if not (study.spec.blends or refit.result.is_partial):
        return True
    has_sound_folds = not is_sampled(run.job.fidelity) and study.spec.validation.time is None
    if has_sound_folds and not study.spec.blends and refit.result.details["share"] < _LEAST_SHARE:
        return False
    fold = run.result.folds[-1] if refit.result.folds[0] is None else refit.result.folds[0]
    if fold not in run.result.folds:  # The search had no time for that fold.
        return True
    direction = study.direction
    unseen = as_error(run.result.details["folds"][run.result.folds.index(fold)], direction)
    if needs_refits(study.spec, run.job.fidelity):
        lead = as_error(study.folds.chance(run.job.fidelity), direction) - unseen
        unseen += _VITAL_TOLERANCE * min(abs(lead), abs(unseen))
    return as_error(refit.result.value, direction) <= unseen
