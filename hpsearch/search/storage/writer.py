"""The writing of trials: at once, or in the background, so that no worker waits."""

import threading
import time
from collections import deque

from hpsearch.search.storage.trials import TrialTable
from hpsearch.spec.trial import State, Trial

# How long news of a running trial may wait. A trial that ends sooner is often written only once.
_HOLD_SECONDS = 1.0
_LOOK_SECONDS = 1.0
_MAX_BACKLOG = 32


class Writer:
    """A writer that stores each change of a trial's state before `put` returns.

    With no table, trials count as written.
    """

    def __init__(self, table: TrialTable | None) -> None:
        self._table = table
        self._written: deque[Trial] = deque()
        self._overruled_taken = len(table.overruled) if table else 0

    def put(self, trial: Trial) -> None:
        stored = self._table.trials[trial.number : trial.number + 1] if self._table else []
        if not any(each.state == trial.state for each in stored):
            self._write([trial])

    def is_behind(self, running: int) -> bool:
        """Whether a crash would now lose more finished trials than it should."""
        return False

    def take_finished(self) -> list[Trial]:
        """The trials that have been stored as finished since the last call."""
        return [self._written.popleft() for _ in range(len(self._written))]

    def take_overruled(self) -> list[Trial]:
        """The trials that someone else has ended in the database since the last call."""
        news = list(self._table.overruled.values())[self._overruled_taken :] if self._table else []
        self._overruled_taken += len(news)
        return news

    def close(self, patience: float | None = None) -> None:
        """Write what is left, waiting for up to `patience` seconds."""

    def _write(self, trials: list[Trial]) -> None:
        if table := self._table:
            table.write(*trials)
            trials = [trial for trial in trials if trial.number not in table.overruled]
        self._written += [trial for trial in trials if trial.is_finished]


class BackgroundWriter(Writer):
    """A writer that stores only a trial's latest state. It leaves unfinished trials WAITING."""

    def __init__(self, table: TrialTable) -> None:
        super().__init__(table)
        self._pending: dict[int, tuple[Trial, float]] = {}
        self._being_written: list[Trial] = []
        self._changed = threading.Condition()
        self._is_closing = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, args=[table], daemon=True)
        self._thread.start()

    def put(self, trial: Trial) -> None:
        with self._changed:
            _, due = self._pending.get(trial.number, (None, time.monotonic() + _HOLD_SECONDS))
            self._pending[trial.number] = trial, due
            if trial.state != State.RUNNING:
                self._changed.notify()

    def is_behind(self, running: int) -> bool:
        return len(self._pending) + len(self._being_written) - running > _MAX_BACKLOG

    def take_finished(self) -> list[Trial]:
        if self._error is not None:
            raise self._error
        return super().take_finished()

    def close(self, patience: float | None = None) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(patience)

    def _work(self, table: TrialTable) -> None:
        look_at = time.monotonic() + _LOOK_SECONDS
        try:
            while not self._is_closing or self._pending:
                self._being_written = self._next(len(table.trials), look_at)
                self._write(self._being_written)
                self._being_written = []
                if time.monotonic() >= look_at:
                    table.look_for_changes()
                    look_at = time.monotonic() + _LOOK_SECONDS
            table.suspend()
        except Exception as error:
            self._error = error

    def _next(self, rows: int, until: float) -> list[Trial]:
        """Wait for trials that are due, and take them in order."""
        with self._changed:
            while (self._pending or not self._is_closing) and (now := time.monotonic()) < until:
                due = {
                    number
                    for number, (trial, due_at) in self._pending.items()
                    if trial.state != State.RUNNING or self._is_closing or now >= due_at
                }
                if due:
                    # The database numbers rows in the order of writing.
                    last = max(due)
                    due |= {number for number in self._pending if rows <= number < last}
                    return [self._pending.pop(number)[0] for number in sorted(due)]
                self._changed.wait(_HOLD_SECONDS / 10)
        return []
