"""The answer to the body of a request."""

import json
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.typed import Typed
from hpsearch.data.io.limits import MAX_COLUMNS, Limits
from hpsearch.data.io.table import match_names
from hpsearch.data.new_rows import read_rows
from hpsearch.model.predictions import prediction_table
from hpsearch.model.server.json_rows import parsed, typed_json
from hpsearch.model.tuned import TunedModel, check_intervals
from hpsearch.spec.dimensions import is_number
from hpsearch.utils.errors import InputError, did_you_mean

MAX_BYTES, MAX_ROWS = 32 * 2**20, 200_000
MAX_OUTPUTS = 5_000_000
_MAX_LISTS = 10 * MAX_ROWS
"""Parsed, each takes twenty times the bytes that it does in a body."""
CSV, JSON, PARQUET = "text/csv", "application/json", "application/vnd.apache.parquet"
_LIMITS = Limits(unpacked_bytes=8 * MAX_BYTES, cells=20_000_000)
_PACKED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Question:
    body: bytes
    content_type: str
    proba: bool = False
    interval: float | None = None
    charset: str | None = None


def answer(model: TunedModel, question: Question) -> bytes:
    schema, proba, level = model.encoder.schema, question.proba, question.interval
    check_rows = partial(_check_rows, most=MAX_OUTPUTS // sum(model.outputs.widths))
    if question.content_type == JSON:
        if not schema.image_shape and sum(map(question.body.count, (b"[", b"{"))) > _MAX_LISTS:
            raise InputError(f"a request may hold {_MAX_LISTS:,} lists and objects. Send several.")
        given = parsed(_as_utf8(question))
        proba, level = _options(given.get("params") or {}, proba, level)
        typed, warnings = typed_json(schema, given, check_rows)
    else:
        typed, warnings = _of_file(schema, question)
        check_rows(len(typed))
    if proba and not hasattr(model, "predict_proba"):
        raise InputError("this model gives no probabilities.", "proba")
    if level is not None:
        check_intervals(model, level)
    predictions, doubts = _predictions(model, typed, proba, level) if len(typed) else ([], [])
    warnings = [*filter(None, [model.caveat_]), *warnings, *doubts]
    said = {"warnings": warnings} if warnings else {}
    try:
        return json.dumps({"predictions": predictions} | said, allow_nan=False).encode()
    except ValueError:
        raise InputError(
            "some row is so far from the training rows that it has no prediction."
        ) from None


def _predictions(
    model: TunedModel, typed: Typed, proba: bool, level: float | None
) -> tuple[list[Any], list[str]]:
    columns, warnings = prediction_table(model, typed, proba, level)
    if proba and len(model.target.names) == 1:  # The probabilities alone, by class.
        columns = dict(zip(map(str, model.classes_), [*columns.values()][1:], strict=True))
    lists = [column.tolist() for column in columns.values()]
    if len(lists) == 1:
        return list(lists[0]), warnings
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)], warnings


def _as_utf8(question: Question) -> bytes:
    """The body, if it declares no charset."""
    if question.charset is None:
        return question.body
    try:
        return question.body.decode(question.charset).encode()
    except LookupError:
        raise InputError(f"the charset {question.charset!r} is not known.") from None
    except ValueError:
        raise InputError(f"the body is not {question.charset} text, as it claims.") from None


def _of_file(schema: Schema, question: Question) -> tuple[Typed, list[str]]:
    """CSV and Parquet go through the reader of `hpsearch predict`."""
    body, is_csv = question.body, question.content_type == CSV
    if is_csv:
        if body.startswith(_PACKED):
            raise InputError(f"the body is not plain text. Send CSV uncompressed, or {PARQUET}.")
        body = _as_utf8(question)
        _check_rows(max(body.count(b"\n"), body.count(b"\r")) - 1)
    elif not body.startswith(b"PAR1"):
        raise InputError("the body is not a Parquet file.")
    is_one_line = is_csv and not re.search(rb"[\r\n]", body.rstrip())
    known = {
        "encoding": "utf_8" if question.charset else None,
        "header": False if is_one_line and not _has_a_name(schema, body) else None,
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "the body")).write_bytes(body)
        try:
            return read_rows(path, schema, None, True, limits=_LIMITS, **known)
        except InputError as error:
            if not is_one_line or body.endswith((b"\n", b"\r")):
                raise
            hint = "It is one line. With curl, use --data-binary, since -d joins them."
            raise InputError(f"{error} {hint}") from None


def _has_a_name(schema: Schema, line: bytes) -> bool:
    """Whether it is a header. SageMaker's clients send one record, which may be all words."""
    fields = re.split(r'[,;|\t"]', line.decode(errors="replace").strip(), maxsplit=3 * MAX_COLUMNS)
    return bool(match_names((name for name in schema.kinds if not name.isdigit()), fields))


def _options(params: Any, proba: bool, level: float | None) -> tuple[bool, float | None]:
    """MLflow's clients send them as `params`."""
    if not isinstance(params, dict):
        raise InputError("must be an object.", "params")
    for name in params.keys() - {"proba", "interval"}:
        raise InputError(
            f"{name!r} is not known. {did_you_mean(name, ['proba', 'interval'])}", "params"
        )
    proba, level = params.get("proba", proba), params.get("interval", level)
    if not isinstance(proba, bool) or not (level is None or is_number(level)):
        raise InputError("`proba` is true or false, and `interval` a number such as 0.9.", "params")
    return proba, level


def _check_rows(count: int, most: int = MAX_ROWS) -> None:
    if count > min(most, MAX_ROWS):
        raise InputError(f"a request may hold {min(most, MAX_ROWS):,} rows. Send several.")
