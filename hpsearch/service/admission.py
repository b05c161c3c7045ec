"""What a submitted study may ask of the server."""

import os
from pathlib import Path
from typing import Any

from hpsearch.objectives.kinds import FAMILIES
from hpsearch.service.sources import sources_of, with_sources
from hpsearch.service.uploads import Uploads, content_of
from hpsearch.spec.data import NO_PICTURES
from hpsearch.spec.source import StudySource, validated
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, RefusedError

_CODE = ("command", "function")
_PLACES = ("storage", "cluster")
_MAX_NAME_BYTES = 200


def admitted(study: dict[str, Any], uploads: Uploads, allows_code: bool) -> StudySpec:
    """The study with the server's own paths, if it is sound and names nothing else there."""
    spec = validated(StudySpec, study)
    if "directory" in spec.model_fields_set:
        raise RefusedError(403, "a submitted study cannot name a folder. Remove this.", "directory")
    for key in (each for each in _PLACES if getattr(spec.search, each) is not None):
        raise RefusedError(403, "the server decides this. Remove it.", f"search.{key}")
    runs_code = {key: getattr(spec, key) is not None for key in _CODE}
    runs_code["estimator"] = not FAMILIES.keys() >= set(spec.families)
    for key in (each for each, does in runs_code.items() if does and not allows_code):
        message = (
            "this runs code, and the server was started without --allow-code. `hpsearch agent` "
            "runs a command or a function on your own machine."
        )
        raise RefusedError(403, message, key)
    if spec.data and (spec.data.size or spec.data.images not in (None, "none")):
        raise RefusedError(403, NO_PICTURES, "data.size" if spec.data.size else "data.images")
    if not _may_be_a_name(spec.name):
        message = f"may have {_MAX_NAME_BYTES} bytes, and no dot or space at either end."
        raise InputError(message, "name")
    if spec.winner is not None:
        message = "a new study has no trial to pick. Pull the run, and pick there."
        raise InputError(message, "winner")
    return StudySource(with_paths(study, uploads)).spec


def file_ids(study: dict[str, Any]) -> dict[str, str]:
    """The IDs of a study's files, by their keys under `data`."""
    data = validated(StudySpec, study).data
    given = {key: getattr(data, key, None) for key in ("path", "test")}
    return {key: str(each) for key, each in given.items() if not isinstance(each, float | None)}


def with_paths(study: dict[str, Any], uploads: Uploads) -> dict[str, Any]:
    paths = {}
    for key, file_id in file_ids(study).items():
        if (path := uploads.path(file_id)) is None:
            message = "this must be the ID of an uploaded file, and can be no path on the server."
            raise InputError(message, f"data.{key}")
        paths[key] = str(path)
    study = study | {"data": study["data"] | paths} if paths else study
    if not sources_of(study):
        return study
    code = uploads.folder.code.resolve()

    def path_for(given: Path, key: str) -> str:
        """It is relative, since trials show it as their source."""
        if given.name != str(given) or not _may_be_a_name(given.name):
            message = "a submitted study cannot name a path. Give a file's ID or a study's name."
            raise RefusedError(403, message, key)
        return os.path.relpath(
            uploads.path(given.name) or uploads.folder.run(given.name).path, code
        )

    return with_sources(study, path_for) | {"directory": str(code)}


def with_ids(study: dict[str, Any]) -> dict[str, Any]:
    """A run folder's study as it might have been submitted. This undoes `with_paths`."""
    if ids := {key: Path(each).parent.name for key, each in file_ids(study).items()}:
        study = study | {"data": study["data"] | ids}
    study = with_sources(study, lambda p, _: (p if p.parent.name == "studies" else p.parent).name)
    return {key: each for key, each in study.items() if key != "directory"}


def files_used(study: dict[str, Any]) -> set[str]:
    return {*file_ids(study).values(), *(str(each.path) for each in sources_of(study).values())}


def without_file_names(study: dict[str, Any]) -> dict[str, Any]:
    """A study is the same whatever its data was called."""
    ids = {key: content_of(each) for key, each in file_ids(study).items()}
    return study | {"data": study["data"] | ids} if ids else study


def _may_be_a_name(name: str) -> bool:
    is_plain = name.isprintable() and name == name.strip(". ")
    return is_plain and len(name.encode()) <= _MAX_NAME_BYTES
