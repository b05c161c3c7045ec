"""Trials as a DataFrame."""

from collections.abc import Sequence

import pandas as pd

from hpsearch.spec.dimensions import labels
from hpsearch.trial import Trial


def trial_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """One row a trial. A parameter's column has its name, unless that is taken."""
    own = {
        "number": [trial.number for trial in trials],
        "state": [trial.state.value for trial in trials],
        "value": pd.Series([trial.value for trial in trials], dtype=float),
        "steps": [trial.last_step for trial in trials],
        "seconds": [round(trial.seconds, 3) for trial in trials],
    }
    reasons = {"reason": [trial.reason.partition("\n")[0] for trial in trials]}
    names = dict.fromkeys(name for trial in trials for name in trial.params)
    params = {
        f"params_{name}" if name in own | reasons else name: _column(name, trials) for name in names
    }
    return pd.DataFrame(own | params | reasons)


def _column(name: str, trials: Sequence[Trial]) -> list[object]:
    used = iter(labels([trial.params[name] for trial in trials if name in trial.params]))
    return [next(used) if name in trial.params else None for trial in trials]
