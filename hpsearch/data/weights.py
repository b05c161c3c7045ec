"""Row weights, from the column that `data.weight` names."""

import numpy as np

from hpsearch.data.columns.numeric import to_numbers
from hpsearch.data.io.cells import WEAK_MARKERS, Cells
from hpsearch.utils.errors import InputError

_KEY = "data.weight"


def read_weights(name: str, cells: Cells, used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's weight, and a warning about zeros. Only the `used` rows must have one."""
    weights = to_numbers(name, cells.without(WEAK_MARKERS))[0]
    faults = {
        "missing or not a number": np.isnan(weights),
        "infinite": np.isinf(weights),
        "negative": weights < 0,
    }
    for fault, where in faults.items():
        if len(rows := np.flatnonzero(where & used)):
            raise InputError(
                f"the weight {name!r} is {fault} in {len(rows):,} row(s), the first being data row "
                f"{rows[0] + 1:,}. Give each row a number from 0 up; 0 leaves it out.",
                _KEY,
            )
    if not weights[used].any():
        raise InputError(
            f"the weight {name!r} is 0 in every row, from data row {used.argmax() + 1:,} on, so "
            "no row would count.",
            _KEY,
        )
    zeros = int((weights[used] == 0).sum())
    warning = f"{zeros:,} of {len(weights):,} rows have a weight of 0, and are left out."
    return weights, [warning] if zeros else []
