"""Optuna's own TPE, for several metrics or for limits."""

from collections.abc import Sequence

import optuna
from numpy.random import RandomState
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from hpsearch.goals import Goals
from hpsearch.search.tpe import Axes
from hpsearch.trial import State, Trial


class ParetoTPE:
    """It learns and draws points on the same axes as `TPE`."""

    def __init__(self, axes: Axes, goals: Goals) -> None:
        self._goals = goals
        self._study = optuna.create_study(directions=["minimize"] * len(goals.metrics))
        self._axes: dict[str, BaseDistribution] = {
            str(i): CategoricalDistribution(range(size)) if size else FloatDistribution(0, 1)
            for i, size in enumerate(axes)
        }

    def learn(self, point: Sequence[float], trial: Trial) -> None:
        """A trial without all its values counts as pruned, which ranks it below the others."""
        goals, values = self._goals, self._goals.values(trial)
        is_whole = trial.state == State.COMPLETE and values.keys() >= set(goals.names)
        frozen = create_trial(
            state=TrialState.COMPLETE if is_whole else TrialState.PRUNED,
            values=goals.losses(values) if is_whole else None,
            params=dict(zip(self._axes, point, strict=True)),
            distributions=self._axes,
            constraints=goals.excesses(values) if is_whole else None,
        )
        self._study.add_trial(frozen)

    def draw(self, rng: RandomState) -> list[float]:
        self._study.sampler = optuna.samplers.TPESampler(
            seed=rng.randint(2**31), multivariate=True, constant_liar=False
        )
        asked = self._study.ask(self._axes)
        point = [asked.params[name] for name in self._axes]
        self._study.tell(asked, state=TrialState.FAIL)  # TPE ignores it, so a draw leaves no trace.
        return point
