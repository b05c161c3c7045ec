"""Trials as a DataFrame."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hpsearch.spec.dimensions import labels
from hpsearch.spec.objectives import SECONDS, Objectives
from hpsearch.spec.trial import Trial


def trial_table(trials: Sequence[Trial], objectives: Objectives) -> pd.DataFrame:
    """One row a trial. A parameter's or a value's column has its name, unless that is taken."""
    own = {
        "number": [trial.number for trial in trials],
        "state": [trial.shown_state for trial in trials],
        "value": pd.Series([trial.value for trial in trials], dtype=float),
        "steps": [trial.last_step for trial in trials],
        "seconds": [round(trial.seconds, 3) for trial in trials],
    }
    last = {
        "reason": [trial.reason.partition("\n")[0] for trial in trials],
        "source": [trial.source for trial in trials],
    }
    names = dict.fromkeys(name for trial in trials for name in trial.params)
    params = {
        f"params_{name}" if name in own | last else name: _column(name, trials) for name in names
    }
    columns: dict[str, Any] = own | params | last
    for name in recorded_names(trials, objectives):
        values = [objectives.values(trial).get(name) for trial in trials]
        are_whole = all(isinstance(each, int | None) and abs(each or 0) < 2**63 for each in values)
        column = pd.Series(values, dtype="Int64" if are_whole else float)
        columns[f"values_{name}" if name in columns else name] = column
    if any(trial.set_aside for trial in trials):
        columns.setdefault("set_aside", [trial.set_aside for trial in trials])
    if objectives.constraints:
        columns.setdefault("within_limits", list(map(objectives.allows, trials)))
    if objectives.has_several_metrics:
        front = {trial.number for trial in objectives.front(trials)}
        columns.setdefault("on_front", [trial.number in front for trial in trials])
    return pd.DataFrame(columns)


def recorded_names(trials: Sequence[Trial], objectives: Objectives) -> list[str]:
    """A lone metric has only the column `value`, and the clock's `seconds` is a column anyway."""
    wanted = [] if objectives.is_plain else [name for name in objectives.names if name != SECONDS]
    wanted = [name for name in wanted if name != "value"]
    return list(dict.fromkeys([*wanted, *(name for trial in trials for name in trial.recorded)]))


def _column(name: str, trials: Sequence[Trial]) -> list[object]:
    used = iter(labels([trial.params[name] for trial in trials if name in trial.params]))
    return [next(used) if name in trial.params else None for trial in trials]
