"""Ask, report and tell for one external study, open or not. Each call can be repeated."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sql

from hpsearch.objectives.reporting import as_report
from hpsearch.report.text import ENDINGS
from hpsearch.search.job import Failure
from hpsearch.service.admission import with_paths
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.leases.book import LOST, PRUNED, WITHDRAWN, Lease, LeaseBook
from hpsearch.service.leases.external import ExternalStudy, lease_seconds
from hpsearch.service.queue.status import StatusLog, final_status
from hpsearch.service.queue.studies import StudyQueue, StudyState
from hpsearch.service.uploads import Uploads
from hpsearch.spec.dimensions import canonical, is_number
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import Trial
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError, RefusedError, SearchError

_WHY_GONE = {
    LOST: "the lease or the `trial_timeout` ran out, so the result is stale.",
    WITHDRAWN: "the trial was taken back when the study was cancelled.",
    PRUNED: "the trial was pruned.",
}


class LeaseManager:
    def __init__(
        self, name: str, folder: ServiceFolder, queue: StudyQueue, engine: sql.Engine
    ) -> None:
        self._name, self._folder, self._queue = name, folder, queue
        entry = queue.get(name)
        self._spec, self._book = StudySource(entry.study).spec, LeaseBook(engine, entry.id)
        self._open: ExternalStudy | None = None
        self._lock = threading.Lock()
        self._needs_a_look = folder.run(name).path.exists()

    @property
    def trials(self) -> list[Trial] | None:
        """The trials, if the study is open."""
        return list(study.trials) if (study := self._open) else None

    @property
    def is_idle(self) -> bool:
        """Whether no client holds a trial, or has called of late."""
        return study.is_idle if (study := self._open) else True

    def ask(self, key: str, study_id: str | None = None) -> dict[str, Any] | None:
        """A trial and its lease, or None for "ask again soon"."""
        if study_id not in (None, self._book.study):
            raise RefusedError(409, "the study was deleted, and another has its name.")
        with self._in_use() as study:
            lease = self._book.find(key=key)
            if study and lease:
                study.renewed(lease.lease)
            elif study:
                lease = study.ask(key)
        if lease and study and lease.outcome is None:
            told = {"number": lease.number, "params": lease.params, "lease": lease.lease}
            terms = {"metrics": self._spec.metrics, "lease_seconds": lease_seconds(self._spec)}
            return told | terms | study.leg(lease.number)
        if (entry := self._queue.get(self._name)).is_over:
            said = f"failed: {entry.reason}" if entry.reason else f"is {entry.state}."
            why = ENDINGS.get(entry.shown["stopped_by"], "")
            raise RefusedError(410, f"the study {said} {why}".strip())
        if lease:
            raise RefusedError(409, "this key's lease has ended. Ask with a new key.")
        return None

    def report(self, number: int, token: str, step: float | None, value: Any) -> dict[str, Any]:
        """Whether the trial is to `stop`, and the `mistake` if the value has failed it."""
        if (step is None) != (value is None):
            raise InputError("give both `step` and `value`, or neither to renew the lease.")
        report = None if step is None else self._as_report(value)
        if isinstance(report, dict):
            report["step"] = step
        lease, mistake = self._give(number, token, report, is_last=False)
        if lease.outcome == LOST:
            raise RefusedError(409, _WHY_GONE[LOST])
        return {"stop": lease.outcome is not None} | mistake

    def tell(self, number: int, token: str, value: Any, error: str | None) -> dict[str, Any]:
        """The trial's `number`, and the `mistake` if the value has failed it."""
        if (value is None) == (error is None):
            raise InputError("give `value` or `error`, and not both.")
        if error is None:
            report = self._as_report(value)
        else:
            report = Failure.told(error, "the client told of an error")
        lease, mistake = self._give(number, token, report, is_last=True)
        if lease.outcome != _digest(report):
            other = "another result was told for this trial."
            raise RefusedError(409, _WHY_GONE.get(lease.outcome or WITHDRAWN, other))
        return {"number": number} | (mistake if error is None else {})

    def tick(self) -> None:
        """Let leases and time limits run out while no client calls."""
        if not (self._open or self._needs_a_look) or self._lock.locked():
            return
        with self._in_use() as study:
            is_idle = study and study.is_idle
        if is_idle and not (self._spec.time_limit or self._spec.search.timeout):
            self.close()

    def close(self) -> None:
        with self._lock:
            self._close()

    def cancel(self) -> None:
        """Take back the leases of a study that the queue has as cancelled."""
        with self._lock:
            try:
                if self._open:
                    self._open.withdraw()
            finally:
                self._close()

    @contextmanager
    def _in_use(self) -> Iterator[ExternalStudy | None]:
        """The study, or None if it is over. One whose last trial ends in here is concluded."""
        with self._lock:
            if self._queue.get(self._name).is_over:
                yield None
                return
            try:
                study = self._open = self._open or self._opened()
                study.step()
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
        log = StatusLog(self._folder.events(name), lambda now: queue.note(name, status=now))
        study = with_paths(queue.get(name).to_run, Uploads(self._folder))
        self._spec, spent = StudySource(study).spec, queue.get(name).spent
        return ExternalStudy(self._spec, self._folder.run(name), self._book, log, spent)

    def _conclude(self, study: ExternalStudy) -> None:
        try:
            ending = {"state": StudyState.DONE, "status": final_status(study.conclude())}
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

    def _as_report(self, value: Any) -> dict[str, Any] | Failure:
        if isinstance(report := as_report(value, self._spec.metrics, "client"), Failure):
            return report
        return {name: each if is_number(each) else None for name, each in report.items()}

    def _give(
        self, number: int, token: str, report: dict[str, Any] | Failure | None, is_last: bool
    ) -> tuple[Lease, dict[str, str]]:
        said: dict[str, str | None] = {}
        with self._in_use() as study:
            lease = (study.renewed(token) if study else None) or self._book.find(lease=token)
            if lease is None or lease.number != number:
                raise RefusedError(409, f"this is no lease of trial {number}.")
            if study is None and lease.outcome is None:
                lease.outcome = WITHDRAWN
            if study and lease.outcome is None and report is not None:
                said["mistake"] = study.on_result(lease, report, _digest(report), is_last)
                if (trial := study.trials[number]).rungs:
                    said["warning"] = trial.details.get("warning")
        return lease, {key: text for key, text in said.items() if text}


def _digest(report: dict[str, Any] | Failure) -> str:
    text = canonical(report.reason if isinstance(report, Failure) else report)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
