"""A process that makes the slow imports once, and forks a worker whenever one is wanted.

It is a fresh interpreter, so it never runs the user's script again as `multiprocessing` would,
and it computes nothing, so a fork finds no threads at work.
"""

import gc
import importlib
import os
import signal
import socket
import struct
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from hpsearch.engines.worker import serve
from hpsearch.process_group import ProcessGroup

# A request is a process group's number: with a socket to fork a worker into that group, and
# without one to ask for that worker's exit status.
_NUMBER = struct.Struct("i")
_STDERR = 2


class ForkServer:
    """`objective` is the descriptor of the file that workers will read it from."""

    def __init__(self, objective: int, preload: Sequence[str], environment: dict[str, str]) -> None:
        self._objective, self._preload, self._environment = objective, preload, environment
        self._start()

    def fork(self, connection: socket.socket, group: int) -> None:
        """Start a worker in a process group. If that fails, its connection closes."""
        if self._group.process.poll() is not None:
            self.close()
            self._start()
        with suppress(ConnectionError):
            socket.send_fds(self._requests, [_NUMBER.pack(group)], [connection.fileno()])
        self._born.add(group)

    def reap(self, group: int) -> int:
        """The exit status of a worker whose group has been killed."""
        if group not in self._born:
            return -signal.SIGKILL  # It was the child of an earlier fork server.
        self._born.remove(group)
        try:
            self._requests.sendall(_NUMBER.pack(group))
            return _NUMBER.unpack(self._requests.recv(_NUMBER.size))[0]
        except (ConnectionError, struct.error):
            return self._group.end()

    def close(self) -> None:
        self._group.end()
        self._requests.close()

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._born: set[int] = set()
        program = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
            "from hpsearch.engines.fork_server import main; "
            f"main({theirs.fileno()}, {self._objective}, {list(self._preload)!r})"
        )
        with theirs:
            self._group = ProcessGroup(
                [sys.executable, "-c", program],
                pass_fds=(theirs.fileno(), self._objective),
                env=self._environment,
                stdout=_STDERR,
            )


def main(requests_descriptor: int, objective: int, preload: list[str]) -> None:
    # Hundreds of trials would repeat the same warning. The final fit shows it once.
    warnings.simplefilter("ignore")
    # Collections would slow the imports, and later copy the pages that workers share.
    gc.disable()
    for module in preload:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    requests = socket.socket(fileno=requests_descriptor)
    workers: dict[int, int] = {}
    with suppress(ConnectionError, struct.error):
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, _NUMBER.size, 1)
            (group,) = _NUMBER.unpack(request)
            if not descriptors:
                os.kill(workers[group], signal.SIGKILL)  # It may not have joined its group yet.
                _, status = os.waitpid(workers.pop(group), 0)
                requests.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(status)))
            elif worker := os.fork():
                workers[group] = worker
                os.close(descriptors[0])
            else:
                requests.close()
                _become_worker(descriptors[0], group, objective)


def _become_worker(connection: int, group: int, objective: int) -> NoReturn:
    # Held until the exit, so that the status is settled when the other end sees it close.
    channel = Connection(connection)
    status = 0
    try:
        with suppress(PermissionError):  # The group is gone: the worker is no longer wanted.
            os.setpgid(0, group)
        os.set_inheritable(connection, False)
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
