"""A search space: dimensions, and the conditions and rules between them."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from hpsearch.spec.dimensions import MAX_GRID, Choices, Range, canonical, exact
from hpsearch.spec.rules.rule import Clause, Rule
from hpsearch.spec.rules.rules import Alias, Rules
from hpsearch.spec.rules.solver import QUICK, THOROUGH, OutOfWorkError, Solver
from hpsearch.utils.errors import InputError, did_you_mean

Params = dict[str, Any]

_WORK_FOR_A_GRID = 10 * THOROUGH


def _options(wanted: Any) -> list[Any]:
    """What a condition accepts. A list is several options, or itself one value (layer sizes)."""
    return [wanted, *wanted] if isinstance(wanted, list) else [wanted]


class Space:
    """`fixed` holds the settings outside the space, which conditions and rules may refer to.

    `type_sensitive` names the parameters to which 1 and 1.0 may mean different things.
    """

    def __init__(
        self,
        dimensions: Mapping[str, Range | Choices],
        fixed: Params,
        type_sensitive: Collection[str] = (),
        require: Sequence[str] | None = None,
        aliases: Mapping[str, Alias] | None = None,
    ) -> None:
        self._exact = {name for name in type_sensitive if isinstance(dimensions.get(name), Choices)}
        self._fixed = {name: value for name, value in fixed.items() if name not in dimensions}
        self.dimensions = dict(dimensions)
        for name, dimension in dimensions.items():
            for parent, wanted in dimension.when.items():
                self._check_condition(parent, wanted, key=f"space.{name}.when.{parent}")
        parents = {name: each.when for name, each in dimensions.items()}
        try:
            order = TopologicalSorter(parents).static_order()
            self._parents_first = [name for name in order if name in dimensions]
        except CycleError as error:
            circle = error.args[1]
            message = f"the conditions go in a circle ({' -> '.join(circle)}). Remove one."
            raise InputError(message, f"space.{circle[0]}.when") from None
        self.rules = Rules(require or (), self.dimensions, self._fixed, aliases or {})
        self._solver = self._solver_of(self.rules.clauses)
        self._allowed = self._check_rules() if self.rules else {}

    def _solver_of(self, clauses: Sequence[Clause]) -> Solver:
        dimensions = {name: self.dimensions[name] for name in self._parents_first}
        return Solver(self.rules, clauses, dimensions, self.is_active)

    def _check_rules(self) -> Params:
        """Values that meet the rules, unless these are at fault."""
        rules, none = self.rules, "no setting was found that meets"
        most = THOROUGH // (rules.terms + len(self.dimensions))
        rules.check_types(islice(self._examples(self._solver.names), most))
        with suppress(OutOfWorkError):
            if (found := self._solver.thoroughly({}, {})) is not None:
                return found
            none = "no setting in the space meets"
        broken = rules.all if len(rules.all) == 1 else filter(self._is_never_met, rules.all)
        culprit = next(iter(broken), None)
        raise InputError(
            f"{none} {culprit or 'all the rules at once'}. Loosen `require`, or widen `space`.",
            rules.key(culprit) if culprit else "require",
        )

    def _is_never_met(self, rule: Rule) -> bool:
        with suppress(OutOfWorkError):
            return next(self._solver_of(rule.clauses).solutions({}, {}, 0, QUICK), None) is None
        return False

    def _check_condition(self, parent: str, wanted: Any, key: str) -> None:
        if parent in self._fixed:
            return
        if parent not in self.dimensions:
            hint = did_you_mean(parent, [*self.dimensions, *self._fixed])
            raise InputError(f"there is no such parameter. {hint}", key)
        dimension = self.dimensions[parent]
        if not isinstance(dimension, Choices):
            raise InputError(f"a condition needs '{parent}' to be a list of choices.", key)
        if dimension.holds(wanted):
            return
        for option in wanted if isinstance(wanted, list) else [wanted]:
            if not dimension.holds(option):
                hint = did_you_mean(str(option), map(str, dimension.values))
                raise InputError(f"'{parent}' is never {canonical(option)}. {hint}", key)

    def family_of(self, params: Params) -> str | None:
        """Whose settings these are, in a space of several model families."""
        return None

    def allows(self, params: Params) -> bool:
        """Whether a trial's settings, without its inactive parameters, meet the rules."""
        return not self.rules or self.rules.allow(params)

    def mended(self, values: Params, seed: int, stays_close: bool = True) -> Params | None:
        """Settings that meet the rules, if some are found quickly.

        `values` has one for each dimension, active or not. Those that the rules concern are moved
        a little or, unless it `stays_close`, drawn again.
        """
        if self.allows(settled := self.settle(values)):
            return settled
        with suppress(OutOfWorkError):
            solver = self._solver
            if found := solver.quickly(values, {}, seed) if stays_close else solver.at_random(seed):
                return self.settle(values | found)
        return None

    def completed(self, wanted: Params, values: Params, on_grid: bool = False) -> Params | None:
        """Settings that have the `wanted` values and meet the rules. The rest are near `values`."""
        if self.allows(settled := self.settle(values | wanted)):
            return settled
        only = (self._grids() if on_grid else {}) | self._keeping_active(wanted)
        only |= {name: [each] for name, each in wanted.items()}
        with suppress(OutOfWorkError):
            if found := self._solver.thoroughly(values | wanted, only):
                return self.settle(values | wanted | found)
        return None

    def can_have(self, wanted: Params) -> bool:
        """Whether some settings with these values meet the rules."""
        named = {name: each for name, each in wanted.items() if name in self._solver.names}
        if not named:
            return True
        enabling = {parent: each[0] for parent, each in self._keeping_active(named).items()}
        return self.completed(named, self._usual() | self._allowed | enabling) is not None

    def _keeping_active(self, names: Iterable[str]) -> dict[str, list[Any]]:
        """For each parent of these parameters, its choices that meet their conditions."""
        found: dict[str, list[Any]] = {}
        for name in names:
            for parent, wanted in self.dimensions[name].when.items():
                if parent in self.dimensions:
                    values = found.get(parent, self.dimensions[parent].examples())
                    found[parent] = [v for v in values if self.meets(parent, v, wanted)] or values
        return found

    def is_active(self, name: str, params: Params) -> bool:
        settings = self._fixed | params
        return all(
            parent in settings and self.meets(parent, settings[parent], wanted)
            for parent, wanted in self.dimensions[name].when.items()
        )

    def meets(self, parent: str, value: Any, wanted: Any) -> bool:
        """Whether a parent's value is one that a condition wants."""
        options = (self.as_listed({parent: each}) for each in _options(wanted))
        return self.key({parent: value}) in map(self.key, options)

    def key(self, params: Params) -> str:
        """Text that is equal for settings that make the same trial."""
        return canonical(
            {name: exact(each) if name in self._exact else each for name, each in params.items()}
        )

    def as_listed(self, params: Params) -> Params:
        """The settings with 1.0 for 1, where the choices have only that."""
        listed = dict(params)
        for name in self._exact & params.keys():
            choices = self.dimensions[name]
            if isinstance(choices, Choices) and (at := choices.position(params[name])) is not None:
                listed[name] = choices.values[at]
        return listed

    @property
    def size(self) -> float:
        """How many settings it holds at most. Conditions and rules make them fewer."""
        return math.prod(dimension.size for dimension in self.dimensions.values())

    def holds(self, params: Params, start: Iterable[Params] = ()) -> bool:
        """Whether a search could try these settings. `start` may name values between steps."""
        active = {
            name: each for name, each in self.dimensions.items() if self.is_active(name, params)
        }
        if active.keys() != params.keys() or self.key(params) != self.key(self.as_listed(params)):
            return False
        if not self.allows(params):
            return False
        odd = {name: each for name, each in params.items() if not active[name].yields(each)}
        return not odd or any(
            all(name in wanted and wanted[name] == odd[name] for name in odd) for wanted in start
        )

    def settle(self, values: Params) -> Params:
        """Keep those of `values`, one for each dimension, whose conditions hold."""
        return next(self._combinations(lambda name: [values[name]], {}))

    def cells(self, values_of: Callable[[str], Iterable[Any]], seed: int = 0) -> Iterator[Params]:
        """Each combination of values that meets the rules, with inactive parameters left out.

        The rules' own parameters take any of their values, for as long as the solver finds more.
        """
        with suppress(OutOfWorkError):
            for found in self._solver.solutions({}, {}, seed, THOROUGH):
                yield from self._combinations(values_of, found)
            return
        yield from self._combinations(values_of, self._allowed)

    def _combinations(
        self, values_of: Callable[[str], Iterable[Any]], given: Params
    ) -> Iterator[Params]:
        def extend(chosen: Params, names: list[str]) -> Iterator[Params]:
            if not names:
                yield {name: chosen[name] for name in self.dimensions if name in chosen}
            elif self.is_active(names[0], chosen):
                for value in [given[names[0]]] if names[0] in given else values_of(names[0]):
                    yield from extend(chosen | {names[0]: value}, names[1:])
            else:
                yield from extend(chosen, names[1:])

        return extend({}, self._parents_first)

    def grid(self) -> list[Params]:
        values = self._grids()
        solutions = self._solver.solutions({}, values, 0, _WORK_FOR_A_GRID)
        allowed = (
            cell for each in solutions for cell in self._combinations(values.__getitem__, each)
        )
        try:
            cells = list(islice(allowed, MAX_GRID + 1))
        except OutOfWorkError:
            message = "the grid is too large to find its cells that meet the rules."
            raise InputError(f"{message} Use fewer values, or another sampler.", "space") from None
        if not cells:
            message = "no cell of the grid meets the rules. Set `step`, or use another sampler."
            raise InputError(message, "require")
        if len(cells) > MAX_GRID:
            message = f"the grid has over {MAX_GRID:,} cells. Use fewer values, or `sampler: auto`."
            raise InputError(message, "space")
        return cells

    def _grids(self) -> dict[str, list[Any]]:
        return {name: dimension.grid() for name, dimension in self.dimensions.items()}

    def examples(self) -> Iterator[Params]:
        """Every choice and every end of a range, each under settings that make it active.

        They may break the rules.
        """
        return self._examples(self.dimensions)

    def allowed_examples(self) -> Iterator[Params]:
        """The examples, each moved as far as the rules demand."""
        usual = self._usual()
        mended = (self.mended(usual | each, 0) for each in self.examples())
        return (each for each in mended if each is not None)

    def guesses(self) -> Params:
        """The guessed values that one trial can have, and the choices that make them active."""
        usual = self._usual()
        wanted: Params = {}
        for name, dimension in self.dimensions.items():
            if isinstance(dimension, Range) and dimension.guess is not None:
                more = wanted | self._enabling(name) | {name: dimension.guessed}
                wanted = more if more.keys() <= self.settle(usual | more).keys() else wanted
        if self.can_have(wanted):
            return wanted
        settings = self.mended(usual | self._allowed | wanted, 0) or {}
        return {name: settings[name] for name in wanted if name in settings}

    def _examples(self, names: Iterable[str]) -> Iterator[Params]:
        yield self.settle(usual := self._usual())
        for name in names:
            enabling = self._enabling(name)
            for value in self.dimensions[name].examples():
                yield self.settle(usual | enabling | {name: value})

    def _usual(self) -> Params:
        return {name: dimension.examples()[0] for name, dimension in self.dimensions.items()}

    def _enabling(self, name: str) -> Params:
        values: Params = {}
        for parent, wanted in self.dimensions[name].when.items():
            if parent in self.dimensions:
                values |= self._enabling(parent)
                option = next(filter(self.dimensions[parent].holds, _options(wanted)))
                values |= self.as_listed({parent: option})
        return values

    def check_start(self, start: Iterable[Params]) -> None:
        for index, params in enumerate(start):
            for name, value in params.items():
                key = f"search.start.{index}.{name}"
                if name not in self.dimensions:
                    hint = did_you_mean(name, self.dimensions)
                    raise InputError(f"this parameter is not in the space. {hint}", key)
                if not self.dimensions[name].holds(value):
                    message = f"{canonical(value)} is outside the space. Widen `space.{name}`."
                    raise InputError(message, key)
            if not self.can_have(params):
                message = "these settings break `require`. Change them, or loosen the rules."
                raise InputError(message, f"search.start.{index}")


def with_types(
    dimensions: Mapping[str, Range | Choices], type_of: Callable[[str], str | None]
) -> dict[str, Range | Choices]:
    """Say of each range whether it holds integers: by `type_of(name)`, or else by its bounds."""
    typed = dict(dimensions)
    for name, each in dimensions.items():
        if isinstance(each, Range) and each.type is None:
            written_whole = all(isinstance(n, int) for n in (each.low, each.high, each.step or 1))
            is_share = (each.low, each.high, each.step) == (0, 1, None)
            kind = type_of(name) or ("int" if written_whole and not is_share else "float")
            if kind == "int" and not each.has_whole_bounds:
                message = "this parameter is a whole number, so low, high and step must be too."
                raise InputError(message, f"space.{name}")
            typed[name] = each.model_copy(update={"type": kind})
    return typed


def type_warnings(
    written: Mapping[str, Range | Choices],
    typed: Mapping[str, Range | Choices],
    shares: Collection[str] = (),
) -> list[str]:
    """Say how each range was read whose bounds suit both whole and real numbers.

    `shares` names the parameters that take no real number above 1.
    """
    warnings = []
    for name, each in written.items():
        if not isinstance(each, Range) or each.type or each.step or not each.has_whole_bounds:
            continue
        span = f"from {each.low:g} to {each.high:g}"
        if getattr(typed[name], "type", None) == "int":
            is_a_count = name in shares and each.high > 1
            other = "" if is_a_count else "`type: float` for those between, or "
            warnings.append(
                f"space.{name} takes only whole numbers {span}. Add {other}`type: int` to confirm."
            )
        elif (each.low, each.high) != (0, 1) and int in (type(each.low), type(each.high)):
            warnings.append(
                f"space.{name} takes any real number {span}. Add `type: int` for whole numbers "
                "only, or `type: float` to confirm."
            )
    return warnings
