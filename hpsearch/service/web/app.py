"""The service's app: the gate, the routes, logging in and what an error looks like."""

import errno
import os
import sqlite3
import warnings
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sql
from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from hpsearch.model.server import http
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.users import Users
from hpsearch.service.web.access import API, COOKIE, SESSION_SECONDS, Gate, Keys, is_a_link
from hpsearch.service.web.api import api_routes
from hpsearch.service.web.new_study_pages import new_study_pages
from hpsearch.service.web.prefix import Prefixed, checked_prefix
from hpsearch.service.web.site import Site, text_of
from hpsearch.service.web.study_pages import study_pages
from hpsearch.service.web.token_api import token_routes
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.process_group import TOKEN_VARIABLE

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def serve(
    path: Path,
    host: str,
    port: int,
    options: ServiceOptions,
    announce: Callable[[str], None],
    root_path: str = "",
) -> None:
    folder, root = ServiceFolder(path.expanduser().resolve()), checked_prefix(root_path)
    warnings.simplefilter("ignore")  # Those about a request's rows would fill the log.
    with folder.claim():
        listener, url, is_private = http.listen(host, port)
        try:
            given = os.environ.get(TOKEN_VARIABLE, "").strip()
            token, service = given or folder.token(), Service(folder, options)
        except OSError as error:
            raise InputError(f"cannot write in {folder.path}: {error.strerror}.") from None
        with closing(service):
            app = service_app(service, token, root)
            if not is_private:
                announce("Warning: The token travels in the clear, unless a proxy adds TLS.")
            place = TOKEN_VARIABLE if given else folder.token_file
            announce(
                f"The service is at {url}{root}, and its token is in {place}. Ctrl-C stops it."
            )
            http.run_until_stopped(app, listener)


def service_app(service: Service, token: str, root: str = "") -> FastAPI:
    app = FastAPI(
        title="hpsearch",
        version=version("hpsearch"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        servers=[{"url": root}] if root else None,
    )
    site = Site(service, Keys(token, Users(service.folder, token), service.engine), root)
    app.add_middleware(Gate, keys=site.keys)
    if root:
        app.add_middleware(Prefixed, prefix=root)

    @app.get("/ping", include_in_schema=False)
    @app.get("/health", include_in_schema=False)
    @app.get(f"{API}/health")
    async def health() -> dict[str, str]:
        """Say that the service is up. It needs no token."""
        return {"status": "ok"}

    @app.get(f"{API}/openapi.json", include_in_schema=False)
    async def description() -> Response:
        return JSONResponse(app.openapi())

    app.include_router(api_routes(service))
    app.include_router(token_routes(site.keys.users))
    for pages in (_login_pages, new_study_pages, study_pages):
        app.include_router(pages(site))

    def answer(request: Request, status: int, message: str) -> Response:
        if request.scope["path"].startswith(API):
            return JSONResponse({"error": message}, status)
        return site.page(request, "error.html", status, message=message)

    http.answer_errors(app, answer)

    async def cannot_store(request: Request, error: Exception) -> Response:
        cause = getattr(error, "orig", error)
        is_full = getattr(cause, "errno", None) in _NO_ROOM or "full" in str(cause)
        said = "the server's disk is full"
        if not is_full:
            said = f"the server cannot use its disk ({cause})"
        message = f"{said}. Nothing that was stored is harmed: mend that, and retry."
        return answer(request, 507, message)

    for kind in (OSError, sqlite3.Error, sql.exc.OperationalError, SearchError):
        app.add_exception_handler(kind, cannot_store)
    return app


def _login_pages(site: Site) -> APIRouter:
    router, scope = APIRouter(include_in_schema=False), site.root or "/"

    async def end_session(request: Request) -> None:
        await to_thread.run_sync(site.keys.end_session, request.cookies.get(COOKIE, ""))

    @router.get("/login")
    async def login_page(request: Request) -> Response:
        return site.page(request, "login.html")

    @router.post("/login")
    async def login(request: Request) -> Response:
        async with site.form(request, is_login=True) as form:
            if not (user := site.keys.users.find(text_of(form, "token").strip())):
                return site.page(request, "login.html", 401, is_wrong=True)
        then, query = (request.query_params.get(key, "") for key in ("then", "query"))
        path = quote(then) if is_a_link(then) else "/"
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        is_secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        await end_session(request)  # Or Log out would miss the one that this replaces.
        session = await to_thread.run_sync(site.keys.new_session, user)
        response.set_cookie(
            COOKIE,
            session,
            SESSION_SECONDS,
            path=scope,
            secure=is_secure,
            httponly=True,
            samesite="lax",
        )
        return response

    @router.post("/logout")
    async def logout(request: Request) -> Response:
        async with site.form(request):
            await end_session(request)
        response = RedirectResponse("/login", 303)
        response.delete_cookie(COOKIE, scope)
        return response

    return router
