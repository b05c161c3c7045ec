"""A study on data that is ready to run."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

from hpsearch.data.dataset import Dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.trainer import IterativeTrainer, Trainer
from hpsearch.spec.objectives import WEIGHTS, Objectives


@dataclass(frozen=True)
class SupervisedStudy(Study):
    """With several families, the trainer and the encoders are the first one's. Ask `of` a job."""

    _: KW_ONLY
    dataset: Dataset
    encoder: TableEncoder
    """The unfitted encoder."""
    fold_encoders: list[TableEncoder]
    encode_seconds: float
    """The time that it takes to encode one row."""

    @cached_property
    def trainer(self) -> Trainer:
        trainer = self.each_family[0].evaluator
        assert isinstance(trainer, Trainer)
        return trainer

    @property
    def can_stop_fits(self) -> bool:
        """Whether every family's fits can be cut short."""
        return all(isinstance(each.trainer, IterativeTrainer) for each in self.each_family)

    @property
    def folds(self) -> EncodedFolds:
        return self.trainer.folds

    @property
    def metric(self) -> Metric:
        return self.folds.metric

    @cached_property
    def objectives(self) -> Objectives:
        own = self.spec.objectives
        return replace(own, foresee=self.trainer.foresee) if WEIGHTS in own.names else own
