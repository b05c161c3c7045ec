"""A task, and how tasks fit into a span of time."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum

from hpsearch.search.job import Job, Result
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.families import qualified
from hpsearch.spec.space import Params


class Role(StrEnum):
    PILOT = "pilot"
    """A quick fit on a sample. It times the data, and is the model if nothing else ends."""
    LINEAR = "linear"
    """The model if the network cannot be compiled in time."""
    TRIAL = "trial"
    """A good trial's own fold models, which are trained again if they are not at hand."""
    FINALIST = "finalist"
    """One of the best trials on a fresh seed."""
    RERUN = "rerun"
    """The same for a program or a function. It keeps its job's number, which names its folder."""
    UNTUNED = "untuned"
    VARIANT = "variant"
    """A network unlike the trials', for the blend."""
    REFIT = "refit"
    WITH_TEST = "with_test"
    """A refit that learns the test rows too. It is saved, and never scored on them."""
    STUDENT = "student"
    """One network that is distilled from the blend."""
    ABLATION = "ablation"
    """The winner's settings on one fold, without the suspected leaks."""
    PROBE = "probe"
    """Evidence for a finding."""


class Tier(IntEnum):
    VITAL = 0
    """A task without which there is no sound model."""
    FIRST = 1
    SECOND = 2
    LAST = 3
    SPARE = 4
    """A task that only uses up time that is left over."""


@dataclass(frozen=True, eq=False)
class Task:
    role: Role
    job: Job
    seconds: float
    """An estimate of its time."""
    priority: tuple[Tier, float] = (Tier.VITAL, 0)
    """A tier, and a rank within it. The lowest goes first."""
    trial: int | None = None
    """The trial whose settings it has."""
    least: float = 1.0
    """The share of `seconds` that makes it worth starting. Below 1, it shrinks to the time left."""
    source: "Task | None" = None
    """The task that a refit or a probe repeats."""

    @property
    def is_spare(self) -> bool:
        """Whether nobody need be told if it is dropped."""
        return self.priority[0] == Tier.SPARE

    @property
    def key(self) -> str:
        """A cache key, equal for tasks that give the same result."""
        job = replace(self.job, number=0, params={}, seconds=math.inf)
        # A trial that was the study's only one has its training scores too.
        job = replace(job, trace=False) if self.role == Role.TRIAL else job
        return f"{canonical(self.params)} {job}"

    @property
    def params(self) -> Params:
        """Its settings, as a trial would have them."""
        return qualified(self.job.family, self.job.params)


@dataclass(frozen=True, eq=False)
class TaskRun:
    """A task that has a result."""

    task: Task
    result: Result

    @property
    def job(self) -> Job:
        return self.task.job


Blend = Sequence[tuple[TaskRun, float]]
"""Runs and their weights."""


@dataclass(frozen=True)
class Timetable:
    tasks: list[tuple[Task, float]]
    """The tasks that fit, with the seconds that each gets."""
    dropped: list[Task]
    seconds: float


def by_priority(tasks: Iterable[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: task.priority)


def is_worth_starting(task: Task, seconds: float) -> bool:
    return seconds > 0 and task.least * task.seconds <= seconds


def timetable(tasks: Iterable[Task], workers: int, seconds: float) -> Timetable:
    """What the executor would do with `seconds`, if every estimate were right."""
    free_at, taken, dropped = [0.0] * max(workers, 1), [], []
    for task in by_priority(tasks):
        left = seconds - free_at[0]
        if task.seconds == 0 or is_worth_starting(task, left):
            taken.append((task, min(task.seconds, left)))
            heapq.heapreplace(free_at, free_at[0] + taken[-1][1])
        else:
            dropped.append(task)
    return Timetable(taken, dropped, max(free_at))
