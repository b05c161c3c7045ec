"""A process that makes the slow imports once, and forks a worker whenever one is wanted.

It is a fresh interpreter, so it never runs the user's script again as `multiprocessing` would,
and it runs no job, so a fork finds no threads at work. This module imports little, so that the
command can start one at once.
"""

import signal
import socket
import struct
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from hpsearch.search.backends.resources import ONE_THREAD, Resources
from hpsearch.utils.process_group import ProcessGroup

# A request is a process group's number: with a socket to fork a worker into that group, and
# without one to ask for that worker's exit status.
NUMBER = struct.Struct("i")
STACK_SIGNAL = signal.SIGUSR1
_STDERR = 2
PRELOAD = {
    "network": [
        "hpsearch.utils.imports:import_sklearn",
        "hpsearch.objectives.supervised.network.trainer:load_compiled_kernels",
    ],
    "estimator": ["hpsearch.objectives.supervised.estimator_trainer"],
    "command": ["hpsearch.objectives.command.objective"],
    "function": ["hpsearch.objectives.function.objective"],
}
"""The modules for each `StudySpec.kind`."""

_started: list["ForkServer"] = []


class ForkServer:
    """`preload` names modules to import and, as `module:function`, functions to call."""

    def __init__(self, preload: Sequence[str], resources: Resources) -> None:
        self.preload, self.resources = list(preload), resources
        self._environment = resources.environment()
        self.objective = tempfile.TemporaryFile()  # noqa: SIM115
        """Where workers will read it from. It has no name, so no crash can leave it behind."""
        self._start()

    def fork(self, connection: socket.socket, stack_file: IO[bytes], group: int) -> None:
        """Start a worker in a process group. If that fails, its connection closes.

        It writes its stack to `stack_file` when it crashes, or gets `STACK_SIGNAL`.
        """
        if self._group.process.poll() is not None:
            self._end()
            self._start()
        with suppress(ConnectionError):
            socket.send_fds(
                self._requests, [NUMBER.pack(group)], [connection.fileno(), stack_file.fileno()]
            )
        self._born.add(group)

    def reap(self, group: int) -> int:
        """The exit status of a worker whose group has been killed."""
        if group not in self._born:
            return -signal.SIGKILL  # It was the child of an earlier fork server.
        self._born.remove(group)
        try:
            self._requests.sendall(NUMBER.pack(group))
            return NUMBER.unpack(self._requests.recv(NUMBER.size))[0]
        except (ConnectionError, struct.error):
            return self._group.end()

    def close(self) -> None:
        self._end()
        with suppress(OSError):  # What a full disk refused is still in the buffer.
            self.objective.close()

    def _end(self) -> None:
        self._group.end()
        self._requests.close()

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._born: set[int] = set()
        program = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
            # A name here would shadow one of the user's script, whose functions share this module.
            "__import__('importlib').import_module('hpsearch.search.backends.worker')"
            f".main({theirs.fileno()}, {self.objective.fileno()}, {self.preload!r})"
        )
        with theirs:
            self._group = ProcessGroup(
                [sys.executable, "-c", program],
                pass_fds=(theirs.fileno(), self.objective.fileno()),
                env=self._environment,
                stdout=_STDERR,
            )


def start_early() -> None:
    """Start one before the study file is read, on the guess that it tunes the network.

    Workers take about as long to load as the command does, so any delay delays the first trial.
    """
    with suppress(OSError):  # It will come again, when there is a run to tell it to.
        _started.append(ForkServer(PRELOAD["network"], ONE_THREAD))


def cancel_early() -> None:
    while _started:
        _started.pop().close()


def early_or_new(preload: Sequence[str], resources: Resources) -> ForkServer:
    """The fork server that has begun if the guess was right, and else a new one."""
    if _started and (_started[-1].preload, _started[-1].resources) == (list(preload), resources):
        return _started.pop()
    cancel_early()
    return ForkServer(preload, resources)
