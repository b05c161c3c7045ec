"""The parts of a study's page that hand out its files and use its model."""

from typing import Any

from anyio import open_file, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from hpsearch.results.summary import Summary
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry
from hpsearch.service.uploads import MAX_BYTES
from hpsearch.service.web.api import file_response, made_in_scratch
from hpsearch.service.web.site import Site, chunks_of, text_of
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, RefusedError
from hpsearch.utils.terminal import printable

_PREDICTIONS = "predictions.csv"
_DOWNLOADS = (files.REPORT, files.MODEL, files.TRIALS)
_OPTION_CHARACTERS = 200


def model_facts(service: Service, entry: Entry, summary: Summary | None) -> dict[str, Any]:
    """What `downloads.html` and `use_model.html` show. Only a done study has a `summary`."""
    run = service.folder.run(entry.name)
    return {"files": [each for each in _DOWNLOADS if (run / each).exists()]}


def add_model_pages(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/studies/{name}/files/{file:path}")
    def file(name: str, file: str) -> Response:
        return file_response(service, name, file)

    @router.post("/studies/{name}/predict")
    async def predict(request: Request, name: str) -> Response:
        study = service.queue.get(name).name
        async with site.form(request, MAX_BYTES) as form:
            rows = service.uploads.path(await site.stored(form, "rows") or "")
            extras = {"proba": ["--proba"], "interval": ["--interval", "0.9"]}
            options = extras.get(text_of(form, "extra"), [])
            for option in ("sheet", "keep"):
                if given := text_of(form, option).strip():
                    options.append(f"--{option}={printable(given[:_OPTION_CHARACTERS])}")
        if rows is None:
            raise InputError("choose a file of rows first.")
        with service.folder.scratch_folder() as scratch:
            made = scratch / _PREDICTIONS
            warnings = await to_thread.run_sync(
                service.results.predictions, study, rows, made, options
            )
            if not warnings:
                return made_in_scratch(service, lambda _: made)
            async with await open_file(made, "rb") as file:
                file_id = await service.uploads.add(_PREDICTIONS, chunks_of(file))
        return site.page(request, "predicted.html", name=study, warnings=warnings, file_id=file_id)

    @router.get("/studies/{name}/predictions/{file_id}")
    def predictions(name: str, file_id: str) -> Response:
        if (path := service.uploads.path(file_id)) is None:
            raise RefusedError(404, "these predictions are gone. Send the rows again.")
        return FileResponse(path, filename=_PREDICTIONS)
