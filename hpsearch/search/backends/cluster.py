"""Jobs run on a Dask cluster, as the coordinator sees them."""

import io
import logging
import math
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
import dask.config
from distributed import Client, Future, KilledWorker, default_client

from hpsearch.search.backends.base import Event
from hpsearch.search.backends.cluster_task import (
    CPU,
    GPU,
    RemoteTask,
    Unprepared,
    gpu_share,
    prepare,
    run,
    versions,
)
from hpsearch.search.backends.local import SECONDS_TO_DIE
from hpsearch.search.backends.shared import write_shared
from hpsearch.search.job import Failure, Job, Objective, Progress
from hpsearch.spec.resources import ResourcesSpec
from hpsearch.spec.search import MAX_WORKERS
from hpsearch.utils.errors import InputError, SearchError

_CONNECT_SECONDS = 10
_CENSUS_SECONDS = 1.0
_WANTED = "hpsearch-wanted"


def _connect(address: str) -> Client:
    # Its tracebacks and warnings would only repeat our own messages.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    security = None  # Then it comes from Dask's configuration.
    with suppress(ValueError):  # A cluster that this process made has its keys only in memory.
        if (own := default_client()).scheduler and own.scheduler.address == address:
            security = own.security
    try:
        with warnings.catch_warnings(action="ignore"):
            return Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security
            )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        hint = (
            " For tls://, make a Client of the cluster first, or name the files of ca-file, "
            "client.cert and client.key under distributed.comm.tls in Dask's configuration."
        ) * address.startswith("tls://")
        cause = str(error).rstrip(".")
        raise SearchError(f"cannot reach the Dask scheduler at {address}: {cause}.{hint}") from None


class ClusterBackend:
    """`most` caps the jobs at a time, and each takes the resources that are `asked`."""

    def __init__(
        self, address: str, most: int | None, asked: ResourcesSpec | None, **local_options: Any
    ) -> None:
        self._address, self._most, self._local_options = address, most, local_options
        self._asked = asked = asked or ResourcesSpec()
        self._needs = {GPU: gpu_share(asked) * asked.gpus_seen} if asked.gpus else {}
        if asked.threads and asked.threads > 1:  # One is what any task has.
            self._needs[CPU] = asked.threads
        self._client = _connect(address)
        self._topic = f"hpsearch-{uuid.uuid4().hex}"
        self._inbox: queue.SimpleQueue[tuple[str, Progress | _Gone | None]] = queue.SimpleQueue()
        self._tasks: dict[str, _Submission] = {}
        self._pools: dict[str, Future] = {}
        self._stopping: dict[str, tuple[int, float]] = {}
        """By key, the number of a job in its grace, and the time by which it must have gone."""
        self._held: list[Job] = []
        self._could_run: Callable[[], int] = lambda: 0
        self._wanted: list[Future] = []
        self._slots, self._counted_at, self._has_fitted = 0, -math.inf, False
        self._client.subscribe_topic(self._topic, self._receive)
        try:
            self.size()
        except BaseException:
            self.close()
            raise

    def load(self, objective: Objective) -> None:
        write_shared(objective, content := io.BytesIO())
        # As a task's argument the data stays with the scheduler, so it survives every worker.
        with self._scheduler_needed(), warnings.catch_warnings(action="ignore"):
            self._objective = self._client.submit(
                bytes, content.getvalue(), key=f"hpsearch-objective-{uuid.uuid4().hex}"
            )

    def expect(self, jobs: Callable[[], int]) -> None:
        self._could_run, self._counted_at = jobs, -math.inf
        # An adaptive cluster grows by the work that waits, and would take these for brief tasks.
        long = {f"distributed.scheduler.default-task-durations.{_WANTED}": "1h"}
        with self._scheduler_needed():
            self._client.run_on_scheduler(dask.config.set, long)

    def size(self) -> int:
        if time.monotonic() - self._counted_at >= _CENSUS_SECONDS:
            with self._scheduler_needed():
                workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
                slots = [self._slots_of(worker) for worker in workers]
                self._slots, self._counted_at = sum(slots), time.monotonic()
                self._show_demand(sum(worker["nthreads"] for worker in workers))
            self._has_fitted |= bool(self._slots)
            if slots and not self._has_fitted:
                wanted = " ".join(f"{name}={math.ceil(n)}" for name, n in self._needs.items())
                raise InputError(
                    f"none of the cluster's {len(slots)} worker(s) has what a trial needs. Start "
                    f'them with --resources "{wanted}", or more.',
                    "resources",
                )
        return min(self._slots, self._most or self._slots)

    def has_room(self) -> bool:
        return self.size() > len(self._tasks) + len(self._stopping) + len(self._held)

    def _slots_of(self, worker: dict[str, Any]) -> int:
        has, asked = worker["resources"], self._asked
        limits = [worker["nthreads"]]
        limits += [asked.trials_on(int(has.get(GPU, 0)))] if GPU in self._needs else []
        limits += [int(has.get(CPU, 0) // self._needs[CPU])] if CPU in self._needs else []
        return min(limits)

    def _show_demand(self, threads: int) -> None:
        """Keep a task that no worker can run for each thread that the cluster lacks.

        The trials themselves cannot wait there: each is chosen by the results before it. The first
        worker comes for the objective's task, and tells how many trials a worker takes.
        """
        jobs = min(self._could_run(), self._most or MAX_WORKERS)
        count = max(jobs * threads // self._slots - threads, 0) if self._slots else 0
        if spare := self._wanted[count:]:
            self._client.cancel(spare)
            del self._wanted[count:]
        if keys := [f"{_WANTED}-{uuid.uuid4().hex}" for _ in range(count - len(self._wanted))]:
            self._wanted += self._client.map(str, keys, key=keys, resources={_WANTED: 1})

    def start(self, job: Job, unprepared: str | None = None) -> None:
        """`unprepared` is the address of a worker that is to be sent the objective first.

        Were it an argument of every task, Dask would drop a worker's copy between two trials.
        """
        if any(number == job.number for number, _ in self._stopping.values()):
            self._held.append(job)
            return
        key, needs = f"hpsearch-trial-{uuid.uuid4().hex}", self._needs or None
        task = RemoteTask(self._topic, key, cloudpickle.dumps(job), versions(), self._asked)
        with self._scheduler_needed():
            if unprepared is None:
                # A Dask worker dies of a task that it cannot unpickle, as when it lacks hpsearch.
                # Unpickled inside the task, this call gives an error instead.
                sealed = pickle.dumps(_CallOnLoad(run, task))
                future = self._client.submit(pickle.loads, sealed, key=key, resources=needs)
            else:
                place = {"workers": [unprepared], "allow_other_workers": True}
                arguments = (self._topic, self._objective, self._local_options)
                pool = self._client.submit(prepare, *arguments, pure=False, **place)
                self._pools[unprepared] = pool
                future = self._client.submit(run, task, pool, key=key, resources=needs, **place)
        self._tasks[key] = _Submission(job, future)
        future.add_done_callback(lambda _: self._inbox.put((key, None)))

    def go_on(self, number: int) -> None:
        """A round trip costs more than it would save, so jobs here never wait for an answer."""

    def stop(self, number: int) -> None:
        self._held = [job for job in self._held if job.number != number]
        grace = self._local_options["grace"]
        for key in [key for key, task in self._tasks.items() if task.job.number == number]:
            task = self._tasks.pop(key)
            if grace and task.last_step >= 0 and not (task.has_gone or task.future.done()):
                self._stopping[key] = number, time.monotonic() + grace + SECONDS_TO_DIE
            with self._scheduler_needed():
                task.future.cancel()

    def events(self, timeout: float) -> list[Event]:
        now, held, self._held = time.monotonic(), self._held, []
        self._stopping = {key: each for key, each in self._stopping.items() if each[1] > now}
        for job in held:
            self.start(job)
        if self._client.status != "running":
            raise self._lost()
        try:
            key, progress = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        if isinstance(progress, _Gone):
            self._stopping.pop(key, None)
            if task := self._tasks.get(key):
                task.has_gone = True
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
        self._inbox.put((key, Progress(*progress) if progress else _Gone()))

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


class _Gone:
    """The news that nothing of a job runs any more."""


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
    has_gone: bool = False

    def is_news(self, report: Any) -> bool:
        if not isinstance(report, Progress):
            return True
        is_later = report.step > self.last_step
        self.last_step = max(self.last_step, report.step)
        return is_later
