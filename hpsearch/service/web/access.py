"""Who is asking. A request without a token or a session is turned away before its body is read."""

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

from hpsearch.model.server.http import offered_token
from hpsearch.service.queue.tables import sessions
from hpsearch.service.users import ADMIN, User, Users

API, COOKIE = "/api/v1", "hpsearch_session"
SESSION_SECONDS = 30 * 24 * 3600
_MOST_SESSIONS = 10_000
_OPEN_PATHS = ("/login", "/ping", "/health", f"{API}/health")


def user_of(request: Request) -> User:
    """The user whom the gate has let in."""
    user: User = request.scope["user"]
    return user


class Keys:
    """A session is stored as a hash that its token keys, so it ends with that token."""

    def __init__(self, token: str, users: Users, engine: sql.Engine) -> None:
        self._token, self._engine, self._lock = token, engine, threading.Lock()
        self.users = users
        with engine.connect() as connection:
            rows = connection.execute(sessions.select().order_by(sessions.c.expires))
            self._expiry: dict[str, float] = {row.digest: row.expires for row in rows}

    def new_session(self, user: User) -> str:
        cookie, now = secrets.token_hex(32), time.time()
        expires = now + SESSION_SECONDS
        # On a full disk it lasts until a restart, so that someone can log in and make room.
        with self._lock, suppress(sql.exc.OperationalError):
            for digest in (d for d, its in self._digests(cookie).items() if its is user):
                self._expiry[digest] = expires
                with self._engine.begin() as connection:
                    row = {"digest": digest, "expires": expires, "token": user.name}
                    connection.execute(sessions.insert(), row)
            for oldest, ends in list(self._expiry.items()):
                if ends < now or len(self._expiry) > _MOST_SESSIONS:
                    self._forget(oldest)
        return cookie

    def end_session(self, cookie: str) -> None:
        with self._lock:
            for digest in self._digests(cookie).keys() & self._expiry.keys():
                self._forget(digest)

    def session_user(self, cookie: str) -> User | None:
        found, now = self._digests(cookie).items(), time.time()
        return next((user for digest, user in found if self._expiry.get(digest, 0) > now), None)

    def form_key(self, request: Request) -> str:
        """Each form carries it, and another site cannot know it."""
        return _signed(self._token, f"form {request.cookies.get(COOKIE, '')}")

    def _digests(self, cookie: str) -> dict[str, User]:
        """What a session would be stored as, for each user."""
        return {
            _signed(self._token if user is ADMIN else digest, f"session {cookie}"): user
            for digest, user in self.users.by_digest.items()
        }

    def _forget(self, digest: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(sessions.delete().where(sessions.c.digest == digest))
        del self._expiry[digest]


def _signed(key: str, text: str) -> str:
    return hmac.digest(key.encode(errors="replace"), text.encode(errors="replace"), "sha256").hex()


class Gate:
    """The API takes only a token, so no other site can use a browser's session on it."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            scope["user"] = self._user(request := Request(scope))
            if scope["user"] is None and scope["path"] not in _OPEN_PATHS:
                refusal = _refusal(request)
        await (refusal or self._app)(scope, receive, send)

    def _user(self, request: Request) -> User | None:
        # A browser would repeat the basic scheme by itself, even for another site's form.
        is_bearer = request.headers.get("authorization", "")[:6].lower() == "bearer"
        if is_bearer and (user := self._keys.users.find(offered_token(request))):
            return user
        cookie = request.cookies.get(COOKIE)
        return self._keys.session_user(cookie) if cookie and is_page(request) else None


def is_page(request: Request) -> bool:
    return not request.scope["path"].startswith((API, "/openapi.json"))


def is_a_link(path: str) -> bool:
    """Whether a colleague may have sent it, so that logging in leads on to it."""
    return path.startswith("/studies/") or path == "/compare"


def _refusal(request: Request) -> Response:
    if is_page(request):
        path, query = request.scope["path"], request.scope["query_string"]
        kept = {"then": path * is_a_link(path), "query": query} if request.method == "GET" else {}
        asked = urlencode({key: each for key, each in kept.items() if each})
        return RedirectResponse(f"/login?{asked}".rstrip("?"), 303)
    message = "the token is missing, wrong or revoked. Send it as `Authorization: Bearer TOKEN`."
    return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
