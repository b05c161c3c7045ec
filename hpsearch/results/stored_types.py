"""The types that a model file may hold. A file names each by its path, so paths are a format."""

import io
import json
import zipfile
from importlib import import_module
from typing import Any

from hpsearch.results.tree_bounds import TREE_TYPES

OURS = (
    "hpsearch.data.encoding.TableEncoder",
    "hpsearch.data.levels.LevelTable",
    "hpsearch.data.piecewise.PiecewiseLinearEncoder",
    "hpsearch.data.schema.Schema",
    "hpsearch.data.sparse_encoding.SparseEncoder",
    "hpsearch.data.target.Target",
    "hpsearch.data.tfidf.TfIdf",
    "hpsearch.nn.augment.Augment",
    "hpsearch.nn.estimators.NetworkClassifier",
    "hpsearch.nn.estimators.NetworkRegressor",
    "hpsearch.nn.multitask.MultiTaskNetwork",
    "hpsearch.objectives.outputs.Outputs",
    "hpsearch.objectives.target_scale.LogScaleModel",
    "hpsearch.objectives.target_scale.TargetScale",
    "hpsearch.results.model.TunedModel",
    "hpsearch.results.packing.PackedLayer",
)
"""Every path of ours that a release has written. None is ever changed or removed."""

MOVED: dict[str, str] = {}
"""A path in `OURS` -> where its class is now. Users' own pickles cannot follow such a move."""

# Parts of scikit-learn's estimators that only hold numbers and compute with NumPy. The search
# trees of the neighbour models are not among them, since compiled code follows their indices.
_KERNELS = "ConstantKernel DotProduct Matern Product RBF RationalQuadratic Sum WhiteKernel"
_LOSSES = (
    "AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HalfMultinomialLoss "
    "HalfPoissonLoss HalfSquaredError HuberLoss PinballLoss"
)
_SKLEARN_PARTS = (
    # skops trusts these by the installed scikit-learn's paths, which in 1.6 are others.
    *(f"_loss._loss.Cy{name}" for name in _LOSSES.split()),
    "_loss.loss.HalfTweedieLoss",
    "_loss.loss.HalfTweedieLossIdentity",
    "calibration._CalibratedClassifier",
    "calibration._SigmoidCalibration",
    "gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    *(f"gaussian_process.kernels.{name}" for name in _KERNELS.split()),
    "neural_network._stochastic_optimizers.AdamOptimizer",
    "neural_network._stochastic_optimizers.SGDOptimizer",
)
SCHEMA = "schema.json"


def trusted_types() -> frozenset[str]:
    """Beside these, skops itself trusts plain values, arrays and scikit-learn's estimators."""
    return frozenset(
        [
            *(MOVED.get(path, path) for path in OURS),
            *(f"sklearn.{name}" for name in _SKLEARN_PARTS),
            *TREE_TYPES,  # They are checked once loaded.
            "collections.OrderedDict",
            "numpy.dtype",
        ]
    )


def is_ours(path: str) -> bool:
    """Whether a stored path is that of one of our classes, now or in an earlier release."""
    return path in OURS or path in MOVED.values()


def find(path: str) -> type:
    """The class that a stored path stands for today."""
    module, _, name = MOVED.get(path, path).rpartition(".")
    return getattr(import_module(module), name)


def with_current_paths(content: bytes) -> bytes:
    """A skops archive in which each class that has moved goes by its new path."""
    if not MOVED:
        return content
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(renamed := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            member = old.read(name)
            if name == SCHEMA:
                member = json.dumps(json.loads(member, object_hook=_renamed)).encode()
            new.writestr(name, member)
    return renamed.getvalue()


def _renamed(node: dict[str, Any]) -> dict[str, Any]:
    if path := MOVED.get(f"{node.get('__module__')}.{node.get('__class__')}"):
        node["__module__"], _, node["__class__"] = path.rpartition(".")
    return node
