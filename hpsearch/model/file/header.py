"""A model file's header: its format, the libraries that wrote it, and whether it is early.

The libraries' versions explain why a model does not load. A run with a time limit saves an early
model before its search.
"""

import json
import re
import zipfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from hpsearch.utils import migrations
from hpsearch.utils.migrations import check_format

FORMAT = 3
HEADER, SCHEMA = "hpsearch.json", "schema.json"
CAVEAT = (
    "This is an early model, saved before its run had ended: a quick fit on a sample, untuned "
    "and untested. Wait for the run, or run the study again."
)
Versions = dict[str, str]

_DISTRIBUTIONS = {"sklearn": ["scikit-learn"], "xgboost": ["xgboost", "xgboost-cpu"]}
_BOOSTERS = re.compile(rb'"content": "\\"(lightgbm|xgboost|catboost)\\""')
_ALWAYS = {"hpsearch", "numpy", "sklearn", "skops"}
_PACKAGE = re.compile(rb'"__module__": "([A-Za-z]\w*)')
_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*==[\w.+!]+")


def read_header(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    header = json.loads(archive.read(HEADER))
    check_format(header.get("format"), FORMAT, str(path))
    return migrations.model_header(header, lambda: archive.read(SCHEMA), path)


def early_caveat(model_file: Path) -> str | None:
    """The warning for whoever takes this file, if it holds an early model."""
    with suppress(Exception), zipfile.ZipFile(model_file) as archive:  # Loading tells of damage.
        return CAVEAT if read_header(archive, model_file)["early"] else None
    return None


def installed_versions(schema: bytes) -> Versions:
    """The versions of the libraries whose types or boosters a skops schema names."""
    versions = {}
    named = _PACKAGE.findall(schema) + _BOOSTERS.findall(schema)
    for package in sorted(_ALWAYS | {name.decode() for name in named}):
        for name in _DISTRIBUTIONS.get(package, [package]):
            with suppress(PackageNotFoundError):  # The standard library, or a user's own module.
                versions[name] = version(name)
    return versions


def mismatch(written: Versions) -> str:
    """Sentences on the libraries that differ here, or nothing if none does."""
    differences, requirements = [], []
    for name, theirs in written.items():
        if not _REQUIREMENT.fullmatch(requirement := f"{name}=={theirs}"):
            continue  # The advice is a command, so a file may not put just anything in it.
        try:
            ours = version(name)
        except PackageNotFoundError:
            ours = "not installed"
        if ours != theirs:
            differences.append(f"{name} {theirs} (here {ours})")
            requirements.append(requirement)
    if not differences:
        return ""
    return (
        f"It was written with {', '.join(differences)}. "
        f"Run `pip install {' '.join(requirements)}`, or train the model again here."
    )
