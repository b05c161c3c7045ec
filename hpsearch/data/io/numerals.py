"""Numbers as people write them: 1,234.5, 1.234,5, (12), 12-, $5, 40 kg."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

CURRENCIES = "$€£¥₹₩₽₺₪₫₴₦₱฿"
SCALES = {"k": "e3", "K": "e3", "M": "e6", "bn": "e9"}
CLOCK_UNITS = ("h:mm", "h:mm:ss")
DURATION_UNIT = "seconds of a duration"

_SPACED = r"[1-9]\d{0,2}(?:[ '’]\d{3})+"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_UNSIGNED = {
    # Groups of two before the last are the Indian style, 12,34,567.
    ".": re.compile(rf"(\d*|{_SPACED}|[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}})(\.\d*)?{_EXPONENT}"),
    ",": re.compile(rf"(\d*|{_SPACED}|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(,\d+)?{_EXPONENT}"),
}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
# Without a space or a point, as in CAD1, these could start a code.
_SPACED_CURRENCIES = "CAD|AUD|JPY|CNY|INR|SEK|NOK|DKK|PLN|ZAR|kr|Rs|Rp|Fr|S/"
_CURRENCY_NAMES = rf"USD|EUR|GBP|CHF|zł|(?:{_SPACED_CURRENCIES})(?:\.|(?= ))"
_PREFIXED = re.compile(rf"([-−(]?)([A-Z]{{0,2}}[{CURRENCIES}]|%|{_CURRENCY_NAMES}) ?(.+)")
_SCALED = re.compile(rf"(.*\d)({'|'.join(SCALES)})")
_SUFFIXED = re.compile(rf"(.*[\d)](?:[.,][-–—]+)?) ?([%°{CURRENCIES}]|°?[^\W\d_][^\d\s]{{0,7}})")
_NO_CENTS = re.compile(r"(?<=\d)([.,])--?$")
_CLOCK = re.compile(
    r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])\.?[Mm]\.?)?"
)
_DURATION = re.compile(r"(-?\d{1,6}) days \+?(\d\d):(\d\d):(\d\d(?:\.\d{1,9})?)")
_NEVER_IN_A_NUMBER = re.compile("[a-df-zA-DF-Z]")
_LONGEST = 64


def parse_number(text: str, decimal: str | None) -> float:
    """The value of `text`, or NaN. `decimal` settles 1,234, which is NaN without it."""
    point, comma = _readings(text)
    if math.isnan(point) or math.isnan(comma):
        return comma if math.isnan(point) else point
    if decimal is None and "," in text:
        return math.nan
    return comma if decimal == "," else point


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return not math.isnan(parse_number(text, "."))


def split_unit(text: str) -> tuple[str, str]:
    """The number and the unit in "$5" or "40 kg". Other text comes back whole, with no unit."""
    if len(text) <= _LONGEST and not text.isdigit():
        if (found := _PREFIXED.fullmatch(text)) and is_number(found[1] + found[3]):
            return found[1] + found[3], found[2]
        if (found := _SUFFIXED.fullmatch(text)) and is_number(found[1]):
            is_imaginary = text == found[1] + "j"
            return (text, "") if is_imaginary else (found[1], found[2])
    return text, ""


def split_clock(text: str) -> tuple[str, str] | None:
    """A time of day in hours, and its unit. 35:05 is none, and could be hours or minutes."""
    found = _CLOCK.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        return None
    hour, minute, second, half_day = found.groups()
    hours = int(hour) % 12 + 12 * (half_day in "Pp") if half_day else int(hour)
    return f"{hours + int(minute) / 60 + float(second or 0) / 3600:.12f}", CLOCK_UNITS[bool(second)]


def split_duration(text: str) -> tuple[str, str] | None:
    """The seconds in a duration as pandas spells it, 1 days 02:30:00, and their unit."""
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(float, found.groups())
    return f"{((days * 24 + hours) * 60 + minutes) * 60 + seconds:.9f}", DURATION_UNIT


def with_exponent(text: str) -> str:
    """3.3K as 3.3e3, and $2M as $2e6. Other text comes back as it is."""
    found = _SCALED.fullmatch(text) if len(text) <= _LONGEST and text[-1:].isalpha() else None
    return found[1] + SCALES[found[2]] if found else text


def shown_decimal(texts: Iterable[str]) -> str | None:
    """The decimal mark that a column's cells prove, if it is a column of numbers."""
    votes: Counter[str] = Counter()
    numbers = words = 0
    for text in texts:
        number, unit = split_unit(with_exponent(text))
        point, comma = (not math.isnan(each) for each in _readings(number))
        numbers += point or comma
        words += bool(text) and not (point or comma)
        if point != comma:
            votes["." if point else ","] += 1
        elif unit in ("$", "£") and "," in number:
            votes["."] += 1
    return votes.most_common(1)[0][0] if votes and numbers >= words else None


def spell(number: float) -> str:
    """One spelling for a number that serves as a label, so that 1, 1.0 and "01" agree."""
    return str(int(number)) if float(number).is_integer() else f"{number:.15g}"


def _readings(text: str) -> tuple[float, float]:
    """The value with a decimal point and with a decimal comma, NaN where it does not fit."""
    if len(text) > _LONGEST or _NEVER_IN_A_NUMBER.search(text):
        return math.nan, math.nan
    if text.isdecimal():
        return float(text), float(text)
    if not text.isascii():
        text = re.sub("[−–—]", "-", unicodedata.normalize("NFKC", text))
    if text.endswith("-"):
        text = _NO_CENTS.sub(r"\g<1>00", text)  # 5.- is five francs, and 5- is minus five.
    sign = -1.0
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    elif text.startswith("-"):
        text = text[1:]
    elif text.endswith("-"):
        text = text[:-1]
    else:
        sign, text = 1.0, text.removeprefix("+")
    return sign * _unsigned(text, "."), sign * _unsigned(text, ",")


def _unsigned(text: str, decimal: str) -> float:
    found = _UNSIGNED[decimal].fullmatch(text)
    if not found or not (found[1] or len(found[2] or "") > 1):
        return math.nan
    return float(text.translate(_TO_PLAIN[decimal]))
