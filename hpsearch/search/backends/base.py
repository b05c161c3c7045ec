"""What the search needs from a place where jobs run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from hpsearch.search.job import Failure, Job, Objective, Progress, Result

TICK = 0.05


@dataclass(frozen=True)
class Event:
    number: int
    report: Progress | Result | Failure
    details: dict[str, Any] = field(default_factory=dict)
    """The backend's own, to be stored with the trial if this ends it."""


class Backend(Protocol):
    """A job gives progress events, then one outcome. After `stop` it gives none.

    A job that is resumed, or tried again after a crash, reports its steps again from the start.
    """

    def load(self, objective: Objective) -> None:
        """Hand over the objective, once, before any job."""

    def size(self) -> int:
        """How many jobs can run at a time."""

    def has_room(self) -> bool:
        """Whether a job could start now."""

    def start(self, job: Job) -> None: ...

    def go_on(self, number: int) -> None:
        """Answer a progress event: the job need not wait to be stopped."""

    def stop(self, number: int) -> None:
        """End a job, by force after its grace.

        Its slot, and a new job of the same number, wait until it has gone.
        """

    def events(self, timeout: float) -> list[Event]:
        """What has happened, waiting up to `timeout` seconds for something."""

    def close(self) -> None: ...


@runtime_checkable
class Growing(Protocol):
    """A backend that can ask for more workers."""

    def expect(self, jobs: Callable[[], int]) -> None:
        """`jobs` tells how many could run at the time, those that are running included."""
