"""Writing a study's trials, as its one writer."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from optuna.trial import FrozenTrial
from sqlalchemy import Connection

from hpsearch.search.storage import records, rows
from hpsearch.search.storage.database import FAULTS
from hpsearch.search.storage.schema import study_system_attributes
from hpsearch.search.storage.study import StoredStudy
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import SearchError

_WRITER = "hpsearch:writer"


class TrialTable:
    """The stored trials. Making one takes the study over from any earlier writer."""

    def __init__(
        self,
        study: StoredStudy,
        trials: list[Trial],
        code: int,
        to_optuna: Callable[[Trial], FrozenTrial],
        note_scored: Callable[[int], None],
    ) -> None:
        self._study, self._engine, self.trials = study, study.access.engine, trials
        self._code, self._to_optuna, self._note_scored = code, to_optuna, note_scored
        self._scored = sum(trial.value is not None for trial in trials)
        self.overruled: dict[int, Trial] = {}
        """The trials that someone else has ended, as the Dashboard can, by number."""
        self._token = uuid.uuid4().hex
        with self._engine.begin() as connection:
            self._open = rows.open_trials(connection, study.id)
            rows.set_study_attribute(
                connection, study_system_attributes, study.id, _WRITER, self._token
            )

    def suspend(self) -> None:
        """Mark the trials that are RUNNING as WAITING."""
        self.write(*(suspended(self.trials[number]) for number in self._open))

    def write(self, *trials: Trial) -> None:
        """Store trials as they now stand, in one transaction. New trials must come in order."""
        wanted = [replace(t, code=self._code) for t in trials if t.number not in self.overruled]
        if not wanted:
            return
        try:
            with self._engine.begin() as connection:
                keys = [self._write(connection, trial) for trial in wanted]
                self._check_writer(connection)  # Last, since SQLite is locked by the first write.
        except FAULTS:
            self.check_still_ours()  # The study may have gone before or during the write.
            raise
        scores = 0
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

    def look_for_changes(self) -> None:
        """Notice what others have done to the study. On a server, this also renews a lost lock."""
        with suppress(KeyError, *FAULTS):  # It may be back before there is anything to write.
            with self._engine.connect() as connection:
                still_open = set(rows.open_trials(connection, self._study.id).values())
                self._check_writer(connection)
            for number in [n for n, key in self._open.items() if key not in still_open]:
                self._give_way(number)

    def check_still_ours(self) -> None:
        with self._engine.connect() as connection:
            self._check_writer(connection)

    def _write(self, connection: Connection, trial: Trial) -> int | None:
        """The ID of the trial's row, or None if someone else has ended it."""
        if trial.number >= len(self.trials):
            return rows.add_trial(connection, self._study.id, self._to_optuna(trial))
        key = self._open[trial.number]
        return key if rows.update_trial(connection, key, self._to_optuna(trial)) else None

    def _give_way(self, number: int) -> None:
        trial = records.from_optuna(self._study.access.storage().get_trial(self._open[number]))
        del self._open[number]
        self.trials[number] = self.overruled[number] = trial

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


def suspended(trial: Trial) -> Trial:
    """A trial as it stands once the search has stopped."""
    return trial if trial.is_finished else replace(trial, state=State.WAITING, curve=())
