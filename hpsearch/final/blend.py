"""Weights for a blend, chosen on out-of-fold predictions."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpsearch.utils import clock

_ROUNDS = 16
_SEEDED = 3
_NEAR = 0.1


def blend_weights(
    outputs: Sequence[np.ndarray],
    loss: Callable[[np.ndarray], float],
    tie: float = 0.0,
    deadline: float = math.inf,
) -> np.ndarray:
    """Greedy selection with replacement (Caruana and others, 2004). The weights sum to 1.

    It starts from the best few and from all that are less than `tie` behind the best, rather than
    from nothing, which keeps the choice from fitting noise.
    """
    alone = np.array([loss(each) for each in outputs])
    counts = (alone < alone.min() + tie).astype(float)
    counts[np.argsort(alone, kind="stable")[:_SEEDED]] = 1
    total = sum(outputs[i].astype(np.float64) for i in np.flatnonzero(counts).tolist())
    for _ in range(_ROUNDS - int(counts.sum()) if len(outputs) > 1 else 0):
        if clock.now() > deadline:
            break
        size = counts.sum() + 1
        losses = [loss((total + each) / size) for each in outputs]
        chosen = min(range(len(outputs)), key=lambda i: (losses[i], counts[i], alone[i]))
        counts[chosen] += 1
        total = total + outputs[chosen]
    if alone.min() + tie < loss(total / counts.sum()):
        return np.eye(len(outputs))[alone.argmin()]
    return counts / counts.sum()


def hedged_weights(errors: Sequence[float]) -> np.ndarray:
    """Equal for all that are near the best, for folds in order of time.

    A period's rows share their drift, so a few periods are too little to fit weights to.
    """
    is_near = np.array(errors) <= min(errors) + _NEAR * abs(min(errors))
    return is_near / is_near.sum()
