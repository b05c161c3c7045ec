"""How far a search has come."""

import time
from collections import Counter
from collections.abc import Sequence

from hpsearch.report.text import duration
from hpsearch.spec.dimensions import show
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial


class Tally:
    def __init__(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        self._planned, self._timeout, self._objectives = planned, timeout, objectives
        self._counts = Counter(
            trial.state for trial in earlier if trial.is_finished and not trial.source
        )
        self.best = objectives.ranked(earlier)[:1]
        self.paused = {trial.number for trial in earlier if trial.is_paused}
        """The unfinished trials that have reached a rung."""
        self.done_before, self._began = self._counts.total(), time.monotonic()
        self._paused_before = len(self.paused)

    def add(self, trial: Trial) -> None:
        if trial.is_paused:
            self.paused.add(trial.number)
            return
        self.paused.discard(trial.number)
        self._counts[trial.state] += not trial.source
        self.best = self._objectives.ranked([*self.best, trial])[:1]

    @property
    def share_done(self) -> float:
        by_trials = (
            (self._counts.total() + len(self.paused)) / self._planned if self._planned else 0
        )
        by_time = (time.monotonic() - self._began) / self._timeout if self._timeout else 0
        return min(max(by_trials, by_time), 1)

    def __str__(self) -> str:
        done, elapsed = self._counts.total(), time.monotonic() - self._began
        parts = [
            f"{done}{f'/{self._planned}' if self._planned else ''} done",
            f"{self._counts[State.PRUNED]} pruned",
            *([f"{len(self.paused)} paused"] if self.paused else []),
            *([f"{self._counts[State.FAIL]} failed"] if self._counts[State.FAIL] else []),
            *(f"best {show(trial.value)}" for trial in self.best),
        ]
        left = [self._timeout - elapsed] if self._timeout else []
        begun, before = done + len(self.paused), self.done_before + self._paused_before
        if self._planned and begun > before:
            left.append((self._planned - begun) * elapsed / (begun - before))
        return ", ".join([*parts, f"{duration(max(min(left), 0))} left"] if left else parts)
