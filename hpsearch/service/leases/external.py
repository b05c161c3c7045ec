"""An external study while it is open: its trials are leased to clients.

A trial is stored before its lease, and a result before it is acknowledged. So whatever a crash
leaves between the two databases, opening them again puts it right.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import Summary
from hpsearch.run.ending import end_run
from hpsearch.run.resuming import prepare_run
from hpsearch.run.searching import opened_store
from hpsearch.run.session import SearchOutcome, Session
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Failure, Progress, Result
from hpsearch.search.listener import Listener
from hpsearch.search.scheduler import Ending, SearchPlan
from hpsearch.service.leases.backend import LeaseBackend
from hpsearch.service.leases.book import LOST, Lease, LeaseBook
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError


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
            plan = SearchPlan(study.space, study.spec.search, study.objectives, spec.seed, None)
            self._coordinator = Coordinator(plan, self._backend, self._store)
            self.trials = self._coordinator.trials
            left = None if math.isinf(seconds) else max(seconds - spent, 1e-3)
            listener.search_starts(self.trials, self._coordinator.planned, left, study.objectives)
            for lease in book.open_ones():
                self._take_up(lease)
            self.step()
            self.close: Callable[[], None] = stack.pop_all().close

    @property
    def ending(self) -> Ending | None:
        return self._coordinator.ending(self._deadline)

    @property
    def has_leases(self) -> bool:
        return bool(self._backend.held)

    def step(self) -> None:
        """Turn the search loop once. Leases that have run out are taken back."""
        self._coordinator.step(self._listener.trial_stored, self._deadline)
        self._backend.settle(self._store.trials)

    def ask(self, key: str) -> Lease | None:
        """A lease under this key, or None if there is no trial to be had just now."""
        self.last_used, self._backend.asking = clock.now(), key
        self.step()
        self._backend.asking = None
        return next((h.lease for h in self._backend.held.values() if h.lease.key == key), None)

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
        if trial is None or trial.is_finished:
            self._backend.end(lease, trial, LOST)
        else:
            self._coordinator.adopt(lease.number)
            self._backend.hold(lease)
