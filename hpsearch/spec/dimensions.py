"""The values that one parameter may take: a range, or a list of choices."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_serializer, model_validator

from hpsearch.spec.section import AnyCase, Number, Section
from hpsearch.utils.errors import InputError

MAX_GRID = 100_000
DEFAULT_POINTS = 3
_FEW_WHOLE_NUMBERS = 12
_DIGITS, _MOST_DIGITS = 4, 10


def canonical(value: Any) -> str:
    """Text that is equal for equal settings: 1 and 1.0 are the same, 1 and true are not."""
    return _text(value, lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)


def exact(value: Any) -> str:
    """A value's `canonical` text, in which 1 and 1.0 differ too."""
    return _text(value, lambda scalar: scalar)


def _text(value: Any, plain: Callable[[Any], Any]) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{key}:{_text(value[key], plain)}" for key in value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_text(each, plain) for each in value) + "]"
    return json.dumps(plain(value))


def refuse_repeats(texts: Iterable[str], key: str | None = None) -> None:
    seen = set()
    for text in texts:
        if text in seen:
            raise InputError(f"the choice {text} is listed twice. Remove one.", key)
        seen.add(text)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def label(value: Any) -> str | float | bool | None:
    """A setting as one scalar, for tables and for Optuna: ``[64, 32]`` becomes ``"64-32"``."""
    if isinstance(value, list | tuple) and value and all(map(is_number, value)):
        return "-".join(map(str, value))
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def labels(values: list[Any]) -> list[Any]:
    """Each value's label or, if two would be equal or look alike, each one's exact text."""
    owners: dict[Any, str] = {}
    for value in values:
        text, short = exact(value), label(value)
        if any(owners.setdefault(look, text) != text for look in (short, str(short), text)):
            return list(map(exact, values))
    return list(map(label, values))


def show(value: Any, digits: int = _DIGITS) -> str:
    """A setting or a score, briefly, for people to read. A near miss never reads as perfect."""
    if not isinstance(value, float):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if 1e4 <= abs(value) < 1e9:
        return f"{value:,.{max(digits - len(f'{abs(value):.0f}'), 0)}f}"
    text = f"{value:.{digits}g}"
    is_near_miss = text in ("1", "100") and abs(value) < float(text) and digits < _MOST_DIGITS
    return show(value, digits + 1) if is_near_miss else text


def digits_for(values: Iterable[Any]) -> int:
    """The fewest digits with which `show` tells the numbers among `values` apart."""
    numbers = {show(each, _MOST_DIGITS): each for each in values if isinstance(each, float)}
    for digits in range(_DIGITS, _MOST_DIGITS):
        if len({show(each, digits) for each in numbers.values()}) == len(numbers):
            return digits
    return _MOST_DIGITS


def show_setting(value: Any) -> str:
    """A value as `show` has it, but 1, 1.0 and "1" look different."""
    text = show(value)
    if isinstance(value, float) and value.is_integer() and re.fullmatch(r"-?\d+", text):
        return f"{text}.0"
    looks_typed = isinstance(value, str) and re.fullmatch(r"-?[\d.]+|true|false|null", text)
    return json.dumps(value) if looks_typed else text


class _Conditional(Section):
    when: dict[str, Any] = Field(default={})
    """Search this only when other parameters have these values, as in `{solver: sgd}`."""


class Choices(_Conditional):
    """One of a list of values."""

    values: list[Any] = Field(min_length=1)
    weights: list[Annotated[float, Field(gt=0, lt=1e100)]] | None = None
    """How likely each value is, when it is drawn at random. Default: all alike."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, given: Any) -> Any:
        return {"values": list(given)} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        refuse_repeats(map(exact, self.values))
        if self.weights is not None and len(self.weights) != len(self.values):
            raise InputError("give one for each value.", "weights")
        return self

    @model_serializer
    def _as_written(self) -> Any:
        more = {key: each for key in ("weights", "when") if (each := getattr(self, key))}
        return {"values": self.values, **more} if more else self.values

    @property
    def size(self) -> float:
        return len(self.values)

    def position(self, value: Any) -> int | None:
        """1 stands for 1.0, unless both are listed."""
        for spell in (exact, canonical):
            if (text := spell(value)) in (texts := list(map(spell, self.values))):
                return texts.index(text)
        return None

    def holds(self, value: Any) -> bool:
        return self.position(value) is not None

    def yields(self, value: Any) -> bool:
        return self.holds(value)

    def grid(self) -> list[Any]:
        return self.values

    def examples(self) -> list[Any]:
        return self.values


class Range(_Conditional):
    """Numbers from `low` to `high`, both included."""

    low: Number
    high: Number
    scale: Annotated[Literal["linear", "log", "near-one"], AnyCase] = "linear"
    """`log` spreads values evenly over powers of ten; `near-one` does so for 1 - value."""
    step: Number | None = None
    """Take only low, low + step, low + 2 step and so on."""
    points: int | None = Field(default=None, ge=2, le=MAX_GRID)
    """How many values the grid sampler takes, spaced on the scale."""
    type: Annotated[Literal["int", "float"], AnyCase] | None = None
    """Default: the parameter's own type."""
    special: Any = Field(default=None, alias="or")
    """One more value, outside the range, such as exactly 0."""
    guess: Number | None = None
    """Where you believe the best value to lie. It is tried first, and evidence may overrule it."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise InputError(f"low ({self.low:g}) is above high ({self.high:g}). Swap them.")
        if self.low == self.high:
            raise InputError(f"low equals high. To fix the value, write [{self.low:g}].")
        if self.scale == "log" and self.low <= 0:
            raise InputError("a log scale needs low above 0. To try 0 too, add `or: 0`.", "low")
        if self.scale == "near-one" and self.high >= 1:
            raise InputError("a near-one scale needs high below 1, such as 0.99.", "high")
        if self.type == "int" and not self.has_whole_bounds:
            raise InputError("an integer range needs whole numbers for low, high and step.")
        if self.has_special and self._spans(self.special):
            raise InputError("this value is in the range already. Remove `or`.", "or")
        if self.guess is not None and not self._spans(self.guess):
            raise InputError(f"must lie in the range, {self.low:g} to {self.high:g}.", "guess")
        return self

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if self.step is None:
            return self
        if not 0 < self.step <= (self.high - self.low) * (1 + 1e-9):
            raise InputError("must be above 0 and at most high - low.", "step")
        if self.scale == "near-one":
            raise InputError("does not suit a near-one scale. Use `points`.", "step")
        if self.scale == "log" and self.step > self.low:
            raise InputError("on a log scale it may be at most low. Or use `points`.", "step")
        if self.points is not None:
            raise InputError("give `step` or `points`, not both.", "step")
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, dump: Any) -> Any:
        written = {key: value for key, value in dump(self).items() if value not in (None, {})}
        return written | {"or": self.special} if self.has_special else written

    @property
    def has_special(self) -> bool:
        return "special" in self.model_fields_set

    @property
    def has_whole_bounds(self) -> bool:
        return all(float(each).is_integer() for each in (self.low, self.high, self.step or 1))

    @property
    def count(self) -> int | None:
        """How many values lie in the range, or None if it is continuous."""
        if not self._stride:
            return None
        return math.floor((self.high - self.low) / self._stride + 1e-9) + 1

    @property
    def size(self) -> float:
        return math.inf if self.count is None else self.count + self.has_special

    def from_unit(self, unit: float) -> float:
        """The value that lies `unit` (0 to 1) of the way along the scale."""
        start, end = self._ends()
        value = self._unwarp(start + unit * (end - start))
        if self._stride:
            return self._nearest(value)
        # Digits finer than a ten-thousandth of the scale only make a setting hard to read.
        nudge = abs(self._unwarp(self._warp(value) + (end - start) * 1e-4) - value)
        digits = -math.floor(math.log10(nudge)) if nudge else 17
        return float(min(max(round(value, digits), self.low), self.high))

    def exactly_at(self, unit: float) -> float:
        """`from_unit` for a continuous range, with every digit."""
        if unit in (0, 1):
            return float(self.high if unit else self.low)
        start, end = self._ends()
        return float(min(max(self._unwarp(start + unit * (end - start)), self.low), self.high))

    def at_step(self, index: int) -> float:
        """A discrete range's value, counting from 0."""
        return self._nearest(self.low + index * self._stride)

    def step_of(self, value: float) -> int:
        return round((value - self.low) / self._stride)

    def to_unit(self, value: float) -> float:
        start, end = self._ends()
        return min(max((self._warp(value) - start) / (end - start), 0.0), 1.0)

    def is_special(self, value: Any) -> bool:
        return self.has_special and canonical(value) == canonical(self.special)

    def holds(self, value: Any) -> bool:
        return self.is_special(value) or self._spans(value)

    def yields(self, value: Any) -> bool:
        """Whether it `holds` the value, which must not lie between two steps."""
        if not (self._stride and self._spans(value)):
            return self.holds(value)
        return math.isclose(value, self._nearest(value), rel_tol=1e-11, abs_tol=self._stride * 1e-6)

    def every_value(self) -> Iterator[Any]:
        """All values of a discrete range, one at a time."""
        yield from self._specials()
        yield from map(self.at_step, range(self.count or 0))

    @property
    def guessed(self) -> float | None:
        """The range's value that is nearest to `guess`."""
        return None if self.guess is None else self._nearest(self.guess)

    def up_to(self, high: float) -> Self:
        """The range with a lower end, and a guess that lies within it."""
        guess = {} if self.guess is None else {"guess": min(self.guess, high)}
        return self.model_copy(update={"high": high, **guess})

    @property
    def states_its_grid(self) -> bool:
        few = self.scale == "linear" and (self.count or math.inf) <= _FEW_WHOLE_NUMBERS
        return bool(self.points or self.step or few)

    def grid(self) -> list[Any]:
        if self.states_its_grid and not self.points:
            if (self.count or 0) > MAX_GRID:
                raise InputError(f"a grid may have {MAX_GRID:,} cells at most. Use a larger step.")
            return list(self.every_value())
        last = (self.points or DEFAULT_POINTS) - 1
        start, end = self._warp(self.low), self._warp(self.high)
        spaced = (self._unwarp(start + (end - start) * index / last) for index in range(last + 1))
        return self._specials() + list(dict.fromkeys(map(self._nearest, spaced)))

    def examples(self) -> list[Any]:
        """The extremes, on which a bad range would show."""
        return [self._nearest(self.low), self._nearest(self.high), *self._specials()]

    @property
    def _stride(self) -> float:
        return self.step or (1 if self.type == "int" else 0)

    def _specials(self) -> list[Any]:
        return [self.special] if self.has_special else []

    def _spans(self, value: Any) -> bool:
        return is_number(value) and self.low <= value <= self.high

    def _nearest(self, value: float) -> float:
        if (count := self.count) is not None:
            index = min(max(self.step_of(value), 0), count - 1)
            value = self.low + index * self._stride
        if self.type == "int":
            return round(value)
        # Rounding error must not turn 0.3 into 0.30000000000000004, nor 0 into 5e-17.
        is_zero = self.scale != "log" and abs(value) < 1e-12 * (self.high - self.low)
        return 0.0 if is_zero else float(min(max(float(f"{value:.12g}"), self.low), self.high))

    def _ends(self) -> tuple[float, float]:
        # Half a step beyond each end gives the end values their fair share.
        top = self.low + (self.count - 1) * self._stride if self.count else self.high
        return self._warp(self.low - self._stride / 2), self._warp(top + self._stride / 2)

    def _warp(self, value: float) -> float:
        if self.scale == "linear":
            return value
        return math.log(value) if self.scale == "log" else -math.log1p(-value)

    def _unwarp(self, warped: float) -> float:
        if self.scale == "linear":
            return warped
        return math.exp(warped) if self.scale == "log" else -math.expm1(-warped)


def _form(given: Any) -> str | None:
    if isinstance(given, list | tuple | Choices):
        return "<choices>"
    if isinstance(given, dict):
        return "<choices>" if "values" in given else "<range>"
    return "<range>" if isinstance(given, Range) else None


Dimension = Annotated[
    Annotated[Range, Tag("<range>")] | Annotated[Choices, Tag("<choices>")],
    Discriminator(
        _form,
        custom_error_type="dimension",
        custom_error_message=(
            "write a list of choices, such as [16, 32], or a range, such as {low: 0, high: 0.5}. "
            "A fixed value goes under `model`"
        ),
    ),
]
