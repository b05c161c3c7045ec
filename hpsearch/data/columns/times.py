"""The column of `validation.time`, as numbers that grow with time."""

import numpy as np

from hpsearch.data.columns.base import ColumnProfile
from hpsearch.data.columns.kinds import KINDS, infer_kind
from hpsearch.data.columns.numeric import to_numbers
from hpsearch.data.columns.units import has_clock_times
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, quote_some
from hpsearch.data.io.dates import date_style, parse_dates
from hpsearch.data.io.numerals import spell
from hpsearch.utils.errors import InputError

_KEY = "validation.time"
_WEEKS = 53


def read_times(
    name: str, cells: Cells, kind: str | None, order: str | None, first_year: int | None = None
) -> np.ndarray:
    """Each row's time: for dates, milliseconds since 1970. `kind` is given, or training's."""
    cells = cells.without(WEAK_MARKERS)
    if has_clock_times(cells):
        raise InputError(
            f"column {name!r} holds times without a day, such as {quote_some(cells.texts, 3)}, "
            "which cannot order the rows of several days. Write them as 2025-04-03 14:30.",
            key=_KEY,
        )
    is_date = kind == "date" or infer_kind(cells) == "date"
    if is_date:
        dates, strays = KINDS["date"].parse(name, cells, ColumnProfile(order, first_year))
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
            key=_KEY,
        )
    if is_date:
        return times
    _refuse_unpadded_periods(name, times)
    return _with_year_first(name, times, order)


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
            key=_KEY,
        )


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.allclose(numbers, np.rint(numbers), rtol=0, atol=1e-6))


def _all_within(numbers: np.ndarray, low: float, high: float) -> bool:
    return bool(((numbers >= low) & (numbers <= high)).all())
