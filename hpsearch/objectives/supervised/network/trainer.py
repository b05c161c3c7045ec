"""A trial of our own network, judged after each epoch."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import add
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import clone

from hpsearch import nn
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.folds import Fold, Sample
from hpsearch.data.splits import Split
from hpsearch.model.metrics.metric import SKILL
from hpsearch.model.outputs import Outputs
from hpsearch.nn import BaseNetwork, Epoch, MultiTaskNetwork, NetworkClassifier, NetworkRegressor
from hpsearch.nn.base import tell_groups
from hpsearch.nn.embeddings import takes_waves
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS, check_size
from hpsearch.nn.scoring import skill
from hpsearch.nn.student import weight_count
from hpsearch.objectives.supervised.network.coarse_folds import CoarseFolds, coarsened, widen
from hpsearch.objectives.supervised.network.defaults import BINS, USUAL_BINS, NetworkDefaults
from hpsearch.objectives.supervised.network.leg import NetworkLeg, State
from hpsearch.objectives.supervised.network.lockstep import Training, in_lockstep
from hpsearch.objectives.supervised.trainer import Allowance, IterativeTrainer
from hpsearch.search.job import Evaluation, Failure, Job, Refit, Result, derive_seed
from hpsearch.spec.objectives import WEIGHTS, Values
from hpsearch.spec.space import Params
from hpsearch.spec.trial import RECORDED
from hpsearch.utils import clock

NETWORKS: dict[str, type[BaseNetwork]] = {
    "classification": NetworkClassifier,
    "regression": NetworkRegressor,
    "multitask": MultiTaskNetwork,
}
# A refit, or a job without bins, copies folds in each worker.
_MOST_CELLS_TO_COPY = 40_000_000
_MOST_CELLS_FOR_FULL_BATCHES = 100_000
_SAFE_SHARE = 0.95
_LEAST_EPOCHS = 3
_LOSSES = {"classification": "neg_log_loss", "regression": "neg_mean_squared_error"}


@dataclass(frozen=True, kw_only=True)
class NetworkTrainer(IterativeTrainer):
    defaults: NetworkDefaults
    image_shape: Sequence[int] | None = None
    smooth_networks: Sequence[Params] = ()
    _coarse_folds: CoarseFolds = field(default_factory=CoarseFolds, init=False, compare=False)

    pilot_rows = 4000
    resumes = True

    def build(self, params: Params, seed: int) -> BaseNetwork:
        given, layout = self.fixed | params, self.metric.outputs
        given.pop(BINS, None)
        settings = self.defaults.untuned(given.get("solver", "adam"))
        settings |= {"random_state": seed, "scoring": self._scoring}
        network = network_for(layout).set_params(**self._with_class_codes(settings | given))
        if network.augment is not None and self.image_shape:
            network.set_params(augment__shape=list(self.image_shape))
        return network

    def check(self, params: Params) -> None:
        network = self.build(params, seed=0)
        network.check_params()
        n_bins = self.bins(params)
        if type(n_bins) is not int or not 0 <= n_bins <= USUAL_BINS:
            raise ValueError(
                f"{BINS} must be a whole number from 0 to {USUAL_BINS}; got {n_bins!r}."
            )
        if network.input_groups is not None:
            raise ValueError("input_groups follows from the columns, so a study cannot set it.")
        if network.augment is not None and not self.image_shape:
            raise ValueError("augment needs images: pictures, an .npz file or a built-in set.")
        inputs, rows = self._inputs, max(fold.rows for fold in self.folds)
        outputs = sum(self.metric.outputs.widths) + (inputs if network.reconstruction else 0)
        hidden = map(int, np.atleast_1d(network.hidden_layer_sizes))
        batch = 1 if network.solver in FULL_BATCH_SOLVERS else min(network.batch_size, rows)
        check_size([inputs, *hidden, outputs], batch)

    @property
    def _inputs(self) -> int:
        return max(fold.X.shape[1] for fold in self.folds)

    def bins(self, params: Params) -> int:
        return (self.fixed | params).get(BINS, USUAL_BINS)

    def foresee(self, params: Params) -> Values:
        network = self.build(params, 0)
        waves = network.periodic and network.periodic * self._most_sources_of_waves
        return {WEIGHTS: self._weights(network, self._inputs + waves)}

    @cached_property
    def _most_sources_of_waves(self) -> int:
        return max(
            int(takes_waves(fold.joined().X, fold.layout.sizes).sum()) if fold.layout else 0
            for fold in self.folds
        )

    def _weights(self, network: BaseNetwork, inputs: int) -> int:
        """The count as the network is saved: with all the encoder's columns, whatever `n_bins`."""
        hidden = np.atleast_1d(network.hidden_layer_sizes).tolist()
        return weight_count(inputs, hidden, sum(self.metric.outputs.widths))

    def is_untuned(self, params: Params) -> bool:
        others = {name: each for name, each in params.items() if name != BINS}
        return self.bins(params) == self.bins({}) and super().is_untuned(others)

    def encoder_for(self, params: Params, usual: TableEncoder) -> TableEncoder:
        if usual.numeric != "piecewise":
            return usual
        n_bins = self.bins(params)
        change = {"n_bins": n_bins} if n_bins else {"numeric": "standard"}
        return clone(usual).set_params(**change)

    @property
    def is_seeded(self) -> bool:
        return "random_state" not in self.fixed

    def warm_up(self) -> None:
        super().warm_up()
        load_kernels(self.fixed.get("dtype", "float32"), for_tables=not self.defaults.size.images)

    @property
    def can_drop_bins(self) -> bool:
        """Whether a job without piecewise-linear bins gives other models."""
        plainer = [fold for fold in self.folds if fold.plain_width < fold.X.shape[1]]
        cells = sum(fold.rows * fold.plain_width for fold in plainer)
        return 0 < cells <= _MOST_CELLS_TO_COPY

    @property
    def extra_settings(self) -> Sequence[Params]:
        """Settings outside the space that a blend may gain from, to be run without bins."""
        fold = self.folds[-1]
        cells = fold.rows * (fold.plain_width + sum(self.metric.outputs.widths))
        return self.smooth_networks if cells <= _MOST_CELLS_FOR_FULL_BATCHES else ()

    def gains_from_refits(self, params: Params) -> bool:
        cells = max(fold.rows * fold.X.shape[1] for fold in self.folds)
        return cells <= _MOST_CELLS_TO_COPY and self.build(params, 0).schedule != "plateau"

    def stopping(self, params: Params) -> tuple[int, int | None]:
        network = self.build(params, 0)
        return int(network.max_iter), network.n_iter_no_change if network.early_stopping else None

    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation:
        given = self.folds.for_job(job)
        n_bins, sample = self.bins(job.params) * job.ramps, (job.fidelity.rows, job.share)
        coarse = (self._coarse_folds.get((n, *sample), fold, n_bins) for n, fold in given.items())
        folds, coarsenings = zip(*coarse, strict=True)
        networks = [self.build(job.params, derive_seed(job.seed, "fold", n)) for n in given]
        for network in networks:
            network.max_iter = math.ceil(job.fidelity.epochs * network.max_iter)
        trace: list[tuple[float, float]] = []
        leg = NetworkLeg(job, networks)
        trainings = [
            self._train(each, fold, allowance, trace if job.trace and not i else None, leg, i)
            for i, (each, fold) in enumerate(zip(networks, folds, strict=True))
        ]

        def size() -> Values:
            waves = [0 if each.waves_ is None else each.waves_.shape[1] for each in networks]
            inputs = max(map(add, waves, (fold.X.shape[1] for fold in given.values())))
            return {WEIGHTS: self._weights(networks[0], inputs)}

        def so_far() -> Values:
            if not self.folds.measures:
                return size()
            pairs = zip(networks, folds, strict=True)
            fitted = [(self._in_units(each, fold), fold) for each, fold in pairs]
            return size() | self.folds.measures.of(fitted, self.metric)

        try:
            values = yield from allowance.counting(in_lockstep(trainings, so_far, leg.done))
        except nn.DivergenceError:
            return _diverged(networks[0])
        if leg.end(allowance):
            return Result(fmean(values), {RECORDED: so_far()}, is_paused=True)
        details: Params = {
            "best_step": round(fmean(each.best_iter_ for each in networks)),
            "epochs": fmean(each.n_iter_ for each in networks),
            RECORDED: size(),
        }
        if job.trace:
            details["trace"] = trace
        for network, coarsening in zip(networks, coarsenings, strict=True):
            widen(network, coarsening)
        models = {
            number: self._in_units(network, fold)
            for network, (number, fold) in zip(networks, given.items(), strict=True)
        }
        result = self.folds.result(job, models, given, values, **details)
        was_cut = allowance.is_spent and any(each.n_iter_ < each.max_iter for each in networks)
        return replace(result, is_partial=was_cut)

    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation:
        whole, encoder = self.folds.for_refit(job, refit)
        fold, coarsening = coarsened(whole, self.bins(job.params) * job.ramps)
        network, wanted = self.build(job.params, job.seed), refit.epochs
        if network.schedule == "plateau" and (split := self._stopping_split(refit)):
            train, held = split
            fold = fold.validating_on_own(held).training_on(train)
            wanted = network.max_iter
        else:
            fold = fold.validating_on(slice(0))
        epochs, rows = self._affordable(job, fold, wanted, allowance)
        # The schedule shrinks with the epochs, so that the rate still comes down.
        network.max_iter = math.ceil(network.max_iter * epochs / wanted)
        stops_early = network.early_stopping
        network.early_stopping = stops_early and len(fold.y_val) > 0
        try:
            with closing(allowance.counting(self.epochs(network, fold.reduced(rows)))) as fit:
                # Lowering `max_iter` instead would change the schedule.
                for epoch in islice(fit, epochs):
                    if allowance.is_spent:
                        epochs = epoch.number
                        break
                    yield None
        except nn.DivergenceError:
            return _diverged(network)
        network.early_stopping = stops_early
        widen(network, coarsening)
        model = self._in_units(network, whole)
        return self.folds.refit_result(refit, model, whole, encoder, rows * epochs / wanted)

    def _stopping_split(self, refit: Refit) -> Split | None:
        """A split to stop by, unless it would hold back the latest rows or needs typed rows."""
        rows = self.folds.rows_for(refit)
        if refit.fold is not None or rows is None or rows.rows.times is not None:
            return None
        return rows.stopping_split()

    def _affordable(
        self, job: Job, fold: Fold, wanted: int, allowance: Allowance
    ) -> tuple[int, float]:
        """The epochs, and the share of the rows, that fit in the time. It times a short fit."""
        if math.isinf(allowance.left):
            return wanted, 1.0
        sample = fold.reduced(self.pilot_rows / len(fold.y))
        network = self.build(job.params, job.seed).set_params(early_stopping=False)
        with closing(self.epochs(network, sample)) as fit:
            ends = [clock.now() for _ in islice(fit, 2)]
        epoch_seconds = (ends[-1] - ends[0]) * len(fold.y) / len(sample.y)
        affordable = _SAFE_SHARE * allowance.left / max(epoch_seconds, 1e-9)
        epochs = min(max(math.ceil(affordable), _LEAST_EPOCHS), wanted)
        return epochs, min(max(affordable / epochs, len(sample.y) / len(fold.y)), 1.0)

    def epochs(
        self, network: BaseNetwork, fold: Fold, checkpoint: State | None = None
    ) -> Generator[Epoch, None, None]:
        """The fit of `network` on a fold, which may have no validation rows."""
        X, y, weights = (fold if network.reconstruction else fold.labelled()).training
        validate = self._validator(network, fold) if len(fold.y_val) else None
        layout = self.metric.outputs
        y_val = layout.scale.residual(fold.X_val, fold.y_val, fold.trend)
        held = (fold.X_val, y_val) if len(y_val) and not validate else (None, None)
        y = layout.scale.residual(X, y, fold.trend)
        if fold.layout:
            tell_groups(network, fold.layout.sizes)
        return network.iter_fit(
            X,
            y,
            weights,
            *held,
            classes=class_codes(layout),
            validate=validate,
            checkpoint=checkpoint,
        )

    def _validator(self, network: BaseNetwork, fold: Fold) -> Callable[[], float] | None:
        """The network's `scoring` with the study's weights, positive class and target scale.

        None where those change nothing, since the network's own scoring is quicker.
        """
        layout, (X, y, weights) = self.metric.outputs, fold.validation
        scorer = network.scoring or _LOSSES.get(layout.task, SKILL)
        if not isinstance(scorer, str):
            return None
        metric = replace(self.metric, scorer=scorer)
        is_plain = metric.is_quick or scorer != self.metric.scorer
        is_rescaled = layout.scale.error or fold.trend
        if is_plain and weights is None and not (is_rescaled or metric.is_about_one_class):
            return None
        if isinstance(network, MultiTaskNetwork):
            by_task = network.task_weights
            return lambda: skill(y, layout.of(network, X), layout.widths, by_task, weights)
        sample = fold.training_sample() if layout.scale.shift else fold.training
        return lambda: metric.shown(
            metric.of(y, layout.of(self._in_units(network, fold, sample), X), weights)
        )

    def _in_units(self, network: BaseNetwork, fold: Fold, sample: Sample | None = None) -> Any:
        return self.metric.outputs.scale.in_units(network, *(sample or fold.training), fold.trend)

    @property
    def _scoring(self) -> str | None:
        return None if self.metric.scorer == SKILL else self.metric.scorer

    def _train(
        self,
        network: BaseNetwork,
        fold: Fold,
        allowance: Allowance,
        trace: list[tuple[float, float]] | None,
        leg: NetworkLeg,
        place: int,
    ) -> Training:
        """Yield a fold's scores. `trace` collects each epoch's training and validation scores."""
        sample = fold.training_sample() if trace is not None else fold.training
        weighs_tasks = any(getattr(network, "task_weights", None) or ())
        scores_itself = network.scoring == self._scoring and not weighs_tasks
        with closing(self.epochs(network, fold, leg.states[place])) as fit:
            for epoch in fit:
                if scores_itself and epoch.score is not None:
                    score = self.metric.shown(epoch.score)
                else:
                    score = self.folds.score(self._in_units(network, fold, sample), fold.validation)
                if trace is not None:
                    model = self._in_units(network, fold, sample)
                    trace.append((self.folds.training_score(model, sample), score))
                yield score
                if allowance.is_spent or epoch.number == leg.stop:
                    break
        return self.folds.score(self._in_units(network, fold), fold.validation)


def network_for(layout: Outputs) -> BaseNetwork:
    network = NETWORKS[layout.task]()
    tasks = ["regression" if width == 1 else "classification" for width in layout.widths]
    return network.set_params(tasks=tasks) if layout.task == "multitask" else network


def class_codes(layout: Outputs) -> Any:
    """A fit's `classes`, since its rows may lack some."""
    classes = [np.arange(width) if width > 1 else None for width in layout.widths]
    return classes if layout.task == "multitask" else classes[0]


def load_kernels(dtype: str = "float32", for_tables: bool = False) -> None:
    """Bring the compiled code into this process. Processes that do so at once share compiling."""
    nn.load_usual(dtype, for_tables)
    NetworkClassifier(hidden_layer_sizes=1, max_iter=1, dtype=dtype).fit([[0], [1]], [0, 1])


def load_compiled_kernels() -> None:
    """Call `load_kernels`, unless that means compiling, which is left to the workers."""
    if nn.is_compiled():
        load_kernels()


def _diverged(network: BaseNetwork) -> Failure:
    return Failure(f"diverged at learning_rate {network.learning_rate:g}", diverged=True)
