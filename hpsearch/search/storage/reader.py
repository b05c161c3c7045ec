"""Following a study's SQLite file while another process writes to it.

Optuna's storage reads every trial again, through its ORM. This reads only those that have changed.
"""

import json
import sqlite3
import threading
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.storage.database import Database
from hpsearch.search.storage.records import ATTRIBUTE, from_optuna
from hpsearch.search.storage.store import read_trials
from hpsearch.search.storage.study import current_attributes
from hpsearch.spec.trial import Trial
from hpsearch.utils.errors import SearchError

_STUDY = """
SELECT study_id, key, value_json FROM studies LEFT JOIN (
    SELECT study_id, key, value_json FROM study_user_attributes
    UNION ALL SELECT study_id, key, value_json FROM study_system_attributes
) USING (study_id) WHERE study_name = :name ORDER BY key
"""
_TRIALS = """
SELECT t.trial_id, number, state, datetime_start, datetime_complete, v.value, v.value_type,
       ours.value_json, reason.value_json
FROM trials t
LEFT JOIN trial_values v ON v.trial_id = t.trial_id AND v.objective = 0
LEFT JOIN trial_system_attributes ours ON ours.trial_id = t.trial_id AND ours.key = :ours
LEFT JOIN trial_user_attributes reason ON reason.trial_id = t.trial_id AND reason.key = 'reason'
WHERE t.trial_id IN (
    SELECT value FROM json_each(:open)
    UNION ALL SELECT trial_id FROM trials WHERE study_id = :study AND trial_id > :last
) ORDER BY t.trial_id
"""
_REPORTS = """
SELECT step, intermediate_value, intermediate_value_type FROM trial_intermediate_values
WHERE trial_id = ?
"""
_NOT_FINITE = {"INF_POS": float("inf"), "INF_NEG": float("-inf"), "NAN": float("nan")}
Row = tuple[Any, ...]


class TrialReader:
    """It relies on this: a finished trial changes only when a writer takes the study over."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._lock = database, name, threading.Lock()
        self._study: list[Row] = []

    def read(self) -> list[Trial]:
        """The trials as `read_trials` gives them. An unchanged one is the same object as before."""
        with self._lock, self._database.snapshot() as connection:
            study = connection.execute(_STUDY, {"name": self._name}).fetchall()
            if not study:
                raise SearchError(f"{self._database} holds no study called '{self._name}'.")
            was, self._study = self._study, []  # After a fault, all is read again.
            if study != was:
                self._begin({key: text for _, key, text in study})
            if not self._take_news(connection, study[0][0]):
                return read_trials(self._database, self._name)
            self._study = study
            return list(self._trials)

    def _begin(self, attributes: dict[str, str]) -> None:
        aside = current_attributes(json.loads(attributes.get(ATTRIBUTE, "{}")), self._name).get(
            "aside", {}
        )
        self._aside = {number: why for why, numbers in aside.items() for number in numbers}
        self._trials: list[Trial] = []
        self._open: dict[int, Row] = {}
        self._last = 0

    def _take_news(self, connection: sqlite3.Connection, study: int) -> bool:
        """False if a trial was added through Optuna, and so has no record of ours."""
        wanted = {"ours": ATTRIBUTE, "open": json.dumps(list(self._open)), "last": self._last}
        for row in connection.execute(_TRIALS, wanted | {"study": study}):
            key, number, state, *_, record, _ = row
            if record is None:
                return False
            if self._open.pop(key, None) != row or state == "RUNNING":
                trial = from_optuna(_frozen(connection, row))
                if why := self._aside.get(number):
                    trial = replace(trial, set_aside=why)
                self._trials[number : number + 1] = [trial]
            if not self._trials[number].is_finished:
                self._open[key] = row
            self._last = max(self._last, key)
        return True


def _frozen(connection: sqlite3.Connection, row: Row) -> FrozenTrial:
    """What `from_optuna` needs of a trial that has our record."""
    key, number, state, started, ended, value, kind, text, reason = row
    record = json.loads(text)
    is_whole = all(record.get("times", [None]))  # Its record then has its times and its curve.
    reports = () if is_whole else connection.execute(_REPORTS, [key])
    return FrozenTrial(
        number=number,
        state=TrialState[state],
        value=_NOT_FINITE.get(kind, value),
        datetime_start=None if is_whole else _local(started),
        datetime_complete=None if is_whole else _local(ended),
        params={},
        distributions={},
        user_attrs={"reason": json.loads(reason)} if reason else {},
        system_attrs={ATTRIBUTE: record},
        intermediate_values={step: _NOT_FINITE.get(kind, each) for step, each, kind in reports},
        trial_id=key,
    )


def _local(stored: str | None) -> datetime | None:
    if stored is None:
        return None
    return datetime.fromisoformat(stored).replace(tzinfo=UTC).astimezone().replace(tzinfo=None)
