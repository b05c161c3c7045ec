"""What each boosting library's adapter gives."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from hpsearch.data.encoders.layout import Input
from hpsearch.model.boosting.trees import Trees
from hpsearch.model.column_settings import PLACED, monotone_among
from hpsearch.spec.space import Params
from hpsearch.utils.errors import did_you_mean

LIBRARIES = {
    "lightgbm": "hpsearch.model.boosting.lgbm:LightGBM",
    "xgboost": "hpsearch.model.boosting.xgb:XGBoost",
    "catboost": "hpsearch.model.boosting.cat:CatBoost",
    "hist_gradient_boosting": "hpsearch.model.boosting.hist:HistGradientBoosting",
}
MOST_ROUNDS = 2000
# LightGBM joins all its settings into one line, where a space would begin another setting.
_WORD = re.compile(r"[\w.:;=+-]+", re.ASCII)


class Loss(NamedTuple):
    """One of a library's objectives."""

    kind: str | None = None
    """Our word for it, if the study's metric may choose it."""
    link: str = "identity"
    """What turns the trees' sum into a prediction: identity, exp, logistic or softmax."""


SQUARED, ABSOLUTE, OTHER = Loss("squared"), Loss("absolute"), Loss()
POISSON, GAMMA, OTHER_OF_LOGS = Loss("poisson", "exp"), Loss("gamma", "exp"), Loss(link="exp")
BINARY, MULTICLASS = Loss("binary", "logistic"), Loss("multiclass", "softmax")


@dataclass(frozen=True)
class Problem:
    """The training rows of one booster. Classes count from 0, and none is skipped."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    inputs: Sequence[Input]
    outputs: int
    """The trees of one round."""

    @property
    def categorical(self) -> list[int]:
        return [place for place, each in enumerate(self.inputs) if each.role == "code"]

    @property
    def names(self) -> list[str]:
        """The inputs' names, without what some library refuses, and each one of a kind."""
        names: dict[str, None] = {}
        for each in self.inputs:
            name = re.sub(r'[\s"\\,:<=\[\]{}\x00-\x1f]+', "_", each.name)
            while name in names:
                name += "_"
            names[name] = None
        return list(names)


class Growth(Protocol):
    """A fit that is under way."""

    def grow(self, rounds: int) -> None:
        """Go on until there are so many rounds in all."""

    def margins(self) -> np.ndarray:
        """The trees' sums for the validation rows, as things stand."""

    def content(self, rounds: int) -> bytes:
        """The model of the first rounds, in the stored format. No growth follows this."""


class Library(ABC):
    """An adapter imports its library only when it first needs it."""

    title: ClassVar[str]
    package: ClassVar[str | None]
    """The name of the package and of our extra, if it needs one."""
    defaults: ClassVar[Params]
    """All that may be set. None of it reads or writes a file, opens a socket or runs code."""
    aliases: ClassVar[Mapping[str, str]] = {}
    """Each setting's other names, with spaces between them."""
    losses: ClassVar[Mapping[str, Loss]]
    binning: ClassVar[Sequence[str]]
    """The settings that binned rows depend on."""
    not_monotone: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values of settings under which leaves are fitted with no regard for constraints."""
    rounds = "n_estimators"
    patience = "early_stopping_rounds"
    objective = "objective"
    resumes = True
    """Whether a fit can go on from its stored content."""

    @property
    def names(self) -> dict[str, str]:
        """Each name that a user may write, with the one that `defaults` has for it."""
        others = {each: name for name, text in self.aliases.items() for each in text.split()}
        return {name: name for name in self.defaults} | others

    def checked(self, settings: Params) -> Params:
        """The settings under their usual names. It refuses whatever `defaults` does not allow."""
        names, usual = self.names, {}
        for name, value in settings.items():
            if name not in names:
                raise ValueError(f"{name} cannot be set. {did_you_mean(name, names)}")
            if names[name] in usual:
                raise ValueError(f"{name} is {names[name]}, which is set too. Remove one of them.")
            if not _is_plain(value) and names[name] not in ("class_weight", *PLACED):
                raise ValueError(f"{name} takes a number or one word, and not {value!r}.")
            usual[names[name]] = value
        if not (isinstance(rate := usual.get("learning_rate", 1), int | float) and rate > 0):
            raise ValueError(f"learning_rate must be a number above 0, and not {rate!r}.")
        for name, values in self.not_monotone.items():
            if usual.get(name) in values and (constraint := monotone_among(usual)):
                raise ValueError(
                    f"with {name} {usual[name]}, {self.title} does not keep to {constraint}. "
                    "Remove one of them."
                )
        return usual

    def has_loss(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.losses.values())

    def loss_of(self, objective: Any) -> Loss:
        if objective not in self.losses:
            hint = did_you_mean(str(objective), self.losses)
            raise ValueError(f"{self.objective} cannot be {objective!r}. {hint}")
        return self.losses[objective]

    @abstractmethod
    def binned(self, problem: Problem, settings: Params) -> Any:
        """The rows as the library trains on them. Many fits may use them, one after another."""

    @abstractmethod
    def growth(
        self, problem: Problem, binned: Any, settings: Params, X_val: np.ndarray, earlier: bytes
    ) -> AbstractContextManager[Growth]:
        """A fit. `settings` are as the library takes them. It goes on from any `earlier` model."""

    @abstractmethod
    def load(self, content: bytes) -> Any:
        """The library's own model."""

    @abstractmethod
    def margins(self, model: Any, X: np.ndarray) -> np.ndarray:
        """The trees' sums for some rows."""

    @abstractmethod
    def trees(self, content: bytes) -> Trees:
        """The model as arrays."""

    def is_sound(self, content: bytes, inputs: int) -> bool:
        """Whether compiled code can follow the trees' links without leaving its arrays."""
        return self.trees(content).are_sound(inputs)


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_WORD.fullmatch(value))
    return value is None or isinstance(value, int | float | np.number)


@cache
def library_named(name: str) -> Library:
    return resolve_name(LIBRARIES[name])()


def threads() -> int:
    """One, unless more are asked for. Idle OpenMP threads spin, and slow the other workers."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdecimal() else 1


def only(settings: Params, names: Sequence[str]) -> Params:
    return {name: settings[name] for name in names if name in settings}


def without(settings: Params, *names: str) -> Params:
    return {name: value for name, value in settings.items() if name not in names}
