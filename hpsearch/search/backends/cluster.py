"""Jobs run on a Dask cluster.

Dask cannot interrupt a running task, so a task only minds a local worker process, which it can
end. To stop a job is to cancel its future: the task sees that the scheduler has forgotten it,
which is also how it learns that the coordinator has died.
"""

import io
import logging
import pickle
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker

from hpsearch.search.backends import remote
from hpsearch.search.backends.base import Event
from hpsearch.search.backends.shared import write_shared
from hpsearch.search.job import Failure, Job, Objective, Progress
from hpsearch.utils.errors import SearchError

_CONNECT_SECONDS = 10
_CENSUS_SECONDS = 1.0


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

    def start(self, job: Job) -> None:
        self._submit(job)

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
        if isinstance(reports, remote.Unprepared):
            self._submit(task.job, reports.address)
            return []
        return [Event(task.job.number, report) for report in reports if task.is_news(report)]

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=2)

    def _submit(self, job: Job, unprepared: str | None = None) -> None:
        """`unprepared` is the address of a worker that is to be sent the objective first.

        Were it an argument of every task, Dask would drop a worker's copy between two trials.
        """
        key = f"hpsearch-trial-{uuid.uuid4().hex}"
        task = remote.RemoteTask(self._topic, key, cloudpickle.dumps(job), remote.versions())
        with self._scheduler_needed():
            if unprepared is None:
                # A Dask worker dies of a task that it cannot unpickle, as when it lacks hpsearch.
                # Unpickled inside the task, this call gives an error instead.
                sealed = pickle.dumps(_CallOnLoad(remote.run, task))
                future = self._client.submit(pickle.loads, sealed, key=key)
            else:
                place = {"workers": [unprepared], "allow_other_workers": True}
                arguments = (self._topic, self._objective, self._local_options)
                pool = self._client.submit(remote.prepare, *arguments, pure=False, **place)
                self._pools[unprepared] = pool
                future = self._client.submit(remote.run, task, pool, key=key, **place)
        self._tasks[key] = _Submission(job, future)
        future.add_done_callback(lambda _: self._inbox.put((key, None)))

    def _receive(self, event: tuple[float, Any]) -> None:
        key, *progress = event[1]
        self._inbox.put((key, Progress(*progress)))

    def _result(self, future: Future) -> list[Any] | remote.Unprepared:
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
