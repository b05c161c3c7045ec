"""Jobs run one at a time in the calling process, which suits notebooks and debuggers."""

from collections.abc import Generator

from hpsearch.search.backends.base import Event
from hpsearch.search.job import Failure, Job, Objective, Progress, Result, reports


class InlineBackend:
    def __init__(self) -> None:
        self._running: dict[int, Generator[Progress | Result | Failure | None]] = {}

    def load(self, objective: Objective) -> None:
        self._objective = objective
        objective.warm_up()

    def size(self) -> int:
        return 1

    def has_room(self) -> bool:
        return not self._running

    def start(self, job: Job) -> None:
        self._running[job.number] = reports(self._objective, job)

    def go_on(self, number: int) -> None:
        """A job here advances only when events are asked for."""

    def stop(self, number: int) -> None:
        if running := self._running.pop(number, None):
            running.close()

    def events(self, timeout: float) -> list[Event]:
        events = []
        for number, running in list(self._running.items()):
            if (report := next(running)) is not None:
                events.append(Event(number, report))
            if isinstance(report, Result | Failure):
                self.stop(number)
        return events

    def close(self) -> None:
        for number in list(self._running):
            self.stop(number)
