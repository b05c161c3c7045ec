"""Rows that are nearly equal: far closer to one another than to the rows around them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpsearch.data.piecewise import row_blocks
from hpsearch.data.structure.repeats import sample

_NEIGHBOURS = 16
_NEARER, _GAP = 0.3, 2
"""A twin's distance as a share of a far neighbour's, and how much farther any other row is."""
MOST_ROWS = 6_000
_PROBES, _ROWS_AROUND, _LEAST_WITH_TWINS, _WIDER = 100, 48, 0.5, 1.75
_COARSE_SIDE, _FINE_SIDE = 4, 12
_COARSE_CHANGE, _FINE_CHANGE = 0.05, 0.15
"""The most that saving a picture again changes it, as a share of how much all pixels vary."""


def same_pictures(images: np.ndarray) -> np.ndarray:
    """For each picture, the first that it equals but for its size and compression."""
    from scipy.spatial import KDTree

    fine = _shrunk(images.reshape(*images.shape[:3], -1), _FINE_SIDE)
    coarse = _shrunk(fine.mean(axis=3, keepdims=True), _COARSE_SIDE).reshape(len(fine), -1)
    fine, spread = fine.reshape(len(fine), -1), fine.std()
    # Equal ones would fill each other's lists of neighbours.
    _, firsts, equal = np.unique(coarse, axis=0, return_index=True, return_inverse=True)
    if len(firsts) <= _NEIGHBOURS:
        return np.arange(len(images))
    tree, bound = KDTree(coarse[firsts]), _COARSE_CHANGE * spread * np.sqrt(coarse.shape[1])
    nearest = tree.query(coarse[firsts], 2, eps=1, distance_upper_bound=bound)[0][:, 1]
    rows = np.flatnonzero(np.isfinite(nearest[equal]) | (np.bincount(equal)[equal] > 1))
    around = firsts[tree.query(coarse[rows], _NEIGHBOURS + 1, eps=1)[1]]
    sets = _twin_sets(fine, rows, around, _FINE_CHANGE * spread * np.sqrt(fine.shape[1]))
    return np.asarray(np.unique(sets, return_index=True)[1][sets])


def _shrunk(images: np.ndarray, side: int) -> np.ndarray:
    """The means of blocks of pixels, with at most so many blocks a side."""
    for axis in (1, 2):
        parts = np.array_split(images, min(side, images.shape[axis]), axis)
        images = np.stack([part.mean(axis, np.float32) for part in parts], axis)
    return images


def _twin_sets(points: np.ndarray, rows: np.ndarray, around: np.ndarray, most: float) -> np.ndarray:
    """Each point's set. `around` has the neighbours of `rows`, and twins are within `most`.

    Where alike points crowd, as handwritten ones do, none stands out, so no long chain forms.
    """
    distances = np.empty(around.shape)
    for block in row_blocks(len(rows), around.shape[1] * points.shape[1]):
        distances[block] = np.linalg.norm(points[around[block]] - points[rows[block], None], axis=2)
    own, other = np.nonzero(distances <= _reach(np.sort(distances, axis=1), most)[:, None])
    return linked(rows[own], around[own, other], len(points))


def _reach(ordered: np.ndarray, most: float = np.inf) -> np.ndarray:
    """The distance of each row's farthest twin or 0, from the rising ones of its neighbours."""
    # Not the very last, as a coarse search takes in some points that are far away.
    limit = np.minimum(_NEARER * ordered[:, -_NEIGHBOURS // 4, None], most)
    is_edge = (ordered[:, :-1] <= limit) & (_GAP * ordered[:, :-1] < ordered[:, 1:])
    return np.asarray((ordered[:, :-1] * is_edge).max(axis=1))


def near_twins(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's set of near twins, and some pairs of the nearest rows of different sets.

    Unless most rows have twins, each is a set of its own.
    """
    from scipy.spatial.distance import cdist

    size = len(columns[0])
    alone = np.arange(size), np.empty((2, 0), int)
    if size > MOST_ROWS:
        return alone
    frame = pd.DataFrame(np.column_stack(columns).astype(float))
    frame /= frame.abs().max()  # so that squares cannot overflow
    scaled = ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy()
    points, firsts, equal = np.unique(scaled, axis=0, return_index=True, return_inverse=True)
    if len(points) <= _ROWS_AROUND:
        return alone
    distances = cdist(points[probes := sample(len(points), _PROBES)], points)
    reach = _reach(np.sort(np.partition(distances, _ROWS_AROUND)[:, :_ROWS_AROUND]))
    if np.mean(reach > 0) < _LEAST_WITH_TWINS:
        return alone
    # One radius for all also joins the twins that happen to have a stranger nearby.
    radius = _WIDER * np.median(reach[reach > 0])
    if np.count_nonzero(distances <= radius) > _ROWS_AROUND * len(probes):
        return alone  # A dense crowd would have more pairs than memory holds.
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(radius=radius, algorithm="brute")  # A tree is slow in many columns.
    one, other = search.fit(points).radius_neighbors_graph().nonzero()
    sets = linked(one, other, len(points))
    strangers = np.where(sets[probes, None] == sets, np.inf, distances).argmin(axis=1)
    return np.asarray(pd.factorize(sets[equal])[0]), firsts[np.array([probes, strangers])]


def linked(one: np.ndarray, other: np.ndarray, size: int) -> np.ndarray:
    """The sets that links between positions make, numbered by first appearance."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(one), bool), (one, other)), (size, size))
    return np.asarray(pd.factorize(connected_components(graph, directed=False)[1])[0])
