"""A model family, and the steps that make a study of it and a task."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone

from hpsearch.data.encoders.inputs import described_layout
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.folds import AllRows, Fold
from hpsearch.data.rows import Rows
from hpsearch.data.trend import fit_trend
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.study import ObjectiveKind, keyed
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.parameters import check_values
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.task import Abilities, SupervisedTask, load_task
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.search.storage.identity import Identity
from hpsearch.spec import defaults
from hpsearch.spec.objectives import WEIGHTS
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils import clock


@dataclass(frozen=True)
class Encoding:
    """The way that a family wants columns turned into numbers."""

    numeric: str = "standard"
    """The meaning of `preprocess.numeric: auto`."""
    keep_missing: bool = False
    is_hurried: bool = False
    """Whether text and many levels are learnt from fewer rows and terms."""
    cuts: Sequence[str] = ()
    """What this gives up for the time limit."""
    level_codes: bool = False


@dataclass(frozen=True)
class Tuning:
    """What a family searches on a task, and what trains its trials."""

    trainer: Trainer
    space: Space
    start: list[Params] | None = None
    """The first trials' settings, if not only the study's own."""
    final: str = "best"
    """The default for `final`."""
    model: Params = field(default_factory=dict)
    """The family's fixed settings, to be written out beside the study's own."""
    model_defaults: Params = field(default_factory=dict)
    """The default for each key of `model`. Spelling one out makes the same study."""
    stops_by: Sequence[Any] = ()
    """The scorers that early stopping may use."""
    identity: Identity = field(default_factory=dict)
    """Anything else that scores depend on, such as the user's code."""
    warnings: Sequence[str] = ()
    needs_checks: bool = True
    """Whether its settings might not work. Trying them may take a slow import."""


class ModelFamily(ObjectiveKind):
    """A kind of model that learns from data. `kinds.FAMILIES` gives it a name.

    A family's constructor checks what it can before the data is read. Its trainer has the cost
    model. Its models export to ONNX if `model.onnx` has a graph for their class, as for networks
    and boosted trees; any others export after distillation into a network, with `final: compact`.
    """

    step = "fold"
    abilities = Abilities()

    def encoding(self, task: SupervisedTask) -> Encoding:
        return Encoding("none" if task.dataset.images else "standard")

    @abstractmethod
    def tuning(self, task: SupervisedTask, folds: EncodedFolds, numeric: str) -> Tuning:
        """The search on these folds, whose numbers are encoded as `numeric` says."""

    def steps(self, tuning: Tuning) -> tuple[int, int]:
        """The most steps that a trial takes, and how many pass before it may be pruned."""
        return len(tuning.trainer.folds), defaults.WARMUP_FOLDS

    def load_for_models(self) -> None:
        import_module("skops.io")

    def prepare(self) -> SupervisedStudy:
        return self.prepare_on(load_task(self.spec, self.abilities, self.context))

    def prepare_on(self, task: SupervisedTask) -> SupervisedStudy:
        encoding = self.encoding(task)
        encoder, began = _encoder(task, encoding), clock.now()
        fold_encoders, folds = _encoded(task, encoder)
        encode_seconds = (clock.now() - began) / sum(fold.rows for fold in folds)
        tuning = self.tuning(task, folds, encoder.numeric)
        if tuning.needs_checks:
            check_values(tuning.trainer, tuning.space)
        steps, warmup = self.steps(tuning)

        spec, pruner = task.spec, task.spec.search.pruner
        may_pause = pruner.name == "asha" and pruner.checkpoints is not False
        search = spec.search.model_copy(update={"start": tuning.start} if tuning.start else {})
        filled = {
            "preprocess": spec.preprocess.model_copy(update={"numeric": encoder.numeric}),
            "model": tuning.model | spec.model,
            "space": tuning.space.dimensions,
            "search": defaults.search(search, warmup),
            "final": spec.final or tuning.final,
        }
        folds = _with_rows_to_refit(folds, task, encoder, spec.model_copy(update=filled))
        identity = {"preprocess.numeric": encoder.numeric, "estimator": spec.estimator}
        identity |= keyed("model", defaults.changed(spec.model, tuning.model_defaults))
        return SupervisedStudy(
            spec.model_copy(update=filled),
            self,
            tuning.space,
            replace(tuning.trainer, folds=folds),
            steps,
            task.identity(tuning.stops_by) | identity | tuning.identity,
            [*task.dataset.warnings, *tuning.warnings, *task.warnings],
            list(encoding.cuts),
            model_defaults=tuning.model_defaults,
            resumes=tuning.trainer.resumes and may_pause,
            dataset=replace(task.dataset, schema=encoder.schema),
            encoder=encoder,
            fold_encoders=fold_encoders,
            encode_seconds=encode_seconds,
        )


def _encoder(task: SupervisedTask, encoding: Encoding) -> TableEncoder:
    schema, asked = task.dataset.schema, task.spec.preprocess.numeric
    return TableEncoder(
        replace(schema, is_hurried=True) if encoding.is_hurried else schema,
        encoding.numeric if asked == "auto" or task.dataset.images else asked,
        keep_missing=encoding.keep_missing,
        time=task.dataset.time if task.trends else None,
        trends=task.trends,
        level_codes=encoding.level_codes,
    )


def _encoded(task: SupervisedTask, usual: TableEncoder) -> tuple[list[TableEncoder], EncodedFolds]:
    """Each fold's encoder, fitted to its training rows alone, and the folds."""
    rows, encoders, folds = task.dataset.train, [clone(usual) for _ in task.splits], []
    for encoder, split in zip(encoders, task.splits, strict=True):
        train, held = map(rows.take, split)
        in_all = len(rows) * len(encoders)
        folds.append(encoded_fold(encoder, train, held, split[1], task.metric, in_all))
    return encoders, EncodedFolds(folds, task.metric, task.labels, task.measures)


def encoded_fold(
    encoder: TableEncoder,
    train: Rows,
    held: Rows,
    positions: np.ndarray,
    metric: Metric,
    rows_in_all: int = 0,
) -> Fold:
    """Fit the encoder to `train`, and encode a fold. `positions` are those of `held`."""
    X, X_val = encoder.learn(train, rows_in_all), encoder.transform(held.X)
    weights = train.weights, held.weights
    trend = fit_trend(encoder, X, metric.outputs.scale.learnt(train.y), train.weights)
    return Fold(X, train.y, X_val, held.y, positions, described_layout(encoder), *weights, trend)


def _with_rows_to_refit(
    folds: EncodedFolds, task: SupervisedTask, encoder: TableEncoder, spec: StudySpec
) -> EncodedFolds:
    dataset = task.dataset
    # Their encoding may be wider than any whose weights were counted.
    if spec.final == "none" or WEIGHTS in spec.objectives.names:
        return folds
    rows = AllRows(dataset.train, dataset.target, encoder, spec.validation.shuffle, spec.seed)
    if spec.final == "best" or spec.validation.time is not None:
        folds = replace(folds, all_rows=rows)
    if spec.refit == "all" and dataset.test:
        folds = replace(folds, with_test=replace(rows, rows=rows.rows.followed_by(dataset.test)))
    return folds
