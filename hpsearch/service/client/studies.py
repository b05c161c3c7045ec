"""Sending a study to the service, and following it."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from hpsearch.report.events import replay, trial_of
from hpsearch.report.outcome import outcome_text
from hpsearch.report.progress import TerminalListener
from hpsearch.results.summary import Summary
from hpsearch.service.client.connection import Connection, study_path
from hpsearch.service.client.uploading import FILE_ID, upload, with_sources_uploaded
from hpsearch.spec.data import NO_PICTURES
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import Trial
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, SearchError

_TRIALS_A_PAGE = 5000
_POLL_SECONDS = 0.3


def for_the_server(source: StudySource) -> dict[str, Any]:
    """The study as it was written, with its name, and without the folder that it lies in."""
    written = {key: each for key, each in source.written.items() if key != "directory"}
    return written | {"name": source.spec.name}


def submit_study(source: StudySource, connection: Connection) -> dict[str, Any]:
    """Submit a study, and return its status."""
    spec, study = source.spec, for_the_server(source)
    connection.get("/studies", limit=1)  # A wrong address or token is told before the slow parts.
    named = {key: each for key, each in spec.data or () if isinstance(each, Path)}
    paths = {k: p for k, p in named.items() if p.exists() or not FILE_ID.fullmatch(p.name)}
    with source.locating_errors():
        for key in (each for each in paths if paths[each].is_dir()):
            raise InputError(f"this is a folder, and {NO_PICTURES}", f"data.{key}")
    # The other kinds name code, which need only be on the server, as an uploaded file's ID is.
    if spec.kind == "network" and paths == named and (paths or source.path):
        from hpsearch.objectives.prepare import prepare
        from hpsearch.objectives.supervised.study import SupervisedStudy

        with source.locating_errors():
            prepared = prepare(spec, Path())
            if isinstance(prepared, SupervisedStudy) and prepared.dataset.schema.picture_column:
                raise InputError(NO_PICTURES, "data.path")
            del prepared
    with source.locating_errors():
        if paths:
            ids = {key: upload(connection, path, f"data.{key}") for key, path in paths.items()}
            study["data"] = study["data"] | ids
        study = with_sources_uploaded(connection, study, spec.directory)
        try:
            return dict(connection.post("/studies", study))
        except InputError as error:  # Its key gives it a line.
            key, _, message = str(error).partition(": ")
            raise (InputError(message, key) if message and " " not in key else error) from None


def follow(connection: Connection, name: str) -> str:
    """Show the study's progress until it is over, and return its results as text."""
    offset, was_queued = 0, False
    with closing(TerminalListener()) as listener:
        while True:
            news = connection.get(study_path(name, "events"), offset=offset)
            for event in news["events"]:
                replay(event, listener)
            state, is_all = news["status"]["state"], news["offset"] == offset
            offset = news["offset"]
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
    return outcome_text(
        Summary.model_validate_json(content), list(fetch_trials(connection, name)), None
    )


def fetch_trials(connection: Connection, name: str) -> Iterator[Trial]:
    for offset in count(0, _TRIALS_A_PAGE):
        page = connection.get(study_path(name, "trials"), offset=offset, limit=_TRIALS_A_PAGE)
        yield from map(trial_of, page)
        if len(page) < _TRIALS_A_PAGE:
            return
