"""A parameter is declared once, with what it may be. Its check and its docstring follow."""

import inspect
import math
from collections.abc import Callable
from dataclasses import Field, field, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from textwrap import fill
from typing import Any, NamedTuple, TypeVar

import numpy as np

Declaring = TypeVar("Declaring", bound=type)

_ATTRIBUTES = "Attributes\n----------\n"
_EXAMPLES = "Examples\n--------\n"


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


def parameter(default: Any, allowed: Allowed, meaning: str) -> Any:
    """A dataclass field for a constructor's parameter."""
    return field(default=default, metadata={"allowed": allowed, "meaning": meaning})


def check_declared(owner: Any, prefix: str = "") -> None:
    for name, allowed in _limits(owner.__class__).items():
        if not allowed.accepts(value := getattr(owner, name)):
            raise ValueError(f"{prefix}{name} must be {allowed.description}; got {value!r}.")


def documented(shared_attributes: str = "") -> Callable[[Declaring], Declaring]:
    """Add a dataclass's parameters, and attributes that it shares with others, to its docstring."""

    def document(kind: Declaring) -> Declaring:
        written, heading, examples = inspect.cleandoc(kind.__doc__ or "").partition(_EXAMPLES)
        summary, _, own_attributes = written.partition(_ATTRIBUTES)
        attributes = own_attributes.rstrip() + shared_attributes.rstrip()
        sections = [
            summary.rstrip(),
            "Parameters\n----------\n" + "\n".join(map(_entry, fields(kind))),
            attributes and _ATTRIBUTES + attributes.lstrip(),
            heading + examples,
        ]
        kind.__doc__ = "\n\n".join(filter(None, sections))
        return kind

    return document


def _entry(declared: Field[Any]) -> str:
    allowed, meaning = declared.metadata["allowed"], declared.metadata["meaning"]
    text = fill(meaning, 80, initial_indent="    ", subsequent_indent="    ")
    return f"{declared.name} : {allowed.notation}, default={declared.default!r}\n{text}"


@cache
def _limits(kind: type) -> dict[str, Allowed]:
    """A subclass that only changes a default keeps its parent's limit."""
    return {
        each.name: each.metadata["allowed"]
        for ancestor in reversed(kind.__mro__)
        if is_dataclass(ancestor)
        for each in fields(ancestor)
        if "allowed" in each.metadata
    }
