"""A sweep's `parameters` as fixed settings and a space."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hpsearch.spec.dimensions import exact, is_number
from hpsearch.utils.errors import InputError, did_you_mean

Warn = Callable[[str, str], None]
"""Takes the sweep's key, and what became of it."""

_SIGMAS = 3
_EXPONENT_FORM = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)[eE][-+]?\d+", re.ASCII)
_WEIGHTED = "categorical_w_probabilities"
_IN_A_GRID = ("nested", "constant", "categorical", "int_uniform", "q_uniform")


def _exp(power: float) -> float:
    return float(f"{math.exp(power):.12g}")


@dataclass(frozen=True)
class _Shape:
    """How a distribution, less any `q_`, becomes a range."""

    defaults: dict[str, float | None]
    """The distribution's keys. None is one that must be given."""
    ends: Callable[..., tuple[float, float]]
    is_log: bool = False
    is_exact: bool = True


_BOUNDS: dict[str, float | None] = {"min": None, "max": None}
_MOMENTS: dict[str, float | None] = {"mu": 0, "sigma": 1}
_SHAPES = {
    "int_uniform": _Shape(_BOUNDS, lambda low, high: (low, high)),
    "uniform": _Shape(_BOUNDS, lambda low, high: (low, high)),
    "log_uniform": _Shape(_BOUNDS, lambda low, high: (_exp(low), _exp(high)), True),
    "log_uniform_values": _Shape(_BOUNDS, lambda low, high: (low, high), True),
    "inv_log_uniform": _Shape(_BOUNDS, lambda low, high: (_exp(-high), _exp(-low)), True),
    "inv_log_uniform_values": _Shape(_BOUNDS, lambda low, high: (low, high), True),
    "normal": _Shape(_MOMENTS, lambda m, s: (m - _SIGMAS * s, m + _SIGMAS * s), is_exact=False),
    "log_normal": _Shape(
        _MOMENTS, lambda m, s: (_exp(m - _SIGMAS * s), _exp(m + _SIGMAS * s)), True, False
    ),
    "beta": _Shape({"a": 1, "b": 1}, lambda a, b: _bulk_of_beta(a, b), is_exact=False),
}
_ROUNDED = ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")
_DISTRIBUTIONS = [
    "constant",
    "categorical",
    _WEIGHTED,
    *_SHAPES,
    *(f"q_{name}" for name in _ROUNDED),
]


@dataclass
class SweepParameters:
    """A nested parameter goes by its path, as in `optimizer.lr`."""

    warn: Warn
    method: str
    fixed: dict[str, Any] = field(default_factory=dict)
    space: dict[str, Any] = field(default_factory=dict)

    def add_all(self, given: Any, key: str = "parameters", prefix: str = "") -> dict[str, str]:
        """Return the placeholder's name for each, in the order in which an agent passes them."""
        if not isinstance(given, dict) or not given:
            raise InputError("list the parameters here, as in `lr: {min: 0.0, max: 0.1}`.", key)
        groups = [
            name for name in given if isinstance(given[name], dict) and "parameters" in given[name]
        ]
        places = {}
        for name, entry in sorted(given.items()):
            if set(name) & set("{}\\"):
                raise InputError("a name cannot hold a brace or a backslash.", f"{key}.{name}")
            # Where a dot in a name could be taken for a group's, it is escaped.
            is_unclear = prefix or name in groups or name.partition(".")[0] in groups
            own = name.replace(".", "\\.") if is_unclear else name
            self._add(f"{prefix}{own}", entry, f"{key}.{name}")
            places[name] = name if name in groups else own
        return places

    def _add(self, name: str, entry: Any, key: str) -> None:
        if not isinstance(entry, dict):
            raise InputError("give `value`, `values`, or `min` and `max`.", key)
        rest = dict(entry)
        kind = str(rest.pop("distribution", None) or _implied(entry, key)).strip().lower()
        if kind == "nested":
            self.add_all(rest.pop("parameters"), f"{key}.parameters", f"{name}.")
        elif kind not in _DISTRIBUTIONS:
            hint = did_you_mean(kind, _DISTRIBUTIONS)
            raise InputError(f"'{kind}' is not known. {hint}", f"{key}.distribution")
        elif self.method == "grid" and kind not in _IN_A_GRID:
            message = f"W&B's grid takes no {kind}. List `values`, or use `method: random`."
            raise InputError(message, key)
        elif kind == "constant":
            self._keep(name, self._choices([_taken(rest, "value", key)], key))
        elif kind in ("categorical", _WEIGHTED):
            values, chances = _taken(rest, "values", key), rest.pop("probabilities", None)
            self._keep(name, self._choices(values, key, chances))
        else:
            self._keep(name, self._range(kind, rest, key))
        for unused in rest:
            self.warn(f"{key}.{unused}", f"has no part in a {kind} parameter, and is left out.")

    def _keep(self, name: str, dimension: list[Any] | dict[str, Any]) -> None:
        if isinstance(dimension, list) and len(dimension) == 1:
            self.fixed[name] = dimension[0]
        else:
            self.space[name] = dimension

    def _choices(self, values: Any, key: str, chances: Any = None) -> list[Any] | dict[str, Any]:
        if not isinstance(values, list) or not values:
            raise InputError("write a list here, as in [a, b].", f"{key}.values")
        chances = [1] * len(values) if chances is None else as_sent(chances)
        is_sound = isinstance(chances, list) and all(is_number(p) and 0 <= p <= 1 for p in chances)
        if not (is_sound and len(chances) == len(values) and any(chances)):
            raise InputError("give one from 0 to 1 for each value.", f"{key}.probabilities")
        distinct, weights = {}, defaultdict[str, float](int)
        for value, chance in zip(as_sent(values), chances, strict=True):
            if chance:
                distinct[exact(value)] = value
                weights[exact(value)] += chance
        if self.method == "grid" or len(set(weights.values())) == 1:
            return list(distinct.values())
        return {"values": list(distinct.values()), "weights": list(weights.values())}

    def _range(self, kind: str, rest: dict[str, Any], key: str) -> list[Any] | dict[str, Any]:
        shape = _SHAPES[kind.removeprefix("q_")]
        numbers = [_number(rest, name, usual, key) for name, usual in shape.defaults.items()]
        try:
            low, high = shape.ends(*numbers)
        except OverflowError:
            message = f"{kind} takes exponents, and these are too large. Use log_uniform_values."
            raise InputError(message, key) from None
        if not low <= high or (shape.is_log and low <= 0):
            rule = "min above 0 and " * (shape.is_log and low <= 0)
            raise InputError(f"these give no values: {kind} needs {rule}min below max.", key)
        step = as_sent(_number(rest, "q", 1, key)) if kind.startswith("q_") else None
        step = 1 if kind == "int_uniform" else step
        if step is not None and step <= 0:
            raise InputError("must be above 0.", f"{key}.q")
        if self.method == "grid" and kind == "q_uniform" and step:
            return _counted_off(as_sent(low), high, step)
        if not shape.is_exact:
            scale = "on a log scale " * shape.is_log
            self.warn(
                key,
                f"is {kind}, which has no equivalent. It is drawn evenly {scale}from {low:.4g} to "
                f"{high:.4g}, where 99.7% of W&B's draws lie.",
            )
        elif shape.is_log and not kind.endswith("_values") and numbers[0] > 0 and numbers[1] <= 1:
            self.warn(
                key,
                f"is {kind}, whose min and max are exponents, so it runs from {low:.4g} to "
                f"{high:.4g}. For the values themselves, W&B has {kind}_values.",
            )
        return _written(low, high, step, shape.is_log)


def as_sent(value: Any) -> Any:
    """A value as it comes back from W&B's server.

    The client reads 1e-3 as text, but sends it without quotes unless it starts with 0, and the
    server reads a number. That answers in JSON, with no fraction on a whole number.
    """
    if isinstance(value, dict):
        return {name: as_sent(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(as_sent, value))
    if isinstance(value, str) and not value.startswith("0"):
        value = _if_a_number(value)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e21
    return int(value) if is_whole else value


def _if_a_number(value: Any) -> Any:
    if not (isinstance(value, str) and _EXPONENT_FORM.fullmatch(value)):
        return value
    # With a dot and a signed exponent it was quoted, or the client would have read a number.
    was_quoted = "." in value and re.search("[eE][-+]", value)
    return value if was_quoted or math.isinf(number := float(value.replace("_", ""))) else number


def _counted_off(low: float, high: float, step: float) -> list[Any] | dict[str, Any]:
    """W&B's grid starts at `low`, a multiple of `step` or not, and stops short of `high`."""
    if (count := math.ceil((high - low) / step)) <= 1:
        return [low]
    last = low + (count - 1) * step
    last = last if isinstance(last, int) else float(f"{last:.12g}")
    return {"low": low, "high": last, "type": type(last).__name__, "step": step}


def _written(
    low: float, high: float, step: float | None, is_log: bool
) -> list[Any] | dict[str, Any]:
    """W&B rounds a draw to the nearest multiple of `step`, and makes it whole if `step` is."""
    kind, extras = int if isinstance(step, int) else float, dict[str, Any]()
    if step is not None:
        first, last = round(low / step), round(high / step)
        if is_log and first == 0 and last > 1:
            first, extras["or"] = 1, kind(0)
        low, high = (kind(float(f"{each * step:.12g}")) for each in (first, last))
        extras["step"], is_log = step, is_log and first > 0
    if low == high:
        return [kind(low)]
    scale = {"scale": "log"} if is_log else {}
    return {"low": low, "high": high, **scale, "type": kind.__name__, **extras}


def _implied(entry: dict[str, Any], key: str) -> str:
    kinds = {"parameters": "nested", "values": "categorical", "value": "constant"}
    if found := next((kinds[name] for name in kinds if name in entry), None):
        return found
    if not {"min", "max"} & entry.keys():
        raise InputError("give `value`, `values`, or `min` and `max`.", key)
    are_whole = all(isinstance(entry.get(end), int) for end in ("min", "max"))
    return "int_uniform" if are_whole else "uniform"


def _taken(rest: dict[str, Any], name: str, key: str) -> Any:
    if name not in rest:
        raise InputError(f"add `{name}`.", key)
    return rest.pop(name)


def _number(rest: dict[str, Any], name: str, default: float | None, key: str) -> float:
    given = _taken(rest, name, key) if default is None else rest.pop(name, default)
    if not (is_number(given := _if_a_number(given)) and math.isfinite(given)):
        raise InputError(f"must be a number, such as 0.5 or 1e-3, not {given!r}.", f"{key}.{name}")
    return given


def _bulk_of_beta(a: float, b: float) -> tuple[float, float]:
    from scipy.special import betaincinv, ndtr

    low, high = (round(float(betaincinv(a, b, ndtr(z))), 6) for z in (-_SIGMAS, _SIGMAS))
    return low, high
