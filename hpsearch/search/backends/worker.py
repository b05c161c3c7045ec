"""A worker process: how the fork server makes one, and its loop.

It receives the module path and its slot's variables, then jobs, and may be told to `STOP` one,
which it answers with `STOPPING`. It sends a job's `Steps` and its outcome, and `READY` whenever it
has no job.
"""

import faulthandler
import gc
import math
import os
import pkgutil
import signal
import socket
import struct
import sys
import time
import traceback
from contextlib import closing, nullcontext, suppress
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

import cloudpickle

from hpsearch.search.backends.fork_server import NUMBER, PRELOAD, STACK_SIGNAL
from hpsearch.search.backends.isolation import forget_the_parent, own_state, unshown_warnings
from hpsearch.search.backends.shared import read_shared
from hpsearch.search.job import (
    Cutoffs,
    Failure,
    Job,
    Objective,
    Progress,
    Result,
    derive_seed,
    reports,
)
from hpsearch.spec.trial import as_loss

READY, GO, STOP, STOPPING = "ready", "go", "stop", "stopping"
_SHORTEST_WAIT, _LONGEST_WAIT = 0.02, 1.0
_LONGEST_HOLD = 0.1


def main(requests_descriptor: int, objective: int, preload: list[str]) -> None:
    """Be the fork server: load what workers need, and then fork them on request."""
    forget_the_parent()
    os.set_inheritable(objective, False)
    gc.disable()  # Collections would slow the imports.
    with unshown_warnings():
        for name in preload:
            if callable(found := pkgutil.resolve_name(name)):
                # Workers will meet the same error, and they can tell it.
                with suppress(Exception):
                    found()
    gc.freeze()  # Or collections would copy the pages that workers share.
    if preload != PRELOAD["network"]:  # The user's code gets the collector as Python has it.
        gc.unfreeze()
    gc.enable()
    requests = socket.socket(fileno=requests_descriptor)
    workers: dict[int, int] = {}
    with suppress(ConnectionError, struct.error):
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, NUMBER.size, 2)
            (group,) = NUMBER.unpack(request)
            if not descriptors:
                os.kill(workers[group], signal.SIGKILL)  # It may not have joined its group yet.
                _, status = os.waitpid(workers.pop(group), 0)
                requests.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))
            elif worker := os.fork():
                workers[group] = worker
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                requests.close()
                _become_worker(descriptors[0], descriptors[1], group, objective)


def _become_worker(connection: int, stack_file: int, group: int, objective: int) -> NoReturn:
    # Held until the exit, so that the status is settled when the other end sees it close.
    channel = Connection(connection)
    status = 0
    try:
        with suppress(PermissionError):  # The group is gone: the worker is no longer wanted.
            os.setpgid(0, group)
        for descriptor in (connection, stack_file):
            os.set_inheritable(descriptor, False)
        # A process pool in a trial would hold the connection open, and so hide a crash.
        os.register_at_fork(after_in_child=channel.close)
        faulthandler.enable(stack_file, all_threads=False)
        faulthandler.register(STACK_SIGNAL, stack_file, all_threads=False)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()  # Or every worker would draw the same numbers.
        serve(channel, objective)
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        os._exit(status)


def serve(connection: Connection, objective_descriptor: int) -> None:
    with suppress(EOFError, ConnectionError):
        path, variables = connection.recv()
        sys.path[:] = [*path, *(each for each in sys.path if each not in path)]
        os.environ.update(variables)
        try:
            with unshown_warnings():
                objective = read_shared(objective_descriptor)
                objective.warm_up()
        except (Exception, SystemExit) as error:
            connection.send(Failure(f"{type(error).__name__}: {error}"))
            return
        while True:
            connection.send(READY)
            while not isinstance(job := connection.recv(), Job):
                pass  # A late answer to the job before.
            _run(objective, job, connection)


class Steps(NamedTuple):
    reports: list[Progress]
    wants_answer: bool
    """Whether the worker waits for `GO` or `STOP`, once all the reports are judged."""


def _run(objective: Objective, job: Job, connection: Connection) -> None:
    reporter = _Reporter(connection, job.cutoffs)
    # Unless warnings go to a trial's log, hundreds of trials would repeat the same one on the
    # terminal. The final fit shows it once.
    warned = nullcontext() if getattr(objective, "logs_warnings", False) else unshown_warnings()
    with (
        own_state(derive_seed(job.seed, job.number)),
        warned,
        closing(reports(objective, job)) as stream,
    ):
        for report in stream:
            if not reporter.tell(report):
                connection.send(STOPPING)
                return


class _Reporter:
    """A sender of quick steps several at a time, unless one is likely to be pruned.

    Each message takes a core from some trial, while the coordinator wakes to read it.
    """

    def __init__(self, connection: Connection, cutoffs: Cutoffs) -> None:
        self._connection, self._cutoffs = connection, cutoffs
        self._held: list[Progress] = []
        self._best_loss = math.inf
        self._unanswered = 0
        self._step_began, self._send_by = time.monotonic(), -math.inf

    def tell(self, report: Progress | Result | Failure | None) -> bool:
        """Pass a report on, and return whether the job is to go on."""
        patience = 0.0
        if isinstance(report, Progress):
            patience = self._add(report)
        else:
            self._send_held(wants_answer=False)
            if report is not None:
                self._connection.send_bytes(_pickled(report))
        while self._connection.poll(patience if self._unanswered == 1 else 0):
            if self._connection.recv() == STOP:
                return False
            self._unanswered -= 1
        self._step_began = time.monotonic()
        return True

    def _add(self, progress: Progress) -> float:
        """Hold or send a step, and return how long to wait for an answer."""
        self._held.append(progress)
        self._best_loss = min(self._best_loss, as_loss(progress.value, self._cutoffs.direction))
        now = time.monotonic()
        seconds = now - self._step_began
        is_behind = self._best_loss > self._cutoffs.losses.get(progress.step, math.inf)
        # The cutoffs may be out of date, and beside a slow step an answer costs nothing.
        if is_behind or seconds > _LONGEST_HOLD:
            self._send_held(wants_answer=True)
            # A short wait saves a wasted step; a long one would idle behind a busy search.
            return min(max(seconds / 2, _SHORTEST_WAIT), _LONGEST_WAIT)
        if now + seconds > self._send_by:
            self._send_held(wants_answer=False)
        return 0.0

    def _send_held(self, wants_answer: bool) -> None:
        if self._held:
            self._connection.send(Steps(self._held, wants_answer))
            self._held, self._send_by = [], time.monotonic() + _LONGEST_HOLD
            self._unanswered += wants_answer


def _pickled(report: Progress | Result | Failure) -> bytes:
    try:
        return cloudpickle.dumps(report)
    except Exception as error:
        cause = f"the fitted model cannot be sent back ({type(error).__name__}: {error})"
        return cloudpickle.dumps(Failure(cause, "With `final: none` it need not be."))
