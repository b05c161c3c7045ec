"""A trial of SearchCV: one candidate on every fold, judged after each."""

import traceback
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter
from typing import Any

from sklearn import clone, get_config, set_config

from hpsearch.errors import InputError, did_you_mean
from hpsearch.objectives.base import Evaluation, Failure, Job, Progress, Result
from hpsearch.searchcv.sample import Sample, Split
from hpsearch.searchcv.scorers import Scorers
from hpsearch.searchcv.space import Candidates
from hpsearch.spec.space import Params

Measures = dict[str, float]
"""A fold's times and scores, under the names that they have in `cv_results_`."""


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    estimator: Any
    candidates: Candidates
    sample: Sample
    splits: Sequence[Split]
    scorers: Scorers
    seed: int | None = None
    """For the estimators that have no `random_state` of their own."""
    scores_training: bool = False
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
            # As in scikit-learn, a space may hold any number of settings that cannot be fitted.
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            return Failure(cause, traceback.format_exc(limit=-3), diverged=True)

    def attempt(self, plain: Params) -> Generator[Progress, None, Result]:
        """`evaluate`, but an estimator's error is raised."""
        folds = []
        for train, test in self.splits:
            training, began = self.sample.part(train, train), perf_counter()
            model = training.fit(self.build(plain))
            folds.append(self._measure(model, (train, test), perf_counter() - began))
            yield Progress(len(folds), fmean(map(self._guiding, folds)))
        return self._result(folds)

    def _measure(self, model: Any, split: Split, fit_seconds: float) -> Measures:
        def scores(side: str, rows: Any) -> Measures:
            part = self.sample.part(rows, split[0])
            found = self.scorers.of(model, part.X, part.y, part.score_params)
            return {f"{side}_{name}": value for name, value in found.items()}

        began = perf_counter()
        tested = scores("test", split[1])
        measures = {"fit_time": fit_seconds, "score_time": perf_counter() - began, **tested}
        return measures | scores("train", split[0]) if self.scores_training else measures

    def _guiding(self, fold: Measures) -> float:
        scores = {name[5:]: value for name, value in fold.items() if name.startswith("test_")}
        return scores[self.scorers.guide(scores)]

    def _result(self, folds: Sequence[Measures]) -> Result:
        values = list(map(self._guiding, folds))
        measures = {name: [fold[name] for fold in folds] for name in folds[0]}
        return Result(fmean(values), {"folds": values, "measures": measures})
