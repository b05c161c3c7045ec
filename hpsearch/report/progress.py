"""A run's progress on standard error: one live line in a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from hpsearch.report.tally import Tally
from hpsearch.report.text import counted, trial_line
from hpsearch.search.listener import Listener
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import Trial
from hpsearch.utils.terminal import printable


class TerminalListener(Listener):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, soft_wrap=not sys.stderr.isatty())
        self._live: Live | None = None
        self._stage = ""
        self._spinner = Spinner("dots")

    def note(self, text: str) -> None:
        self._say(text)

    def warn(self, text: str) -> None:
        super().warn(text)
        self._say(f"Warning: {text}", style="yellow")

    def stage(self, text: str) -> None:
        self._stage = text
        if self._live is None:
            self._say(f"{text}.")

    @contextmanager
    def waiting(self, text: str) -> Iterator[None]:
        began = time.monotonic()

        def line() -> Table:
            return _row(self._spinner, Text(f"{text}: {time.monotonic() - began:.0f} s"))

        with self._live_line(line) if sys.stderr.isatty() else super().waiting(text):
            yield

    def search_starts(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        self._tally, self._objectives = Tally(earlier, planned, timeout, objectives), objectives
        if done := self._tally.done_before:
            self._say(f"Resuming after {counted(done, 'finished trial')}.")
        self._stage = ""
        if sys.stderr.isatty() and self._live is None:
            self._live = self._live_line(self._status)
            self._live.start()

    def trial_paused(self, trial: Trial) -> None:
        super().trial_paused(trial)
        self.trial_stored(trial)

    def trial_stored(self, trial: Trial) -> None:
        self._tally.add(trial)
        if self._live is None:
            self._say(f"{trial_line(trial, self._objectives)} | {self._tally}")

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style))

    def _live_line(self, line: Callable[[], Table]) -> Live:
        return Live(
            console=self._console, get_renderable=line, transient=True, redirect_stdout=False
        )

    def _status(self) -> Table:
        if self._stage:
            return _row(self._spinner, Text(self._stage))
        bar = ProgressBar(total=1, completed=self._tally.share_done, width=20)
        return _row(self._spinner, bar, Text(str(self._tally)))


def _row(*parts: RenderableType) -> Table:
    line = Table.grid(padding=(0, 1))
    line.add_row(*parts)
    return line
