"""The part of a model family that runs in workers: it builds models and fits them on the folds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.folds import Fold
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.search.job import Evaluation, Job, Refit, Result
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.objectives import Values
from hpsearch.spec.space import Params
from hpsearch.utils import clock
from hpsearch.utils.errors import did_you_mean

_LATE = 0.8
"""A best epoch this far into a shortened fit was chosen by the time, not by the data."""
# An average of models bears more overfitting than the lone model that was stopped early.
_REFIT_EPOCHS_FACTOR = 1.5

Step = TypeVar("Step")
Outcome = TypeVar("Outcome")


class Allowance:
    """The time that a job may take."""

    def __init__(self, seconds: float, scoring_steps: float) -> None:
        """`scoring_steps` is what follows the last step, as a number of steps."""
        self._steps_ahead = 1 + scoring_steps
        self._last = clock.now()
        self._deadline = self._last + seconds
        self.is_spent = False

    @property
    def left(self) -> float:
        return clock.until(self._deadline)

    def count_step(self) -> None:
        """Note a step. The time is spent once another step like the last would not fit."""
        before, self._last = self._last, clock.now()
        self.is_spent = self._steps_ahead * (self._last - before) > self.left

    def counting(self, steps: Generator[Step, None, Outcome]) -> Generator[Step, None, Outcome]:
        self._last = clock.now()
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as stop:
                    return stop.value
                self.count_step()
                yield step


@dataclass(frozen=True, kw_only=True)
class Trainer(ABC):
    """The objective of a study on data."""

    fixed: Params
    folds: EncodedFolds

    pilot_rows: ClassVar[int] = 1000
    """A number of rows so small that a first fit is quick, and enough for its time to tell."""

    @property
    def resumes(self) -> bool:
        """Whether it pauses at the stop of a job's leg, and goes on from there in the next."""
        return False

    @abstractmethod
    def build(self, params: Params, seed: int) -> Any:
        """An unfitted model. `params` override the fixed settings."""

    @property
    @abstractmethod
    def is_seeded(self) -> bool:
        """Whether another seed could give another model."""

    @abstractmethod
    def _on_folds(self, job: Job, allowance: Allowance) -> Evaluation: ...

    @abstractmethod
    def _on_all_rows(self, job: Job, refit: Refit, allowance: Allowance) -> Evaluation: ...

    @property
    def metric(self) -> Metric:
        return self.folds.metric

    def on(self, fold: Fold) -> Self:
        """The same trainer with only this fold."""
        return replace(self, folds=replace(self.folds, each=[fold]))

    def warm_up(self) -> None:
        self.folds.chance_on(self.folds[0])  # Some metrics are slow to import.

    def evaluate(self, job: Job) -> Evaluation:
        if job.refit is None:
            return self._on_folds(job, Allowance(job.seconds, scoring_steps=0.5))
        return self._on_all_rows(job, job.refit, Allowance(job.seconds, scoring_steps=0.05))

    def check(self, params: Params) -> None:
        """Raise a ValueError for settings that are known not to work."""
        self.build(params, seed=0)

    def is_untuned(self, params: Params) -> bool:
        """Whether these settings only repeat the fixed ones and the defaults."""
        usual = self.build({}, 0).get_params()
        if len(self.metric.outputs.widths) > 1:  # The model may be wrapped, once for each target.
            usual = {name.removeprefix("estimator__"): each for name, each in usual.items()} | usual
        plain = int | float | str | list | tuple | None
        return all(
            name in usual
            and isinstance(usual[name], plain)
            and canonical(value) == canonical(usual[name])
            for name, value in params.items()
        )

    def foresee(self, params: Params) -> Values:
        """The values of a trial that its settings fix, or at least bound from above."""
        return {}

    def encoder_for(self, params: Params, usual: TableEncoder) -> TableEncoder:
        """The unfitted encoder that goes with `build`."""
        return usual

    def recipe(self, params: Params, details: Params) -> Any:
        """A model that needs no validation rows, for a trial whose result had these `details`."""
        return self.build(params, seed=0)

    def refit_epochs(self, job: Job, details: Params, is_blended: bool) -> int:
        """The epochs or rounds for a refit of a job whose result had these `details`."""
        return details.get("best_step", 1)

    def gains_from_refits(self, params: Params) -> bool:
        """Whether refits should join sound fold models in a blend."""
        return False

    def _with_class_codes(self, settings: Params) -> Params:
        """The settings with classes by their codes, as models see them. Users write their names."""
        weights, labels = settings.get("class_weight"), self.folds.labels
        if not isinstance(weights, dict):
            return settings
        codes = {label.casefold(): code for code, label in enumerate(labels)}
        for label in map(str, weights):
            if label.casefold() not in codes:
                hint = did_you_mean(label, labels)
                raise ValueError(f"class_weight names '{label}', which is not a class. {hint}")
        coded = {codes[str(label).casefold()]: weight for label, weight in weights.items()}
        return settings | {"class_weight": coded}


class IterativeTrainer(Trainer):
    """A trainer whose fits report after each epoch, and so can be cut short.

    Its results have `epochs` and `best_step` among their details.
    """

    @abstractmethod
    def stopping(self, params: Params) -> tuple[int, int | None]:
        """The most epochs of a fit, and its patience if it stops early."""

    def likely_epochs(self, job: Job, result: Result) -> float:
        """The epochs that a job would take at full fidelity, with all the time that it needs."""
        (most, patience), done = self.stopping(job.params), result.details["epochs"]
        if patience is None:
            return most
        if not result.is_partial:
            return done
        soonest = min(result.details["best_step"] + patience, most)
        is_past_its_best = result.details["best_step"] < _LATE * done
        return soonest if is_past_its_best else math.sqrt(soonest * most / 2)

    def refit_epochs(self, job: Job, details: Params, is_blended: bool) -> int:
        (most, patience), best = self.stopping(job.params), details["best_step"]
        was_held_back = job.fidelity.epochs < 1 and best > _LATE * job.fidelity.epochs * most
        if was_held_back or patience is None:
            return most
        return min(math.ceil((_REFIT_EPOCHS_FACTOR if is_blended else 1) * best), most)
