"""A trial of SearchCV: one candidate on every fold, judged after each."""

import math
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter
from typing import Any

from sklearn import clone, get_config, set_config

from hpsearch.search.job import Evaluation, Failure, Job, Progress
from hpsearch.searchcv.outcomes import FoldOutcome, conclude
from hpsearch.searchcv.sample import Sample, Split
from hpsearch.searchcv.scorers import Scorers
from hpsearch.searchcv.space import Candidates
from hpsearch.spec.space import Params
from hpsearch.utils.errors import InputError, did_you_mean


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    estimator: Any
    candidates: Candidates
    sample: Sample
    splits: Sequence[Split]
    scorers: Scorers
    seed: int | None = None
    """The seed for the estimators that have no `random_state` of their own."""
    scores_training: bool = False
    error_score: float | str = math.nan
    config: Params = field(default_factory=get_config)

    @property
    def steps(self) -> int:
        return len(self.splits)

    def build(self, plain: Params) -> Any:
        model = clone(self.estimator).set_params(**clone(self.candidates.meant(plain), safe=False))
        if self.seed is not None:
            unseeded = [
                name
                for name, value in model.get_params().items()
                if name.rpartition("__")[2] == "random_state" and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, self.seed))
        return model

    def check_names(self) -> None:
        known = self.estimator.get_params()
        for plain in self.candidates.space.examples():
            try:
                self.build(plain)
            except ValueError:
                meant = self.candidates.meant(plain)
                for name in meant:
                    is_nested = any(name.startswith(f"{each}__") for each in meant)
                    if name not in known and not is_nested:
                        message = f"there is no such parameter. {did_you_mean(name, known)}"
                        raise InputError(message, f"space.{name}") from None
                raise

    def warm_up(self) -> None:
        set_config(**self.config)

    def evaluate(self, job: Job) -> Evaluation:
        try:
            return (yield from self.attempt(job.params))
        except MemoryError:
            raise
        except Exception as error:
            cause, _, detail = _told(error).partition("\n")
            return Failure(cause, detail, diverged=True)

    def attempt(self, plain: Params) -> Evaluation:
        """`evaluate`, but an error that `error_score` does not cover is raised."""
        folds: list[FoldOutcome] = []
        for split in self.splits:
            folds.append(self._try_fold(plain, split))
            # A candidate with a failure is not pruned, so that the failure is reported.
            is_sound = all(each.is_sound for each in folds)
            yield Progress(len(folds), fmean(each.value for each in folds)) if is_sound else None
        return conclude(folds, self.failed_score)

    @property
    def failed_score(self) -> float:
        return math.nan if self.error_score == "raise" else float(self.error_score)

    def _try_fold(self, plain: Params, split: Split) -> FoldOutcome:
        model, training = self.build(plain), self.sample.part(split[0], split[0])
        began = perf_counter()
        try:
            training.fit(model)
        except Exception as error:
            times = {"fit_time": perf_counter() - began, "score_time": 0.0}
            return FoldOutcome(times, self.failed_score, fit_error=self._tolerate(error))
        return self._measure(model, split, perf_counter() - began)

    def _measure(self, model: Any, split: Split, fit_seconds: float) -> FoldOutcome:
        outcome = FoldOutcome({"fit_time": fit_seconds}, self.failed_score)

        def score(side: str, rows: Any) -> dict[str, float]:
            part = self.sample.part(rows, split[0])
            found, errors = self.scorers.of(model, part.X, part.y, part.score_params)
            outcome.score_errors += map(self._tolerate, errors)
            outcome.measures |= {f"{side}_{name}": value for name, value in found.items()}
            return found

        began = perf_counter()
        if tested := score("test", split[1]):
            guide = self.scorers.guide(self.scorers.names or tested)
            outcome.value = tested.get(guide, self.failed_score)
        outcome.measures["score_time"] = perf_counter() - began
        if self.scores_training:
            score("train", split[0])
        return outcome

    def _tolerate(self, error: Exception) -> str:
        if self.error_score == "raise" or isinstance(error, MemoryError):
            raise error
        return _told(error)


def _told(error: Exception) -> str:
    """A line that sums the error up, and then its traceback."""
    summary = f"{type(error).__name__}: {error}".splitlines()[0]
    return f"{summary}\n{''.join(traceback.format_exception(error, limit=-3))}"
