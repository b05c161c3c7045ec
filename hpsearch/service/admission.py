"""What a submitted study may ask of the server."""

from typing import Any

from hpsearch.service.uploads import Uploads
from hpsearch.spec.data import NO_PICTURES
from hpsearch.spec.source import StudySource, validated
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, RefusedError

_CODE = ("command", "function", "estimator")
_PLACES = ("storage", "cluster")
_PATHS = ("history", "warm_start")
_MAX_NAME_BYTES = 200


def admitted(study: dict[str, Any], uploads: Uploads, allows_code: bool) -> StudySpec:
    """The study with the server's own paths, if it is sound and names nothing else there."""
    spec = validated(StudySpec, study)
    if "directory" in spec.model_fields_set:
        raise RefusedError(403, "a submitted study cannot name a folder. Remove this.", "directory")
    for key in (each for each in _PLACES if getattr(spec.search, each) is not None):
        raise RefusedError(403, "the server decides this. Remove it.", f"search.{key}")
    for key in (each for each in _PATHS if getattr(spec.search, each)):
        message = "a submitted study cannot name a path. List the best settings under `start`."
        raise RefusedError(403, message, f"search.{key}")
    for key in (each for each in _CODE if getattr(spec, each) is not None and not allows_code):
        message = (
            "this runs code, and the server was started without --allow-code. `hpsearch agent` "
            "runs a command or a function on your own machine."
        )
        raise RefusedError(403, message, key)
    if spec.data and (spec.data.size or spec.data.images not in (None, "none")):
        raise RefusedError(403, NO_PICTURES, "data.size" if spec.data.size else "data.images")
    if len(spec.name.encode()) > _MAX_NAME_BYTES or spec.name != spec.name.strip(". "):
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
    return study | {"data": study["data"] | paths} if paths else study
