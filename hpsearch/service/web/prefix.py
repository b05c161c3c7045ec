"""The service under a path prefix, whether or not the proxy in front strips it."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hpsearch.utils.errors import InputError

OWN_PATHS = (
    "/api/v1",
    "/compare",
    "/health",
    "/login",
    "/logout",
    "/new",
    "/openapi.json",
    "/ping",
    "/static",
    "/studies",
)
"""Under one of these, a stripped path could not be told from a whole one."""


def checked_prefix(given: str) -> str:
    """The prefix with a slash before it and none after, or nothing."""
    prefix = f"/{given.strip().strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
        raise InputError("--root-path takes a plain path, such as /tuning.")
    if prefix and any(_is_under(prefix, own) or _is_under(own, prefix) for own in OWN_PATHS):
        raise InputError(f"the service uses {prefix} itself. Give another --root-path.")
    return prefix


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


class Prefixed:
    """The routes see paths without the prefix, and their redirects gain it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_prefixed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("location", "").startswith("/"):
                    headers["location"] = self._prefix + headers["location"]
            await send(message)

        if scope["type"] == "http" and _is_under(scope["path"], self._prefix):
            scope["path"] = scope["path"].removeprefix(self._prefix) or "/"
        await self._app(scope, receive, send_prefixed)
