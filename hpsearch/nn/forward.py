"""The forward pass in NumPy. For few rows it ends before the kernels would have been set up."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from hpsearch.nn.backprop import UNITS

MOST_ROWS = 2000
"""The rows from about which the kernels are faster."""


class CheckedRows:
    """A few dense, finite rows. A network predicts them in NumPy, and does not check them again.

    BLAS rounds a row's sums by the batch's size and its threads, so a search never uses these.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)


def checked(X: np.ndarray) -> CheckedRows | np.ndarray:
    """Rows that several networks will predict, in the form that is fastest."""
    return CheckedRows(X) if 0 < len(X) <= MOST_ROWS and np.isfinite(X).all() else X


@np.errstate(all="ignore")  # As in the kernels.
def forward(
    X: np.ndarray,
    layers: Iterable[tuple[np.ndarray, np.ndarray]],
    activation: str,
    heads: Sequence[Sequence[Any]],
) -> np.ndarray:
    """The outputs of all heads, side by side. `heads` are as in `heads_`."""
    activate, z = UNITS[activation][0], None
    for coef, intercept in layers:
        z = (X if z is None else activate(z)) @ coef
        z += intercept
    assert z is not None
    start = 0
    for kind, _, units in heads:
        scores = z[:, start : (start := start + units)]
        if kind == "softmax":
            np.exp(scores - scores.max(axis=1, keepdims=True), out=scores)
            scores /= scores.sum(axis=1, keepdims=True)
        elif kind != "linear":
            expit(scores, out=scores)
    return z
