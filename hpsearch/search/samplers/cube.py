"""The space as samplers see it: each range runs from 0 to 1, and each list is a position in it.

So every scale suits every sampler, and history stays usable when the space is edited.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy.random import RandomState

from hpsearch.search.job import derive_seed
from hpsearch.spec.dimensions import Choices
from hpsearch.spec.space import Params, Space

Axes = Sequence[int | None]
"""Each axis's number of choices, or None if it runs from 0 to 1."""
Point = list[float]


def random_point(axes: Axes, rng: RandomState) -> Point:
    return [rng.rand() if size is None else int(rng.rand(size).argmax()) for size in axes]


class UnitCube:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed = space, seed
        self._axes = dict(_axes(space))
        self.names = [name for name, size in self._axes.items() if size != 1]
        self.axes: Axes = [self._axes[name] for name in self.names]
        self._rng = RandomState()  # Seeded for each draw, which is far quicker than making one.

    def draw(self, seed: int, method: Callable[[RandomState], Point] | None = None) -> Params:
        """A value for every dimension, active or not. Without a `method`, it is at random."""
        self._rng.seed(seed)
        return self.values((method or self._at_random)(self._rng))

    def values(self, drawn: Point) -> Params:
        """The value of every dimension at a point."""
        point, values = dict(zip(self.names, drawn, strict=True)), {}
        for name, dimension in self._space.dimensions.items():
            if isinstance(dimension, Choices):
                values[name] = dimension.values[int(point.get(name, 0))]
            elif point.get(switch_of(name)):
                values[name] = dimension.special
            else:
                values[name] = dimension.from_unit(point[name])
        return values

    def point(self, params: Params, number: int) -> Point | None:
        """Where a trial lies on the free axes, or None if the space no longer holds it."""
        # An axis that had no effect on the trial might as well have had any value.
        rng = random.Random(derive_seed(self._seed, "unused", number))
        point: dict[str, Any] = {
            name: rng.random() if size is None else rng.randrange(size)
            for name, size in self._axes.items()
        }
        for name, dimension in self._space.dimensions.items():
            if name not in params:
                continue
            if not dimension.holds(value := params[name]):
                return None
            if isinstance(dimension, Choices):
                point[name] = dimension.position(value)
                continue
            if dimension.has_special:
                point[switch_of(name)] = dimension.is_special(value)
            if not dimension.is_special(value):
                point[name] = dimension.to_unit(value)
        return [point[name] for name in self.names]

    def _at_random(self, rng: RandomState) -> Point:
        point = random_point(self.axes, rng)
        for at, name in enumerate(self.names):
            if weights := getattr(self._space.dimensions.get(name), "weights", None):
                point[at] = rng.choice(len(weights), p=[each / sum(weights) for each in weights])
        return point


def switch_of(name: str) -> str:
    """The name of the axis that says whether a range takes its `or` value."""
    return f"{name} (or)"


def _axes(space: Space) -> Iterator[tuple[str, int | None]]:
    for name, dimension in space.dimensions.items():
        if isinstance(dimension, Choices):
            yield name, len(dimension.values)
            continue
        yield name, None
        if dimension.has_special:
            yield switch_of(name), 2
