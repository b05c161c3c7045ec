"""Which texts are dates in any of their spellings, the order of day and month, and the century."""

import re
import threading
import warnings
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hpsearch.utils.errors import InputError

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TIME = r"(?P<time>(?:T|,? )\d{1,2}:\d\d.{0,24})?"

# No name stands for two months among these. Croatian's "listopad" would clash with Polish's.
_LOCALES = "en en_GB da de de_AT es fr it nb nl pl pt ru sv tr"
_SPREADSHEET_MONTHS = {"mrz": 3, "фев": 2, "сен": 9, "ноя": 11}
"""Windows shortens these otherwise than Unicode's tables do."""

WEEK_SPAN = re.compile(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$")
"""A weekly period, as pandas spells it."""

_PLAIN = re.compile(r"\d+[-/.]\d+[-/.]\d+(?:[T ]\d\d?:[\d:.+-]+(?:Z| ?[AP]M)?)?")
"""The commonest dates, which are spared the respellings for speed."""
_LONGEST = 64
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_NAME = r"(?P<month>[^\W\d_]{3,12})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:[^\W\d_][^\d\s,]{1,13},? (?:den )?)?"
_GAP = r"(?: de |,?[- /]?)"
_SOME_YEAR = r"'?(?P<year>\d{4}|\d\d)(?: г\.?)?"
_WITH_A_MONTH_NAME = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in [
        rf"{_NAME}{_GAP}{_YEAR}{TIME}",
        rf"{_NAME}(?:[-/]| ?['’])(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}(?: of |{_GAP}){_NAME}{_GAP}{_SOME_YEAR}{TIME}",
        rf"{_WEEKDAY}{_NAME}[- /]{_DAY}(?:, ?|[- /]){_SOME_YEAR}{TIME}",
        rf"{_YEAR}[- /]?{_NAME}(?:[- /]?{_DAY}{TIME})?",
    ]
]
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
"""Of the months between the first and the last. Quarters fill a third."""
_USUAL_FIRST_YEAR = 1945
_CLEAR_GAP_YEARS = 10
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ms")
_LAST_SERIAL_DAY = 100_000
_SILENCING = threading.Lock()
"""Two threads within `catch_warnings` could leave all warnings off for good."""


def _week_as_date(found: re.Match[str]) -> str:
    """Its Monday. Outside ISO's count, a week 0 or 53 gets the Sunday that keeps it in order."""
    year, week = int(found[1]), int(found[2])
    first, next_first = (date.fromisocalendar(each, 1, 1) for each in (year, year + 1))
    day = first + timedelta(weeks=week - 1)
    return min(max(day, first - timedelta(1)), next_first - timedelta(1)).isoformat()


_RESPELLINGS: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^(\d{4})(?:\. ?|年)(\d\d?)(?:\. ?|月)(\d\d?)[.日]?", r"\1-\2-\3"),  # 2025. 4. 3.
        (r"^(\d\d?)\. (\d\d?)\. (\d{4})", r"\1.\2.\3"),  # 3. 4. 2025
        (r"^(\d\d?/?[A-Za-z]{3}/?\d{2,4}):", r"\1 "),  # 03Apr2025:14:30:00
        (WEEK_SPAN.pattern, r"\1"),
        (r"(?<=\d) at (?=\d\d?:)", " "),
        (r"^(\w{3} \w{3} \d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),  # C's ctime
        (r"(?<=\d\d) (\d\d?)\.(\d\d)\.(\d\d)", r" \1:\2:\3"),  # 14.30.00
        (r"(?<=\d\d) (\d\d?)\.(\d\d)$", r" \1:\2"),
        # CST is three zones, so such a time is taken as the clock showed it.
        (r"(:[\d.]+(?: ?[AP]M)?) (?:[A-Z]{2,4}T|MEZ|MESZ|MSK)$", r"\1"),
        (rf"^(0?[1-9]|1[0-2])[-/]{_YEAR}$", r"\2-\1-01"),
        (rf"^{_YEAR}(?:/|[- ]?[Mm]|年)(0?[1-9]|1[0-2])月?$", r"\1-\2-01"),
        (rf"^[Qq]([1-4])[- /]?{_YEAR}$", r"\2Q\1"),
        (rf"^{_YEAR}[- ]?[Qq]([1-4])$", lambda found: f"{found[1]}-{3 * int(found[2]) - 2}-01"),
        (rf"^{_YEAR}[- ]?[Ww]([0-4]?\d|5[0-3])$", _week_as_date),
    ]
]


def respelled(text: str) -> str:
    """A date in digits, as "3 Apr 2025" or as "Apr-25". Other text may come back changed."""
    if len(text) > _LONGEST or _PLAIN.fullmatch(text):
        return text
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    for pattern in _WITH_A_MONTH_NAME:
        if (found := pattern.fullmatch(text)) and (month := english_month(found["month"])):
            day, year, time = map(found.groupdict().get, ("day", "year", "time"))
            if not day and len(found["year"]) == 2:
                return f"{month}-{year}"
            return f"{day or 1} {month} {year}{time or ''}"
    return text


def english_month(word: str) -> str | None:
    """The three letters of the month that a word names, if it names one."""
    return _months().get(word.casefold())


@cache
def _months() -> dict[str, str]:
    from babel.dates import get_month_names

    numbers = _SPREADSHEET_MONTHS | {
        name.casefold().rstrip("."): number
        for locale in _LOCALES.split()
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, locale).items()
    }
    return {name: MONTHS[number - 1] for name, number in numbers.items()}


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
    """As `parse_dates`, with None for a gap. The result is None if it takes pandas to read one."""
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
