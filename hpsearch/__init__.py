"""Hyperparameter search for your own script, for boosted trees or for a neural network.

The names in ``__all__`` are the public interface. Every submodule is private.
"""

from importlib import import_module

TYPE_CHECKING = False  # While `typing` loaded, Ctrl-C would still give a traceback.
if TYPE_CHECKING:
    from typing import Any

    from hpsearch.data.piecewise import PiecewiseLinearEncoder
    from hpsearch.nn import (
        Augment,
        DivergenceError,
        MultiTaskNetwork,
        NetworkClassifier,
        NetworkRegressor,
    )
    from hpsearch.results.evaluation.new_rows import evaluate_model
    from hpsearch.results.folder.models import load_model
    from hpsearch.run.api import run_study
    from hpsearch.run.refitting import refit_model
    from hpsearch.searchcv.estimator import SearchCV
    from hpsearch.service.client.trials import Client

__all__ = [
    "Augment",
    "Client",
    "DivergenceError",
    "MultiTaskNetwork",
    "NetworkClassifier",
    "NetworkRegressor",
    "PiecewiseLinearEncoder",
    "SearchCV",
    "evaluate_model",
    "load_model",
    "refit_model",
    "run_study",
]

# Imported on first use, so that `hpsearch --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "Augment": "hpsearch.nn",
    "Client": "hpsearch.service.client.trials",
    "DivergenceError": "hpsearch.nn",
    "MultiTaskNetwork": "hpsearch.nn",
    "NetworkClassifier": "hpsearch.nn",
    "NetworkRegressor": "hpsearch.nn",
    "PiecewiseLinearEncoder": "hpsearch.data.piecewise",
    "SearchCV": "hpsearch.searchcv.estimator",
    "evaluate_model": "hpsearch.results.evaluation.new_rows",
    "load_model": "hpsearch.results.folder.models",
    "refit_model": "hpsearch.run.refitting",
    "run_study": "hpsearch.run.api",
}


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
