"""The user's own code: finding it by its name, and getting it into a worker."""

import importlib
import inspect
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE

_KEY = "function"


def import_beside(name: str, directory: Path, key: str) -> ModuleType:
    """Import a module, which may lie beside the study file."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    try:
        with _as_in_a_worker():
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        message = f"cannot import {name} ({type(error).__name__}: {error})."
        raise InputError(message, key) from None


@contextmanager
def _as_in_a_worker() -> Iterator[None]:
    """Hide this process's arguments and the service's token, and allow signal handlers."""
    arguments, handle, token = sys.argv, signal.signal, os.environ.pop(TOKEN_VARIABLE, None)

    def handle_if_possible(number: int, handler: Any) -> Any:
        # Under a time limit this is another thread, where Python refuses. Each worker sets its own.
        is_main = threading.current_thread() is threading.main_thread()
        return handle(number, handler) if is_main else signal.getsignal(number)

    sys.argv, signal.signal = arguments[:1], handle_if_possible  # type: ignore[assignment]
    try:
        with chdir("."):  # It may move, and the run folder's path may be relative.
            yield
    finally:
        sys.argv, signal.signal = arguments, handle
        if token is not None:
            os.environ[TOKEN_VARIABLE] = token


def send_whole_if_local(name: str, directory: Path) -> None:
    """Pickle a module beside the study by value, since a cluster's workers lack its file."""
    top = name.partition(".")[0]
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    if file.is_relative_to(directory / top) or file == directory / f"{top}.py":
        cloudpickle.register_pickle_by_value(sys.modules[top])


def packed(function: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        raise InputError(
            f"it cannot be sent to a worker, as it uses something that cannot be copied ({error}). "
            "Make that inside the function.",
            _KEY,
        ) from None


def unpacked(content: bytes) -> Callable[..., Any]:
    """The function, with the helpers that came with it put back in their module.

    A process pool that the function starts looks them up there by name.
    """
    function = pickle.loads(content)
    names = getattr(plain_function(function), "__globals__", {})
    if "__name__" in names:
        module = sys.modules.setdefault(names["__name__"], ModuleType(names["__name__"]))
        vars(module).update(
            {name: each for name, each in names.items() if name not in vars(module)}
        )
    return function


def plain_function(function: Any) -> Any:
    """What does the work in a partial, a decorated function or a callable object."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
