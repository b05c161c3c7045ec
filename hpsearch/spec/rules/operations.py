"""The operations of a rule. Each takes plain values, or what is known of values yet to be chosen.

Rounding errors are forgiven, so that 0.1 + 0.2 equals 0.3. No result grows past a float.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from itertools import product
from typing import Any

Operation = Callable[..., Any]
ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)
_TOLERANCE = 1e-12
_LARGEST_WHOLE = 2**64


class Unknown(Enum):
    ANY = "it is yet to be chosen"
    INACTIVE = "its parameter's conditions do not hold"


ANY, INACTIVE = Unknown.ANY, Unknown.INACTIVE


@dataclass(frozen=True, slots=True)
class Interval:
    """A number that is known only by its bounds."""

    low: float
    high: float


def between(numbers: Iterable[float]) -> Interval | float:
    low, *_, high = sorted([*numbers] * 2)
    return low if low == high else Interval(low, high)


def truth(value: Any) -> bool | Unknown:
    if isinstance(value, Interval):
        return ANY
    return value if isinstance(value, Unknown) else bool(value)


def negation(value: Any) -> bool | Unknown:
    return known if isinstance(known := truth(value), Unknown) else not known


def first_that_is(decisive: bool, operands: Iterable[Any]) -> bool | Unknown:
    """`or` (True) and `and` (False). They stop as Python's do, and pass over what is unknown."""
    result: bool | Unknown = not decisive
    try:
        for each in map(truth, operands):
            if each is decisive:
                return decisive
            if isinstance(each, Unknown) and result is not ANY:
                result = each
    except ERRORS:
        if result is not ANY:  # Otherwise an earlier operand may yet make this one needless.
            raise
    return result


def _unknown(values: Iterable[Any]) -> Unknown | None:
    found = [each for each in values if isinstance(each, Unknown)]
    return (INACTIVE if INACTIVE in found else ANY) if found else None


def _numeric(function: Operation) -> Operation:
    """An operation on numbers. It must be monotonic in each, on either side of zero."""

    def operation(*values: Any) -> Any:
        if all(isinstance(each, int | float) for each in values):
            result = function(*values)
            return result if abs(result) < _LARGEST_WHOLE else _finite(result)
        if unknown := _unknown(values):
            return unknown
        corners = product(*map(_corners, values))
        try:
            return between([_finite(function(*each)) for each in corners])
        except ERRORS:
            return ANY

    return operation


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise OverflowError
    return number if abs(number) < _LARGEST_WHOLE else float(number)


def _corners(value: Any) -> tuple[float, ...]:
    if isinstance(value, int | float):
        return (value,)
    if not isinstance(value, Interval):
        raise TypeError("a number is needed")
    return (value.low, 0, value.high) if value.low < 0 < value.high else (value.low, value.high)


def _sum(a: float, b: float) -> float:
    total = a + b
    return 0.0 if isinstance(total, float) and abs(total) < _TOLERANCE * abs(a) else total


def _snapped(number: float) -> float:
    return whole if math.isclose(whole := round(number), number, rel_tol=_TOLERANCE) else number


def _quotient(a: float, b: float) -> float:
    return a // b if isinstance(a, int) and isinstance(b, int) else math.floor(_snapped(a / b))


def _raised(base: float, exponent: float) -> float:
    result = math.pow(base, exponent)  # It overflows where whole numbers would grow for ever.
    return base**exponent if 1 < abs(result) < _LARGEST_WHOLE else result


add, subtract = _numeric(_sum), _numeric(lambda a, b: _sum(a, -b))
multiply, divide = _numeric(operator.mul), _numeric(operator.truediv)
floor_divide, minus, plus = _numeric(_quotient), _numeric(operator.neg), _numeric(operator.pos)
_power = _numeric(_raised)


def power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Interval) and not isinstance(base, Unknown) and _corners(base)[0] < 0:
        return ANY  # Its sign alternates.
    return _power(base, exponent)


def remainder(a: Any, b: Any) -> Any:
    if isinstance(quotient := floor_divide(a, b), Interval):
        return between([0, *_corners(b)])
    return subtract(a, multiply(quotient, b))


def _gap(a: Any, b: Any) -> Any:
    """The difference, which unlike any other result may be infinite."""
    if isinstance(a, int | float) and isinstance(b, int | float):
        return 0 if a == b else _sum(a, -b)
    return subtract(a, b)


def _ordering(test: Callable[[float, float], bool]) -> Operation:
    def compare(a: Any, b: Any) -> bool | Unknown:
        if isinstance(gap := _gap(a, b), Interval):
            return ANY if (at_low := test(gap.low, 0)) != test(gap.high, 0) else at_low
        return gap if isinstance(gap, Unknown) else test(gap, 0)

    return compare


less, at_most = _ordering(operator.lt), _ordering(operator.le)
more, at_least = _ordering(operator.gt), _ordering(operator.ge)


def equal(a: Any, b: Any) -> bool | Unknown:
    if isinstance(a, int | float | Interval) and isinstance(b, int | float | Interval):
        if isinstance(gap := _gap(a, b), Interval):
            return ANY if gap.low <= 0 <= gap.high else False
        return gap if isinstance(gap, Unknown) else gap == 0
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return first_that_is(False, map(equal, a, b))
    return _unknown((a, b)) or a == b


def among(value: Any, options: Any) -> bool | Unknown:
    if unknown := _unknown((value, options)):
        return unknown
    if isinstance(value, str) and isinstance(options, str):
        return value in options
    return first_that_is(True, (equal(value, each) for each in _items(options)))


def item(container: Any, key: Any) -> Any:
    if isinstance(container, Interval) or isinstance(key, Interval):
        return ANY
    return _unknown((container, key)) or container[key]


def _items(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError("a list is needed")
    return value


def _over_all(operation: Operation, *first: float) -> Operation:
    """A function of one list, or of several numbers."""

    def folded(*values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], list):
            values = tuple(values[0])
        return reduce(operation, [*first, *values])

    return folded


OF_MANY: dict[str, Operation] = {
    "min": _over_all(_numeric(min)),
    "max": _over_all(_numeric(max)),
    "sum": _over_all(add, 0),
}
FUNCTIONS: dict[str, Operation] = OF_MANY | {
    "len": lambda value: _unknown([value]) or len(_items(value)),
    "abs": _numeric(abs),
    "round": _numeric(round),
    "floor": _numeric(lambda number: math.floor(_snapped(number))),
    "ceil": _numeric(lambda number: math.ceil(_snapped(number))),
    **{name: _numeric(getattr(math, name)) for name in ("sqrt", "exp", "log", "log2", "log10")},
}
