"""A parameter's values as the solver sees them: in a row, which it divides."""

import random
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.rules.operations import ANY, between

_CONTINUUM = 2**60
"""How many values stand for a continuous range."""
_NARROW = _CONTINUUM // 1000
"""From this width on, a part of a continuous range is first tried at a number of few digits."""


@dataclass(frozen=True, slots=True)
class Part:
    """A stretch of an axis, and what is known of the values in it."""

    first: int
    last: int
    value: Any


class Axis:
    """The numbers in ascending order, and then any other values.

    It takes the values of `only`, if given. It keeps close to `near`, unless that is `ANY`.
    """

    def __init__(
        self, dimension: Range | Choices, only: Sequence[Any] | None, near: Any, rng: random.Random
    ) -> None:
        self._rng, self._keeps_close = rng, near is not ANY
        self._number_at: Callable[[int], float]
        if only is None and isinstance(dimension, Range):
            self._near = dimension.from_unit(rng.random()) if near is ANY else near
            self._numbers = dimension.count or _CONTINUUM
            self._number_at = dimension.at_step if dimension.count else partial(_exact, dimension)
            self._others = [dimension.special] * dimension.has_special
            self._aim = _position(dimension, self._near)
        else:
            values = dimension.examples() if only is None else only
            self._near = rng.choice(values) if near is ANY else near
            numbers = sorted(filter(is_number, values))
            self._numbers, self._number_at = len(numbers), numbers.__getitem__
            self._others = [each for each in values if not is_number(each)]
            self._aim = bisect_left(numbers, self._near) if is_number(self._near) else 0
        if self._near in self._others:
            self._aim = self._numbers + self._others.index(self._near)
        self.is_continuous = self._numbers == _CONTINUUM
        self.whole = self._part(0, self._numbers + len(self._others) - 1)

    def width(self, part: Part) -> float:
        """A share of the axis, and more for values that are not all numbers and so tell nothing."""
        return (part.last - part.first + 1) / (self.whole.last + 1) + (part.value is ANY)

    def divided(self, part: Part) -> list[Part]:
        """The pieces of a part, in the order to try them."""
        first, last = part.first, part.last
        share = self._rng.uniform(0.3, 0.7)  # Exact halves would favour a few round values.
        cut = min(first + int((last - first) * share), last - 1)
        if first < self._numbers <= last:
            cut = self._numbers - 1
        has_aim = self._keeps_close or first <= self._aim <= last
        is_upwards = self._aim <= cut if has_aim else self._rng.random() < share
        pieces = [self._part(first, cut), self._part(cut + 1, last)][:: 1 if is_upwards else -1]
        if not self.is_continuous or last >= self._numbers or last - first > _NARROW:
            return pieces
        low, high = self._at(first), self._at(last)
        chosen = Part(first, first, _plainest(low, high, self._near))
        return [chosen] if low == high else [chosen, *pieces]

    def one(self, is_near: bool = False) -> Part:
        """One value: a random one, or the one that `is_near`."""
        index = min(self._aim, self.whole.last)
        index = index if is_near else self._rng.randint(0, self.whole.last)
        return self._part(index, index)

    def _at(self, index: int) -> Any:
        is_a_number = index < self._numbers
        return self._number_at(index) if is_a_number else self._others[index - self._numbers]

    def _part(self, first: int, last: int) -> Part:
        if first == last:
            return Part(first, last, self._at(first))
        is_numeric = last < self._numbers
        return Part(first, last, between(map(self._at, (first, last))) if is_numeric else ANY)


def _exact(dimension: Range, index: int) -> float:
    return dimension.exactly_at(index / (_CONTINUUM - 1))


def _position(dimension: Range, value: Any) -> int:
    if dimension.is_special(value):
        return 0
    if dimension.count:
        return min(dimension.step_of(value), dimension.count - 1)
    return min(int(dimension.to_unit(value) * _CONTINUUM), _CONTINUUM - 1)


def _plainest(low: float, high: float, near: Any) -> float:
    """`near` if it lies within the bounds, or else a number there with the fewest digits."""
    middle = low + (high - low) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    wanted = [float(near)] if is_number(near) else []
    return next(each for each in (*wanted, 0.0, *rounded) if low <= each <= high)
