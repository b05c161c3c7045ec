"""The user's own code: finding it by its name, and getting it into a worker."""

import hashlib
import importlib
import inspect
import io
import os
import pickle
import pkgutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE

_KEY = "function"
_CACHED = type(lru_cache(len))
Variables = dict[tuple[str, str, str], Any]
"""Values by their module, the class that holds them if one does, and their name."""
_added: set[str] = set()
"""The studies' folders that this process has put on the module path."""


def import_beside(name: str, directory: Path, key: str) -> ModuleType:
    """Import a module, which may lie beside the study file."""
    _put_on_the_path(directory)
    try:
        with _as_in_a_worker():
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        message = f"cannot import {name} ({type(error).__name__}: {error})."
        raise InputError(message, key) from None


def _put_on_the_path(directory: Path) -> None:
    """Two studies of one notebook may each have a train.py, and each must get its own."""
    if str(directory) not in sys.path:
        _added.add(str(directory))
        sys.path.append(str(directory))
    others = _added.intersection(sys.path) - {str(directory)}
    sys.path.sort(key=others.__contains__)
    own = {each.name for each in pkgutil.iter_modules([str(directory)])} if others else set()
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        file = Path(getattr(module, "__file__", None) or "") if top in own else None
        if file and any(_lies_in(Path(each), top, file) for each in others):
            del sys.modules[name]


def _lies_in(directory: Path, top: str, file: Path) -> bool:
    """Whether the file is of a module or package that the directory holds under the name `top`."""
    return file.is_relative_to(directory / top) or file == directory / f"{top}.py"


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
    if _lies_in(directory, top, file):
        cloudpickle.register_pickle_by_value(sys.modules[top])


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A function under `lru_cache` is pickled by its name, even where no worker can find it."""
        if type(value) is _CACHED:
            copied = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
            if value.__module__.partition(".")[0] in copied or "<" in value.__qualname__:
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _pickled(value: Any) -> bytes:
    _Pickler(content := io.BytesIO()).dump(value)
    return content.getvalue()


def _digest(value: Any) -> bytes | None:
    with suppress(Exception):  # As a lock or a connection, of which a worker makes its own.
        return hashlib.sha256(_pickled(value)).digest()
    return None


def packed(function: Callable[..., Any], variables: Variables) -> bytes:
    """The function, with the variables of the user's modules as they are in this process."""
    sent = {key: (each, digest) for key, each in variables.items() if (digest := _digest(each))}
    try:
        return _pickled((function, sent))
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
    function, variables = pickle.loads(content)
    for (home, owner, name), (value, digest) in variables.items():
        with suppress(ImportError):  # On a cluster, the module came by value.
            holder = importlib.import_module(home)
            holder = getattr(holder, owner, holder)
            # An equal value stays, as other objects of the module may refer to it.
            if name not in vars(holder) or _digest(vars(holder)[name]) != digest:
                setattr(holder, name, value)
    names = getattr(plain_function(function), "__globals__", {})
    if "__name__" in names:
        module = sys.modules.setdefault(names["__name__"], ModuleType(names["__name__"]))
        for name, each in names.items():
            vars(module).setdefault(name, each)
    return function


def plain_function(function: Any) -> Any:
    """What does the work in a partial, a decorated function or a callable object."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__
