"""A study on data that is ready to run."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

from hpsearch.data.dataset import Dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.spec.objectives import WEIGHTS, Objectives


@dataclass(frozen=True)
class SupervisedStudy(Study):
    evaluator: Trainer
    _: KW_ONLY
    dataset: Dataset
    encoder: TableEncoder
    """The unfitted encoder."""
    fold_encoders: list[TableEncoder]
    encode_seconds: float
    """The time that it takes to encode one row."""

    @property
    def trainer(self) -> Trainer:
        return self.evaluator

    @property
    def folds(self) -> EncodedFolds:
        return self.trainer.folds

    @property
    def metric(self) -> Metric:
        return self.folds.metric

    @cached_property
    def objectives(self) -> Objectives:
        objectives = self.spec.objectives
        if WEIGHTS not in objectives.names:
            return objectives
        return replace(objectives, foresee=self.trainer.foresee)

    def description(self) -> list[str]:
        """How the data was read and split, and what will be searched."""
        aim, *supplied = super().description()
        dataset, folds = self.dataset, self.folds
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
            *self._scale_lines(),
            *supplied,
        ]

    def _scale_lines(self) -> list[str]:
        scale = self.metric.outputs.scale
        if scale.floor is None:
            return []
        learnt = "models learn the target's logarithm, and " if scale.shift else ""
        return [f"To suit that metric, {learnt}no prediction is below {min(scale.floor):.3g}."]
