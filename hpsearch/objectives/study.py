"""A study that is ready to run, and the kind of objective that prepares it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from hpsearch.search.job import Job, Objective
from hpsearch.search.storage.intake import Earlier
from hpsearch.spec.families import FAMILY, own
from hpsearch.spec.from_python import NOTHING, FromPython
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.resolved import Resolved
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import BlendEntry


@dataclass(frozen=True)
class RunContext:
    """What a study is prepared for."""

    trials_folder: Path
    """The folder where a program's trials keep their logs."""
    resolved: Resolved | None = None
    """The record of the run that is being resumed."""
    deadline: float = math.inf
    """The time when the whole run must end, by `clock.now`."""
    from_python: FromPython = NOTHING


class ObjectiveKind(ABC):
    """What sets one kind of objective apart. An instance prepares one study."""

    step = "step"
    """What a trial reports after."""
    symbols: Mapping[str, str] = MappingProxyType({})
    """The letters that parameters usually go by."""
    limits: Mapping[str, tuple[float, float]] = MappingProxyType({})
    """The bounds past which a setting is invalid, or the same as none at all."""
    overfitting_advice = "Regularise the model more"
    epochs_parameter: str | None = None
    encoding_parameters: tuple[str, ...] = ()
    """The parameters that the model's constructor does not take."""

    def __init__(self, spec: StudySpec, context: RunContext) -> None:
        self.spec, self.context = spec, context

    @abstractmethod
    def prepare(self) -> "Study":
        """Read the data, fill in the defaults and check the settings."""

    def is_compiled(self) -> bool:
        return True

    def compile(self, notify: Callable[[], None]) -> None:  # noqa: B027
        """Compile what trials need, unless that is done. `notify` is called first if not."""

    def load_for_models(self) -> None:  # noqa: B027
        """Load what this process needs to score and save the trials' models."""


@dataclass(frozen=True)
class Study:
    spec: StudySpec
    """The study with every default filled in."""
    kind: ObjectiveKind
    space: Space
    evaluator: Objective
    """What workers run for each trial."""
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    identity: dict[str, Any]
    """The values that must stay the same for scores to be comparable, by study file key."""
    warnings: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)
    """What was given up for the time limit."""
    model_defaults: Params = field(default_factory=dict)
    """Our own default for each key of `model`. The identity holds only values that differ."""
    resolved: Resolved | None = None
    """The study's record for the run folder, if it was prepared for one."""
    earlier: Earlier = field(default_factory=Earlier)
    resumes: bool = False
    """Whether a trial can go on from a checkpoint."""
    parts: Mapping[str, Self] = field(default_factory=dict)
    """With several model families, the study of each alone."""
    family: str | None = None
    """Which of those it is."""

    def of(self, family: str | None) -> Self:
        """The study of a job's family. A study of one family is its own."""
        return self.parts.get(family or "", self)

    @property
    def each_family(self) -> list[Self]:
        return list(self.parts.values()) or [self]

    def split(self, params: Params) -> tuple[Self, Params]:
        """The study of a trial's family, and its own settings. {} is the first family's."""
        if not self.parts:
            return self, params
        family = params.get(FAMILY, next(iter(self.parts)))
        return self.parts[family], own(family, params)

    def job(self, params: Params, seed: int, **options: Any) -> Job:
        """A job outside the search, with a trial's settings."""
        part, params = self.split(params)
        return Job(0, params, seed, family=part.family, **options)

    @cached_property
    def objectives(self) -> Objectives:
        return self.spec.objectives

    @property
    def given_blend(self) -> list[BlendEntry]:
        """A refit's blend, until the study asks for more trials, another winner or one model."""
        blend, spec = self.resolved.blend if self.resolved else [], self.spec
        trials = len({each.trial for each in blend} - {None})
        stands = spec.search.trials == trials and spec.winner is None
        return blend if stands and (spec.blends or len(blend) == 1) else []

    @property
    def is_restricted(self) -> bool:
        """Whether settings from outside the search might break a constraint or a rule."""
        has_rules = any(each.space.rules for each in self.each_family)
        return bool(self.objectives.constraints or has_rules)

    @property
    def direction(self) -> str:
        return self.objectives.direction


def keyed(section: str, values: Params) -> Params:
    """Settings under their study file keys, as `Study.identity` has them."""
    return {f"{section}.{name}": value for name, value in values.items()}
