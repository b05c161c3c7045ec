"""Fitting any scikit-learn-compatible class on the folds, and on all the rows."""

import inspect
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from hpsearch.data.folds import Fold
from hpsearch.model.boosting.library import threads
from hpsearch.model.column_settings import PLACED, tell_inputs
from hpsearch.objectives.supervised.early_stopping import library_of, stopping_of, switches_of
from hpsearch.objectives.supervised.trainer import Allowance, Trainer
from hpsearch.search.job import Evaluation, Job, Progress, Refit, derive_seed
from hpsearch.spec.space import Params
from hpsearch.spec.trial import as_loss

_SAFE_SHARE = 0.88
_QUIET = {"lightgbm": -1, "catboost": False}
_ABOUT_NOISE = re.compile("verbos|silent|logging_level")


@dataclass(frozen=True, kw_only=True)
class EstimatorTrainer(Trainer):
    """A trainer for any scikit-learn-compatible class. It reports after each fold."""

    model_class: type
    rows: int = 0
    """The training rows of a fold, by which some estimators decide whether to stop early."""
    may_split: bool = True
    """Whether rows are independent, so that a random split that we cannot replace does no harm."""

    def build(self, params: Params, seed: int) -> Any:
        return self._wrapped(self._bare(self._settings(params, seed)))

    def recipe(self, params: Params, details: Params) -> Any:
        return self._wrapped(self._unstopped(params, 0, details.get("best_step")))

    def check(self, params: Params) -> None:
        fold = self.folds[-1]
        tell_inputs(self.build(params, seed=0), fold.X[:0], fold.inputs)

    def adapts(self, params: Params) -> bool:
        """Whether its early stopping is taken over or turned off, or a setting's columns move."""
        model = instantiate(self.model_class, settings := self._settings(params, seed=0))
        is_turned_off = not self.may_split and switches_of(model, self.rows)
        return bool(stopping_of(model, self.rows) or is_turned_off or settings.keys() & PLACED)

    def _settings(self, params: Params, seed: int) -> Params:
        given, library = self._with_class_codes(self.fixed | params), library_of(self.model_class)
        usual: Params = {"random_state": seed} if self._takes_a_seed else {}
        if library == "catboost":
            usual = {} if "random_seed" in given else usual
            usual |= {"allow_writing_files": "train_dir" in given, "thread_count": threads()}
        if library in _QUIET and not any(map(_ABOUT_NOISE.match, given)):
            usual["verbose"] = _QUIET[library]  # It would print pages for each fit.
        return usual | given

    def _bare(self, settings: Params) -> Any:
        model = instantiate(self.model_class, settings)
        if stopping_of(model, self.rows) is None:
            is_auto = model.get_params().get("early_stopping") == "auto"
            off = {"early_stopping": False} if is_auto else {}  # A refit has more rows.
            model.set_params(**off | ({} if self.may_split else switches_of(model, self.rows)))
        return model

    def _unstopped(self, params: Params, seed: int, rounds: int | None) -> Any:
        """The model with so many rounds in place of its early stopping, if it asks for that."""
        model = self._bare(settings := self._settings(params, seed))
        stopping = stopping_of(model, self.rows)
        return self._bare(stopping.for_refit(settings, rounds)) if stopping else model

    def _wrapped(self, model: Any) -> Any:
        if len(self.metric.outputs.widths) > 1 and not get_tags(model).target_tags.multi_output:
            from sklearn.multioutput import MultiOutputRegressor

            return MultiOutputRegressor(model)
        return model

    @cached_property
    def _takes_a_seed(self) -> bool:
        return "random_state" in parameter_defaults(self.model_class)

    @property
    def is_seeded(self) -> bool:
        return self._takes_a_seed and self.fixed.keys().isdisjoint(["random_state", "random_seed"])

    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation:
        folds = {
            number: replace(fold, X_val=_writable(fold.X_val))
            for number, fold in self.folds.for_job(job).items()
        }
        models: dict[int, Any] = {}
        values, rounds = [], []
        for number, fold in folds.items():
            if allowance.is_spent:
                break
            settings = self._settings(job.params, derive_seed(job.seed, "fold", number))
            model, best = self._fitted(self._bare(settings), fold)
            rounds.append(best)
            values.append(self.folds.score(model, fold.validation))
            models |= {number: model} if job.keep or job.trace or self.folds.measures else {}
            allowance.count_step()
            yield Progress(len(values), fmean(values), self.folds.recorded(models, folds))
        details = (
            dict.fromkeys(["best_step", "epochs"], round(fmean(rounds))) if any(rounds) else {}
        )
        result = self.folds.result(job, models, folds, values, **details)
        return replace(result, is_partial=len(values) < len(folds))

    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation:
        """A fit cannot be cut short, so in little time it takes fewer rows."""
        whole, encoder = self.folds.for_refit(job, refit)
        whole = replace(whole, X_val=_writable(whole.X_val))
        yield None
        spare = _SAFE_SHARE * max(allowance.left, 0) / max(refit.pace, 1e-6)
        rows = self.folds.rows_learnt(job.fidelity) * max(spare, 1) ** (1 / refit.growth)
        share = min(rows / len(whole.y), 1.0)
        model = self._unstopped(job.params, job.seed, refit.epochs)
        with warnings.catch_warnings(record=True, action="always") as caught:
            if stopping_of(self._bare(self._settings(job.params, 0)), self.rows):
                warnings.simplefilter("ignore", ConvergenceWarning)  # It is meant to end there.
            model, _ = self._fitted(model, whole.reduced(share))
        said = {"warning": f"The final fit warns: {caught[0].message}"} if caught else {}
        return self.folds.refit_result(refit, model, whole, encoder, share, **said)

    def _fitted(self, model: Any, fold: Fold) -> tuple[Any, int]:
        """The fitted model, and its best round if it stopped early. `model` is not wrapped."""
        (X, y, weights), scale = fold.labelled().training, self.metric.outputs.scale
        weights = None if weights is None else weights.copy()  # Some estimators scale them.
        X, y = _writable(tell_inputs(model, X, fold.inputs)), _writable(y)
        whole, stopping = self._wrapped(model), stopping_of(model, self.rows)
        if stopping is None:
            return scale.fit(whole, X, y, weights, fold.trend), 0
        # No library takes a class that it has not learnt.
        held = fold.validating_on(np.isin(fold.y_val, y)) if self.folds.labels else fold
        learnt, y_val = (
            scale.residual(*each, fold.trend) for each in ((X, y), held.validation[:2])
        )

        def stopped(own: Any, target: Any) -> tuple[Any, int]:
            rows = _writable(held.X_val), _writable(y_val[target]), held.weights_val
            return stopping.fit(
                own, (X, learnt[target], weights), rows, self._loss(held, y_val[target])
            )

        if whole is model:
            whole, best = stopped(model, ...)
        else:
            parts = [stopped(clone(model), (..., place)) for place in range(y.shape[1])]
            whole.estimators_, best = [each for each, _ in parts], max(n for _, n in parts)
        return scale.in_units(whole, X, y, weights, fold.trend), best

    def _loss(self, held: Fold, learnt: np.ndarray) -> Callable[[Any], float]:
        """What to stop by: the study's metric for classes, and else the error of what is learnt."""

        def loss(model: Any) -> float:
            if self.folds.labels:
                return as_loss(self.folds.score(model, held.validation), self.metric.direction)
            errors = np.square(model.predict(held.X_val).reshape(learnt.shape) - learnt)
            return float(np.average(errors, axis=0, weights=held.weights_val).mean())

        return loss


def instantiate(model_class: type, settings: Params) -> Any:
    settings = deepcopy(settings)  # An estimator may change a list that it is given.
    nested = {name: value for name, value in settings.items() if "__" in name}
    model = model_class(**{name: value for name, value in settings.items() if name not in nested})
    model.set_params(**nested)
    return model


def parameter_defaults(model_class: type) -> Params:
    """The constructor's arguments count too, as some `get_params` list only what was set."""
    parameters = inspect.signature(model_class).parameters.values()
    named = (
        each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    )
    defaults = {each.name: each.default for each in named}
    with suppress(TypeError):  # Some parameter has no default.
        defaults |= model_class().get_params(deep=False)
    return defaults


def _writable(array: np.ndarray) -> np.ndarray:
    """A copy if need be. A forest refuses a worker's read-only array that has missing values."""
    return np.require(array, requirements="W")
