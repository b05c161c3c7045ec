"""Whether an objective is noisy, judged by trials that have all but the same settings."""

import numpy as np

NUDGE = 1.5e-4
"""The least move on an axis that the rounding of a range's values cannot undo."""

_FIRST_TRIALS, _MOST_TRIALS = 20, 1000
_LEAST_NOISE = 0.002


def replicates(rows: np.ndarray) -> np.ndarray:
    """The pairs of rows that are only a nudge apart."""
    from scipy.spatial import KDTree

    return KDTree(rows[:_MOST_TRIALS]).query_pairs(2 * NUDGE, p=np.inf, output_type="ndarray")


def spread(losses: np.ndarray) -> float:
    """How far the best loss lies from a typical one. Later trials crowd around the best."""
    return float(np.median(losses[:_FIRST_TRIALS]) - losses.min())


def is_noisy(rows: np.ndarray, losses: np.ndarray) -> bool:
    """Whether replicates differ by more than any slope would explain."""
    gaps = np.abs(np.diff(losses[replicates(rows)]))
    return bool(len(gaps) and np.median(gaps) > _LEAST_NOISE * spread(losses))
