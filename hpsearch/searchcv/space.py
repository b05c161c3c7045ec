"""A space of Python objects, as one of plain values that the search can sample and store."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import RootModel

from hpsearch.objectives.supervised.parameters import Parameters, number_types
from hpsearch.spec.dimensions import Choices, Dimension, Range, canonical
from hpsearch.spec.rules.rules import Alias
from hpsearch.spec.source import validated
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import rule_texts
from hpsearch.utils.errors import InputError

_BRANCH = "(space)"
# A quantile of exactly 0 or 1 may be infinite, or outside the distribution.
_EDGE = 1e-4


class _Written(RootModel[dict[str, dict[str, Dimension]]]):
    """Dimensions under the key `space`, which error messages then name."""


@dataclass(frozen=True)
class _Parameter:
    parameter: str
    meaning: Callable[[Any], Any]
    """A function from the plain value to the one that the estimator gets."""


class Candidates:
    """`given` maps parameters to choices, ranges or distributions, or is a list of such maps.

    `settings` are the estimator's own, which give ranges their types and may meet conditions.
    The rules of `require` see the parameters as the estimator does.
    """

    def __init__(
        self, given: Any, settings: Params, kind: type = object, require: Any = None
    ) -> None:
        self._parameters = Parameters(settings, numbers=number_types(kind, settings))
        branches = [given] if isinstance(given, Mapping) else given
        is_list = isinstance(branches, Sequence) and len(branches) > 0
        if not (is_list and all(isinstance(each, Mapping) for each in branches)):
            message = "must be a dict from parameter names to their values, or a list of dicts."
            raise InputError(message, "space")
        self._axes: dict[str, _Parameter] = {}
        dimensions: dict[str, Range | Choices] = {}
        if len(branches) > 1:
            dimensions[_BRANCH] = Choices(values=list(range(len(branches))))
        for index, branch in enumerate(branches):
            dimensions |= self._translate(branch, index if len(branches) > 1 else None)
        fixed = {name: _plain(each) for name, each in settings.items()}
        aliases = {
            name: Alias(
                axis.parameter, axis.meaning if isinstance(axis.meaning, _Quantiles) else None
            )
            for name, axis in self._axes.items()
        }
        self.space = Space(
            dimensions, fixed, require=rule_texts(require, "require"), aliases=aliases
        )

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(axis.parameter for axis in self._axes.values()))

    def meant(self, plain: Params) -> Params:
        """The estimator's parameters for a trial's settings."""
        return {
            axis.parameter: axis.meaning(plain[name])
            for name, axis in self._axes.items()
            if name in plain
        }

    def _translate(
        self, branch: Mapping[str, Any], index: int | None
    ) -> dict[str, Range | Choices]:
        written, meanings, names = {}, {}, {}
        for parameter, given in branch.items():
            written[parameter], meanings[parameter] = _plain_dimension(given)
            marks = [] if index is None else [f"space {index}"]
            marks += ["quantile"] if isinstance(meanings[parameter], _Quantiles) else []
            names[parameter] = f"{parameter} ({', '.join(marks)})" if marks else parameter
        typed = self._parameters.typed(validated(_Written, {"space": written}).root["space"])
        dimensions = {}
        for parameter, dimension in typed.items():
            when = {
                names.get(key, key): _condition(wanted, typed.get(key), meanings.get(key))
                for key, wanted in dimension.when.items()
            }
            when |= {} if index is None else {_BRANCH: index}
            dimensions[names[parameter]] = dimension.model_copy(update={"when": when})
            self._axes[names[parameter]] = _Parameter(parameter, meanings[parameter])
        return dimensions


def without_guesses(given: Any) -> Any:
    """A space as it was given, less what may be edited before a stored search goes on."""
    if not isinstance(given, Mapping):
        return list(map(without_guesses, given))
    return {
        name: {k: v for k, v in each.items() if k != "guess"} if isinstance(each, Mapping) else each
        for name, each in given.items()
    }


def brief(value: Any) -> str:
    """One line of text for an object, the same in every process."""
    text = getattr(value, "__qualname__", None) or repr(value)
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", text).split())


def _plain(value: Any) -> Any:
    """The value itself if JSON can hold it, and otherwise a label."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, int | str | None) else brief(value)


def _condition(wanted: Any, parent: Range | Choices | None, meaning: Any) -> Any:
    """What a condition accepts, by the labels that the parent's choices have."""
    for label in parent.values if isinstance(parent, Choices) else ():
        if _is_same(meaning(label), wanted):
            return label
    if isinstance(wanted, list):
        options = [_condition(each, parent, meaning) for each in wanted]
        if isinstance(parent, Choices) and all(map(parent.holds, options)):
            return options
    return _plain(wanted)


def _plain_dimension(given: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A dimension as a study file would have it, and the way back from its values."""
    if isinstance(given, Mapping) and "values" in given:
        choices, meaning = _plain_dimension(given["values"])
        return {**given, "values": choices}, meaning
    if isinstance(given, Mapping):
        special = {"or": _plain(given["or"])} if "or" in given else {}
        originals = {canonical(each): given["or"] for each in special.values()}
        return {**given, **special}, partial(_original, originals)
    if hasattr(given, "to_external_repr"):
        return _plain_dimension(_from_optuna(given))
    if any(hasattr(given, method) for method in ("ppf", "icdf", "rvs")):
        if exact := _as_range(given):
            return exact, partial(_original, {})
        return {"low": _EDGE, "high": 1 - _EDGE, "type": "float"}, _Quantiles(given)
    if np.iterable(given) and not isinstance(given, str):
        return _plain_choices(sorted(given, key=brief) if isinstance(given, set) else list(given))
    raise InputError(
        f"{given!r} is not a list of choices, a range or a distribution. For one value, "
        f"write [{given!r}].",
        "space",
    )


def _plain_choices(choices: list[Any]) -> tuple[list[Any], Callable[[Any], Any]]:
    labels: list[Any] = []
    originals: dict[str, Any] = {}
    seen = set()
    for position, choice in enumerate(choices):
        label = _plain(choice)
        if (key := _equality_key(label)) in seen:
            if any(_is_same(earlier, choice) for earlier in originals.values()):
                continue
            # Two lambdas have one name, and 1, 1.0 and True are equal but may differ in meaning.
            label = f"{brief(choice)} (choice {position})"
        seen.add(key)
        labels.append(label)
        originals[canonical(label)] = choice
    return labels, partial(_original, originals)


def _equality_key(label: Any) -> str:
    """Optuna compares choices as Python does."""
    return canonical(int(label) if isinstance(label, bool) else label)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (np.isscalar(a) and repr(a) == repr(b))


def _original(originals: dict[str, Any], plain: Any) -> Any:
    return originals.get(canonical(plain), plain)


def _from_optuna(distribution: Any) -> list[Any] | dict[str, Any]:
    if hasattr(distribution, "choices"):
        return list(distribution.choices)
    low, high, step = distribution.low, distribution.high, distribution.step
    if distribution.single():
        return [low]
    is_whole = isinstance(low, int)
    written = {"low": low, "high": high, "type": "int" if is_whole else "float"}
    if distribution.log:
        return written | {"scale": "log"}
    return written if step is None or (is_whole and step == 1) else written | {"step": step}


def _as_range(distribution: Any) -> dict[str, Any] | None:
    """The usual distributions are ranges, whose own values then show in plots and never repeat."""
    family = getattr(getattr(distribution, "dist", None), "name", None)
    if family not in ("uniform", "randint", "loguniform", "reciprocal"):
        return None
    low, high = map(float, distribution.support())
    if not low < high:
        return None
    if family in ("uniform", "randint"):
        return {"low": low, "high": high, "type": "int" if family == "randint" else "float"}
    is_unshifted = low > 0 and math.isclose(distribution.median(), math.sqrt(low * high))
    return {"low": low, "high": high, "type": "float", "scale": "log"} if is_unshifted else None


@dataclass(frozen=True)
class _Quantiles:
    distribution: Any

    def __call__(self, share: float) -> Any:
        each = self.distribution
        quantile = getattr(each, "ppf", None) or getattr(each, "icdf", None)
        if quantile is None:  # scikit-learn asks no more of a distribution than `rvs`.
            return each.rvs(random_state=np.random.RandomState(round(share / _EDGE)))
        value = float(quantile(share))
        is_discrete = hasattr(each, "pmf") and each.pmf(value) > 0
        return int(value) if is_discrete and value.is_integer() else value
