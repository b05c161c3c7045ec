"""The unit of a column of numbers, and whether its K and M are units or mean thousands."""

import re
from collections import Counter

import numpy as np

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.numerals import (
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
_OTHER_DURATION = re.compile(
    r"(-?\d{1,6}) days|P(-?\d{1,6})DT(\d\d?)H(\d\d?)M(\d\d?(?:\.\d{1,9})?)S"
)
"""Durations as pandas writes a column of whole days, and any in JSON."""
DAYS = "days"


def column_unit(cells: Cells) -> str:
    """The one unit that the numbers have, or none."""
    return _usual_unit(cells, _parts(cells))


def written_numbers(cells: Cells, trained_unit: str | None = None) -> list[str | None]:
    """The number in each text, if that is bare or has the column's one unit."""
    if trained_unit is not None:
        return [_in_trained_unit(text, trained_unit) for text in cells.texts]
    parts = _parts(cells)
    accepted = {"", _usual_unit(cells, parts)}
    return [number if unit in accepted and is_number(number) else None for number, unit in parts]


def has_clock_times(cells: Cells) -> bool:
    """Whether the column's unit is that of a time of day."""
    # Finding the unit is slow, and few columns hold any time.
    return any(map(split_clock, cells.texts)) and column_unit(cells) in CLOCK_UNITS


def is_percentage(cells: Cells) -> np.ndarray:
    """Which cells have a percent sign."""
    return cells.per_row(np.array(["%" in text for text in cells.texts], bool), False)


def _parts(cells: Cells) -> _Parts:
    """3.3K is 3,300 beside 580 or 1.2M. Alone it may be kelvin, and beside 1Y, 3M is months."""
    parts = [split_clock(text) or split_duration(text) or split_unit(text) for text in cells.texts]
    expanded = [with_exponent(text) for text in cells.texts]
    rows = zip(parts, cells.texts, expanded, strict=True)
    scales = {unit for (_, unit), text, longer in rows if longer != text}
    others = {unit for _, unit in parts} - scales
    is_alone = len(scales) == 1 and scales <= SCALES.keys() and not cells.number_count()
    if not scales or any(unit and not _is_sign(unit) for unit in others):
        return parts
    return parts if is_alone else [split_unit(each) for each in expanded]


def _in_trained_unit(text: str, trained: str) -> str | None:
    """The number in a later cell. The cells beside it have no say."""
    if trained in (DURATION_UNIT, DAYS) and (seconds := _seconds(text)) is not None:
        return f"{seconds / (86_400 if trained == DAYS else 1):.9f}"
    if clock := split_clock(text):
        return clock[0] if trained in CLOCK_UNITS else None
    number, unit = split_unit(text if trained and not _is_sign(trained) else with_exponent(text))
    # A spreadsheet shows its plain numbers with a sign, and exports them so.
    fits = not unit or (_is_same(unit, trained) if trained else _is_sign(unit))
    return number if fits and is_number(number) else None


def _seconds(text: str) -> float | None:
    if found := _OTHER_DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(each or 0) for each in found.groups()[1:])
        return ((float(found[1] or days) * 24 + hours) * 60 + minutes) * 60 + seconds
    return float(parts[0]) if (parts := split_duration(text)) else None


def _is_same(unit: str, trained: str) -> bool:
    """KG is kg, but MW is not mW, nor is kB kb."""
    folded = unit.casefold()
    is_caseless = len(unit) > 1 and folded[0] != "m" and "b" not in folded.removeprefix("lb")
    return unit == trained or (is_caseless and folded == trained.casefold())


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
