"""Trials as scikit-learn's searches report them: `cv_results_`, warnings and exception types."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from hpsearch.searchcv.objective import CrossValidation, reason_of, record_of
from hpsearch.searchcv.scorers import SINGLE
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError

_CALLER_OF_FIT = 4


def cv_results(trials: Sequence[Trial], objective: CrossValidation) -> dict[str, Any]:
    """A pruned trial's partial scores are not comparable, so they are NaN but for `last_score`."""
    params = [objective.candidates.meant(trial.params) for trial in trials]
    states = np.array([trial.state.value for trial in trials])
    measured = [record_of(trial).get("measures", {}) for trial in trials]
    count = len(objective.splits)
    # Candidates without scores rank below all others, and the pruned first among them.
    is_unfitted = np.array([is_unfittable(trial, count) for trial in trials])
    tiers = 2 * is_unfitted + (states == State.PRUNED)

    def by_fold(name: str, failed: float) -> np.ndarray:
        fillers = np.where(states == State.PRUNED, np.nan, failed)
        rows = zip(measured, fillers, strict=True)
        return np.array([each.get(name, [fill] * count) for each, fill in rows], dtype=float)

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results |= _moments(name, by_fold(name, np.nan))
    for name in objective.candidates.parameters:
        results[f"param_{name}"] = _parameter_column(name, params)
    results["params"] = params
    tested = (key[5:] for each in measured for key in each if key.startswith("test_"))
    for score in objective.scorers.names or list(dict.fromkeys(tested)) or [SINGLE]:
        for side in ("test", "train") if objective.scores_training else ("test",):
            folds = by_fold(name := f"{side}_{score}", objective.failed_score)
            results |= {f"split{index}_{name}": column for index, column in enumerate(folds.T)}
            results |= _moments(name, folds)
            if side == "test":
                results[f"rank_{name}"] = _ranks(results[f"mean_{name}"], tiers)
    return results | {
        "state": states,
        "last_step": np.array([trial.last_step for trial in trials]),
        "last_score": np.array([trial.value for trial in trials], dtype=float),
    }


def _moments(name: str, folds: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(invalid="ignore"):  # A score may be infinite.
        return {f"mean_{name}": folds.mean(axis=1), f"std_{name}": folds.std(axis=1)}


def _parameter_column(name: str, params: Sequence[dict[str, Any]]) -> np.ma.MaskedArray:
    used = [each[name] for each in params if name in each]
    is_numeric = all(isinstance(value, Real | np.bool_) for value in used)
    # In a column of numbers, 1, 1.0 and True would be one value.
    is_numeric = is_numeric and len(set(used)) == len({(type(each), each) for each in used})
    column = np.ma.masked_all(len(params), np.array(used).dtype if is_numeric else object)
    for index, each in enumerate(params):
        if name in each:
            column[index] = each[name]
    return column


def _ranks(means: np.ndarray, tiers: np.ndarray) -> np.ndarray:
    """Ranks by score, then the pruned candidates, then those with NaN or with no fit at all."""
    tiers = np.where((tiers == 0) & np.isnan(means), 2, tiers)
    ranks = np.array([np.count_nonzero(tiers < tier) + 1 for tier in tiers], np.int32)
    ranks[tiers == 0] = rankdata(-means[tiers == 0], method="min")
    return ranks


class RefitTypeError(InputError, TypeError):
    """A `refit` function returned something other than a whole number."""


class RefitIndexError(InputError, IndexError):
    """A `refit` function returned the index of no candidate."""


def fit_errors(trial: Trial, folds: int) -> list[str]:
    """An entry for each failed fit. A trial that failed as a whole counts for all its folds."""
    record = record_of(trial)
    if trial.state == State.FAIL and not record:
        return [reason_of(trial)] * folds
    return list(record.get("fit_errors", []))


def is_unfittable(trial: Trial, folds: int) -> bool:
    return len(fit_errors(trial, folds)) == folds


def warn_of_failures(
    trials: Sequence[Trial], results: dict[str, Any], folds: int, error_score: float
) -> None:
    scored = f"The score on these folds is set to {error_score}"
    for error in Counter(e for each in trials for e in record_of(each).get("score_errors", [])):
        warnings.warn(f"Scoring failed. {scored}. Details:\n{error}", stacklevel=_CALLER_OF_FIT)
    if errors := Counter(error for each in trials for error in fit_errors(each, folds)):
        failed = sum(bool(fit_errors(each, folds)) for each in trials)
        details = (f"{count} fits failed with {error}" for error, count in errors.items())
        message = (
            f"{errors.total()} fits failed out of a total of {len(trials) * folds}, in {failed} of "
            f"{len(trials)} candidates. {scored}. To debug them, set error_score='raise'.\n\n"
        )
        warnings.warn(message + "\n".join(details), FitFailedWarning, stacklevel=_CALLER_OF_FIT)
    unpruned = results["state"] != State.PRUNED
    for key, means in results.items():
        if key.startswith(("mean_test_", "mean_train_")) and not np.isfinite(means[unpruned]).all():
            message = f"One or more of the {key.split('_')[1]} scores are non-finite: {means}"
            warnings.warn(message, stacklevel=_CALLER_OF_FIT)
