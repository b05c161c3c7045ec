"""`hpsearch serve-model`."""

import json
import os
import warnings
from collections.abc import Callable
from importlib.metadata import version
from itertools import filterfalse
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException

from hpsearch.data.columns.hashing import is_hashed
from hpsearch.model.server import http
from hpsearch.model.server.invocations import (
    JSON,
    MAX_BYTES,
    MAX_ROWS,
    Invocations,
    Question,
    answer,
    request_body,
)
from hpsearch.model.tuned import TunedModel
from hpsearch.utils.process_group import TOKEN_VARIABLE

_TYPES = {"numeric": "number", "boolean": "boolean"}
_EXAMPLES = {"boolean": True, "date": "2025-04-03", "text": "some words"}
_MOST_LEVELS_SHOWN = 30


def serve_model(model: TunedModel, host: str, port: int, announce: Callable[[str], None]) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    listener, url, is_private = http.listen(host, port)
    warnings.simplefilter("ignore")  # Those about a request's rows would fill the log.
    app = model_app(model, token)
    answer(model, Question(json.dumps(_example(model)).encode(), JSON))  # The first is slow.
    if not (is_private or token):
        announce(f"Warning: Whoever reaches this port can use the model. Set {TOKEN_VARIABLE}.")
    announce(f"The model is at {url}/invocations, and is described at {url}/docs. Ctrl-C stops it.")
    http.run_until_stopped(app, listener)


def model_app(model: TunedModel, token: str) -> FastAPI:
    targets = ", ".join(model.target.names)
    app = FastAPI(title=f"Predict {targets}", version=version("hpsearch"), openapi_url=None)
    http.answer_errors(app, _error)
    invocations, row = Invocations(), _row_schema(model)

    async def check_token(request: Request) -> None:
        if token and not http.is_token(http.offered_token(request), token):
            challenge = {"WWW-Authenticate": 'Basic realm="Any name, and the token as password"'}
            raise HTTPException(401, "send the token, as `Authorization: Bearer TOKEN`.", challenge)

    guarded: dict[str, Any] = {"dependencies": [Depends(check_token)]}

    @app.get("/ping", response_class=PlainTextResponse)
    @app.get("/health", response_class=PlainTextResponse)
    async def ping() -> str:
        """Answer once the model is loaded. It needs no token."""
        return "\n"

    @app.get("/version", response_class=PlainTextResponse, **guarded)
    async def own_version() -> str:
        """The version of hpsearch."""
        return app.version

    @app.post("/invocations", openapi_extra=request_body(row, _example(model)), **guarded)
    async def predict(
        request: Request,
        proba: Annotated[bool, Query(description="Give each class's probability.")] = False,
        interval: Annotated[float | None, Query(description="Such as 0.9, for numbers.")] = None,
    ) -> Response:
        """Give `{"predictions": [...]}`, with an entry for each row, and any `warnings`."""
        return await invocations.answer(model, request, proba, interval)

    @app.get("/openapi.json", include_in_schema=False, **guarded)
    async def description() -> JSONResponse:
        return JSONResponse(app.openapi())

    @app.get("/docs", include_in_schema=False, **guarded)
    async def page() -> HTMLResponse:
        pages = Environment(loader=PackageLoader("hpsearch.model.server"), autoescape=True)
        html = pages.get_template("model.html").render(
            api=app.openapi(),
            columns=row["properties"],
            image_shape=model.encoder.schema.image_shape,
            example=json.dumps(_example(model), ensure_ascii=False),
            megabytes=MAX_BYTES // 2**20,
            rows=f"{MAX_ROWS:,}",
        )
        return HTMLResponse(html)

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app


def _error(request: Request, status: int, message: str) -> Response:
    """MLflow's two keys, and the service's."""
    codes = {401: "UNAUTHENTICATED", 404: "ENDPOINT_NOT_FOUND"}
    codes |= {500: "INTERNAL_ERROR", 503: "TEMPORARILY_UNAVAILABLE"}
    code = codes.get(status, "BAD_REQUEST")
    return JSONResponse({"error_code": code, "message": message, "error": message}, status)


def _row_schema(model: TunedModel) -> dict[str, Any]:
    schema, columns = model.encoder.schema, {}
    for name, kind in schema.kinds.items():
        column: dict[str, Any] = {"type": [_TYPES.get(kind, "string"), "null"], "description": kind}
        if unit := schema.units.get(name):
            column["description"] += f", in {unit}"
        named = filterfalse(is_hashed, schema.levels.get(name, ()))
        if levels := schema.spellings.get(name, "").splitlines() or list(named):
            column["examples"] = levels[:_MOST_LEVELS_SHOWN]
        columns[name] = column
    return {"type": "object", "required": list(columns), "properties": columns}


def _example(model: TunedModel) -> dict[str, Any]:
    schema, encoder = model.encoder.schema, model.encoders_[0]
    if schema.image_shape:
        return {"inputs": [[0] * len(schema.kinds)]}
    centres = encoder.piecewise_.center_ if encoder.numeric == "piecewise" else encoder.mean_
    usual: dict[str, Any] = {
        name: float(f"{each:.4g}")
        for name, each in zip(encoder.lookups.numbers, centres, strict=False)
    }
    for name, levels in encoder.levels_.items():
        usual[name] = next(filterfalse(is_hashed, filter(None, levels)), None)
    # A kind without a graph need not read the values that it gives.
    usual = {n: usual.get(n) for n in schema.kinds if schema.kind_of(n).has_graph}
    row = {name: _EXAMPLES.get(kind, usual.get(name)) for name, kind in schema.kinds.items()}
    # FastAPI drops a null from its description, and an empty text is missing too.
    row = {name: "" if value is None else value for name, value in row.items()}
    return {"dataframe_records": [row]}
