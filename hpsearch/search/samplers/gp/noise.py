"""Whether an objective is noisy, judged by trials that have all but the same settings."""

import math

import numpy as np

from hpsearch.spec.dimensions import Range
from hpsearch.spec.space import Params, Space

_NUDGE = 1e-7
_FIRST_TRIALS = 20
_LEAST_NOISE = 0.002


def nudged(space: Space, params: Params) -> Params:
    """The settings with the least of changes, since no setting is ever tried twice."""
    for name, value in space.settle(params).items():
        each = space.dimensions.get(name)
        if isinstance(each, Range) and each.count is None and not each.is_special(value):
            unit = each.to_unit(value)
            return params | {name: each.exactly_at(unit + math.copysign(_NUDGE, 0.5 - unit))}
    return params


def replicates(rows: np.ndarray) -> np.ndarray:
    """The pairs of rows that are only a nudge apart."""
    from scipy.spatial import KDTree

    return KDTree(rows).query_pairs(2 * _NUDGE, p=np.inf, output_type="ndarray")


def spread(losses: np.ndarray) -> float:
    """How far the best loss lies from a typical one. Later trials crowd around the best."""
    return float(np.median(losses[:_FIRST_TRIALS]) - losses.min())


def is_noisy(rows: np.ndarray, losses: np.ndarray) -> bool:
    """Whether replicates differ by more than any slope would explain."""
    gaps = np.abs(np.diff(losses[replicates(rows)]))
    return bool(len(gaps) and np.median(gaps) > _LEAST_NOISE * spread(losses))
