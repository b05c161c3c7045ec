"""What every page has: its template, its headers, and a form that is known to be our own."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from anyio import AsyncFile
from fastapi import Request
from fastapi.responses import HTMLResponse
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from hpsearch.data.io.limits import MAX_COLUMNS
from hpsearch.model.server.http import bounded_chunks, is_token
from hpsearch.report.report import templates
from hpsearch.report.text import duration
from hpsearch.service.core import Service
from hpsearch.service.users import User
from hpsearch.service.web.access import Keys, user_of
from hpsearch.utils.errors import RefusedError

_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-{}'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_FORM_BYTES, _BYTES_A_CHUNK = 2**20, 2**20
_LOGIN_BYTES = 16 * 1024
_MOST_FILES, _FIELDS_BESIDE_FILES = 24, 32


def study_url(name: str) -> str:
    return f"/studies/{quote(name, safe='')}"


class Site:
    def __init__(self, service: Service, keys: Keys, root: str) -> None:
        self.service, self.keys, self.root = service, keys, root
        self._templates = templates("hpsearch.service.web")
        self._templates.globals["root"] = root
        self._templates.filters["study_url"] = lambda name: root + study_url(name)
        self._templates.filters["duration"] = duration

    def user(self, request: Request) -> User:
        return user_of(request)

    def page(
        self, request: Request, template: str, status: int = 200, **values: Any
    ) -> HTMLResponse:
        nonce = secrets.token_hex(16)
        html = self._templates.get_template(template).render(
            nonce=nonce,
            form_key=self.keys.form_key(request),
            user=request.scope.get("user"),
            **values,
        )
        headers = {"Content-Security-Policy": _POLICY.format(nonce), "Cache-Control": "no-store"}
        return HTMLResponse(html.encode(errors="backslashreplace"), status, headers)

    @asynccontextmanager
    async def form(
        self, request: Request, file_bytes: int = 0, is_login: bool = False
    ) -> AsyncIterator[FormData]:
        # Only the files of a multipart form go to disk. All else is held in memory.
        is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
        most = _LOGIN_BYTES if is_login else _FORM_BYTES + file_bytes * is_multipart
        chunks = bounded_chunks(request, most)

        async def receive() -> Message:
            chunk = await anext(chunks, None)
            return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

        fields = _FIELDS_BESIDE_FILES if is_multipart else MAX_COLUMNS + _FIELDS_BESIDE_FILES
        bounded = Request(request.scope, receive)
        async with bounded.form(max_files=_MOST_FILES, max_fields=fields) as form:
            if not (is_login or is_token(text_of(form, "form_key"), self.keys.form_key(request))):
                raise RefusedError(403, "this form is not from this session. Load its page again.")
            yield form

    async def stored(self, form: FormData, field: str) -> str | None:
        """The ID of a form's file, if one was chosen."""
        return next(iter(await self.all_stored(form, field)), None)

    async def all_stored(self, form: FormData, field: str) -> list[str]:
        return [
            await self.service.uploads.add(file.filename, chunks_of(file))
            for file in form.getlist(field)
            if isinstance(file, UploadFile) and file.filename
        ]


async def chunks_of(file: UploadFile | AsyncFile[bytes]) -> AsyncIterator[bytes]:
    while chunk := await file.read(_BYTES_A_CHUNK):
        yield chunk


def text_of(form: FormData, field: str) -> str:
    return value if isinstance(value := form.get(field), str) else ""
