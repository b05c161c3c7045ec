"""Stepping through a fit that only calls back, by running it in a thread that waits its turn."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread


class SteppedFit:
    """`fit` calls `after_round` after each round, and ends once that returns False."""

    def __init__(self, fit: Callable[[], object], done: int = 0) -> None:
        self.done = self.wanted = done
        self._orders: SimpleQueue[int] = SimpleQueue()
        self._pauses: SimpleQueue[Exception | None] = SimpleQueue()
        self._thread = Thread(target=self._run, args=[fit], daemon=True)
        self._is_over = False
        self._thread.start()

    def grow(self, rounds: int) -> None:
        if not self._is_over and rounds > self.done:
            self._orders.put(rounds)
            if error := self._pauses.get():
                raise error

    def after_round(self) -> bool:
        self.done += 1
        if self.done >= self.wanted > 0:
            self._pauses.put(None)
            self.wanted = self._orders.get()
        return self.wanted > 0

    def close(self) -> None:
        """End the fit, which keeps the rounds that it has."""
        self.wanted = 0
        self._orders.put(0)
        self._thread.join()

    def _run(self, fit: Callable[[], object]) -> None:
        failure = None
        try:
            self.wanted = self._orders.get()
            if self.wanted:
                fit()
        except Exception as error:  # It is raised again in the thread that waits.
            failure = error
        self._is_over = True
        self._pauses.put(failure)
