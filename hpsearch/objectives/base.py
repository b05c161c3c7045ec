"""What sets one kind of objective apart from the others."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from hpsearch.objectives.study import Study
from hpsearch.spec.from_python import NOTHING, FromPython
from hpsearch.spec.resolved import Resolved
from hpsearch.spec.study import StudySpec


@dataclass(frozen=True)
class RunContext:
    """What a study is prepared for."""

    trials_folder: Path
    """Where a command's trials keep their logs."""
    resolved: Resolved | None = None
    """The record of the run that is being resumed."""
    deadline: float = math.inf
    """When the whole run must end, by `clock.now`."""
    from_python: FromPython = NOTHING


class ObjectiveKind(ABC):
    step: str
    """What a trial reports after."""
    symbols: Mapping[str, str] = MappingProxyType({})
    """The letters that parameters usually go by."""
    limits: Mapping[str, tuple[float, float]] = MappingProxyType({})
    """Past these a setting is invalid, or the same as none at all."""
    overfitting_advice = "Regularise the model more"
    epochs_parameter: str | None = None
    encoding_parameters: tuple[str, ...] = ()
    """Those that the model's constructor does not take."""
    costs: tuple[str, ...] = ()
    """What a trial on data can record that is no score. Less of each is better."""

    @abstractmethod
    def prepare(self, spec: StudySpec, context: RunContext) -> Study:
        """Read the data, fill in the defaults and check the settings."""

    def is_compiled(self) -> bool:
        return True

    def compile(self, notify: Callable[[], None]) -> None:  # noqa: B027
        """Compile what trials need, unless that is done. `notify` is called first if not."""

    def load_for_models(self) -> None:  # noqa: B027
        """Load what this process needs to score and save the trials' models."""
