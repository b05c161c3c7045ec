"""Failures, reported with the warnings and the exception types that scikit-learn's searches use."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from hpsearch.searchcv.outcomes import reason_of, record_of
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError

_CALLER_OF_FIT = 4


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
