"""Any library's trees as plain arrays, which can be checked, exported and followed."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

CODES = 256
"""Every category's code is less than this."""


class Trees(NamedTuple):
    """The nodes of one tree after another. A tree begins with its root."""

    sizes: np.ndarray
    outputs: np.ndarray
    """The output that each tree adds to."""
    base: np.ndarray
    """Each output's value before any tree."""
    feature: np.ndarray
    """The input that a node reads, or -1 for a leaf."""
    value: np.ndarray
    """A leaf's value, or the greatest number that a split sends left."""
    left: np.ndarray
    right: np.ndarray
    """The children, counted within their tree."""
    missing_left: np.ndarray
    set_of: np.ndarray
    """A split's row of `sets`, or -1 if it is by a number."""
    sets: np.ndarray
    """Rows of `CODES` booleans, which tell the categories that go left."""
    why_partial: str = ""
    """The setting to blame, if the model computes something that these arrays leave out."""

    @property
    def roots(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def are_sound(self, inputs: int) -> bool:
        """Whether each split reads one of the `inputs`, and leads to later nodes of its tree."""
        count = int(self.sizes.sum())
        nodes = self.feature, self.value, self.left, self.right, self.missing_left, self.set_of
        if any(each.shape != (count,) for each in nodes) or self.outputs.shape != self.sizes.shape:
            return False
        own = np.arange(count) - np.repeat(self.roots, self.sizes)
        leads_on = own < np.minimum(self.left, self.right)
        leads_on &= np.maximum(self.left, self.right) < np.repeat(self.sizes, self.sizes)
        return bool(
            (self.sizes > 0).all()
            and ((self.outputs >= 0) & (self.outputs < len(self.base))).all()
            and (leads_on & (self.feature < inputs))[self.feature >= 0].all()
            and (self.set_of < len(self.sets)).all()
            and self.sets.shape[1:] == (CODES,)
        )

    def margins(self, X: np.ndarray) -> np.ndarray:
        """The sums for some rows. The trees must be sound for them."""
        out = np.tile(self.base.astype(np.float64), (len(X), 1))
        X = np.require(X, np.float32, ["C", "W"])
        _compiled()(X, out, self.roots, self.outputs, *self[3:-1])
        return out


def _follow(X: Any, out: Any, roots: Any, outputs: Any, *nodes: Any) -> None:
    feature, value, left, right, missing_left, set_of, sets = nodes
    for tree, root in enumerate(roots):
        for row in range(len(X)):
            at = root
            while feature[at] >= 0:
                x = X[row, feature[at]]
                if np.isnan(x):
                    goes_left = missing_left[at]
                elif set_of[at] < 0:
                    goes_left = x <= value[at]
                else:
                    goes_left = 0 <= x < CODES and sets[set_of[at], int(x)]
                at = root + (left[at] if goes_left else right[at])
            out[row, outputs[tree]] += value[at]


@cache
def _compiled() -> Callable[..., None]:
    from numba import njit  # Slow to import.

    return njit(nogil=True)(_follow)


def as_sets(words: np.ndarray) -> np.ndarray:
    """Rows of eight 32-bit words as rows of `CODES` booleans."""
    octets = np.ascontiguousarray(words, "<u4").reshape(-1, CODES // 32).view(np.uint8)
    return np.unpackbits(octets, axis=1, bitorder="little").astype(bool)


def numbered(is_set: np.ndarray) -> np.ndarray:
    """`set_of` for nodes that each have a set of their own, in order."""
    return np.where(is_set, np.cumsum(is_set) - 1, -1)
