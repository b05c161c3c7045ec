"""A trial of SearchCV on our network: the folds advance together, judged after each epoch."""

import math
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.pipeline import Pipeline

from hpsearch.nn import BaseNetwork, NetworkClassifier, NetworkRegressor
from hpsearch.nn.scoring import CLASS_SCORES, NUMBER_SCORES
from hpsearch.objectives.supervised.network.lockstep import Training, in_lockstep
from hpsearch.search.job import Evaluation
from hpsearch.searchcv.objective import CrossValidation, FoldOutcome, Sample, Split, conclude
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.space import Params

# Every fold's rows and network are in memory at once.
MOST_FOLDS = 25


@dataclass(frozen=True)
class _Encoded:
    """A fold as the network sees it, after the pipeline's earlier steps."""

    split: Split
    steps: list[tuple[str, Any]]
    training: Sample
    held: Sample


@dataclass(frozen=True, kw_only=True)
class EpochCrossValidation(CrossValidation):
    """The held rows are scored from outside, so that no fit can stop or slow down by them."""

    _encoded: dict[str, list[_Encoded]] = field(default_factory=dict)
    """The last trial's folds, under its settings for the earlier steps."""

    @staticmethod
    def suits(plain: CrossValidation) -> bool:
        """Whether every candidate is our network, alone or at the end of a plain Pipeline."""
        estimator, network = plain.estimator, _last_step(plain.estimator)
        if not isinstance(network, BaseNetwork) or type(network).fit is not BaseNetwork.fit:
            return False
        if network is not estimator:
            is_replaced = {"steps", estimator.steps[-1][0]} & {*plain.candidates.parameters}
            # Only the Pipeline itself knows where routed arguments go.
            is_routed = any("__" not in name for name in plain.sample.fit_params)
            if is_replaced or is_routed:
                return False
        return len(plain.splits) <= MOST_FOLDS

    @property
    def steps(self) -> int:
        examples = self.candidates.space.examples()
        epochs = [_last_step(self.build(each)).max_iter for each in examples]
        return int(max((each for each in epochs if isinstance(each, int | np.integer)), default=1))

    def warm_up(self) -> None:
        super().warm_up()
        NetworkRegressor(hidden_layer_sizes=(), max_iter=1, random_state=0).fit([[0], [1]], [0, 1])

    def attempt(self, plain: Params) -> Evaluation:
        try:
            return (yield from self._attempt_together(plain))
        except Exception as error:
            self._tolerate(error)
        # One fold's failure stopped them all, and `cv_results_` has the scores of the others.
        folds = []
        for split in self.splits:
            folds.append(self._try_fold(plain, split))
            yield None
        return conclude(folds, self.failed_score)

    def _attempt_together(self, plain: Params) -> Evaluation:
        model = self.build(plain)
        earlier = {name: each for name, each in plain.items() if not name.startswith(self._prefix)}
        if (key := canonical(earlier)) not in self._encoded:
            self._encoded.clear()
            self._encoded[key] = [self._encode(model, split) for split in self.splits]
        outcomes: dict[int, FoldOutcome] = {}
        trainings = [
            self._train(model, fold, partial(outcomes.__setitem__, number))
            for number, fold in enumerate(self._encoded[key])
        ]
        with closing(in_lockstep(trainings)) as epochs:
            for progress in epochs:
                yield progress if math.isfinite(progress.value) else None
        return conclude([outcomes[number] for number in sorted(outcomes)], self.failed_score)

    @property
    def _prefix(self) -> str:
        """What the names of the network's own parameters start with."""
        return f"{self.estimator.steps[-1][0]}__" if type(self.estimator) is Pipeline else ""

    def _encode(self, model: Any, split: Split) -> _Encoded:
        training, held = (self.sample.part(rows, split[0]) for rows in split)
        X, X_held, steps, others = training.X, held.X, [], dict(training.fit_params)
        own = {
            name.removeprefix(self._prefix): others.pop(name)
            for name in training.fit_params
            if name.startswith(self._prefix)
        }
        if self._prefix and len(model) > 1:
            earlier = clone(model[:-1])
            X, steps = earlier.fit_transform(X, training.y, **others), earlier.steps
            # `Pipeline.transform` would take a last step that keeps no state for an unfitted one.
            for _, step in steps:
                X_held = X_held if step in (None, "passthrough") else step.transform(X_held)
        training = Sample(X, training.y, own, {})
        return _Encoded(split, steps, training, Sample(X_held, held.y, {}, held.score_params))

    def _train(self, model: Any, fold: _Encoded, finish: Callable[[FoldOutcome], None]) -> Training:
        whole = network = clone(_last_step(model))
        if self._prefix:
            whole = copy(model)
            whole.steps = [*fold.steps, (model.steps[-1][0], network)]
        training, judge, seconds = fold.training, None, 0.0
        with closing(network.iter_fit(training.X, training.y, **training.fit_params)) as epochs:
            began = perf_counter()
            for _ in epochs:
                seconds += perf_counter() - began
                judge = judge or self._judge(whole, network, fold)
                yield judge()
                began = perf_counter()
        finish(outcome := self._measure(whole, fold.split, seconds))
        return outcome.value

    def _judge(self, whole: Any, network: Any, fold: _Encoded) -> Callable[[], float]:
        scorers, held = self.scorers, fold.held
        # A function may count on the pipeline and the raw rows, and a pipeline routes metadata.
        if callable(scorers.guiding) or (scorers.guiding is None and held.score_params):
            raw = self.sample.part(fold.split[1], fold.split[0])
            return lambda: scorers.guiding_score(whole, raw.X, raw.y, raw.score_params)
        quick = None if held.score_params else _quick_judge(network, scorers.guiding, held)
        return quick or (lambda: scorers.guiding_score(network, held.X, held.y, held.score_params))


def _last_step(estimator: Any) -> Any:
    """A subclass of Pipeline may do more than chain its steps, so it counts as one."""
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def _quick_judge(network: Any, scoring: str | None, held: Sample) -> Callable[[], float] | None:
    """The score without scikit-learn's checks, which can cost more than an epoch."""
    truth = np.asarray(held.y)
    if type(network) is NetworkRegressor and (name := scoring or "r2") in NUMBER_SCORES:
        numbers = truth.astype(float)
        return lambda: NUMBER_SCORES[name](numbers, network.predict(held.X))
    if (
        type(network) is NetworkClassifier
        and (name := scoring or "accuracy") in CLASS_SCORES
        and truth.ndim == 1
        and set(truth) <= set(network.classes_)
    ):
        codes = np.searchsorted(network.classes_, truth)
        return lambda: CLASS_SCORES[name](codes, network.predict_proba(held.X))
    return None
