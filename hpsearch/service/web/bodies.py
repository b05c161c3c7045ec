"""The bodies of the API's requests and answers."""

import json
from typing import Annotated, Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from hpsearch.model.server.http import bounded_body
from hpsearch.service.queue.filters import Count, StudyFilter
from hpsearch.service.queue.studies import StudyState
from hpsearch.spec import exact_json, source
from hpsearch.spec.source import validated
from hpsearch.spec.trial import State
from hpsearch.utils.errors import InputError

Message = TypeVar("Message", bound=BaseModel)
Number = Annotated[float, Field(strict=True)]
_VALUE = "A number, one for each metric, or numbers by name. Anything else fails the trial."
Token = Annotated[str, Field(min_length=1, max_length=200)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Ask(_Request):
    key: Token | int | None = Field(None, description="Your own. The same key gets the same trial.")
    id: Token | None = Field(None, description="The study's. Another of its name then gives 409.")


class AgentCode(_Request):
    code: dict[str, Annotated[list[Token], Field(min_length=1)]]
    same_code: bool = False


class StepReport(_Request):
    lease: Token
    step: Number | None = None
    value: Any = Field(None, description=_VALUE)


class Tell(_Request):
    lease: Token
    value: Any = Field(None, description=_VALUE)
    error: str | None = None


class TokenHolder(_Request):
    name: str
    admin: StrictBool = False


class NewToken(TokenHolder):
    token: str


class Listing(StudyFilter):
    offset: Count = Field(0, ge=0)
    limit: Count | None = Field(None, ge=1)
    newest: bool = Field(False, description="Begin with the newest, and not the oldest.")


class Problem(BaseModel):
    error: str


class StoredFile(BaseModel):
    id: str


class StudyStatus(BaseModel):
    name: str
    id: str
    owner: str
    tags: list[str]
    state: StudyState
    trials: dict[str, int]
    best: dict[str, Any] | None
    test: dict[str, Any] | None
    metric: str | None
    reason: str | None
    stopped_by: str | None
    warnings: list[str]
    external: bool
    submitted: str


class TrialStatus(BaseModel):
    number: int
    state: State
    params: dict[str, Any]
    value: float | None
    recorded: dict[str, float]
    steps: int
    seconds: float
    reason: str


class Leased(BaseModel):
    number: int
    params: dict[str, Any]
    metrics: list[str]
    lease: str
    lease_seconds: float
    last_step: int | None = None
    stop_step: int | None = None
    max_steps: int | None = None


class Ruling(BaseModel):
    stop: bool
    mistake: str | None = None
    warning: str | None = None


async def json_body(request: Request) -> Any:
    """Whatever its content type, since `curl -d` sends a form's. An empty one is `{}`."""
    body = await bounded_body(request, source.MAX_BYTES)
    try:
        parsed = exact_json.loads(body or b"{}")
        json.dumps(parsed, ensure_ascii=False).encode()  # Half a surrogate pair cannot be stored.
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise InputError("the body must be a JSON object.")
    return parsed


async def message(request: Request, kind: type[Message]) -> Message:
    return validated(kind, await json_body(request))


def taking(schema: dict[str, Any], content_type: str = "application/json") -> dict[str, Any]:
    """A body's description for OpenAPI, which cannot see a body that is read by hand."""
    return {"requestBody": {"required": True, "content": {content_type: {"schema": schema}}}}
