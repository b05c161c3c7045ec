"""Finding settings that meet the rules, however few do.

The method is branch and prune: it halves the parameters' values in turn, and drops each part of
the space in which interval arithmetic shows a rule to be broken. Where many rules interlock, as in
a < b < c < d, that meets dead ends, and a min-conflicts walk finds it a better place to begin.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.rules.axes import Axis, Part
from hpsearch.spec.rules.operations import ANY
from hpsearch.spec.rules.rule import Clause
from hpsearch.spec.rules.rules import Rules

QUICK, THOROUGH = 20_000, 400_000
"""Amounts of work, in terms of rules that are worked out. A term takes a few microseconds."""
_RESTARTS, _MOST_AVERAGED = 4, 6
_UPHILL = 0.02
"""How often the walk takes a step that breaks more clauses."""

Values = dict[str, Any]
Only = Mapping[str, Sequence[Any]]
"""The dimensions that may take only some of their values, with those."""
_Box = dict[str, Part]


class OutOfWorkError(Exception):
    """The solver has stopped with parts of the space unexamined."""


class Solver:
    """`dimensions` has parents first, and `is_active` tells whether one's conditions hold.

    A solution has a value for each active dimension that the `clauses` depend on.
    """

    def __init__(
        self,
        rules: Rules,
        clauses: Sequence[Clause],
        dimensions: Mapping[str, Range | Choices],
        is_active: Callable[[str, Values], bool],
    ) -> None:
        self._rules, self._dimensions, self._is_active = rules, dimensions, is_active
        self._ancestors: dict[str, set[str]] = {}
        for name, dimension in dimensions.items():
            self._ancestors[name] = self._with_ancestors(dimension.when.keys() & dimensions.keys())
        self._named = {c: self._with_ancestors(set(rules.dimensions_of(c))) for c in clauses}
        self._groups: list[set[str]] = []
        for named in self._named.values():
            apart = [group for group in self._groups if named.isdisjoint(group)]
            self._groups = [*apart, named.union(*(g for g in self._groups if g not in apart))]
        self.names = [name for name in dimensions if any(name in each for each in self._groups)]
        self._cost = rules.terms + len(self.names)

    def quickly(self, near: Values, only: Only, seed: int) -> Values | None:
        """A solution, or None if there is none. It may raise `OutOfWorkError`."""
        with suppress(OutOfWorkError):
            return next(self.solutions(near, only, seed, QUICK), None)
        return next(self.solutions(self._walk(near, only, seed), only, seed, QUICK), None)

    def at_random(self, seed: int) -> Values | None:
        """A solution near the mean of a few. Alone, one has most shares of a fixed sum at 0."""
        rng, largest = random.Random(seed), max(map(len, self._groups))
        count = rng.randint(1, min(max(largest - 1, 1), _MOST_AVERAGED))
        first, *others = (self.quickly({}, {}, rng.getrandbits(32)) for _ in range(count))
        if not (first and others):
            return first
        near = dict(first)
        for name in first:
            values, dimension = (
                [e[name] for e in (first, *others) if e and name in e],
                self._dimensions[name],
            )
            if isinstance(dimension, Range) and not any(map(dimension.is_special, values)):
                near[name] = dimension.from_unit(dimension.to_unit(fmean(values)))
        return self.quickly(near, {}, seed)

    def thoroughly(self, near: Values, only: Only) -> Values | None:
        for seed in range(_RESTARTS):
            with suppress(OutOfWorkError):
                return self.quickly(near, only, seed)
        return next(self.solutions(near, only, 0, THOROUGH), None)

    def solutions(self, near: Values, only: Only, seed: int, work: int) -> Iterator[Values]:
        """Each solution, roughly the nearest first. Past its `work`, it raises `OutOfWorkError`."""
        axes = self._axes(near, only, rng := random.Random(seed))
        groups = [rng.sample(sorted(group), len(group)) for group in self._groups]
        stack = [({name: axis.whole for name, axis in axes.items()}, list(self._named))]
        while stack:
            if (work := work - self._cost) < 0:
                raise OutOfWorkError
            box, undecided = stack.pop()
            values, unchosen = self._known(box)
            settings = self._rules.settings(values)
            verdicts = {c: c.verdict(settings) for c in (undecided if unchosen else self._named)}
            if False in verdicts.values():
                continue
            if not unchosen:
                yield self._tidied(values, axes)
                continue
            # Groups that share no rule are solved one after another, or dead ends would multiply.
            names = next(filter(None, ([n for n in group if n in unchosen] for group in groups)))
            name = max(names, key=lambda each: axes[each].width(box[each]))
            undecided = [clause for clause, verdict in verdicts.items() if verdict is ANY]
            stack += [(box | {name: p}, undecided) for p in axes[name].divided(box[name])[::-1]]

    def _walk(self, near: Values, only: Only, seed: int) -> Values:
        """Values that break few clauses, found by changing one at a time."""
        axes = self._axes(near, only, rng := random.Random(seed))
        box = {name: axis.one(is_near=True) for name, axis in axes.items()}
        broken = self._broken(self._known(box)[0])
        for _ in range(5 * QUICK // self._cost):
            if not (names := sorted(set().union(*map(self._named.__getitem__, broken)))):
                break
            step = box | {(name := rng.choice(names)): axes[name].one()}
            now = self._broken(self._known(step)[0])
            if len(now) <= len(broken) or rng.random() < _UPHILL:
                box, broken = step, now
        return self._known(box)[0]

    def _axes(self, near: Values, only: Only, rng: random.Random) -> dict[str, Axis]:
        dimensions = self._dimensions
        return {n: Axis(dimensions[n], only.get(n), near.get(n, ANY), rng) for n in self.names}

    def _with_ancestors(self, names: set[str]) -> set[str]:
        return names.union(*map(self._ancestors.__getitem__, names))

    def _known(self, box: _Box) -> tuple[Values, set[str]]:
        """What is known of the dimensions that may be active, and those that can be divided."""
        values: Values = {}
        unchosen: set[str] = set()
        for name, part in box.items():
            if not unchosen.isdisjoint(self._ancestors[name]):
                values[name] = ANY
            elif not self._dimensions[name].when or self._is_active(name, values):
                values[name] = part.value
                unchosen.update([name] * (part.first < part.last))
        return values, unchosen

    def _broken(self, values: Values) -> list[Clause]:
        settings = self._rules.settings(values)
        return [clause for clause in self._named if clause.verdict(settings) is False]

    def _tidied(self, values: Values, axes: Mapping[str, Axis]) -> Values:
        """With 0.3 for 0.2999999999995, which would otherwise pass for a setting of its own."""
        reals = (n for n, each in values.items() if axes[n].is_continuous and type(each) is float)
        rounded = {name: float(f"{values[name]:.10g}") for name in reals}
        tidy = values | {n: each for n, each in rounded.items() if self._dimensions[n].holds(each)}
        return values if tidy == values or self._broken(tidy) else tidy
