"""Rows that an export adds to the data: totals, rules and repeats of the header."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hpsearch.data.io.cells import Cells

_TOTAL = re.compile(
    r"((grand )?totals?( g[eé]n[eé]ral| geral)?|sum|summe|gesamt(ergebnis|summe)?"
    r"|totale( complessivo)?|(eind)?totaal):?",
    re.IGNORECASE,
)
_DASHES = re.compile(r":?-+:?")
_LEAST_SUMMED = 10


def repeated_headers(columns: Mapping[str, Cells]) -> np.ndarray:
    """Which rows name every column, as where files were joined end to end."""
    found = np.full(len(next(iter(columns.values()))), len(columns) > 1)
    for name, cells in columns.items():
        if not found.any():
            break
        found &= cells.per_row(np.array([text == name for text in cells.texts], bool), False)
    return found


def starts_with_a_rule(columns: Sequence[Cells]) -> bool:
    """Whether the first row is a line of dashes. One or two in each cell are missing values."""
    texts = [_text_at(cells, 0) for cells in columns]
    return all(map(_DASHES.fullmatch, texts)) and any("---" in text for text in texts)


def ends_with_totals(columns: Sequence[Cells]) -> bool:
    """Whether the last row says "Total" and has a gap or a sum, or has sums beyond chance."""
    if any(map(_ends_with_its_label, columns)):
        return any(not cells.present()[-1] or _ends_with_its_sum(cells) for cells in columns)
    numeric = [cells for cells in columns if not np.isnan(cells.numbers[-1])]
    summed = list(filter(_ends_with_its_sum, numeric))
    return 2 * len(summed) > len(numeric) and any(map(_ends_far_above_many, summed))


def _text_at(cells: Cells, row: int) -> str:
    return "" if cells.codes is None or cells.codes[row] < 0 else cells.texts[cells.codes[row]]


def _ends_with_its_label(cells: Cells) -> bool:
    text = _text_at(cells, -1)
    return bool(_TOTAL.fullmatch(text) and cells.text_counts()[cells.texts.index(text)] == 1)


def _ends_with_its_sum(cells: Cells) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.nansum(cells.numbers[:-1])
    # The cells were rounded for display, each on its own.
    return bool(np.isfinite(total) and np.isclose(total, cells.numbers[-1], rtol=1e-4))


def _ends_far_above_many(cells: Cells) -> bool:
    sizes = np.abs(np.nan_to_num(cells.numbers))
    return bool(np.count_nonzero(sizes[:-1]) >= _LEAST_SUMMED and sizes[-1] / 2 > sizes[:-1].max())
