"""A study that is ready to run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hpsearch.search.job import Objective
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec

if TYPE_CHECKING:
    from hpsearch.objectives.base import ObjectiveKind


@dataclass(frozen=True)
class Study:
    spec: StudySpec
    """With every default filled in."""
    kind: "ObjectiveKind"
    space: Space
    evaluator: Objective
    """What workers run for each trial."""
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    identity: dict[str, Any]
    """All that must stay the same for scores to be comparable, by study file key."""
    warnings: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)
    """What was given up for the time limit."""
    model_defaults: Params = field(default_factory=dict)
    """Our own default for each key of `model`. The identity holds only values that differ."""

    @cached_property
    def objectives(self) -> Objectives:
        return self.spec.objectives

    @property
    def direction(self) -> str:
        return self.objectives.direction


def keyed(section: str, values: Params) -> Params:
    """Settings under their study file keys, as `Study.identity` has them."""
    return {f"{section}.{name}": value for name, value in values.items()}
