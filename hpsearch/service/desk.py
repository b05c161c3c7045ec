"""Ask, report and tell for one external study, open or not. Each call can be repeated."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sql

from hpsearch import clock
from hpsearch.errors import InputError, SearchError
from hpsearch.objectives.base import Failure, Progress, Result
from hpsearch.objectives.reporting import Reports, as_report
from hpsearch.service.external import ExternalStudy, lease_seconds
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.leases import LOST, PRUNED, WITHDRAWN, Lease, LeaseBook
from hpsearch.service.queue import StudyQueue, StudyState
from hpsearch.service.refusal import RefusedError
from hpsearch.service.standing import StandingLog, final_standing
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.source import StudySource
from hpsearch.trial import Trial

_IDLE_SECONDS = 60
_WHY_GONE = {
    LOST: "the lease or the `trial_timeout` ran out, so the result is stale.",
    WITHDRAWN: "the trial was taken back when the study was cancelled.",
    PRUNED: "the trial was pruned.",
}


class Desk:
    def __init__(
        self, name: str, folder: ServiceFolder, queue: StudyQueue, engine: sql.Engine
    ) -> None:
        self._name, self._folder, self._queue = name, folder, queue
        self._spec, self._book = StudySource(queue.get(name).study).spec, LeaseBook(engine, name)
        self._open: ExternalStudy | None = None
        self._lock = threading.Lock()
        self._needs_a_look = folder.run(name).path.exists()

    @property
    def trials(self) -> list[Trial] | None:
        """None unless it is open."""
        return list(study.trials) if (study := self._open) else None

    def ask(self, key: str) -> dict[str, Any] | None:
        """None is "ask again soon"."""
        with self._in_use() as study:
            lease = self._book.by_key(key)
            if study and lease:
                study.renewed(lease.lease)
            elif study:
                lease = study.ask(key)
        if lease and study and lease.outcome is None:
            told = {"number": lease.number, "params": lease.params, "lease": lease.lease}
            return told | {"lease_seconds": lease_seconds(self._spec)}
        if (entry := self._queue.get(self._name)).is_over:
            said = f"failed: {entry.reason}" if entry.reason else f"is {entry.state}."
            raise RefusedError(410, f"the study {said}")
        if lease:
            raise RefusedError(409, "this key's lease has ended. Ask with a new key.")
        return None

    def report(self, number: int, token: str, step: int | None, value: Any) -> bool:
        """Whether the trial is to stop."""
        if (step is None) != (value is None):
            raise InputError("give both `step` and `value`, or neither to renew the lease.")
        heard = None if step is None else self._heard(value, step)[0]
        with self._in_use() as study:
            lease = self._lease(study, number, token)
            if study and lease.outcome is None and isinstance(heard, Progress):
                study.report(lease, heard)
            elif study and lease.outcome is None and isinstance(heard, Failure):
                study.tell(lease, heard, _digest(value, None))
        if lease.outcome == LOST:
            raise RefusedError(409, _WHY_GONE[LOST])
        return lease.outcome is not None

    def tell(self, number: int, token: str, value: Any, error: str | None) -> None:
        if (value is None) == (error is None):
            raise InputError("give `value` or `error`, and not both.")
        outcome, digest = self._outcome(value, error), _digest(value, error)
        with self._in_use() as study:
            lease = self._lease(study, number, token)
            if study and lease.outcome is None:
                if isinstance(outcome, Result) and (name := study.referee.lacking(outcome)):
                    raise InputError(f"it needs a finite number called '{name}'.", "value")
                study.tell(lease, outcome, digest)
        if lease.outcome != digest:
            why = _WHY_GONE.get(
                lease.outcome or WITHDRAWN, "another result was told for this trial."
            )
            raise RefusedError(409, why)

    def tick(self) -> None:
        """Let leases and time limits run out while no client calls."""
        if not (self._open or self._needs_a_look) or self._lock.locked():
            return
        with self._in_use() as study:
            is_idle = (
                study and not study.has_leases and clock.now() - study.last_used > _IDLE_SECONDS
            )
        if is_idle and not (self._spec.time_limit or self._spec.search.timeout):
            self.close()

    def close(self) -> None:
        with self._lock:
            self._close()

    def cancel(self) -> None:
        """Once the queue has it as cancelled."""
        with self._lock:
            try:
                if self._open:
                    self._open.withdraw()
            finally:
                self._close()

    @contextmanager
    def _in_use(self) -> Iterator[ExternalStudy | None]:
        """None for a study that is over. One whose last trial ends in here is concluded."""
        with self._lock:
            if self._queue.get(self._name).is_over:
                yield None
                return
            try:
                study = self._open = self._open or self._opened()
                study.expire()
                yield study
                self._queue.note(self._name, spent=clock.now() - study.began)
                if study.ending:
                    self._conclude(study)
            except InputError:
                raise
            except BaseException:  # What is in memory may now be ahead of what is stored.
                self._close()
                raise

    def _opened(self) -> ExternalStudy:
        name, queue, self._needs_a_look = self._name, self._queue, False
        log = StandingLog(self._folder.events(name), lambda now: queue.note(name, standing=now))
        return ExternalStudy(
            self._spec, self._folder.run(name), self._book, log, queue.get(name).spent
        )

    def _conclude(self, study: ExternalStudy) -> None:
        try:
            ending = {"state": StudyState.DONE, "standing": final_standing(study.conclude())}
        except SearchError as error:
            ending = {"state": StudyState.FAILED, "reason": str(error)}
        self._close()
        self._queue.note(self._name, **ending)
        self._queue.flush()

    def _close(self) -> None:
        study, self._open = self._open, None
        if study:
            with suppress(SearchError):
                study.close()

    def _lease(self, study: ExternalStudy | None, number: int, token: str) -> Lease:
        lease = (study.renewed(token) if study else None) or self._book.by_lease(token)
        if lease is None or lease.number != number:
            raise RefusedError(409, f"this is no lease of trial {number}.")
        if study is None and lease.outcome is None:
            lease.outcome = WITHDRAWN
        return lease

    def _outcome(self, value: Any, error: str | None) -> Result | Failure:
        if error is not None:
            cause, _, detail = error.strip().partition("\n")
            return Failure(cause or "the client told of an error", detail)
        heard, reports = self._heard(value, None)
        outcome = heard if isinstance(heard, Failure) else reports.result()
        if isinstance(outcome, Failure) and not outcome.diverged:
            raise InputError(outcome.cause, "value")
        return outcome

    def _heard(self, value: Any, step: int | None) -> tuple[Progress | Failure | None, Reports]:
        """A mistake is refused, and costs no trial. NaN is a trial that diverged."""
        metrics = self._spec.metrics
        reports, report = Reports(metrics[0], "client"), as_report(value, metrics, "client")
        heard = report if isinstance(report, Failure) else reports.add(report | {"step": step})
        if isinstance(heard, Failure) and not heard.diverged:
            raise InputError(heard.cause, "value")
        return heard, reports


def _digest(value: Any, error: str | None) -> str:
    return hashlib.sha256(canonical([value, error]).encode(errors="replace")).hexdigest()[:32]
