"""Running and stopping a trial's program, with its environment and its log."""

import codecs
import errno
import os
import re
import selectors
import signal
import subprocess
import termios
import time
import tty
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.trial_log import trim
from hpsearch.utils.descendants import LEDGER_VARIABLE, Descendants
from hpsearch.utils.process_group import ProcessGroup

_TAIL_BYTES, _CHUNK_BYTES = 2000, 64 * 1024
_IDLE_SECONDS = 0.05
_MOST_UNREAD = 1000
_ROWS_AND_COLUMNS = (50, 400)
# Each outranks its program's own settings. On a terminal, a pager would wait for a key.
_PAGERS = ("PAGER", "GIT_PAGER", "AWS_PAGER", "GH_PAGER", "MANPAGER", "PSQL_PAGER", "SYSTEMD_PAGER")
# ECMA-48's control sequences, such as colours, and its commands, such as links.
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\(B)")
_BEGUN_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40})?\Z")


class Program:
    """A program that runs on a terminal of its own, until it ends or is closed.

    `env` is added to this process's variables. Its output is added to the `log`, masked.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        directory: Path,
        log: Path,
        mask: Mask,
        env: Mapping[str, str] | None = None,
        grace: float = 0.0,
    ) -> None:
        self._log, self._mask, self._grace = log, mask, grace
        self._unmasked = self._begun_escape = b""
        self._is_running, self.was_stopped = True, False
        self._unread: deque[bytes] = deque(maxlen=_MOST_UNREAD)
        own = (name for name in os.environ if name.endswith("_PAGER"))
        variables = os.environ | dict.fromkeys([*_PAGERS, *own], "cat") | dict(env or {})
        self._family = Descendants(os.environ.get(LEDGER_VARIABLE))
        with ExitStack() as stack:
            self._file = stack.enter_context(log.open("ab", buffering=0))
            stack.callback(lambda: self._file.write(mask.over(self._unmasked)))
            # On a terminal, programs in most languages write each line at once, and whole.
            ours, theirs = os.openpty()
            stack.callback(os.close, ours)
            try:
                tty.setraw(theirs)
                termios.tcsetwinsize(theirs, _ROWS_AND_COLUMNS)
                self._group = ProcessGroup(
                    arguments,
                    self._family.add,
                    # A cluster's worker need not have the study's folder.
                    cwd=directory if directory.is_dir() else None,
                    env=variables,
                    stdout=theirs,
                    stderr=theirs,
                )
            finally:
                os.close(theirs)
            stack.callback(self._end)
            self._terminal, self._selector = ours, stack.enter_context(selectors.DefaultSelector())
            self._selector.register(ours, selectors.EVENT_READ)
            self._stack = stack.pop_all()
        self.output = self._output()
        """What it prints, unmasked and less its colours, with empty texts while it is quiet."""

    @property
    def status(self) -> int | None:
        """Its exit status, once `output` has ended."""
        return self._group.process.returncode

    def stop(self) -> None:
        """SIGTERM, its grace, then SIGKILL. Return once all has gone. `output` has the rest."""
        if self._is_running:
            self.was_stopped = True
            self._give_grace()
            self._end()
            self._log_for(_IDLE_SECONDS)

    def close(self) -> None:
        with self._stack:
            self.stop()

    def _output(self) -> Generator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        process = self._group.process
        while True:
            while self._unread:
                yield decoder.decode(self._unread.popleft())
            # Children that the program leaves behind would hold the terminal open.
            if has_ended := process.poll() is not None:
                self._end()
            chunk = self._read()
            if has_ended and not chunk:
                return
            if chunk == b"":
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_IDLE_SECONDS)
            yield decoder.decode(self._logged(chunk or b""))

    def _give_grace(self) -> None:
        """The grace is the whole group's, since a shell ends at once, while its child is saving."""
        deadline, guard = time.monotonic() + self._grace, self._group.group
        self._family.follow()
        self._family.add_orphans()
        if self._group.process.poll() is None:
            self._family.add(self._group.process.pid)  # It may have a group of its own.
        self._family.send(signal.SIGTERM)
        while time.monotonic() < deadline and self._family.living() - {guard}:
            self._log_for(_IDLE_SECONDS)  # It would block on a terminal that nobody reads.
            time.sleep(_IDLE_SECONDS / 10)

    def _end(self) -> None:
        if self._is_running:
            self._is_running = False
            self._group.end()
            while self._family.kill():
                time.sleep(_IDLE_SECONDS / 10)

    def _log_for(self, seconds: float) -> None:
        """Log the output until it pauses, or for so long."""
        deadline = time.monotonic() + seconds
        while chunk := self._read():
            self._unread.append(self._logged(chunk))
            if time.monotonic() > deadline:
                return

    def _read(self) -> bytes | None:
        """None after a quiet while, and empty once nobody has the terminal open."""
        if not self._selector.select(_IDLE_SECONDS):
            return None
        try:
            return os.read(self._terminal, _CHUNK_BYTES)
        except OSError as error:
            if error.errno != errno.EIO:  # That is how Linux tells a terminal's end.
                raise
            return b""

    def _logged(self, chunk: bytes) -> bytes:
        """The chunk less its colours. Only the log is masked: a report may hold a short value."""
        text = _ESCAPE.sub(b"", self._begun_escape + chunk)
        self._begun_escape = found[0] if (found := _BEGUN_ESCAPE.search(text)) else b""
        if text := text.removesuffix(self._begun_escape):
            end = self._mask.settled(held := self._unmasked + text)
            self._file.write(self._mask.over(held[:end]))
            self._unmasked = held[end:]
            trim(self._log)
        return text

    def last_words(self) -> str:
        """The end of its log, once it is closed."""
        with self._log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
        return f"The end of {self._log}:\n{tail}" if tail else "It printed nothing."
