"""A study that is ready to run."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hpsearch.data.dataset import Dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.objectives.supervised.family import ModelFamily
from hpsearch.search.job import Objective
from hpsearch.spec.objectives import WEIGHTS, Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec, flow

if TYPE_CHECKING:
    from hpsearch.objectives.base import ObjectiveKind


@dataclass(frozen=True)
class SupervisedTask:
    """What a study on data has, and a program's lacks."""

    dataset: Dataset
    family: ModelFamily
    encoder: TableEncoder
    """Unfitted."""
    fold_encoders: list[TableEncoder]
    encode_seconds: float
    """For one row."""


@dataclass(frozen=True)
class Study:
    spec: StudySpec
    """With every default filled in."""
    kind: "ObjectiveKind"
    space: Space
    objective: Objective
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    identity: dict[str, Any]
    """All that must stay the same for scores to be comparable, by study file key."""
    supervised: SupervisedTask | None = None
    warnings: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)
    """What was given up for the time limit."""
    supplied: dict[str, Params] = field(default_factory=dict)
    """The values that the study left unsaid, by section."""
    model_defaults: Params = field(default_factory=dict)
    """Our own default for each key of `model`. The identity holds only values that differ."""

    @cached_property
    def objectives(self) -> Objectives:
        objectives = self.spec.objectives
        if self.supervised is None or WEIGHTS not in objectives.names:
            return objectives
        return replace(objectives, foresee=self.supervised.family.foresee)

    @property
    def direction(self) -> str:
        return self.objectives.direction

    def description(self) -> list[str]:
        """How the data was read and split, and what will be searched."""
        spec, names = self.spec, ", ".join(self.space.dimensions)
        plan = f"Searching {names} by {spec.search.sampler}" if names else "Running `model` once"
        aim = f"{plan}, to {self.objectives}."
        if self.supervised is None:
            return [aim, *self._supplied_lines()]
        dataset, folds = self.supervised.dataset, self.supervised.family.folds
        schema = dataset.schema
        texts = f", {len(schema.text)} text" if schema.text else ""
        columns = (
            f"{len(schema.numeric)} numeric{texts} and {len(schema.categorical)} other columns"
        )
        if schema.image_shape:
            columns = f"images of {' × '.join(map(str, schema.image_shape))}"
        scheme = f"{len(folds)} folds" if len(folds) > 1 else f"{len(folds[0].y_val):,} of them"
        labelled = int(dataset.train.labelled.sum())
        unlabelled = len(dataset.train) - labelled
        others = f" with their labels ({unlabelled:,} more have none)" if unlabelled else ""
        return [
            f"Read {dataset.rows:,} rows: {columns}, encoded as {folds[0].X.shape[1]:,} inputs.",
            *dataset.notes,
            f"{len(dataset.test or ()):,} rows are set aside for the test. "
            f"{labelled:,} train{others}, with validation on {scheme}.",
            aim,
            *self._scale_lines(self.supervised.family),
            *self._supplied_lines(),
        ]

    def _scale_lines(self, family: ModelFamily) -> list[str]:
        scale = family.metric.outputs.scale
        if scale.floor is None:
            return []
        learnt = "models learn the target's logarithm, and " if scale.shift else ""
        return [f"To suit that metric, {learnt}no prediction is below {min(scale.floor):.3g}."]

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
