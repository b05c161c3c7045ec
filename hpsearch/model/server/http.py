"""What our servers share: the socket, the token, bounded bodies and the shape of an error."""

import base64
import binascii
import hmac
import ipaddress
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hpsearch.utils.errors import InputError

_SECONDS_TO_FINISH = 60
_KEEP_ALIVE_SECONDS = 75
"""Longer than a client or a load balancer keeps an idle connection, so that they close it first."""

ErrorAnswer = Callable[[Request, int, str], Response]
"""A function that makes the response to a request, from a status and a message."""


def listen(host: str, port: int) -> tuple[socket.socket, str, bool]:
    """The socket, its URL, and whether only this machine can reach it. Port 0 is any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        raise InputError(message) from None
    # Connections inherit it. Without it, each answer would wait 40 ms between header and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    return listener, url, ipaddress.ip_address(address).is_loopback


def run_until_stopped(app: FastAPI, listener: socket.socket) -> None:
    """SIGTERM or Ctrl-C closes the socket, and lets the requests in flight finish."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises it again as it returns.
        signal.signal(number, server.handle_exit)
    server.run([listener])


def is_token(given: str, token: str) -> bool:
    return hmac.compare_digest(*(each.encode(errors="backslashreplace") for each in (given, token)))


def offered_token(request: Request) -> str:
    """A bearer token, or the password of HTTP's basic scheme, which a browser can ask for."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(binascii.Error, ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


async def bounded_chunks(request: Request, most: int) -> AsyncIterator[bytes]:
    """A body that says it is too long is refused unread, and any other once it is."""
    refusal = HTTPException(413, f"the body may hold {most:,} bytes at most.")
    if int(request.headers.get("content-length") or 0) > most:
        raise refusal
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > most:
                raise refusal
            yield chunk
    except ClientDisconnect:
        raise HTTPException(400, "the client went away.") from None


async def bounded_body(request: Request, most: int) -> bytes:
    return b"".join([chunk async for chunk in bounded_chunks(request, most)])


def answer_errors(app: FastAPI, answer: ErrorAnswer) -> None:
    def told(request: Request, status: int, message: str) -> Response:
        return answer(request, status, message.encode(errors="backslashreplace").decode())

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        response = told(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> Response:
        message = ": ".join(filter(None, [error.key, str(error)]))
        return told(request, getattr(error, "status", 400), message)

    @app.exception_handler(RequestValidationError)
    async def bad_argument(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return told(request, 400, f"{first['loc'][-1]}: {first['msg']}.")

    @app.exception_handler(Exception)
    async def fault(request: Request, error: Exception) -> Response:
        message = f"the server failed ({type(error).__name__}). Its log says where."
        return told(request, 500, message)
