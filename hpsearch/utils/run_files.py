"""The files of a run folder, for code that must not wait for the study's schema to load."""

import os
from contextlib import suppress
from pathlib import Path

DATABASE, STUDY, SUMMARY, TRIALS = "study.db", "study.yaml", "summary.json", "trials.csv"
MODEL, REPORT, NEXT, DIAGNOSTICS = "model.skops", "report.html", "next.yaml", "diagnostics.json"
TASKS, SCORED_TEST = "tasks", "scored_test.npz"


def error_of(trial: int) -> str:
    """The file with all of a failed trial's reason, such as its traceback."""
    return f"trials/{trial}/error.txt"


def sync_folder(path: Path) -> None:
    """Until then, a power cut can undo a new name in it, or the removal of one."""
    with suppress(OSError):  # Some file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, content: str | bytes, sync: bool = True) -> None:
    """After a crash at any moment, `path` holds the old content or the new, whole.

    Without `sync`, that holds for a crash of ours, but not of the machine.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        partial.replace(path)
        if sync:
            sync_folder(path.parent)
    finally:
        with suppress(OSError):
            partial.unlink()
