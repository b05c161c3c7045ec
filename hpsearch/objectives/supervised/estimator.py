"""Any scikit-learn-compatible class as a model family."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hpsearch.model.boosting.library import LIBRARIES
from hpsearch.objectives.shipping import import_beside, send_whole_if_local
from hpsearch.objectives.sources import forget_if_edited, local_sources
from hpsearch.objectives.study import RunContext
from hpsearch.objectives.supervised.early_stopping import stopping_of, switches_of
from hpsearch.objectives.supervised.estimator_trainer import (
    EstimatorTrainer,
    instantiate,
    parameter_defaults,
)
from hpsearch.objectives.supervised.family import Encoding, ModelFamily, Tuning
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.parameters import Parameters, number_types, with_named_columns
from hpsearch.objectives.supervised.task import PREDICTORS, Abilities, SupervisedTask
from hpsearch.search.storage.identity import SOURCES, TYPE_SENSITIVE
from hpsearch.spec.space import Params, Space, type_warnings
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

_TREE_PACKAGES = ("sklearn.tree", "sklearn.ensemble", "lightgbm", "xgboost", "catboost")
_TASKS = {"classifier": "classification", "regressor": "regression"}
_LOSS_SETTINGS = ("loss", "objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile(r"(?i)poisson|gamma|tweedie|mape|log_?error")


class EstimatorFamily(ModelFamily):
    """The class at the path in `estimator`. It has no default space."""

    def __init__(self, spec: StudySpec, context: RunContext) -> None:
        self._module, _, name = str(spec.estimator).replace(":", ".").rpartition(".")
        self._class = kind = import_estimator(self._module, name, spec.directory)
        with _making(kind):
            own, arguments = parameter_defaults(kind), inspect.signature(kind).parameters.values()
        open_ended = any(each.kind == each.VAR_KEYWORD for each in arguments)
        self._parameters = Parameters(own, open_ended, number_types(kind, own))
        unchecked = self._parameters.check_names(spec)
        spec = self._parameters.as_meant(spec)
        space, guesses = _space(spec, self._parameters)
        with _making(kind):
            example = instantiate(kind, spec.model | next(space.examples()))
            self._tags, given = get_tags(example), example.get_params()
        super().__init__(_with_task(spec, example), context)
        self._warnings = [*unchecked, *guesses]
        settings = (given | each for each in space.examples())
        self.abilities = Abilities(
            [name for name in PREDICTORS if hasattr(example, name)],
            takes_log_targets=not any(_has_relative_loss(kind, each) for each in settings),
        )

    def encoding(self, task: SupervisedTask) -> Encoding:
        is_tree = any(each.__module__.startswith(_TREE_PACKAGES) for each in self._class.__mro__)
        numeric = "none" if is_tree or task.dataset.images else "standard"
        return Encoding(numeric, keep_missing=self._tags.input_tags.allow_nan)

    def tuning(self, task: SupervisedTask, folds: EncodedFolds, numeric: str) -> Tuning:
        spec = with_named_columns(task.spec, task.dataset.schema)
        fixed, (space, _), rows = spec.model, _space(spec, self._parameters), task.dataset.train
        sensitive = filter(self._parameters.is_type_sensitive, fixed)
        identity = {
            SOURCES: local_sources([self._module], task.spec.directory),
            TYPE_SENSITIVE: [f"model.{name}" for name in sensitive],
        }
        trainer = EstimatorTrainer(
            model_class=self._class,
            fixed=fixed,
            folds=folds,
            rows=len(folds[-1].y),
            may_split=rows.groups is None and rows.times is None,
        )
        warnings = self._warnings + ([] if trainer.may_split else _turned_off(trainer, space))
        return Tuning(trainer, space, spec.search.start, identity=identity, warnings=warnings)


@contextmanager
def _making(kind: type) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # It is the user's code, which may raise anything.
        message = f"cannot make a {kind.__name__}: {error}"
        if isinstance(error, AttributeError) and error.name in inspect.signature(kind).parameters:
            message += f". Store each argument under its own name: self.{error.name} = {error.name}"
        raise InputError(message, "estimator") from None


def import_estimator(module_name: str, name: str, directory: Path) -> type:
    """A module's class. A module beside the study file is found too."""
    if not module_name or module_name.startswith("."):
        message = (
            f"name a model family (network, {', '.join(LIBRARIES)}), or a class with its module"
        )
        raise InputError(f"{message}, as in sklearn.svm.SVC.", "estimator")
    forget_if_edited(module_name, directory)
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


def _with_task(spec: StudySpec, example: Any) -> StudySpec:
    """The study with the estimator's own task, once its data is known to suit the estimator."""
    name, data = type(example).__name__, spec.data
    assert data is not None
    task = _TASKS.get(get_tags(example).estimator_type)
    if task and data.task not in (None, task):
        raise InputError(f"{name} is for {task}. Change one of them.", "data.task")
    if data.weight is not None and not has_fit_parameter(example, "sample_weight"):
        message = f"{name}.fit takes no sample_weight. Remove this, or tune another estimator."
        raise InputError(message, "data.weight")
    return spec.model_copy(update={"data": data.model_copy(update={"task": task or data.task})})


def _turned_off(trainer: EstimatorTrainer, space: Space) -> list[str]:
    """Warnings about early stopping that can be neither given our fold nor left to split."""
    models = (instantiate(trainer.model_class, trainer.fixed | each) for each in space.examples())
    unguided = (model for model in models if stopping_of(model, trainer.rows) is None)
    names = {name: None for model in unguided for name in switches_of(model, trainer.rows)}
    return [
        f"{name} is turned off: it would split rows at random, ignoring groups and time, and "
        f"{trainer.model_class.__name__} cannot be given the fold to stop on."
        for name in names
    ]


def _space(spec: StudySpec, parameters: Parameters) -> tuple[Space, list[str]]:
    """The space, and what is to be said about how its ranges were read."""
    written = spec.space or {}
    typed = parameters.typed(written)
    only_whole = {name for name, each in parameters.numbers.items() if not each.real}
    open_to_doubt = {name: each for name, each in written.items() if name not in only_whole}
    sensitive = list(filter(parameters.is_type_sensitive, written))
    space = Space(typed, parameters.defaults | spec.model, sensitive, spec.require)
    shares = {name for name, each in parameters.numbers.items() if each.only_shares}
    return space, type_warnings(open_to_doubt, typed, shares)


def _has_relative_loss(kind: type, settings: Params) -> bool:
    """Whether it is made for skewed targets as they are, so that their logarithm would harm it."""
    names = [each.__name__ for each in kind.__mro__]
    names += [str(settings.get(name)) for name in _LOSS_SETTINGS]
    return any(map(_RELATIVE_LOSS.search, names))
