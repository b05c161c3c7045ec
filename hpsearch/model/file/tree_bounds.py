"""Checking loaded trees, whose links scikit-learn follows in compiled code without checks.

That is why skops does not trust their types: a bad index reads outside the arrays.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

_TREE = "sklearn.tree._tree.Tree"
_BOOSTED = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
TREE_TYPES = (_TREE, _BOOSTED)


def trees_are_sound(model: Any, inputs: int) -> bool:
    """Whether in every tree, each split reads one of the `inputs` and leads on to a later node."""
    checks = {_TREE: _tree_is_sound, _BOOSTED: _boosted_is_sound}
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
