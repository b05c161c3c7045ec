"""model.skops: a skops archive with a format number. Loading one runs no code from the file."""

import io
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from hpsearch.data.columns.typed import Typed
from hpsearch.model.file import plain_archive
from hpsearch.model.file.early import HEADER, early_caveat
from hpsearch.model.file.packing import packed, unpacked
from hpsearch.model.file.stored_types import SCHEMA, trusted_types, with_current_paths
from hpsearch.model.file.tree_bounds import trees_are_sound
from hpsearch.model.file.versions import installed_versions, mismatch, noted_versions
from hpsearch.model.tuned import TunedModel, blended_outputs
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.formats import check_format
from hpsearch.utils.run_files import MODEL

FORMAT = 3
_MOST_CHANGE = 3e-5
"""Of an output's range. It leaves room under 1e-4 for the rows that are not checked."""


def archive_of(value: Any) -> bytes:
    """In skops's format."""
    try:
        return plain_archive.dumps(value)
    except plain_archive.NotPlainError:
        return _skops().dumps(value)


def model_bytes(
    model: TunedModel, rows: Typed | None = None, is_early: bool = False
) -> tuple[bytes, list[str]]:
    """The content of a file that loads, and the types in it that a user must name to load it.

    A blend's weights are packed, if that leaves its outputs for `rows` as good as the same.
    """
    model = _with_one_schema(model)
    archived, trust = loadable_archive(model if rows is None else _tightest(model, rows))
    with zipfile.ZipFile(content := io.BytesIO(archived), "a") as archive:
        header = {"format": FORMAT, "versions": installed_versions(archive.read(SCHEMA))}
        archive.writestr(HEADER, json.dumps(header | {"early": is_early}))
    return content.getvalue(), trust


def loadable_archive(value: Any) -> tuple[bytes, list[str]]:
    """As `archive_of`, with the types to trust. It raises if the archive would not load.

    skops writes whatever has a name, so only loading tells. `plain_archive` reads all it writes.
    """
    try:
        with suppress(plain_archive.NotPlainError):
            return plain_archive.dumps(value), []
        trust = _untrusted(content := _skops().dumps(value), ())
        _skops().loads(content, trusted=[*trusted_types(), *trust])
    except Exception as error:  # An estimator's state may raise anything.
        raise SearchError(
            f"the model cannot be saved so that it loads again ({type(error).__name__}: {error}). "
            "An estimator must not keep a lambda, a local function or class, or an open resource: "
            "define such code at the top of a module. `final: none` tunes without saving a model."
        ) from None
    return content, trust


def _with_one_schema(model: TunedModel) -> TunedModel:
    """Each encoder has a copy, whose arrays would be written again."""
    model, schema = copy(model), model.encoder.schema
    model.encoders_ = list(map(copy, model.encoders_))
    for encoder in model.encoders_:
        encoder.schema = schema if encoder.schema == schema else encoder.schema
    return model


def _tightest(model: TunedModel, rows: Typed) -> TunedModel:
    if len(model.members_) == 1:
        return model
    tight, restored = copy(model), copy(model)
    tight.members_ = packed(model.members_)
    restored.members_ = unpacked(tight.members_)
    before, after = (blended_outputs(each, rows) for each in (model, restored))
    are_numbers = np.repeat(np.equal(model.outputs.widths, 1), model.outputs.widths)
    ranges = np.where(are_numbers, np.ptp(before, axis=0), 1)
    return tight if (np.abs(after - before) <= _MOST_CHANGE * ranges).all() else model


def load_model(run: str | os.PathLike[str], trusted: Iterable[str] = ()) -> TunedModel:
    """Load a study's final model. No code from the file is run.

    Parameters
    ----------
    run : str or path
        A run folder, the study file that made it, or a model file.
    trusted : iterable of str, default=()
        The full names of types to allow beyond hpsearch's fixed list, such as LightGBM's.
        Their modules are imported, and are looked for beside the study file too.

    Returns
    -------
    TunedModel
        A fitted scikit-learn estimator that takes a raw DataFrame.

    Raises
    ------
    ValueError
        If the model is missing or damaged, holds a type that is not trusted, or needs
        other versions of hpsearch or its libraries.

    Warns
    -----
    UserWarning
        If it is the untested model that a run with a `time_limit` saves before its search.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from hpsearch import load_model, run_study
    >>> study = {"data": {"dataset": "iris"}, "search": {"trials": 2}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     result = run_study(study, folder)
    ...     model = load_model(folder)
    >>> model.classes_.tolist()
    [0, 1, 2]
    """
    model = read_model(run, trusted)
    if model.caveat_:
        warn(model.caveat_, stacklevel=2)
    return model


def read_model(run: str | os.PathLike[str], trusted: Iterable[str] = ()) -> TunedModel:
    """As `load_model`, for a caller that passes the model's `caveat_` on."""
    path = _model_path(run)
    caveat = early_caveat(path)  # First, since a run may replace the early model at any moment.
    trusted = [trusted] if isinstance(trusted, str) else list(trusted)
    _offer_study_modules(path.parent, trusted)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(
            f"there is no model {path}. A run makes one when it ends, unless it tunes a command "
            "or a function, or has `final: none`. If it was interrupted, run it again to resume it."
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    model = _load(content, path, trusted)
    if caveat := caveat or early_caveat(path):
        model.caveat_ = caveat
    return model


def _model_path(run: str | os.PathLike[str]) -> Path:
    path = Path(run).expanduser()
    if path.is_dir() and (path / MODEL).is_file():
        return path / MODEL
    if path.suffix != ".skops" and not zipfile.is_zipfile(path):
        return _find_run(path)[0] / MODEL
    return path


def _find_run(path: Path) -> Any:
    from hpsearch.results.folder.run_folder import RunFolder  # It loads the study's schema.

    return RunFolder.find(path)


def _skops() -> Any:
    """Imported only for a model that `plain_archive` cannot hold, since that takes seconds."""
    return import_module("skops.io")


def _offer_study_modules(run: Path, trusted: list[str]) -> None:
    """Naming a type is the user's leave to import its module."""
    packages = {name.partition(".")[0] for name in trusted} - sys.modules.keys()
    if any(name.isidentifier() and find_spec(name) is None for name in packages):
        with suppress(InputError):  # A model file may be far from its run.
            sys.path.append(str(_find_run(run)[1].directory))


def _load(content: bytes, path: Path, trusted: list[str]) -> TunedModel:
    damaged = InputError(f"{path} is damaged, or is not a model by hpsearch.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = json.loads(archive.read(HEADER))
            check_format(header.get("format"), FORMAT, str(path))
            advice = mismatch(header.get("versions") or noted_versions(archive.read(SCHEMA)))
    except InputError:
        raise
    except Exception:  # Each layer of a broken archive has errors of its own.
        raise damaged from None

    try:
        model = _parsed(content, trusted)
        is_sound = isinstance(model, TunedModel) and trees_are_sound(
            model, max(encoder.width for encoder in model.encoders_)
        )
    except _skops().exceptions.UntrustedTypesFoundException:
        raise InputError(
            f"{path} holds types that are not on the trusted list: "
            f"{', '.join(_untrusted(content, trusted))}. If you trust the file, name each with "
            f"--trust, or in load_model's `trusted`. {advice}".rstrip()
        ) from None
    except ImportError as error:
        advice = advice or "Install it, or add its folder to PYTHONPATH."
        message = f"{path} needs {error.name}, which cannot be imported here. {advice}"
        raise InputError(message) from None
    except (zipfile.BadZipFile, zlib.error):
        raise damaged from None
    except Exception as error:  # A library may raise anything at another version's state.
        raise (InputError(f"{path} does not load here. {advice}") if advice else damaged) from error
    if not is_sound:
        raise damaged
    return model


def _parsed(content: bytes, trusted: list[str]) -> Any:
    try:
        return plain_archive.loads(content)
    except plain_archive.NotPlainError:
        return _skops().loads(with_current_paths(content), trusted=[*trusted_types(), *trusted])


def _untrusted(content: bytes, trusted: Iterable[str]) -> list[str]:
    found = _skops().get_untrusted_types(data=with_current_paths(content))
    return sorted(set(found) - trusted_types() - set(trusted))
