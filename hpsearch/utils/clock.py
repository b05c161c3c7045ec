"""The one clock that every deadline is read from. A deadline is a value of `now`, or infinity."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def now() -> float:
    return time.monotonic()


def until(deadline: float) -> float:
    """The seconds that are left, below zero once it has passed."""
    return deadline - now()


def awaited(work: Callable[[], T], deadline: float) -> Future[T]:
    """Wait for work that cannot be stopped. At the deadline it is left running, and not `done`."""
    outcome: Future[T] = Future()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    if math.isinf(deadline):
        settle()
    else:
        threading.Thread(target=settle, daemon=True).start()
        wait([outcome], min(max(until(deadline), 0), threading.TIMEOUT_MAX / 2))
    return outcome
