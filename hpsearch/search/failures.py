"""Telling a broken study from a few bad settings."""

import re
from collections.abc import Collection, Iterable

from hpsearch.search.storage.records import STOPPED
from hpsearch.spec.trial import State, Trial

_FAILURES_AT_FIRST = 5
_FAILURES_LATER = 12
_NUMBER = re.compile(r"-?\d[\d.e+-]*")


class FailureWatch:
    """A watch for a run of failures with one cause.

    Trials are taken in the order of their numbers. Failures tend to end first, so in the order
    of ending a few bad settings among many workers would look like a run.

    Each run that was given up makes the next one longer. So bad settings that only look like a
    broken study are got past, and can be tried again at the end without stopping the search.
    """

    def __init__(self, earlier: Iterable[Trial], abandoned: Collection[int]) -> None:
        self._abandoned, self._given_up = abandoned, 0
        self._ahead: dict[int, Trial] = {}
        self._next = 0
        self._has_score = False
        self.run: list[Trial] = []
        self.is_broken = False
        for trial in earlier:
            self.add(trial)
            self.is_broken = False  # The cause may have been mended since.

    def add(self, trial: Trial) -> None:
        self._ahead[trial.number] = trial
        while self._next in self._ahead and not self.is_broken:
            self._take(self._ahead.pop(self._next))
            self._next += 1

    def victims(self) -> list[int]:
        """The trials of the run, and later ones that failed in the same way."""
        later = (trial for trial in self._ahead.values() if self._continues(trial))
        return [trial.number for trial in (*self.run, *later)]

    def _take(self, trial: Trial) -> None:
        if trial.set_aside or trial.diverged or trial.reason == STOPPED:
            return
        if trial.number in self._abandoned:
            self._given_up += 1
            return
        if trial.state != State.FAIL:
            self.run, self._has_score = [], True
            return
        self.run = [*self.run, trial] if self._continues(trial) else [trial]
        limit = _FAILURES_LATER if self._has_score else _FAILURES_AT_FIRST
        self.is_broken = len(self.run) >= limit + self._given_up

    def _continues(self, trial: Trial) -> bool:
        return bool(self.run) and _cause(trial) == _cause(self.run[-1])


def _cause(trial: Trial) -> str:
    """Messages often quote the trial's settings, so numbers in them do not count."""
    return _NUMBER.sub("", trial.reason.partition("\n")[0])
