"""Answering `POST /invocations` without holding up the other requests."""

import json
import re
import resource
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from functools import partial
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
from anyio import BrokenWorkerProcess, CapacityLimiter, to_process, to_thread
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.typed import Typed
from hpsearch.data.io.limits import MAX_COLUMNS, Limits
from hpsearch.data.io.table import match_names
from hpsearch.data.new_rows import read_rows
from hpsearch.data.pictures.tables import images_for_model
from hpsearch.model.predictions import prediction_table
from hpsearch.model.server.http import bounded_chunks
from hpsearch.model.server.json_rows import parsed, typed_json
from hpsearch.model.tuned import TunedModel, check_intervals
from hpsearch.spec.dimensions import is_number
from hpsearch.utils.errors import InputError, did_you_mean

_SMALL_BYTES, _LARGE_BYTES = 64 * 1024, 2**20
_WORKER_BYTES = 3 * 2**29
_OPTIONS = ("proba", "interval")
MAX_BYTES, MAX_ROWS = 32 * 2**20, 200_000
MAX_OUTPUTS = 5_000_000
_HELD_BYTES = 8 * MAX_BYTES
_MAX_LISTS = 10 * MAX_ROWS
"""Parsed, each takes twenty times the bytes that it does in a body."""
CSV, JSON, PARQUET = "text/csv", "application/json", "application/vnd.apache.parquet"
PICTURES = ("image/png", "image/jpeg")
_LIMITS = Limits(unpacked_bytes=8 * MAX_BYTES, cells=20_000_000)
_PACKED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Question:
    body: bytes
    content_type: str
    proba: bool = False
    interval: float | None = None
    charset: str | None = None


class Invocations:
    """Requests take turns with others of their size, which bounds the memory.

    A large one goes to a worker process, as parsing it would keep every thread here waiting.
    So do Parquet and pictures, whose size says nothing of what they hold.
    """

    def __init__(self) -> None:
        self._for_small, self._for_medium, self._for_large = map(CapacityLimiter, (2, 1, 1))
        self._held_bytes = 0

    async def answer(
        self, model: TunedModel, request: Request, proba: bool, interval: float | None
    ) -> Response:
        header = Message()
        header["content-type"] = request.headers.get("content-type", "")
        types = [JSON, CSV, PARQUET, *(PICTURES if model.encoder.schema.image_shape else ())]
        if (content_type := header.get_content_type()) not in types:
            wanted = f"set Content-Type to {', '.join(types[:-1])} or {types[-1]}"
            raise HTTPException(415, f"{wanted}, not {header['content-type']!r}.")
        for name in request.query_params.keys() - _OPTIONS:
            raise InputError(f"there is no option {name!r}. {did_you_mean(name, _OPTIONS)}")
        async with self._body(request) as body:
            question = Question(body, content_type, proba, interval, header.get_content_charset())
            return Response(await self._in_turn(model, question), media_type=JSON)

    @asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        """The request's body, which counts as held until it is answered."""
        chunks, size = [], 0
        try:
            async for chunk in bounded_chunks(request, MAX_BYTES):
                chunks.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
                if size > _SMALL_BYTES and self._held_bytes > _HELD_BYTES:
                    message = "too many large requests are waiting. Send this one again soon."
                    raise HTTPException(503, message, {"Retry-After": "5"})
            chunks = [b"".join(chunks)]
            yield chunks[0]
        finally:
            self._held_bytes -= size

    async def _in_turn(self, model: TunedModel, question: Question) -> bytes:
        size = len(question.body)
        if size <= _LARGE_BYTES and question.content_type in (CSV, JSON):
            turns = self._for_small if size <= _SMALL_BYTES else self._for_medium
            return await to_thread.run_sync(answer, model, question, limiter=turns)
        try:
            return await to_process.run_sync(_in_worker, model, question, limiter=self._for_large)
        except (MemoryError, BrokenWorkerProcess):
            raise HTTPException(413, "these rows take too much memory. Send fewer.") from None


def _in_worker(model: TunedModel, question: Question) -> bytes:
    # It finishes its work, and ends with the server.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError, AttributeError):  # The limit is lower already, or this is not Linux.
        most = psutil.Process().memory_info().data + _WORKER_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (most, before[1]))
    try:
        return answer(model, question)
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def request_body(row: dict[str, Any], example: dict[str, Any] | None = None) -> dict[str, Any]:
    """OpenAPI's description of it, where `row` is that of one record."""
    split = {
        "type": "object",
        "required": ["data"],
        "properties": {
            "columns": {"type": "array", "items": {"type": "string"}},
            "data": {"type": "array", "items": {"type": "array"}},
        },
    }
    forms = {"dataframe_records": {"type": "array", "items": row}, "dataframe_split": split}
    either = [{"type": "object", "required": [n], "properties": {n: s}} for n, s in forms.items()]
    as_json = {"schema": {"oneOf": either}} | ({"example": example} if example else {})
    binary = {"type": "string", "format": "binary"}
    content = {JSON: as_json, CSV: {"schema": {"type": "string"}}, PARQUET: {"schema": binary}}
    return {"requestBody": {"required": True, "content": content}}


def answer(model: TunedModel, question: Question) -> bytes:
    schema, proba, level = model.encoder.schema, question.proba, question.interval
    check_rows = partial(_check_rows, most=MAX_OUTPUTS // sum(model.outputs.widths))
    if question.content_type == JSON:
        if not schema.image_shape and sum(map(question.body.count, (b"[", b"{"))) > _MAX_LISTS:
            raise InputError(f"a request may hold {_MAX_LISTS:,} lists and objects. Send several.")
        given = parsed(_as_utf8(question))
        proba, level = _options(given.get("params") or {}, proba, level)
        typed, warnings = typed_json(schema, given, check_rows)
    elif question.content_type in PICTURES:
        typed, warnings = _of_picture(schema, question.body)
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
        message = "some row is so far from the training rows that it has no prediction."
        raise InputError(message) from None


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


def _of_picture(schema: Schema, body: bytes) -> tuple[Typed, list[str]]:
    warnings: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "the body")).write_bytes(body)
        try:
            return schema.scale_images(images_for_model([path], schema, warnings)), warnings
        except InputError as error:
            raise InputError(str(error).replace(f"{str(path)!r} ", "")) from None


def _has_a_name(schema: Schema, line: bytes) -> bool:
    """Whether it is a header. SageMaker's clients send one record, which may be all words."""
    fields = re.split(r'[,;|\t"]', line.decode(errors="replace").strip(), maxsplit=3 * MAX_COLUMNS)
    return bool(match_names((name for name in schema.kinds if not name.isdigit()), fields))


def _options(params: Any, proba: bool, level: float | None) -> tuple[bool, float | None]:
    """MLflow's clients send them as `params`."""
    if not isinstance(params, dict):
        raise InputError("must be an object.", "params")
    for name in params.keys() - _OPTIONS:
        raise InputError(f"{name!r} is not known. {did_you_mean(name, _OPTIONS)}", "params")
    proba, level = params.get("proba", proba), params.get("interval", level)
    if not isinstance(proba, bool) or not (level is None or is_number(level)):
        raise InputError("`proba` is true or false, and `interval` a number such as 0.9.", "params")
    return proba, level


def _check_rows(count: int, most: int = MAX_ROWS) -> None:
    if count > min(most, MAX_ROWS):
        raise InputError(f"a request may hold {min(most, MAX_ROWS):,} rows. Send several.")
