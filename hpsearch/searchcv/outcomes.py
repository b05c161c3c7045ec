"""What a candidate did on each fold, and how that is kept with its trial."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from hpsearch.search.job import Failure, Result
from hpsearch.spec.trial import Trial

# A failed trial has no details, so its record ends the text of its reason.
_RECORD_MARK = "\nBy fold: "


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
