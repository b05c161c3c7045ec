"""What an encoder's output columns are, and coarser encodings that follow from them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpsearch.data.piecewise import bin_height, row_blocks


class InputGroup(NamedTuple):
    """Consecutive columns that encode one thing."""

    size: int
    is_bins: bool = False
    is_detail: bool = False
    """Whether a plainer model goes without it."""


class Input(NamedTuple):
    """One output of an encoder."""

    name: str
    column: str | None
    """The user's column that it comes from. None is a mix of several."""
    role: str = "part"
    """The column's `number`, its category's `code`, whether it is `missing`, or another `part`."""


@dataclass(frozen=True)
class InputLayout:
    groups: tuple[InputGroup, ...]
    inputs: tuple[Input, ...] = field(default=(), compare=False, repr=False)

    @property
    def sizes(self) -> list[int]:
        return [group.size for group in self.groups]

    @property
    def is_detail(self) -> np.ndarray:
        """Which columns are details."""
        return np.repeat([group.is_detail for group in self.groups], self.sizes).astype(bool)

    def coarsened(self, n_bins: int) -> "Coarsening | None":
        """Each number's bins merged into `n_bins`, or no details for 0. None is no change."""
        if n_bins and all(group.size <= n_bins for group in self.groups if group.is_bins):
            return None  # The usual case, which every trial asks about.
        groups, places, factors, end = [], [], [], 0
        for group in self.groups:
            # A lone bin would pass for a number of its own.
            size = min(group.size, max(n_bins, 2)) if group.is_bins else group.size
            if group.is_detail and not n_bins:
                places.append(np.zeros(group.size, int))
                factors.append(np.zeros(group.size))
                continue
            own = np.arange(group.size) * size // group.size
            places.append(end + own)
            factors.append(bin_height(size) / bin_height(group.size) / np.bincount(own)[own])
            groups.append(group._replace(size=size))
            end += size
        if end in (0, sum(self.sizes)):
            return None
        layout = InputLayout(tuple(groups))
        return Coarsening(layout, np.concatenate(places), np.concatenate(factors, dtype=np.float32))


class Coarsening(NamedTuple):
    """A merging of columns: fine column j adds `factors[j]` times itself to column `places[j]`.

    That is linear, so a network that learnt from coarse columns can take the fine ones, and all
    the networks of a blend share one encoding.
    """

    layout: InputLayout
    places: np.ndarray
    factors: np.ndarray

    def narrowed(self, X: np.ndarray) -> np.ndarray:
        kept = np.flatnonzero(self.factors)
        starts = np.flatnonzero(np.diff(self.places[kept], prepend=-1))
        if len(starts) == len(kept):
            return X.take(kept, axis=1)
        out = np.empty((len(X), len(starts)), X.dtype)
        for rows in row_blocks(*X.shape):
            np.add.reduceat(X[rows] * self.factors, kept[starts], axis=1, out=out[rows])
        return out

    def widened(self, weights: np.ndarray) -> np.ndarray:
        """Weights for the fine columns, from those for the coarse ones."""
        return weights[self.places] * self.factors[:, None]

    def origins(self, columns: np.ndarray) -> np.ndarray:
        """The fine columns behind coarse ones that were left as they were."""
        kept = np.flatnonzero(self.factors)
        return kept[np.searchsorted(self.places[kept], columns)]
