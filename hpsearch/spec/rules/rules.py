"""A study's rules, bound to its parameters and its fixed settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from hpsearch.spec.dimensions import Choices, Range, show_setting
from hpsearch.spec.rules.operations import Interval, Unknown, between
from hpsearch.spec.rules.rule import Clause, Rule
from hpsearch.utils.errors import InputError, did_you_mean

MAX_RULES, MAX_TERMS = 100, 2000
_TOO_MANY_TERMS = f"the rules may have {MAX_TERMS:,} terms in all, with the items of any lists."
_CHARACTERS_A_TERM = 64


@dataclass(frozen=True)
class Alias:
    """The parameter that a dimension stands for, where rules know it by another name or value."""

    name: str
    meaning: Callable[[Any], Any] | None = None
    """From the dimension's value to the parameter's. It must keep numbers in their order."""

    def meant(self, value: Any) -> Any:
        if self.meaning is None or isinstance(value, Unknown):
            return value
        if isinstance(value, Interval):
            return between(map(self.meaning, (value.low, value.high)))
        return self.meaning(value)


class Rules:
    def __init__(
        self,
        texts: Sequence[str],
        dimensions: Mapping[str, Range | Choices],
        fixed: Mapping[str, Any],
        aliases: Mapping[str, Alias],
    ) -> None:
        aliases = {name: aliases.get(name, Alias(name)) for name in dimensions}
        if len(texts) > MAX_RULES:
            raise InputError(f"a study may have {MAX_RULES} rules at most.", "require")
        searched: dict[str, list[Any]] = {}
        for name, alias in aliases.items():
            searched.setdefault(alias.name, []).extend(dimensions[name].examples())
        size = cache(lambda name: max(map(_size, searched.get(name) or [_listed(fixed[name])])))
        self.all: list[Rule] = []
        self.terms = 0
        """The cost of working them all out."""
        for text in texts:
            try:
                rule = Rule(text, [*searched, *fixed])
                self.terms += sum(each.terms for each in rule.clauses) + sum(map(size, rule.names))
                if self.terms > MAX_TERMS:
                    raise InputError(_TOO_MANY_TERMS)
                _check_texts(rule, searched)
            except InputError as error:
                raise InputError(str(error), f"require.{len(self.all)}") from None
            self.all.append(rule)
        self.clauses = [clause for rule in self.all for clause in rule.clauses]
        named = {name for rule in self.all for name in rule.names}
        self._fixed = {name: _listed(fixed[name]) for name in named - searched.keys()}
        self._aliases = {name: each for name, each in aliases.items() if each.name in named}

    def __bool__(self) -> bool:
        return bool(self.all)

    def key(self, rule: Rule) -> str:
        return f"require.{self.all.index(rule)}"

    def dimensions_of(self, clause: Clause) -> list[str]:
        return [name for name, alias in self._aliases.items() if alias.name in clause.names]

    def settings(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """What the rules see of a trial."""
        given = ((alias, params[name]) for name, alias in self._aliases.items() if name in params)
        return self._fixed | {alias.name: alias.meant(value) for alias, value in given}

    def allow(self, params: Mapping[str, Any]) -> bool:
        settings = self.settings(params)
        return all(clause.verdict(settings) is not False for clause in self.clauses)

    def check_types(self, examples: Iterable[Mapping[str, Any]]) -> None:
        """Refuse a rule that takes text for a number, say, and so would drop choices unnoticed."""
        for settings in map(self.settings, examples):
            for rule in self.all:
                self._check_type(rule, settings)

    def _check_type(self, rule: Rule, settings: Mapping[str, Any]) -> None:
        try:
            values = (clause.value(settings) for clause in rule.clauses)
            unmet = (each for each in values if each is not True and not isinstance(each, Unknown))
            if next(unmet, False) is False:
                return
            message = f"{rule} is neither true nor false. Compare it with a value."
        except (ArithmeticError, IndexError, ValueError):  # These settings only break it.
            return
        except (TypeError, KeyError):
            named = (name for name in dict.fromkeys(rule.names) if name in settings)
            said = ", ".join(f"{name} = {_shown(settings[name])}" for name in named)
            message = (
                f"{rule} cannot be worked out{f' for {said}' if said else ''}. If a value is "
                "no number, test for it first, as in `depth == null or depth > 3`."
            )
        raise InputError(message, self.key(rule))


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _size(value: Any) -> int:
    """The terms that a value adds to a rule's cost."""
    if isinstance(value, Mapping | list):
        return sum(1 + _size(e) for e in (value.values() if isinstance(value, Mapping) else value))
    return len(value) // _CHARACTERS_A_TERM if isinstance(value, str) else 0


def _shown(value: Any) -> str:
    try:
        return show_setting(value)
    except TypeError:  # An estimator's default may be any object.
        return f"a {type(value).__name__}"


def _check_texts(rule: Rule, searched: Mapping[str, list[Any]]) -> None:
    """A misspelt choice would make the rule always true, or always false."""
    for name, text in rule.texts():
        if (values := searched.get(name)) and text not in values:
            raise InputError(f"'{name}' is never '{text}'. {did_you_mean(text, map(str, values))}")
