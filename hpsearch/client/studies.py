"""Sending a study to the service, following it, and fetching its run folder."""

import hashlib
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from hpsearch.client.connection import Connection, study_path
from hpsearch.errors import InputError, SearchError
from hpsearch.results import run_files as files
from hpsearch.results.summary import Summary
from hpsearch.spec.source import StudySource
from hpsearch.terminal import printable
from hpsearch.trial import Trial
from hpsearch.views.events import replay, trial_of
from hpsearch.views.outcome import outcome_text
from hpsearch.views.progress import TerminalListener

_BYTES_A_CHUNK, _TRIALS_A_PAGE = 1 << 18, 5000
_POLL_SECONDS = 0.3
_MARK = ".pulled"


def for_the_server(source: StudySource) -> dict[str, Any]:
    """The study as it was written, with its name, and without the folder that it lies in."""
    written = {key: each for key, each in source.written.items() if key != "directory"}
    return written | {"name": source.spec.name}


def submit_study(source: StudySource, connection: Connection) -> dict[str, Any]:
    """Returns the study's status."""
    spec, study = source.spec, for_the_server(source)
    connection.get("/studies", limit=1)  # A wrong address or token is told before the slow parts.
    if spec.kind == "network":  # The other kinds name code, which need only be on the server.
        from hpsearch.prepare import prepare

        with source.locating_errors():
            prepare(spec, Path())
    paths = {key: each for key, each in spec.data or () if isinstance(each, Path)}
    with source.locating_errors():
        if paths:
            study["data"] = study["data"] | {k: _upload(connection, p, k) for k, p in paths.items()}
        try:
            return dict(connection.post("/studies", study))
        except InputError as error:  # Its key gives it a line.
            key, _, message = str(error).partition(": ")
            raise (InputError(message, key) if message and " " not in key else error) from None


def _upload(connection: Connection, path: Path, key: str) -> str:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", f"data.{key}") from None
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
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


def follow(connection: Connection, name: str) -> str:
    """Show the study's progress until it is over, and return its results as text."""
    offset, was_queued = 0, False
    with closing(TerminalListener()) as listener:
        while True:
            news = connection.get(study_path(name, "events"), offset=offset)
            for event in news["events"]:
                replay(event, listener)
            state, is_all, offset = (
                news["status"]["state"],
                news["offset"] == offset,
                news["offset"],
            )
            if state == "queued" and not was_queued:
                listener.note("The study is queued. Ctrl-C stops the waiting, and not the study.")
            was_queued = state == "queued"
            if is_all and state not in ("queued", "running"):
                break
            time.sleep(_POLL_SECONDS * is_all)
    if state != "done":
        stopped = f"the study was {state}. `hpsearch resume` goes on with it."
        raise SearchError(news["status"]["reason"] or stopped)
    content = connection.send("GET", study_path(name, "files", files.SUMMARY)).content
    return outcome_text(Summary.model_validate_json(content), list(_trials(connection, name)), None)


def _trials(connection: Connection, name: str) -> Iterator[Trial]:
    for offset in count(0, _TRIALS_A_PAGE):
        page = connection.get(study_path(name, "trials"), offset=offset, limit=_TRIALS_A_PAGE)
        yield from map(trial_of, page)
        if len(page) < _TRIALS_A_PAGE:
            return


def pull_study(connection: Connection, name: str, out: Path) -> None:
    """The folder appears whole, or not at all. It replaces only an unchanged earlier pull."""
    names = connection.get(study_path(name, "files"))
    if files.STUDY not in names:
        raise InputError(f"'{name}' has not begun, so it has no run folder yet.")
    if out.exists() and not (out.is_dir() and _is_replaceable(out)):
        raise InputError(f"{out} holds other work. Use another --out, or remove it.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".pull-") as scratch:
            fresh = Path(scratch, "new")
            for file in names:
                parts = PurePosixPath(file).parts
                if ".." in parts or file.startswith("/"):
                    raise SearchError(f"the service named a file outside the run folder: {file!r}.")
                (path := fresh.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(connection.send("GET", study_path(name, "files", file)).content)
            (fresh / _MARK).write_text(_fingerprint(fresh))
            if out.exists():
                out.rename(Path(scratch, "old"))
            fresh.rename(out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}.") from None


def _is_replaceable(folder: Path) -> bool:
    if not (folder / _MARK).is_file():
        return not any(folder.iterdir())
    return (folder / _MARK).read_text() == _fingerprint(folder)


def _fingerprint(folder: Path) -> str:
    """A run or a file of the user's changes it. Reading the database, as `show` does, does not."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.name.startswith((".", files.DATABASE)):
            digest.update(f"{path.relative_to(folder)} {path.stat().st_size} ".encode())
            digest.update(path.read_bytes() if path.name == files.SUMMARY else b"")
    return digest.hexdigest()
