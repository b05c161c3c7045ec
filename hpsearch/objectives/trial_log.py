"""A trial's output.log, which keeps its start and its end once it is too large."""

import os
from pathlib import Path

from hpsearch.search.job import Job

MOST_BYTES = 10 * 2**20
_BLOCK = 2**16
_CUT = b"\n[hpsearch: the log was too large, and lines are left out here]\n"


def log_for(job: Job, folder: Path) -> Path:
    """The file to append to. Only a trial that goes on from a checkpoint keeps what it printed."""
    log = folder / "output.log"
    if not job.goes_on:
        log.unlink(missing_ok=True)
    return log


def trim(log: Path) -> None:
    """Cut out the middle, in place. Whoever writes to it must have opened it to append."""
    if not log.exists() or log.stat().st_size <= MOST_BYTES:  # A trial may clear its folder.
        return
    with log.open("rb") as tail, log.open("r+b") as file:
        tail.seek(-MOST_BYTES // 2, os.SEEK_END)
        file.seek(MOST_BYTES // 5)
        file.write(_CUT)
        for _ in range(MOST_BYTES // 2 // _BLOCK):  # Not to its end, which a child may be moving.
            file.write(tail.read(_BLOCK))
        file.truncate()
