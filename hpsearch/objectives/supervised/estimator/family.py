"""A trial of any scikit-learn-compatible class, judged after each fold."""

import inspect
import re
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from hpsearch.data.folds import Fold
from hpsearch.objectives.shipping import import_beside, send_whole_if_local
from hpsearch.objectives.supervised.allowance import Allowance
from hpsearch.objectives.supervised.family import ModelFamily
from hpsearch.search.job import Evaluation, Job, Progress, Refit
from hpsearch.spec.space import Params
from hpsearch.utils.errors import InputError, did_you_mean

_TREE_PACKAGES = ("sklearn.tree", "sklearn.ensemble", "lightgbm", "xgboost", "catboost")
_SAFE_SHARE = 0.88
_LOSS_SETTINGS = ("loss", "objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile(r"(?i)poisson|gamma|tweedie|mape|log_?error")


@dataclass(frozen=True, kw_only=True)
class EstimatorFamily(ModelFamily):
    kind: type

    pilot_rows = 1000

    def build(self, params: Params, seed: int) -> Any:
        given = self._with_class_codes(self.fixed | params)
        if self.kind.__module__.startswith("lightgbm") and "verbosity" not in given:
            given = {"verbose": -1} | given  # It would print pages for each fit.
        model = instantiate(self.kind, given)
        if "random_state" in model.get_params() and "random_state" not in given:
            model.set_params(random_state=seed)
        if len(self.metric.outputs.widths) > 1 and not get_tags(model).target_tags.multi_output:
            from sklearn.multioutput import MultiOutputRegressor

            return MultiOutputRegressor(model)
        return model

    def check(self, params: Params) -> None:
        self.build(params, seed=0)

    @property
    def is_seeded(self) -> bool:
        return "random_state" in parameter_defaults(self.kind).keys() - self.fixed.keys()

    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation:
        folds, values = self._folds_for(job), []
        models: dict[int, Any] = {}
        for number, fold in folds.items():
            if allowance.is_spent:
                break
            model = self._fitted(job.params, self._fold_seed(job, number), fold)
            values.append(self._score(model, fold.validation))
            models |= {number: model} if job.keep or job.trace or self.measures else {}
            allowance.count_step()
            yield Progress(len(values), fmean(values), self._recorded(models, folds))
        result = self._result(job, models, folds, values)
        return replace(result, is_partial=len(values) < len(folds))

    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation:
        """A fit cannot be cut short, so in little time it takes fewer rows."""
        whole, encoder = self._whole(job, refit)
        yield None
        spare = _SAFE_SHARE * max(allowance.left, 0) / max(refit.pace, 1e-6)
        rows = self.rows_learnt(job.fidelity) * max(spare, 1) ** (1 / refit.growth)
        share = min(rows / len(whole.y), 1.0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = self._fitted(job.params, job.seed, whole.reduced(share))
        said = {"warning": f"The final fit warns: {caught[0].message}"} if caught else {}
        return self._refit_result(refit, model, whole, encoder, share, **said)

    def _folds_for(self, job: Job) -> dict[int, Fold]:
        folds = super()._folds_for(job).items()
        return {number: replace(fold, X_val=_writable(fold.X_val)) for number, fold in folds}

    def _whole(self, job: Job, refit: Refit) -> tuple[Fold, Any]:
        whole, encoder = super()._whole(job, refit)
        return replace(whole, X_val=_writable(whole.X_val)), encoder

    def _fitted(self, params: Params, seed: int, fold: Fold) -> Any:
        model, (X, y, weights) = self.build(params, seed), fold.labelled().training
        weights = None if weights is None else weights.copy()  # Some estimators scale them.
        return self.metric.outputs.scale.fit(model, _writable(X), _writable(y), weights)


def _writable(array: np.ndarray) -> np.ndarray:
    """Workers share read-only arrays, which a forest refuses if they have gaps."""
    return np.require(array, requirements="W")


def import_estimator(path: str, directory: Path) -> type:
    """The class at a dotted path. A module beside the study file is found too."""
    module_name, _, name = path.replace(":", ".").rpartition(".")
    if not module_name or module_name.startswith("."):
        raise InputError("write the class with its module, as in sklearn.svm.SVC.", "estimator")
    module = import_beside(module_name, directory, "estimator")
    kind = getattr(module, name, None)
    if not isinstance(kind, type):
        hint = did_you_mean(name, [each for each in dir(module) if each[0].isupper()])
        raise InputError(f"{module_name} has no class {name}. {hint}", "estimator")
    for method in ("fit", "predict", "get_params", "set_params", "__sklearn_tags__"):
        if not hasattr(kind, method):
            message = f"{name} has no {method}. It should predict, and extend BaseEstimator."
            raise InputError(message, "estimator")
    send_whole_if_local(module_name, directory)
    return kind


def instantiate(kind: type, settings: Params) -> Any:
    settings = deepcopy(settings)  # An estimator may change a list that it is given.
    nested = {name: value for name, value in settings.items() if "__" in name}
    model = kind(**{name: value for name, value in settings.items() if name not in nested})
    model.set_params(**nested)
    return model


def parameter_defaults(kind: type) -> Params:
    try:
        return dict(kind().get_params(deep=False))
    except TypeError:  # Some parameter has no default.
        parameters = inspect.signature(kind).parameters.values()
        return {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}


def takes_any_keyword(kind: type) -> bool:
    return any(
        each.kind == each.VAR_KEYWORD for each in inspect.signature(kind).parameters.values()
    )


def has_relative_loss(kind: type, settings: Params) -> bool:
    """Whether it is made for skewed targets as they are, so that their logarithm would harm it."""
    names = [each.__name__ for each in kind.__mro__]
    names += [str(settings.get(name)) for name in _LOSS_SETTINGS]
    return any(map(_RELATIVE_LOSS.search, names))


def is_tree_model(kind: type) -> bool:
    return any(each.__module__.startswith(_TREE_PACKAGES) for each in kind.__mro__)
