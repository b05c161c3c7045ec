"""The types that a model file may hold. A file names each by its path, so paths are a format.

skops does not trust trees, whose links scikit-learn follows in compiled code without checks: a bad
index reads outside the arrays. So they are checked here, once loaded.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from hpsearch.model.file.header import SCHEMA
from hpsearch.utils.migrations import MOVED

OURS = (
    "hpsearch.data.columns.schema.Schema",
    "hpsearch.data.encoders.levels.LevelTable",
    "hpsearch.data.encoders.sparse.SparseEncoder",
    "hpsearch.data.encoders.table.TableEncoder",
    "hpsearch.data.encoders.tfidf.TfIdf",
    "hpsearch.data.piecewise.PiecewiseLinearEncoder",
    "hpsearch.data.target.Target",
    "hpsearch.data.trend.Trend",
    "hpsearch.model.boosting.estimator.BoostedTrees",
    "hpsearch.model.packing.PackedLayer",
    "hpsearch.model.outputs.Outputs",
    "hpsearch.model.target_scale.RescaledModel",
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
_TREE = "sklearn.tree._tree.Tree"
_BOOSTED = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_ANY_BOOSTED = "hpsearch.model.boosting.estimator.BoostedTrees"


def trusted_types() -> frozenset[str]:
    """The types to trust, beside skops's own: plain values, arrays and sklearn's estimators."""
    parts = (f"sklearn.{name}" for name in _SKLEARN_PARTS)
    return frozenset([*OURS, *parts, _TREE, _BOOSTED, "collections.OrderedDict", "numpy.dtype"])


def is_ours(path: str) -> bool:
    """Whether a stored path is that of one of our classes, or was."""
    return path in OURS or path in MOVED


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


def trees_are_sound(model: Any, inputs: int) -> bool:
    """Whether in every tree, each split reads one of the `inputs` and leads on to a later node."""
    checks = {_TREE: _tree_is_sound, _BOOSTED: _boosted_is_sound, _ANY_BOOSTED: _says_it_is_sound}
    return all(
        checks[name](part, inputs)
        for part in _parts(model)
        if (name := f"{type(part).__module__}.{type(part).__name__}") in checks
    )


def _parts(whole: Any) -> Iterator[Any]:
    waiting, seen = [whole], set()
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, type):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            waiting += part.values()
        elif isinstance(part, list | tuple | set):
            waiting += part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            waiting += list(part.flat)
        waiting += getattr(part, "__dict__", {}).values()


def _says_it_is_sound(model: Any, inputs: int) -> bool:
    return bool(model.is_sound(inputs))


def _tree_is_sound(tree: Any, inputs: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    splits = tree.children_left != -1
    return _links_hold(splits, tree.children_left, tree.children_right, tree.feature, inputs)


def _boosted_is_sound(tree: Any, inputs: int) -> bool:
    nodes = tree.nodes
    splits = nodes["is_leaf"] == 0
    category_sets = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    return (
        len(nodes) > 0
        and bool((category_sets < len(tree.raw_left_cat_bitsets)).all())
        and _links_hold(splits, nodes["left"], nodes["right"], nodes["feature_idx"], inputs)
    )


def _links_hold(
    splits: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, inputs: int
) -> bool:
    own = np.arange(len(splits))
    leads_on = (own < np.minimum(left, right)) & (np.maximum(left, right) < len(splits))
    return bool((leads_on & (feature >= 0) & (feature < inputs))[splits].all())
