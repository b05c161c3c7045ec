"""Our own network as a model family."""

import math
import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from hpsearch import nn
from hpsearch.data.encoders.sparse import sparse_seconds
from hpsearch.objectives.study import RunContext
from hpsearch.objectives.supervised.family import Encoding, ModelFamily, Tuning
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.network.defaults import (
    BINS,
    USUAL_BINS,
    NetworkDefaults,
    TableDefaults,
)
from hpsearch.objectives.supervised.network.trainer import (
    NETWORKS,
    NetworkTrainer,
    load_compiled_kernels,
)
from hpsearch.objectives.supervised.parameters import Parameters
from hpsearch.objectives.supervised.task import PREDICTORS, Abilities, SupervisedTask
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.objectives import LATENCY, SECONDS, WEIGHTS
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils import clock

_CELLS_A_PIECEWISE_COLUMN, _MOST_PIECEWISE_CELLS = 25, 100_000_000
_ENCODED_CELLS_A_SECOND = 15e6
_MOST_TIME_FOR_ENCODING = 0.35

_RATE = "Use `learning_rate`, with the same values."
_LAMBDA = "Use `l2`, which is λ/n: divide λ by the training rows, so 5 on 50,000 rows is 1e-4."
_MOMENTUM = "Use `momentum`, with the same values."
_BATCH = "Use `batch_size`, with the same values."
_ALIASES = {
    **dict.fromkeys(["eta", "η", "lr", "learning_rate_init"], _RATE),
    **dict.fromkeys(["lambda", "lmbda", "λ"], _LAMBDA),
    **dict.fromkeys(["mu", "μ", "beta_1"], _MOMENTUM),
    **dict.fromkeys(["m", "mini_batch_size"], _BATCH),
    "alpha": "Use `l2`, which is scikit-learn's alpha divided by its batch size (200 by default).",
    "epochs": "Use `max_iter`, which counts epochs.",
    "optimizer": "Use `solver`.",
    "patience": "Use `n_iter_no_change`.",
}
_BELOW_ONE = ("dropout", "input_dropout", "momentum", "label_smoothing")


class NetworkFamily(ModelFamily):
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

    def __init__(self, spec: StudySpec, context: RunContext) -> None:
        # Names are checked before the data is read, and again once the task is known.
        parameters = _Parameters(_own_defaults("multitask") | _own_defaults("classification"))
        parameters.check_names(spec)
        super().__init__(spec := parameters.as_meant(spec), context)
        semi_supervised = spec.model.get("reconstruction") or "reconstruction" in (spec.space or {})
        self.abilities = Abilities(
            PREDICTORS,
            costs=(WEIGHTS, SECONDS, LATENCY),
            takes_unlabelled=bool(semi_supervised),
            takes_multitask=True,
        )

    def encoding(self, task: SupervisedTask) -> Encoding:
        """Piecewise-linear bins, unless they would take too much of the memory or the time limit.

        Text is hurried along with the numbers, whose encoding a resumed run remembers.
        """
        size, dataset, copies = task.size, task.dataset, len(task.splits)
        cells = size.rows * size.columns * _CELLS_A_PIECEWISE_COLUMN * copies
        if size.images or cells > _MOST_PIECEWISE_CELLS or task.spec.preprocess.numeric != "auto":
            return super().encoding(task)
        earlier = self.context.resolved and self.context.resolved.numeric_encoding
        if earlier == "piecewise":
            return Encoding("piecewise")
        if task.minds_size:  # Bins make the first layer far larger.
            return Encoding("standard")
        outputs = sum(1 if each is None else len(each) - 1 for each in dataset.target.classes)
        seconds = copies * sparse_seconds(dataset.schema, dataset.train, outputs)
        seconds += cells / _ENCODED_CELLS_A_SECOND
        is_slow = seconds > _MOST_TIME_FOR_ENCODING * clock.until(self.context.deadline)
        if not is_slow and earlier != "standard":
            return Encoding("piecewise")
        cuts = ["Numbers are standardised, since piecewise-linear bins would be slower."]
        if is_hurried := bool(dataset.schema.text or dataset.schema.many_levels):
            cuts.append("Text and many levels are learnt from fewer rows and terms.")
        return Encoding("standard", is_hurried=is_hurried, cuts=cuts)

    def tuning(self, task: SupervisedTask, folds: EncodedFolds, numeric: str) -> Tuning:
        spec, size, own = task.spec, task.size, _own_defaults(task.dataset.target.task)
        _Parameters(own).check_names(spec)
        rules = (NetworkDefaults if size.images else TableDefaults)(size, task.minds_size)
        untuned = rules.untuned(spec.model.get("solver", "adam"))
        is_grid = spec.search.walks_grid
        usual_space = rules.space(spec.model, numeric, is_grid)
        wanted = usual_space if spec.space is None else spec.space
        space = Space(
            _Parameters(own).typed(wanted), own | untuned | spec.model, require=spec.require
        )
        usual = own | rules.untuned() | untuned | {"solver": "adam"}
        smooth = rules.smooth_networks(usual_space, space.dimensions)
        # A metric with a threshold is flat or jagged from epoch to epoch. And one threshold serves
        # all the folds' networks only if each stops where its probabilities are sound.
        stopping = {"scoring": "neg_log_loss"} if task.metric.takes_a_threshold else {}
        trainer = NetworkTrainer(
            fixed=stopping | spec.model,
            folds=folds,
            defaults=rules,
            image_shape=task.dataset.schema.image_shape,
            smooth_networks=[] if defaults.changed(spec.model, usual) else smooth,
        )
        scorings, warnings = space.dimensions.get("scoring"), []
        if numeric != "piecewise" and BINS in {*spec.model, *wanted}:
            warnings.append(f"Numbers get no piecewise-linear bins, so {BINS} changes no number.")
        # The other defaults follow the solver, so they cannot be written down if it is searched.
        written = {} if "solver" in wanted else untuned
        return Tuning(
            trainer,
            space,
            start=None if is_grid else rules.start(spec, usual_space, space),
            final="best" if task.minds_size or size.images else "ensemble",
            model={name: each for name, each in written.items() if name not in wanted},
            model_defaults=usual,
            stops_by=scorings.examples() if scorings else [trainer.fixed.get("scoring", "")],
            warnings=warnings,
        )

    def steps(self, tuning: Tuning) -> tuple[int, int]:
        networks = [tuning.trainer.build(params, 0) for params in tuning.space.examples()]
        epochs = max(network.max_iter for network in networks)
        return epochs, defaults.warmup_epochs(epochs, all(each.averaging for each in networks))

    def is_compiled(self) -> bool:
        return nn.is_compiled()

    def compile(self, notify: Callable[[], None]) -> None:
        nn.ensure_compiled(notify)

    def load_for_models(self) -> None:
        load_compiled_kernels()


def _own_defaults(task: str) -> Params:
    """Every parameter that a study may set, with the default that the network's class has."""
    augment = {f"augment__{name}": value for name, value in nn.Augment().get_params().items()}
    return NETWORKS[task]().get_params() | augment | {BINS: USUAL_BINS}


class _Parameters(Parameters):
    """The network's parameters. Their types are known, so more spellings can be read."""

    def is_type_sensitive(self, name: str) -> bool:
        return False

    def typed(self, dimensions: Mapping[str, Range | Choices]) -> dict[str, Range | Choices]:
        typed = super().typed(dimensions)
        for name in _BELOW_ONE:
            # "From 0 to 1" means the whole range, though 1 itself cannot work.
            each = typed.get(name)
            if isinstance(each, Range) and each.low < 0.99 and (each.high, each.step) == (1, None):
                typed[name] = each.up_to(0.99)
        return typed

    def _is_known(self, name: str) -> bool:
        return name in self.defaults

    def _hint(self, name: str) -> str:
        return _ALIASES.get(name.lower()) or super()._hint(name)

    def _type_of(self, name: str, dimension: Range | Choices) -> str:
        return "int" if type(self.defaults.get(name)) in (int, tuple) else "float"

    def _word(self, name: str, value: str) -> Any:
        default, word = self.defaults.get(name), value.strip().lower()
        if word == "none":
            return None
        if isinstance(default, bool):
            return super()._word(name, value)
        if is_number(default) and re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word, re.ASCII):
            return self._value(name, float(word))
        if name == "hidden_layer_sizes" and re.fullmatch(r"\(?\d+(\s*[-,x]\s*\d+)*,?\)?", word):
            return [int(size) for size in re.findall(r"\d+", word)]
        return "logistic" if word == "sigmoid" else word.replace("-", "_")
