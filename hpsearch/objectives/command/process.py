"""Running and stopping a trial's program, with its environment and its log."""

import codecs
import errno
import os
import re
import selectors
import subprocess
import termios
import tty
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from hpsearch.objectives.command.masking import Mask
from hpsearch.utils.process_group import ProcessGroup

_TAIL_BYTES, _CHUNK_BYTES = 2000, 64 * 1024
_IDLE_SECONDS = 0.05
_ROWS_AND_COLUMNS = (50, 200)
# Each outranks its program's own settings. On a terminal, a pager would wait for a key.
_PAGERS = ("PAGER", "GIT_PAGER", "AWS_PAGER", "GH_PAGER", "MANPAGER", "PSQL_PAGER", "SYSTEMD_PAGER")
# ECMA-48's control sequences, such as colours, and its commands, such as links.
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\(B)")
_BEGUN_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40})?\Z")


class Program:
    """A program that runs on a terminal of its own, until it ends or is closed."""

    def __init__(
        self,
        arguments: Sequence[str],
        directory: Path,
        log: Path,
        mask: Mask,
        appends: bool = False,
    ) -> None:
        self._log = log
        with ExitStack() as stack:
            file = stack.enter_context(log.open("ab" if appends else "wb", buffering=0))
            # On a terminal, programs in most languages write each line at once, and whole.
            ours, theirs = os.openpty()
            stack.callback(os.close, ours)
            try:
                tty.setraw(theirs)
                termios.tcsetwinsize(theirs, _ROWS_AND_COLUMNS)
                own = (name for name in os.environ if name.endswith("_PAGER"))
                self._group = ProcessGroup(
                    arguments,
                    # A cluster's worker need not have the study's folder.
                    cwd=directory if directory.is_dir() else None,
                    env=os.environ | dict.fromkeys([*_PAGERS, *own], "cat"),
                    stdout=theirs,
                    stderr=theirs,
                )
            finally:
                os.close(theirs)
            stack.callback(self._group.end)
            self.output = stack.enter_context(
                closing(_logged(_output(self._group, ours), file, mask))
            )
            """What it prints, unmasked and less its colours, with empty texts while it is quiet."""
            self._stack = stack.pop_all()

    @property
    def status(self) -> int | None:
        """Its exit status, once `output` has ended."""
        return self._group.process.returncode

    def close(self) -> None:
        self._stack.close()

    def last_words(self) -> str:
        """The end of its log, once it is closed."""
        with self._log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
        return f"The end of {self._log}:\n{tail}" if tail else "It printed nothing."


def _output(group: ProcessGroup, terminal: int) -> Generator[bytes]:
    """The program's output, less its colours, with empty chunks while it is quiet."""
    begun = b""
    with selectors.DefaultSelector() as selector:
        selector.register(terminal, selectors.EVENT_READ)
        while True:
            # Children that the program leaves behind would hold the terminal open.
            if has_ended := group.process.poll() is not None:
                group.end()
            chunk = _read(terminal) if selector.select(_IDLE_SECONDS) else None
            if has_ended and not chunk:
                return
            if chunk == b"":
                with suppress(subprocess.TimeoutExpired):
                    group.process.wait(_IDLE_SECONDS)
            text = _ESCAPE.sub(b"", begun + (chunk or b""))
            begun = found[0] if (found := _BEGUN_ESCAPE.search(text)) else b""
            yield text.removesuffix(begun)


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, _CHUNK_BYTES)
    except OSError as error:
        if error.errno != errno.EIO:  # That is how Linux tells a terminal's end.
            raise
        return b""


def _logged(output: Generator[bytes], log: BinaryIO, mask: Mask) -> Generator[str]:
    """The log is masked. The text is not, as a short value may be part of a report by chance."""
    held, decoder = b"", codecs.getincrementaldecoder("utf-8")("replace")
    try:
        for chunk in output:
            end = mask.settled(held := held + chunk)
            log.write(mask.over(held[:end]))
            held = held[end:]
            yield decoder.decode(chunk)
    finally:
        output.close()
        log.write(mask.over(held))
