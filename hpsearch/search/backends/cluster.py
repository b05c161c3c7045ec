"""Jobs run on a Dask cluster.

Dask cannot interrupt a running task, so a task only minds a local worker process, which it can
end. To stop a job is to cancel its future: the task sees that the scheduler has forgotten it,
which is also how it learns that the coordinator has died.
"""

import io
import logging
import pickle
import platform
import queue
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_client, get_worker

from hpsearch.search.backends.base import TICK, Event
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.backends.shared import write_shared
from hpsearch.search.job import Failure, Job, Objective, Progress
from hpsearch.utils.errors import SearchError

_PACKAGES = ("hpsearch", "numpy", "scikit-learn", "numba", "distributed")
_QUIET_SECONDS = 0.5
_CONNECT_SECONDS = 10
_CENSUS_SECONDS = 1.0


@dataclass(frozen=True)
class RemoteTask:
    """A job as `run` gets it inside a Dask worker."""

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


class ClusterBackend:
    def __init__(self, address: str, most: int | None, **local_options: Any) -> None:
        self._address, self._most, self._local_options = address, most, local_options
        # Its tracebacks and warnings would only repeat our own messages.
        for logger in ("distributed", "distributed.client"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SearchError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        self._topic = f"hpsearch-{uuid.uuid4().hex}"
        self._inbox: queue.SimpleQueue[tuple[str, Progress | None]] = queue.SimpleQueue()
        self._tasks: dict[str, _Submission] = {}
        self._pools: dict[str, Future] = {}
        self._threads, self._counted_at = 0, -_CENSUS_SECONDS
        self._client.subscribe_topic(self._topic, self._receive)

    def load(self, objective: Objective) -> None:
        write_shared(objective, content := io.BytesIO())
        # As a task's argument the data stays with the scheduler, so it survives every worker.
        with self._scheduler_needed(), warnings.catch_warnings(action="ignore"):
            self._objective = self._client.submit(
                bytes, content.getvalue(), key=f"hpsearch-objective-{uuid.uuid4().hex}"
            )

    def size(self) -> int:
        if time.monotonic() - self._counted_at >= _CENSUS_SECONDS:
            with self._scheduler_needed():
                self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return min(self._threads, self._most or self._threads)

    def has_room(self) -> bool:
        return len(self._tasks) < self.size()

    def start(self, job: Job, unprepared: str | None = None) -> None:
        """`unprepared` is the address of a worker that is to be sent the objective first.

        Were it an argument of every task, Dask would drop a worker's copy between two trials.
        """
        key = f"hpsearch-trial-{uuid.uuid4().hex}"
        task = RemoteTask(self._topic, key, cloudpickle.dumps(job), versions())
        with self._scheduler_needed():
            if unprepared is None:
                # A Dask worker dies of a task that it cannot unpickle, as when it lacks hpsearch.
                # Unpickled inside the task, this call gives an error instead.
                sealed = pickle.dumps(_CallOnLoad(run, task))
                future = self._client.submit(pickle.loads, sealed, key=key)
            else:
                place = {"workers": [unprepared], "allow_other_workers": True}
                arguments = (self._topic, self._objective, self._local_options)
                pool = self._client.submit(prepare, *arguments, pure=False, **place)
                self._pools[unprepared] = pool
                future = self._client.submit(run, task, pool, key=key, **place)
        self._tasks[key] = _Submission(job, future)
        future.add_done_callback(lambda _: self._inbox.put((key, None)))

    def go_on(self, number: int) -> None:
        """A round trip costs more than it would save, so jobs here never wait for an answer."""

    def stop(self, number: int) -> None:
        for key in [key for key, task in self._tasks.items() if task.job.number == number]:
            with self._scheduler_needed():
                self._tasks.pop(key).future.cancel()

    def events(self, timeout: float) -> list[Event]:
        if self._client.status != "running":
            raise self._lost()
        try:
            key, progress = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        if key not in self._tasks:
            return []
        task = self._tasks[key]
        # The result holds every report, since the last ones may arrive after it.
        reports = [progress] if progress else self._result(self._tasks.pop(key).future)
        if isinstance(reports, Unprepared):
            self.start(task.job, reports.address)
            return []
        return [Event(task.job.number, report) for report in reports if task.is_news(report)]

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=2)

    def _receive(self, event: tuple[float, Any]) -> None:
        key, *progress = event[1]
        self._inbox.put((key, Progress(*progress)))

    def _result(self, future: Future) -> list[Any] | Unprepared:
        try:
            return cloudpickle.loads(future.result())
        except KilledWorker:
            return [Failure("every cluster worker that took the trial died")]
        except SearchError:
            raise
        except Exception as error:
            if future.cancelled() or self._client.status != "running":
                raise self._lost() from None
            raise SearchError(
                f"the cluster cannot run trials ({type(error).__name__}: {error}). "
                "Install this version of hpsearch on the scheduler and on every worker."
            ) from None

    @contextmanager
    def _scheduler_needed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise self._lost() from None
            raise

    def _lost(self) -> SearchError:
        return SearchError(
            f"lost the Dask scheduler at {self._address}. Finished trials are kept: "
            "start it again, then run the same command."
        )


@dataclass
class _CallOnLoad:
    function: Callable[[Any], Any]
    argument: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, (self.argument,)


@dataclass
class _Submission:
    job: Job
    future: Future
    last_step: int = -1

    def is_news(self, report: Any) -> bool:
        if not isinstance(report, Progress):
            return True
        is_later = report.step > self.last_step
        self.last_step = max(self.last_step, report.step)
        return is_later
