"""Running tasks against a deadline."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Protocol

from hpsearch.final.tasks import Role, Task, TaskRun, by_priority, is_worth_starting
from hpsearch.search.backends.base import TICK, Backend, Event
from hpsearch.search.job import Failure, Progress, Result
from hpsearch.utils import clock

_SHARE_TO_WORK = 0.97
"""The share of a shrinking task's time to work in. The rest is for its result to come back."""
_MUCH_MORE_TIME = 1.5


class TaskStore(Protocol):
    """Results that outlast the process, by their tasks' keys."""

    def has(self, key: str) -> bool: ...

    def get(self, key: str) -> Result | None: ...

    def put(self, key: str, result: Result) -> None: ...


class Executor:
    def __init__(self, backend: Backend, store: TaskStore) -> None:
        self._backend, self._store = backend, store
        self._unstored: dict[str, Result] = {}
        self.offered: list[TaskRun] = []
        self._numbers = count()
        self.dropped: list[Task] = []
        self.failed: dict[Task, Failure] = {}

    def offer(self, run: TaskRun) -> None:
        """Take a result from elsewhere, so that its task need not run."""
        self.offered.append(run)
        self._unstored[run.task.key] = run.result

    def has(self, task: Task) -> bool:
        return task.key in self._unstored or self._store.has(task.key)

    def run(
        self,
        tasks: Iterable[Task],
        deadline: float,
        is_enough: Callable[[list[TaskRun]], bool] = lambda runs: False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> list[TaskRun]:
        """The runs that ended well, in the tasks' order. The rest are `dropped` or `failed`.

        `meanwhile` is called once, as soon as the workers have something to do.
        """
        tasks = list(tasks)
        done = {task: found for task in tasks if (found := self._known(task, deadline))}
        waiting = by_priority(task for task in tasks if task not in done)
        if math.isinf(deadline):  # All will run, so the workers may as well end together.
            waiting.sort(key=lambda task: -task.seconds)
        running: dict[int, Task] = {}

        def runs() -> list[TaskRun]:
            return [TaskRun(task, done[task]) for task in tasks if task in done]

        def work_until(is_over: Callable[[], bool]) -> None:
            while clock.now() < deadline and not is_enough(runs()):
                self._start(waiting, running, deadline)
                if is_over():
                    return
                self._collect(self._backend.events(TICK), running, done)

        work_until(lambda: not waiting or 0 < self._backend.size() <= len(running))
        meanwhile()
        self._store_offers(deadline)
        work_until(lambda: not (waiting or running))
        late = clock.now() + TICK  # Results may have come meanwhile, even if it took too long.
        while running and clock.now() < late and (events := self._backend.events(0)):
            self._collect(events, running, done)
        for number in running:
            self._backend.stop(number)
        self.dropped += [*running.values(), *waiting]
        return runs()

    def _known(self, task: Task, deadline: float) -> Result | None:
        result = self._unstored.get(task.key) or self._store.get(task.key)
        if result is None or not result.is_partial:
            return result
        seconds = min(clock.until(deadline), task.job.seconds)
        return None if seconds > _MUCH_MORE_TIME * result.seconds else result

    def _store_offers(self, deadline: float) -> None:
        while self._unstored and clock.now() < deadline:
            self._store.put(*self._unstored.popitem())

    def _start(self, waiting: list[Task], running: dict[int, Task], deadline: float) -> None:
        while waiting and self._backend.has_room():
            task, left = waiting.pop(0), clock.until(deadline)
            if not is_worth_starting(task, left):
                self.dropped.append(task)
                continue
            seconds = min(task.job.seconds, _SHARE_TO_WORK * left if task.least < 1 else math.inf)
            number = task.job.number if task.role == Role.RERUN else next(self._numbers)
            running[number] = task
            self._backend.start(replace(task.job, number=number, seconds=seconds))

    def _collect(
        self, events: list[Event], running: dict[int, Task], done: dict[Task, Result]
    ) -> None:
        for event in events:
            if event.number not in running:
                continue
            if isinstance(event.report, Progress):
                self._backend.go_on(event.number)
            elif isinstance(event.report, Failure):
                self.failed[running.pop(event.number)] = event.report
            else:
                done[task := running.pop(event.number)] = event.report
                self._store.put(task.key, event.report)
