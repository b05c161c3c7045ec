"""A fork server that starts before the study file is read, on the guess that it tunes the network.

Workers take about as long to load as the command does, so any delay here delays the first trial.
"""

from collections.abc import Sequence
from contextlib import suppress

from hpsearch.search.backends.fork_server import ForkServer
from hpsearch.search.backends.resources import ONE_THREAD, Resources

PRELOAD = {
    "network": ["hpsearch.objectives.supervised.network.trainer:load_compiled_kernels"],
    "estimator": ["hpsearch.objectives.supervised.trainer"],
    "command": ["hpsearch.objectives.command.objective"],
    "function": ["hpsearch.objectives.function.objective"],
}
"""The modules for each `StudySpec.kind`."""

_started: list[ForkServer] = []


def begin() -> None:
    with suppress(OSError):  # It will come again, when there is a run to tell it to.
        _started.append(ForkServer(PRELOAD["network"], ONE_THREAD))


def cancel() -> None:
    while _started:
        _started.pop().close()


def fork_server(preload: Sequence[str], resources: Resources) -> ForkServer:
    """The fork server that has begun if the guess was right, and else a new one."""
    if _started and (_started[-1].preload, _started[-1].resources) == (list(preload), resources):
        return _started.pop()
    cancel()
    return ForkServer(preload, resources)
