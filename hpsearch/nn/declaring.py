"""A parameter is declared once. Its check and its documentation both come from that."""

import inspect
from collections.abc import Callable
from dataclasses import Field, field, fields, is_dataclass
from functools import cache
from textwrap import fill
from typing import Any, TypeVar

from hpsearch.nn.checks import Allowed

Declaring = TypeVar("Declaring", bound=type)

_ATTRIBUTES = "Attributes\n----------\n"
_EXAMPLES = "Examples\n--------\n"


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
