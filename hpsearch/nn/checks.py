"""What a parameter may be, with the words to say so."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Allowed(NamedTuple):
    notation: str
    """The type, as a docstring gives it."""
    description: str
    """The same for an error message."""
    accepts: Callable[[Any], bool]

    def or_none(self) -> "Allowed":
        return Allowed(
            f"{self.notation} or None",
            f"None or {self.description}",
            lambda v: v is None or self.accepts(v),
        )


def number(notation: str, description: str, within: Callable[[Any], bool]) -> Allowed:
    def accepts(value: Any) -> bool:
        real = isinstance(value, Real) and not isinstance(value, bool)
        return real and abs(value) < math.inf and within(value)

    return Allowed(notation, description, accepts)


def one_of(*names: str) -> Allowed:
    return Allowed(
        "{" + ", ".join(map(repr, names)) + "}",
        f"one of {', '.join(names)}",
        lambda v: isinstance(v, str) and v in names,
    )


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def list_of(description: str, item: Allowed) -> Allowed:
    return Allowed(
        f"list of {item.notation}", description, lambda v: is_list(v) and all(map(item.accepts, v))
    )


POSITIVE = number("float > 0", "a number above 0", lambda v: v > 0)
NON_NEGATIVE = number("float >= 0", "a number from 0 up", lambda v: v >= 0)
BELOW_ONE = number(
    "float in [0, 1)", "a number from 0 up to, but not including, 1", lambda v: 0 <= v < 1
)
FRACTION = number("float in (0, 1)", "a number between 0 and 1", lambda v: 0 < v < 1)
COUNT = number(
    "int >= 1", "a whole number from 1 up", lambda v: isinstance(v, Integral) and int(v) >= 1
)
COUNT_OR_ZERO = number(
    "int >= 0", "a whole number from 0 up", lambda v: isinstance(v, Integral) and int(v) >= 0
)
FLAG = Allowed("bool", "True or False", lambda v: isinstance(v, bool | np.bool_))
