"""A run folder in MLflow: one run for the study, and a nested one for each trial.

The service runs this as a program, with the folder, the study's state and its owner.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from hpsearch.results.folder.stored import StoredRun
from hpsearch.spec.trial import State, Trial
from hpsearch.spec.writing import flow
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.extras import require_extra

URI_VARIABLE = "MLFLOW_TRACKING_URI"
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # MLflow's own would take minutes to give up.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_STATUS = {"done": "FINISHED", "failed": "FAILED", "cancelled": "KILLED"}
_TRIAL_STATUS = {State.COMPLETE: "FINISHED", State.PRUNED: "KILLED", State.FAIL: "FAILED"}
_STUDY, _TRIAL, _PARENT = "hpsearch.study", "hpsearch.trial", "mlflow.parentRunId"
_MOST_KEY, _MOST_TEXT = 240, 5000


def check_uri(uri: str) -> None:
    """Raise before a search for what would keep it from being logged."""
    require_extra("mlflow")
    if not re.match(r"[a-zA-Z][\w+]*://.|databricks$", uri):
        example = "such as http://127.0.0.1:5000 or sqlite:///mlflow.db"
        raise InputError(f"--mlflow takes a tracking URI, {example}.")


def log_run(uri: str, path: Path, state: str = "done", owner: str | None = None) -> str:
    """Log what MLflow lacks of a run, and return a line that says where it is."""
    stored = StoredRun(path)
    trials = [each for each in stored.trials() if each.is_finished]
    if not trials:
        return "No trial has ended, so MLflow has nothing to log."
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or stored.summary.name
    try:
        parent = _Experiment(uri, experiment, owner).log_study(stored, trials, state)
    except Exception as error:  # Each kind of store has errors of its own.
        said = re.sub(r"(?<=://)[^/\s]*@", "", str(error)).partition("\n")[0].rstrip(". ")
        raise SearchError(f"cannot log to MLflow: {said[:500]}.") from None
    return f"MLflow has it as run {parent} of the experiment {experiment!r}."


class _Experiment:
    def __init__(self, uri: str, name: str, owner: str | None) -> None:
        from mlflow import MlflowClient

        self._client = client = MlflowClient(uri)
        found = client.get_experiment_by_name(name)
        self._id = found.experiment_id if found else client.create_experiment(name)
        self._tags = {"mlflow.user": owner} if owner else {}

    def log_study(self, stored: StoredRun, trials: list[Trial], state: str) -> str:
        """A study that went on adds its new trials to the run that it has."""
        summary, times = stored.summary, [_milliseconds(each.ended) for each in trials]
        # No later run changes which trial was the first to end.
        first = min(trials, key=lambda each: (bool(each.source), str(each.ended), each.number))
        mark = hashlib.sha256(f"{summary.name} {first.ended}".encode()).hexdigest()[:32]
        began = _milliseconds(first.started)
        earlier = next(self._runs(_STUDY, mark), None)
        parent = (
            earlier.info.run_id if earlier else self._begin(summary.name, began, {_STUDY: mark})
        )
        logged = set()
        for run in list(self._runs(_PARENT, parent)):
            if run.info.status != "RUNNING":
                logged.add(run.data.tags.get(_TRIAL))
            elif _TRIAL in run.data.tags:  # Its logging was cut short.
                self._client.delete_run(run.info.run_id)
        for trial in trials:
            if str(trial.number) not in logged:
                self._log_trial(parent, trial, summary.metric)
        scores, tags = {}, {"hpsearch.direction": summary.direction}
        tags |= {"hpsearch.tags": ", ".join(stored.spec.tags)} if stored.spec.tags else {}
        if best := summary.best:
            scores[summary.metric] = best.value
            # Tags, since a run's parameters cannot change, and the winner may.
            tags["hpsearch.best_trial"] = str(best.number)
            tags["hpsearch.best_params"] = json.dumps(best.params, ensure_ascii=False)
            tags |= {"hpsearch.best_family": best.family} if best.family else {}
        if test := summary.test:
            parts = {"": test.value, "_low": test.low, "_high": test.high}
            scores |= {f"test_{summary.metric}{part}": each for part, each in parts.items()}
        points = [(key, each, len(trials)) for key, each in _keyed(scores).items()]
        self._end(parent, _STATUS[state], max(times), points, {}, tags)
        return str(parent)

    def _log_trial(self, parent: str, trial: Trial, metric: str) -> None:
        notes = {"state": trial.state.value, "reason": trial.reason, "source": trial.source}
        tags = {f"hpsearch.{key}": each for key, each in notes.items() if each}
        marks = {_PARENT: parent, _TRIAL: str(trial.number)}
        run = self._begin(f"trial {trial.number}", _milliseconds(trial.started), marks)
        (key, value), *others = _keyed({metric: trial.value} | trial.recorded).items()
        points = [(key, each, step) for step, each in trial.curve]
        # MLflow shows the last point, and the trial's score may be its best.
        if value is not None and (not points or points[-1][1] != value):
            points.append((key, value, trial.last_step + bool(points)))
        points += [(name, each, trial.last_step) for name, each in others]
        params = {n: v if isinstance(v, str) else flow(v) for n, v in _keyed(trial.params).items()}
        ended = _milliseconds(trial.ended)
        self._end(run, _TRIAL_STATUS[trial.state], ended, points, params, tags)

    def _runs(self, tag: str, value: str) -> Iterator[Any]:
        page_token, wanted = None, f"tags.`{tag}` = '{value}'"
        while True:
            yield from (page := self._client.search_runs([self._id], wanted, page_token=page_token))
            if not (page_token := page.token):
                return

    def _begin(self, name: str, time: int, tags: dict[str, str]) -> str:
        return str(self._client.create_run(self._id, time, self._tags | tags, name).info.run_id)

    def _end(
        self,
        run: str,
        status: str,
        time: int,
        points: Iterable[tuple[str, float, int]],
        params: dict[str, str],
        tags: dict[str, str],
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self._client.log_batch(
            run,
            [Metric(key, value, time, int(step)) for key, value, step in points],
            [Param(key, each[:_MOST_TEXT]) for key, each in params.items()],
            [RunTag(key, each[:_MOST_TEXT]) for key, each in tags.items()],
            synchronous=True,
        )
        self._client.set_terminated(run, status, time)


def _keyed(values: Mapping[str, Any]) -> dict[str, Any]:
    """MLflow takes few signs in a name, and none that reads as another path."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        key = re.sub(r"[^\w ./-]|^[./]|/$|(?<=/)[./]", "_", name[:_MOST_KEY]) or "_"
        while key in found or (key != name and key in values):
            key += "_"
        found[key] = value
    return found


def _milliseconds(time: datetime | None) -> int:
    return int(1000 * (time or datetime.now()).timestamp())


if __name__ == "__main__":
    try:
        log_run(os.environ[URI_VARIABLE], Path(sys.argv[1]), *sys.argv[2:])
    except (InputError, SearchError) as failure:
        print(failure)
        sys.exit(1)
