"""The final model's members: the chosen runs' fold models, and their refits on all rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.final.plan import Blend, PlanContext
from hpsearch.final.tasks import Role, Run
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.trial import as_error

_REFIT_WEIGHT = 2.0
"""Against 1 for a fold model of the same run."""
_VITAL_TOLERANCE = 0.1
"""A needed refit may have so much more error, and lose so much of the lead over a constant."""
_LEAST_SHARE = 0.8
"""Of its training, for a shortened refit to stand in for fold models that had theirs in full."""


class Member(NamedTuple):
    model: Any
    weight: float
    fold: int | None
    """Whose encoding it takes. None stands for that of its run's result."""
    run: Run

    @property
    def encoding(self) -> tuple[int | None, bool]:
        """Equal for members whose encoders are alike. A student's need not be like a refit's."""
        return self.fold, self.run.task.role == Role.STUDENT


def encoder_of(study: SupervisedStudy, member: Member) -> TableEncoder:
    return member.run.result.encoder if member.fold is None else study.fold_encoders[member.fold]


def members_of(context: PlanContext, blend: Blend, refits: Sequence[Run]) -> list[Member]:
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
            if each.task.source is run.task and is_sound(context, each, run)
        ]
        for run, _ in blend
    ]
    if not context.blends:
        shares = [sorted(own, key=lambda member: -member.weight)[:1] for own in shares]
    if not (context.needs_refits and any(shares)):
        shares = [
            fold_models(context, run) + own for (run, _), own in zip(blend, shares, strict=True)
        ]
    total = sum(weight for (_, weight), own in zip(blend, shares, strict=True) if own)
    return [
        member._replace(weight=weight / total * member.weight / sum(each.weight for each in own))
        for (_, weight), own in zip(blend, shares, strict=True)
        for member in own
    ]


def fold_models(context: PlanContext, run: Run) -> list[Member]:
    """With equal weights. In order of time only the last counts, since it has the latest rows."""
    pairs = list(zip(run.result.models, run.result.folds, strict=True))
    pairs = pairs if context.study.spec.validation.time is None else pairs[-1:]
    return [Member(model, 1.0, fold, run) for model, fold in pairs]


def is_sound(context: PlanContext, refit: Run, run: Run) -> bool:
    """A refit keeps its last epoch, however bad. It must match the fold model on rows it learnt."""
    if not (context.blends or refit.result.is_partial):
        return True
    has_sound_folds = not context.is_sampled and context.study.spec.validation.time is None
    if has_sound_folds and not context.blends and refit.result.details["share"] < _LEAST_SHARE:
        return False
    fold = run.result.folds[-1] if refit.result.folds[0] is None else refit.result.folds[0]
    if fold not in run.result.folds:  # The search had no time for that fold.
        return True
    direction = context.study.direction
    unseen = as_error(run.result.details["folds"][run.result.folds.index(fold)], direction)
    if context.needs_refits:
        lead = as_error(context.folds.chance(context.fidelity), direction) - unseen
        unseen += _VITAL_TOLERANCE * min(abs(lead), abs(unseen))
    return as_error(refit.result.value, direction) <= unseen
