"""Requests to the service, repeated while it cannot be reached."""

import json
import os
import random
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any
from urllib.parse import quote

import httpx

from hpsearch.errors import InputError, SearchError

SERVER_VARIABLE, TOKEN_VARIABLE = "HPSEARCH_SERVER", "HPSEARCH_TOKEN"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_ANSWER_SECONDS = 120
_WORTH_A_RETRY = (500, 502, 503, 504, 507)


def study_path(name: str, *parts: object) -> str:
    return "/".join(["/studies", quote(name, safe=""), *(quote(str(each)) for each in parts)])


def pauses() -> Iterable[float]:
    """They double, and are jittered so that many clients do not return all at once."""
    pause = _FIRST_PAUSE
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)


class Connection:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        """`patience` is the seconds for which a request is tried again."""
        if not (url := url or os.environ.get(SERVER_VARIABLE)):
            raise InputError(f"name the service with --server URL, or in {SERVER_VARIABLE}.")
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(f"set {TOKEN_VARIABLE} to the service's token.")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/api/v1")
        self.patience = patience
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(_ANSWER_SECONDS, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is no address: {error}.") from None

    def get(self, path: str, **query: Any) -> Any:
        return self._parsed(self.send("GET", path, params=query))

    def post(self, path: str, body: Any = None) -> Any:
        return self._parsed(self.send("POST", path, body))

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        expected: Collection[int] = (),
        chunks: Callable[[], Iterable[bytes]] | None = None,
        length: int = 0,
        **options: Any,
    ) -> httpx.Response:
        """Raises for a status of failure, unless it is `expected`.

        The body is JSON, or else `chunks`. Their `length` lets the server refuse them at once.
        """
        deadline, waits = time.monotonic() + self.patience, iter(pauses())
        text = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json"} if text else {}
        headers |= {"Content-Length": str(length)} if chunks else {}
        while True:
            try:
                content = chunks() if chunks else text
                response = self._http.request(
                    method, path, content=content, headers=headers, **options
                )
                if response.is_success or response.status_code in expected:
                    return response
                if response.status_code not in _WORTH_A_RETRY:
                    raise InputError(self.problem(response))
                trouble = self.problem(response)
            except httpx.TransportError as error:
                trouble = (
                    f"cannot reach the service at {self.url}: {error or type(error).__name__}."
                )
            if time.monotonic() >= deadline:
                raise SearchError(trouble)
            time.sleep(next(waits))

    def problem(self, response: httpx.Response) -> str:
        if response.status_code == 401:
            return f"the service at {self.url} does not accept the token. Check {TOKEN_VARIABLE}."
        try:
            return str(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            return (
                f"{self.url} answers with status {response.status_code}, and not as hpsearch does."
            )

    def close(self) -> None:
        self._http.close()

    def _parsed(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise InputError(self.problem(response)) from None
