"""The parts of a study's page that hand out its files and use its model."""

import codecs
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from anyio import open_file, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from hpsearch.results.summary import Summary
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.refits import plan_refit
from hpsearch.service.uploads import MAX_BYTES
from hpsearch.service.web.api import file_response, made_in_scratch
from hpsearch.service.web.site import Site, chunks_of, study_url, text_of
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, RefusedError
from hpsearch.utils.terminal import printable

_DOWNLOADS = (files.REPORT, files.MODEL, files.TRIALS)
_DISPOSITION, _OPTION_CHARACTERS = "Content-Disposition", 200
_EXTRAS = {"proba": ["--proba"], "interval": ["--interval", "0.9"]}


class _Sent(NamedTuple):
    """What the form under "Use the model" held."""

    entry: Entry
    rows: Path
    sheet: str
    options: list[str]
    """Those of `hpsearch predict`."""


def model_facts(service: Service, entry: Entry, summary: Summary | None) -> dict[str, Any]:
    """What `downloads.html` and `use_model.html` show. Only a done study has a `summary`."""
    run = service.folder.run(entry.name)
    return {
        "files": [each for each in _DOWNLOADS if (run / each).exists()],
        "why_no_onnx": summary and summary.model and service.results.why_no_onnx(entry.name),
    }


def add_model_pages(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/studies/{name}/files/{file:path}")
    def file(name: str, file: str) -> Response:
        headers = (response := file_response(service, name, file)).headers
        if _DISPOSITION in headers:  # The report is shown, and not saved.
            parts = [name, *["early"] * ("X-Hpsearch-Warning" in headers), *file.split("/")]
            headers[_DISPOSITION] = FileResponse("", filename="-".join(parts)).headers[_DISPOSITION]
        return response

    @router.post("/studies/{name}/predict")
    async def predict(request: Request, name: str) -> Response:
        return await _answer(site, request, name, _predict)

    @router.post("/studies/{name}/evaluate")
    async def evaluate(request: Request, name: str) -> Response:
        return await _answer(site, request, name, _evaluate)

    @router.post("/studies/{name}/refit")
    async def refit(request: Request, name: str) -> Response:
        return await _answer(site, request, name, _refit)

    @router.get("/studies/{name}/predictions/{file_id}")
    def predictions(name: str, file_id: str) -> Response:
        if (path := service.uploads.path(file_id)) is None:
            raise RefusedError(404, "these predictions are gone. Send the rows again.")
        return FileResponse(path, filename=path.name)


async def _answer(
    site: Site,
    request: Request,
    name: str,
    use: Callable[[Site, Request, _Sent], Awaitable[Response]],
) -> Response:
    """Use the model on the form's file. An error is shown above the same form."""
    async with site.form(request, MAX_BYTES) as form:
        entry = site.service.entry(name, text_of(form, "id") or None)
        try:
            if not (rows := site.service.uploads.path(await site.stored(form, "rows") or "")):
                raise InputError("choose a file of rows first.")
            sheet = printable(text_of(form, "sheet").strip()[:_OPTION_CHARACTERS])
            options = _EXTRAS.get(text_of(form, "extra"), []) + ["--keep-all"] * (
                "bare" not in form
            )
            return await use(site, request, _Sent(entry, rows, sheet, options))
        except InputError as error:
            said = str(error).replace("Choose one with --sheet", "Name one below")
            status = getattr(error, "status", 400)
    return await _page(site, request, entry, "used.html", status, warnings=[said])


async def _page(
    site: Site, request: Request, entry: Entry, template: str, status: int = 200, **values: Any
) -> Response:
    def page() -> Response:
        is_done = entry.state == StudyState.DONE
        summary = site.service.folder.run(entry.name).summary() if is_done else None
        facts = {"entry": entry, "summary": summary, "why_no_onnx": None}
        return site.page(request, template, status, **facts, **values)

    return await to_thread.run_sync(page)


async def _predict(site: Site, request: Request, sent: _Sent) -> Response:
    service, name = site.service, sent.entry.name
    with service.folder.scratch_folder() as scratch:
        made = scratch / f"{name}-predictions.csv"
        given = name, sent.rows, sent.sheet, made, sent.options
        warnings = await to_thread.run_sync(service.results.predictions, *given)
        await to_thread.run_sync(_mark_as_utf8, made)
        if not warnings:
            return made_in_scratch(service, lambda _: made)
        async with await open_file(made, "rb") as file:
            file_id = await service.uploads.add(made.name, chunks_of(file))
    values: dict[str, Any] = {"warnings": warnings, "file_id": file_id}
    return await _page(site, request, sent.entry, "predicted.html", **values)


async def _evaluate(site: Site, request: Request, sent: _Sent) -> Response:
    given = sent.entry.name, sent.rows, sent.sheet
    found = await to_thread.run_sync(site.service.results.evaluation, *given)
    values: dict[str, Any] = {"warnings": found.warnings, "found": found, "file": sent.rows.name}
    return await _page(site, request, sent.entry, "evaluated.html", **values)


async def _refit(site: Site, request: Request, sent: _Sent) -> Response:
    given = site.service, sent.entry.name, sent.rows, sent.sheet, site.user(request).name
    study, inherited, warnings = await to_thread.run_sync(plan_refit, *given)
    entry, _ = await to_thread.run_sync(site.service.submit, study, site.user(request), inherited)
    if not warnings:
        return RedirectResponse(study_url(entry.name), 303)
    values: dict[str, Any] = {"warnings": warnings, "name": entry.name}
    return await _page(site, request, sent.entry, "refitted.html", **values)


def _mark_as_utf8(path: Path) -> None:
    """Without a byte order mark, Excel reads a file in the system's code page."""
    with path.open("rb") as file:
        if all(line.isascii() for line in file):
            return
        file.seek(0)
        with (marked := path.with_name("marked")).open("wb") as copy:
            copy.write(codecs.BOM_UTF8)
            shutil.copyfileobj(file, copy)
    marked.replace(path)
