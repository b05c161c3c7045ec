"""`hpsearch agent`: a local command or function runs the trials of a study on the service.

All that it takes from the server is settings, and only such as lie in the local file's space.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.study import Study
from hpsearch.report.text import settings
from hpsearch.search.backends.base import TICK, Backend, Event
from hpsearch.search.backends.choice import start_backend
from hpsearch.search.backends.slots import slots_here
from hpsearch.search.checkpoints import CHECKPOINT, delete_checkpoint
from hpsearch.search.job import Failure, Leg, Progress, trial_job
from hpsearch.search.storage.identity import SOURCES
from hpsearch.service.client.connection import Connection, pauses, study_path
from hpsearch.service.client.studies import fetch_trials, for_the_server
from hpsearch.service.client.trials import LeasedTrial, StudyOverError, ask
from hpsearch.service.client.uploading import with_sources_uploaded
from hpsearch.spec.dimensions import canonical, show
from hpsearch.spec.source import StudySource, validated
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import READ_FROM, RECORDED, State, Trial
from hpsearch.spec.writing import flow
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.process_group import TOKEN_VARIABLE

_MOST_FAILURES_IN_A_ROW = 5
_SECONDS_BETWEEN_TIDYING = 60
_OF_THIS_MACHINE = ("report", "env", "resources", "workers", "grace")


@contextmanager
def _token_hidden() -> Iterator[None]:
    """A function's module is imported in this very process."""
    token = os.environ.pop(TOKEN_VARIABLE, None)
    try:
        yield
    finally:
        if token is not None:
            os.environ[TOKEN_VARIABLE] = token


@_token_hidden()
def run_agent(
    source: StudySource,
    connection: Connection,
    tell: Callable[[str], None],
    same_code: bool = False,
) -> None:
    """The study is submitted first, unless the service has one of that name."""
    spec = source.spec
    with source.locating_errors():
        if not spec.runs_code:
            message = "an agent runs a `command` or a `function`, and this study has neither."
            raise InputError(message)
        study = prepare(spec, Path("runs", f"{spec.name}-agent", "trials").resolve())
        if not spec.search.cluster:
            slots_here(spec)  # A study that does not fit is refused before the service has it.
    own = (spec.kind, *_OF_THIS_MACHINE)
    written = {key: each for key, each in for_the_server(source).items() if key not in own}
    search = {key: each for key, each in (written.get("search") or {}).items() if key not in own}
    if spec.search.pruner.name == "asha" and study.resumes:
        search["pruner"] = spec.search.pruner.model_dump(exclude_none=True) | {"checkpoints": True}
    external = written | {"external": True, "search": search}
    with source.locating_errors():
        external = with_sources_uploaded(connection, external, spec.directory)
    answer = connection.send("POST", "/studies", external, [409])
    if answer.is_success:
        study_id = answer.json()["id"]
    else:
        theirs = connection.get(study_path(spec.name, "study"))
        study_id = theirs["id"]
        with source.locating_errors():
            is_over = connection.get(study_path(spec.name))["state"] != "running"
            _check_same_scores(spec, other := validated(StudySpec, theirs["study"]), is_over)
            if other.search.pruner.checkpoints and not study.resumes:
                message = "the service's study pauses its trials, so this needs `checkpoint_dir`."
                raise InputError(message, spec.kind)
        ours = validated(StudySpec, external)
        keys = ", ".join(f"`{key}`" for key, each in ours if each != getattr(other, key))
        tell(
            f"Warning: The service's '{spec.name}' differs from this file in {keys}, and is what "
            "counts."
        )
    code = {"code": study.identity[SOURCES], "same_code": same_code}
    connection.send("POST", study_path(spec.name, "code"), code)
    tell(f"Running trials of '{spec.name}' for {connection.url}.")
    with closing(start_backend(spec)) as backend:
        backend.load(study.evaluator)
        _Agent(study, backend, connection, tell).work(study_id)
    status = connection.get(study_path(spec.name))
    if status["state"] == "failed":
        raise SearchError(f"the study failed: {status['reason']}")
    tell(f"The study is {status['state']}.")


def _check_same_scores(ours: StudySpec, theirs: StudySpec, is_over: bool) -> None:
    """The search may differ, and so may the space while each trial is checked against ours."""
    meanings: dict[str, tuple[Any, ...]] = {
        "metric": (ours.metrics, theirs.metrics),
        "direction": (ours.directions, theirs.directions),
        "constraints": (ours.objectives.constraints, theirs.objectives.constraints),
        "model": (ours.model, theirs.model),
        "search.steps": (ours.search.steps, theirs.search.steps),
    }
    if is_over:
        meanings["space"] = tuple(each.as_mapping().get("space") for each in (ours, theirs))
    for key, (own, other) in meanings.items():
        if canonical(own) != canonical(other):
            raise InputError(
                f"the service's '{ours.name}' has {flow(other)} here, so nothing was run. Use the "
                "file that it was made from, or give this study another `name`.",
                key,
            )


class _Agent:
    def __init__(
        self, study: Study, backend: Backend, connection: Connection, tell: Callable[[str], None]
    ) -> None:
        self._study, self._backend, self._connection, self._tell = study, backend, connection, tell
        self._held: dict[int, LeasedTrial] = {}
        self._failures, self._has_told_source = 0, False

    def work(self, study_id: str) -> None:
        """Run trials until the study is over."""
        waits, ask_at, tidy_at = pauses(), -math.inf, -math.inf
        while True:
            if clock.now() >= tidy_at:
                self._delete_checkpoints()
                tidy_at = clock.now() + _SECONDS_BETWEEN_TIDYING
            while self._backend.has_room() and clock.now() >= ask_at:
                try:
                    trial = ask(self._connection, self._study.spec.name, study_id)
                except StudyOverError:
                    return self._delete_checkpoints()
                if trial:
                    self._start(trial)
                    waits = pauses()
                else:
                    ask_at = clock.now() + next(waits)
            for event in self._backend.events(TICK):
                if event.number in self._held:
                    self._relay(event, self._held[event.number])
            for number in [n for n, trial in self._held.items() if trial.is_over]:
                self._backend.stop(number)
                del self._held[number]

    def _start(self, trial: LeasedTrial) -> None:
        spec = self._study.spec
        params = {name: each for name, each in trial.params.items() if name not in spec.model}
        if not self._study.space.holds(params):
            trial.release()
            raise InputError(
                f"the service sent {flow(params)}, which this file's space does not hold, so "
                "nothing was run. Give the agent the file that the study was made from."
            )
        if earlier := self._held.pop(trial.number, None):  # Its lease ran out, and it came back.
            earlier.release()
            self._backend.stop(trial.number)
        self._held[trial.number] = trial
        job = trial_job(Trial(trial.number, params, State.RUNNING), spec.seed)
        leg = Leg(trial.stop_step if trial.stop_step != trial.max_steps else None, trial.last_step)
        self._backend.start(replace(job, leg=leg))

    def _delete_checkpoints(self) -> None:
        """Those of trials that will not go on, whichever agent ran them last."""
        spec, folder = self._study.spec, self._study.kind.context.trials_folder
        if spec.search.pruner.name == "asha" and any(folder.glob(f"*/{CHECKPOINT}")):
            for trial in fetch_trials(self._connection, spec.name):
                if trial.state in (State.PRUNED, State.FAIL) and trial.number not in self._held:
                    delete_checkpoint(folder / str(trial.number))

    def _relay(self, event: Event, trial: LeasedTrial) -> None:
        report, metric = event.report, self._study.objectives.metrics[0]
        if trial.is_over:
            return
        if isinstance(report, Progress):
            if not trial.report(report.step, report.recorded | {metric: report.value}):
                self._backend.go_on(event.number)
                return
            outcome = f"stopped at step {report.step}"
        elif isinstance(report, Failure):
            trial.tell(error=report.reason)
            outcome = "pruned" if report.is_pruning else f"failed: {report.cause}"
        else:
            # A value that has ceased to be finite must not keep its last report's.
            values: dict[str, Any] = dict.fromkeys(self._study.objectives.names, math.nan)
            trial.tell(values | report.details.get(RECORDED, {}) | {metric: report.value})
            outcome = show(report.value) + report.is_paused * f", paused at step {trial.stop_step}"
            if not self._has_told_source and (source := report.details.get(READ_FROM)):
                self._tell(f"{metric} is read from {source}")
                self._has_told_source = True
            if trial.mistake:
                report, outcome = Failure(trial.mistake), f"failed: {trial.mistake}"
        self._tell(f"Trial {trial.number}: {outcome} | {settings(trial.params)}")
        is_at_fault = isinstance(report, Failure) and not (report.diverged or report.is_pruning)
        self._failures = self._failures + 1 if is_at_fault else 0
        if isinstance(report, Failure) and self._failures >= _MOST_FAILURES_IN_A_ROW:
            # A broken agent would otherwise use up the whole study.
            raise SearchError(f"{self._failures} trials in a row failed here: {report.reason}")
