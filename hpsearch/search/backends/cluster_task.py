"""A job inside a Dask worker.

Dask cannot interrupt a running task, so a task only minds a local worker process, which it can
end. To stop a job is to cancel its future: the task sees that the scheduler has forgotten it,
which is also how it learns that the coordinator has died.
"""

import platform
import threading
import time
import weakref
from collections import defaultdict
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
from hpsearch.spec.resources import ResourcesSpec
from hpsearch.utils import machine
from hpsearch.utils.errors import SearchError

_PACKAGES = ("hpsearch", "numpy", "scikit-learn", "numba", "distributed")
_QUIET_SECONDS = 0.5
GPU, CPU = "GPU", "CPU"
"""The names of the worker resources."""


@dataclass(frozen=True)
class RemoteTask:
    """A job as `run` gets it inside a Dask worker."""

    topic: str
    """Names the search, and the channel for its progress."""
    key: str
    job: bytes
    """Pickled, so that only a worker with the right versions opens it."""
    versions: dict[str, str]
    asked: ResourcesSpec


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
        self._idle: dict[str | None, list[LocalBackend]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # Processes cannot move, so a copy elsewhere is empty.

    @contextmanager
    def backend(self, gpus: str | None) -> Iterator[LocalBackend]:
        with _pools_lock:
            # An idle worker of another search, or of another set, may have memory on these GPUs.
            for pool, own in [(each, key) for each in _pools.values() for key in each._idle]:
                if gpus and own and _overlap(own, gpus) and (pool, own) != (self, gpus):
                    for backend in pool._idle.pop(own):
                        backend.close()
            idle = self._idle.get(gpus)
            found = idle.pop() if idle else None
        backend = found or LocalBackend(1, gpus=[gpus] if gpus else [], **self._local_options)
        if not found:
            weakref.finalize(self, backend.close)
            backend.load(self._objective)
        try:
            while not backend.has_room():
                backend.events(TICK)
            yield backend
        except BaseException:
            backend.close()
            raise
        with _pools_lock:
            self._idle.setdefault(gpus, []).append(backend)


def _overlap(one: str, other: str) -> bool:
    return not set(one.split(",")).isdisjoint(other.split(","))


def gpu_share(asked: ResourcesSpec) -> float:
    """What a trial takes of each of its GPUs, rounded so that sums of shares are exact."""
    return 2**20 // asked.trials_a_gpu / 2**20


@contextmanager
def _own_gpus(asked: ResourcesSpec) -> Iterator[str | None]:
    """Dask counts a worker's GPUs, and does not say which of them a task has."""
    if not asked.gpus:
        yield None
        return
    worker, seen, share = get_worker(), _gpus(), gpu_share(asked)
    if (declared := worker.state.total_resources.get(GPU, 0)) != len(seen):
        raise SearchError(
            f"the worker at {worker.address} has the resource {GPU}={declared:g} and sees "
            f"{len(seen)} GPU(s), {machine.why_these_gpus()}. Start one worker for all of a "
            "machine's GPUs, or give each worker its own CUDA_VISIBLE_DEVICES."
        )

    def free() -> list[str] | None:
        own = sorted(seen, key=lambda gpu: _load[gpu])[: asked.gpus_seen]
        return own if _load[own[-1]] + share <= 1 else None

    with _load_changed:
        own = sorted(_load_changed.wait_for(free) or (), key=seen.index)
        for gpu in own:
            _load[gpu] += share
    try:
        yield ",".join(own)
    finally:
        with _load_changed:
            for gpu in own:
                _load[gpu] -= share
            _load_changed.notify_all()


_gpus = cache(machine.gpus)
_load: defaultdict[str, float] = defaultdict(float)
_load_changed = threading.Condition()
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
    with _own_gpus(task.asked) as gpus, pool.backend(gpus) as backend:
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
    if len(reports) > 1:  # It may have been stopped, even as it ended by itself.
        worker.log_event(task.topic, (task.key,))
    return reports


def _is_wanted(key: str, address: str) -> bool:
    try:
        # The answer is under the address with its host name resolved.
        return any(key in keys for keys in get_client().processing([address]).values())
    except (OSError, KeyError):
        return False
