"""A trial of our own network, judged after each epoch."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import numpy as np

from hpsearch.nn import (
    BaseNetwork,
    DivergenceError,
    Epoch,
    MultiTaskNetwork,
    NetworkClassifier,
    NetworkRegressor,
)
from hpsearch.objectives.base import Evaluation, Failure, Job, Refit, Result
from hpsearch.objectives.folds import Fold, without_unlabelled
from hpsearch.objectives.learner import Learner
from hpsearch.objectives.lockstep import Training, in_lockstep
from hpsearch.objectives.metric import SKILL
from hpsearch.spec import defaults
from hpsearch.spec.space import Params

NETWORKS: dict[str, type[BaseNetwork]] = {
    "classification": NetworkClassifier,
    "regression": NetworkRegressor,
    "multitask": MultiTaskNetwork,
}
# An average of networks bears more overfitting than the lone network that was stopped early.
_REFIT_EPOCHS_FACTOR = 1.5
# A refit, or a job without ramps, copies folds in each worker.
_MOST_CELLS_TO_COPY = 40_000_000
_MOST_CELLS_FOR_FULL_BATCHES = 100_000


@dataclass(frozen=True, kw_only=True)
class NetworkObjective(Learner):
    size: defaults.DataSize
    image_shape: Sequence[int] | None = None
    smooth_networks: Sequence[Params] = ()

    def build(self, params: Params, seed: int) -> BaseNetwork:
        given, layout = self.fixed | params, self.metric.outputs
        settings = defaults.network(self.size, given.get("solver", "adam"))
        settings |= {"random_state": seed, "scoring": self._scoring}
        if layout.task == "multitask":
            settings["tasks"] = [
                "regression" if n == 1 else "classification" for n in layout.widths
            ]
        network = NETWORKS[layout.task]().set_params(**self._with_class_codes(settings | given))
        if network.augment is not None and self.image_shape:
            network.set_params(augment__shape=list(self.image_shape))
        return network

    def check(self, params: Params) -> None:
        network = self.build(params, seed=0)
        network.check_params()
        if network.augment is not None and not self.image_shape:
            raise ValueError("augment needs images: an .npz file or a built-in set of them.")

    @property
    def is_seeded(self) -> bool:
        return "random_state" not in self.fixed

    def warm_up(self) -> None:
        dtype = self.fixed.get("dtype", "float32")
        NetworkRegressor(hidden_layer_sizes=(), max_iter=1, dtype=dtype).fit([[0], [1]], [0, 1])

    def evaluate(self, job: Job) -> Evaluation:
        return self._on_all_rows(job, job.refit) if job.refit else self._on_folds(job)

    @property
    def can_drop_ramps(self) -> bool:
        ramps = [(fold, fold.is_ramp) for fold in self.folds if fold.is_ramp is not None]
        cells = sum(fold.rows * int(np.count_nonzero(~is_ramp)) for fold, is_ramp in ramps)
        return 0 < cells <= _MOST_CELLS_TO_COPY

    @property
    def extra_settings(self) -> Sequence[Params]:
        fold = self.folds[-1]
        inputs = fold.X.shape[1] if fold.is_ramp is None else np.count_nonzero(~fold.is_ramp)
        cells = fold.rows * (inputs + sum(self.metric.outputs.widths))
        return self.smooth_networks if cells <= _MOST_CELLS_FOR_FULL_BATCHES else ()

    def refits_for(self, result: Result) -> list[tuple[Refit, float]]:
        """One for each fold model. Each fold has its own bins, which varies the refits too."""
        network, rows = result.models[0], max(fold.rows for fold in self.folds)
        if network.schedule == "plateau" or rows * network.n_features_in_ > _MOST_CELLS_TO_COPY:
            return []
        epochs = network.max_iter
        if network.early_stopping:
            epochs = min(math.ceil(_REFIT_EPOCHS_FACTOR * result.details["best_step"]), epochs)
        pairs = zip(result.models, self.folds, strict=True)
        rows_learnt = sum(each.n_iter_ * len(fold.y) for each, fold in pairs)
        seconds = result.seconds * epochs * rows / rows_learnt
        # Folds in order of time grow, and only the last has every row.
        whole = [i for i, fold in enumerate(self.folds) if fold.rows == rows]
        folds = islice(cycle(whole), len(self.folds)) if self.is_seeded else whole
        return [(Refit(fold, epochs), seconds) for fold in folds]

    def _on_all_rows(self, job: Job, refit: Refit) -> Evaluation:
        full = self.folds[refit.fold]
        fold = (full if job.ramps else full.without_ramps()).joined()
        network = self.build(job.params, job.seed)
        yield from self._cut_short(network, fold, refit.epochs)
        if not job.ramps:
            _ignore_ramps(network, full)
        return Result(self._score(network, full.X_val, full.y_val), models=[network])

    def _on_folds(self, job: Job) -> Evaluation:
        folds = [fold.reduced(job.share) for fold in self.folds]
        if not job.ramps:
            folds = [fold.without_ramps() for fold in folds]
        networks = [self.build(job.params, self._fold_seed(job, i)) for i in range(len(folds))]
        trace: list[tuple[float, float]] = []
        trainings = [
            self._train(network, fold, trace if job.trace and fold is folds[0] else None)
            for network, fold in zip(networks, folds, strict=True)
        ]
        try:
            values = yield from in_lockstep(trainings)
        except DivergenceError:
            rate = networks[0].learning_rate
            return Failure(f"diverged at learning_rate {rate:g}", diverged=True)
        details: Params = {"best_step": round(fmean(each.best_iter_ for each in networks))}
        if job.trace:
            pairs = zip(networks, folds, strict=True)
            training = fmean(self._score(each, *fold.training_sample()) for each, fold in pairs)
            details |= {"training": training, "trace": trace}
        if not job.ramps:
            for network, full in zip(networks, self.folds, strict=True):
                _ignore_ramps(network, full)
        return self._result(job, networks, values, **details)

    def refit(self, job: Job, details: Params, everything: Fold, split: Callable[[], Fold]) -> Any:
        network = self.build(job.params, job.seed)
        if network.schedule == "plateau":
            fold, epochs = split(), network.max_iter
        else:
            fold = everything
            epochs = details["best_step"] if network.early_stopping else network.max_iter
        for _ in self._cut_short(network, fold, epochs):
            pass
        return network

    def epochs(self, network: BaseNetwork, fold: Fold) -> Generator[Epoch, None, None]:
        """The fit of `network` on a fold, which may have no validation rows."""
        X, y = (fold.X, fold.y) if network.reconstruction else without_unlabelled(fold.X, fold.y)
        held = (fold.X_val, fold.y_val) if len(fold.y_val) else (None, None)
        layout = self.metric.outputs
        classes = [np.arange(width) if width > 1 else None for width in layout.widths]
        listed = classes if layout.task == "multitask" else classes[0]
        return network.iter_fit(X, y, None, *held, classes=listed)

    @property
    def _scoring(self) -> str | None:
        return None if self.metric.scorer == SKILL else self.metric.scorer

    def _cut_short(self, network: BaseNetwork, fold: Fold, epochs: int) -> Generator[None]:
        """Fit for `epochs` at most. Lowering `max_iter` instead would change the schedule."""
        stops_early = network.early_stopping
        network.early_stopping = stops_early and len(fold.y_val) > 0
        with closing(self.epochs(network, fold)) as fit:
            for _ in islice(fit, epochs):
                yield None
        network.early_stopping = stops_early

    def _train(
        self, network: BaseNetwork, fold: Fold, trace: list[tuple[float, float]] | None
    ) -> Training:
        """`trace` collects each epoch's training and validation scores."""
        sample = fold.training_sample() if trace is not None else ()
        scores_itself = network.scoring == self._scoring and not any(
            getattr(network, "task_weights", None) or ()
        )
        with closing(self.epochs(network, fold)) as fit:
            for epoch in fit:
                if scores_itself and epoch.score is not None:
                    score = self.metric.shown(epoch.score)
                else:
                    score = self._score(network, fold.X_val, fold.y_val)
                if trace is not None:
                    trace.append((self._score(network, *sample), score))
                yield score
        return self._score(network, fold.X_val, fold.y_val)


def _ignore_ramps(network: BaseNetwork, fold: Fold) -> None:
    """Let a network that learnt without the fold's ramps take them, with weights of zero."""
    if fold.is_ramp is not None:
        learnt = network.coefs_[0]
        network.coefs_[0] = np.zeros((len(fold.is_ramp), learnt.shape[1]), learnt.dtype)
        network.coefs_[0][~fold.is_ramp] = learnt
        network.n_features_in_ = len(fold.is_ramp)
