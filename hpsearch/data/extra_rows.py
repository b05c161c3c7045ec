"""Rows that an export adds to the data: totals, rules and repeats of the header."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from hpsearch.data.cells import Cells

_TOTAL = re.compile(
    r"((grand )?totals?( g[eé]n[eé]ral| geral)?|sum|summe|gesamt(ergebnis|summe)?"
    r"|totale( complessivo)?|(eind)?totaal):?",
    re.IGNORECASE,
)
_DASHES = re.compile(r":?-+:?")
_LEAST_SUMMED = 10


def repeated_headers(columns: Mapping[str, Cells]) -> np.ndarray:
    """Which rows name every column, as where files were joined end to end."""
    return _in_every_column((cells, name.__eq__) for name, cells in columns.items()) & (
        len(columns) > 1
    )


def rules(columns: Sequence[Cells]) -> np.ndarray:
    """Which rows are lines of dashes. One dash in each cell is a row of missing values."""
    dashed = _in_every_column((cells, _DASHES.fullmatch) for cells in columns)
    return dashed & ~_in_every_column((cells, "-".__eq__) for cells in columns)


def ends_with_totals(columns: Sequence[Cells]) -> bool:
    """Whether the last row says "Total" and has a gap or a sum, or has a sum beyond chance."""
    if any(map(_ends_with_its_label, columns)):
        return any(not cells.present()[-1] or _ends_with_its_sum(cells) for cells in columns)
    return any(_ends_with_its_sum(cells) and _ends_far_above_many(cells) for cells in columns)


def _in_every_column(tests: Iterable[tuple[Cells, Callable[[str], object]]]) -> np.ndarray:
    found = np.ones(1, bool)
    for cells, fits in tests:
        found = found & cells.per_row(np.array([bool(fits(t)) for t in cells.texts], bool), False)
        if not found.any():
            break
    return found


def _ends_with_its_label(cells: Cells) -> bool:
    if cells.codes is None or (code := cells.codes[-1]) < 0:
        return False
    return bool(_TOTAL.fullmatch(cells.texts[code]) and cells.text_counts()[code] == 1)


def _ends_with_its_sum(cells: Cells) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.nansum(cells.numbers[:-1])
    # The cells were rounded for display, each on its own.
    return bool(np.isfinite(total) and np.isclose(total, cells.numbers[-1], rtol=1e-4))


def _ends_far_above_many(cells: Cells) -> bool:
    sizes = np.abs(np.nan_to_num(cells.numbers))
    return bool(np.count_nonzero(sizes[:-1]) >= _LEAST_SUMMED and sizes[-1] / 2 > sizes[:-1].max())
