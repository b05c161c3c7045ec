"""The part of the cluster backend that runs inside Dask's workers."""

import platform
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import get_client, get_worker

from hpsearch.search.backends.base import TICK
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.job import Failure, Job, Progress
from hpsearch.utils.errors import SearchError

_PACKAGES = ("hpsearch", "numpy", "scikit-learn", "numba", "distributed")
_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class RemoteTask:
    topic: str
    """Names the search, and the channel for its progress."""
    key: str
    job: bytes
    """Pickled, so that only a worker with the right versions opens it."""
    versions: dict[str, str]


@dataclass(frozen=True)
class Unprepared:
    """The answer of a worker that does not have the objective yet."""

    address: str


class _WorkerPool:
    """A search's objective on one Dask worker, with the processes that are loaded with it.

    It is a task's result, so Dask drops it when the coordinator goes, and the processes end.
    """

    def __init__(self, objective: bytes, local_options: dict[str, Any]) -> None:
        self._objective, self._local_options = objective, local_options
        self._idle: list[LocalBackend] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # Processes cannot move, so a copy elsewhere is empty.

    @contextmanager
    def backend(self) -> Iterator[LocalBackend]:
        try:
            backend = self._idle.pop()
        except IndexError:
            backend = LocalBackend(1, **self._local_options)
            weakref.finalize(self, backend.close)
            backend.load(self._objective)
        while not backend.has_room():
            backend.events(TICK)
        yield backend
        self._idle.append(backend)


_pools: weakref.WeakValueDictionary[str, _WorkerPool] = weakref.WeakValueDictionary()
_pools_lock = threading.Lock()


@cache
def versions() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python} | {name: version(name) for name in _PACKAGES}


def prepare(topic: str, objective: bytes, local_options: dict[str, Any]) -> _WorkerPool:
    with _pools_lock:
        return _pools.setdefault(topic, _WorkerPool(objective, local_options))


def run(task: RemoteTask, after: object = None) -> bytes:
    """Run one job, relay its progress, and return all its reports. Dask awaits `after` first."""
    address = get_worker().address
    for name, installed in versions().items():
        if installed != (wanted := task.versions.get(name)):
            raise SearchError(
                f"version mismatch: the worker at {address} has {name} {installed}, "
                f"and this machine has {wanted}. Install the same on both."
            )
    if (pool := _pools.get(task.topic)) is None:
        return cloudpickle.dumps(Unprepared(address))
    with pool.backend() as backend:
        return cloudpickle.dumps(_follow(backend, task))


def _follow(backend: LocalBackend, task: RemoteTask) -> list[Any]:
    worker = get_worker()
    job: Job = cloudpickle.loads(task.job)
    backend.start(job)
    reports: list[Any] = []
    check_at = time.monotonic() + _QUIET_SECONDS
    while not reports or isinstance(reports[-1], Progress):
        for event in backend.events(TICK):
            reports.append(report := event.report)
            if isinstance(report, Progress):
                backend.go_on(job.number)
                news = task.key, int(report.step), float(report.value), report.recorded
                worker.log_event(task.topic, news)
                # Asking loads the scheduler, so it is done soon only when pruning is possible.
                check_at = min(check_at, time.monotonic() + TICK)
        if time.monotonic() >= check_at:
            check_at = time.monotonic() + _QUIET_SECONDS
            if not _is_wanted(task.key, worker.address):
                backend.stop(job.number)
                # Nobody should be waiting for this, but whoever is must not wait for ever.
                reports.append(Failure("the cluster worker lost touch with the scheduler"))
                break
    while not backend.has_room():
        backend.events(TICK)
    return reports


def _is_wanted(key: str, address: str) -> bool:
    try:
        # The answer is under the address with its host name resolved.
        return any(key in keys for keys in get_client().processing([address]).values())
    except (OSError, KeyError):
        return False
