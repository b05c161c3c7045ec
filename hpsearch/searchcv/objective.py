"""A trial of SearchCV: one candidate on every fold, judged after each."""

import json
import math
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import clone, get_config, set_config
from sklearn.utils import _safe_indexing, indexable  # Public, in spite of its name.

from hpsearch.search.job import Evaluation, Failure, Job, Progress, Result
from hpsearch.searchcv.scorers import Scorers
from hpsearch.searchcv.space import Candidates
from hpsearch.spec.space import Params
from hpsearch.spec.trial import Trial
from hpsearch.utils.errors import InputError, did_you_mean

Split = tuple[np.ndarray, np.ndarray]
# A failed trial has no details, so its record ends the text of its reason.
_RECORD_MARK = "\nBy fold: "


@dataclass(frozen=True)
class Sample:
    """The arguments of `fit`, or their part in a fold."""

    X: Any
    y: Any
    fit_params: Params
    score_params: Params
    is_pairwise: bool = False
    """`X` holds a column for each row, as a precomputed kernel does."""

    def part(self, rows: np.ndarray, training: np.ndarray) -> "Sample":
        """A copy of these rows, for a model that learns from the `training` rows."""
        X = _safe_indexing(self.X, rows)
        return replace(
            self,
            X=_safe_indexing(X, training, axis=1) if self.is_pairwise else X,
            y=None if self.y is None else _safe_indexing(self.y, rows),
            fit_params=self._cut(self.fit_params, rows),
            score_params=self._cut(self.score_params, rows),
        )

    def fit(self, model: Any) -> Any:
        model.fit(*((self.X,) if self.y is None else (self.X, self.y)), **self.fit_params)
        return model

    def _cut(self, params: Params, rows: np.ndarray) -> Params:
        """An argument with an entry for each row is cut, and any other passes whole."""
        count = _length(self.X)
        return {
            name: _safe_indexing(indexable(value)[0], rows) if _length(value) == count else value
            for name, value in params.items()
        }


def by_rows(value: Any) -> Any:
    """`value` in a form from which rows can be picked."""
    if sparse.issparse(value):
        return value.tocsr()
    is_opaque = hasattr(value, "__array__") and not hasattr(value, "__getitem__")
    return np.asarray(value) if is_opaque else value


def _length(value: Any) -> int | None:
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    return len(value) if isinstance(value, list | tuple) else None


@dataclass
class FoldOutcome:
    measures: dict[str, float] = field(default_factory=dict)
    """Times and scores, under the names that they have in `cv_results_`."""
    value: float = math.nan
    """The score that the search maximises."""
    fit_error: str = ""
    score_errors: list[str] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return math.isfinite(self.value) and not (self.fit_error or self.score_errors)


def conclude(folds: Sequence[FoldOutcome], error_score: float) -> Result | Failure:
    """A candidate fails if no fold could be fitted, or if its mean score is not finite."""
    names = dict.fromkeys(name for fold in folds for name in fold.measures)
    values = [fold.value for fold in folds]
    record: dict[str, Any] = {
        "folds": values,
        "measures": {
            name: [fold.measures.get(name, error_score) for fold in folds] for name in names
        },
        "fit_errors": [fold.fit_error for fold in folds if fold.fit_error],
        "score_errors": [error for fold in folds for error in fold.score_errors],
    }
    if len(record["fit_errors"]) < len(folds) and all(map(math.isfinite, values)):
        return Result(fmean(values), record)
    errors = [*record["fit_errors"], *record["score_errors"], f"the folds scored {values}"]
    cause, _, detail = errors[0].partition("\n")
    # As in scikit-learn, a space may hold any number of settings that cannot be fitted.
    return Failure(cause, detail + _RECORD_MARK + json.dumps(record), diverged=True)


def record_of(trial: Trial) -> dict[str, Any]:
    """Empty for a trial that was pruned, or that ended before its last fold."""
    _, mark, text = trial.reason.rpartition(_RECORD_MARK)
    return dict(json.loads(text)) if mark else trial.details


def reason_of(trial: Trial) -> str:
    return trial.reason.partition(_RECORD_MARK)[0]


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
