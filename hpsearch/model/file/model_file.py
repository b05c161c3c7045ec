"""model.skops: a skops archive with a format number. Loading one runs no code from the file."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.data.columns.typed import Typed
from hpsearch.model.file import plain_archive
from hpsearch.model.file.header import (
    CAVEAT,
    FORMAT,
    HEADER,
    SCHEMA,
    installed_versions,
    mismatch,
    read_header,
)
from hpsearch.model.file.stored_types import trees_are_sound, trusted_types, with_current_paths
from hpsearch.model.packing import packed, unpacked
from hpsearch.model.tuned import TunedModel, blended_outputs, is_a_network
from hpsearch.utils import migrations
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.extras import how_to_install

_MOST_CHANGE = 3e-5
"""A share of an output's range. It leaves room under 1e-4 for the rows that are not checked."""


def archive_of(value: Any) -> bytes:
    """A value in skops's format."""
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
    """A value's archive, and the types to trust. It raises if the archive would not load.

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
    tight, networks, restored = copy(model), copy(model), copy(model)
    # Only networks are packed, and other members may be far slower to predict.
    networks.members_ = [each for each in model.members_ if is_a_network(each[0])]
    if len(model.members_) == 1 or not networks.members_:
        return model
    tight.members_ = packed(model.members_)
    restored.members_ = unpacked([each for each in tight.members_ if is_a_network(each[0])])
    before, after = (blended_outputs(each, rows) for each in (networks, restored))
    are_numbers = np.repeat(np.equal(model.outputs.widths, 1), model.outputs.widths)
    ranges = np.where(are_numbers, np.ptp(before, axis=0), 1)
    return tight if (np.abs(after - before) <= _MOST_CHANGE * ranges).all() else model


def read_model(path: Path, trusted: list[str]) -> TunedModel:
    """The model in a file. `trusted` names the types to allow beyond the fixed list."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(
            f"there is no model {path}. A run makes one when it ends, unless it tunes a command "
            "or a function, or has `final: none`. If it was interrupted, run it again to resume it."
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None

    damaged = InputError(f"{path} is damaged, or is not a model by hpsearch.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = read_header(archive, path)
            advice = mismatch(header["versions"])
    except InputError:
        raise
    except Exception:  # Each layer of a broken archive has errors of its own.
        raise damaged from None

    try:
        model = _parsed(content, trusted)
        if is_sound := isinstance(model, TunedModel):
            migrations.model(model, header)
            is_sound = trees_are_sound(model, max(encoder.width for encoder in model.encoders_))
    except _skops().exceptions.UntrustedTypesFoundException:
        raise InputError(
            f"{path} holds types that are not on the trusted list: "
            f"{', '.join(_untrusted(content, trusted))}. If you trust the file, name each with "
            f"--trust, or in load_model's `trusted`. {advice}".rstrip()
        ) from None
    except ImportError as error:
        usual = how_to_install(error.name) or "Install it, or add its folder to PYTHONPATH."
        advice = advice or usual
        message = f"{path} needs {error.name}, which cannot be imported here. {advice}"
        raise InputError(message) from None
    except (zipfile.BadZipFile, zlib.error):
        raise damaged from None
    except Exception as error:  # A library may raise anything at another version's state.
        raise (InputError(f"{path} does not load here. {advice}") if advice else damaged) from error
    if not is_sound:
        raise damaged
    if header["early"]:
        model.caveat_ = CAVEAT
    return model


def _skops() -> Any:
    """Imported only for a model that `plain_archive` cannot hold, since that takes seconds."""
    return import_module("skops.io")


def _parsed(content: bytes, trusted: list[str]) -> Any:
    try:
        return plain_archive.loads(content)
    except plain_archive.NotPlainError:
        return _skops().loads(with_current_paths(content), trusted=[*trusted_types(), *trusted])


def _untrusted(content: bytes, trusted: Iterable[str]) -> list[str]:
    found = _skops().get_untrusted_types(data=with_current_paths(content))
    return sorted(set(found) - trusted_types() - set(trusted))
