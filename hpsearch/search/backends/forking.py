"""The fork server's own side: it loads what workers need, and then forks them on request."""

import faulthandler
import gc
import os
import pkgutil
import signal
import socket
import struct
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from hpsearch.search.backends.fork_server import NUMBER, STACK_SIGNAL
from hpsearch.search.backends.head_start import PRELOAD
from hpsearch.search.backends.isolation import forget_the_parent, unshown_warnings
from hpsearch.search.backends.worker import serve


def main(requests_descriptor: int, objective: int, preload: list[str]) -> None:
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
