"""Jobs run in worker processes on this machine."""

import math
import os
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle

from hpsearch.search.backends.base import Event
from hpsearch.search.backends.fork_server import STACK_SIGNAL, ForkServer, early_or_new
from hpsearch.search.backends.resources import ONE_THREAD, Resources
from hpsearch.search.backends.shared import write_shared
from hpsearch.search.backends.worker import GO, READY, STOP, Steps
from hpsearch.search.job import Failure, Job, Objective
from hpsearch.utils.errors import SearchError
from hpsearch.utils.process_group import Guard, describe_exit

_MAX_FALSE_STARTS = 3
_GRACE_SECONDS = 0.25
_SECONDS_FOR_A_STACK, _MOST_STACK_BYTES = 0.05, 8000
_OWN_FRAMES = f'File "{Path(__file__).parents[2]}/'


class _Worker:
    def __init__(self, fork_server: ForkServer) -> None:
        ours, theirs = socket.socketpair()
        self.guard = Guard()
        self._stack_file = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            fork_server.fork(theirs, self._stack_file, self.guard.group)
        self.connection = Connection(ours.detach())
        self.has_started = False
        self.is_ready = False
        self.job: Job | None = None
        self.is_retry = False
        self.unjudged = 0  # Of the reports that it is waiting on.
        self.deadline = math.inf

    def send(self, message: Any) -> None:
        # A dead worker is noticed when its connection is next read.
        with suppress(ConnectionError):
            self.connection.send_bytes(cloudpickle.dumps(message))

    def stack(self, must_ask: bool) -> str:
        """Where the job's code was when it crashed or, if it must be asked, where it is stuck."""
        if must_ask:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.guard.group, STACK_SIGNAL)
            time.sleep(_SECONDS_FOR_A_STACK)
        text = os.pread(self._stack_file.fileno(), _MOST_STACK_BYTES, 0).decode(errors="replace")
        lines = text.partition("Extension modules:")[0].strip().splitlines()
        return "\n".join(line for line in lines if _OWN_FRAMES not in line)

    def end(self) -> None:
        self.guard.end()
        self.connection.close()
        self._stack_file.close()


class LocalBackend:
    """A backend of `workers` slots, each a process with these `resources`.

    `preload` is loaded at once, while the caller is still reading the data.
    A job whose worker crashes is tried once more. One that outlasts `trial_timeout` fails.
    """

    def __init__(
        self,
        workers: int,
        *,
        preload: Sequence[str] = (),
        resources: Resources = ONE_THREAD,
        trial_timeout: float | None = None,
    ) -> None:
        self._trial_timeout = trial_timeout or math.inf
        self._false_starts = 0
        self._fork_server = early_or_new(preload, resources)
        self._workers = [_Worker(self._fork_server) for _ in range(workers)]

    def load(self, objective: Objective | bytes) -> None:
        """Bytes are an objective that `write_shared` wrote on another machine."""
        shared = self._fork_server.objective
        try:
            if isinstance(objective, bytes):
                shared.write(objective)
            else:
                write_shared(objective, shared)
            shared.flush()
        except OSError as error:
            raise SearchError(
                f"cannot write the workers' copy of the data in {tempfile.gettempdir()}: "
                f"{error.strerror}. Make room, or set TMPDIR to another folder."
            ) from None
        for worker in self._workers:
            worker.send(sys.path)

    def size(self) -> int:
        return len(self._workers)

    def has_room(self) -> bool:
        return any(worker.is_ready for worker in self._workers)

    def start(self, job: Job) -> None:
        worker = next(worker for worker in self._workers if worker.is_ready)
        worker.is_retry = False
        self._assign(worker, job)

    def go_on(self, number: int) -> None:
        for worker in self._running(number):
            worker.unjudged -= 1
            if worker.unjudged == 0:
                worker.send(GO)

    def stop(self, number: int) -> None:
        for worker in self._running(number):
            worker.job = None
            if worker.has_started:
                worker.deadline = time.monotonic() + _GRACE_SECONDS
                worker.send(STOP)

    def events(self, timeout: float) -> list[Event]:
        readable = wait([worker.connection for worker in self._workers], timeout)
        events = []
        for worker in list(self._workers):
            has_news = worker.connection in readable
            events += self._read(worker) if has_news else self._enforce_deadline(worker)
        return events

    def close(self) -> None:
        for worker in self._workers:
            worker.end()
            if worker.has_started:  # Otherwise the fork server may be busy with its imports.
                self._fork_server.reap(worker.guard.group)
        self._workers = []
        self._fork_server.close()

    def _assign(self, worker: _Worker, job: Job) -> None:
        worker.is_ready, worker.job = False, job
        worker.deadline = time.monotonic() + self._trial_timeout
        worker.send(job)

    def _running(self, number: int) -> list[_Worker]:
        return [worker for worker in self._workers if worker.job and worker.job.number == number]

    def _replace(self, worker: _Worker) -> tuple[_Worker, int]:
        """The new worker, and the old one's exit status."""
        worker.end()
        status = self._fork_server.reap(worker.guard.group)
        fresh = self._workers[self._workers.index(worker)] = _Worker(self._fork_server)
        fresh.send(sys.path)
        return fresh, status

    def _enforce_deadline(self, worker: _Worker) -> list[Event]:
        if time.monotonic() < worker.deadline:
            return []
        stack = worker.stack(must_ask=True) if worker.job else ""
        self._replace(worker)
        cause = f"the trial ran longer than trial_timeout ({self._trial_timeout:g} s)"
        return [Event(worker.job.number, Failure(cause, stack))] if worker.job else []

    def _read(self, worker: _Worker) -> list[Event]:
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            return self._recover(worker, None)
        if isinstance(message, Failure) and message.crashed:
            return self._recover(worker, message)
        if message == READY:
            self._welcome(worker)
            return []
        if not worker.has_started:
            raise SearchError(f"a worker cannot load the study: {message.cause}")
        job = worker.job
        if isinstance(message, Steps):
            if overdue := self._enforce_deadline(worker):
                return overdue
            reports = message.reports
            worker.unjudged = len(reports) if message.wants_answer else 0
        else:
            reports, worker.job, worker.deadline = [message], None, math.inf
        return [Event(job.number, report) for report in reports] if job else []

    def _welcome(self, worker: _Worker) -> None:
        self._false_starts = 0
        worker.has_started = worker.is_ready = True
        worker.deadline = math.inf
        if worker.job is not None:
            self._assign(worker, worker.job)

    def _recover(self, worker: _Worker, failure: Failure | None) -> list[Event]:
        """`failure` is the worker's own account of its crash, if it could give one."""
        stack = worker.stack(must_ask=False)
        fresh, status = self._replace(worker)
        failure = failure or Failure(f"the worker {describe_exit(status)}", stack, crashed=True)
        self._false_starts += not worker.has_started
        if self._false_starts >= _MAX_FALSE_STARTS * self.size():
            raise SearchError(f"workers cannot start: {failure.cause}.")
        if worker.job and worker.is_retry:
            return [Event(worker.job.number, failure)]
        fresh.job, fresh.is_retry = worker.job, True
        return []
