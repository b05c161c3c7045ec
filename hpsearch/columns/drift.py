"""Whether a later file's values are like training's. Another unit or coding reads without error."""

import numpy as np
import pandas as pd

from hpsearch.tables.cells import quote_some

MOST_LEVELS = 1000
_SAMPLE_ROWS = 10_000
_FAR = 3.0
_LEAST_TRAINING_VALUES = 10
_LEAST_SMALL_VALUES = 3
"""One value can lie near zero by chance."""


def usual_sizes(values: np.ndarray) -> list[float]:
    """A small and a large magnitude among the values that are not zero, if there are enough."""
    sizes = _sizes(values)
    return np.quantile(sizes, [0.02, 1]).tolist() if len(sizes) >= _LEAST_TRAINING_VALUES else []


def other_unit_warning(name: str, values: np.ndarray, usual: list[float]) -> str | None:
    """A warning if most values are of quite another size than `usual`."""
    sizes = _sizes(values)
    if not (usual and len(sizes)):
        return None
    (small, large), typical = usual, np.median(sizes)
    if typical / _FAR <= large and (typical >= small / _FAR or len(sizes) < _LEAST_SMALL_VALUES):
        return None
    return (
        f"Column {name!r} has values of about {typical:.3g}, and in training their size was "
        f"{small:.3g} to {large:.3g}. Check its unit and its decimal mark."
    )


def new_levels_warning(name: str, values: pd.Categorical, known: list[str]) -> str | None:
    """A warning if most cells hold levels that training did not have."""
    is_new = ~values.categories.isin(known)
    in_cells = is_new[values.codes[values.codes >= 0]]
    if 2 * in_cells.sum() <= len(in_cells):
        return None
    return (
        f"Column {name!r} mostly holds values that training never saw, which the model cannot "
        f"tell apart: {quote_some(values.categories[is_new], 3)}. "
        f"Training had {quote_some(known, 3)}."
    )


def _sizes(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return sizes[:: len(sizes) // _SAMPLE_ROWS + 1]
