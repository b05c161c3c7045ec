"""Writing a study's trials, as its one writer: at once, or in the background."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from optuna.trial import FrozenTrial
from sqlalchemy import Connection

from hpsearch.search.storage import enqueued, records, rows
from hpsearch.search.storage.database import FAULTS
from hpsearch.search.storage.schema import study_system_attributes
from hpsearch.search.storage.study import StoredStudy
from hpsearch.spec.trial import State, Trial, suspended
from hpsearch.utils.errors import SearchError

_WRITER = "hpsearch:writer"
# How long news of a running trial may wait. A trial that ends sooner is often written only once.
_HOLD_SECONDS = 1.0
_LOOK_SECONDS = 1.0
_MAX_BACKLOG = 32


class TrialTable:
    """The stored trials. Making one takes the study over from any earlier writer."""

    def __init__(
        self,
        study: StoredStudy,
        trials: list[Trial],
        code: int,
        to_optuna: Callable[[Trial], FrozenTrial],
        note_scored: Callable[[int], None],
        accept: Callable[[Trial], Trial],
    ) -> None:
        self._study, self._engine, self.trials = study, study.access.engine, trials
        self._code, self._to_optuna, self._note_scored = code, to_optuna, note_scored
        self._scored = sum(trial.value is not None for trial in trials)
        self.overruled: dict[int, Trial] = {}
        """The trials that someone else has ended, as the Dashboard can, by number."""
        self._accept = accept
        self.has_enqueued = False
        """Whether trials have been enqueued behind the last of `trials`."""
        self._token = uuid.uuid4().hex
        with self._engine.begin() as connection:
            self._open = rows.open_trials(connection, study.id)
            self._last = rows.trial_id(connection, study.id, len(trials) - 1)
            rows.set_study_attribute(
                connection, study_system_attributes, study.id, _WRITER, self._token
            )

    def suspend(self) -> None:
        """Mark the trials that are RUNNING as WAITING."""
        found = (self.trials[number] for number in self._open if number < len(self.trials))
        self.write(*(suspended(trial) for trial in found if not trial.is_paused))

    def accept_enqueued(self) -> list[Trial]:
        """Give settings to the trials that were enqueued. All of ours must have been written."""
        with self._engine.connect() as connection:
            keys = rows.waiting_after(connection, self._study.id, self._last)
        for key in keys:
            trial = self._stored(key)
            if trial.number == len(self.trials) and enqueued.is_new(trial):
                self._open[trial.number], self._last = key, key
                self.trials.append(trial)
        self.has_enqueued = False
        self.write(*(found := [self._accept(t) for t in self.trials if enqueued.is_new(t)]))
        return found

    def write(self, *trials: Trial, keeps_code: bool = False) -> None:
        """Store trials as they now stand, in one transaction. New trials must come in order."""
        wanted = [trial for trial in trials if trial.number not in self.overruled]
        wanted = wanted if keeps_code else [replace(each, code=self._code) for each in wanted]
        if not wanted:
            return
        try:
            with self._engine.begin() as connection:
                keys = [self._write(connection, trial) for trial in wanted]
                added = [key for key in keys if key and key > self._last]
                self._keep_ahead(connection, added)
                self._check_writer(connection)  # Last, since SQLite is locked by the first write.
        except FAULTS:
            self.check_still_ours()  # The study may have gone before or during the write.
            raise
        scores, self._last = 0, max(added, default=self._last)
        for trial, key in zip(wanted, keys, strict=True):
            if key is None:
                self._give_way(trial.number)
                continue
            self.trials[trial.number : trial.number + 1] = [trial]
            scores += trial.value is not None
            if trial.is_finished:
                self._open.pop(trial.number, None)
            else:
                self._open[trial.number] = key
        if scores:
            self._scored += scores
            self._note_scored(self._scored)

    def reopen(self, number: int) -> None:
        """Take a finished trial's result back, so that it is RUNNING again."""
        was = self.trials[number]
        trial = Trial(number, was.params, State.RUNNING, started=was.started, code=was.code)
        self._scored -= was.value is not None
        self._note_scored(self._scored)  # First, or a crash would pass for a lost result.
        with self._engine.begin() as connection:
            key = rows.trial_id(connection, self._study.id, number)
            rows.reopen_trial(connection, key, self._to_optuna(trial))
            self._check_writer(connection)
        self.trials[number], self._open[number] = trial, key

    def look_for_changes(self) -> None:
        """Notice what others have done to the study. On a server, this also renews a lost lock."""
        with suppress(KeyError, *FAULTS):  # It may be back before there is anything to write.
            with self._engine.connect() as connection:
                still_open = set(rows.open_trials(connection, self._study.id).values())
                self._check_writer(connection)
            self.has_enqueued = max(still_open, default=0) > self._last
            for number in [n for n, key in self._open.items() if key not in still_open]:
                self._give_way(number)

    def check_still_ours(self) -> None:
        with self._engine.connect() as connection:
            self._check_writer(connection)

    def _write(self, connection: Connection, trial: Trial) -> int | None:
        """The ID of the trial's row, or None if someone else has ended it."""
        if trial.number >= len(self.trials):
            return rows.add_trial(connection, self._study.id, self._to_optuna(trial))
        key, frozen = self._open[trial.number], self._to_optuna(trial)
        if enqueued.is_new(self.trials[trial.number]):
            rows.put_params(connection, key, frozen)
        return key if rows.update_trial(connection, key, frozen) else None

    def _keep_ahead(self, connection: Connection, added: list[int]) -> None:
        """A trial that has just been enqueued must not take the number of one that has begun."""
        study, after = self._study.id, self._last
        waiting = rows.waiting_after(connection, study, after) if added else []
        if others := [key for key in waiting if key not in added]:
            rows.move_to_end(connection, study, others, after, len(self.trials))
            self.has_enqueued = True

    def _give_way(self, number: int) -> None:
        self.trials[number] = self.overruled[number] = self._stored(self._open[number])
        del self._open[number]

    def _stored(self, key: int) -> Trial:
        return records.from_optuna(self._study.access.storage().get_trial(key))

    def _check_writer(self, connection: Connection) -> None:
        study = self._study
        writer = rows.study_attribute(connection, study_system_attributes, study.id, _WRITER)
        if writer is None:
            raise SearchError(
                f"the study '{study.name}' was deleted or renamed while it ran, as Optuna "
                "Dashboard can do. To go on, give it its name back. To start again, use another "
                "--out."
            )
        if writer != self._token:
            raise SearchError(
                f"another run took over the study '{study.name}' while this one had lost its "
                "lock. This run has stopped writing. Run the same command to go on."
            )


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
        """The trials that have been stored as finished or paused since the last call."""
        return [self._written.popleft() for _ in range(len(self._written))]

    def take_overruled(self) -> list[Trial]:
        """The trials that someone else has ended in the database since the last call."""
        news = list(self._table.overruled.values())[self._overruled_taken :] if self._table else []
        self._overruled_taken += len(news)
        return news

    def take_enqueued(self) -> list[Trial]:
        """The trials that someone else has added. They are numbered to follow all that were put."""
        return self._table.accept_enqueued() if self._table and self._table.has_enqueued else []

    def close(self, patience: float | None = None) -> None:
        """Write what is left, waiting for up to `patience` seconds."""

    def _write(self, trials: list[Trial]) -> None:
        if table := self._table:
            table.write(*trials)
            trials = [trial for trial in trials if trial.number not in table.overruled]
        self._written += [trial for trial in trials if trial.is_finished or trial.is_paused]


class BackgroundWriter(Writer):
    """A writer for which no worker waits.

    It stores only a trial's latest state, and leaves unfinished trials WAITING.
    """

    def __init__(self, table: TrialTable) -> None:
        super().__init__(table)
        self._pending: dict[int, tuple[Trial, float]] = {}
        self._being_written: list[Trial] = []
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._start()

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

    def take_enqueued(self) -> list[Trial]:
        if not (self._table and self._table.has_enqueued) or self._is_closing:
            return []
        self._suspends = False
        self.close()
        try:
            return [] if self._error else super().take_enqueued()
        finally:
            self._start()

    def close(self, patience: float | None = None) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(patience)

    def _start(self) -> None:
        self._is_closing, self._suspends = False, True
        self._thread = threading.Thread(target=self._work, args=[self._table], daemon=True)
        self._thread.start()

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
            if self._suspends:
                table.suspend()
        except Exception as error:
            self._error = error

    def _next(self, stored: int, until: float) -> list[Trial]:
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
                    due |= {number for number in self._pending if stored <= number < last}
                    return [self._pending.pop(number)[0] for number in sorted(due)]
                self._changed.wait(_HOLD_SECONDS / 10)
        return []
