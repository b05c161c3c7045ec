"""Asking and telling. Each holds the run folder, and turns the search loop once.

A trial is open from when it is asked for until it is told, however long that takes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from hpsearch.objectives.study import Study
from hpsearch.report.text import ENDINGS, first_few, trial_line
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import Summary
from hpsearch.run.by_hand.values import typed_result
from hpsearch.run.ending import end_run
from hpsearch.run.resuming import prepare_run
from hpsearch.run.searching import opened_store, search_plan, withdraw_results
from hpsearch.run.session import SearchOutcome, Session
from hpsearch.search.backends.base import Event
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.history import LAG
from hpsearch.search.job import Failure, Job, Objective, Result, steps_told
from hpsearch.search.listener import Listener
from hpsearch.search.plan import Ending
from hpsearch.spec.dimensions import show
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, SearchError

_SECONDS_FOR_ANOTHER_COMMAND = 120
_SPENT = "The study has had all its trials. Raise `search.trials` for more."


def ask(source: StudySource, out: Path | None, listener: Listener) -> dict[str, Any]:
    """A trial's `number`, its `params` with the fixed ones and, with `search.steps`, its steps."""
    folder = _folder(source, out)
    is_new = not (folder / files.SUMMARY).exists()
    with _prepared(source, folder) as study, _opened(study, folder, listener) as search:
        if is_new:
            listener.note(f"The study is kept in {folder.path}.")
            for warning in [*study.warnings, *_unused_limits(source.spec)]:
                listener.warn(warning)
        earlier, job = search.open_trials, search.ask()
        search.record(source.spec)
    if job is None:
        raise SearchError(f"there is no trial to give. {search.why_none()}")
    if earlier:
        listener.note(earlier)
    told = {"number": job.number, "params": study.spec.model | job.params}
    return told | steps_told(job.leg, study.steps)


def tell(
    source: StudySource,
    out: Path | None,
    number: int,
    values: Sequence[str],
    error: str | None,
    corrects: bool,
    listener: Listener,
) -> tuple[Summary, list[Trial], RunFolder] | None:
    """Store a trial's result. If that ends the study, return its results.

    With `corrects`, it replaces a result that was told before.
    """
    folder = _folder(source, out)
    result = typed_result(values, error, source.spec.objectives)
    if not (folder / files.SUMMARY).exists():
        raise InputError(
            f"there is no study in {folder.path}, so no trial {number}. Run this where `hpsearch "
            "ask` ran, or give --out."
        )
    with _prepared(source, folder) as study:
        with _opened(study, folder, Listener(), number if corrects else None) as search:
            if refusal := search.why_untellable(number):
                search.record(source.spec)  # The command that told it may have been killed.
                raise InputError(refusal)
            listener.note(trial_line(search.tell(number, result), study.objectives))
        # Opening it again sets the trial aside, if the space has been edited since it was given.
        with _opened(study, folder, listener) as search:
            summary = search.record(source.spec)
    if search.has_no_more:
        listener.note(search.why_none())
    return (summary, search.trials, folder) if summary else None


def _folder(source: StudySource, out: Path | None) -> RunFolder:
    """The usual folder or else, since days may lie between two commands, one beside the file."""
    with source.locating_errors():
        if not source.spec.external:
            raise InputError("only a study with `external: true` is asked and told.", "external")
    folder = RunFolder.for_study(source.spec, out)
    beside = source.path.parent / folder.path if source.path and out is None else folder.path
    return RunFolder(beside) if beside.is_dir() and not folder.path.is_dir() else folder


def _unused_limits(spec: StudySpec) -> list[str]:
    search = spec.search
    limits = {
        "time_limit": spec.time_limit,
        "search.timeout": search.timeout,
        "search.trial_timeout": search.trial_timeout,
        "search.lease": search.lease,
    }
    return [f"`{key}` has no effect on trials run by hand." for key in limits if limits[key]]


@contextmanager
def _prepared(source: StudySource, folder: RunFolder) -> Iterator[Study]:
    spec = source.spec
    with source.locating_errors(), folder.claim(spec, wait=_SECONDS_FOR_ANOTHER_COMMAND):
        yield prepare_run(spec, folder)


@contextmanager
def _opened(
    study: Study, folder: RunFolder, listener: Listener, reopened: int | None = None
) -> Iterator["_Search"]:
    session = Session(study, folder, person := _Person(), listener, inf)
    with opened_store(session, by_hand=True) as store:
        if any(t.number == reopened and t.is_finished and _was_asked(t) for t in store.trials):
            assert reopened is not None
            withdraw_results(session, store.trials)
            store.table.reopen(reopened)
        yield _Search(session, Coordinator(search_plan(study), person, store), person)


def _was_asked(trial: Trial) -> bool:
    return trial.started is not None and not trial.source


class _Search:
    def __init__(self, session: Session, coordinator: Coordinator, person: "_Person") -> None:
        self._session, self._coordinator, self._person = session, coordinator, person
        self.trials = coordinator.trials
        for trial in [each for each in self.trials if _was_asked(each) and not each.is_finished]:
            if not trial.is_paused:
                coordinator.adopt(trial.number)

    @property
    def open_trials(self) -> str:
        """A sentence on the trials that have yet to be told, if there are any."""
        numbers = [str(each.number) for each in self.trials if each.state == State.RUNNING]
        return f"Yet to be told: trial {first_few(numbers, ', ')}." if numbers else ""

    @property
    def has_no_more(self) -> bool:
        return self._coordinator.why_no_more(inf) is not None

    def why_none(self) -> str:
        reason = f"A reproducible study gives no trial until the one {LAG} before it is told."
        if ending := self._coordinator.why_no_more(inf):
            reason = _SPENT if ending == Ending.BUDGET else ENDINGS[ending]
        return f"{reason} {self.open_trials}".strip()

    def ask(self) -> Job | None:
        self._person.is_asking = True
        self._coordinator.step(lambda trial: None, inf)
        return self._person.job

    def why_untellable(self, number: int) -> str | None:
        others = self.open_trials or "No trial is open."
        if not (0 <= number < len(self.trials) and _was_asked(trial := self.trials[number])):
            return f"trial {number} has not been asked for. {others}"
        if trial.is_paused:
            return f"trial {number} is paused. `hpsearch ask` gives it again if it is to go on."
        if not trial.is_finished:
            return None
        was = f"as {show(trial.value)}" if trial.value is not None else "as failed"
        return (
            f"trial {number} has already been told, {was}. Add --correct to replace that. {others}"
        )

    def tell(self, number: int, result: Result | Failure) -> Trial:
        if isinstance(result, Result):  # It is told at its `stop_step`, if it has one.
            result = replace(result, is_paused=True)
        self._person.told.append(Event(number, result))
        self._coordinator.step(lambda trial: None, inf)
        return self.trials[number]

    def record(self, written: StudySpec) -> Summary | None:
        """Bring the folder's files up to date. If the study has just ended, write its results."""
        session, recorder = self._session, self._session.recorder
        if recorder.summary.concluded and not recorder.summary.rests_on(self.trials):
            recorder.summary = recorder.summary.without_conclusions()
        recorder.record(self.trials)
        ending = self._coordinator.ending(inf)
        if ending is None or recorder.summary.concluded:
            return None
        if not session.study.objectives.ranked(self.trials):
            session.listener.warn("No trial can win: each failed, or broke a constraint.")
            return None
        return end_run(session, SearchOutcome(self.trials, ending), written)


class _Person:
    """The backend of one command. It has room for a job while the person is asking for one."""

    def __init__(self) -> None:
        self.is_asking = False
        self.job: Job | None = None
        self.told: list[Event] = []

    def load(self, objective: Objective) -> None:
        """Do nothing: the person knows what to do."""

    def size(self) -> int:
        return 1

    def has_room(self) -> bool:
        return self.is_asking and self.job is None

    def start(self, job: Job) -> None:
        self.job = job

    def go_on(self, number: int) -> None:
        """Do nothing: no progress is told."""

    def stop(self, number: int) -> None:
        """Do nothing: telling the trial's result will show that it has ended."""

    def events(self, timeout: float) -> list[Event]:
        events, self.told = self.told, []
        return events

    def close(self) -> None:
        """Do nothing: open trials stay open."""
