"""Answering `POST /invocations` without holding up the other requests."""

from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from hpsearch.errors import InputError, did_you_mean
from hpsearch.results.model import TunedModel
from hpsearch.serving.http import bounded_body
from hpsearch.serving.scoring import CSV, JSON, MAX_BYTES, Question, answer

_SMALL_BYTES = 64 * 1024
_OPTIONS = ("proba", "interval")


class Invocations:
    """Large requests take turns, which bounds the memory, and small ones never wait for them."""

    def __init__(self) -> None:
        self._for_small, self._for_large = CapacityLimiter(2), CapacityLimiter(1)

    async def answer(
        self, model: TunedModel, request: Request, proba: bool, interval: float | None
    ) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content_type not in (CSV, JSON):
            raise HTTPException(415, f"set Content-Type to {JSON} or {CSV}, not {content_type!r}.")
        for name in request.query_params.keys() - _OPTIONS:
            raise InputError(f"there is no option {name!r}. {did_you_mean(name, _OPTIONS)}")
        question = Question(await bounded_body(request, MAX_BYTES), content_type, proba, interval)
        turns = self._for_small if len(question.body) <= _SMALL_BYTES else self._for_large
        return Response(
            await to_thread.run_sync(answer, model, question, limiter=turns), media_type=JSON
        )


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
            "content": {JSON: as_json, CSV: {"schema": {"type": "string"}}},
        }
    }
