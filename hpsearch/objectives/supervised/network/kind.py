"""Studies that tune our own network."""

import math
from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType

from hpsearch import nn
from hpsearch.data.encoders.sparse import sparse_seconds
from hpsearch.objectives.base import ObjectiveKind, RunContext
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.builder import PREDICTORS, StudyBuilder
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.further_metrics import minds_size
from hpsearch.objectives.supervised.network.trainer import (
    NETWORKS,
    NetworkTrainer,
    load_compiled_kernels,
)
from hpsearch.objectives.supervised.parameters import Parameters, check_network_sizes, check_values
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.network_defaults import BINS, USUAL_BINS, network_defaults
from hpsearch.spec.objectives import LATENCY, SECONDS, WEIGHTS
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils import clock

_ENCODED_CELLS_A_SECOND = 15e6
_MOST_TIME_FOR_ENCODING = 0.35


class NetworkKind(ObjectiveKind):
    step = "epoch"
    symbols = MappingProxyType(
        {"learning_rate": "η", "l2": "λ/n", "batch_size": "m", "momentum": "μ"}
    )
    limits = MappingProxyType(
        {
            "dropout": (0, 0.9),
            "input_dropout": (0, 0.9),
            "label_smoothing": (0, 0.5),
            "momentum": (0, 0.999),
            "l2": (1e-6, math.inf),
            "l1": (1e-8, math.inf),
            "weight_decay": (1e-3, math.inf),
            "beta_2": (0.5, 0.9999),
            BINS: (0, USUAL_BINS),
        }
    )
    overfitting_advice = "Search higher l2 and dropout"
    epochs_parameter = "max_iter"
    encoding_parameters = (BINS,)
    costs = (WEIGHTS, SECONDS, LATENCY)

    def prepare(self, spec: StudySpec, context: RunContext) -> Study:
        augment = {f"augment__{name}": value for name, value in nn.Augment().get_params().items()}
        others = augment | {BINS: USUAL_BINS}
        own = {task: kind().get_params() | others for task, kind in NETWORKS.items()}
        # Names are checked before the data is read, and again once the task is known.
        parameters = Parameters(own["multitask"] | own["classification"], is_network=True)
        parameters.check_names(spec)
        spec = parameters.as_meant(spec)
        semi_supervised = spec.model.get("reconstruction") or "reconstruction" in (spec.space or {})
        builder = StudyBuilder(spec, self, context, keep_unlabelled=bool(semi_supervised))
        size, task = builder.size, builder.dataset.target.task
        Parameters(own[task], is_network=True).check_names(spec)

        encoding = builder.encoding(_numeric_encoding(builder))
        rules = network_defaults(size, minds_size(spec))
        solver = spec.model.get("solver", "adam")
        is_grid, untuned = spec.search.sampler == "grid", rules.untuned(solver)
        usual_space = rules.space(spec.model, encoding, is_grid)
        wanted = usual_space if spec.space is None else spec.space
        space = Space(parameters.typed(wanted), own[task] | untuned | spec.model)
        start = rules.start(spec, usual_space, space.dimensions)
        if start != spec.search.start and not is_grid:
            builder.fill(search=spec.search.model_copy(update={"start": start}))
        if encoding != "piecewise" and BINS in {*spec.model, *wanted}:
            builder.warnings.append(
                f"Numbers are not encoded as ramps, so {BINS} changes no number."
            )
        metric = builder.metric(PREDICTORS)
        family = NetworkTrainer(
            fixed=spec.model,
            folds=EncodedFolds(metric, builder.labels),
            defaults=rules,
            image_shape=builder.dataset.schema.image_shape,
        )
        check_values(family, space)
        # The other defaults follow the solver, so they cannot be written down if it is searched.
        usual = {} if "solver" in space.dimensions else untuned
        builder.fill(
            model={name: each for name, each in (usual | spec.model).items() if name not in wanted},
            final=spec.final or ("best" if rules.minds_size else defaults.final(size)),
        )
        networks = [family.build(params, 0) for params in space.examples()]
        steps = max(network.max_iter for network in networks)
        warmup = defaults.warmup_epochs(steps, all(network.averaging for network in networks))
        builder.fill(search=defaults.search(builder.spec.search, warmup))
        # Spelling out a default changes nothing, so only the other settings identify the study.
        usual = own[task] | rules.untuned() | {**untuned, "solver": "adam"}
        changed = {
            name: value
            for name, value in spec.model.items()
            if name not in usual or canonical(value) != canonical(usual[name])
        }
        if not changed:
            smooth = rules.smooth_networks(usual_space, space.dimensions)
            family = replace(family, smooth_networks=smooth)
        study = builder.finish(family, space, steps, changed, keep_missing=False)
        check_network_sizes(study.trainer, space)
        return replace(study, model_defaults=usual)

    def is_compiled(self) -> bool:
        return nn.is_compiled()

    def compile(self, notify: Callable[[], None]) -> None:
        nn.ensure_compiled(notify)

    def load_for_models(self) -> None:
        load_compiled_kernels()


def _numeric_encoding(builder: StudyBuilder) -> str:
    """What `auto` means: the default for the data, unless encoding it would eat the time limit.

    Text is hurried along with the numbers, whose encoding a resumed run remembers.
    """
    size, scheme, context = builder.size, builder.spec.validation, builder.context
    usual = defaults.numeric_encoding(size, scheme)
    if usual != "piecewise" or builder.spec.preprocess.numeric != "auto":
        return usual
    seconds = defaults.piecewise_cells(size, scheme) / _ENCODED_CELLS_A_SECOND
    dataset, schema = builder.dataset, builder.dataset.schema
    outputs = sum(1 if each is None else len(each) - 1 for each in dataset.target.classes)
    seconds += (scheme.folds or 1) * sparse_seconds(schema, dataset.train, outputs)
    chosen = (
        "standard" if seconds > _MOST_TIME_FOR_ENCODING * clock.until(context.deadline) else usual
    )
    earlier = context.resolved.numeric_encoding if context.resolved else None
    if minds_size(builder.spec) and earlier != usual:  # Ramps make the first layer far larger.
        return "standard"
    if earlier in ("standard", usual):
        chosen = str(earlier)
    if chosen != usual:
        builder.cuts.append("Numbers are standardised, and not encoded as ramps, which is slower.")
        if schema.text or schema.many_levels:
            builder.dataset = replace(dataset, schema=replace(schema, is_hurried=True))
            builder.cuts.append("Text and many levels are learnt from fewer rows and terms.")
    return chosen
