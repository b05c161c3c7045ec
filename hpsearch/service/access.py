"""Who may do what. A request without the token is turned away before its body is read."""

import hashlib
import hmac
import secrets
import time
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from hpsearch.serving.http import is_token, offered_token

API, COOKIE = "/api/v1", "hpsearch_session"
SESSION_SECONDS = 30 * 24 * 3600
_OPEN_PATHS = ("/login", "/ping", "/health", f"{API}/health")


class Keys:
    """A session is signed with the token, so it outlasts a restart, and ends with a new token."""

    def __init__(self, token: str) -> None:
        self._token = token

    def accepts(self, token: str) -> bool:
        return is_token(token, self._token)

    def new_session(self) -> str:
        stem = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{stem}.{self._signed('session', stem)}"

    def is_session(self, cookie: str) -> bool:
        stem, _, signature = cookie.rpartition(".")
        is_ours = is_token(signature, self._signed("session", stem))
        return is_ours and int(stem.partition(".")[0]) > time.time()

    def form_key(self, request: Request) -> str:
        """Each form carries it, and another site cannot know it."""
        return self._signed("form", request.cookies.get(COOKIE, ""))

    def _signed(self, purpose: str, text: str) -> str:
        key, message = (
            each.encode(errors="replace") for each in (self._token, f"{purpose} {text}")
        )
        return hmac.new(key, message, hashlib.sha256).hexdigest()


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
        if path in _OPEN_PATHS or (
            scheme == "bearer" and self._keys.accepts(offered_token(request))
        ):
            return None
        is_page = not path.startswith((API, "/openapi.json"))
        if is_page and self._keys.is_session(request.cookies.get(COOKIE, "")):
            return None
        if is_page:
            is_a_link = request.method == "GET" and path.startswith("/studies/")
            return RedirectResponse("/login" + f"?{urlencode({'then': path})}" * is_a_link, 303)
        message = "the token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
        return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
