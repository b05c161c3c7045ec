"""Where machine code is kept between processes, and how it is kept sound."""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding

_LONGEST_WAIT = 60.0
"""Seconds. A process that holds a lock for longer has been suspended."""


def _fingerprint() -> str:
    """Of all that the code depends on. Numba watches only the compiled function's own file."""
    machine = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    versions = numba.__version__, sys.implementation.cache_tag
    digest = hashlib.sha256(repr((machine, target, versions)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


class CachedCode:
    """The files of one function, in one precision.

    Numba runs whatever it finds in its cache, and damaged machine code can crash the process.
    So the files' checksums are kept beside them, and files that differ are compiled afresh.
    """

    def __init__(self, function: Callable[..., Any], precision: str) -> None:
        self._name = f"{function.__name__}_{precision}_{_FINGERPRINT}"
        self._function = FunctionType(function.__code__, function.__globals__)
        self._function.__qualname__ = self._name  # Numba names the files after it.
        self._root, self._folder = self._locate()

    def is_intact(self) -> bool:
        try:
            return bool(self._files(".nbc")) and self._file("sums").read_bytes() == self._sums()
        except OSError:
            return False

    def load(self, compiler: Callable[..., Any], wait: bool = True) -> Any:
        """`compiler(function, cache)`, from the files if they are intact.

        One process at a time compiles. Without `wait`, this is None if another is at it.
        """
        if self._folder is not None:
            # A full disk or a damaged file raises anything. A fault in the code comes again below.
            with suppress(Exception), _cache_root(self._root):
                if self.is_intact():
                    return compiler(self._function, cache=True)
                return self._compile_in_turn(compiler, wait)
        return compiler(self._function, cache=False)

    def _compile_in_turn(self, compiler: Callable[..., Any], wait: bool) -> Any:
        from filelock import FileLock, Timeout  # A warm start has no use for it.

        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self._file("lock"), timeout=_LONGEST_WAIT * wait))
            except Timeout:
                return compiler(self._function, cache=False) if wait else None
            if not self.is_intact():
                for file in (*self._files(".nb[ic]"), self._file("sums")):
                    _remove(file)
            code = compiler(self._function, cache=True)
            with suppress(OSError):
                self._file("sums").write_bytes(self._sums())
            return code

    def _locate(self) -> tuple[str, Path | None]:
        """Numba's own choice of a folder, or else a temporary one."""
        for choose in (lambda: numba.config.CACHE_DIR, _private_temporary_folder):
            # Numba raises the latter if it can write nowhere.
            with suppress(OSError, RuntimeError), _cache_root(root := str(choose())):
                return root, Path(numba.njit(cache=True)(self._function).stats.cache_path)
        return "", None

    def _files(self, ending: str) -> list[Path]:
        return sorted(self._folder.glob(f"*.{self._name}-*{ending}")) if self._folder else []

    def _file(self, ending: str) -> Path:
        assert self._folder is not None
        return self._folder / f"{self._name}.{ending}"

    def _sums(self) -> bytes:
        files = self._files(".nb[ic]")
        return b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)


def _remove(file: Path) -> None:
    file.rmdir() if file.is_dir() else file.unlink(missing_ok=True)


@contextmanager
def _cache_root(root: str) -> Iterator[None]:
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, root
    try:
        yield
    finally:
        numba.config.CACHE_DIR = configured


def _private_temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"hpsearch-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    # The cache is code that we will run, so nobody else may have been able to write it.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(f"{folder} is not private")
    return folder
