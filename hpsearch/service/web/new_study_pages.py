"""The pages that start a study: from a table, or from a pasted study file."""

import json
import re
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from hpsearch.service.admission import admitted, file_ids, with_paths
from hpsearch.service.children import run_module
from hpsearch.service.uploads import MAX_BYTES
from hpsearch.service.users import User
from hpsearch.service.web.site import Site, study_url, text_of
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import MAX_NAME
from hpsearch.utils.errors import InputError, RefusedError


def new_study_pages(site: Site) -> APIRouter:
    router, service = APIRouter(include_in_schema=False), site.service
    in_turn = CapacityLimiter(2)  # Reading a large study keeps the interpreter busy.

    @router.get("/new")
    async def choice(request: Request) -> Response:
        return site.page(request, "new.html")

    @router.post("/new/table")
    async def upload(request: Request) -> Response:
        async with site.form(request, MAX_BYTES) as form:
            if (file_id := await site.stored(form, "table")) is None:
                return site.page(request, "new.html", 400, table_error="choose a file first.")
        return RedirectResponse(f"/new/table/{file_id}", 303)

    @router.get("/new/table/{file_id}")
    def columns(request: Request, file_id: str) -> Response:
        return _columns_page(site, request, file_id, {})

    @router.post("/new/table/{file_id}")
    async def start(request: Request, file_id: str) -> Response:
        async with site.form(request) as form:
            fields = ("name", "target", "time_limit")
            chosen: dict[str, Any] = {key: text_of(form, key) for key in fields}
            chosen["drop"] = [each for each in form.getlist("drop") if isinstance(each, str)]
        drop = [each for each in chosen["drop"] if each != chosen["target"]]
        data = {"path": file_id, "target": chosen["target"]} | ({"drop": drop} if drop else {})
        study = {"name": chosen["name"].strip(), "time_limit": chosen["time_limit"], "data": data}
        try:
            entry, _ = await to_thread.run_sync(
                service.submit, study, site.user(request), limiter=in_turn
            )
        except InputError as error:
            chosen["error"] = ": ".join(filter(None, [error.key, str(error)]))
            return await to_thread.run_sync(_columns_page, site, request, file_id, chosen)
        return RedirectResponse(study_url(entry.name), 303)

    @router.post("/new/study")
    async def paste(request: Request) -> Response:
        async with site.form(request, MAX_BYTES) as form:
            text = text_of(form, "study").replace("\r\n", "\n")
            ids = {
                key: await site.stored(form, key) or text_of(form, f"kept_{key}")
                for key in ("path", "test")
            }
        try:
            name = await to_thread.run_sync(
                _submit_text, site, site.user(request), text, ids, limiter=in_turn
            )
        except InputError as error:
            line = int(found[1]) if (found := re.match(r"line (\d+)", str(error))) else None
            return site.page(
                request, "new.html", 400, text=text, error=str(error), line=line, ids=ids
            )
        return RedirectResponse(study_url(name), 303)

    return router


def _columns_page(site: Site, request: Request, file_id: str, chosen: dict[str, Any]) -> Response:
    if (path := site.service.uploads.path(file_id)) is None:
        raise RefusedError(404, "there is no such file. Upload it again.")
    try:
        table = json.loads(run_module("hpsearch.service.preview", [path], path.parent)[0])
    except InputError as error:
        return site.page(request, "new.html", getattr(error, "status", 400), table_error=str(error))
    usual: dict[str, Any] = {
        "name": _free_name(site, path),
        "target": table["columns"][-1]["name"] if table["columns"] else "",
        "time_limit": "1m",
        "drop": [],
        "error": "",
    }
    status = 400 if chosen else 200
    return site.page(
        request, "columns.html", status, file=path.name, table=table, chosen=usual | chosen
    )


def _free_name(site: Site, path: Path) -> str:
    stem = path.name.partition(".")[0][: MAX_NAME - 10] or "study"
    taken = {entry.name.casefold() for entry in site.service.queue.entries()}
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name.casefold() not in taken)


def _submit_text(site: Site, user: User, text: str, ids: dict[str, str]) -> str:
    """Submit a study, and return its name. An error starts with its line, where it has one."""
    with site.service.folder.scratch_folder() as scratch:
        (path := scratch / "study.yaml").write_text(text)
        try:
            source = StudySource(path)
            study, chosen = dict(source.written), {key: each for key, each in ids.items() if each}
            if chosen and isinstance(study.get("data"), dict):
                study["data"] |= chosen
            with source.locating_errors():
                _check_data(site, study)
                return site.service.submit(study, user)[0].name
        except InputError as error:
            told = str(error).replace(f"{path}: ", "").replace(f"{path}:", "line ")
            no_id = "this must be the ID of an uploaded file.*"
            raise InputError(re.sub(no_id, "choose its file below.", told)) from None


def _check_data(site: Site, study: dict[str, Any]) -> None:
    """A misspelt target is told now, and not when the study's turn comes."""
    spec = admitted(study, site.service.uploads, site.service.options.allows_code)
    if spec.kind == "network" and spec.data and spec.data.path:
        with site.service.folder.scratch_folder() as scratch:
            path = scratch / "study.json"
            path.write_text(exact_json.dumps(with_paths(study, site.service.uploads)))
            data = map(site.service.uploads.path, file_ids(study).values())
            problem = json.loads(run_module("hpsearch.service.trying", [path, *data], scratch)[0])
        if problem:
            raise InputError(problem["message"], problem["key"])
