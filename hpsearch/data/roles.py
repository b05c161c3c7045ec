"""Which columns are targets and features, and the groups, weights and times in the others."""

import re
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from hpsearch.data.columns.base import ColumnProfile, infer_kind, kind_named
from hpsearch.data.columns.numeric import has_clock_times, to_numbers
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, quote_some
from hpsearch.data.io.dates import date_style, dates_from_numbers, parse_dates
from hpsearch.data.io.numerals import spell
from hpsearch.data.io.table import RawTable
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError

_TIME_KEY = "validation.time"
_WEEKS = 53
_CALENDARS = (
    re.compile(r"((?:19|20)?\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}"),
    re.compile(r"((?:19|20)\d\d)(\.?([1-5]|0[1-9]|[1-4]\d|5[0-3])|[0-3]\d\d)"),
)
"""A year with its month, day and perhaps time; or with its quarter, month, week or day."""
_YEARS_FOR_A_SLOPE = 4


@dataclass(frozen=True)
class Roles:
    """Columns, spelled as the table spells them."""

    targets: list[str]
    features: list[str]
    group: str | None
    time: str | None
    kinds: dict[str, str]
    weight: str | None = None
    counter: str | None = None
    """The time column, if it is no date and only orders the rows."""


def find_roles(table: RawTable, data: DataSpec, validation: ValidationSpec) -> Roles:
    """Look up every column that the study names."""
    targets = _find_targets(table, data)
    dropped = {table.find(column, "data.drop") for column in data.drop}
    kinds = {table.find(name, f"data.kinds.{name}"): str(kind) for name, kind in data.kinds.items()}
    group = None if validation.group is None else table.find(validation.group, "validation.group")
    time = None if validation.time is None else table.find(validation.time, "validation.time")
    weight = None if data.weight is None else table.find(data.weight, "data.weight")
    uses: dict[str, list[str | None]] = {
        "data.drop": [*dropped],
        "validation.group": [group],
        "validation.time": [time],
        "data.weight": [weight],
    }
    for key, names in uses.items():
        if both := [name for name in targets if name in names]:
            raise InputError(f"column {both[0]!r} is the target. Name another column.", key=key)
    if both := [name for name in targets if name in kinds]:
        raise InputError(
            f"column {both[0]!r} is the target: set `data.task` instead.", "data.kinds"
        )
    if weight in kinds:
        raise InputError(f"column {weight!r} is the weight, and never a feature.", "data.kinds")

    # Held-out groups and counters are never seen in training, but a date's calendar repeats.
    is_date = time is not None and infer_kind(table.columns[time].without(WEAK_MARKERS)) == "date"
    only_split = {group, None if is_date else time} - set(kinds)
    excluded = dropped | only_split | {*targets, weight}
    features = [name for name in table.columns if name not in excluded]
    counter = time if time in only_split - dropped - {group, weight} else None
    return Roles(targets, features, group, time, kinds, weight, counter)


def _find_targets(table: RawTable, data: DataSpec) -> list[str]:
    if data.target is None:
        if table.default_target:
            return table.default_target
        raise InputError(
            f"name the column to predict. The columns are {quote_some(table.columns, 20)}.",
            key="data.target",
        )
    given = data.target if isinstance(data.target, list) else [data.target]
    targets = [table.find(column, "data.target") for column in given]
    if len(set(targets)) < len(targets):
        raise InputError("a column is named twice.", key="data.target")
    return targets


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
                "data.weight",
            )
    if not weights[used].any():
        raise InputError(
            f"the weight {name!r} is 0 in every row, from data row {used.argmax() + 1:,} on, so "
            "no row would count.",
            "data.weight",
        )
    zeros = int((weights[used] == 0).sum())
    warning = f"{zeros:,} of {len(weights):,} rows have a weight of 0, and are left out."
    return weights, [warning] if zeros else []


def read_times(
    name: str, cells: Cells, kind: str | None, order: str | None, first_year: int | None = None
) -> np.ndarray:
    """Each row's time: for dates, milliseconds since 1970. `kind` is given, or training's."""
    cells = cells.without(WEAK_MARKERS)
    if has_clock_times(cells):
        raise InputError(
            f"column {name!r} holds times without a day, such as {quote_some(cells.texts, 3)}, "
            "which cannot order the rows of several days. Write them as 2025-04-03 14:30.",
            key=_TIME_KEY,
        )
    is_date = kind == "date" or infer_kind(cells) == "date"
    if is_date:
        dates, strays = kind_named("date").parse(name, cells, ColumnProfile(order, first_year))
        times = np.where(np.isnat(dates), np.nan, dates.astype(np.int64))
    else:
        times, strays = to_numbers(name, cells)
    if unknown := int((~np.isfinite(times)).sum()):
        advice = ". Fill them in, or remove those rows."
        if strays:
            advice = f", such as {quote_some(strays, 3)}. Write dates as 2025-04-03."
        raise InputError(
            f"column {name!r} needs a date or a number in every row, and {unknown:,} row(s) have "
            f"none{advice}",
            key=_TIME_KEY,
        )
    if is_date:
        return times
    _refuse_unpadded_periods(name, times)
    return _with_year_first(name, times, order)


def are_packed_dates(times: np.ndarray) -> bool:
    """Whether the numbers are dates such as 20250403."""
    is_packed = _all_within(times, 1900_00_00, 2100_00_00)
    return is_packed and not np.isnat(dates_from_numbers(np.unique(times))).any()


def hide_a_leap(times: np.ndarray) -> bool:
    """Whether numbers leap at New Year, as 202512 does to 202601, too seldom for a slope to know.

    A line through a year or two of them would rise by many years' worth at the next leap.
    """
    distinct = np.unique(times)
    for calendar in _CALENDARS:
        found = list(takewhile(bool, (calendar.fullmatch(spell(each)) for each in distinct)))
        if len(found) == len(distinct):
            return len({each[1] for each in found if each}) < _YEARS_FOR_A_SLOPE
    return False


def _with_year_first(name: str, numbers: np.ndarray, order: str | None) -> np.ndarray:
    """Read as numbers, 04.2025, 042025 and 03042025 would sort by their first part."""
    distinct, place = np.unique(numbers, return_inverse=True)
    is_whole = _are_whole(distinct)
    packed = distinct if is_whole else distinct * 10_000
    period, year = np.divmod(np.rint(packed), 10_000)
    if not (_are_whole(packed) and _all_within(year, 1900, 2100)):
        return numbers
    # 201912 and 202001 share the "period" 20, and are in order as they are.
    if _all_within(period, 1, _WEEKS) and (np.ptp(period) or not is_whole):
        return np.asarray((100 * year + period)[place])
    if is_whole and _all_within(period, 101, 3112):
        texts = [f"{a // 100:.0f}/{a % 100:.0f}/{b:.0f}" for a, b in zip(period, year, strict=True)]
        dates = parse_dates(texts, date_style(name, texts, order))
        if not np.isnat(dates).any():
            return np.asarray(dates.astype(np.int64).astype(float)[place])
    return numbers


def _refuse_unpadded_periods(name: str, numbers: np.ndarray) -> None:
    """Week 2025.4 would sort after week 2025.34, and is the same number as week 2025.40."""
    if not (_all_within(numbers, 1900, 2100) and _are_whole(100 * numbers)):
        return
    periods = np.rint(100 * numbers) % 100
    is_short = periods % 10 == 0
    late, long = numbers[periods > _WEEKS], periods[~is_short]
    if len(late) and len(long) and _all_within(long, 11, _WEEKS) and periods.min() > 0:
        raise InputError(
            f"column {name!r} has values such as {spell(late[0])}, which look like a year and a "
            "week or month, and as numbers are out of order. Write them with two digits after "
            "the point, or as dates.",
            key=_TIME_KEY,
        )


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.allclose(numbers, np.rint(numbers), rtol=0, atol=1e-6))


def _all_within(numbers: np.ndarray, low: float, high: float) -> bool:
    return bool(((numbers >= low) & (numbers <= high)).all())
