"""The many spellings of a date, brought to the few that `dates.py` parses."""

import re
from datetime import date, timedelta
from functools import cache
from typing import Any

import numpy as np

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TIME = r"(?P<time>(?:T|,? )\d{1,2}:\d\d.{0,24})?"

# No name stands for two months among these. Croatian's "listopad" would clash with Polish's.
_LOCALES = "en en_GB da de de_AT es fr it nb nl pl pt ru sv tr"
_SPREADSHEET_MONTHS = {"mrz": 3, "фев": 2, "сен": 9, "ноя": 11}
"""Windows shortens these otherwise than Unicode's tables do."""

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
MS_TO_YEAR_10000 = 253_402_300_800_000
_INSTANT = re.compile(r"(?i)(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.0+)?(?:Z|\+00:00)?)?")
_EPOCH_COUNT = re.compile(r"0|-?\d{8,19}", re.ASCII)


def _week_as_date(found: re.Match[str]) -> str:
    """A week's Monday. Outside ISO's count, week 0 or 53 gets the Sunday that keeps the order."""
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
        (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),  # pandas's weekly period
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


def other_spellings(text: str) -> list[str]:
    """The ways in which pandas writes an instant, given one of them or JSON's count since 1970."""
    if _EPOCH_COUNT.fullmatch(text):
        count = int(text)
        while abs(count) >= MS_TO_YEAR_10000:  # micro- or nanoseconds
            count //= 1000
        text = str(np.datetime64(count, "ms"))
    if not (found := _INSTANT.fullmatch(text)):
        return []
    day, time = found[1], found[2] or "00:00:00"
    forms = [f"{day}{mark}{time}{zone}" for zone in ("", "+00:00", "Z") for mark in " T"]
    return [day, *forms] if time == "00:00:00" else forms
