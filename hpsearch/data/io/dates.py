"""Which texts are dates, the order of day and month, and the century."""

import re
import threading
import warnings
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpsearch.data.io.date_spellings import MONTHS, TIME, respelled
from hpsearch.utils.errors import InputError

DATE_TYPE = np.dtype("datetime64[ms]")

_YEAR_FIRST = re.compile(rf"[12]\d{{3}}(?:([-/.])\d\d?\1\d\d?{TIME}|-(?:0[1-9]|1[0-2]))")
_YEAR_LAST = re.compile(
    rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{{4}}|\d\d){TIME}"
)
_FORMATS = ("ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "mixed")
"""Tried in turn. The last is slow, and reads zones' names and unusual times."""
# In years that every version of pandas can hold.
_PLAIN_ISO = re.compile(r"(1[7-9]|2[01])\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_VERSION = re.compile(r"(?:\d\.\d\d?|\d\d\.\d)\.\d\d")
_MONTH = "|".join(MONTHS)
_MONTH_NAMED = re.compile(rf"(?P<day>\d\d?) (?P<month>{_MONTH}) (?P<c>\d{{4}}|\d\d){TIME}")
_SHORT_MONTH = re.compile(rf"(?P<month>{_MONTH})-(?P<c>\d\d)")
_PERIOD = re.compile(r"[12]\d{3}[-/](\d\d?)|(\d\d?)[-/][12]\d{3}")
_CODE = re.compile(rf"(?!{_MONTH})[a-z]{{3}}-?\d+", re.IGNORECASE)
_LEAST_FILLED = 0.3
"""The least share of the months between the first and the last. Quarters fill a third."""
_USUAL_FIRST_YEAR = 1945
_CLEAR_GAP_YEARS = 10
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ms")
_LAST_SERIAL_DAY = 100_000
_SILENCING = threading.Lock()
"""Two threads within `catch_warnings` could leave all warnings off for good."""


class DateStyle(NamedTuple):
    """What a column's dates leave unsaid."""

    order: str | None
    first_year: int
    """Years of two digits lie in the century from this one on."""


def is_date(text: str) -> bool:
    """Whether `text` has the shape of a date. Alone, 1.2.10 is a version and Jan-21 a name."""
    return _has_date_shape(respelled(text))


def are_dates(texts: Sequence[str]) -> np.ndarray:
    """Which of a column's texts are dates. Beside 20.11.23 and 25.3.23, so is 1.2.23."""
    spelled = [respelled(text) for text in texts]
    sure = np.array([_has_date_shape(text) for text in spelled], bool)
    short = {i: found for i, text in enumerate(spelled) if (found := _SHORT_MONTH.fullmatch(text))}
    sure[list(short)] = _are_months(short.values())
    periods = {i: found for i, text in enumerate(texts) if (found := _PERIOD.fullmatch(text))}
    sure[list(periods)] &= _are_month_numbers([found[1] or found[2] for found in periods.values()])
    if len(set(re.findall(_MONTH, " ".join(compress(spelled, sure))))) < 3:
        # SET-12 and OUT-12 are Portuguese months only in the company of others.
        sure &= np.array([not _CODE.fullmatch(text) for text in texts], bool)
    unsure = [i for i in np.flatnonzero(~sure).tolist() if _VERSION.fullmatch(texts[i])]
    if sure.any() and any(int(texts[i].partition(".")[0]) > 12 for i in unsure):
        style = DateStyle("dmy", _USUAL_FIRST_YEAR)
        sure[unsure] = not np.isnat(parse_dates([texts[i] for i in unsure], style)).any()
    return sure


def date_style(
    name: str, texts: Sequence[str], order: str | None, first_year: int | None = None
) -> DateStyle:
    """The style that a column's dates prove, filled in with what is given."""
    texts = [respelled(text) for text in texts]
    order = _date_order(name, texts, order)
    return DateStyle(order, first_year or _first_year(name, texts, order))


def doubtful_date(texts: Sequence[str], order: str | None) -> str | None:
    """A date whose day and month only the other texts could settle, or would swap."""
    found = [each for text in texts if (each := _YEAR_LAST.fullmatch(respelled(text)))]
    proven = {"dmy" for each in found if int(each["a"]) > 12}
    proven |= {"mdy" for each in found if int(each["b"]) > 12}
    for each in found if order != "ymd" else ():
        a, b = int(each["a"]), int(each["b"])
        alone = order or ("dmy" if each["mark"] == "." else None)
        if a != b and max(a, b) <= 12 and (alone is None or proven - {alone}):
            return each[0]
    return None


def first_year_around(dates: np.ndarray) -> int:
    """The start of a century that holds these dates, and leaves most room for later ones."""
    years = dates[~np.isnat(dates)].astype("datetime64[Y]").astype(int) + 1970
    years = years[(years > 1900) & (years < 2100)]  # The others often stand for "unknown".
    is_usual = (years >= _USUAL_FIRST_YEAR) & (years < _USUAL_FIRST_YEAR + 100)
    if is_usual.all() or np.ptp(years) >= 100:
        return _USUAL_FIRST_YEAR
    return int(years.min() - (99 - np.ptp(years)) // 5)


def parse_dates(texts: Sequence[str], style: DateStyle) -> np.ndarray:
    """Each text's date, or NaT. A time with an offset is converted to UTC."""
    spelled = pd.Series([_unambiguous(respelled(text), style) for text in texts], dtype=object)
    dates = _to_dates(spelled, _FORMATS[0])
    has_words = spelled.str.contains("[A-Za-z,]", na=False).to_numpy(bool)
    for form in _FORMATS[1:]:
        if (rest := np.isnat(dates) & has_words).any():
            dates[rest] = _to_dates(spelled[rest], form)
    return dates


def parse_plain_dates(texts: Sequence[str | None], style: DateStyle) -> np.ndarray | None:
    """The dates, of which a None is missing, or None if it takes `parse_dates` to read one."""
    spelled = [text and (_unambiguous(respelled(text), style) or "") for text in texts]
    if not all(text is None or _PLAIN_ISO.fullmatch(text) for text in spelled):
        return None
    try:
        return np.array(spelled, DATE_TYPE)
    except ValueError:  # There is no such day.
        return None


def dates_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Read 45292 as a spreadsheet's serial day and 20240101 as year, month and day."""
    dates = np.full(len(numbers), "NaT", DATE_TYPE)
    serial = (numbers > 0) & (numbers < _LAST_SERIAL_DAY)
    dates[serial] = _SPREADSHEET_EPOCH + np.rint(numbers[serial] * 86_400).astype("timedelta64[s]")
    packed = (numbers >= 1e7) & (numbers < 1e8)
    dates[packed] = _to_dates(pd.Series(numbers[packed].astype(int).astype(str)), "%Y%m%d")
    return dates


def _date_order(name: str, texts: Sequence[str], given: str | None) -> str | None:
    """The order that a column's dates prove, or else `given`. None when it does not matter."""
    found = [each for text in texts if (each := _YEAR_LAST.fullmatch(text))]
    if given == "ymd" or not found:
        return given
    day_first = next((each[0] for each in found if int(each["a"]) > 12), None)
    month_first = next((each[0] for each in found if int(each["b"]) > 12), None)
    if bool(day_first) != bool(month_first):
        return "dmy" if day_first else "mdy"
    if given:
        return given
    if day_first:
        problem = f"mixes day-first and month-first dates, such as {day_first} and {month_first}"
    elif all(each["mark"] == "." for each in found):
        return "dmy"
    elif unclear := next((each[0] for each in found if int(each["a"]) != int(each["b"])), None):
        problem = f"has dates such as {unclear}, where the day or the month could come first"
    else:
        return None
    raise InputError(
        f"column {name!r} {problem}. Set `data.date_order` to dmy or mdy, "
        "or write the dates as 2025-04-03.",
        key="data.date_order",
    )


def _first_year(name: str, texts: Sequence[str], order: str | None) -> int:
    """The usual one, unless it would cut a run of years in two."""
    shown = {year for text in texts if (year := _short_year(text, order)) is not None}
    years = np.sort([_in_century(year, _USUAL_FIRST_YEAR) for year in shown])
    if not len(years):
        return _USUAL_FIRST_YEAR
    gaps = np.diff(years, prepend=years[-1] - 100)
    if gaps[0] >= max(_CLEAR_GAP_YEARS, gaps.max() / 5):
        return _USUAL_FIRST_YEAR
    if gaps.max() <= 2:
        raise InputError(
            f"column {name!r} has years of two digits that fill a century, so it is unclear "
            "where they start. Write them with four digits, or add the column to `data.drop`.",
            key="data.path",
        )
    half_span = (100 - gaps.max()) // 2
    return int(_in_century(years[gaps.argmax()] + half_span, _USUAL_FIRST_YEAR) - half_span)


def _short_year(text: str, order: str | None) -> int | None:
    text = _with_a_day(text)
    if found := _YEAR_LAST.fullmatch(text) or _MONTH_NAMED.fullmatch(text):
        year = found["a" if order == "ymd" and found.re is _YEAR_LAST else "c"]
        return int(year) if len(year) <= 2 else None
    return None


def _in_century(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


def _are_months(found: Collection[re.Match[str]]) -> bool:
    """Whether Jan-21 and its like are months of years, and not codes or days of months.

    They are if some number can be no day, or if as months they make a closer run than as days.
    """
    months = np.array([MONTHS.index(each["month"]) for each in found])
    numbers = np.array([int(each["c"]) for each in found])
    if len(set(months)) < 2:
        return False
    if not ((numbers >= 1) & (numbers <= 31)).all():
        return True
    span = np.ptp(12 * numbers + months)
    return bool(span < 0.9 * np.ptp(31 * months + numbers) and len(found) >= _LEAST_FILLED * span)


def _are_month_numbers(periods: Sequence[str]) -> bool:
    """Whether the numbers beside years are months, and not seasons (2012/13), weeks or terms."""
    beyond = sum(not 1 <= int(period) <= 12 for period in periods)
    return beyond <= 0.05 * len(periods) and not set(periods) <= set("1234")


def _with_a_day(text: str) -> str:
    return f"1 {text.replace('-', ' ')}" if _SHORT_MONTH.fullmatch(text) else text


def _has_date_shape(text: str) -> bool:
    shapes = (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)
    return any(each.fullmatch(text) for each in shapes) and not _VERSION.fullmatch(text)


def _unambiguous(text: str, style: DateStyle) -> str | None:
    """The date with a whole year and no doubt about the month, or None if it is none."""
    text = _with_a_day(text)
    if found := _YEAR_LAST.fullmatch(text):
        parts = dict(zip(style.order or "dmy", found.group("a", "b", "c"), strict=True))
        year = int(parts["y"])
        year = _in_century(year, style.first_year) if year < 100 else year
        day = f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"
    elif found := _MONTH_NAMED.fullmatch(text):
        year, month = int(found["c"]), MONTHS.index(found["month"]) + 1
        year = _in_century(year, style.first_year) if len(found["c"]) == 2 else year
        day = f"{year:04}-{month:02}-{found['day']:0>2}"
    elif found := _YEAR_FIRST.fullmatch(text):
        day = text.removesuffix(found["time"] or "")
    else:
        return None
    return day + (found["time"] or "").removeprefix(",")


def _to_dates(texts: pd.Series, form: str) -> np.ndarray:
    with _SILENCING, warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy().astype(DATE_TYPE)
