"""Multilayer perceptrons as scikit-learn estimators. Imports nothing from the rest of hpsearch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpsearch.nn.augment import Augment
from hpsearch.nn.base import BaseNetwork, Epoch
from hpsearch.nn.estimators import NetworkClassifier, NetworkRegressor
from hpsearch.nn.multitask import MultiTaskNetwork
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS

if TYPE_CHECKING:
    from hpsearch.nn.loading import ensure_compiled, is_compiled, load_usual
    from hpsearch.nn.minibatch import DivergenceError

__all__ = [
    "FULL_BATCH_SOLVERS",
    "Augment",
    "BaseNetwork",
    "DivergenceError",
    "Epoch",
    "MultiTaskNetwork",
    "NetworkClassifier",
    "NetworkRegressor",
    "ensure_compiled",
    "is_compiled",
    "load_usual",
]

# Imported on first use. They load Numba, which a saved model can do without.
_HOMES = {"DivergenceError": "minibatch"} | dict.fromkeys(
    ("ensure_compiled", "is_compiled", "load_usual"), "loading"
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
