"""A trial of any scikit-learn-compatible class, judged after each fold."""

import inspect
import re
from pathlib import Path

from hpsearch.objectives.shipping import import_beside, send_whole_if_local
from hpsearch.spec.space import Params
from hpsearch.utils.errors import InputError, did_you_mean

_TREE_PACKAGES = ("sklearn.tree", "sklearn.ensemble", "lightgbm", "xgboost", "catboost")
_LOSS_SETTINGS = ("loss", "objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile(r"(?i)poisson|gamma|tweedie|mape|log_?error")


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
