"""What all studies on data share: reading it, choosing the metric and encoding the folds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from hpsearch.data.dataset import Dataset, load_dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.folds import AllRows, Fold
from hpsearch.data.splits import Split, hide_labels
from hpsearch.model.metrics.choice import MetricChoice
from hpsearch.model.metrics.metric import ABOUT_ONE_CLASS, Metric
from hpsearch.model.metrics.threshold_choice import with_threshold
from hpsearch.model.target_scale import choose_scale
from hpsearch.objectives.base import ObjectiveKind, RunContext
from hpsearch.objectives.study import keyed
from hpsearch.objectives.supervised.further_metrics import first_metric, settle_objectives
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer, Trainer
from hpsearch.search.storage.identity import DATA_NAME
from hpsearch.spec import defaults
from hpsearch.spec.from_python import FRAMES
from hpsearch.spec.objectives import SECONDS, WEIGHTS
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError

PREDICTORS = ("predict", "predict_proba", "decision_function")


@dataclass
class StudyBuilder:
    """A study on data, while its defaults are being filled in."""

    spec: StudySpec
    kind: ObjectiveKind
    context: RunContext
    keep_unlabelled: bool = False
    warnings: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        spec, data = self.spec, self.spec.data
        assert data is not None
        dataset = load_dataset(
            data,
            spec.validation,
            spec.seed,
            self.keep_unlabelled,
            self.context.resolved and self.context.resolved.data,
            self.context.from_python,
        )
        if data.labels:
            y = hide_labels(dataset.train.y, data.labels, spec.seed, dataset.target)
            dataset = replace(dataset, train=replace(dataset.train, y=y))
        self.dataset: Dataset = dataset
        schema = dataset.schema
        others = set(schema.kinds.values()) - {"categorical", "boolean"}
        self.size = defaults.DataSize(
            int(dataset.train.labelled.sum()),
            len(schema.kinds),
            dataset.images,
            has_numbers=bool(others or schema.many_levels),
        )
        classes = dataset.target.classes[0]
        self.labels = [] if classes is None else list(map(str, classes))
        task = None if dataset.target.task == "multitask" else dataset.target.task
        self.fill(
            data=data.model_copy(update={"task": task or data.task}),
            validation=defaults.validation(spec.validation, self.size),
        )

    def fill(self, **values: Any) -> None:
        self.spec = self.spec.model_copy(update=values)

    def encoding(self, usual: str) -> str:
        asked = self.spec.preprocess
        numeric = usual if asked.numeric == "auto" or self.dataset.images else asked.numeric
        self.fill(preprocess=asked.model_copy(update={"numeric": numeric}))
        return numeric

    def metric(self, methods: tuple[str, ...] | list[str], may_take_logs: bool = True) -> Metric:
        """The study's metric, once it is known to score every set of rows that it will meet."""
        choice = self._metric_choice(methods)
        metric = choice.choose(first_metric(self.spec))
        held = np.concatenate([held for _, held in self._splits])
        rows = self.dataset.train.without_features().take(held)
        metric, doubts = with_threshold(metric, self.spec.decision, methods, rows)
        self.warnings += [*choice.warnings(metric), *doubts]
        scale = choose_scale(metric.scorer, self.dataset.train.y, may_take_logs)
        metric = replace(metric, outputs=replace(metric.outputs, scale=scale))
        objectives, self._measures = settle_objectives(self.spec, metric, choice, self.kind.costs)
        self.fill(**objectives)
        if self.spec.final == "compact":
            _check_teachable(self.spec, metric)
        return metric

    def _metric_choice(self, methods: tuple[str, ...] | list[str]) -> MetricChoice:
        train, test, target = self.dataset.train, self.dataset.test, self.dataset.target
        widths = [1 if classes is None else len(classes) for classes in target.classes]
        names = [f"the validation rows of fold {i + 1}" for i in range(len(self._splits))]
        names = names if len(names) > 1 else ["the validation rows"]
        bare = train.without_features()
        scored = {
            name: bare.take(held) for name, (_, held) in zip(names, self._splits, strict=True)
        }
        scored |= {} if test is None else {"the test rows": test}
        targets = train.y if test is None else np.concatenate([train.y, test.y])
        return MetricChoice(
            target.task, widths, methods, target.positive, self.labels, scored, targets
        )

    @cached_property
    def _splits(self) -> list[Split]:
        return self.dataset.folds(self.spec.validation, self.spec.seed)

    def finish(
        self,
        family: Trainer,
        space: Space,
        steps: int,
        fixed: Params,
        keep_missing: bool,
    ) -> SupervisedStudy:
        """Encode the folds. `fixed` holds the settings that identify the study."""
        dataset, numeric = self.dataset, self.spec.preprocess.numeric
        self.fill(space=space.dimensions)
        template = TableEncoder(dataset.schema, numeric, keep_missing=keep_missing)
        splits = self._splits
        began = clock.now()
        encoders, folds = zip(
            *(self._encode(template, each, len(splits)) for each in splits), strict=True
        )
        seconds = (clock.now() - began) / sum(fold.rows for fold in folds)
        all_rows = self._all_rows(template)
        family = replace(
            family,
            folds=replace(family.folds, each=folds, all_rows=all_rows, measures=self._measures),
        )
        if isinstance(family, IterativeTrainer) and family.metric.takes_a_threshold:
            # Such a metric is flat or jagged from epoch to epoch. And one threshold serves all the
            # folds' networks only if each stops where its probabilities are sound.
            family = replace(family, fixed={"scoring": "neg_log_loss"} | family.fixed)
        identity = self._identity() | self._positive(family, space) | keyed("model", fixed)
        warnings = [*dataset.warnings, *self.warnings]
        return SupervisedStudy(
            self.spec,
            self.kind,
            space,
            family,
            steps,
            identity,
            warnings,
            self.cuts,
            dataset=dataset,
            encoder=template,
            fold_encoders=list(encoders),
            encode_seconds=seconds,
        )

    def _all_rows(self, template: TableEncoder) -> AllRows | None:
        spec, dataset = self.spec, self.dataset
        if spec.final == "none" or (spec.final != "best" and spec.validation.time is None):
            return None
        if (
            WEIGHTS in spec.objectives.names
        ):  # Their encoding may be wider than any that was counted.
            return None
        return AllRows(dataset.train, dataset.target, template, spec.validation.shuffle, spec.seed)

    def _encode(self, template: TableEncoder, split: Split, copies: int) -> tuple[Any, Fold]:
        train, held = (self.dataset.train.take(side) for side in split)
        encoder = clone(template)
        X, X_val = encoder.learn(train, len(self.dataset.train) * copies), encoder.transform(held.X)
        return encoder, Fold(
            X, train.y, X_val, held.y, split[1], encoder.layout, train.weights, held.weights
        )

    def _positive(self, family: Trainer, space: Space) -> dict[str, Any]:
        """Part of the identity only where it changes scores, as it may by early stopping."""
        target, searched = self.dataset.target, space.dimensions.get("scoring")
        scorers = [family.metric.scorer, *self.spec.metrics[1:]]
        if isinstance(family, IterativeTrainer):
            scorers += searched.examples() if searched else [family.fixed.get("scoring", "")]
        matters = target.positive_label is not None and any(s in ABOUT_ONE_CLASS for s in scorers)
        if not matters:
            return {}
        return {"data.positive": self.labels[target.positive]}

    def _identity(self) -> dict[str, Any]:
        spec, target = self.spec, self.dataset.target
        assert spec.data is not None
        return {
            "data.target": target.names,
            "data.task": target.task,
            "data.test": "a file" if isinstance(spec.data.test, Path) else spec.data.test,
            "data.labels": spec.data.labels,
            **({} if self.dataset.train.weights is None else {"data.weight": "set"}),
            "data": self.dataset.fingerprint,
            DATA_NAME: "the frame" if spec.data.path == FRAMES["path"] else "the data",
            **keyed("validation", spec.validation.model_dump()),
            "preprocess.numeric": spec.preprocess.numeric,
            **{key: getattr(spec, key) for key in ("seed", "metric", "estimator")},
        }


def _check_teachable(spec: StudySpec, metric: Metric) -> None:
    if metric.outputs.task == "classification" and metric.outputs.method != "predict_proba":
        raise InputError(
            "a compact model learns probabilities, and this estimator has none.", "final"
        )
    limits = spec.objectives.constraints.items()
    if others := [n for n, bounds in limits if n != SECONDS and (n != WEIGHTS or "min" in bounds)]:
        message = f"nothing vouches that a compact model keeps to the limit on {others[0]}."
        raise InputError(f"{message} Use `final: best`, or give only a max for weights.", "final")
