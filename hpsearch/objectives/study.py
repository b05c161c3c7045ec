"""A study that is ready to run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hpsearch.search.job import Objective
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec, flow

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
    supplied: dict[str, Params] = field(default_factory=dict)
    """The values that the study left unsaid, by section."""
    model_defaults: Params = field(default_factory=dict)
    """Our own default for each key of `model`. The identity holds only values that differ."""

    @cached_property
    def objectives(self) -> Objectives:
        return self.spec.objectives

    @property
    def direction(self) -> str:
        return self.objectives.direction

    def description(self) -> list[str]:
        """What will be searched."""
        spec, names = self.spec, ", ".join(self.space.dimensions)
        plan = f"Searching {names} by {spec.search.sampler}" if names else "Running `model` once"
        aim = f"{plan}, to {self.objectives}."
        return [aim, *self._supplied_lines()]

    def _supplied_lines(self) -> list[str]:
        lines = [
            f"  {section}: {flow(values)}" if section else f"  {flow(values)[1:-1]}"
            for section, values in self.supplied.items()
            if values
        ]
        return ["Defaults for what the study leaves unsaid:", *lines] if lines else []


def keyed(section: str, values: Params) -> Params:
    """Settings under their study file keys, as `Study.identity` has them."""
    return {f"{section}.{name}": value for name, value in values.items()}
