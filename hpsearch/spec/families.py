"""Several model families in one study, as one conditional space.

A study file keys `model`, `space` and `require` by family. Inside, a parameter's name has its
family in front, as in `network.dropout`, and a trial has the parameter `family` beside its own.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import Trial
from hpsearch.utils.errors import InputError, did_you_mean

FAMILY = "family"
Dimensions = dict[str, Range | Choices]


def is_class(name: str) -> bool:
    return "." in name or ":" in name


def family_name(written: str) -> str:
    return written if is_class(written) else written.strip().lower()


def prefixed(family: str, values: Mapping[str, Any]) -> Params:
    return {f"{family}.{name}": each for name, each in values.items()}


def flattened(sections: Mapping[str, Any]) -> Params:
    """Each family's values in one mapping."""
    flat: Params = {}
    for family, values in sections.items():
        if not isinstance(values, dict):
            raise InputError("write keys and values here, as in {key: value}.", family)
        if dotted := next((name for name in values if "." in str(name)), None):
            raise InputError("there is no such parameter.", f"{family}.{dotted}")
        flat |= prefixed(family, values)
    return flat


def own(family: str, values: Mapping[str, Any]) -> Params:
    """The family's values, by its own names. Only a class path has dots in it."""
    parts = ((name.rpartition("."), each) for name, each in values.items())
    return {name: each for (owner, _, name), each in parts if owner == family}


def qualified(family: str | None, params: Params) -> Params:
    """A family's settings as a trial has them. Without a family, they are as they were."""
    return params if family is None else {FAMILY: family} | prefixed(family, params)


def own_trials(family: str | None, trials: Iterable[Trial]) -> list[Trial]:
    """The family's trials, as a study of it alone would have them."""
    if family is None:
        return list(trials)
    theirs = (trial for trial in trials if trial.params.get(FAMILY) == family)
    return [replace(trial, params=own(family, trial.params)) for trial in theirs]


def own_starts(family: str, start: Iterable[Params]) -> list[Params]:
    return [own(family, each) for each in start if each.get(FAMILY) == family]


def own_rules(family: str, rules: Iterable[str] | None) -> list[str] | None:
    mark = f"{family}: "
    return [each.removeprefix(mark) for each in rules or () if each.startswith(mark)] or None


def conditional(family: str, dimensions: Mapping[str, Range | Choices]) -> Dimensions:
    """A family's dimensions, active only in its own trials."""
    return {
        name: each.model_copy(update={"when": qualified(family, each.when)})
        for name, each in prefixed(family, dimensions).items()
    }


def joined_dimensions(spaces: Mapping[str, Mapping[str, Range | Choices]]) -> Dimensions:
    """`family` chooses among the families that have a space, even an empty one."""
    joined: Dimensions = {FAMILY: Choices(values=list(spaces))}
    for family, dimensions in spaces.items():
        joined |= conditional(family, dimensions)
    return joined


def split_dimensions(joined: Mapping[str, Range | Choices] | None) -> dict[str, Dimensions]:
    return {
        family: {
            name: each.model_copy(update={"when": own(family, each.when)})
            for name, each in own(family, joined or {}).items()
        }
        for family in (joined[FAMILY].examples() if joined else ())
    }


def by_family(given: Any, families: Sequence[str], example: str) -> Params:
    """A section's entries by family. `--set` makes sections of the parts of a class path."""
    found: Params = {}
    if not isinstance(given, dict):
        raise InputError(_keyed_advice(families, example))
    waiting = [(str(key), each) for key, each in given.items()]
    for key, each in waiting:
        if (name := family_name(key)) in families:
            both = isinstance(each, dict) and isinstance(found.get(name), dict)
            found[name] = found[name] | each if both else each
        elif isinstance(each, dict) and any(f.startswith(f"{key}.") for f in families):
            waiting += [(f"{key}.{part}", value) for part, value in each.items()]
        elif (owner := key.rpartition("."))[0] in families:
            waiting.append((owner[0], {owner[2]: each}))
        else:
            hint = did_you_mean(key, families)
            raise InputError(f"{_keyed_advice(families, example)} {hint}", key)
    return {name: each for name, each in found.items() if each is not None}


def _keyed_advice(families: Sequence[str], example: str) -> str:
    return f"with several families this is keyed by family, as in {{{families[0]}: {example}}}."


def qualified_start(start: Params, families: Sequence[str], key: str) -> Params:
    """An entry of `search.start`, which names its family. Its other names need not."""
    if (family := start.get(FAMILY)) not in families:
        message = f"say whose settings these are, as in {{family: {families[0]}, ...}}."
        raise InputError(f"{message} {did_you_mean(str(family), families)}", key)
    named = {n.removeprefix(f"{family}."): each for n, each in start.items() if n != FAMILY}
    if foreign := next((name for name in named if "." in name), None):
        raise InputError(f"this is no parameter of {family}.", f"{key}.{foreign}")
    return qualified(family, named)


class FamilySpace(Space):
    """The families' spaces side by side. Each keeps its own rules."""

    def __init__(self, parts: Mapping[str, Space]) -> None:
        fixed = flattened({name: part._fixed for name, part in parts.items()})
        sensitive = flattened({name: dict.fromkeys(part._exact) for name, part in parts.items()})
        dimensions = joined_dimensions({name: part.dimensions for name, part in parts.items()})
        super().__init__(dimensions, fixed, sensitive)
        self.parts = dict(parts)

    def family_of(self, params: Params) -> str | None:
        return family if (family := params.get(FAMILY)) in list(self.parts) else None

    def allows(self, params: Params) -> bool:
        family = self.family_of(params)
        return family is not None and self.parts[family].allows(own(family, params))

    def can_have(self, wanted: Params) -> bool:
        family = self.family_of(wanted)
        return family is not None and self.parts[family].can_have(own(family, wanted))

    def completed(self, wanted: Params, values: Params, on_grid: bool = False) -> Params | None:
        family = (values | wanted)[FAMILY]
        found = self.parts[family].completed(own(family, wanted), own(family, values), on_grid)
        return None if found is None else qualified(family, found)

    @property
    def size(self) -> float:
        return sum(part.size for part in self.parts.values())

    def grid(self) -> list[Params]:
        return [qualified(name, cell) for name, part in self.parts.items() for cell in part.grid()]

    def guesses(self) -> Params:
        """None for the whole, since each family's sampler tries its own."""
        return {}
