"""The final model: its members, the `TunedModel` that they make, and its validation outputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import clone

from hpsearch.data.rows import Rows
from hpsearch.final.members import Member, encoder_of
from hpsearch.final.selection import Selection
from hpsearch.final.tasks import Blend, TaskRun
from hpsearch.model.intervals import calibrate, caveats
from hpsearch.model.tuned import TunedModel, numeric_targets
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.spec.trial import Trial
from hpsearch.utils import clock

_MOST_ROWS_FOR_INTERVALS = 5000
_PARTS_FOR_INTERVALS = 5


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
    distilled_from: Sequence[Member] = ()
    """The blend's members, if the model is a compact one."""

    @property
    def runs(self) -> list[TaskRun]:
        """The runs that the model and the verdict rest on."""
        runs = [member.run for member in (*self.members, *self.distilled_from)]
        if self.selection:
            runs += [*self.selection.winner_runs, *self.selection.untuned_runs]
        return [*runs, *(run for run, _ in self.blend), *self.probes]

    @property
    def weights_by_trial(self) -> dict[int | None, float]:
        """Each trial's weight in the blend, the heaviest first. None is all that was no trial."""
        weights: defaultdict[int | None, float] = defaultdict(float)
        for member in (self.distilled_from or self.members) if self.selection else ():
            weights[member.run.task.trial] += member.weight
        return {n: round(w, 12) for n, w in sorted(weights.items(), key=lambda item: -item[1])}

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        return OutOfFold.of(self.study, self.blend)

    @cached_property
    def tuned(self) -> TunedModel:
        """The model to save. Its `fit` would train the winner's settings anew."""
        study, members, params = self.study, self.members, self.winner.params if self.winner else {}
        recipe = study.trainer.build(params, seed=0)
        encoder = study.trainer.encoder_for(params, study.encoder)
        if self.distilled_from and not isinstance(study.trainer, NetworkTrainer):
            # No trace of the other estimator is left, so loading needs none of its library.
            student = getattr(members[0].model, "model", members[0].model)
            recipe, encoder = clone(student), clone(encoder_of(study, members[0]))
        threshold = threshold_of(study, self.blend)
        model = TunedModel(encoder, recipe, study.dataset.target, study.metric.outputs, threshold)
        encoders = {member.fold: encoder_of(study, member) for member in members}
        model.encoders_ = list(encoders.values())
        model.members_ = [(m.model, m.weight, list(encoders).index(m.fold)) for m in members]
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
