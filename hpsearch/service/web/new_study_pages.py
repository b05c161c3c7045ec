"""The pages that start a study: from a table, from a pasted study file, or from an earlier one."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from hpsearch.data.io.table import match_names
from hpsearch.service.admission import admitted
from hpsearch.service.core import Service
from hpsearch.service.naming import free_name, stem_of
from hpsearch.service.preview import Suspicion
from hpsearch.service.sources import sources_of, with_sources
from hpsearch.service.trying import Checked, check
from hpsearch.service.uploads import MAX_BYTES, file_name
from hpsearch.service.web import study_form
from hpsearch.service.web.api import try_sources
from hpsearch.service.web.site import Site, study_url, text_of
from hpsearch.service.web.study_form import Choices
from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.spec.source import StudySource, validated
from hpsearch.spec.study import StudySpec
from hpsearch.spec.writing import flow, yaml_text
from hpsearch.utils.errors import InputError, RefusedError, did_you_mean

_FILES = ("path", "test")
_MOST_COLUMNS = 300
_NO_ID = "this must be the ID of an uploaded file.*"
_NO_KEYS = "write keys with their values, as a study file does."
_SHARE = re.compile(r"[\d.]+%?|None|False")


def new_study_pages(site: Site) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    _add_tables(router, site)
    _add_study_files(router, site)
    return router


def _add_tables(router: APIRouter, site: Site) -> None:

    @router.post("/new/table")
    async def upload(request: Request) -> Response:
        async with site.form(request, MAX_BYTES) as form:
            try:
                if (file_id := await site.stored(form, "table")) is None:
                    raise InputError("choose a file first.")
            except InputError as error:
                return _new_page(site, request, 400, table_error=str(error))
        return RedirectResponse(f"/new/table/{file_id}", 303)

    @router.get("/new/table/{file_id}")
    def columns(request: Request, file_id: str) -> Response:
        return _table_page(site, request, file_id, Choices({"time_limit": "1m"}))

    @router.post("/new/table/{file_id}")
    async def start(request: Request, file_id: str) -> Response:
        async with site.form(request) as form:
            seen = None if "check" in form else text_of(form, "seen").split()
            given = site, request, file_id, Choices.sent(form), seen
        return await to_thread.run_sync(_table_page, *given)


def _add_study_files(router: APIRouter, site: Site) -> None:
    service = site.service
    in_turn = CapacityLimiter(2)  # Reading a large study keeps the interpreter busy.

    @router.get("/new")
    async def choice(request: Request) -> Response:
        return _new_page(site, request)

    @router.post("/new/study")
    async def paste(request: Request) -> Response:
        async with site.form(request, MAX_BYTES) as form:
            text, ids = text_of(form, "study").replace("\r\n", "\n"), {}
            earlier = _by_name(service, map(str, form.getlist("kept_earlier")))
            try:
                for key in _FILES:
                    ids[key] = text_of(form, f"kept_{key}")
                    ids[key] = await site.stored(form, key) or ids[key]
                earlier |= _by_name(service, await site.all_stored(form, "earlier"))
                given = site, request, text, ids, earlier
                name = await to_thread.run_sync(_submit_text, *given, limiter=in_turn)
            except InputError as error:
                return _new_page(site, request, 400, text, ids, earlier, error=str(error))
        return RedirectResponse(study_url(name), 303)

    @router.get("/studies/{name}/again")
    def again(request: Request, name: str) -> Response:
        study = (entry := service.queue.get(name)).study
        study = {"name": None} | study | {"name": free_name(service.queue, entry.name)}
        if study_form.fits_the_form(study):
            return _table_page(site, request, study["data"]["path"], Choices.of(study))
        ids = {key: str((study.get("data") or {}).get(key)) for key in _FILES}
        if names := _file_names(service, ids):
            study["data"] = study["data"] | names
        earlier = _by_name(service, (str(each.path) for each in sources_of(study).values()))
        called = {file_id: name for name, file_id in earlier.items()}
        study = with_sources(study, lambda path, _: called.get(str(path), str(path)))
        return _new_page(site, request, 200, yaml_text(study), ids, earlier)


def _new_page(
    site: Site,
    request: Request,
    status: int = 200,
    text: str = "",
    ids: dict[str, str] | None = None,
    earlier: dict[str, str] | None = None,
    error: str = "",
    table_error: str = "",
) -> Response:
    line = int(found[1]) if (found := re.match(r"line (\d+)", error)) else None
    values = {"text": text, "ids": ids, "kept": _file_names(site.service, ids or {})}
    values["earlier"] = earlier or {}
    return site.page(
        request, "new.html", status, error=error, table_error=table_error, line=line, **values
    )


def _file_names(service: Service, ids: dict[str, str]) -> dict[str, str]:
    return {key: path.name for key, each in ids.items() if (path := service.uploads.path(each))}


def _by_name(service: Service, ids: Iterable[str]) -> dict[str, str]:
    return {path.name: each for each in ids if (path := service.uploads.path(each))}


def _uploaded(service: Service, file_id: str) -> Path:
    if (path := service.uploads.path(file_id)) is None:
        raise RefusedError(404, "there is no such file. Upload it again.")
    return path


def _table_page(
    site: Site, request: Request, file_id: str, choices: Choices, seen: list[str] | None = None
) -> Response:
    """Check the choices, and show the form. With `seen`, start unless a suspicion is new."""
    file = _uploaded(site.service, file_id)
    if not choices.texts.get("name", "").strip():
        name = free_name(site.service.queue, stem_of(file.name))
        choices = replace(choices, texts=choices.texts | {"name": name})
    study, checked = _checked(site.service, file, choices)
    tokens = list(map(_token, checked.suspicions))
    if seen is not None and not checked.problem and set(tokens) <= set(seen):
        try:
            entry, _ = site.service.submit(study, site.user(request))
            return RedirectResponse(study_url(entry.name), 303)
        except InputError as error:
            checked.refuse(error)
    choices, table = _as_spelled(choices, checked), checked.table
    marked = {*choices.drop, *choices.kinds, *(n for e in checked.suspicions for n in e.columns)}
    at_fault = study_form.control_of(checked.key)
    asked_for = study_form.controls_in([checked.problem or "", *checked.warnings])
    return site.page(
        request,
        "columns.html",
        400 if checked.problem and (request.method == "POST" or not table.rows) else 200,
        file=file,
        form=study_form,
        choices=choices,
        checked=checked,
        columns=[e for i, e in enumerate(table.columns) if i < _MOST_COLUMNS or e.name in marked],
        kinds=COLUMN_KINDS,
        at_fault=at_fault,
        asked_for=asked_for | set(at_fault or ()),
        seen=" ".join(tokens),
        is_held=seen is not None and not checked.problem,
    )


def _checked(service: Service, path: Path, choices: Choices) -> tuple[dict[str, Any], Checked]:
    study, refusal = choices.study(path.parent.name), None
    try:
        if choices.texts.get("data.target") == "":
            raise InputError("choose one.", "data.target")
        if re.search(r"(?m)^\s*[^#\s]", choices.other):
            with _read_as_a_file(service, choices.other, "other") as other:
                written = other.written
            study = study_form.merged(study, written)
        admitted(study, service.uploads, service.options.allows_code)
    except InputError as error:
        refusal = InputError(
            re.sub(_NO_ID, "give a share such as 0.2, or 0.", str(error)), error.key
        )
    data = study["data"] if isinstance(study["data"], dict) else {}
    reading = {key: data[key] for key in study_form.READING if key in data} | {"path": str(path)}
    try:
        checked = check(service, None if refusal else study, reading)
    except InputError as error:  # The server is busy, or the file too large for it.
        return study, Checked(str(error))
    if refusal and not checked.problem:
        checked.refuse(refusal)
    return study, checked


def _as_spelled(choices: Choices, checked: Checked) -> Choices:
    """The choices with a target, and with columns as the table has them, whatever their case."""
    texts = {"data.target": checked.table.likely_target or ""} | choices.texts
    keys = [key for key in texts if study_form.FIELDS[key].takes == "column"]
    named = [*choices.drop, *choices.kinds, *map(texts.__getitem__, keys)]
    own = match_names(named, [each.name for each in checked.table.columns])
    return replace(
        choices,
        texts=texts
        | {key: own.get(texts[key], texts[key]) for key in keys if texts[key] != "none"},
        drop=[own.get(name, name) for name in choices.drop],
        kinds={own.get(name, name): kind for name, kind in choices.kinds.items()},
    )


def _token(suspicion: Suspicion) -> str:
    return hashlib.sha256(repr(suspicion).encode()).hexdigest()[:12]


@contextmanager
def _read_as_a_file(service: Service, text: str, key: str | None) -> Iterator[StudySource]:
    """An error in it, or in the block, starts with its line where it has one, and has `key`."""
    with service.folder.scratch_folder() as scratch:
        (path := scratch / "study.yaml").write_text(text, "utf-8")
        try:
            source = StudySource(path)
            with source.locating_errors():
                yield source
        except InputError as error:
            told = str(error).replace(f"{path}: ", "").replace(f"{path}:", "line ")
            told = told.replace(StudySource.if_empty, _NO_KEYS) if key else told
            raise InputError(re.sub(_NO_ID, "choose its file below.", told), key) from None


def _submit_text(
    site: Site, request: Request, text: str, ids: dict[str, str], earlier: dict[str, str]
) -> str:
    """Check a study, submit it, and return its name."""
    service, names, user = site.service, _file_names(site.service, ids), site.user(request)
    with _read_as_a_file(service, text, None) as source:
        study = dict(source.written)
        _refuse_unused_files(study.get("data"), names)
        if names:
            study["data"] = study["data"] | {key: ids[key] for key in names}
        is_named = study.get("name") is not None
        study |= {} if is_named else {"name": "study"}
        study = _with_earlier(service, study, earlier)
        spec = admitted(study, service.uploads, service.options.allows_code)
        if not is_named:
            data = spec.data
            wish = data and (stem_of(data.path.name) if data.path else data.dataset)
            study["name"] = free_name(
                service.queue, wish or spec.function or "study", study, user.name
            )
        if spec.external:
            try_sources(service, study)
        elif (checked := check(service, study)).problem:
            raise InputError(checked.problem, checked.key)
        return service.submit(study, user)[0].name


def _with_earlier(service: Service, study: dict[str, Any], ids: dict[str, str]) -> dict[str, Any]:
    """The study with the IDs of its `history` and `warm_start` files, which go by their names."""
    validated(StudySpec, study)
    paths: dict[str, Path] = {}

    def id_for(path: Path, key: str) -> str:
        if paths.setdefault(name := file_name(str(path)), path) != path:
            raise InputError(f"another file is called {name} too. Rename one.", key)
        if not (name in ids or service.uploads.path(str(path)) or service.queue.find(str(path))):
            hint = did_you_mean(name, [each.name for each in service.queue.entries()[-50:]])
            message = f"choose the file {name} below, or name a study of the service. {hint}"
            raise InputError(message.strip(), key)
        return ids.get(name, str(path))

    study = with_sources(study, id_for)
    for name in (each for each in ids if each not in paths):
        advice = "Name it under `search.history` or `search.warm_start`, or untick it below."
        raise InputError(f"the study would not read {name}. {advice}")
    return study


def _refuse_unused_files(data: Any, names: dict[str, str]) -> None:
    for key, name in names.items():
        if not isinstance(data, dict):
            key, rival = "", "the study has no `data`"
        elif key == "path" and data.get("dataset"):
            key, rival = "dataset", "the study reads a built-in data set"
        elif key in data and key == "test" and _SHARE.fullmatch(str(data[key])):
            rival = f"the study has `test: {flow(data['test'])}`"
        else:
            continue
        message = f"{rival}, so it would not read {name}. Change that, or untick the file below."
        raise InputError(message, f"data.{key}".strip("."))
