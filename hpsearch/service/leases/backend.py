"""The backend of an external study. A slot is a client that asks, and a job is a lease."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from hpsearch.objectives.reporting import Reports
from hpsearch.search.backends.base import Event
from hpsearch.search.job import Failure, Job, Objective, Progress, Result
from hpsearch.service.leases.book import LOST, PAUSED, PRUNED, WITHDRAWN, Lease, LeaseBook
from hpsearch.spec import defaults
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial
from hpsearch.utils import clock

MOST_LEASES = 3
"""How many a trial gets. When the last runs out, the trial fails."""
_MOST_KEPT_REPORTS = 256
_TOLD = "told"
"""The key among a trial's details of the digest of what its client told."""
_TAKEN_BACK = Failure("its lease was taken back", interrupted=True)


@dataclass
class Held:
    lease: Lease
    reports: Reports
    began: float = field(default_factory=lambda: clock.now())
    renewed: float = field(default_factory=lambda: clock.now())
    taken_back: str | None = None
    """The lease's outcome, if the service is ending it."""


class LeaseBackend:
    def __init__(self, spec: StudySpec, book: LeaseBook) -> None:
        self._spec, self._book, self._losses = spec, book, book.losses()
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
                self.end(
                    held.lease, trial, held.taken_back or (LOST if trial.is_finished else PAUSED)
                )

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
