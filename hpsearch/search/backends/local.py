"""Jobs run in worker processes on this machine."""

import math
import os
import signal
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

from hpsearch.search.backends.base import TICK, Event
from hpsearch.search.backends.fork_server import STACK_SIGNAL, ForkServer, early_or_new
from hpsearch.search.backends.resources import ONE_THREAD, Resources
from hpsearch.search.backends.shared import write_shared
from hpsearch.search.backends.worker import GO, READY, STOP, STOPPING, Steps
from hpsearch.search.job import Failure, Job, Objective
from hpsearch.utils.descendants import LEDGER_VARIABLE, Descendants, Ledger, left_behind
from hpsearch.utils.errors import SearchError
from hpsearch.utils.machine import VISIBLE_GPUS
from hpsearch.utils.process_group import Guard, describe_exit

_MAX_FALSE_STARTS = 3
_SECONDS_TO_ANSWER = 0.25
SECONDS_TO_DIE = 5
"""What a worker gets after its program's grace, to kill it and see it go."""
_SILENT_WAIT_SECONDS = 10
_SECONDS_FOR_A_STACK, _MOST_STACK_BYTES = 0.05, 8000
_OWN_FRAMES = f'File "{Path(__file__).parents[2]}/'


class _Worker:
    def __init__(self, fork_server: ForkServer, gpus: str | None) -> None:
        ours, theirs = socket.socketpair()
        self.guard = Guard()
        self._stack_file = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            fork_server.fork(theirs, self._stack_file, self.guard.group)
        self.connection = Connection(ours.detach())
        self.gpus, self.ledger = gpus, None if gpus is None else Ledger()
        if self.ledger:
            self._family = Descendants(self.ledger.path)
            self._family.add(self.guard.group)
        self.is_set_up = False
        self.has_started = False
        self.is_ready = False
        self.job: Job | None = None
        self.is_retry = False
        self.unjudged = 0  # Of the reports that it is waiting on.
        self.deadline = math.inf
        self.is_held = False  # Its job waits for another worker to stop one of the same number.
        self.stopping: int | None = None  # The number of the job that it has been told to stop.
        self.is_in_grace = False

    def set_up(self) -> None:
        """Until this, it runs none of the user's code."""
        variables = (
            {VISIBLE_GPUS: self.gpus, LEDGER_VARIABLE: self.ledger.path} if self.ledger else {}
        )
        self.send((sys.path, variables))
        self.is_set_up = True

    def signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.guard.group, number)

    def send(self, message: Any) -> None:
        # A dead worker is noticed when its connection is next read.
        with suppress(ConnectionError):
            self.connection.send_bytes(cloudpickle.dumps(message))

    def stack(self, must_ask: bool) -> str:
        """Where the job's code was when it crashed or, if it must be asked, where it is stuck."""
        if must_ask:
            self.signal(STACK_SIGNAL)
            time.sleep(_SECONDS_FOR_A_STACK)
        text = os.pread(self._stack_file.fileno(), _MOST_STACK_BYTES, 0).decode(errors="replace")
        lines = text.partition("Extension modules:")[0].strip().splitlines()
        return "\n".join(line for line in lines if _OWN_FRAMES not in line)

    def end(self) -> None:
        if ledger := self.ledger:
            self._family.follow()
            self.ledger = None
            ledger.release()
        self.guard.end()
        self.connection.close()
        self._stack_file.close()


class LocalBackend:
    """A backend of `workers` slots, each a process with these `resources`.

    `preload` is loaded at once, while the caller is still reading the data. `gpus` has each slot's
    CUDA_VISIBLE_DEVICES. A job whose worker crashes is tried once more. One that outlasts
    `trial_timeout` fails. One that is stopped has its `grace`, and its worker gets SIGTERM if it
    does not answer, unless the job `stops_itself`, as a program's does.
    """

    def __init__(
        self,
        workers: int,
        *,
        preload: Sequence[str] = (),
        resources: Resources = ONE_THREAD,
        gpus: Sequence[str] = (),
        trial_timeout: float | None = None,
        grace: float = 0.0,
        stops_itself: bool = False,
    ) -> None:
        self._grace, self._stops_itself = grace, stops_itself
        self._has_gpus, self._is_loaded = bool(gpus), False
        self._tell_at = math.inf
        self._trial_timeout = trial_timeout or math.inf
        self._false_starts = 0
        self._fork_server = early_or_new(preload, resources)
        self._workers = [
            _Worker(self._fork_server, gpus[place] if gpus else None) for place in range(workers)
        ]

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
        self._is_loaded = True
        self._set_up_workers()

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
            if worker.is_held:
                worker.is_held, worker.is_ready = False, True
            elif worker.has_started:
                worker.stopping, worker.is_in_grace = number, self._stops_itself
                seconds = self._grace + SECONDS_TO_DIE if self._stops_itself else _SECONDS_TO_ANSWER
                worker.deadline = time.monotonic() + seconds
                worker.send(STOP)

    def events(self, timeout: float) -> list[Event]:
        readable = set(wait([worker.connection for worker in self._workers], timeout))
        events = []
        for worker in list(self._workers):
            has_news = worker.connection in readable
            events += self._read(worker) if has_news else self._enforce_deadline(worker)
        self._set_up_workers()
        for worker in self._workers:
            if worker.is_held and worker.job:
                self._assign(worker, worker.job)
        return events

    def close(self) -> None:
        """Jobs that are running get their grace."""
        try:
            self._let_jobs_end()
        finally:
            for worker in self._workers:
                worker.end()
                if worker.has_started:  # Otherwise the fork server may be busy with its imports.
                    self._fork_server.reap(worker.guard.group)
            self._workers = []
            self._fork_server.close()
            if self._has_gpus:
                left_behind()

    def _let_jobs_end(self) -> None:
        for job in [worker.job for worker in self._workers if worker.job and self._grace]:
            self.stop(job.number)
        end = time.monotonic() + self._grace + _SECONDS_TO_ANSWER * bool(self._grace)
        with suppress(SearchError):
            while time.monotonic() < end and any(w.stopping is not None for w in self._workers):
                self.events(TICK)

    def _set_up_workers(self) -> None:
        """A GPU is handed on once all that a dead worker or a dead run had on it has gone."""
        new = [worker for worker in self._workers if self._is_loaded and not worker.is_set_up]
        if not (living := new and self._has_gpus and left_behind()):
            self._tell_at = math.inf
            for worker in new:
                worker.set_up()
        elif math.isinf(self._tell_at):
            self._tell_at = time.monotonic() + _SILENT_WAIT_SECONDS
        elif time.monotonic() > self._tell_at:
            self._tell_at += 60 * _SILENT_WAIT_SECONDS
            print(f"Waiting for process {min(living)}, which may hold a GPU.", file=sys.stderr)

    def _assign(self, worker: _Worker, job: Job) -> None:
        worker.is_ready, worker.job = False, job
        # The two would share the trial's folder.
        worker.is_held = any(each.stopping == job.number for each in self._workers)
        if not worker.is_held:
            worker.deadline = time.monotonic() + self._trial_timeout
            worker.send(job)

    def _running(self, number: int) -> list[_Worker]:
        return [worker for worker in self._workers if worker.job and worker.job.number == number]

    def _replace(self, worker: _Worker) -> tuple[_Worker, int]:
        """The new worker, and the old one's exit status."""
        worker.end()
        status = self._fork_server.reap(worker.guard.group)
        fresh = _Worker(self._fork_server, worker.gpus)
        self._workers[self._workers.index(worker)] = fresh
        return fresh, status

    def _enforce_deadline(self, worker: _Worker) -> list[Event]:
        if time.monotonic() < worker.deadline:
            return []
        if job := worker.job:
            cause = f"the trial ran longer than trial_timeout ({self._trial_timeout:g} s)"
            failure = Failure(cause, worker.stack(must_ask=True))
            self.stop(job.number)
            return [Event(job.number, failure)]
        if worker.is_in_grace or not self._grace:
            self._replace(worker)
        else:
            worker.signal(signal.SIGTERM)
            self._begin_grace(worker)
        return []

    def _begin_grace(self, worker: _Worker) -> None:
        if not worker.is_in_grace:
            worker.is_in_grace = True
            worker.deadline = max(worker.deadline, time.monotonic() + self._grace)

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
        if message == STOPPING:
            self._begin_grace(worker)
            return []
        if not worker.has_started:
            raise SearchError(f"a worker cannot load the study: {message.cause}")
        job = worker.job
        if isinstance(message, Steps):
            if job and (overdue := self._enforce_deadline(worker)):
                return overdue
            reports = message.reports
            worker.unjudged = len(reports) if message.wants_answer else 0
        else:
            reports, worker.job = [message], None
            worker.deadline = math.inf if job else worker.deadline
        return [Event(job.number, report) for report in reports] if job else []

    def _welcome(self, worker: _Worker) -> None:
        self._false_starts = 0
        worker.has_started = worker.is_ready = True
        worker.deadline, worker.stopping = math.inf, None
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
