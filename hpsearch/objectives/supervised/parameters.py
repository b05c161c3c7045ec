"""Checking a study's parameter names and values against the model, before any trial."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from hpsearch.data.columns.schema import Schema
from hpsearch.model.column_settings import MONOTONE, by_names
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.spec.dimensions import Choices, Range, canonical, exact, refuse_repeats
from hpsearch.spec.space import Params, Space, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


@dataclass(frozen=True)
class NumberTypes:
    """The numbers that a parameter takes, by its class's own account."""

    whole: bool
    real: bool
    takes_all: bool = False
    """Whether 1.0 is a share, as in `max_features`, and so differs from the count 1."""
    only_shares: bool = False
    """Whether real numbers end at 1, as in `min_samples_leaf`."""


@dataclass(frozen=True)
class Parameters:
    """A model's parameters, by their defaults."""

    defaults: Params
    open_ended: bool = False
    """The constructor takes any keyword, as LightGBM's does."""
    numbers: Mapping[str, NumberTypes] = field(default_factory=dict)

    def is_type_sensitive(self, name: str) -> bool:
        """Whether 1 and 1.0 may mean different things to a parameter."""
        declared = self.numbers.get(name)
        return declared is None or (declared.whole and declared.real)

    def check_names(self, spec: StudySpec) -> list[str]:
        """Refuse unknown names. Return warnings about those that cannot be checked."""
        warnings = []
        for section, names in (("model", spec.model), ("space", spec.space or {})):
            for name in names:
                if self._is_known(name):
                    continue
                key = f"{section}.{name}"
                if not self.open_ended or get_close_matches(name, self.defaults, cutoff=0.85):
                    raise InputError(f"there is no such parameter. {self._hint(name)}", key)
                warnings.append(f"{key} is passed on to the estimator unchecked.")
        return warnings

    def as_meant(self, spec: StudySpec) -> StudySpec:
        """The study with values such as `yes`, `None` and `1e2` read as their parameters' types."""
        space = spec.space and {name: self._dimension(name, d) for name, d in spec.space.items()}
        search = spec.search.model_copy(update={"start": list(map(self._all, spec.search.start))})
        update = {"model": self._all(spec.model), "space": space, "search": search}
        return spec.model_copy(update=update)

    def typed(self, dimensions: Mapping[str, Range | Choices]) -> dict[str, Range | Choices]:
        return with_types(dimensions, lambda name: self._type_of(name, dimensions[name]))

    def _is_known(self, name: str) -> bool:
        return name.partition("__")[0] in self.defaults

    def _hint(self, name: str) -> str:
        return did_you_mean(name, self.defaults)

    def _type_of(self, name: str, dimension: Range | Choices) -> str | None:
        assert isinstance(dimension, Range)
        if declared := self.numbers.get(name):
            # Where both are taken, a real number is a share, and so at most 1.
            is_count = declared.whole and dimension.has_whole_bounds and dimension.high > 1
            return "int" if is_count or not declared.real else "float"
        if type(default := self.defaults.get(name)) is int and dimension.has_whole_bounds:
            return "int"
        return "float" if isinstance(default, float) else None

    def _dimension(self, name: str, dimension: Range | Choices) -> Range | Choices:
        when = {
            parent: [self._value(parent, each) for each in wanted]
            if isinstance(wanted, list)
            else self._value(parent, wanted)
            for parent, wanted in dimension.when.items()
        }
        update: Params = {"when": when}
        if isinstance(dimension, Choices):
            update["values"] = self._choices(name, dimension.values)
        elif dimension.has_special:
            update["special"] = self._value(name, dimension.special)
        return dimension.model_copy(update=update)

    def _choices(self, name: str, written: list[Any]) -> list[Any]:
        is_sensitive = self.is_type_sensitive(name)
        meant = [self._value(name, each) for each in written]
        if is_sensitive and len(set(map(canonical, written))) < len(written):
            # Whoever lists both 1 and 1.0 means each as it is written.
            meant = [a if isinstance(a, float) else b for a, b in zip(written, meant, strict=True)]
        refuse_repeats(map(exact if is_sensitive else canonical, meant), f"space.{name}")
        return meant

    def _all(self, settings: Params) -> Params:
        return {name: self._value(name, value) for name, value in settings.items()}

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            return self._word(name, value)
        if not (isinstance(value, float) and value.is_integer()):
            return value
        declared = self.numbers.get(name, NumberTypes(whole=False, real=False))
        if value == 1 and declared.takes_all:
            return value
        is_count = declared.whole and (value >= 1 or not declared.real)
        return int(value) if is_count or type(self.defaults.get(name)) is int else value

    def _word(self, name: str, value: str) -> Any:
        default, word = self.defaults.get(name), value.strip().lower()
        if value == "None":
            return None
        if isinstance(default, tuple | list) and re.fullmatch(r"\([\d\s.,]*\)", word):
            raise InputError(f"{name}: YAML has no tuples. Use brackets: [{word[1:-1]}].")
        return _WORDS.get(word, value) if isinstance(default, bool) else value


def with_named_columns(spec: StudySpec, schema: Schema) -> StudySpec:
    """The study in which settings such as monotone constraints have their columns by name."""

    def named(key: str, name: str, value: Any) -> Any:
        try:
            value = by_names(name, value, schema)
        except ValueError as error:
            raise InputError(str(error), f"{key}.{name}") from None
        if name in MONOTONE and isinstance(value, dict) and spec.final == "compact":
            raise InputError(f"a compact model would not keep to {name}. Remove one.", "final")
        return value

    def searched(name: str, each: Range | Choices) -> Range | Choices:
        if isinstance(each, Range):
            return each
        return each.model_copy(update={"values": [named("space", name, v) for v in each.values]})

    start = [{n: named("search.start", n, v) for n, v in e.items()} for e in spec.search.start]
    return spec.model_copy(
        update={
            "model": {name: named("model", name, each) for name, each in spec.model.items()},
            "space": spec.space and {n: searched(n, each) for n, each in spec.space.items()},
            "search": spec.search.model_copy(update={"start": start}),
        }
    )


def check_values(trainer: Trainer, space: Space) -> None:
    """Try every choice and both ends of every range on the model's own checks."""
    for params in _worth_checking(space):
        try:
            trainer.check(params)
        except (ValueError, TypeError) as error:
            keys = {name: f"model.{name}" for name in trainer.fixed}
            keys |= {name: f"space.{name}" for name in params}
            named = (keys[word] for word in re.findall(r"\w+", str(error)) if word in keys)
            raise InputError(str(error), next(named, "model")) from None


def _worth_checking(space: Space) -> Iterator[Params]:
    """The space's examples, and each of them under every solver, which others may not suit."""
    solvers = space.dimensions.get("solver")
    for params in space.allowed_examples():
        yield params
        for solver in solvers.examples() if solvers and "solver" in params else ():
            changed = params | {"solver": solver}
            changed = {n: each for n, each in changed.items() if space.is_active(n, changed)}
            if space.allows(changed):
                yield changed


def number_types(kind: type, settings: Mapping[str, Any]) -> dict[str, NumberTypes]:
    """The types that parameters declare, those of the estimators among `settings` included."""
    parameters = inspect.signature(kind).parameters
    found = {name: _annotated(each.annotation) for name, each in parameters.items()}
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
