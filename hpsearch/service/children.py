"""The server's child processes. Heavy work on users' data is done in them, so it fails alone."""

import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]

from hpsearch.search.backends.resources import ONE_THREAD, Resources
from hpsearch.spec.data import NO_PATHS_VARIABLE
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError, RefusedError
from hpsearch.utils.process_group import ProcessGroup, describe_exit

_TOOL_SECONDS, _LOOK_SECONDS = 600, 0.02
_AT_ONCE, _MOST_WAITING = 2, 8
_LEAST_MEMORY, _MOST_MEMORY, _MEMORY_A_BYTE = 2**30, 4 * 2**30, 20
_ELSEWHERE = "Do it on your own machine, with the `hpsearch` command."
_running = threading.Semaphore(_AT_ONCE)
_admitted = threading.Semaphore(_AT_ONCE + _MOST_WAITING)


def start_module(
    module: str,
    arguments: Sequence[object],
    resources: Resources,
    variables: dict[str, str] | None = None,
    **options: Any,
) -> ProcessGroup:
    """Start a child that cannot outlive the server, is not told the token, and opens no picture
    that a table names.
    """
    # With -P, a study's name in the working directory cannot pass for a module.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    environment = resources.environment() | {NO_PATHS_VARIABLE: "1"} | (variables or {})
    return ProcessGroup(command, env=environment, **options)


def run_module(module: str, arguments: Sequence[object], directory: Path) -> tuple[str, str]:
    """A module's standard output and error. If it fails, what it said is raised.

    The memory that it may take grows with the size of the files among its `arguments`.
    """
    files = (each for each in arguments if isinstance(each, Path) and each.is_file())
    size = sum(each.stat().st_size for each in files)
    memory = min(_LEAST_MEMORY + _MEMORY_A_BYTE * size, _MOST_MEMORY)
    pipes: dict[str, Any] = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "errors": "replace",
    }
    with _turn():
        group = start_module(module, arguments, ONE_THREAD, cwd=directory, **pipes)
        with group.process:
            try:
                output, said = _watched(group.process, memory)
            finally:
                status = group.end()
    if status:
        _, is_ours, message = said.rpartition("Error: ")
        raise InputError(message.strip() if is_ours else f"the process {describe_exit(status)}.")
    return output, said


@contextmanager
def _turn() -> Iterator[None]:
    """Each that waits holds one of the threads that the other routes need too."""
    if not _admitted.acquire(blocking=False):
        raise RefusedError(503, "the server is busy with other files. Try again in a minute.")
    try:
        with _running:
            yield
    finally:
        _admitted.release()


def _watched(process: "subprocess.Popen[str]", memory: int) -> tuple[str, str]:
    """A limit on its address space would count what libraries reserve and never use."""
    deadline = clock.now() + _TOOL_SECONDS
    with suppress(OSError):  # When memory runs out, Linux is to end it, and not the server.
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
    while clock.now() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_LOOK_SECONDS)
        with suppress(psutil.Error):
            if psutil.Process(process.pid).memory_info().rss > memory:
                said = f"that needs over {memory / 2**30:.1f} GB of the server's memory."
                raise RefusedError(413, f"{said} {_ELSEWHERE}")
    raise InputError(f"that took over {_TOOL_SECONDS} s. {_ELSEWHERE}")
