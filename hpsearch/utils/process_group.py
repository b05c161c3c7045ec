"""Child processes that cannot outlive their parent."""

import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

TOKEN_VARIABLE = "HPSEARCH_TOKEN"
"""The variable that holds the service's token, which no child is told."""
# `read` returns when the parent's end of the pipe closes, which even `kill -9` brings about.
_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM USR1; read _; kill -s KILL 0")


class Guard:
    """A process group whose members are killed when this process ends, however it ends.

    Being in a group of their own also keeps the terminal's Ctrl-C from reaching them.
    """

    def __init__(self) -> None:
        quiet = subprocess.DEVNULL
        self._shell = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, process_group=0
        )
        self.group = self._shell.pid

    def end(self) -> None:
        if self._shell.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, signal.SIGKILL)
            self._shell.communicate()


class ProcessGroup:
    """A program and all that it starts, under a guard. None of them can wait for a person."""

    def __init__(
        self, arguments: Sequence[str], before: Callable[[int], object] = int, **options: Any
    ) -> None:
        """`before` is told the group's number before the program starts."""
        given = options.get("env") or os.environ
        options["env"] = {name: each for name, each in given.items() if name != TOKEN_VARIABLE}
        self._guard = Guard()
        self.group = self._guard.group
        try:
            before(self.group)
            with ExitStack() as stack:
                # A prompt opens the user's terminal, where a background group would be stopped.
                with suppress(OSError):
                    terminal = stack.enter_context(Path("/dev/tty").open("rb", buffering=0))
                    options["preexec_fn"] = partial(fcntl.ioctl, terminal, termios.TIOCNOTTY)
                self.process = subprocess.Popen(
                    arguments, stdin=subprocess.DEVNULL, process_group=self._guard.group, **options
                )
        except BaseException:
            self._guard.end()
            raise

    def end(self) -> int:
        """Kill what is left of the group, and return the program's exit status."""
        self._guard.end()
        self.process.kill()  # It may have moved to a group of its own.
        return self.process.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
