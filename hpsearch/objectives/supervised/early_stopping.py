"""An estimator's own early stopping, done on our fold and not on rows that it draws at random."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from hpsearch.data.folds import Sample
from hpsearch.spec.space import Params

Loss = Callable[[Any], float]
_ROWS_FOR_AUTO = 10_000
"""Above so many, `early_stopping="auto"` is on."""
_SCORES_A_PATIENCE = 3


@dataclass(frozen=True)
class Stopping(ABC):
    switches: Params
    """The settings that turn the estimator's own early stopping off."""
    length: str
    """The setting that counts its rounds or epochs."""

    def for_refit(self, settings: Params, rounds: int | None) -> Params:
        return settings | self.switches | ({self.length: rounds} if rounds else {})

    @abstractmethod
    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        """The fitted model, and its best round."""


class _EvalSet(Stopping):
    """For libraries that take a setting which is left out for one that is off."""

    names: ClassVar[tuple[str, str]]
    """The names of the switches and of the length, the usual length first."""

    def for_refit(self, settings: Params, rounds: int | None) -> Params:
        kept = {name: each for name, each in settings.items() if name not in self.switches}
        return kept | ({self.length: rounds} if rounds else {})


class _LightGBM(_EvalSet):
    names = (
        "early_stopping_rounds early_stopping_round early_stopping n_iter_no_change",
        "n_estimators num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds "
        "nrounds num_boost_round max_iter",
    )

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        given: Params = {"eval_set": [held[:2]]}
        if has_fit_parameter(model, "eval_X"):
            given = {"eval_X": held[0], "eval_y": held[1]}
        weights = None if held[2] is None else [held[2]]
        _fit(model, train, eval_sample_weight=weights, **given)
        return model, model.best_iteration_ or model.n_estimators_


class _XGBoost(_EvalSet):
    names = "early_stopping_rounds", "n_estimators"

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        weights = None if held[2] is None else [held[2]]
        _fit(model, train, eval_set=[held[:2]], sample_weight_eval_set=weights, verbose=False)
        return model, model.best_iteration + 1


class _CatBoost(_EvalSet):
    names = (
        "early_stopping_rounds od_wait od_type od_pval use_best_model",
        "iterations n_estimators num_boost_round num_trees",
    )

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        from catboost import Pool

        _fit(model, train, eval_set=Pool(held[0], held[1], weight=held[2]))
        return model, model.get_best_iteration() + 1


class _ValidationRows(Stopping):
    """For a `fit` that takes `X_val`, as histogram boosting's and our networks' do."""

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        given: Params = {"X_val": held[0], "y_val": held[1]}
        if has_fit_parameter(model, "sample_weight_val"):
            given["sample_weight_val"] = held[2]
        _fit(model.set_params(early_stopping=True), train, **given)
        best = getattr(model, "best_iter_", None) or np.argmax(model.validation_score_)
        return model, max(int(best), 1)


class _EpochByEpoch(Stopping):
    """For scikit-learn's MLP and its models of stochastic gradient descent."""

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        (X, y, weights), best, least, kept = train, 0, math.inf, model
        given: Params = {"classes": np.unique(y)} if is_classifier(model) else {}
        if getattr(model, "class_weight", None) == "balanced":  # `partial_fit` refuses it.
            shares = len(y) / len(given["classes"]) / np.bincount(y)[given["classes"]]
            model.set_params(class_weight=dict(zip(given["classes"].tolist(), shares, strict=True)))
        given |= {} if weights is None else {"sample_weight": weights}
        model.set_params(**self.switches)
        for epoch in range(1, model.max_iter + 1):
            if (own := loss(model.partial_fit(X, y, **given))) < least:
                best, least, kept = epoch, own, deepcopy(model)
            if epoch - best >= model.n_iter_no_change:
                break
        return kept, max(best, 1)


class _WarmStart(Stopping):
    """For ensembles that can add trees. As by their own rule, they keep those past the best."""

    def fit(self, model: Any, train: Sample, held: Sample, loss: Loss) -> tuple[Any, int]:
        most, patience = getattr(model, self.length), model.n_iter_no_change
        model.set_params(**self.switches, warm_start=True)
        done, best, least = 0, 0, math.inf
        while done < most and done - best < patience:
            done = min(done + math.ceil(patience / _SCORES_A_PATIENCE), most)
            _fit(model.set_params(**{self.length: done}), train)
            if (own := loss(model)) < least:
                best, least = done, own
        return model.set_params(warm_start=False), max(best, 1)


def _fit(model: Any, train: Sample, **given: Any) -> None:
    X, y, weights = train
    model.fit(X, y, **given, **({} if weights is None else {"sample_weight": weights}))


_LIBRARIES: dict[str, type[_EvalSet]] = {
    "lightgbm": _LightGBM,
    "xgboost": _XGBoost,
    "catboost": _CatBoost,
}


def library_of(kind: type) -> str | None:
    """The boosting library that a class comes from or extends, if any."""
    packages = (each.__module__.partition(".")[0] for each in kind.__mro__)
    return next(filter(_LIBRARIES.__contains__, packages), None)


def switches_of(model: Any, rows: int) -> Params:
    """What turns off each early stopping that may split at random, in the model or in a part."""
    settings, found = model.get_params(), dict[str, Any]()
    for name, value in settings.items():
        path, _, own = name.rpartition("__")
        if own == "early_stopping" and value and (value != "auto" or rows > _ROWS_FOR_AUTO):
            found[name] = False
        has_a_switch = f"{path}__early_stopping".removeprefix("__") in settings
        if own == "n_iter_no_change" and value and not has_a_switch:
            found[name] = None
    return found


def stopping_of(model: Any, rows: int) -> Stopping | None:
    """How to stop a model that asks for it, where there is a way. It trains on so many rows."""
    settings = model.get_params(deep=False)
    if library := library_of(type(model)):
        switches, lengths = map(str.split, _LIBRARIES[library].names)
        # LightGBM lists its usual name always, and obeys any other before it.
        length = next((name for name in reversed(lengths) if name in settings), lengths[0])
        asks = any(map(settings.get, switches))
        return _LIBRARIES[library](dict.fromkeys(switches), length) if asks else None
    off = {name: each for name, each in switches_of(model, rows).items() if name in settings}
    length = next(filter(settings.__contains__, ("n_estimators", "max_iter")), "")
    if not (off and length and "n_iter_no_change" in settings):
        return None
    if has_fit_parameter(model, "X_val") and "early_stopping" in off:
        return _ValidationRows(off, length)
    if hasattr(model, "partial_fit") and length == "max_iter":
        return _EpochByEpoch(off, length)
    return (
        _WarmStart(off, length) if "warm_start" in settings and "solver" not in settings else None
    )
