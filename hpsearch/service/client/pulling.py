"""Fetching a study's run folder, without losing anything that lies where it goes."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from hpsearch.service.client.connection import Connection, study_path
from hpsearch.utils import run_files as files
from hpsearch.utils.atomic import replace_file, sync_folder
from hpsearch.utils.errors import InputError, SearchError

_MARK = files.PULLED
_LEFT_BY_READERS = (".lock", f"{files.DATABASE}-wal")
"""Files that readers leave, which do not count while they are empty."""


def pull_study(connection: Connection, name: str, out: Path) -> None:
    """The folder appears whole, or not at all. It replaces only an unchanged pull of this study."""
    status, names = connection.get(study_path(name)), connection.get(study_path(name, "files"))
    if files.STUDY not in names:
        raise InputError(f"'{name}' has not begun, so it has no run folder yet.")
    try:
        out = out.resolve() if out.is_symlink() else out
        _check_replaceable(out, status["id"])
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".pull-") as scratch:
            _fetch(connection, name, names, fresh := Path(scratch, "new"))
            if (later := connection.get(study_path(name)))["id"] != status["id"]:
                raise SearchError(f"'{name}' was replaced on the service meanwhile. Pull again.")
            mark = {"study": status["id"], "trials": _finished(status), "files": _contents(fresh)}
            replace_file(fresh / _MARK, json.dumps(mark))
            earlier = _check_replaceable(out, status["id"])  # A download can take long.
            loses_model = (out / files.MODEL).exists() and files.MODEL not in names
            if loses_model or earlier.get("trials", 0) > _finished(later):
                raise _refusal(out, "trials or a model that the service does not have")
            if out.exists():
                out.rename(Path(scratch, "old"))
            fresh.rename(out)
            sync_folder(out.parent)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}.") from None


def count_as_pulled(folder: Path, name: str) -> None:
    """Let the next pull replace a file that hpsearch has made from the pulled ones."""
    with suppress(OSError, ValueError, KeyError, TypeError):  # That pull will refuse such a mark.
        mark = json.loads((folder / _MARK).read_bytes())
        mark["files"][name] = _contents(folder)[name]
        replace_file(folder / _MARK, json.dumps(mark))


def _fetch(connection: Connection, name: str, names: list[str], folder: Path) -> None:
    for file in names:
        parts = PurePosixPath(file).parts
        if ".." in parts or file.startswith("/"):
            raise SearchError(f"the service named a file outside the run folder: {file!r}.")
        (path := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        content = connection.send("GET", study_path(name, "files", file)).content
        replace_file(path, content, sync=len(parts) == 1)  # Not the trials' many logs.


def _finished(status: dict[str, Any]) -> int:
    return int(sum(status["trials"].values()))


def _check_replaceable(out: Path, study: str) -> dict[str, Any]:
    """Return the mark of the earlier pull, which is empty if there is none."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return {}
    try:
        mark = json.loads((out / _MARK).read_bytes())
        origin, pulled = mark["study"], set(mark["files"].items())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise _refusal(out, "other work") from None
    if origin != study:
        raise _refusal(out, "another study, of which it may be the only copy")
    if changed := _contents(out).items() - pulled:
        raise _refusal(out, f"other work: {min(changed)[0]} was changed or added since the pull")
    return dict(mark)


def _refusal(out: Path, what: str) -> InputError:
    return InputError(f"{out} holds {what}. Use another --out, or move that folder away.")


def _contents(folder: Path) -> dict[str, str]:
    """Reading the run, as `show` does, leaves it the same."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if name in (_MARK, f"{files.DATABASE}-shm"):
            continue
        if path.is_symlink() or not path.is_file():
            found[name] = "link" if path.is_symlink() else "folder"
        elif name not in _LEFT_BY_READERS or path.stat().st_size:
            with path.open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
