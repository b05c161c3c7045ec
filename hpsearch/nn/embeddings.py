"""What a first layer may learn beside its weights: periodic embeddings, and factors.

An input's periodic embedding is several cosines of it. Each is a column of `waves_`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpsearch.nn.rows import IndexedRows

_SAMPLED_ROWS = 1000
_EMBEDDING_RATE = 6.0
"""A multiple of the learning rate. Embeddings are about 1 in size, and weights far smaller."""


class Group(NamedTuple):
    """Consecutive inputs whose weights are `embeddings @ shared`."""

    embeddings: np.ndarray
    shared: np.ndarray
    rate: float
    """The embeddings', as a multiple of the learning rate."""


def first_waves(
    rows: IndexedRows, groups: Sequence[int], count: int, scale: float, rng: np.random.Generator
) -> np.ndarray | None:
    """The starting `waves_`: `count` cosines for each input that gets a periodic embedding."""
    sample = rows._replace(index=rows.index[:: len(rows.index) // _SAMPLED_ROWS + 1]).dense_copy().X
    sources = np.repeat(np.flatnonzero(takes_waves(sample, groups)), count)
    if not len(sources):
        return None
    heights = np.full(len(sources), (2 / count) ** 0.5)  # An embedding has a variance of 1.
    frequencies = rng.normal(0, scale, len(sources))
    return np.array([sources, heights, frequencies, rng.random(len(sources))])


def takes_waves(X: np.ndarray, groups: Sequence[int]) -> np.ndarray:
    """Which inputs get a periodic embedding: those in no group that have over two values."""
    is_number = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)
    return is_number & (np.repeat(groups, groups) == 1)


def with_waves(X: np.ndarray, waves: np.ndarray | None) -> np.ndarray:
    """The inputs of the first layer."""
    if waves is None:
        return X
    sources, heights, frequencies, phases = waves.astype(X.dtype)
    turns = X[:, sources.astype(np.intp)] * frequencies + phases
    return np.hstack([X, heights * np.cos(2 * np.pi * turns)])


def factored(weights: np.ndarray, groups: Sequence[int], size: int, rate: float) -> list[Group]:
    """The nearest factors with embeddings of `size` numbers. Other inputs get a scale of 1.

    `rate` is that of the scales.
    """
    found = []
    for block in np.split(weights.astype(np.float64), np.cumsum(groups)[:-1]):
        if not 0 < size < len(block):
            found += [Group(np.ones((1, 1)), row[None], rate) for row in block]
            continue
        left, strengths, right = np.linalg.svd(block, full_matrices=False)
        length = (len(block) / size) ** 0.5  # Each embedding is about as long as a scale of 1.
        shared = strengths[:size, None] * right[:size] / length
        found.append(Group(left[:, :size] * length, shared, _EMBEDDING_RATE))
    return found
