"""Requests to the service, repeated while it cannot be reached."""

import ipaddress
import os
import random
import ssl
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx

from hpsearch.spec import exact_json
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.process_group import TOKEN_VARIABLE

SERVER_VARIABLE = "HPSEARCH_SERVER"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_ANSWER_SECONDS = 120
_SECONDS_FOR_TLS = 5
"""A wrong scheme or certificate does not mend itself."""
_WORTH_A_RETRY = (500, 502, 503, 504, 507)


def study_path(name: str, *parts: object) -> str:
    return "/".join(["/studies", quote(name, safe=""), *(quote(str(each)) for each in parts)])


def pauses() -> Iterator[float]:
    """They double, and are jittered so that many clients do not return all at once."""
    pause = _FIRST_PAUSE
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _address(url: str) -> httpx.URL:
    """No message repeats it, as it may hold a secret. Only this machine is plain HTTP unasked."""
    if any(mark in url for mark in "@?#"):
        raise InputError(
            "the service's address may hold no user name, password or query. Remove that, and "
            f"put the token in {TOKEN_VARIABLE}."
        )
    with suppress(httpx.InvalidURL, ValueError):
        found = httpx.URL(url if "://" in url else f"https://{url}")
        if found.scheme in ("http", "https") and found.host:
            return httpx.URL(f"http://{url}") if "://" not in url and is_local(found) else found
    raise InputError("the service's address is not valid. Write it as https://HOST:PORT.")


def is_local(url: httpx.URL) -> bool:
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        return url.host == "localhost"
    return address.is_loopback or address.is_unspecified


class Connection:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        """`patience` is the seconds for which a request is tried again."""
        if not (url := url or os.environ.get(SERVER_VARIABLE)):
            raise InputError(f"name the service with --server URL, or in {SERVER_VARIABLE}.")
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not token:
            raise InputError(f"set {TOKEN_VARIABLE} to your token for the service.")
        if not (token.isascii() and token.isprintable()):
            raise InputError(
                f"{TOKEN_VARIABLE} has a character that no token has, such as a curly quote or a "
                "line break. Copy the token again."
            )
        address, self.patience = _address(url.strip()), patience
        self.url = str(address).rstrip("/").removesuffix("/api/v1")
        is_guessed = "://" not in url and address.scheme == "https"
        self._hint = " If it has no TLS, and the network is safe, write http://." * is_guessed
        # A proxy can read plain HTTP, and only tunnels TLS. A transport of our own takes no proxy.
        is_direct = address.scheme == "http" or is_local(address)
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(_ANSWER_SECONDS, connect=10),
            transport=httpx.HTTPTransport() if is_direct else None,
        )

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
        deadline, waits = time.monotonic() + self.patience, pauses()
        text = None if body is None else exact_json.dumps(body)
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
                said = f"{error or type(error).__name__}.{self._hint}"
                trouble = f"cannot reach the service at {self.url}: {said}"
                if isinstance(error.__context__ and error.__context__.__context__, ssl.SSLError):
                    deadline = min(deadline, time.monotonic() + _SECONDS_FOR_TLS)
            if time.monotonic() >= deadline:
                raise SearchError(trouble)
            time.sleep(next(waits))

    def problem(self, response: httpx.Response) -> str:
        if response.status_code == 401:
            return f"the service at {self.url} does not accept the token. Check {TOKEN_VARIABLE}."
        try:
            return str(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            status = response.status_code
            return f"{self.url} answers with status {status}, and not as hpsearch does."

    def close(self) -> None:
        self._http.close()

    def _parsed(self, response: httpx.Response) -> Any:
        try:
            return exact_json.loads(response.content)
        except ValueError:
            raise InputError(self.problem(response)) from None
