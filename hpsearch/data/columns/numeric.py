"""Columns of numbers, their unit, and whether their K and M are units or mean thousands."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import (
    FEW_LEVELS,
    ColumnKind,
    ColumnProfile,
    Parsed,
    is_mostly,
    stray_texts,
)
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.dates import dates_from_numbers
from hpsearch.data.io.numerals import (
    CLOCK_UNITS,
    CURRENCIES,
    DURATION_UNIT,
    SCALES,
    is_number,
    parse_number,
    spell,
    split_clock,
    split_duration,
    split_unit,
    with_exponent,
)
from hpsearch.data.io.plain_cells import PlainCell
from hpsearch.utils.errors import InputError

FLOAT32_MAX = float(np.finfo(np.float32).max)

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|no|nr)\.?$|^id[\W_])|[a-z]I[dD]$")
_MEASURE_NAME = re.compile(r"(?i)(^|[\W_])(year|age|day|week|month|time)s?($|[\W_])")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|fecha)($|[\W_]))|[a-z]Date$")
_SAMPLE_ROWS = 10_000
_SERIAL_DAY_OF_1927 = 10_000
_FAR = 3.0
_LEAST_TRAINING_VALUES = 10
_LEAST_SMALL_VALUES = 3
"""One value can lie near zero by chance."""
_Parts = list[tuple[str, str]]
"""Each text's number and unit."""
_OTHER_DURATION = re.compile(
    r"(-?\d{1,6}) days|P(-?\d{1,6})DT(\d\d?)H(\d\d?)M(\d\d?(?:\.\d{1,9})?)S"
)
"""Durations as pandas writes a column of whole days, and any in JSON."""
DAYS = "days"


class NumericKind(ColumnKind):
    """Numbers, amounts in one unit, and times of day."""

    encoded_as = "numeric"

    def recognises(self, cells: Cells) -> bool:
        if not cells.texts:
            return True
        if has_clock_times(cells) and not _measure_the_day(cells):
            return False
        written = np.array([number is not None for number in written_numbers(cells)])
        return is_mostly(cells, written, cells.numbers[~np.isnan(cells.numbers)], 0.9)

    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        values, strays = to_numbers(column, cells, known.unit)
        if infinite := int(np.isinf(values).sum()):
            strays["infinite values"] = infinite
            values = np.where(np.isinf(values), math.nan, values)
        if known.is_fraction:
            has_percent = np.array(["%" in text for text in cells.texts], bool)
            values = np.where(cells.per_row(has_percent, False), values / 100, values)
        return values, strays

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> Any:
        for cell in cells:
            if isinstance(cell, str):
                return None
            # The median of usual sizes is usual.
            if cell and known.sizes and not _is_usual(abs(cell), len(cells), known.sizes):
                return None
        return np.array(cells, np.float64 if known.is_precise else np.float32)

    def describe(
        self, column: str, cells: Cells, values: Any, known: ColumnProfile
    ) -> ColumnProfile:
        unit, sizes = column_unit(cells), _sizes(values)
        is_telling = len(sizes) >= _LEAST_TRAINING_VALUES
        return ColumnProfile(
            unit=unit,
            is_fraction=not (unit or (np.abs(values) > 1).any()),
            is_precise=_needs_float64(values),
            sizes=np.quantile(sizes, [0.02, 1]).tolist() if is_telling else [],
        )

    def compact(self, values: Any, profile: ColumnProfile) -> Any:
        return values if profile.is_precise else narrow(values)

    def why_useless(self, column: str, present: Any) -> str | None:
        return "it looks like an ID" if _numbers_rows(column, present) else None

    def kind_warning(self, column: str, cells: Cells, values: Any) -> str | None:
        """A warning for a "date" that a spreadsheet wrote as 45292, or a database as 20240101."""
        known = values[~np.isnan(values)]
        if not _DATE_NAME.search(column) or not len(known) or known.min() < _SERIAL_DAY_OF_1927:
            return None
        if np.isnat(dates_from_numbers(known[:_SAMPLE_ROWS])).any():
            return None
        return (
            f"Column {column!r} is read as numbers, such as {spell(known[0])}. If those are dates, "
            "set its kind to `date` in `data.kinds`."
        )

    def drift_warning(self, column: str, values: Any, profile: ColumnProfile) -> str | None:
        """A warning if most values are of quite another size, as in another unit."""
        sizes = _sizes(values)
        if not (profile.sizes and len(sizes)):
            return None
        (small, large), typical = profile.sizes, np.median(sizes)
        if _is_usual(typical, len(sizes), profile.sizes):
            return None
        return (
            f"Column {column!r} has values of about {typical:.3g}, and in training their size was "
            f"{small:.3g} to {large:.3g}. Check its unit and its decimal mark."
        )


def to_numbers(
    name: str, cells: Cells, trained_unit: str | None = None
) -> tuple[np.ndarray, Counter[str]]:
    """float64 values, NaN where missing, and the stray words. Infinities are kept."""
    if not cells.texts:
        return cells.numbers, Counter()
    values = np.full(len(cells.texts), np.nan)
    for i, number in enumerate(written_numbers(cells, trained_unit)):
        if number is None:
            continue
        values[i] = parse_number(number, cells.decimal)
        if math.isnan(values[i]):
            raise InputError(
                f"column {name!r} has numbers such as {number}, where the comma could mark "
                "decimals or thousands. Set `data.decimal: ','` or `data.thousands: ','`, "
                "or write the numbers without commas.",
                key="data.decimal",
            )
    strays = stray_texts(cells, np.isnan(values))
    return np.fmax(cells.numbers, cells.per_row(values, np.nan)), strays


def narrow(values: np.ndarray) -> np.ndarray:
    """The values as float32, with what would overflow at its largest value."""
    return np.clip(values, -FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


def _measure_the_day(cells: Cells) -> bool:
    """A few times name shifts or slots. Beside 58 or 35:05, they are durations in some unit."""
    others = (text for text in cells.texts if not split_clock(text))
    are_durations = cells.number_count() or any(text[0].isdigit() for text in others)
    return len(cells.texts) > FEW_LEVELS and not are_durations


def _numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers all differ, and either leave no gaps or are called an ID."""
    if not (values == np.round(values)).all():
        return False
    if ID_NAME.search(name):
        return len(pd.unique(values)) >= 0.98 * len(values)
    is_dense = np.ptp(values) < 1.05 * len(values) and not _MEASURE_NAME.search(name)
    return bool(is_dense) and len(pd.unique(values)) == len(values)


def _needs_float64(values: np.ndarray) -> bool:
    """Whether float32 would blur the values, as it does timestamps that lie close together."""
    sample = values[:: len(values) // 10_000 + 1]
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return False
    return bool(np.abs(narrow(sample) - sample).max() > 1e-5 * np.ptp(sample / 2))


def _is_usual(typical: float, count: int, trained: list[float]) -> bool:
    """Whether so many values of this typical size are like those of training."""
    small, large = trained
    return typical / _FAR <= large and (typical >= small / _FAR or count < _LEAST_SMALL_VALUES)


def _sizes(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return sizes[:: len(sizes) // _SAMPLE_ROWS + 1]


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
