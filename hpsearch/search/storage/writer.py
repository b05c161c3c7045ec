"""Writing trials in the background, so that no worker waits for the database."""

import threading
import time
from collections import deque

from hpsearch.search.storage.store import Store
from hpsearch.spec.trial import State, Trial

# How long news of a running trial may wait. A trial that ends sooner is often written only once.
_HOLD_SECONDS = 1.0
_LOOK_SECONDS = 1.0
_MAX_BACKLOG = 32


class Writer:
    """Only a trial's latest state is written. With no store, trials count as written at once."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._pending: dict[int, tuple[Trial, float]] = {}
        self._being_written: list[Trial] = []
        self._changed = threading.Condition()
        self._is_closing = False
        self._error: Exception | None = None
        self._written: deque[Trial] = deque()
        self._overruled: deque[Trial] = deque()
        if store is not None:
            self._thread = threading.Thread(target=self._work, args=[store], daemon=True)
            self._thread.start()

    def put(self, trial: Trial) -> None:
        if self._store is None:
            self._written.append(trial)
            return
        with self._changed:
            _, due = self._pending.get(trial.number, (None, time.monotonic() + _HOLD_SECONDS))
            self._pending[trial.number] = trial, due
            if trial.state != State.RUNNING:
                self._changed.notify()

    def is_behind(self, running: int) -> bool:
        """Whether a crash would now lose more finished trials than it should."""
        return len(self._pending) + len(self._being_written) - running > _MAX_BACKLOG

    def take_finished(self) -> list[Trial]:
        """The trials that have been stored as finished since the last call."""
        if self._error is not None:
            raise self._error
        taken = [self._written.popleft() for _ in range(len(self._written))]
        return [trial for trial in taken if trial.is_finished]

    def take_overruled(self) -> list[Trial]:
        """The trials that someone else has ended in the database since the last call."""
        return [self._overruled.popleft() for _ in range(len(self._overruled))]

    def close(self, patience: float | None = None) -> None:
        """Write what is left, and mark unfinished trials as WAITING."""
        if self._store is not None:
            with self._changed:
                self._is_closing = True
                self._changed.notify()
            self._thread.join(patience)

    def _work(self, store: Store) -> None:
        told = len(store.overruled)
        look_at = time.monotonic() + _LOOK_SECONDS
        try:
            while not self._is_closing or self._pending:
                trials = self._being_written = self._next(store, look_at)
                store.write(*trials)
                self._being_written = []
                self._written += [each for each in trials if each.number not in store.overruled]
                if time.monotonic() >= look_at:
                    store.look_for_changes()
                    look_at = time.monotonic() + _LOOK_SECONDS
                self._overruled += list(store.overruled.values())[told:]
                told = len(store.overruled)
            store.suspend()
        except Exception as error:
            self._error = error

    def _next(self, store: Store, until: float) -> list[Trial]:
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
                    due |= {n for n in self._pending if n < last and not store.has_row(n)}
                    return [self._pending.pop(number)[0] for number in sorted(due)]
                self._changed.wait(_HOLD_SECONDS / 10)
        return []
