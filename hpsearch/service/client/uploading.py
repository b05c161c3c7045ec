"""Sending the files that a study names."""

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.service.client.connection import Connection
from hpsearch.service.sources import with_sources
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError
from hpsearch.utils.terminal import printable

FILE_ID = re.compile(r"[0-9a-f]{64}")
_BYTES_A_CHUNK = 1 << 18


def upload(connection: Connection, path: Path, key: str) -> str:
    """Send the file under a study's dotted key, and return its ID."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", key) from None
    title = TextColumn("{task.description}", markup=False)
    columns = (title, BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(printable(f"Uploading {path.name}"), total=size)

        def chunks() -> Iterator[bytes]:
            bar.reset(task)
            with path.open("rb") as file:
                while chunk := file.read(_BYTES_A_CHUNK):
                    yield chunk
                    bar.advance(task, len(chunk))

        options: dict[str, Any] = {"params": {"name": path.name}, "length": size}
        return str(connection.send("POST", "/files", chunks=chunks, **options).json()["id"])


def with_sources_uploaded(
    connection: Connection, study: dict[str, Any], directory: Path
) -> dict[str, Any]:
    """A source that is a bare name, and no file here, stays: it is a study of the service."""

    def sent(given: Path, key: str) -> str | dict[str, str]:
        path = directory / given.expanduser()
        if not path.exists() and given.name == str(given):
            return str(given)
        if not path.is_dir():
            return _upload_whole(connection, path, path.name, key)
        if (summary := (run := RunFolder(path)).summary()) is None:
            raise InputError(f"{given} is a folder, but holds no run.", key)
        if not (run / files.DATABASE).exists():  # Its database is on a server.
            return upload(connection, run / files.TRIALS, key)
        file_id = _upload_whole(connection, run / files.DATABASE, f"{summary.name}.db", key)
        return {"path": file_id, "study": summary.name}

    return with_sources(study, sent)


def _upload_whole(connection: Connection, path: Path, name: str, key: str) -> str:
    """A database's latest trials may be in its write-ahead log, which a copy takes in."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            copy = shutil.copyfile(path, Path(scratch, name))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.", key) from None
        with suppress(OSError, sqlite3.Error):
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA wal_checkpoint")
        return upload(connection, copy, key)
