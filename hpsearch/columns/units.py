"""The unit of a column of numbers, and whether its K and M are units or mean thousands."""

from collections import Counter

import numpy as np

from hpsearch.tables.cells import Cells
from hpsearch.tables.numerals import (
    CLOCK_UNITS,
    CURRENCIES,
    DURATION_UNIT,
    SCALES,
    is_number,
    split_clock,
    split_duration,
    split_unit,
    with_exponent,
)

_Parts = list[tuple[str, str]]
"""Each text's number and unit."""


def column_unit(cells: Cells) -> str:
    """The one unit that the numbers have, or none."""
    return _usual_unit(cells, _parts(cells, None))


def written_numbers(cells: Cells, trained_unit: str | None = None) -> list[str | None]:
    """For each text, the number in it, if that is bare or has the column's one unit."""
    parts = _parts(cells, trained_unit)
    accepted = {"", trained_unit, _usual_unit(cells, parts)}
    if trained_unit not in (None, DURATION_UNIT):
        accepted.discard(DURATION_UNIT)  # Nothing says that training's numbers were seconds.
    return [number if unit in accepted and is_number(number) else None for number, unit in parts]


def has_clock_times(cells: Cells) -> bool:
    """Whether the column's unit is that of a time of day."""
    # Finding the unit is slow, and few columns hold any time.
    return any(map(split_clock, cells.texts)) and column_unit(cells) in CLOCK_UNITS


def is_percentage(cells: Cells) -> np.ndarray:
    """Which cells have a percent sign."""
    return cells.per_row(np.array(["%" in text for text in cells.texts], bool), False)


def _parts(cells: Cells, trained_unit: str | None) -> _Parts:
    """3.3K is 3,300 beside 580 or 1.2M. Alone it may be kelvin, and beside 1Y, 3M is months."""
    parts = [split_clock(text) or split_duration(text) or split_unit(text) for text in cells.texts]
    expanded = [with_exponent(text) for text in cells.texts]
    rows = zip(parts, cells.texts, expanded, strict=True)
    scales = {unit for (_, unit), text, longer in rows if longer != text}
    others = {unit for _, unit in parts} - scales | {trained_unit or ""}
    is_alone = len(scales) == 1 and scales <= SCALES.keys() and not cells.number_count()
    if not scales or any(unit and not _is_sign(unit) for unit in others):
        return parts
    return parts if is_alone and trained_unit is None else [split_unit(each) for each in expanded]


def _usual_unit(cells: Cells, parts: _Parts) -> str:
    units: Counter[str] = Counter()
    for (_, unit), count in zip(parts, cells.text_counts().tolist(), strict=True):
        if unit:
            units[unit] += count
    for unit, count in units.most_common(1):
        # Among many bare numbers, the K of "5 K" is no unit.
        most_bare = count / 20 if unit in SCALES else count
        if (cells.number_count() <= most_bare or _is_sign(unit)) and count >= 0.9 * units.total():
            return unit
    return ""


def _is_sign(unit: str) -> bool:
    return unit[-1] in CURRENCIES + "%"
