"""Multilayer perceptrons as scikit-learn estimators. Imports nothing from the rest of hpsearch."""

from hpsearch.nn.augment import Augment
from hpsearch.nn.base import BaseNetwork, Epoch
from hpsearch.nn.estimators import NetworkClassifier, NetworkRegressor
from hpsearch.nn.layout import ensure_compiled, is_compiled
from hpsearch.nn.minibatch import DivergenceError
from hpsearch.nn.multitask import MultiTaskNetwork
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS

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
]
