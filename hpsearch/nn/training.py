"""The parts of one fit, from its hyperparameters: first weights, heads, a solver and a schedule."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hpsearch.nn.augment import as_augment
from hpsearch.nn.backprop import CostFunction, Weights
from hpsearch.nn.embeddings import Group, factored
from hpsearch.nn.fullbatch import FullBatchSolver
from hpsearch.nn.heads import Head, placed
from hpsearch.nn.kernels.records import Noise, OptimizerSettings
from hpsearch.nn.layout import PackedNetwork
from hpsearch.nn.minibatch import MiniBatchSolver
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS, Hyperparameters
from hpsearch.nn.rows import IndexedRows

Solver = MiniBatchSolver | FullBatchSolver


def initial_weights(
    sizes: list[int], init: str, activation: str, rng: np.random.Generator
) -> Weights:
    """Gaussian weights of variance 1 (`large`), 1 / fan-in (`lecun`) or 2 / fan-in (`he`).

    `auto` is `lecun`, except with ReLU units. Those take `he` between hidden layers, so that depth
    loses no signal, and 1 / (3 fan-in) at both ends, because a network that starts as a loud
    random function keeps some of it between the training rows. Biases start at 0, except under
    `large`.
    """
    weights = [rng.standard_normal((m + 1, n), np.float32) for m, n in pairwise(sizes)]
    if init != "large":
        gains = [2.0 if init == "he" else 1.0] * len(weights)
        if init == "auto" and activation == "relu":
            gains = [2.0] * len(weights)
            gains[0] = gains[-1] = 1 / 3
        for layer, gain in zip(weights, gains, strict=True):
            layer *= (gain / (len(layer) - 1)) ** 0.5
            layer[-1] = 0
    return weights


def averaged(heads: Sequence[Head], rows: IndexedRows) -> list[Head]:
    """Scale each head so that its loss is the weighted mean over its labelled rows."""
    scaled, weights = [], rows.weights[rows.index]
    for head, _, columns in placed(heads):
        known = ~np.isnan(rows.targets[rows.index, columns.start]) if head.columns else True
        total = float(weights.sum(where=known, dtype=np.float64))
        scaled.append(head._replace(weight=head.weight * len(weights) / total if total else 0.0))
    return scaled


def start_solver(
    settings: Hyperparameters,
    start: Weights,
    waves: np.ndarray | None,
    heads: Sequence[Head],
    rows: IndexedRows,
    weight_unit: float,
    rng: np.random.Generator,
) -> tuple[PackedNetwork, Solver]:
    """A network and its solver. `weight_unit` is a weight of 1 in the units of `l1` and norms."""
    heads, dtype = averaged(heads, rows), rows.X.dtype
    if settings.solver in FULL_BATCH_SOLVERS:
        network = PackedNetwork(start, settings.activation, dtype, batch_size=1)
        shapes = [layer.shape for layer in start]
        cost = CostFunction(shapes, settings.activation, heads, settings.l2, rows)
        return network, FullBatchSolver(settings.solver, network, cost, start, settings.tol)

    optimizer = OptimizerSettings(
        momentum=float(settings.momentum),
        l2=float(settings.l2),
        l1=float(settings.l1) / weight_unit,
        max_norm=float(settings.max_norm or 0) / weight_unit,
        norm_limit=float(settings.norm_limit or 0) / weight_unit,
        adam=settings.solver == "adam",
        nesterov=bool(settings.nesterovs_momentum),
        beta_2=float(settings.beta_2),
        weight_decay=float(settings.weight_decay),
        clip_norm=float(settings.clip_norm or 0),
    )
    augment = as_augment(settings.augment)
    network = PackedNetwork(
        start,
        settings.activation,
        dtype,
        batch_size=min(int(settings.batch_size), len(rows.index)),
        moments=2 if optimizer.adam else 1,
        noise=Noise(*(float(getattr(settings, name)) for name in Noise._fields)),
        inputs=None if augment else rows,
        waves=waves,
        groups=_first_layer_groups(settings, start[0][:-1], waves),
    )
    averaging = float(settings.averaging)
    return network, MiniBatchSolver(network, rows, heads, optimizer, augment, rng, averaging)


def _first_layer_groups(
    settings: Hyperparameters, weights: np.ndarray, waves: np.ndarray | None
) -> list[Group]:
    """The factored groups of inputs, of which there are none if the layer is learnt as it is."""
    of_waves = [] if waves is None else np.unique(waves[0], return_counts=True)[1].tolist()
    sizes = settings._groups(len(weights) - sum(of_waves)) + of_waves
    if not (settings.scaling_rate or 0 < settings.embedding_size < max(sizes)):
        return []
    return factored(weights, sizes, int(settings.embedding_size), float(settings.scaling_rate))


class Schedule:
    """Each epoch's learning rate, and the decision to stop, from the scores so far.

    An epoch stalls unless its score beats the last real gain by the fraction `tol`.
    """

    def __init__(self, settings: Hyperparameters, validating: bool) -> None:
        self._settings = settings
        self._kind = "constant" if settings.solver in FULL_BATCH_SOLVERS else settings.schedule
        self._stops_on_stall = bool(settings.early_stopping and validating)
        self._best = self._to_beat = -math.inf
        self._done, self._stalls, self._fraction = 0, 0, 1.0
        self.finished = False

    @property
    def state(self) -> list[float]:
        return [self._best, self._to_beat, self._done, self._stalls, self._fraction, self.finished]

    @state.setter
    def state(self, state: list[float]) -> None:
        self._best, self._to_beat, done, stalls, self._fraction, finished = state
        self._done, self._stalls, self.finished = int(done), int(stalls), bool(finished)

    @property
    def rate(self) -> float:
        """The learning rate of the coming epoch."""
        share = self._cosine if self._kind == "cosine" else self._fraction
        return float(self._settings.learning_rate) * share

    @property
    def dropout(self) -> float:
        """The dropout of the coming epoch."""
        share = self._cosine if self._settings.dropout_schedule == "cosine" else 1.0
        return float(self._settings.dropout) * share

    @property
    def _cosine(self) -> float:
        return (1 + math.cos(math.pi * self._done / int(self._settings.max_iter))) / 2

    def record(self, score: float) -> bool:
        """Count an epoch, and say whether it is the best so far."""
        settings = self._settings
        self._done += 1
        if score > self._to_beat:
            self._to_beat, self._stalls = score + float(settings.tol) * abs(score), 0
        else:
            self._stalls += 1
        if self._stalls >= settings.n_iter_no_change:
            if self._kind == "plateau":
                self._fraction, self._stalls = self._fraction / float(settings.plateau_divisor), 0
                self.finished = self._fraction <= float(settings.plateau_floor)
            else:
                self.finished = self._stops_on_stall
        self.finished = self.finished or self._done >= int(settings.max_iter)
        if is_best := score > self._best:
            self._best = score
        return is_best
