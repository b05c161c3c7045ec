"""The service's folder: who holds it, its token, and where each thing lies in it."""

import os
import secrets
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.utils.atomic import sync_folder
from hpsearch.utils.errors import InputError

_PARTS = ("entries", "studies", "logs", "files", "tokens", "code", "scratch")


class ServiceFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.queue, self.token_file = path, path / "queue.db", path / "token"
        self.entries, self.studies, self.files = path / "entries", path / "studies", path / "files"
        self.tokens = path / "tokens"
        self.code = path / "code"
        """Where a study's command runs, and its modules are looked for."""

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.studies / name)

    def entry(self, name: str) -> Path:
        return self.entries / f"{name}.json"

    def events(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.events"

    def status(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.standing"

    def output(self, name: str) -> Path:
        """What the study's process printed."""
        return self.path / "logs" / f"{name}.output"

    def scratch(self) -> Path:
        """A fresh path. Whatever a crash leaves there goes at the next start."""
        return self.path / "scratch" / uuid.uuid4().hex

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        (folder := self.scratch()).mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """The lock ends with the process, however that ends."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            is_ours = self.queue.exists() or (self.entries.is_dir() and self.studies.is_dir())
            if (self.path / "scratch").exists() and not is_ours:
                raise InputError(f"{self.path} holds other things. Give a new or empty folder.")
            lock.acquire()
        except Timeout:
            message = f"another server is using {self.path}. Stop it, or give another."
            raise InputError(message) from None
        except OSError as error:
            raise InputError(f"cannot write in {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def lay_out(self) -> None:
        shutil.rmtree(self.path / "scratch", ignore_errors=True)
        for part in _PARTS:
            (self.path / part).mkdir(exist_ok=True)
        sync_folder(self.path)
        sync_folder(self.path.parent)

    def token(self) -> str:
        """Made once, and readable by its owner alone."""
        with suppress(FileNotFoundError):
            if kept := self.token_file.read_text().strip():
                return kept
        descriptor = os.open(self.token_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{(made := secrets.token_hex(24))}\n")
            file.flush()
            os.fsync(descriptor)
        sync_folder(self.path)
        return made

    def remove(self, name: str) -> None:
        """The run folder goes in one step, so a crash leaves it whole or not at all."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.run(name).path.rename(self.scratch()), ignore_errors=True)
        sync_folder(self.studies)
        for path in (self.events(name), self.status(name), self.output(name)):
            path.unlink(missing_ok=True)
