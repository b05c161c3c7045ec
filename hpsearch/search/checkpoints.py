"""Where trials keep their checkpoints, and the only code that deletes one."""

import io
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.search.job import Job
from hpsearch.spec.dimensions import canonical
from hpsearch.utils.atomic import replace_file

if TYPE_CHECKING:
    import numpy as np

CHECKPOINT, LAST_REPORT = "checkpoint", "last-report.json"
"""A folder and a file within a trial's own folder."""
_ARRAYS, _OWNER = "state.npz", "(job)"


def delete_checkpoint(trial_folder: Path) -> None:
    """No link is followed, so nothing outside the trial's folder is touched."""
    if not trial_folder.is_symlink():
        shutil.rmtree(trial_folder / CHECKPOINT, ignore_errors=True)
        with suppress(OSError):
            (trial_folder / LAST_REPORT).unlink(missing_ok=True)
            trial_folder.rmdir()  # Only if it is empty.


def owner_of(job: Job) -> str:
    """What tells a job's checkpoint from one that another study left under the same number."""
    return canonical([job.seed, job.params, astuple(job.fidelity)])


def load_arrays(job: Job) -> dict[str, "np.ndarray"]:
    """What a trainer saved at the end of the last leg. Without it, it must start again."""
    import numpy as np

    if job.leg and job.leg.after is not None and job.leg.folder:
        damage = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile)
        with suppress(*damage), np.load(job.leg.folder / CHECKPOINT / _ARRAYS) as file:
            arrays = dict(file)
            return arrays if arrays.pop(_OWNER) == owner_of(job) else {}
    return {}


def save_arrays(job: Job, arrays: Mapping[str, "np.ndarray"]) -> None:
    """Replace a trainer's checkpoint. With no arrays, delete it."""
    import numpy as np

    if not (job.leg and job.leg.folder):
        return
    if not arrays:
        delete_checkpoint(job.leg.folder)
        return
    named: dict[str, Any] = {_OWNER: owner_of(job), **arrays}
    np.savez(content := io.BytesIO(), **named)
    with suppress(OSError):  # The next leg then starts again, and comes to the same result.
        (folder := job.leg.folder / CHECKPOINT).mkdir(parents=True, exist_ok=True)
        replace_file(folder / _ARRAYS, content.getvalue(), sync=False)
