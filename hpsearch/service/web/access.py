"""Who may do what. A request without the token is turned away before its body is read."""

import hmac
import secrets
import threading
import time
from contextlib import suppress
from urllib.parse import urlencode

import sqlalchemy as sql
from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from hpsearch.model.server.http import is_token, offered_token
from hpsearch.service.queue.tables import sessions

API, COOKIE = "/api/v1", "hpsearch_session"
SESSION_SECONDS = 30 * 24 * 3600
_MOST_SESSIONS, _TOKEN_NAME = 10_000, "default"
_OPEN_PATHS = ("/login", "/ping", "/health", f"{API}/health")


class Keys:
    """A session is stored as a hash that the token keys, so a new token ends them all."""

    def __init__(self, token: str, engine: sql.Engine) -> None:
        self._token, self._engine, self._lock = token, engine, threading.Lock()
        with engine.connect() as connection:
            rows = connection.execute(sessions.select().order_by(sessions.c.expires))
            self._expiry: dict[str, float] = {row.digest: row.expires for row in rows}

    def accepts(self, token: str) -> bool:
        return is_token(token, self._token)

    def new_session(self) -> str:
        cookie, now = secrets.token_hex(32), time.time()
        digest, expires = self._signed("session", cookie), now + SESSION_SECONDS
        # On a full disk it lasts until a restart, so that someone can log in and make room.
        with self._lock, suppress(sql.exc.OperationalError):
            self._expiry[digest] = expires
            with self._engine.begin() as connection:
                row = {"digest": digest, "expires": expires, "token": _TOKEN_NAME}
                connection.execute(sessions.insert(), row)
            for oldest, ends in list(self._expiry.items()):
                if ends < now or len(self._expiry) > _MOST_SESSIONS:
                    self._forget(oldest)
        return cookie

    def end_session(self, cookie: str) -> None:
        with self._lock:
            if (digest := self._signed("session", cookie)) in self._expiry:
                self._forget(digest)

    def is_session(self, cookie: str) -> bool:
        return self._expiry.get(self._signed("session", cookie), 0) > time.time()

    def form_key(self, request: Request) -> str:
        """Each form carries it, and another site cannot know it."""
        return self._signed("form", request.cookies.get(COOKIE, ""))

    def _forget(self, digest: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(sessions.delete().where(sessions.c.digest == digest))
        del self._expiry[digest]

    def _signed(self, purpose: str, text: str) -> str:
        message = f"{purpose} {text}".encode(errors="replace")
        return hmac.digest(self._token.encode(errors="replace"), message, "sha256").hex()


class Gate:
    """The API takes only the token, so no other site can use a browser's session on it."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        path, scheme = request.scope["path"], request.headers.get("authorization", "")[:6].lower()
        # A browser would repeat the basic scheme by itself, even for another site's form.
        has_token = scheme == "bearer" and self._keys.accepts(offered_token(request))
        if has_token or path in _OPEN_PATHS:
            return None
        is_page = not path.startswith((API, "/openapi.json"))
        if is_page and self._keys.is_session(request.cookies.get(COOKIE, "")):
            return None
        if is_page:
            is_a_link = request.method == "GET" and path.startswith("/studies/")
            return RedirectResponse("/login" + f"?{urlencode({'then': path})}" * is_a_link, 303)
        message = "the token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
        return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
