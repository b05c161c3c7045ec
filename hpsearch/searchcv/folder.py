"""SearchCV's run folder, and what must stay the same for a search to go on in it."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from hpsearch.data.io.writing import csv_text
from hpsearch.objectives.function.live_code import LiveCode
from hpsearch.objectives.sources import is_installed
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import Best, Summary
from hpsearch.results.trial_table import trial_table
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.identity import SOURCES, Sources
from hpsearch.search.storage.store import Store, StudyKey, open_store, require_trials
from hpsearch.searchcv.objective import CrossValidation
from hpsearch.searchcv.space import brief
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, count_states
from hpsearch.utils import run_files as files

NAME, DIRECTION = "SearchCV", "maximize"
OBJECTIVES = Objectives.to(DIRECTION)
_WITHOUT_EFFECT = ("verbose", "n_jobs", "memory")


@contextmanager
def stored_in(path: Path, objective: CrossValidation, given: dict[str, Any]) -> Iterator[Store]:
    """`given` holds those arguments of SearchCV that the objective does not show."""
    folder, database = RunFolder(path), Database(path / files.DATABASE)
    with folder.claim(StudySpec.model_construct(name=NAME)):
        if (summary := folder.summary()) is None:
            _record(folder, [])  # It marks the folder as ours, so it comes first.
        elif summary.trials.get(State.COMPLETE):
            require_trials(database, NAME)
        identity = _identity(objective, given) | {SOURCES: _sources(objective)}
        key = StudyKey(NAME, OBJECTIVES, identity)
        with open_store(database, key, objective.candidates.space) as store:
            try:
                yield store
            finally:
                _record(folder, store.trials)


def _record(folder: RunFolder, trials: list[Trial]) -> None:
    top = next(iter(OBJECTIVES.ranked(trials)), None)
    summary = Summary(
        name=NAME,
        metric="score",
        direction=DIRECTION,
        data=None,
        trials=count_states(trials),
        best=Best(number=top.number, params=top.params, value=top.value or 0.0) if top else None,
    )
    folder.write(files.SUMMARY, summary)
    if trials:
        folder.write(files.TRIALS, csv_text(trial_table(trials, OBJECTIVES)))


def _identity(objective: CrossValidation, given: dict[str, Any]) -> dict[str, Any]:
    sample, scorers = objective.sample, objective.scorers
    identity = {
        "data": [_digest(sample.X), _digest(sample.y)],
        "cv": f"folds {joblib.hash([list(map(_digest, each)) for each in objective.splits])[:8]}",
        "fit's arguments": _describe(sample.fit_params | sample.score_params),
        "random_state": objective.seed,
        "return_train_score": objective.scores_training,
        "the score to maximise": _describe(scorers.guiding),
        "estimator": type(objective.estimator).__name__,
    }
    searched = objective.candidates.parameters
    for name, value in _settings(objective.estimator).items():
        if name not in searched:
            identity[f"estimator.{name}"] = _describe(value)
    return identity | {name: _describe(value) for name, value in given.items()}


def _sources(objective: CrossValidation) -> Sources:
    """Digests of the user's classes and functions in the estimator, the space and the scorers."""
    candidates, code = objective.candidates, LiveCode(runs_here=True)
    choices = list(map(candidates.meant, candidates.space.examples()))
    found: dict[str, set[str]] = {}
    for each in _definitions([objective.estimator, objective.scorers.guiding, choices]):
        if not ((module := sys.modules.get(each.__module__)) and is_installed(module)):
            found.setdefault(each.__qualname__, set()).add(code.digest(each))
    return {name: [code.digest(digests)] for name, digests in found.items()} | code.files


def _definitions(value: Any) -> Iterator[Any]:
    inside: Any = ()
    if inspect.isfunction(value) or isinstance(value, type):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        inside = value.values() if isinstance(value, Mapping) else value
    elif isinstance(value, partial):
        inside = [value.func, value.args, value.keywords]
    elif hasattr(value, "get_params"):
        inside = [type(value), _settings(value)]
    elif callable(value):  # A scorer holds its function.
        inside = [type(value), *filter(inspect.isfunction, getattr(value, "__dict__", {}).values())]
    for each in inside:
        yield from _definitions(each)


def _settings(estimator: Any) -> dict[str, Any]:
    settings = estimator.get_params(deep=False)
    return {name: value for name, value in settings.items() if name not in _WITHOUT_EFFECT}


def _describe(value: Any) -> Any:
    """Plain values that are the same in every process. A function is known by its name alone."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {brief(key).strip("'"): _describe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_describe, value))
    if isinstance(value, set | frozenset):
        return sorted(map(brief, value))
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value):
        return f"array {_digest(value)[:8]}"
    if hasattr(value, "get_params") and not isinstance(value, type):
        return {type(value).__name__: _describe(_settings(value))}
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # One of SciPy's frozen distributions.
        return {value.dist.name: _describe([value.args, value.kwds])}
    return value if isinstance(value, int | str | None) else brief(value)


def _digest(rows: Any) -> str:
    """A hash of the content, whatever its layout in memory."""
    if sparse.issparse(rows):
        rows = rows.tocsr(copy=True)
        rows.sum_duplicates()
        parts = [rows.shape, rows.data, rows.indices.astype(int), rows.indptr.astype(int)]
    elif isinstance(rows, pd.DataFrame):
        parts = [[brief(name), _digest(column.to_numpy())] for name, column in rows.items()]
    elif hasattr(rows, "__array__"):
        array = np.ascontiguousarray(rows)
        parts = [repr(array.tolist()) if array.dtype.kind == "O" else array]
    else:
        parts = [rows]
    return str(joblib.hash(parts))
