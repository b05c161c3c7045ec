"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()
_OPENING = threading.Lock()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel with one caller. Numba optimises all that a function calls again at each level."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class EntryPoint:
    """A function that Python calls. It is cached on disk with all that it calls, if it can be.

    Numba runs whatever it finds in its cache, and damaged machine code can crash the process.
    So the files' checksums are kept beside them, and files that differ are compiled afresh.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # Numba watches only the function's own file, but names the cache after the function.
        self._name = function.__qualname__ = f"{function.__name__}_{_FINGERPRINT}"
        self._function = function
        self._dispatcher: Any = None
        self._compilations = 0

    def __call__(self, *arguments: Any) -> Any:
        dispatcher = self.dispatcher
        try:
            return dispatcher(*arguments)
        except OSError:  # The code could not be saved, but it is in memory now.
            return dispatcher(*arguments)
        except Exception:  # Kernels raise nothing, so the files may have changed since the check.
            with _OPENING, suppress(OSError):
                self._discard_if_damaged(dispatcher.stats.cache_path)
            return dispatcher(*arguments)
        finally:
            if (count := len(dispatcher.stats.cache_misses)) > self._compilations:
                self._compilations = count
                self._record_checksums()

    @property
    def dispatcher(self) -> Any:
        if self._dispatcher is None:
            with _OPENING:
                self._dispatcher = self._dispatcher or self._open()
        return self._dispatcher

    def is_stamped(self) -> bool:
        """Whether `stamp` was called on this machine, and the files have been intact since."""
        folder = self.dispatcher.stats.cache_path
        return bool(folder) and self._stamp(folder).exists() and self._is_intact(folder)

    def stamp(self) -> None:
        folder = self.dispatcher.stats.cache_path
        if folder and self._is_intact(folder):
            with suppress(OSError):
                self._stamp(folder).touch()

    def _open(self) -> Any:
        with suppress(OSError, RuntimeError):  # Numba raises the latter if it can write nowhere.
            return self._cached()
        configured = numba.config.CACHE_DIR
        try:
            numba.config.CACHE_DIR = str(_private_temporary_folder())
            return self._cached()
        except (OSError, RuntimeError):
            return numba.njit(**_OPTIONS)(self._function)
        finally:
            numba.config.CACHE_DIR = configured

    def _cached(self) -> Any:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(self._function)
        self._discard_if_damaged(dispatcher.stats.cache_path)
        return dispatcher

    def _discard_if_damaged(self, folder: str | None) -> None:
        if folder and not self._is_intact(folder):
            for file in self._files(folder, ""):
                file.unlink(missing_ok=True)

    def _files(self, folder: str, ending: str) -> list[Path]:
        return sorted(Path(folder).glob(f"*{self._name}*{ending}"))

    def _checksums(self, folder: str) -> bytes:
        files = self._files(folder, ".nb[ic]")
        return b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)

    def _checksum_file(self, folder: str) -> Path:
        return Path(folder, f"{self._name}.checksums")

    def _is_intact(self, folder: str) -> bool:
        try:
            has_code = bool(self._files(folder, ".nbc"))
            return has_code and self._checksum_file(folder).read_bytes() == self._checksums(folder)
        except OSError:
            return False

    def _record_checksums(self) -> None:
        if folder := self.dispatcher.stats.cache_path:
            with suppress(OSError):
                self._checksum_file(folder).write_bytes(self._checksums(folder))

    def _stamp(self, folder: str) -> Path:
        machine = binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()
        versions = f"{numba.__version__} {sys.implementation.cache_tag} {machine}"
        name = hashlib.sha256(versions.encode()).hexdigest()[:16]
        return Path(folder, f"{self._name}.{name}.stamp")


def entry_point(function: Callable[..., Any]) -> EntryPoint:
    """Compile, on first use, a function that Python calls."""
    return EntryPoint(function)


def _private_temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"hpsearch-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    # The cache is code that we will run, so nobody else may have been able to write it.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(f"{folder} is not private")
    return folder


class _FirstCompilation(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify: Callable[[], None] | None = notify

    def on_start(self, _: event.Event) -> None:
        notify, self._notify = self._notify, None
        if notify:
            notify()

    def on_end(self, _: event.Event) -> None:
        pass


def compile_ahead(
    entries: Sequence[EntryPoint], call: Callable[[], object], notify: Callable[[], None]
) -> None:
    """Run `call`, which uses `entries`, unless stamps say that their code is on disk already.

    The stamps spare the caller the loading of code that only its workers will run.
    """
    if all(entry.is_stamped() for entry in entries):
        return
    with event.install_listener("numba:compile", _FirstCompilation(notify)):
        call()
    for entry in entries:
        entry.stamp()
