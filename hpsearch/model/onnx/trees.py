"""Boosted trees as a part of a graph, whichever library grew them."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from hpsearch.data.columns.numeric import FLOAT32_MAX
from hpsearch.model.boosting.estimator import BoostedTrees
from hpsearch.model.boosting.trees import Trees
from hpsearch.model.onnx.graph import Value
from hpsearch.utils.errors import InputError

OPERATOR, DOMAIN, OPSET = "TreeEnsemble", "ai.onnx.ml", 5
_AT_MOST, _AMONG = 0, 6


def boosted_outputs(model: BoostedTrees, inputs: Value, classes: int) -> Value:
    """Numbers in float64, or the probability of each of the `classes` in float32."""
    doubles = inputs.to(np.float64)
    margins = inputs.graph.side_by_side([_margins(each, doubles) for each in model.trees()])
    if model.loss != "classes":
        return margins.then("Exp") if model.link_ == "exp" else margins
    if model.link_ == "logistic":
        margins = margins * (model.signs / 2)
    shares = margins.to(np.float32).then("Softmax", axis=1)
    return shares if len(model.classes_) == classes else shares @ np.eye(classes)[model.classes_]


def _margins(trees: Trees, inputs: Value) -> Value:
    if trees.why_partial:
        raise InputError(
            f"cannot export these trees, as ONNX has none like those that `{trees.why_partial}` "
            "gave. Run the study again without that setting, or with `final: compact`."
        )
    # The operator counts splits and leaves apart, and needs a split in each tree.
    is_leaf, roots = trees.feature < 0, trees.roots
    is_split = ~is_leaf
    is_split[roots] = True
    number = {True: np.cumsum(is_leaf) - 1, False: np.cumsum(is_split) - 1}
    splits, branches = np.flatnonzero(is_split), dict[str, Any]()
    for side, children in (("true", trees.left), ("false", trees.right)):
        child = (np.repeat(roots, trees.sizes) + np.where(is_leaf, 0, children))[splits]
        ids = np.where(is_leaf[child], number[True][child], number[False][child])
        branches[f"nodes_{side}nodeids"] = ids.tolist()
        branches[f"nodes_{side}leafs"] = is_leaf[child].astype(int).tolist()
    is_set = trees.set_of[splits] >= 0
    if is_set.any():  # Each set ends with a NaN. One that is empty has -1, which is no code.
        sets = trees.sets[trees.set_of[splits][is_set]]
        codes = np.r_[np.arange(sets.shape[1]), -1, np.nan]
        listed = np.c_[sets, ~sets.any(axis=1), np.ones(len(sets), bool)]
        branches["membership_values"] = numpy_helper.from_array(codes[listed.nonzero()[1]])
    sums = inputs.then(
        OPERATOR,
        domain=DOMAIN,
        n_targets=len(trees.base),
        tree_roots=number[False][roots].tolist(),
        nodes_featureids=trees.feature[splits].clip(0).tolist(),
        nodes_modes=numpy_helper.from_array(np.where(is_set, _AMONG, _AT_MOST).astype(np.uint8)),
        nodes_splits=numpy_helper.from_array(trees.value[splits].clip(None, FLOAT32_MAX)),
        nodes_missing_value_tracks_true=trees.missing_left[splits].astype(int).tolist(),
        leaf_targetids=np.repeat(trees.outputs, trees.sizes)[is_leaf].tolist(),
        leaf_weights=numpy_helper.from_array(trees.value[is_leaf]),
        **branches,
    )
    return sums + trees.base
