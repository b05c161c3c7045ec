"""From a study as written to one that can run: data read, defaults filled in, settings checked."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from hpsearch.data.dataset import Dataset, load_dataset
from hpsearch.data.encoding import TableEncoder
from hpsearch.data.limits import check_encoded_size
from hpsearch.data.splits import Split, hide_labels, make_folds
from hpsearch.errors import InputError
from hpsearch.nn import Augment
from hpsearch.objectives import estimator as estimators
from hpsearch.objectives.command import CommandObjective
from hpsearch.objectives.folds import Fold
from hpsearch.objectives.learner import Learner
from hpsearch.objectives.metric import Metric, choose_metric
from hpsearch.objectives.network import NETWORKS, NetworkObjective
from hpsearch.objectives.parameters import Parameters, check_values
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import DEFAULT_POINTS, Range, canonical
from hpsearch.spec.space import Params, Space, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.study import Learning, Study

_PREDICTORS = ("predict", "predict_proba", "decision_function")


def prepare(spec: StudySpec, trials_folder: Path) -> Study:
    """`trials_folder` is where a command's trials keep their logs."""
    if spec.command is not None:
        study = _prepare_command(spec, trials_folder)
    elif spec.estimator is not None:
        study = _prepare_estimator(spec)
    else:
        study = _prepare_network(spec)
    study.space.check_start(study.spec.search.start)
    if study.spec.search.sampler == "grid":
        study.space.grid()
        study.warnings.extend(_coarse_ranges(study.space))
    return study


def _prepare_command(spec: StudySpec, trials_folder: Path) -> Study:
    assert spec.command and spec.metric
    space = Space(with_types(spec.space or {}, lambda name: None), spec.model)
    objective = CommandObjective(
        spec.command, spec.metric, spec.directory, trials_folder, spec.model
    )
    objective.check(list(space.dimensions))
    search = defaults.search(spec.search, defaults.WARMUP_STEPS)
    spec = spec.model_copy(update={"space": space.dimensions, "search": search, "final": "none"})
    identity = {key: getattr(spec, key) for key in ("seed", "metric", "direction", "command")}
    return Study(spec, space, objective, None, identity | _keyed("model", spec.model))


def _prepare_network(spec: StudySpec) -> Study:
    augment = {f"augment__{name}": value for name, value in Augment().get_params().items()}
    own = {task: kind().get_params() | augment for task, kind in NETWORKS.items()}
    # Names are checked before the data is read, and again once the task is known.
    parameters = Parameters(own["multitask"] | own["classification"], is_network=True)
    parameters.check_names(spec)
    spec = parameters.as_meant(spec)
    semi_supervised = spec.model.get("reconstruction") or "reconstruction" in (spec.space or {})
    draft = _Draft(spec, keep_unlabelled=bool(semi_supervised))
    size, task = draft.size, draft.dataset.target.task
    Parameters(own[task], is_network=True).check_names(spec)

    encoding = draft.encoding(defaults.numeric_encoding(size, draft.spec.validation))
    wanted = defaults.space(size, spec.model, encoding) if spec.space is None else spec.space
    untuned = defaults.network(size, spec.model.get("solver", "adam"))
    space = Space(parameters.typed(wanted), own[task] | untuned | spec.model)
    if spec.space is None and not spec.search.start and spec.search.sampler != "grid":
        start = defaults.start(untuned, space.dimensions)
        draft.fill(search=spec.search.model_copy(update={"start": start}))
    metric = draft.metric(_PREDICTORS)
    learner = NetworkObjective(
        fixed=spec.model,
        metric=metric,
        labels=draft.labels,
        size=size,
        image_shape=draft.dataset.schema.image_shape,
    )
    check_values(learner, space)
    # The other defaults follow the solver, so they cannot be written down if it is searched.
    usual = {} if "solver" in space.dimensions else untuned
    draft.fill(
        model={name: each for name, each in (usual | spec.model).items() if name not in wanted},
        final=spec.final or defaults.final(size),
    )
    networks = [learner.build(params, 0) for params in space.examples()]
    steps = max(network.max_iter for network in networks)
    warmup = defaults.warmup_epochs(steps, all(network.averaging for network in networks))
    draft.fill(search=defaults.search(draft.spec.search, warmup))
    # Spelling out a default changes nothing, so only the other settings identify the study.
    usual = own[task] | defaults.network(size) | {**untuned, "solver": "adam"}
    changed = {
        name: value
        for name, value in spec.model.items()
        if name not in usual or canonical(value) != canonical(usual[name])
    }
    if not changed and space.dimensions.keys() <= defaults.space(size, {}, encoding).keys():
        learner = replace(learner, smooth_networks=defaults.smooth_networks(size))
    return draft.finish(learner, space, steps, changed, keep_missing=False)


def _prepare_estimator(spec: StudySpec) -> Study:
    assert spec.estimator and spec.data
    data = spec.data
    kind = estimators.import_estimator(spec.estimator, spec.directory)
    own = estimators.parameter_defaults(kind)
    parameters = Parameters(own, open_ended=estimators.takes_any_keyword(kind))
    warnings = parameters.check_names(spec)
    spec = parameters.as_meant(spec)
    space = Space(parameters.typed(spec.space or {}), own | spec.model)
    try:
        example = estimators.instantiate(kind, spec.model | next(space.examples()))
        tags = get_tags(example)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot make a {kind.__name__}: {error}", "estimator") from None
    task = {"classifier": "classification", "regressor": "regression"}.get(tags.estimator_type)
    if task and data.task not in (None, task):
        raise InputError(f"{kind.__name__} is for {task}. Change one of them.", "data.task")
    data = data.model_copy(update={"task": task or data.task})
    draft = _Draft(spec.model_copy(update={"data": data}), warnings=warnings)
    if draft.dataset.target.task == "multitask":
        message = "only the network takes several class targets, mixed kinds or gaps."
        raise InputError(message, "data.target")
    switch, off = "early_stopping", "false"
    if not hasattr(example, switch):
        switch, off = "n_iter_no_change", "null"  # As in GradientBoostingClassifier.
    splits_itself = getattr(example, switch, False) or switch in space.dimensions
    if splits_itself and (spec.validation.group is not None or spec.validation.time is not None):
        warnings.append(
            f"{kind.__name__}'s own early stopping splits rows at random, ignoring groups and "
            f"time. Set `{switch}: {off}` under `model`."
        )
    metric = draft.metric([name for name in _PREDICTORS if hasattr(example, name)])
    learner = estimators.EstimatorObjective(
        kind=kind, fixed=spec.model, metric=metric, labels=draft.labels
    )
    check_values(learner, space)
    steps = draft.spec.validation.folds or 1
    draft.fill(
        search=defaults.search(spec.search, defaults.WARMUP_FOLDS), final=spec.final or "best"
    )
    draft.encoding("none" if estimators.is_tree_model(kind) or draft.size.images else "standard")
    return draft.finish(learner, space, steps, spec.model, tags.input_tags.allow_nan)


@dataclass
class _Draft:
    """A study on data, while its defaults are being filled in."""

    spec: StudySpec
    keep_unlabelled: bool = False
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        spec, data = self.spec, self.spec.data
        assert data is not None
        dataset = load_dataset(data, spec.validation, spec.seed, self.keep_unlabelled)
        if data.labels:
            y = hide_labels(dataset.train.y, data.labels, spec.seed, dataset.target)
            dataset = replace(dataset, train=replace(dataset.train, y=y))
        self.dataset: Dataset = dataset
        self.size = defaults.DataSize(
            int(dataset.train.labelled.sum()), len(dataset.schema.kinds), dataset.images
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

    def metric(self, methods: tuple[str, ...] | list[str]) -> Metric:
        target = self.dataset.target
        widths = [1 if classes is None else len(classes) for classes in target.classes]
        metric = choose_metric(self.spec.metric, target.task, widths, methods)
        if self.spec.direction not in (None, metric.direction):
            raise InputError(f"{metric.name} is to {metric.direction}. Remove this.", "direction")
        self.fill(metric=metric.name, direction=metric.direction)
        return metric

    def finish(
        self,
        learner: Learner,
        space: Space,
        steps: int,
        fixed: Params,
        keep_missing: bool,
    ) -> Study:
        """Encode the folds. `fixed` holds the settings that identify the study."""
        dataset, numeric = self.dataset, self.spec.preprocess.numeric
        self.fill(space=space.dimensions)
        template = TableEncoder(dataset.schema, numeric, keep_missing=keep_missing)
        splits = make_folds(dataset.train, dataset.target, self.spec.validation, self.spec.seed)
        encoders, folds = zip(
            *(self._encode(template, each, len(splits)) for each in splits), strict=True
        )
        metric = learner.metric
        chance = []
        for fold in folds:
            constant = metric.outputs.constant(fold.y, len(fold.y_val))
            metric.check_on(fold.y_val, constant)
            chance.append(metric.of(fold.y_val, constant))
        learner = replace(learner, folds=folds)
        learning = Learning(dataset, learner, template, list(encoders), float(np.mean(chance)))
        identity = self._identity() | _keyed("model", fixed)
        warnings = [*dataset.warnings, *self.warnings]
        return Study(self.spec, space, learner, steps, identity, learning, warnings)

    def _encode(self, template: TableEncoder, split: Split, copies: int) -> tuple[Any, Fold]:
        train, held = (self.dataset.train.take(side) for side in split)
        encoder = clone(template).fit(train.X, train.y)
        check_encoded_size(len(self.dataset.train) * copies, encoder.width)
        X, X_val = encoder.transform(train.X), encoder.transform(held.X)
        return encoder, Fold(X, train.y, X_val, held.y, encoder.is_ramp)

    def _identity(self) -> dict[str, Any]:
        spec, target = self.spec, self.dataset.target
        assert spec.data is not None
        return {
            "data.target": target.names,
            "data.task": target.task,
            "data.test": "a file" if isinstance(spec.data.test, Path) else spec.data.test,
            "data.labels": spec.data.labels,
            "data": self.dataset.fingerprint,
            **_keyed("validation", spec.validation.model_dump()),
            "preprocess.numeric": spec.preprocess.numeric,
            **{key: getattr(spec, key) for key in ("seed", "metric", "estimator")},
        }


def _keyed(section: str, values: Params) -> Params:
    return {f"{section}.{name}": value for name, value in values.items()}


def _coarse_ranges(space: Space) -> list[str]:
    names = [
        name
        for name, dimension in space.dimensions.items()
        if isinstance(dimension, Range) and not dimension.states_its_grid
    ]
    message = (
        f"The grid takes {DEFAULT_POINTS} values of {', '.join(names)}. Set `points` for more."
    )
    return [message] if names else []
