"""The studies that the service knows. They are read from memory, and written through to disk."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import Any

import sqlalchemy as sql

from hpsearch.service import tables
from hpsearch.service.refusal import RefusedError
from hpsearch.trial import count_states


class StudyState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Entry:
    name: str
    study: dict[str, Any]
    """As it was submitted, with IDs for its files."""
    state: str
    reason: str = ""
    """Why it failed."""
    submitted: float = field(default_factory=time.time)
    queued: float = field(default_factory=time.time)
    spent: float = 0.0
    """The seconds that it has run since it was submitted or resumed."""
    standing: dict[str, Any] = field(default_factory=dict)
    """Its `trials` and its `best`, and more once it has run."""

    @property
    def is_external(self) -> bool:
        return bool(self.study.get("external"))

    @property
    def is_over(self) -> bool:
        return self.state not in (StudyState.QUEUED, StudyState.RUNNING)

    @property
    def shown(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self.state,
            "trials": self.standing.get("trials") or count_states([]),
            "best": self.standing.get("best"),
            "metric": self.standing.get("metric"),
            "reason": self.reason or None,
            "external": self.is_external,
            "submitted": datetime.fromtimestamp(self.submitted, UTC).isoformat(timespec="seconds"),
        }

    @cached_property
    def as_json(self) -> bytes:
        """Kept, so that a long list costs little more than a short one."""
        return json.dumps(self.shown, separators=(",", ":")).encode()


class StudyQueue:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine, self._unsaved = engine, set[str]()
        self.lock = threading.RLock()
        """Hold it from a look at a study's state until the change that depends on it."""
        with engine.connect() as connection:
            rows = connection.execute(tables.studies.select().order_by(tables.studies.c.submitted))
            self._entries = {row["name"]: Entry(**row) for row in rows.mappings()}

    def entries(self) -> list[Entry]:
        """The oldest first."""
        return list(self._entries.values())

    def find(self, name: str) -> Entry | None:
        return self._entries.get(name)

    def get(self, name: str) -> Entry:
        if (entry := self.find(name)) is None:
            raise RefusedError(404, f"there is no study called {name!r}.")
        return entry

    def add(self, entry: Entry) -> None:
        with self.lock:
            with self._engine.begin() as connection:
                connection.execute(tables.studies.insert(), asdict(entry))
            self._entries[entry.name] = entry

    def change(self, name: str, **changes: Any) -> Entry:
        """If that cannot be written, it raises and nothing has changed."""
        with self.lock:
            self._save(entry := replace(self.get(name), **changes))
            self._entries[name] = entry
            return entry

    def note(self, name: str, **changes: Any) -> None:
        """News that a restart would find out again. It is written by the next `flush`."""
        with self.lock:
            if entry := self.find(name):
                self._entries[name] = replace(entry, **changes)
                self._unsaved.add(name)

    def flush(self) -> None:
        with self.lock, suppress(sql.exc.OperationalError):  # The disk may have room next time.
            for name in list(self._unsaved):
                self._save(self._entries[name])

    def remove(self, name: str) -> None:
        with self.lock:
            with self._engine.begin() as connection:
                connection.execute(tables.studies.delete().where(tables.studies.c.name == name))
                connection.execute(tables.leases.delete().where(tables.leases.c.study == name))
            del self._entries[name]
            self._unsaved.discard(name)

    def _save(self, entry: Entry) -> None:
        with self._engine.begin() as connection:
            own = tables.studies.c.name == entry.name
            connection.execute(tables.studies.update().where(own), asdict(entry))
        self._unsaved.discard(entry.name)
