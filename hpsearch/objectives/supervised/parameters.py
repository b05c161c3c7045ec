"""Checking a study's parameter names and values against the model, before any trial."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from hpsearch.nn.parameters import FULL_BATCH_SOLVERS, check_size
from hpsearch.objectives.supervised.number_types import NumberTypes
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.spec.dimensions import Choices, Range, canonical, exact, is_number, refuse_repeats
from hpsearch.spec.space import Params, Space, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

_RATE = "Use `learning_rate`, with the same values."
_LAMBDA = "Use `l2`, which is λ/n: divide λ by the training rows, so 5 on 50,000 rows is 1e-4."
_MOMENTUM = "Use `momentum`, with the same values."
_BATCH = "Use `batch_size`, with the same values."
NETWORK_ALIASES = {
    **dict.fromkeys(["eta", "η", "lr", "learning_rate_init"], _RATE),
    **dict.fromkeys(["lambda", "lmbda", "λ"], _LAMBDA),
    **dict.fromkeys(["mu", "μ", "beta_1"], _MOMENTUM),
    **dict.fromkeys(["m", "mini_batch_size"], _BATCH),
    "alpha": "Use `l2`, which is scikit-learn's alpha divided by its batch size (200 by default).",
    "epochs": "Use `max_iter`, which counts epochs.",
    "optimizer": "Use `solver`.",
    "patience": "Use `n_iter_no_change`.",
}
_BELOW_ONE = ("dropout", "input_dropout", "momentum", "label_smoothing")
_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


@dataclass(frozen=True)
class Parameters:
    """A model's parameters, by their defaults."""

    defaults: Params
    is_network: bool = False
    open_ended: bool = False
    """The constructor takes any keyword, as LightGBM's does."""
    numbers: Mapping[str, NumberTypes] = field(default_factory=dict)

    def is_type_sensitive(self, name: str) -> bool:
        """Whether 1 and 1.0 may mean different things to a parameter."""
        declared = self.numbers.get(name)
        return not self.is_network and (declared is None or (declared.whole and declared.real))

    def check_names(self, spec: StudySpec) -> list[str]:
        """Refuse unknown names. Return warnings about those that cannot be checked."""
        warnings = []
        for section, names in (("model", spec.model), ("space", spec.space or {})):
            for name in names:
                known = name if self.is_network else name.partition("__")[0]
                if known in self.defaults:
                    continue
                if self.open_ended and not get_close_matches(name, self.defaults, cutoff=0.85):
                    warnings.append(f"{section}.{name} is passed on to the estimator unchecked.")
                    continue
                alias = NETWORK_ALIASES.get(name.lower()) if self.is_network else None
                hint = alias or did_you_mean(name, self.defaults)
                raise InputError(f"there is no such parameter. {hint}", f"{section}.{name}")
        return warnings

    def as_meant(self, spec: StudySpec) -> StudySpec:
        """The study with values such as `yes`, `None` and `1e2` read as their parameters' types."""
        space = spec.space and {name: self._dimension(name, d) for name, d in spec.space.items()}
        search = spec.search.model_copy(update={"start": list(map(self._all, spec.search.start))})
        update = {"model": self._all(spec.model), "space": space, "search": search}
        return spec.model_copy(update=update)

    def typed(self, dimensions: Mapping[str, Range | Choices]) -> dict[str, Range | Choices]:
        def type_of(name: str) -> str | None:
            default, dimension = self.defaults.get(name), dimensions[name]
            if self.is_network:
                return "int" if type(default) in (int, tuple) else "float"
            assert isinstance(dimension, Range)
            if declared := self.numbers.get(name):
                # Where both are taken, a real number is a share, and so at most 1.
                is_count = declared.whole and dimension.has_whole_bounds and dimension.high > 1
                return "int" if is_count or not declared.real else "float"
            if type(default) is int and dimension.has_whole_bounds:
                return "int"
            return "float" if isinstance(default, float) else None

        typed = with_types(dimensions, type_of)
        for name in _BELOW_ONE if self.is_network else ():
            # "From 0 to 1" means the whole range, though 1 itself cannot work.
            each = typed.get(name)
            if isinstance(each, Range) and each.low < 0.99 and (each.high, each.step) == (1, None):
                typed[name] = each.model_copy(update={"high": 0.99})
        return typed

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
        default = self.defaults.get(name)
        word = value.strip().lower()
        if value == "None" or (word == "none" and self.is_network):
            return None
        if isinstance(default, bool):
            return _WORDS.get(word, value)
        if not self.is_network:
            if isinstance(default, tuple | list) and re.fullmatch(r"\([\d\s.,]*\)", word):
                raise InputError(f"{name}: YAML has no tuples. Use brackets: [{word[1:-1]}].")
            return value
        if is_number(default) and re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word, re.ASCII):
            return self._value(name, float(word))
        if name == "hidden_layer_sizes" and re.fullmatch(r"\(?\d+(\s*[-,x]\s*\d+)*,?\)?", word):
            return [int(size) for size in re.findall(r"\d+", word)]
        return "logistic" if word == "sigmoid" else word.replace("-", "_")


def check_values(family: Trainer, space: Space) -> None:
    """Try every choice and both ends of every range on the model's own checks."""
    _check_each(family.check, family, space)


def check_network_sizes(family: Trainer, space: Space) -> None:
    """The limits on a network's size, which depend on the inputs as the folds encode them."""
    inputs = max(fold.X.shape[1] for fold in family.folds)
    rows = max(fold.rows for fold in family.folds)

    def check(params: Params) -> None:
        network = family.build(params, 0)
        outputs = sum(family.metric.outputs.widths) + (inputs if network.reconstruction else 0)
        hidden = map(int, np.atleast_1d(network.hidden_layer_sizes))
        batch = 1 if network.solver in FULL_BATCH_SOLVERS else min(network.batch_size, rows)
        check_size([inputs, *hidden, outputs], batch)

    _check_each(check, family, space)


def _check_each(check: Callable[[Params], None], family: Trainer, space: Space) -> None:
    for params in _worth_checking(space):
        try:
            check(params)
        except (ValueError, TypeError) as error:
            keys = {name: f"model.{name}" for name in family.fixed}
            keys |= {name: f"space.{name}" for name in params}
            named = (keys[word] for word in re.findall(r"\w+", str(error)) if word in keys)
            raise InputError(str(error), next(named, "model")) from None


def _worth_checking(space: Space) -> Iterator[Params]:
    """The space's examples, and each of them under every solver, which others may not suit."""
    solvers = space.dimensions.get("solver")
    for params in space.examples():
        yield params
        for solver in solvers.examples() if solvers and "solver" in params else ():
            changed = params | {"solver": solver}
            yield {name: each for name, each in changed.items() if space.is_active(name, changed)}
