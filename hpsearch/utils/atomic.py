"""Writing files so that a crash leaves each whole."""

import os
from contextlib import suppress
from pathlib import Path


def sync_folder(path: Path) -> None:
    """Sync a folder. Until then, a power cut can undo a new name in it, or the removal of one."""
    with suppress(OSError):  # Some file systems cannot.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, content: str | bytes, sync: bool = True) -> None:
    """Write a file so that, after any crash, it holds the old content or the new, whole.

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
