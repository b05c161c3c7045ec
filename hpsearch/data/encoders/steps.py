"""Where the target jumps along a numeric column: what trees find at once, and networks slowly."""

from collections.abc import Iterable

import numpy as np

from hpsearch.data.encoders.cross_fitting import standardised
from hpsearch.data.target import has_label

# On fewer rows the thresholds fit noise, and the network then trusts them too much.
LEAST_ROWS = 2500
_MOST_ROWS = 50_000
_MOST_STEPS = 47
_LEAST_GAIN = 8
"""The least gain of a step, in units of what a split at a random place gains by chance."""


def find_steps(columns: Iterable[np.ndarray], y: np.ndarray) -> list[np.ndarray]:
    """Each column's thresholds, from a small tree that predicts `y` from it alone."""
    rows = np.flatnonzero(has_label(y))
    if len(rows) < LEAST_ROWS:
        return []
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # Slow to import.

    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    if y.dtype.kind == "i":
        kind, y = DecisionTreeClassifier, y[rows]
        shares = np.bincount(y) / len(y)
        noise = (1 - shares @ shares) / max(int(np.count_nonzero(shares)) - 1, 1) ** 0.5
    else:
        kind, y, noise = DecisionTreeRegressor, standardised(y[rows]), 1.0
    steps = []
    for column in (each[rows] for each in columns):
        known = ~np.isnan(column)
        distinct, ranks = np.unique(column[known], return_inverse=True)
        if len(distinct) <= 2:
            steps.append(np.empty(0))
            continue
        # A tree rounds its inputs to float32, which ranks survive.
        tree = kind(
            max_leaf_nodes=_MOST_STEPS + 1,
            min_samples_leaf=5,
            min_impurity_decrease=_LEAST_GAIN * noise / len(ranks),
            random_state=0,
        ).fit(ranks[:, None], y[known])
        below = np.sort(tree.tree_.threshold[tree.tree_.feature >= 0]).astype(int)
        steps.append(distinct[below].astype(float) / 2 + distinct[below + 1].astype(float) / 2)
    return steps
