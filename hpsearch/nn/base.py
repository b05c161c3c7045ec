"""What the networks share: the fit, epoch by epoch.

A fit imports the solvers as it starts. They load Numba, which a saved model can do without.
"""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing, indexable  # All are public, whatever their names.
from sklearn.utils.metaestimators import available_if

from hpsearch.nn.backprop import Weights
from hpsearch.nn.embeddings import first_waves
from hpsearch.nn.heads import Head
from hpsearch.nn.intake import RowIntake, check_weights
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS, MAX_WAVES, check_size
from hpsearch.nn.rows import IndexedRows

if TYPE_CHECKING:
    from hpsearch.nn.layout import PackedNetwork
    from hpsearch.nn.training import Solver


@dataclass(frozen=True)
class Epoch:
    """One epoch. `loss` is the training objective; `score` is None without validation rows."""

    number: int
    loss: float
    score: float | None


class BaseNetwork(RowIntake):
    """A multilayer perceptron. A subclass says what its heads are and how targets reach them."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs, which should be scaled.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the loss.
        X_val, y_val : array-like, default=None
            Rows that are scored after each epoch, and never trained on.

        Returns
        -------
        self
        """
        epochs = sum(1 for _ in self.iter_fit(X, y, sample_weight, X_val, y_val))
        if self.solver in FULL_BATCH_SOLVERS and epochs == self.max_iter:
            message = f"{self.solver} used all of max_iter={epochs}; raise it to converge."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def iter_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        *,
        classes: Any = None,
        validate: Callable[[], float] | None = None,
        checkpoint: dict[str, np.ndarray] | None = None,
    ) -> Generator[Epoch, None, None]:
        """Train one epoch at a time. The network can predict between epochs.

        Closing the generator ends the fit as if `max_iter` had been reached.

        Parameters
        ----------
        X, y, sample_weight, X_val, y_val
            As in `fit`.
        classes : array-like, default=None
            All the classes, for when `y` lacks some.
        validate : callable, default=None
            Gives each epoch's validation score, greater being better, in place of
            `scoring` on held-out rows. It takes no arguments.
        checkpoint : dict, default=None
            Gets the fit's state, as arrays, when the generator ends or is closed. Given that, a fit
            with the same settings, seed and rows goes on exactly as if it had never stopped.
            Full-batch solvers leave it empty.

        Yields
        ------
        Epoch
            Its `number`, training `loss` and validation `score`.
        """
        from hpsearch.nn import pausing
        from hpsearch.nn.training import Schedule

        rows, seed = self._prepare(X, y, sample_weight, classes, resume=self.warm_start)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        held = None
        if X_val is not None:
            held = self._rows(self._features(X_val), self._read_targets(y_val), None).labelled()
            if not len(held.index):
                raise ValueError("y_val has no labelled row to score.")
            X, y, sample_weight = X_val, y_val, None
        elif self.early_stopping and not validate:
            stratify = self.heads_[0][1] == "label"
            rows, held = rows.split(self.validation_fraction, stratify, np.random.default_rng(seed))
        judge: Callable[[PackedNetwork], float] | None = validate and (lambda _: validate())
        if not validate and held and len(held.index):
            judge = self._judge(held, X, y, sample_weight)
        schedule = Schedule(self, validating=judge is not None)

        best = None
        with self._training(rows, seed) as (network, solver):
            if checkpoint:
                best = pausing.restore(checkpoint, self, network, solver, schedule)
                self._show(network)
            try:
                while not (schedule.finished or solver.converged):
                    network.noise = network.noise._replace(dropout=schedule.dropout)
                    epoch = self._advance(network, solver, schedule.rate, judge)
                    is_best = schedule.record(-epoch.loss if epoch.score is None else epoch.score)
                    if is_best and self.early_stopping and judge:
                        best = network.parameters.copy()
                    if is_best or best is None:
                        self.best_iter_ = epoch.number
                    yield epoch
            finally:
                if checkpoint is not None and self.loss_curve_:
                    checkpoint |= pausing.state(self, network, solver, schedule, best)
                if best is not None:
                    network.parameters[:] = best

    @available_if(lambda self: self.solver not in FULL_BATCH_SOLVERS)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch at `learning_rate`, with no schedule, averaging or validation.

        The first call fixes the classes, or the targets' scale.

        Parameters
        ----------
        X, y, classes, sample_weight
            As in `iter_fit`.

        Returns
        -------
        self
        """
        from hpsearch.nn.minibatch import MiniBatchSolver

        rows, seed = self._prepare(X, y, sample_weight, classes, resume=True)
        state = vars(self).get("solver_state_")
        with self._training(rows, seed) as (network, solver):
            assert isinstance(solver, MiniBatchSolver)
            solver.average = None
            if state and state["moments"].shape == network.solver_state.shape:
                network.solver_state[:], solver.steps = state["moments"], state["steps"]
            self.best_iter_ = self._advance(network, solver, float(self.learning_rate)).number
        self.solver_state_ = {"moments": network.solver_state.copy(), "steps": solver.steps}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    @abstractmethod
    def _quick_score(self, targets: np.ndarray) -> Callable[[np.ndarray], float] | None:
        """`scoring` on these encoded targets as a function of the heads' outputs, if it can be."""

    def _head_weights(self) -> list[float]:
        return [1.0] * len(self.heads_)

    def _weight_unit(self) -> float:
        """What a trained weight of 1 comes to in `coefs_`."""
        return 1.0

    def _heads(self, smoothing: float = 0.0) -> list[Head]:
        return [
            Head(kind, source, units, weight, 0.0 if kind == "linear" else smoothing)
            for (kind, source, units), weight in zip(self.heads_, self._head_weights(), strict=True)
        ]

    @contextmanager
    def _training(self, rows: IndexedRows, seed: int) -> Iterator[tuple[PackedNetwork, Solver]]:
        """A solver at the starting weights. Afterwards the estimator owns a copy of the last."""
        from hpsearch.nn.minibatch import DivergenceError
        from hpsearch.nn.training import initial_weights, start_solver

        heads, features = self._heads(self.label_smoothing), rows.X.shape[1]
        if self.reconstruction:
            heads.append(Head("linear", "inputs", features, self.reconstruction))
        rng = np.random.default_rng([seed, 1 + len(self.loss_curve_)])
        waves = self._starting_waves(rows, rng)
        inputs = features + (0 if waves is None else waves.shape[1])
        sizes = [inputs, *self._hidden_sizes, sum(head.units for head in heads)]
        full_batch = self.solver in FULL_BATCH_SOLVERS
        check_size(sizes, 1 if full_batch else min(self.batch_size, len(rows.index)))
        if self.__sklearn_is_fitted__():
            start = self._resumed_weights(sizes)
        else:
            start = initial_weights(sizes, self.init, self.activation, rng)
        self.__dict__.pop("solver_state_", None)

        network, solver = start_solver(self, start, waves, heads, rows, self._weight_unit(), rng)
        del start
        with closing(solver):
            try:
                yield network, solver
            except DivergenceError:
                self._forget()
                raise
            finally:
                if self.__sklearn_is_fitted__():
                    self._show(network)
                    self.coefs_ = [coef.copy() for coef in self.coefs_]
                    self.intercepts_ = [intercept.copy() for intercept in self.intercepts_]

    def _starting_waves(self, rows: IndexedRows, rng: np.random.Generator) -> np.ndarray | None:
        features, waves = rows.X.shape[1], self._waves
        groups = self._groups(features)
        if self.periodic * features > MAX_WAVES:
            raise ValueError(f"periodic times the {features} features is over {MAX_WAVES:,}.")
        if waves is None and self.periodic:
            waves = first_waves(rows, groups, self.periodic, self.periodic_scale, rng)
        if waves is None or not self.__sklearn_is_fitted__():
            return waves
        if waves is not self._waves or np.sum(waves[0] == waves[0, 0]) != self.periodic:
            raise ValueError(
                "warm_start and partial_fit cannot change periodic. The first fit also settles "
                "which inputs have periodic embeddings, so they must take over two values there."
            )
        return waves

    def _resumed_weights(self, sizes: list[int]) -> Weights:
        weights = self._weights()
        if self.decoder_ is not None:
            weights[-1] = np.hstack([weights[-1], self.decoder_])
        if [layer.shape[1] for layer in weights] != sizes[1:]:
            raise ValueError(
                "warm_start and partial_fit cannot change hidden_layer_sizes, nor switch "
                "reconstruction on or off."
            )
        return weights

    def _show(self, network: PackedNetwork) -> None:
        """Point the fitted attributes at the network's current weights."""
        *coefs, coef = network.coefs
        *intercepts, intercept = network.intercepts
        units = sum(head[2] for head in self.heads_)
        self._publish([*coefs, coef[:, :units]], [*intercepts, intercept[:units]])
        self.waves_, decodes = network.waves, len(intercept) > units
        self.decoder_ = np.vstack([coef[:, units:], intercept[units:]]) if decodes else None

    def _advance(
        self,
        network: PackedNetwork,
        solver: Solver,
        rate: float,
        judge: Callable[[PackedNetwork], float] | None = None,
    ) -> Epoch:
        loss, score = solver.advance(rate), None
        self._show(network)
        self.loss_curve_.append(loss)
        self.n_iter_ = len(self.loss_curve_)
        if judge:
            score = float(judge(network))
            self.validation_scores_ = self.validation_scores_ or []
            self.validation_scores_.append(score)
        if self.verbose:
            scored = "" if score is None else f", validation score {score:.6g}"
            print(f"Epoch {self.n_iter_}: loss {loss:.6g}{scored}")
        return Epoch(self.n_iter_, loss, score)

    def _judge(
        self, held: IndexedRows, X: Any, y: Any, sample_weight: Any
    ) -> Callable[[PackedNetwork], float]:
        """A function that scores the `held` rows. A scorer gets them as the user gave them."""
        from hpsearch.nn.layout import pack_heads
        from hpsearch.nn.training import averaged

        heads = pack_heads(averaged(self._heads(), held))
        if sample_weight is None or self.scoring is None:
            if quick := self._quick_score(held.targets[held.index]):
                return lambda network: quick(network.evaluate(held, heads)[0])
            if self.scoring is None:
                return lambda network: -network.evaluate(held, heads)[1]

        from sklearn.metrics import get_scorer  # Slow to import, and seldom needed.

        scorer, extras = get_scorer(self.scoring), {}
        if sample_weight is not None and isinstance(self.scoring, str):
            extras["sample_weight"] = check_weights(sample_weight, len(held.targets))[held.index]
        if len(held.index) < len(held.targets):
            X, y = (_safe_indexing(part, held.index) for part in indexable(X, y))
        return lambda _: scorer(self, X, y, **extras)


def tell_groups(model: Any, sizes: list[int]) -> None:
    """Tell a network that has embeddings how many inputs each column became."""
    if isinstance(model, BaseNetwork) and (model.embedding_size or model.periodic):
        model.input_groups = sizes
