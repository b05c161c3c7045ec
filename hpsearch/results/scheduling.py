"""Fitting the jobs that follow a search into little time."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hpsearch.engines.base import Engine, run_all
from hpsearch.objectives.base import Failure, Job, Result

T = TypeVar("T")


def affordable(
    wanted: Iterable[T], cost: Callable[[T], float], seconds: float, engine: Engine
) -> list[T]:
    """In order, each that takes `seconds` at most and fits in the workers' time that is left."""
    spare, taken = seconds * max(engine.size(), 1), []
    for each in wanted:
        if cost(each) <= min(seconds, spare):
            spare -= cost(each)
            taken.append(each)
    return taken


def run_longest_first(
    engine: Engine, timed: Iterable[tuple[Job, float]]
) -> dict[int, Result | Failure]:
    """Run jobs, given with their expected seconds, so that the workers end together."""
    return run_all(engine, [job for job, _ in sorted(timed, key=lambda pair: -pair[1])])
