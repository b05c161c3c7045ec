"""A model file's header: its format, the libraries that wrote it, and whether it is early.

A run with a time limit saves an early model before its search.
"""

import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.utils import migrations
from hpsearch.utils.formats import check_format

FORMAT = 3
HEADER, SCHEMA = "hpsearch.json", "schema.json"
CAVEAT = (
    "This is an early model, saved before its run had ended: a quick fit on a sample, untuned "
    "and untested. Wait for the run, or run the study again."
)


def read_header(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    header = json.loads(archive.read(HEADER))
    check_format(header.get("format"), FORMAT, str(path))
    return migrations.model_header(header, lambda: archive.read(SCHEMA), path)


def early_caveat(model_file: Path) -> str | None:
    """The warning for whoever takes this file, if it holds an early model."""
    with suppress(Exception), zipfile.ZipFile(model_file) as archive:  # Loading tells of damage.
        return CAVEAT if read_header(archive, model_file)["early"] else None
    return None
