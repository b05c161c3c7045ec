"""The time that a job may take."""

from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

from hpsearch.utils import clock

Step = TypeVar("Step")
Outcome = TypeVar("Outcome")


class Allowance:
    def __init__(self, seconds: float, scoring_steps: float) -> None:
        """`scoring_steps` is what follows the last step, as a number of steps."""
        self._steps_ahead = 1 + scoring_steps
        self._last = clock.now()
        self._deadline = self._last + seconds
        self.is_spent = False

    @property
    def left(self) -> float:
        return clock.until(self._deadline)

    def count_step(self) -> None:
        """It is spent once another step like the last would not fit."""
        before, self._last = self._last, clock.now()
        self.is_spent = self._steps_ahead * (self._last - before) > self.left

    def counting(self, steps: Generator[Step, None, Outcome]) -> Generator[Step, None, Outcome]:
        self._last = clock.now()
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as stop:
                    return stop.value
                self.count_step()
                yield step
