"""The types that a model file may hold. A file names each by its path, so paths are a format."""

import io
import json
import zipfile
from importlib import import_module
from typing import Any

from hpsearch.model.file.header import SCHEMA
from hpsearch.model.file.tree_bounds import TREE_TYPES
from hpsearch.utils.migrations import MOVED

OURS = (
    "hpsearch.data.columns.schema.Schema",
    "hpsearch.data.encoders.levels.LevelTable",
    "hpsearch.data.encoders.sparse.SparseEncoder",
    "hpsearch.data.encoders.table.TableEncoder",
    "hpsearch.data.encoders.tfidf.TfIdf",
    "hpsearch.data.piecewise.PiecewiseLinearEncoder",
    "hpsearch.data.target.Target",
    "hpsearch.model.packing.PackedLayer",
    "hpsearch.model.outputs.Outputs",
    "hpsearch.model.target_scale.LogScaleModel",
    "hpsearch.model.target_scale.TargetScale",
    "hpsearch.model.tuned.TunedModel",
    "hpsearch.nn.augment.Augment",
    "hpsearch.nn.estimators.NetworkClassifier",
    "hpsearch.nn.estimators.NetworkRegressor",
    "hpsearch.nn.multitask.MultiTaskNetwork",
)
"""The classes of ours that a model file holds."""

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


def trusted_types() -> frozenset[str]:
    """The types to trust, beside skops's own: plain values, arrays and sklearn's estimators."""
    return frozenset(
        [
            *OURS,
            *(f"sklearn.{name}" for name in _SKLEARN_PARTS),
            *TREE_TYPES,  # They are checked once loaded.
            "collections.OrderedDict",
            "numpy.dtype",
        ]
    )


def is_ours(path: str) -> bool:
    """Whether a stored path is that of one of our classes, or was."""
    return path in OURS or path in MOVED


def find(path: str) -> type:
    """The class that a stored path stands for today."""
    module, _, name = MOVED.get(path, path).rpartition(".")
    return getattr(import_module(module), name)


def with_current_paths(content: bytes) -> bytes:
    """A skops archive in which each class that has moved goes by its new path."""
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
