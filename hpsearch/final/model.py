"""The final model: its members, the `TunedModel` that they make, and its validation outputs."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.final.plan import is_sampled, needs_refits
from hpsearch.final.selection import Selection
from hpsearch.final.tasks import Blend, Role, TaskRun
from hpsearch.model.intervals import calibrate, caveats
from hpsearch.model.tuned import TunedModel, numeric_targets
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import Trial, as_error
from hpsearch.utils import clock

_REFIT_WEIGHT = 2.0
"""A refit's weight, against 1 for a fold model of the same run."""
_VITAL_TOLERANCE = 0.1
"""A needed refit may have so much more error, and lose so much of the lead over a constant."""
_LEAST_SHARE = 0.8
"""The share of its training that a shortened refit needs to stand in for whole fold models."""
_LEAST_SHARE_WITH_TEST = 0.6
"""The same against the scored model. With a quarter more rows, equal time gives a share of 0.8."""
_MOST_ROWS_TO_JUDGE = 1000
_MOST_ROWS_FOR_INTERVALS = 5000
_PARTS_FOR_INTERVALS = 5


class Member(NamedTuple):
    model: Any
    weight: float
    fold: int | None
    """The fold whose encoding it takes. None stands for that of its run's result."""
    run: TaskRun

    @property
    def encoding(self) -> Hashable:
        """A key shared by members with like encoders. A student or an ablation has its own."""
        is_apart = self.run.task.role in (Role.STUDENT, Role.ABLATION)
        return self.run if is_apart else (self.run.job.family, self.fold)


def encoder_of(study: SupervisedStudy, member: Member) -> TableEncoder:
    if member.fold is None:
        return member.run.result.encoder
    return study.of(member.run.job.family).fold_encoders[member.fold]


def members_of(study: SupervisedStudy, blend: Blend, refits: Sequence[TaskRun]) -> list[Member]:
    """A run shares its weight with its refits or, where those are needed, hands it over."""
    shares = [_sound_refits(study, run, refits) for run, _ in blend]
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


def _sound_refits(study: SupervisedStudy, run: TaskRun, refits: Sequence[TaskRun]) -> list[Member]:
    return [
        Member(r.result.models[0], _REFIT_WEIGHT * r.result.details["share"], r.result.folds[0], r)
        for r in refits
        if r.task.source is run.task and is_sound(study, r, run)
    ]


def members_with_test(
    study: SupervisedStudy, blend: Blend, refits: Sequence[TaskRun], scored: Sequence[Member]
) -> list[Member]:
    """The members that learnt the test rows, if they had the training to stand in for `scored`."""
    members = members_of(study, blend, refits) if refits else []
    are_refits = all(member.run.task.role == Role.WITH_TEST for member in members)
    return members if are_refits and can_stand_in(members, scored) else []


def can_stand_in(members: Sequence[Member], scored: Sequence[Member]) -> bool:
    """Whether they got nearly as much of their training as the scored ones did."""
    own, theirs = (
        sum(each.weight * each.run.result.details.get("share", 1) for each in side)
        for side in (members, scored)
    )
    return bool(own >= _LEAST_SHARE_WITH_TEST * theirs)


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
    if as_error(refit.result.value, direction) <= unseen:
        return True
    # Where the test rows differ from the earlier ones, learning them costs some of that fit.
    return refit.task.role == Role.WITH_TEST and _is_better_on_the_test_rows(study, refit, run)


def _is_better_on_the_test_rows(study: SupervisedStudy, refit: TaskRun, run: TaskRun) -> bool:
    """Whether it beats the last fold's model there. The scored model owes nothing to the answer."""
    test, fold = study.dataset.test, run.result.folds[-1]
    assert test is not None
    assert fold is not None
    rows = test.take(np.random.default_rng(0).permutation(len(test))[:_MOST_ROWS_TO_JUDGE])

    def error(model: Any, encoder: TableEncoder) -> float:
        sample = encoder.transform(rows.X), rows.y, rows.weights
        return as_error(study.folds.training_score(model, sample), study.direction)

    own = error(refit.result.models[0], refit.result.encoder)
    return own <= error(run.result.models[-1], study.of(run.job.family).fold_encoders[fold])


@dataclass(frozen=True)
class OutOfFold:
    """The validation rows, with the fold models that never learnt them.

    They stand for the final model where the test rows must not be used.
    """

    blend: Blend
    """The runs that made the fold models, the heaviest first."""
    positions: dict[int, np.ndarray]
    """Fold number -> its validation rows, as positions among the training rows."""
    share: float
    """The share of a fold's training rows that the models learnt."""

    @classmethod
    def of(cls, study: SupervisedStudy, blend: Blend) -> Self:
        blend = sorted(blend, key=lambda each: -each[1])
        run, folds = blend[0][0], study.folds
        share = run.job.fidelity.rows
        positions = {
            i: folds[i].held[folds[i].judging(share)] for i in run.result.folds if i is not None
        }
        return cls(blend, positions, share)

    @property
    def all_positions(self) -> np.ndarray:
        return np.concatenate(list(self.positions.values()))

    @property
    def outputs(self) -> np.ndarray:
        """The blend's outputs for `all_positions`."""
        return np.sum([weight * run.result.outputs for run, weight in self.blend], axis=0)

    def rows(self, study: SupervisedStudy) -> Rows:
        return study.dataset.train.without_features().take(self.all_positions)


@dataclass(frozen=True)
class FinalModel:
    study: SupervisedStudy
    members: list[Member]
    blend: Blend
    winner: Trial | None = None
    selection: Selection | None = None
    """The choice of the winner. A fallback model, made when no trial's was ready, has none."""
    probes: Sequence[TaskRun] = ()
    cuts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_starved: bool = True
    """Whether time ran out before the winner was confirmed, or before a refit that it needs."""
    ablations: Sequence[TaskRun] = ()
    """The fits without the suspected leaks."""
    has_failed_ablations: bool = False
    distilled_from: Sequence[Member] = ()
    """The blend's members, if the model is a compact one."""
    with_test: Sequence[Member] = ()
    """The members of the saved model, if it has learnt the test rows. `members` never have."""
    with_test_distilled_from: Sequence[Member] = ()

    @property
    def runs(self) -> list[TaskRun]:
        """The runs that the model and the verdict rest on."""
        members = self.members, self.distilled_from, self.with_test, self.with_test_distilled_from
        runs = [member.run for member in chain(*members)]
        if self.selection:
            runs += [*self.selection.winner_runs, *self.selection.untuned_runs]
            runs += self.selection.family_runs.values()
        return [*runs, *(run for run, _ in self.blend), *self.probes, *self.ablations]

    @property
    def weights_by_trial(self) -> dict[int | None, float]:
        """Each trial's weight in the saved blend, the heaviest first. None is what was no trial."""
        weights: defaultdict[int | None, float] = defaultdict(float)
        for member in self._blended if self.selection else ():
            weights[member.run.task.trial] += member.weight
        return {n: round(w, 12) for n, w in sorted(weights.items(), key=lambda item: -item[1])}

    @property
    def weights_by_family(self) -> dict[str, float]:
        """Each family's weight in the saved blend, if the study has several."""
        return {
            name: round(sum(m.weight for m in self._blended if m.run.job.family == name), 12)
            for name in self.study.parts
        }

    @property
    def _blended(self) -> Sequence[Member]:
        if self.with_test:
            return self.with_test_distilled_from or self.with_test
        return self.distilled_from or self.members

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        return OutOfFold.of(self.study, self.blend)

    @cached_property
    def tuned(self) -> TunedModel:
        """The model to score. Its `fit` would train the winner's settings anew."""
        members = self.members
        study, params = self.study.split(self.winner.params if self.winner else {})
        recipe = study.trainer.recipe(params, self.winner.details if self.winner else {})
        encoder = study.trainer.encoder_for(params, study.encoder)
        if self.distilled_from and not isinstance(study.trainer, NetworkTrainer):
            # No trace of the other estimator is left, so loading needs none of its library.
            student = getattr(members[0].model, "model", members[0].model)
            recipe, encoder = clone(student), clone(encoder_of(self.study, members[0]))
        threshold = threshold_of(study, self.blend)
        model = TunedModel(encoder, recipe, study.dataset.target, study.metric.outputs, threshold)
        return self._filled(model, members)

    @property
    def saved(self) -> TunedModel:
        """The model to save. It has the threshold and the intervals of `tuned`."""
        return self._filled(copy(self.tuned), self.with_test) if self.with_test else self.tuned

    def _filled(self, model: TunedModel, members: Sequence[Member]) -> TunedModel:
        encoders = {member.encoding: encoder_of(self.study, member) for member in members}
        model.encoders_ = list(encoders.values())
        model.members_ = [(m.model, m.weight, list(encoders).index(m.encoding)) for m in members]
        return model

    def add_intervals(self, deadline: float) -> None:
        """Give `tuned` prediction intervals for its numeric targets.

        Past `deadline` the widths go by the prediction alone, which takes next to no time.
        """
        model, held, dataset = self.tuned, self.out_of_fold, self.study.dataset
        if not (places := numeric_targets(model)):
            return
        train, positions = dataset.train, held.all_positions
        targets = train.y.reshape(len(train), -1)
        parts, rng = model.outputs.by_target(held.outputs), np.random.default_rng(0)
        counts = True if train.weights is None else train.weights[positions] > 0
        calibrations = []
        for place in places:
            truth, predicted = targets[positions, place], parts[place][:, 0].astype(float)
            usable = np.flatnonzero(np.isfinite(truth - predicted) & counts)
            if len(some := rng.permutation(usable)[:_MOST_ROWS_FOR_INTERVALS]) < 2:
                return
            # One pixel says little about an image's error.
            is_bare = dataset.images or clock.now() > deadline
            typed = (train.X[[]] if is_bare else train.X).iloc[positions[some]]
            groups = None if train.groups is None else train.groups[positions[some]]
            split = random_parts(len(some), groups, _PARTS_FOR_INTERVALS)
            calibrations.append(calibrate(typed, predicted[some], truth[some], split))
            if (floor := model.outputs.scale.floor) is not None:
                # A target may lie below any prediction, as a count of 0 does.
                calibrations[-1]["floor"] = float(min(floor[place], np.nanmin(targets[:, place])))
        fewest = min(len(each["scores"]) for each in calibrations)
        units = None if train.groups is None else len(np.unique(train.groups[positions]))
        model.intervals_ = calibrations
        model.interval_caveats_ = caveats(fewest, units, train.times is not None, held.share < 1)


def threshold_of(study: SupervisedStudy, blend: Blend) -> float | None:
    """The threshold for a blend's out-of-fold outputs, if the study has a rule for one."""
    if (rule := study.metric.rule) is None:
        return None
    if any(run.result.outputs is None for run, _ in blend):
        return rule.in_theory
    held = OutOfFold.of(study, blend)
    return rule.choose(*study.metric.scored(held.rows(study), held.outputs))


def random_parts(count: int, groups: np.ndarray | None, parts: int) -> np.ndarray:
    """One of up to `parts` parts for each of `count` rows, at random. Groups stay whole."""
    units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    if not units.any():  # One group cannot be divided, so its rows are.
        units = np.arange(count)
    return np.random.default_rng(0).permutation(units.max() + 1)[units] % parts
