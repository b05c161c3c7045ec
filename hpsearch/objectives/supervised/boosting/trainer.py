"""A trial of boosted trees: the folds grow side by side, and stop at one round."""

import math
import warnings
from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from hpsearch.data.folds import Fold
from hpsearch.model.boosting.estimator import BoostedTrees, Fit
from hpsearch.model.boosting.library import Library, Problem, library_named, only
from hpsearch.model.column_settings import PLACED, monotone_among
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.folds import Measures
from hpsearch.objectives.supervised.trainer import Allowance, IterativeTrainer
from hpsearch.search.checkpoints import load_arrays, save_arrays
from hpsearch.search.job import Evaluation, Fidelity, Job, Progress, Refit, Result, derive_seed
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.objectives import Values
from hpsearch.spec.space import Params
from hpsearch.spec.trial import RECORDED, as_error
from hpsearch.utils import clock

_PATIENCE_AT_RATE_ONE, _PATIENCES = 3, (20, 300)
_LEAST_GAIN = 1e-3
"""The share of the error that a fit must shed within the default patience. Some creep for ever."""
_REPORTS_A_DOUBLING, _LONGEST_STRIDE = 8, 32
_SECONDS_A_STRETCH = 0.1
_SHARE_FOR_CLOSING = 0.25
"""What storing and scoring a model takes, as a share of growing it."""
_MOST_BINNED_CELLS = 300_000_000
_ROWS_TO_CHECK, _USUAL_ROUNDS = 50, 400
_FOR_TWO_CLASSES = (
    "scale_pos_weight", "is_unbalance", "pos_bagging_fraction", "neg_bagging_fraction"
)  # fmt: skip
_FOR_A_BLEND = 1.25
"""An average of models bears more rounds than the lone one that was stopped early."""


class BinnedRows:
    """One process's binned folds. When it is full, the one that was used longest ago goes."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Any, int]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def get(self, key: Hashable, library: Library, problem: Problem, settings: Params) -> Any:
        found = self._made.pop(key, None) or (library.binned(problem, settings), problem.X.size)
        while self._made and found[1] + sum(n for _, n in self._made.values()) > _MOST_BINNED_CELLS:
            del self._made[next(iter(self._made))]
        self._made[key] = found
        return found[0]


@dataclass
class _Standing:
    """How far a trial has come."""

    done: int = 0
    best: int = 0
    gained: int = 0
    """The last round that was worth waiting for."""
    error: float = math.inf
    error_at_gain: float = math.inf
    """At those two rounds, by the metric that stops the fits."""
    values: Sequence[float] = ()
    """At the best round, each fold's by the study's metric."""
    contents: Mapping[int, Sequence[bytes]] = field(default_factory=dict)
    """The models of the last leg, by fold and target."""

    @classmethod
    def of(cls, job: Job) -> Self:
        saved, stop = load_arrays(job), (job.leg and job.leg.stop) or math.inf
        # A search may have been killed before it stored the pause.
        if not saved or (facts := saved.pop("standing").tolist())[0] >= stop:
            return cls()
        contents: dict[int, list[bytes]] = {}
        for name, content in saved.items():
            contents.setdefault(int(name.partition("/")[0]), []).append(content.tobytes())
        return cls(
            int(facts[0]), int(facts[1]), int(facts[2]), facts[3], facts[4], facts[5:], contents
        )

    def note(self, values: Sequence[float], error: float, least_gain: float | None) -> None:
        """Take in the latest round's scores. Without a `least_gain`, the latest is the best."""
        if error < self.error or least_gain is None or not self.best:
            self.best, self.error, self.values = self.done, error, values
        if error + (least_gain or 0) * abs(error) < self.error_at_gain:
            self.gained, self.error_at_gain = self.done, error

    def save(self, job: Job, fits: Mapping[int, Fit]) -> None:
        arrays = {
            f"{number}/{target}": np.frombuffer(growth.content(self.done), np.uint8)
            for number, fit in fits.items()
            for target, growth in enumerate(fit.growths)
        }
        facts = np.array(
            [self.done, self.best, self.gained, self.error, self.error_at_gain, *self.values]
        )
        save_arrays(job, arrays | {"standing": facts})


@dataclass(frozen=True, kw_only=True)
class BoostingTrainer(IterativeTrainer):
    library: str
    _binned: BinnedRows = field(default_factory=BinnedRows, init=False, compare=False)

    pilot_rows = 10_000

    @property
    def adapter(self) -> Library:
        return library_named(self.library)

    @property
    def resumes(self) -> bool:
        return self.adapter.resumes

    def settings(self, params: Params) -> Params:
        """All that is set, under the usual names."""
        fixed, own = map(self.adapter.checked, (self.fixed, params))
        return self._with_class_codes(fixed | own)

    def build(self, params: Params, seed: int) -> BoostedTrees:
        settings = {"random_state": seed} | self.settings(params)
        positive = self.metric.positive if self.metric.outputs.has_two_classes else 1
        return BoostedTrees(self.library, settings, self._loss(settings), positive)

    def recipe(self, params: Params, details: Params) -> BoostedTrees:
        rounds = {self.adapter.rounds: details["best_step"]} if "best_step" in details else {}
        return self.build(self.adapter.checked(params) | rounds, 0)

    def _loss(self, settings: Params) -> str:
        """The study's metric, if the library has it and the targets are learnt on its scale."""
        scale, scorer = self.metric.outputs.scale, self.metric.scorer
        if self.metric.outputs.task == "classification":
            return "classes"
        is_as_given = scale.shift is None and not any(fold.trend for fold in self.folds)
        if is_as_given and scale.error and self.adapter.has_loss(scale.error):
            return scale.error
        # For an absolute error the libraries refit the leaves, regardless of constraints.
        return "absolute" if "absolute" in scorer and not monotone_among(settings) else "squared"

    @property
    def is_seeded(self) -> bool:
        return "random_state" not in self.adapter.checked(self.fixed)

    def warm_up(self) -> None:
        super().warm_up()
        X = np.arange(_ROWS_TO_CHECK, dtype=np.float32)[:, None]
        model = BoostedTrees(self.library, {})
        with model.growing(X, X[:, 0], None, X) as fit:  # Some compile or import on first use.
            fit.grow(1)
            fit.predict(X)

    def check(self, params: Params) -> None:
        """Our own checks, and then the library's, which only a fit brings out."""
        model, (rounds, patience) = self.build(params, 0), self.stopping(params)
        for name, value in ((self.adapter.rounds, rounds), (self.adapter.patience, patience or 1)):
            if type(value) is not int or value < 1:
                raise ValueError(f"{name} must be a positive whole number, and not {value!r}.")
        self._check_against_the_target(model.settings)
        fold = self.folds[-1].labelled()
        fold = fold.reduced(_ROWS_TO_CHECK / len(fold.y)).validating_on(slice(0))
        try:
            # Any warning would be about so few rows, and not about the study.
            with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
                self._fit(stack, model, fold, None).grow(1)
        except ValueError as error:
            raise ValueError(str(error).partition("\n")[0]) from None
        except Exception as error:  # Each library has a class of its own.
            raise ValueError(f"{self.adapter.title} refuses this: {error}") from None

    def _check_against_the_target(self, settings: Params) -> None:
        """The libraries ignore most settings that are for another kind of target."""
        classes, usual = len(self.folds.labels), self.adapter.defaults
        if (constraint := monotone_among(settings)) and classes > 2:
            raise ValueError(f"{constraint} needs a number or two classes to predict.")
        for name in (name for name, each in settings.items() if each not in (None, usual[name])):
            if name in (*_FOR_TWO_CLASSES, "class_weight") and not classes:
                raise ValueError(f"{name} needs classes to predict. `data.weight` weighs rows.")
            if name in _FOR_TWO_CLASSES and classes > 2:
                raise ValueError(f"{name} needs two classes. `class_weight` weighs any number.")
        weights = settings.get("class_weight")
        if not (weights in (None, "balanced") or isinstance(weights, dict)):
            raise ValueError(
                "class_weight takes `balanced`, or the classes' names with their weights, "
                f"as in {{{self.folds.labels[0]}: 3}}."
            )

    def is_untuned(self, params: Params) -> bool:
        usual = self.adapter.defaults | self.settings({})
        return canonical(usual | self.settings(params)) == canonical(usual)

    def gains_from_refits(self, params: Params) -> bool:
        return True

    def stopping(self, params: Params) -> tuple[int, int | None]:
        """Unless it is set, the patience is the longer the lower the learning rate is."""
        settings = self.adapter.defaults | self.settings(params)
        if (patience := settings[self.adapter.patience]) is None:
            patience = round(_PATIENCE_AT_RATE_ONE / settings["learning_rate"])
            patience = int(np.clip(patience, *_PATIENCES))
        return settings[self.adapter.rounds], patience or None

    def refit_epochs(self, job: Job, details: Params, is_blended: bool) -> int:
        """The folds' best round. A sample of the rows is learnt sooner than all of them."""
        most, patience = self.stopping(job.params)
        best = details["best_step"] * (_FOR_A_BLEND if is_blended else 1)
        if details["best_step"] >= _cut_down(most, job.fidelity):
            best /= job.fidelity.epochs
        return most if patience is None else min(math.ceil(best / job.fidelity.rows**0.5), most)

    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation:
        folds, (most, patience) = self.folds.for_job(job), self.stopping(job.params)
        most, now = _cut_down(most, job.fidelity), _Standing.of(job)
        pause = job.leg.stop if job.leg and self.resumes and not job.trace else None
        is_ours = self.settings(job.params).get(self.adapter.patience) is None
        least_gain = _LEAST_GAIN * is_ours

        def goes_on() -> bool:
            return now.done < most and now.done - now.gained < (patience or most)

        with ExitStack() as stack:
            fits, began = {}, clock.now()
            for n, fold in folds.items():
                model = self.build(job.params, derive_seed(job.seed, "fold", n))
                key, earlier = (n, job.fidelity.rows, job.share), now.contents.get(n, ())
                fits[n] = self._fit(stack, model, fold, key, earlier)
            pacer = _Pacer(list(fits.values()), allowance, now.done, clock.now() - began)
            while goes_on() and not pacer.is_spent:
                report = min(_next_report(now.done), pause or math.inf)
                now.done = yield from pacer.grow(int(min(report, most)))
                values, error = self._scores(fits, folds)
                now.note(values, error, None if patience is None else least_gain)
                if now.done == report:  # The pruner compares trials at the same rounds.
                    yield Progress(now.done, fmean(values), self._recorded(fits, folds, now.done))
                if now.done == pause and goes_on() and not pacer.is_spent:
                    now.save(job, fits)
                    return Result(
                        fmean(now.values), {RECORDED: self._recorded(fits, folds)}, is_paused=True
                    )
            save_arrays(job, {})
            return replace(self._result(job, fits, folds, now), is_partial=goes_on())

    def _result(
        self, job: Job, fits: Mapping[int, Fit], folds: dict[int, Fold], now: _Standing
    ) -> Result:
        is_rescaled, values = self.metric.outputs.scale.shift is not None, list(now.values)
        kept = {
            n: self._in_units(fit.model.keep(fit, now.best), folds[n])
            for n, fit in fits.items()
            if job.keep or job.trace or self.folds.measures or is_rescaled
        }
        if is_rescaled:  # Only a finished model has its correction for bias.
            values = [self.folds.score(kept[n], fold.validation) for n, fold in folds.items()]
        return self.folds.result(job, kept, folds, values, best_step=now.best, epochs=now.done)

    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation:
        whole, encoder = self.folds.for_refit(job, refit)
        model, key = self.build(job.params, job.seed), ("refit", refit.fold, refit.with_test)
        with ExitStack() as stack:
            fit = self._fit(stack, model, whole.validating_on(slice(0)), key)
            done = yield from _Pacer([fit], allowance).grow(refit.epochs)
            model.keep(fit, done)
        fitted = self._in_units(model, whole)
        return self.folds.refit_result(refit, fitted, whole, encoder, done / refit.epochs)

    def _fit(
        self,
        stack: ExitStack,
        model: BoostedTrees,
        fold: Fold,
        key: Hashable,
        earlier: Sequence[bytes] = (),
    ) -> Fit:
        """`key` tells the fold's training rows from others, if they are worth keeping binned."""
        X, y, weights = fold.labelled().training
        shaping = only(model.settings, [*self.adapter.binning, "class_weight", *PLACED])

        def binner(target: int, problem: Problem, settings: Params) -> Any:
            return self._binned.get((key, target, repr(shaping)), self.adapter, problem, settings)

        model.tell_inputs(fold.inputs)
        y = self.metric.outputs.scale.residual(X, y, fold.trend)
        growing = model.growing(X, y, weights, fold.X_val, binner if key else None, earlier)
        return stack.enter_context(growing)

    def _scores(
        self, fits: Mapping[int, Fit], folds: Mapping[int, Fold]
    ) -> tuple[list[float], float]:
        """Each fold's score as things stand, and the error to stop by."""
        layout, stops_by = self.metric.outputs, self.stops_by
        outputs = [
            layout.of(layout.scale.undone(fit, fold.trend), fold.X_val)
            for fit, fold in zip(fits.values(), folds.values(), strict=True)
        ]

        def scored(metric: Metric) -> list[float]:
            pairs = zip(folds.values(), outputs, strict=True)
            return [metric.of(fold.y_val, each, fold.weights_val) for fold, each in pairs]

        values = scored(self.metric)
        own = values if stops_by is self.metric else scored(stops_by)
        return values, as_error(fmean(own), stops_by.direction)

    def _recorded(
        self, fits: Mapping[int, Fit], folds: Mapping[int, Fold], done: int = 1
    ) -> Values:
        """The other scores, at rounds 1, 2, 4 and so on. Only a whole model has a latency."""
        undone, measures = self.metric.outputs.scale.undone, self.folds.measures
        fitted = [(undone(fit, folds[n].trend), folds[n]) for n, fit in fits.items()]
        return Measures(measures.scores).of(fitted, self.metric) if done.bit_count() == 1 else {}

    @property
    def stops_by(self) -> Metric:
        """A metric with a threshold is flat or jagged from round to round."""
        metric = self.metric
        return replace(metric.plain, scorer="neg_log_loss") if metric.takes_a_threshold else metric

    def _in_units(self, model: BoostedTrees, fold: Fold) -> Any:
        return self.metric.outputs.scale.in_units(model, *fold.training, fold.trend)


def _cut_down(most: int, fidelity: Fidelity) -> int:
    """A time limit's share is one of the rounds that a fit is likely to take."""
    return most if fidelity.epochs == 1 else math.ceil(fidelity.epochs * min(most, _USUAL_ROUNDS))


def _next_report(done: int) -> int:
    """Each of the first rounds is scored, and then ever fewer, as a round changes ever less."""
    stride = 1 << max((done // _REPORTS_A_DOUBLING).bit_length() - 1, 0)
    stride = min(stride, _LONGEST_STRIDE)
    return (done // stride + 1) * stride


class _Pacer:
    """Grows fits in short stretches, so that they can be stopped, and end within their time."""

    def __init__(
        self, fits: Sequence[Fit], allowance: Allowance, done: int = 0, least: float = 0
    ) -> None:
        """They grow for `least` seconds at any rate, lest a pilot take binning for rounds."""
        self._least = least
        self._fits, self._allowance, self._began = fits, allowance, clock.now()
        self._done, self._stretch, self.is_spent = done, 1, False

    def grow(self, rounds: int) -> Generator[None, None, int]:
        """Return the rounds that there are by then, which are fewer if time ran out."""
        while self._done < rounds and not self.is_spent:
            began, more = clock.now(), min(self._stretch, rounds - self._done)
            self._done += more
            for fit in self._fits:
                fit.grow(self._done)
            a_round = max(clock.now() - began, 1e-6) / more
            self._stretch = max(min(int(_SECONDS_A_STRETCH / a_round), 2 * self._stretch), 1)
            taken = clock.now() - self._began
            needed = self._stretch * a_round + _SHARE_FOR_CLOSING * taken
            self.is_spent = taken >= self._least and needed > self._allowance.left
            yield None
        return self._done
