"""The JSON routes."""

import json
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Request, Response, Security
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from starlette.background import BackgroundTask

from hpsearch.model.file.header import early_caveat
from hpsearch.model.server.http import bounded_chunks
from hpsearch.model.server.invocations import Invocations, request_body
from hpsearch.report.events import read_events, trial_json
from hpsearch.service.admission import admitted
from hpsearch.service.core import Service
from hpsearch.service.leases.manager import LeaseManager
from hpsearch.service.queue.budget import Budget
from hpsearch.service.results import ONNX
from hpsearch.service.trying import check
from hpsearch.service.uploads import MAX_BYTES
from hpsearch.service.web.access import API, user_of
from hpsearch.service.web.bodies import (
    AgentCode,
    Ask,
    Leased,
    Listing,
    Message,
    Problem,
    Ruling,
    StepReport,
    StoredFile,
    StudyStatus,
    Tell,
    TrialStatus,
    json_body,
    message,
    taking,
)
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError
from hpsearch.utils.run_files import MODEL

MOST_TRIALS_A_PAGE = 10_000
Offset = Annotated[int, Query(ge=0)]
StudyId = Annotated[str | None, Query(description="Another study of its name then gives 409.")]
_STUDY = {
    "type": "object",
    "description": "A study file as JSON. `hpsearch schema` has its keys.",
    "examples": [
        {
            "name": "demo",
            "external": True,
            "metric": "loss",
            "direction": "minimize",
            "space": {"x": [1, 2]},
        }
    ],
}
# A report runs its own script, but with no access to the session.
_FILE_HEADERS = {
    "Content-Security-Policy": "sandbox allow-scripts",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def api_router(*dependencies: Any) -> APIRouter:
    return APIRouter(
        prefix=API,
        dependencies=[Security(HTTPBearer(auto_error=False)), *dependencies],
        responses={"4XX": {"model": Problem}},
    )


def api_routes(service: Service) -> APIRouter:
    router = api_router()
    for add in (_add_studies, _add_results, _add_trials):
        add(router, service)
    return router


def _json(content: Any, status: int = 200) -> Response:
    body = content if isinstance(content, bytes) else json.dumps(content).encode()
    return Response(body, status, media_type="application/json")


def try_sources(service: Service, study: dict[str, Any]) -> None:
    """The server itself will read an external study's sources, so a bounded process tries first."""
    spec = admitted(study, service.uploads, service.options.allows_code)
    if spec.search.sources and not service.queue.find(spec.name):
        service.check_sources(study)
        if (checked := check(service, study)).problem:
            raise InputError(checked.problem, checked.key)


def _add_studies(router: APIRouter, service: Service) -> None:
    in_turn = CapacityLimiter(1)  # Checking a large study keeps the interpreter busy.
    one: dict[str, Any] = {"response_model": StudyStatus}
    raw = taking({"type": "string", "format": "binary"}, "application/octet-stream")

    @router.post("/files", status_code=201, response_model=StoredFile, openapi_extra=raw)
    async def upload(request: Request, name: str = "data") -> Response:
        """Store the body. Its ID can stand for a study's `data.path`, `data.test` or a source."""
        file_id = await service.uploads.add(name, bounded_chunks(request, MAX_BYTES))
        return _json({"id": file_id}, 201)

    again: Any = {200: {"model": StudyStatus, "description": "It was submitted before."}}

    @router.post("/studies", status_code=201, responses=again, openapi_extra=taking(_STUDY), **one)
    async def submit(request: Request) -> Response:
        study = await json_body(request)
        written = await to_thread.run_sync(lambda: StudySource(study).written, limiter=in_turn)
        if written.get("external") and written.get("search"):
            await to_thread.run_sync(try_sources, service, written)
        user = user_of(request)
        entry, is_new = await to_thread.run_sync(service.submit, written, user, limiter=in_turn)
        return _json(entry.as_json, 201 if is_new else 200)

    @router.get("/studies", response_model=list[StudyStatus])
    async def studies(request: Request, wanted: Annotated[Listing, Query()]) -> Response:
        entries = service.queue.entries()[:: -1 if wanted.newest else 1]
        entries = wanted.page_of(entries, user_of(request).name, wanted.offset, wanted.limit)
        return _json(b"[%b]" % b",".join([each.as_json for each in entries]))

    @router.get("/studies/{name}", **one)
    async def study(name: str) -> Response:
        return _json(service.queue.get(name).as_json)

    @router.get("/studies/{name}/study")
    def submitted(name: str) -> Response:
        """The `study` as it was submitted, and its `id`."""
        entry = service.queue.get(name)
        return _json(exact_json.dumps({"id": entry.id, "study": entry.study}).encode())

    @router.post("/studies/{name}/code", status_code=204, include_in_schema=False)
    async def code(name: str, request: Request) -> None:
        """An agent shows the digests of its code before it asks for a trial."""
        service.own(name, user := user_of(request))
        told = await message(request, AgentCode)
        await to_thread.run_sync(service.admit_code, name, user, told.code, told.same_code)

    @router.post("/studies/{name}/cancel", **one)
    def cancel(name: str, request: Request, id: StudyId = None) -> Response:
        return _json(service.cancel(name, user_of(request), id).as_json)

    @router.post("/studies/{name}/resume", openapi_extra=taking(Budget.model_json_schema()), **one)
    async def resume(name: str, request: Request, id: StudyId = None) -> Response:
        """Go on with a study. One that is done needs more `trials`, or a `time_limit`."""
        service.own(name, user := user_of(request), id)
        budget = await message(request, Budget)
        return _json((await to_thread.run_sync(service.resume, name, user, id, budget)).as_json)

    @router.delete("/studies/{name}", status_code=204)
    def delete(name: str, request: Request, id: StudyId = None) -> None:
        """Delete a study with its run folder. One that is running must be cancelled first."""
        service.delete(name, user_of(request), id)


def _add_results(router: APIRouter, service: Service) -> None:
    invocations = Invocations()

    @router.get("/studies/{name}/trials", response_model=list[TrialStatus])
    def trials(
        name: str,
        offset: Offset = 0,
        limit: Annotated[int, Query(ge=1, le=MOST_TRIALS_A_PAGE)] = 1000,
    ) -> Response:
        return _json(list(map(trial_json, service.trials(name)[offset:][:limit])))

    @router.get("/studies/{name}/events")
    def events(name: str, offset: Offset = 0) -> Response:
        """The study's log from `offset` on, with the `offset` to go on from, and its `status`."""
        status = service.queue.get(name).shown
        found, offset = read_events(service.folder.events(name), offset)
        return _json({"events": found, "offset": offset, "status": status})

    @router.get("/studies/{name}/files")
    def files(name: str) -> list[str]:
        return service.results.names(service.queue.get(name).name)

    @router.get("/studies/{name}/files/{file:path}", response_class=FileResponse)
    def file(name: str, file: str) -> Response:
        """One of the run folder's, or model.onnx."""
        return file_response(service, name, file)

    @router.post("/studies/{name}/invocations", openapi_extra=request_body({"type": "object"}))
    async def predict(
        name: str, request: Request, proba: bool = False, interval: float | None = None
    ) -> Response:
        """Predict as `hpsearch serve-model` does."""
        model = await to_thread.run_sync(service.results.model, service.queue.get(name).name)
        return await invocations.answer(model, request, proba, interval)


def _add_trials(router: APIRouter, service: Service) -> None:
    # More threads would only take turns, and leave none for the other routes.
    few = CapacityLimiter(2)
    soon: dict[Any, Any] = {204: {"description": "Ask again soon."}}

    def takes(kind: Any) -> dict[str, Any]:
        return taking(kind.model_json_schema())

    async def owners(name: str, request: Request, kind: type[Message]) -> Message:
        """The body, if its sender may change the study, also once it has arrived."""
        entry = service.own(name, user_of(request))
        told = await message(request, kind)
        service.own(name, user_of(request), entry.id)
        return told

    async def managed(name: str, method: Callable[..., Any], *given: Any) -> Any:
        return await to_thread.run_sync(
            lambda: method(service.lease_manager(name), *given), limiter=few
        )

    @router.post(
        "/studies/{name}/ask", response_model=Leased, responses=soon, openapi_extra=takes(Ask)
    )
    async def ask(name: str, request: Request) -> Response:
        """Lease a trial of an external study. Status 410 means that the study is over."""
        asked = await owners(name, request, Ask)
        key = uuid.uuid4().hex if asked.key is None else str(asked.key)
        if (leased := await managed(name, LeaseManager.ask, key, asked.id)) is None:
            return Response(status_code=204)
        # `params` stays plain JSON, for clients in any language.
        plain = json.loads(json.dumps(leased))
        if exact_json.dumps(plain) != exact_json.dumps(leased):
            plain["exact_params"] = leased["params"]
        return _json(exact_json.dumps(plain).encode())

    @router.post(
        "/studies/{name}/trials/{number}/report",
        response_model=Ruling,
        openapi_extra=takes(StepReport),
    )
    async def report(name: str, number: int, request: Request) -> Response:
        """Renew the lease and, with a `step` and its `value`, let the trial be pruned."""
        told = await owners(name, request, StepReport)
        ruling = await managed(name, LeaseManager.report, number, told.lease, told.step, told.value)
        return _json(ruling)

    @router.post("/studies/{name}/trials/{number}/tell", openapi_extra=takes(Tell))
    async def tell(name: str, number: int, request: Request) -> Response:
        """End the trial. A repeat is 200, and a lost lease or another result is 409."""
        told = await owners(name, request, Tell)
        answer = await managed(name, LeaseManager.tell, number, told.lease, told.value, told.error)
        return _json(answer)


def file_response(service: Service, name: str, file: str) -> Response:
    study = service.queue.get(name).name
    caveat = early_caveat(service.folder.run(study) / MODEL) if file in (MODEL, ONNX) else None
    response = made_in_scratch(service, lambda scratch: service.results.file(study, file, scratch))
    if caveat:
        response.headers["Content-Disposition"] = f'attachment; filename="early-{file}"'
        response.headers["X-Hpsearch-Warning"] = caveat
    return response


def made_in_scratch(service: Service, make: Callable[[Path], Path]) -> Response:
    """The file that `make` names. It gets a folder, which goes once the file is sent."""
    (scratch := service.folder.scratch()).mkdir()
    tidy = BackgroundTask(shutil.rmtree, scratch, ignore_errors=True)
    try:
        path = make(scratch)
        if path.parent != scratch:  # A run may replace the file while it is being sent.
            (scratch / path.name).hardlink_to(path)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    name = None if path.name == "report.html" else path.name
    return FileResponse(scratch / path.name, headers=_FILE_HEADERS, filename=name, background=tidy)
