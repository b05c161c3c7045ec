"""Studies that tune any scikit-learn-compatible class."""

from dataclasses import replace
from importlib import import_module

from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hpsearch.objectives.base import ObjectiveKind, RunContext
from hpsearch.objectives.sources import forget_if_edited, local_sources
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.builder import PREDICTORS, StudyBuilder
from hpsearch.objectives.supervised.estimator import family as estimators
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.number_types import number_types
from hpsearch.objectives.supervised.parameters import Parameters, check_values
from hpsearch.objectives.supervised.trainer import EstimatorTrainer, instantiate, parameter_defaults
from hpsearch.search.storage.identity import SOURCES, TYPE_SENSITIVE
from hpsearch.spec import defaults
from hpsearch.spec.objectives import LATENCY, SECONDS
from hpsearch.spec.space import Space, type_warnings
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError


class EstimatorKind(ObjectiveKind):
    step = "fold"
    costs = (SECONDS, LATENCY)

    def prepare(self, spec: StudySpec, context: RunContext) -> Study:
        assert spec.estimator and spec.data
        data = spec.data
        module = spec.estimator.replace(":", ".").rpartition(".")[0]
        forget_if_edited(module, spec.directory)
        kind = estimators.import_estimator(spec.estimator, spec.directory)
        own = parameter_defaults(kind)
        parameters = Parameters(
            own, open_ended=estimators.takes_any_keyword(kind), numbers=number_types(kind, own)
        )
        warnings = parameters.check_names(spec)
        spec = parameters.as_meant(spec)
        space, guesses = _space(spec, parameters)
        warnings += guesses
        try:
            example = instantiate(kind, spec.model | next(space.examples()))
            tags = get_tags(example)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot make a {kind.__name__}: {error}", "estimator") from None
        task = {"classifier": "classification", "regressor": "regression"}.get(tags.estimator_type)
        if task and data.task not in (None, task):
            raise InputError(f"{kind.__name__} is for {task}. Change one of them.", "data.task")
        if data.weight is not None and not has_fit_parameter(example, "sample_weight"):
            message = f"{kind.__name__}.fit takes no sample_weight."
            raise InputError(f"{message} Remove this, or tune another estimator.", "data.weight")
        data = data.model_copy(update={"task": task or data.task})
        builder = StudyBuilder(
            spec.model_copy(update={"data": data}), self, context, warnings=warnings
        )
        if builder.dataset.target.task == "multitask":
            message = "only the network takes several class targets, mixed kinds or gaps."
            raise InputError(message, "data.target")
        switch, off = "early_stopping", "false"
        if not hasattr(example, switch):
            switch, off = "n_iter_no_change", "null"  # As in GradientBoostingClassifier.
        splits_itself = getattr(example, switch, False) or switch in space.dimensions
        if splits_itself and (
            spec.validation.group is not None or spec.validation.time is not None
        ):
            warnings.append(
                f"{kind.__name__}'s own early stopping splits rows at random, ignoring groups and "
                f"time. Set `{switch}: {off}` under `model`."
            )
        settings = (example.get_params() | each for each in space.examples())
        metric = builder.metric(
            [name for name in PREDICTORS if hasattr(example, name)],
            may_take_logs=not any(estimators.has_relative_loss(kind, each) for each in settings),
        )
        family = EstimatorTrainer(
            model_class=kind, fixed=spec.model, folds=EncodedFolds(metric, builder.labels)
        )
        check_values(family, space)
        steps = builder.spec.validation.folds or 1
        builder.fill(
            search=defaults.search(spec.search, defaults.WARMUP_FOLDS), final=spec.final or "best"
        )
        builder.encoding(
            "none" if estimators.is_tree_model(kind) or builder.size.images else "standard"
        )
        study = builder.finish(family, space, steps, spec.model, tags.input_tags.allow_nan)
        sensitive = filter(parameters.is_type_sensitive, spec.model)
        identity = study.identity | {
            SOURCES: local_sources([module], spec.directory),
            TYPE_SENSITIVE: [f"model.{name}" for name in sensitive],
        }
        return replace(study, identity=identity)

    def load_for_models(self) -> None:
        import_module("skops.io")


def _space(spec: StudySpec, parameters: Parameters) -> tuple[Space, list[str]]:
    """The space, and what is to be said about how its ranges were read."""
    written = spec.space or {}
    typed = parameters.typed(written)
    only_whole = {name for name, each in parameters.numbers.items() if not each.real}
    open_to_doubt = {name: each for name, each in written.items() if name not in only_whole}
    sensitive = list(filter(parameters.is_type_sensitive, written))
    space = Space(typed, parameters.defaults | spec.model, sensitive)
    shares = {name for name, each in parameters.numbers.items() if each.only_shares}
    return space, type_warnings(open_to_doubt, typed, shares)
