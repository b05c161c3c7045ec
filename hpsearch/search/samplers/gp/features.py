"""Points of the unit cube as a Gaussian process takes them: a row of numbers for each."""

from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState

from hpsearch.search.samplers.cube import UnitCube, switch_of
from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.space import Space

_MOST_STEPS = 200
"""A range with more values than this counts as continuous."""
_ONE_HOT = 0.5
"""Two categories lie as far apart as 0.7 of a range."""
_DEGREE_WEIGHTS = 1.0, 1.0, 0.4, 0.25, 0.15, 0.1
"""A parameter's own effect is mostly a slope or a bowl."""


class Features:
    """Settings that make the same trial get the same row.

    Whole numbers are rounded, and an inactive axis is put at its middle. A list of numbers is
    ordered, like a range, and any other list is one-hot encoded.
    """

    def __init__(self, space: Space, cube: UnitCube) -> None:
        self._space, self._names = space, cube.names
        self.sizes = np.array([size or 0 for size in cube.axes], dtype=int)
        dimensions = [space.dimensions.get(name) for name in cube.names]
        self._steps = {at: s for at, each in enumerate(dimensions) if len(s := _steps(each))}
        self._ranks = {at: r for at, each in enumerate(dimensions) if len(r := _ranks(each))}
        self.categories = [int(at) for at in np.flatnonzero(self.sizes) if at not in self._ranks]
        self.ordered = [at for at in range(len(self.sizes)) if at not in self.categories]
        sizes = self.sizes[self.categories]
        self.axis_of = np.append(self.ordered, np.repeat(self.categories, sizes)).astype(int)
        """The axis that each column stands for. Those of the ordered axes come first."""
        repeated = np.tile(self.ordered, len(_DEGREE_WEIGHTS) - 1)
        self.axis_of_term = np.append(repeated, self.axis_of).astype(int)
        self._conditions = [
            (cube.names.index(axis), *each)
            for name in space.dimensions
            for axis in (name, switch_of(name))
            if axis in cube.names
            for each in self._conditions_of(name, axis == name)
        ]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        places, active = points.astype(float), self.active(points)
        for at, steps in self._steps.items():
            places[:, at] = steps[np.searchsorted((steps[1:] + steps[:-1]) / 2, points[:, at])]
        for at, ranks in self._ranks.items():
            places[:, at] = ranks[points[:, at].astype(int)]
        columns = [((places - 0.5) * active)[:, self.ordered]]
        for at in self.categories:
            chosen = points[:, at, None] == np.arange(self.sizes[at])
            columns.append(_ONE_HOT * (chosen & active[:, at, None]))
        return np.hstack(columns)

    def polynomials(self, rows: np.ndarray) -> np.ndarray:
        """Chebyshev's polynomials of each ordered column, and then the one-hot columns."""
        x, count = 2 * rows, len(self.ordered)
        terms = [x[:, :count], 2 * x[:, :count] ** 2 - 1]
        while len(terms) < len(_DEGREE_WEIGHTS):
            terms.append(2 * terms[0] * terms[-1] - terms[-2])
        return np.hstack([*map(np.multiply, _DEGREE_WEIGHTS, terms), x[:, count:]])

    def active(self, points: np.ndarray) -> np.ndarray:
        """For each point, the axes that have an effect on it."""
        active = np.ones(points.shape, bool)
        for at, parent, enables in self._conditions:
            active[:, at] &= enables[points[:, parent].astype(int)]
        return active

    def at_random(self, rng: RandomState, count: int, margin: float = 0.0) -> np.ndarray:
        """Points that keep a `margin` from both ends of each range."""
        shares = rng.rand(count, len(self.sizes))
        return np.where(
            self.sizes, np.floor(shares * self.sizes), margin + (1 - 2 * margin) * shares
        )

    def _conditions_of(self, name: str, in_range: bool) -> Iterator[tuple[int, np.ndarray]]:
        """Each axis that a dimension depends on, with the choices there that make it active."""
        space, names = self._space, self._names
        if in_range and switch_of(name) in names:
            yield names.index(switch_of(name)), np.array([True, False])
        for parent, wanted in space.dimensions[name].when.items():
            if isinstance(choices := space.dimensions.get(parent), Choices):
                yield from self._conditions_of(parent, False)
                if parent in names:
                    meets = [space.meets(parent, each, wanted) for each in choices.values]
                    yield names.index(parent), np.array(meets)


def _steps(dimension: Range | Choices | None) -> np.ndarray:
    """Where a discrete range's values lie, from 0 to 1."""
    if not isinstance(dimension, Range) or (dimension.count or np.inf) > _MOST_STEPS:
        return np.empty(0)
    return np.array([dimension.to_unit(dimension.at_step(i)) for i in range(dimension.count or 0)])


def _ranks(dimension: Range | Choices | None) -> np.ndarray:
    """Where each of a list of numbers lies, from 0 to 1."""
    if not isinstance(dimension, Choices) or not all(map(is_number, dimension.values)):
        return np.empty(0)
    return (np.argsort(np.argsort(dimension.values)) + 0.5) / len(dimension.values)
