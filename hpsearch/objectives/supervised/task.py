"""The learning task that all model families share: the data, its splits and the metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.data.dataset import Dataset, load_dataset
from hpsearch.data.splits import Split, hide_labels
from hpsearch.data.trend import find_trends
from hpsearch.model.metrics.choice import MetricChoice
from hpsearch.model.metrics.metric import ABOUT_ONE_CLASS, Metric
from hpsearch.model.target_scale import TargetScale, choose_scale
from hpsearch.objectives.study import RunContext, keyed
from hpsearch.objectives.supervised.folds import Measures
from hpsearch.search.storage.identity import DATA_NAME, Identity
from hpsearch.spec import defaults
from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.from_python import FRAMES
from hpsearch.spec.objectives import LATENCY, SECONDS, WEIGHTS
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError

PREDICTORS = ("predict", "predict_proba", "decision_function")
_ALL_COSTS = (WEIGHTS, SECONDS, LATENCY)


@dataclass(frozen=True)
class Abilities:
    """What a family's models can do, as far as the task depends on it."""

    predictors: Sequence[str] = ("predict", "predict_proba")
    costs: Sequence[str] = (SECONDS, LATENCY)
    """The values that a trial can record and that are no scores. Less of each is better."""
    takes_log_targets: bool = True
    takes_unlabelled: bool = False
    takes_multitask: bool = False


@dataclass(frozen=True)
class SupervisedTask:
    spec: StudySpec
    """The study with its task, validation, metrics and constraints filled in."""
    dataset: Dataset
    splits: list[Split]
    metric: Metric
    measures: Measures
    warnings: list[str]
    trends: Sequence[bool] = ()
    """Whether each target follows a trend in time. It is empty if none does."""

    @property
    def size(self) -> defaults.DataSize:
        return _size(self.dataset)

    @property
    def labels(self) -> list[str]:
        return _labels(self.dataset)

    @property
    def minds_size(self) -> bool:
        """Whether the model's size is a metric or has a constraint."""
        return not {WEIGHTS, LATENCY}.isdisjoint(self.spec.objectives.names)

    def identity(self, stops_by: Sequence[Any] = ()) -> Identity:
        """The task's part of a study's identity. `stops_by` has the scorers of early stopping."""
        spec, target = self.spec, self.dataset.target
        assert spec.data is not None
        inferred = self.dataset.resolved.inferred
        scorers = [self.metric.scorer, *spec.metrics[1:], *stops_by]
        # The positive class counts only where it changes scores.
        matters = target.positive_label is not None and any(s in ABOUT_ONE_CLASS for s in scorers)
        return {
            "data.target": target.names,
            "data.task": target.task,
            "data.test": "a file" if isinstance(spec.data.test, Path) else spec.data.test,
            "data.labels": spec.data.labels,
            **({} if self.dataset.train.weights is None else {"data.weight": "set"}),
            **({"data.size": shape[:2]} if (shape := self.dataset.resolved.picture_shape) else {}),
            "data": self.dataset.fingerprint,
            DATA_NAME: "the frame" if spec.data.path == FRAMES["path"] else "the data",
            **keyed("validation", dict(spec.validation)),
            **({"validation.group": "inferred"} if inferred.copies or inferred.entity else {}),
            **({"preprocess.trend": True} if self.trends else {}),
            **{key: getattr(spec, key) for key in ("seed", "metric")},
            **({"data.positive": self.labels[target.positive]} if matters else {}),
        }


def load_task(spec: StudySpec, abilities: Abilities, context: RunContext) -> SupervisedTask:
    """Read and split the data, and choose a metric that can score every set of rows."""
    data, resolved = spec.data, context.resolved.data if context.resolved else None
    assert data is not None

    def read(validation: ValidationSpec) -> Dataset:
        keeps = abilities.takes_unlabelled
        return load_dataset(data, validation, spec.seed, keeps, resolved, context.from_python)

    dataset = read(spec.validation)
    try:
        return _task(spec, dataset, abilities)
    except InputError:
        if (resolved and resolved.is_settled) or not dataset.resolved.inferred.reasons:
            raise
    # The inferred split cannot give the study its folds, or rows that its metric can score.
    given = spec.validation
    declined = given.model_copy(update={"group": given.group, "time": given.time})
    return _task(spec, read(declined), abilities)


def _task(spec: StudySpec, dataset: Dataset, abilities: Abilities) -> SupervisedTask:
    data = spec.data
    assert data is not None
    if dataset.target.task != "multitask":
        data = data.model_copy(update={"task": dataset.target.task})
    elif not abilities.takes_multitask:
        message = "only the network takes several class targets, mixed kinds or missing values."
        raise InputError(message, "data.target")
    if data.labels:
        y = hide_labels(dataset.train.y, data.labels, spec.seed, dataset.target)
        dataset = replace(dataset, train=replace(dataset.train, y=y))
    validation = defaults.validation(spec.validation, _size(dataset))
    if time := dataset.resolved.inferred.time:
        validation = validation.model_copy(update={"time": time})
    splits = dataset.folds(validation, spec.seed)

    choice = _metric_choice(dataset, splits, abilities.predictors)
    metric = choice.choose(_first_metric(spec))
    rows = dataset.train.without_features().take(np.concatenate([held for _, held in splits]))
    metric, doubts = metric.with_threshold(spec.decision, abilities.predictors, rows)
    warnings = [*choice.warnings(metric), *doubts]
    scale = choose_scale(metric.scorer, dataset.train.y, abilities.takes_log_targets)
    metric = replace(metric, outputs=replace(metric.outputs, scale=scale))
    objectives, measures = _objectives(spec, metric, choice, abilities.costs)
    spec = spec.model_copy(update={"data": data, "validation": validation, **objectives})
    if spec.final == "compact":
        _check_distillation(spec, metric)
    if trends := _trends(spec, dataset, scale, abilities):
        dataset = dataset.with_time_as_a_feature()
    if dataset.train.times is not None:
        preprocess = spec.preprocess.model_copy(update={"trend": bool(trends)})
        spec = spec.model_copy(update={"preprocess": preprocess})
    spec = spec.model_copy(update={"refit": _refit(spec)})
    if spec.refit == "all" and isinstance(data.test, Path) and dataset.test:
        every = dataset.train.followed_by(dataset.test)
        dataset = replace(dataset, schema=dataset.schema.with_levels_of(every.X))
    return SupervisedTask(spec, dataset, splits, metric, measures, warnings, trends)


def _refit(spec: StudySpec) -> str:
    counts_weights = WEIGHTS in spec.objectives.names
    if spec.refit == "all" and counts_weights:
        message = "more rows may need more inputs, and so more weights than the trials counted."
        raise InputError(f"{message} Use `refit: train`.", "refit")
    return spec.refit or ("train" if spec.validation.time is None or counts_weights else "all")


def _trends(
    spec: StudySpec, dataset: Dataset, scale: TargetScale, abilities: Abilities
) -> list[bool]:
    asked, is_regression = spec.preprocess.trend, dataset.target.task == "regression"
    # A loss that is made for the targets as they are, such as Poisson's, takes no negative ones.
    if (
        asked is False
        or dataset.time is None
        or not (is_regression and abilities.takes_log_targets)
    ):
        if asked:
            raise InputError(
                "a trend needs numeric targets, a loss that takes negative ones, and a "
                "`validation.time` that is not dropped, of dates or of numbers that count evenly, "
                "as 202512 and 202601 do not.",
                "preprocess.trend",
            )
        return []
    rows = dataset.with_time_as_a_feature().train
    found = find_trends(replace(rows, y=scale.learnt(rows.y)), dataset.schema, dataset.time)
    return found if any(found) else [True] * len(found) * bool(asked)


def _size(dataset: Dataset) -> defaults.DataSize:
    schema, rows = dataset.schema, int(dataset.train.labelled.sum())
    has_numbers = bool(schema.encoded_as("numeric", "date", "text") or schema.many_levels)
    return defaults.DataSize(rows, len(schema.kinds), dataset.images, has_numbers)


def _labels(dataset: Dataset) -> list[str]:
    classes = dataset.target.classes[0]
    return [] if classes is None else list(map(str, classes))


def _metric_choice(dataset: Dataset, splits: list[Split], methods: Sequence[str]) -> MetricChoice:
    train, test, target = dataset.train.without_features(), dataset.test, dataset.target
    widths = [1 if classes is None else len(classes) for classes in target.classes]
    name = "the validation rows of fold {}" if len(splits) > 1 else "the validation rows"
    scored = {name.format(number): train.take(held) for number, (_, held) in enumerate(splits, 1)}
    scored |= {} if test is None else {"the test rows": test}
    targets = train.y if test is None else np.concatenate([train.y, test.y])
    labels = _labels(dataset)
    return MetricChoice(target.task, widths, methods, target.positive, labels, scored, targets)


def _check_distillation(spec: StudySpec, metric: Metric) -> None:
    if metric.outputs.task == "classification" and metric.outputs.method != "predict_proba":
        message = "a compact model learns probabilities, and this estimator has none."
        raise InputError(message, "final")
    for name, bounds in spec.objectives.constraints.items():
        if name != SECONDS and (name != WEIGHTS or "min" in bounds):
            raise InputError(
                f"nothing vouches that a compact model keeps to the constraint on {name}. "
                "Use `final: best`, or give only a max for weights.",
                "final",
            )


def _first_metric(spec: StudySpec) -> str | None:
    first = next(iter(spec.metrics), None)
    if first and _as_cost(first):
        raise InputError(
            f"the first metric must be a score, since it trains and prunes. Write "
            f"[SCORE, {first}] and pick a trial from the front with `winner`, or bound {first} in "
            "`constraints`.",
            "metric",
        )
    return first


def _objectives(
    spec: StudySpec, first: Metric, choice: MetricChoice, costs: Sequence[str]
) -> tuple[dict[str, Any], Measures]:
    """The study's `metric`, `direction` and `constraints` in full, and what trials must measure."""
    scores = {first.name: first}

    def resolved(name: str, key: str) -> str:
        if (cost := _as_cost(name)) in costs:
            return str(cost)
        if cost:
            raise InputError(f"only the network records {cost}. Try {' or '.join(costs)}.", key)
        try:
            found = choice.choose(name)
        except InputError as error:
            raise InputError(f"{error} A trial also has {', '.join(costs)}.", key) from None
        outputs = replace(found.outputs, scale=first.outputs.scale)
        scores.setdefault(found.name, replace(found, outputs=outputs))
        return found.name

    names = [first.name, *(resolved(name, "metric") for name in spec.metrics[1:])]
    written = spec.constraints or {}
    constraints = {resolved(name, f"constraints.{name}"): each for name, each in written.items()}
    if len(set(names)) < len(names) or len(constraints) < len(written):
        key = "metric" if len(set(names)) < len(names) else "constraints"
        raise InputError("two of these are names of the same thing. Remove one.", key)
    directions = [scores[name].direction if name in scores else "minimize" for name in names]
    for name, own, given in zip(names, directions, spec.directions, strict=False):
        if given != own:
            raise InputError(f"{name} is to {own}. Remove this.", "direction")
    del scores[first.name]
    is_one = len(names) == 1
    return {
        "metric": names[0] if is_one else names,
        "direction": directions[0] if is_one else directions,
        "constraints": constraints or None,
    }, Measures(scores, has_latency=LATENCY in [*names, *constraints])


def _as_cost(name: str) -> str | None:
    return cost if (cost := name.strip().lower()) in _ALL_COSTS else None
