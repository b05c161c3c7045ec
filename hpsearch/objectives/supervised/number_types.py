"""Which numbers an estimator's parameters take, by the class's own account."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any


@dataclass(frozen=True)
class NumberTypes:
    whole: bool
    real: bool
    takes_all: bool = False
    """1.0 is a share, as in `max_features`, and so differs from the count 1."""
    only_shares: bool = False
    """Real numbers end at 1, as in `min_samples_leaf`."""


def number_types(kind: type, settings: Mapping[str, Any]) -> dict[str, NumberTypes]:
    """For each parameter that declares any, those of the estimators among `settings` included."""
    found = {
        name: _annotated(each.annotation)
        for name, each in inspect.signature(kind).parameters.items()
    }
    # scikit-learn has no public way to ask. A class without this falls back on its annotations.
    for name, constraints in getattr(kind, "_parameter_constraints", {}).items():
        if isinstance(constraints, list):
            found[name] = _constrained(constraints)
    for name, part in settings.items():
        if hasattr(part, "get_params") and not isinstance(part, type):
            inner = number_types(type(part), part.get_params(deep=False))
            found |= {f"{name}__{key}": each for key, each in inner.items()}
    return {name: each for name, each in found.items() if each.whole or each.real}


def _annotated(annotation: Any) -> NumberTypes:
    words = re.findall(r"\w+", str(annotation))
    whole, real = "int" in words, "float" in words
    return NumberTypes(whole, real, takes_all=whole and real)


def _constrained(constraints: list[Any]) -> NumberTypes:
    """A constraint is a type, an interval with a `type`, or something that takes no number."""
    whole: list[Any] = []
    real: list[Any] = []
    for each in constraints:
        kind = each if isinstance(each, type) else getattr(each, "type", None)
        if isinstance(kind, type) and issubclass(kind, Real) and kind is not bool:
            (whole if issubclass(kind, Integral) else real).append(each)
    takes_all = any(isinstance(each, type) or each.is_satisfied_by(1.0) for each in real)
    only_shares = not any(isinstance(each, type) or each.is_satisfied_by(1.5) for each in real)
    return NumberTypes(bool(whole), bool(real), bool(whole) and takes_all, only_shares)
