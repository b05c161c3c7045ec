"""What a container's first process owes to the processes that lose their parent."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_SET_PARENT_DEATH_SIGNAL, _GET_CHILD_SUBREAPER = 1, 37
"""Options of Linux's prctl."""
_STOPS = {signal.SIGINT, signal.SIGTERM}


def reap_orphans() -> None:
    """Go on in a child, if orphans come to this process. Call it before any thread starts.

    The parent only reaps. Were the server to do that, it would take the exit statuses that
    `subprocess` is waiting for.
    """
    if sys.platform != "linux":
        return
    prctl, is_subreaper = ctypes.CDLL(None).prctl, ctypes.c_int()
    prctl(_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper))
    if os.getpid() != 1 and not is_subreaper.value:
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    if server := os.fork():

        def pass_on(*_: object) -> None:
            # A terminal's Ctrl-C reaches both, and a second SIGINT would cut the shutdown short.
            with suppress(ProcessLookupError):
                os.kill(server, signal.SIGTERM)

        for number in _STOPS:
            signal.signal(number, pass_on)
    else:
        prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    while server:
        ended, status = os.wait()
        if ended == server:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)
