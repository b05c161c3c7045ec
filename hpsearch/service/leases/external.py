"""An external study while it is open: its trials are leased to clients.

A trial is stored before its lease, and a result before it is acknowledged. So whatever a crash
leaves between the two databases, opening them again puts it right.
"""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from hpsearch.objectives.reporting import Reports
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import Summary
from hpsearch.run.ending import end_run
from hpsearch.run.resuming import prepare_run
from hpsearch.run.searching import opened_store, search_plan
from hpsearch.run.session import SearchOutcome, Session
from hpsearch.search.backends.base import Event
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Failure, Job, Objective, Progress, Result, leg_of, steps_told
from hpsearch.search.listener import Listener
from hpsearch.search.plan import Ending
from hpsearch.service.leases.book import LOST, PRUNED, WITHDRAWN, Lease, LeaseBook
from hpsearch.spec import defaults
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError

MOST_LEASES = 3
"""How many a trial gets. When the last runs out, the trial fails."""
_MOST_KEPT_REPORTS = 256
_IDLE_SECONDS = 60
_TOLD = "told"
"""The key among a trial's details of the digest of what its client told."""
_TAKEN_BACK = Failure("its lease was taken back", interrupted=True)


class ExternalStudy:
    """A study for one thread at a time. If a method raises, close it and open it again."""

    def __init__(
        self, spec: StudySpec, folder: RunFolder, book: LeaseBook, listener: Listener, spent: float
    ) -> None:
        self._written, self._listener = spec, listener
        self.study = study = prepare_run(spec, folder)
        self.began, self.last_used = clock.now() - spent, clock.now()
        seconds = min(spec.time_limit or math.inf, spec.search.timeout or math.inf)
        self._deadline, self._backend = self.began + seconds, LeaseBackend(study.spec, book)
        with ExitStack() as stack:
            stack.enter_context(folder.claim(spec))
            self._session = Session(study, folder, self._backend, listener, math.inf)
            self._store = stack.enter_context(opened_store(self._session))
            self._coordinator = Coordinator(search_plan(study), self._backend, self._store)
            self.trials = self._coordinator.trials
            left = None if math.isinf(seconds) else max(seconds - spent, 1e-3)
            listener.search_starts(self.trials, self._coordinator.planned, left, study.objectives)
            for lease in book.select(outcome=None):
                self._take_up(lease)
            self.step()
            self.close: Callable[[], None] = stack.pop_all().close

    @property
    def ending(self) -> Ending | None:
        return self._coordinator.ending(self._deadline)

    @property
    def is_idle(self) -> bool:
        return not self._backend.held and clock.now() - self.last_used > _IDLE_SECONDS

    def step(self) -> None:
        """Turn the search loop once. Leases that have run out are taken back."""
        self._coordinator.step(self._listener.on_stored, self._deadline)
        self._backend.settle(self._store.trials)

    def ask(self, key: str) -> Lease | None:
        """A lease under this key, or None if there is no trial to be had just now."""
        self.last_used, self._backend.asking = clock.now(), key
        self.step()
        self._backend.asking = None
        return next((h.lease for h in self._backend.held.values() if h.lease.key == key), None)

    def leg(self, number: int) -> dict[str, Any]:
        return steps_told(leg_of(self.trials[number]), self.study.steps)

    def renewed(self, lease: str) -> Lease | None:
        """The lease, if it is still held."""
        self.last_used = clock.now()
        if held := self._backend.held.get(lease):
            held.renewed = clock.now()
        return held.lease if held else None

    def on_result(
        self, lease: Lease, given: dict[str, Any] | Failure, digest: str, is_last: bool
    ) -> str | None:
        """Take a report as a function's is taken. Return the mistake, if one fails the trial."""
        reports = self._backend.held[lease.lease].reports
        report: Progress | Result | Failure | None
        report = given if isinstance(given, Failure) else reports.add(given)
        if is_last and not isinstance(report, Failure):
            report = reports.result()
        if isinstance(report, Result):  # A client tells at its `stop_step`, if it has one.
            report = replace(report, is_paused=True)
        if report is not None:
            self._backend.receive(lease, report, digest)
            self.step()
        trial = self.trials[lease.number]
        return trial.reason if trial.state == State.FAIL and not trial.diverged else None

    def withdraw(self) -> None:
        self._backend.close()
        self.step()
        self._session.recorder.record(self.trials)

    def conclude(self) -> Summary:
        """Write the results. Raises if no trial can win."""
        self._session.recorder.record(self.trials)
        if not any(trial.state == State.COMPLETE for trial in self.trials):
            reasons = [f" The last failed: {trial.reason}" for trial in self.trials if trial.reason]
            raise SearchError(f"no trial completed.{''.join(reasons[-1:])}")
        return end_run(self._session, SearchOutcome(self.trials, self.ending), self._written)

    def _take_up(self, lease: Lease) -> None:
        """Hold or end a lease from before a restart."""
        trial = self.trials[lease.number] if lease.number < len(self.trials) else None
        if trial is None or trial.is_finished or trial.is_paused:
            self._backend.end(lease, trial, LOST)
        else:
            self._coordinator.adopt(lease.number)
            self._backend.hold(lease)


@dataclass
class Held:
    lease: Lease
    reports: Reports
    began: float = field(default_factory=lambda: clock.now())
    renewed: float = field(default_factory=lambda: clock.now())
    taken_back: str | None = None
    """The lease's outcome, if the service is ending it."""


class LeaseBackend:
    """The backend of an external study. A slot is a client that asks, and a job is a lease."""

    def __init__(self, spec: StudySpec, book: LeaseBook) -> None:
        self._spec, self._book = spec, book
        self._losses = Counter(lease.number for lease in book.select(outcome=LOST))
        self._events: list[Event] = []
        self.held: dict[str, Held] = {}
        self.asking: str | None = None
        """The key of a client that is waiting for a trial."""

    def load(self, objective: Objective) -> None:
        """Do nothing: clients have their own."""

    def size(self) -> int:
        return max(len(self.held), 1)

    def has_room(self) -> bool:
        return self.asking is not None

    def start(self, job: Job) -> None:
        assert self.asking is not None
        params = self._spec.model | job.params
        lease = Lease(secrets.token_hex(16), self._book.study, self.asking, job.number, params, [])
        self._book.add(lease)
        self.hold(lease)
        self.asking = None

    def go_on(self, number: int) -> None:
        """Do nothing: a client goes on while its lease has no outcome."""

    def stop(self, number: int) -> None:
        """Do nothing yet: `settle` ends the lease, once its trial is stored."""

    def events(self, timeout: float) -> list[Event]:
        most_seconds = self._spec.search.trial_timeout or math.inf
        for held in self.held.values():
            if clock.now() - held.began > most_seconds:
                cause = f"the trial ran longer than trial_timeout ({most_seconds:g} s)"
                self._take_back(held, LOST, Failure(cause))
            elif clock.now() - held.renewed > lease_seconds(self._spec):
                self._losses[held.lease.number] += 1
                is_last = self._losses[held.lease.number] >= MOST_LEASES
                cause = f"its lease ran out {MOST_LEASES} times, with no result"
                self._take_back(held, LOST, Failure(cause) if is_last else _TAKEN_BACK)
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        """Take back every lease, through no fault of its trial."""
        for held in self.held.values():
            self._take_back(held, WITHDRAWN, _TAKEN_BACK)

    def hold(self, lease: Lease) -> None:
        """Give a lease its whole time, and go again through any reports from before a restart."""
        metric = self._spec.metrics[0]
        held = self.held[lease.lease] = Held(lease, Reports(metric, "client"))
        for step, value, recorded in lease.curve:
            held.reports.add(recorded | {"step": step, metric: value})
            self._events.append(Event(lease.number, Progress(step, value, recorded)))

    def receive(self, lease: Lease, report: Progress | Result | Failure, digest: str) -> None:
        if not isinstance(report, Progress):
            self._events.append(Event(lease.number, report, {_TOLD: digest}))
            return
        self._events.append(Event(lease.number, report))
        if not lease.curve or report.step > lease.curve[-1][0]:
            lease.curve.append((report.step, report.value, report.recorded))
            if len(lease.curve) > _MOST_KEPT_REPORTS:
                del lease.curve[1::2]
            self._book.save(lease)

    def settle(self, stored: Sequence[Trial]) -> None:
        """End the leases of the trials that are no longer running."""
        for held in list(self.held.values()):
            if (trial := stored[held.lease.number]).state != State.RUNNING:
                self.end(held.lease, trial, held.taken_back or LOST)

    def end(self, lease: Lease, trial: Trial | None, otherwise: str) -> None:
        """Give a lease the outcome that follows from its stored trial, if any does."""
        told = trial and trial.details.get(_TOLD)
        lease.outcome = told or (PRUNED if trial and trial.state == State.PRUNED else otherwise)
        self._book.save(lease)
        self.held.pop(lease.lease, None)

    def _take_back(self, held: Held, outcome: str, failure: Failure) -> None:
        held.taken_back = held.taken_back or outcome
        self._events.append(Event(held.lease.number, failure))


def lease_seconds(spec: StudySpec) -> float:
    return spec.search.lease or defaults.LEASE_SECONDS
