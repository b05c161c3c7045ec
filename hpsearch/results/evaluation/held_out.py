"""The validation rows, with the fold models that never learnt them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hpsearch.final.plan import Blend
from hpsearch.objectives.supervised.study import SupervisedStudy


@dataclass(frozen=True)
class HeldOut:
    """What stands for the final model where the test rows must not be used."""

    blend: Blend
    """The heaviest run first."""
    positions: dict[int, np.ndarray]
    """Fold number -> its validation rows, as positions among the training rows."""
    share: float
    """How much of a fold's training rows the models learnt."""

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
        """The blend's, for `all_positions`."""
        return np.sum([weight * run.result.outputs for run, weight in self.blend], axis=0)


def dealt(count: int, groups: np.ndarray | None, parts: int) -> np.ndarray:
    """For each of `count` rows, one of up to `parts` parts, at random. Groups stay whole."""
    units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    if not units.any():  # One group cannot be divided, so its rows are.
        units = np.arange(count)
    return np.random.default_rng(0).permutation(units.max() + 1)[units] % parts
