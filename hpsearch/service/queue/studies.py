"""The studies that the service knows. They are read from memory, and written through to disk.

Each has a file of its own, so that putting back an older copy of anything drops no later study.
"""

import hashlib
import json
import logging
import threading
import time
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from hpsearch.service.admission import files_used, with_ids
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.status import final_status
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, count_states
from hpsearch.utils import run_files as files
from hpsearch.utils.atomic import replace_file, sync_folder
from hpsearch.utils.errors import InputError, RefusedError

STATUS_KEY = "standing"
"""How `Entry.status` is stored."""
ADMIN_NAME = "admin"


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
    """The study as it was submitted, with IDs for its files."""
    state: str
    reason: str = ""
    """Why it failed."""
    submitted: float = field(default_factory=time.time)
    queued: float = field(default_factory=time.time)
    spent: float = 0.0
    """The seconds that it has run since it was submitted or resumed."""
    status: dict[str, Any] = field(default_factory=dict)
    """The study's `trials` and its `best`, and more once it has run."""
    code: dict[str, list[str]] = field(default_factory=dict)
    """The digests of its agents' code, by file."""
    owner: str = ADMIN_NAME
    tags: list[str] = field(default_factory=list)
    limits: dict[str, Any] = field(default_factory=dict)
    """What resuming has changed in the study, by dotted key. None lifts a limit."""
    inherited: dict[str, Any] | None = None
    """The record that a refit takes over from another run."""
    unsent: list[str] = field(default_factory=list)
    """The receivers that have yet to hear that it ended."""
    warnings: list[str] = field(default_factory=list)
    """The doubts about an external study as it was submitted. Any other has its own in its log."""

    @cached_property
    def id(self) -> str:
        """An ID that tells this study from any other of the same name, on any service."""
        return hashlib.sha256(f"{self.name} {self.submitted!r}".encode()).hexdigest()[:32]

    @property
    def to_run(self) -> dict[str, Any]:
        """The study with its `limits`."""
        study = self.study | {"search": dict(self.study.get("search") or {})}
        for key, value in self.limits.items():
            section = study["search"] if key.startswith("search.") else study
            section.pop(name := key.removeprefix("search."), None)
            section.update({} if value is None else {name: value})
        return study

    @property
    def finished_trials(self) -> int:
        """How many count against `search.trials`."""
        counts = self.status.get("trials") or {}
        return sum(counts.get(each, 0) for each in (State.COMPLETE, State.PRUNED, State.FAIL))

    @cached_property
    def files(self) -> set[str]:
        return files_used(self.study)

    @cached_property
    def folded_name(self) -> str:
        return folded(self.name)

    @cached_property
    def folded_tags(self) -> set[str]:
        return set(map(folded, self.tags))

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
            "id": self.id,
            "owner": self.owner,
            "tags": self.tags,
            "state": self.state,
            "trials": self.status.get("trials") or count_states([]),
            "best": self.status.get("best"),
            "test": self.status.get("test") if self.state == StudyState.DONE else None,
            "metric": self.status.get("metric"),
            "reason": self.reason or None,
            "stopped_by": self.status.get("stopped_by") if self.state == StudyState.DONE else None,
            "warnings": self.warnings,
            "external": self.is_external,
            "submitted": datetime.fromtimestamp(self.submitted, UTC).isoformat(timespec="seconds"),
        }

    @cached_property
    def as_json(self) -> bytes:
        """Kept, so that a long list costs little more than a short one."""
        return json.dumps(self.shown, separators=(",", ":")).encode()


def folded(text: str) -> str:
    """Text as it is searched, whatever its case and however its accents were typed."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def write_entry(folder: ServiceFolder, entry: Entry) -> None:
    fields = asdict(entry)
    fields[STATUS_KEY] = fields.pop("status")
    replace_file(folder.entry(entry.name), exact_json.dumps(fields))


def stored_entry(fields: dict[str, Any]) -> Entry:
    return Entry(status=fields.pop(STATUS_KEY, {}), **fields)


def read_entry(path: Path) -> Entry:
    try:
        return stored_entry(dict(exact_json.loads(path.read_bytes())))
    except (ValueError, TypeError):
        advice = "Restore a copy, or remove it: the study is then found from its run folder."
        raise InputError(f"{path} is damaged. {advice}") from None


class StudyQueue:
    def __init__(self, folder: ServiceFolder) -> None:
        self._folder, self._unsaved = folder, set[str]()
        self.lock = threading.RLock()
        """Hold it from a look at a study's state until the change that depends on it."""
        self.receivers: dict[str, Callable[[Entry], None]] = {}
        """Each is called with an entry whose study has just ended, and must not wait."""
        found = map(read_entry, folder.entries.glob("[!.]*.json"))
        self._entries = {each.name: each for each in sorted(found, key=lambda e: e.submitted)}

    def entries(self) -> list[Entry]:
        """The oldest first."""
        return list(self._entries.values())

    def find(self, name: str) -> Entry | None:
        return self._entries.get(name)

    def get(self, name: str) -> Entry:
        if (entry := self.find(name)) is None:
            raise RefusedError(404, f"there is no study called {name!r}.")
        return entry

    def add(self, entry: Entry) -> Entry:
        """Add or replace an entry. If it cannot be written, this raises and nothing has changed."""
        with self.lock:
            write_entry(self._folder, entry)
            self._entries[entry.name] = entry
            self._unsaved.discard(entry.name)
        return entry

    def add_strays(self) -> None:
        """Add run folders that have no entry, as after a part of the folder was restored."""
        for path in sorted(self._folder.studies.glob(f"[!.]*/{files.STUDY}")):
            try:
                if not self.find(path.parent.name):
                    self.add(_stray_entry(self._folder, path))
            except InputError as error:
                logging.getLogger(__name__).warning("%s is left as it is: %s", path.parent, error)

    def change(self, name: str, **changes: Any) -> Entry:
        with self.lock:
            return self._change(self.get(name), changes, self.add)

    def note(self, name: str, **changes: Any) -> None:
        """News that a restart would find out again. It is written by the next `flush`."""
        with self.lock:
            if entry := self.find(name):
                self._change(entry, changes, self._keep)

    def flush(self) -> None:
        with self.lock, suppress(OSError):  # The disk may have room next time.
            for name in list(self._unsaved):
                self.add(self._entries[name])

    def remove(self, name: str) -> None:
        with self.lock:
            self._folder.entry(name).unlink(missing_ok=True)
            sync_folder(self._folder.entries)
            del self._entries[name]
            self._unsaved.discard(name)

    def _keep(self, entry: Entry) -> None:
        self._entries[entry.name] = entry
        self._unsaved.add(entry.name)

    def _change(self, old: Entry, changes: dict[str, Any], store: Callable[[Entry], Any]) -> Entry:
        entry = replace(old, **changes)
        has_ended = entry.is_over and entry.state != old.state
        store(entry := replace(entry, unsent=list(self.receivers)) if has_ended else entry)
        for tell in self.receivers.values() if has_ended else ():
            tell(entry)
        return entry


def _stray_entry(folder: ServiceFolder, path: Path) -> Entry:
    """One that had not ended is cancelled, since nothing says whether it is still wanted."""
    name = path.parent.name
    study, summary = StudySource(path).written, folder.run(name).summary()
    if summary is None or summary.name != name:
        raise InputError("it is not the run of a study of that name.")
    study = with_ids(study)
    study.get("search", {}).pop("cluster", None)
    state = StudyState.DONE if summary.concluded else StudyState.CANCELLED
    status, tags = final_status(summary), study.get("tags", [])
    return Entry(name, study, state, "", path.stat().st_mtime, status=status, tags=tags)
