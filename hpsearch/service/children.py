"""The server's child processes. Heavy work on users' data is done in them, so it fails alone."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpsearch.engines.fork_server import THREAD_LIMITS
from hpsearch.errors import InputError
from hpsearch.process_group import ProcessGroup, describe_exit
from hpsearch.serving.http import TOKEN_VARIABLE

_TOOL_SECONDS = 600


def start_module(
    module: str, arguments: Sequence[object], cores: int, **options: Any
) -> ProcessGroup:
    """It cannot outlive the server, and is not told the token."""
    environment = {name: each for name, each in os.environ.items() if name != TOKEN_VARIABLE}
    environment |= dict.fromkeys(THREAD_LIMITS, str(cores))
    # With -P, a study's name in the working directory cannot pass for a module.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return ProcessGroup(command, env=environment, **options)


def run_module(module: str, arguments: Sequence[object], directory: Path) -> tuple[str, str]:
    """Its standard output and error. If it fails, what it said is raised."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
    group = start_module(module, arguments, 1, cwd=directory, **pipes)
    try:
        output, said = group.process.communicate(timeout=_TOOL_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"that took over {_TOOL_SECONDS} s. Pull the run, and do it there."
        ) from None
    finally:
        status = group.end()
    if status:
        _, is_ours, message = said.rpartition("Error: ")
        raise InputError(message.strip() if is_ours else f"the process {describe_exit(status)}.")
    return output, said
