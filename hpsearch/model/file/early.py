"""The early model, which a run with a time limit saves before its search."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

from hpsearch.utils.run_files import MODEL, SUMMARY

HEADER = "hpsearch.json"
"""The member of a model file that has its format, and says whether it is early."""
CAVEAT = (
    "This is an early model, saved before its run had ended: a quick fit on a sample, untuned "
    "and untested. Wait for the run, or run the study again."
)


def early_caveat(model_file: Path) -> str | None:
    """What to tell whoever takes this file, if it or the run beside it says that it is early."""
    with suppress(Exception), zipfile.ZipFile(model_file) as archive:  # Loading tells of damage.
        if json.loads(archive.read(HEADER)).get("early"):
            return CAVEAT
        summary = json.loads(model_file.with_name(SUMMARY).read_bytes())
        if model_file.name == MODEL and summary["concluded"] is None:
            return CAVEAT
    return None
