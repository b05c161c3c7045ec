"""An external study while it is open: its trials are leased to clients.

A trial is stored before its lease, and a result before it is acknowledged. So whatever a crash
leaves between the two databases, opening them again puts it right.
"""

import math
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from hpsearch.final.plan import PlanContext
from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.reporting import Reports
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import Summary
from hpsearch.run.stages import Searched, Session, end_session, opened_store
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.job import Failure, Progress, Result
from hpsearch.search.listener import Listener
from hpsearch.search.scheduler import Ending, Scheduler, SearchPlan
from hpsearch.service.leases.book import LOST, PRUNED, WITHDRAWN, Lease, LeaseBook
from hpsearch.spec import defaults
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError

MOST_LEASES = 3
"""For one trial. When the last runs out, the trial fails."""
_MOST_KEPT_REPORTS = 256
_TOLD = "told"
"""The key among a trial's details of the digest of what its client told."""


@dataclass
class _Held:
    lease: Lease
    began: float
    heard: float
    reports: Reports


class ExternalStudy:
    """Not for two threads at once. If a method raises, close it and open it again."""

    def __init__(
        self, spec: StudySpec, folder: RunFolder, book: LeaseBook, listener: Listener, spent: float
    ) -> None:
        self._written, self._book, self._listener = spec, book, listener
        self.study = study = prepare(spec, folder / "trials")
        self.began, self.last_used = clock.now() - spent, clock.now()
        seconds = min(spec.time_limit or math.inf, spec.search.timeout or math.inf)
        self._deadline, self._lease_seconds = self.began + seconds, lease_seconds(spec)
        self._held: dict[str, _Held] = {}
        with ExitStack() as stack:
            stack.enter_context(folder.claim(spec))
            self._session = Session(study, folder, InlineBackend(), listener, math.inf)
            self._store = stack.enter_context(opened_store(self._session))
            plan = SearchPlan(study.space, study.spec.search, study.objectives, spec.seed, None)
            self.scheduler = Scheduler(plan, self._store.trials, self._store.abandoned)
            left = None if math.isinf(seconds) else max(seconds - spent, 1e-3)
            listener.search_starts(self.trials, self.scheduler.planned, left, study.objectives)
            self._losses = book.losses()
            for lease in book.open_ones():
                self._take_up(lease)
            self.close: Callable[[], None] = stack.pop_all().close

    @property
    def trials(self) -> list[Trial]:
        return self.scheduler.trials

    @property
    def ending(self) -> Ending | None:
        """Why the search is over, once its last trial has ended too."""
        return None if self._held else self._why_no_more()

    @property
    def has_leases(self) -> bool:
        return bool(self._held)

    def ask(self, key: str) -> Lease | None:
        """None if there is no trial to be had just now."""
        self.last_used = clock.now()
        if self._why_no_more() or not self.scheduler.is_ready():
            return None
        if (trial := self.scheduler.begin()) is None:
            return None
        self._store.table.write(trial)
        params = self.study.spec.model | trial.params
        lease = Lease(secrets.token_hex(16), self._book.study, key, trial.number, params, [])
        self._book.add(lease)
        self._hold(lease)
        return lease

    def renewed(self, lease: str) -> Lease | None:
        """None unless it is still held."""
        self.last_used = clock.now()
        if held := self._held.get(lease):
            held.heard = clock.now()
        return held.lease if held else None

    def on_result(
        self, lease: Lease, report: dict[str, Any], digest: str, is_last: bool
    ) -> str | None:
        """As for a function's report. Returns why it is no result, if that fails the trial."""
        reports = self._held[lease.lease].reports
        heard: Progress | Result | Failure | None = reports.add(report)
        if is_last and not isinstance(heard, Failure):
            heard = reports.result()
        if isinstance(heard, Progress):
            self._report(lease, heard)
        elif heard is not None:
            trial = self.tell(lease, heard, digest)
            has_diverged = isinstance(heard, Failure) and heard.diverged
            return trial.reason if trial.state == State.FAIL and not has_diverged else None
        return None

    def _report(self, lease: Lease, progress: Progress) -> None:
        trial = self.scheduler.on_result(lease.number, progress)
        if trial.is_finished:
            self._settle(lease, trial, PRUNED)
        elif not lease.curve or progress.step > lease.curve[-1][0]:
            lease.curve.append((progress.step, progress.value, progress.recorded))
            if len(lease.curve) > _MOST_KEPT_REPORTS:
                del lease.curve[1::2]
            self._book.save(lease)

    def tell(self, lease: Lease, outcome: Result | Failure, digest: str) -> Trial:
        trial = self.scheduler.on_result(lease.number, outcome)
        self._settle(lease, replace(trial, details=trial.details | {_TOLD: digest}), digest)
        return trial

    def expire(self) -> None:
        """Take back the leases that have run out."""
        timeout = self.study.spec.search.trial_timeout or math.inf
        for held in list(self._held.values()):
            number = held.lease.number
            if clock.now() - held.began > timeout:
                cause = f"the trial ran longer than trial_timeout ({timeout:g} s)"
            elif clock.now() - held.heard > self._lease_seconds:
                self._losses[number] += 1
                is_last = self._losses[number] >= MOST_LEASES
                cause = f"its lease ran out {MOST_LEASES} times, with no result" * is_last
            else:
                continue
            trial = (
                self.scheduler.on_result(number, Failure(cause))
                if cause
                else self.scheduler.put_back(number)
            )
            self._settle(held.lease, trial, LOST)

    def withdraw(self) -> None:
        """Take back every lease, through no fault of its trial."""
        for held in list(self._held.values()):
            self._settle(held.lease, self.scheduler.put_back(held.lease.number), WITHDRAWN)
        self._session.recorder.record(self.trials)

    def conclude(self) -> Summary:
        """Write the results. Raises if no trial can win."""
        self._session.recorder.record(self.trials)
        if not any(trial.state == State.COMPLETE for trial in self.trials):
            reasons = [f" The last failed: {trial.reason}" for trial in self.trials if trial.reason]
            raise SearchError(f"no trial completed.{''.join(reasons[-1:])}")
        searched = Searched(PlanContext(self.study, self.trials, 1), ending=self.ending)
        return end_session(self._session, searched, self._written)[0]

    def _hold(self, lease: Lease) -> Reports:
        reports = Reports(self.study.objectives.metrics[0], "client")
        self._held[lease.lease] = _Held(lease, clock.now(), clock.now(), reports)
        return reports

    def _why_no_more(self) -> Ending | None:
        return Ending.TIMEOUT if clock.now() >= self._deadline else self.scheduler.why_no_more()

    def _settle(self, lease: Lease, trial: Trial, outcome: str) -> None:
        self._store.table.write(trial)
        if overruled := self._store.table.overruled.get(trial.number):  # In the Dashboard.
            self.scheduler.overrule(trial := overruled)
            outcome = LOST
        lease.outcome = outcome
        self._book.save(lease)
        del self._held[lease.lease]
        if trial.is_finished:
            self._listener.trial_stored(trial)

    def _take_up(self, lease: Lease) -> None:
        """A lease from before a restart gets its whole time again."""
        if lease.number >= len(self.trials) or self.trials[lease.number].is_finished:
            stored = self.trials[lease.number : lease.number + 1]
            was_pruned = any(trial.state == State.PRUNED for trial in stored)
            told = next((trial.details.get(_TOLD) for trial in stored), None)
            lease.outcome = told or (PRUNED if was_pruned else LOST)
            self._book.save(lease)
            return
        self._store.table.write(trial := self.scheduler.resume(lease.number))
        reports = self._hold(lease)
        for report in lease.curve:
            reports.add(
                report[2] | {"step": report[0], self.study.objectives.metrics[0]: report[1]}
            )
            if (trial := self.scheduler.on_result(lease.number, Progress(*report))).is_finished:
                self._settle(lease, trial, PRUNED)
                return


def lease_seconds(spec: StudySpec) -> float:
    return spec.search.lease or defaults.LEASE_SECONDS
