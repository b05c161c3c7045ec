"""The share of time that many workers are busy under one coordinator, on a simulated clock.

python -m benchmarks busy_workers [WORKERS ...]

The coordinator, the default sampler and the writer to SQLite are the real ones. The clock is their
CPU time, added up as if they had one core, plus the time in which they would have been idle.
"""

import heapq
import math
import random
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.bookkeeping import FIVE_PARAMETERS, REPORTS, curve
from hpsearch.search.backends.base import Event
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Job, Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import StudyKey, open_store
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import PrunerSpec, SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State

SECONDS = (45, 75)
ROUNDS = 4
"""The trials for each worker."""
PATIENCE = 1.0
"""The most that a worker waits for the answer to a report. It is not busy meanwhile."""
WRITERS_NAP = 0.1


class SimulatedWorkers:
    def __init__(self, workers: int) -> None:
        self.workers, self.free, self.skipped = workers, workers, -time.process_time()
        self.steps: list[tuple[float, float]] = []
        """When each began and ended."""
        self.last_start = self._written = 0.0
        self._due: list[tuple[float, int, Progress | Result]] = []
        self._jobs: dict[int, SimpleNamespace] = {}

    def now(self) -> float:
        return time.process_time() + self.skipped

    def size(self) -> int:
        return self.workers

    def has_room(self) -> bool:
        return self.free > 0

    def start(self, job: Job) -> None:
        self.free, self.last_start = self.free - 1, self.now()
        pace = random.Random(job.seed).uniform(*SECONDS) / REPORTS
        scores = curve(job.params["dropout"], job.seed)
        self._jobs[job.number] = SimpleNamespace(pace=pace, scores=scores, reported=math.inf)
        self.go_on(job.number)

    def go_on(self, number: int) -> None:
        job = self._jobs[number]
        began = min(self.now(), job.reported + PATIENCE)
        if step := next(job.scores, None):
            job.reported, job.value = began + job.pace, step[1]
            self.steps.append((began, job.reported))
            heapq.heappush(self._due, (job.reported, number, Progress(*step)))
        else:
            heapq.heappush(self._due, (began, number, Result(job.value)))

    def stop(self, number: int) -> None:
        """Only at the last report can a trial be pruned, so that each takes its minute."""
        self.free += 1

    def events(self, timeout: float) -> list[Event]:
        if self.now() > self._written + WRITERS_NAP:
            self._let_the_writer_work()
        if self._due:
            self.skipped += max(self._due[0][0] - self.now(), 0)
        events, now = [], self.now()
        while self._due and self._due[0][0] <= now:
            _, number, report = heapq.heappop(self._due)
            self.free += isinstance(report, Result)
            events.append(Event(number, report))
        return events

    def _let_the_writer_work(self) -> None:
        """Or it would sleep through the skipped time, and write less often than it really does."""
        writer, self._written = self.coordinator._writer, self.now()
        while True:
            with writer._changed:
                pending = writer._pending.values()
                if not any(t.state != State.RUNNING or at <= self._written for t, at in pending):
                    break
                writer._changed.notify()
            time.sleep(2e-4)
        while writer._being_written:
            time.sleep(1e-3)


def measure(workers: int, trials: int) -> tuple[float, float]:
    """The busy share from the search's start to that of its last trial, and CPU seconds a trial."""
    space, objectives = Space(FIVE_PARAMETERS, {}), Objectives.to("minimize")
    search = SearchSpec(trials=trials, pruner=PrunerSpec(warmup=REPORTS))
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(Database(Path(folder, "study.db")), StudyKey("s", objectives, {}), space) as db,
    ):
        backend, began = SimulatedWorkers(workers), time.process_time()
        with (
            patch("hpsearch.utils.clock.now", backend.now),
            patch("hpsearch.search.storage.writer.time", SimpleNamespace(monotonic=backend.now)),
        ):
            plan = SearchPlan(space, search, objectives, 0, REPORTS)
            backend.coordinator = Coordinator(plan, backend, db)
            backend.coordinator.run()
        assert sum(trial.is_finished for trial in db.trials) == trials
    end = backend.last_start
    busy = sum(min(ended, end) - start for start, ended in backend.steps if start < end)
    return busy / (workers * end), (time.process_time() - began) / trials


if __name__ == "__main__":
    print(f"{ROUNDS} trials a worker, of {SECONDS[0]} to {SECONDS[1]} s with {REPORTS} reports")
    for count in map(int, sys.argv[1:] or (8, 64, 512)):
        share, cost = measure(count, ROUNDS * count)
        print(f"  {count} workers: {share:.1%} busy, {cost * 1000:.0f} ms of CPU a trial")
