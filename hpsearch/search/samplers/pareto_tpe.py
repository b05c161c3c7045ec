"""Optuna's own TPE, for several metrics or for constraints."""

import math
from collections.abc import Sequence

import optuna
from numpy.random import RandomState
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from hpsearch.search.samplers.cube import Axes, Point
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial, as_loss

_UNKNOWN = 1e300
"""An excess beyond any that is measured, and short of a failure's."""


class ParetoTPE:
    def __init__(self, axes: Axes, objectives: Objectives) -> None:
        self._objectives = objectives
        self._study = optuna.create_study(directions=["minimize"] * len(objectives.metrics))
        self._axes: dict[str, BaseDistribution] = {
            str(i): CategoricalDistribution(range(size)) if size else FloatDistribution(0, 1)
            for i, size in enumerate(axes)
        }

    def learn(self, point: Point, trial: Trial) -> None:
        # Optuna ranks trials within the constraints first, the complete before the pruned, and then
        # the others by their excess. So one that is not known to be within them needs an excess.
        objectives, values = self._objectives, self._objectives.values(trial)
        is_whole = trial.state == State.COMPLETE and values.keys() >= set(objectives.names)
        excess = (
            objectives.excess(values)
            if values.keys() >= objectives.constraints.keys()
            else _UNKNOWN
        )
        # Optuna cannot rank pruned trials by their reports if there are several metrics.
        last = () if is_whole or objectives.has_several_metrics else trial.curve[-1:]
        frozen = create_trial(
            state=TrialState.COMPLETE if is_whole else TrialState.PRUNED,
            values=objectives.losses(values) if is_whole else None,
            intermediate_values={
                step: as_loss(value, objectives.direction) for step, value in last
            },
            params=dict(zip(self._axes, point, strict=True)),
            distributions=self._axes,
            constraints={"excess": math.inf if trial.state == State.FAIL else excess},
        )
        self._study.add_trial(frozen)

    def draw(self, rng: RandomState, running: Sequence[Point] = ()) -> Point:
        self._study.sampler = optuna.samplers.TPESampler(
            seed=rng.randint(2**31), multivariate=True, constant_liar=False
        )
        asked = self._study.ask(self._axes)
        point = [asked.params[name] for name in self._axes]
        self._study.tell(asked, state=TrialState.FAIL)  # TPE ignores it, so a draw leaves no trace.
        return point
