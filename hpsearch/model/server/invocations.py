"""Answering `POST /invocations` without holding up the other requests."""

import resource
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.message import Message
from typing import Any

import psutil  # type: ignore[import-untyped]
from anyio import BrokenWorkerProcess, CapacityLimiter, to_process, to_thread
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from hpsearch.model.server.http import bounded_chunks
from hpsearch.model.server.scoring import CSV, JSON, MAX_BYTES, PARQUET, Question, answer
from hpsearch.model.tuned import TunedModel
from hpsearch.utils.errors import InputError, did_you_mean

_SMALL_BYTES, _LARGE_BYTES = 64 * 1024, 2**20
_HELD_BYTES = 8 * MAX_BYTES
_WORKER_BYTES = 3 * 2**29
_OPTIONS = ("proba", "interval")


class Invocations:
    """Requests take turns with others of their size, which bounds the memory.

    A large one goes to a worker process, as parsing it would keep every thread here waiting.
    So does Parquet, whose size says nothing of what it holds.
    """

    def __init__(self) -> None:
        self._for_small, self._for_medium, self._for_large = map(CapacityLimiter, (2, 1, 1))
        self._held_bytes = 0

    async def answer(
        self, model: TunedModel, request: Request, proba: bool, interval: float | None
    ) -> Response:
        header = Message()
        header["content-type"] = request.headers.get("content-type", "")
        if (content_type := header.get_content_type()) not in (CSV, JSON, PARQUET):
            given = header["content-type"]
            raise HTTPException(
                415, f"set Content-Type to {JSON}, {CSV} or {PARQUET}, not {given!r}."
            )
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
        if size <= _LARGE_BYTES and question.content_type != PARQUET:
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
    return {
        "requestBody": {
            "required": True,
            "content": {
                JSON: as_json,
                CSV: {"schema": {"type": "string"}},
                PARQUET: {"schema": {"type": "string", "format": "binary"}},
            },
        }
    }
