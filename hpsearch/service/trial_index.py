"""A study's trials, ranked, counted and in columns. Keeping it up costs only what has changed."""

import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hpsearch.spec.dimensions import is_number, show
from hpsearch.spec.objectives import Objectives, Values
from hpsearch.spec.trial import TRACEBACK, State, Trial, cause_of, without_numbers

MISSING: Any = object()
BREAKS, FAILED, RUNNING, PAUSED = "breaks a constraint", "failed", "running", "paused"
_WORDS = {State.FAIL: FAILED}
OWN_AND_OVER = ("complete", BREAKS, "pruned", FAILED)
"""The standings that count against a study's `trials`."""
_KEPT_COLUMNS, _LARGEST = 64, 1e308
_EXITED = "the program exited"


def standing(trial: Trial, objectives: Objectives) -> str:
    """A trial's state, as a page words it."""
    if trial.set_aside:
        return "set aside"
    if trial.source and trial.is_finished:
        return "from history"
    if trial.state == State.COMPLETE and not objectives.allows(trial):
        return BREAKS
    return _WORDS.get(trial.state, trial.shown_state.lower())


def why_failed(trial: Trial) -> str:
    """The cause in one line. A program's exit status says little, so its exception follows."""
    cause, (_, is_traced, rest) = cause_of(trial.reason), trial.reason.rpartition(TRACEBACK)
    raised = cause_of(is_traced + rest) if is_traced and cause.startswith(_EXITED) else TRACEBACK
    return cause if raised == TRACEBACK else f"{cause}: {raised}"


def latest_values(trial: Trial, objectives: Objectives) -> Values:
    """A trial's values. Until it ends, its last report stands for its score."""
    so_far = {objectives.metrics[0]: trial.curve[-1][1]} if trial.curve else {}
    return objectives.values(trial) | ({} if trial.is_finished else so_far)


class Column:
    """One value of each trial: a number, a text, or MISSING."""

    def __init__(self, read: Callable[[Trial], Any]) -> None:
        self._read, self._numbers, self._codes = read, array("d"), array("q")
        self._texts: dict[str, int] = {}

    def put(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            number, code = math.nan, -1
            if is_number(value := self._read(trial)):
                number = max(min(value, _LARGEST), -_LARGEST)
            elif value is not MISSING:
                code = self._texts.setdefault(show(value), len(self._texts))
            if trial.number == len(self._numbers):
                self._numbers.append(number)
                self._codes.append(code)
            else:
                self._numbers[trial.number], self._codes[trial.number] = number, code

    @property
    def numbers(self) -> np.ndarray:
        """NaN where there is none."""
        return np.array(self._numbers)

    def has_text(self, is_wanted: Callable[[str], bool]) -> np.ndarray:
        return np.array([*map(is_wanted, self._texts), False])[np.array(self._codes)]

    def sort_keys(self) -> np.ndarray:
        """Texts follow the numbers, by the alphabet."""
        numbers = self.numbers
        if not self._texts:
            return numbers
        levels = np.unique(numbers[~np.isnan(numbers)])
        places = {text: len(levels) + place for place, text in enumerate(sorted(self._texts))}
        of_texts = np.array([*map(places.get, self._texts), math.nan])[np.array(self._codes)]
        return np.where(np.isnan(numbers), of_texts, levels.searchsorted(numbers))


class TrialIndex:
    """For one thread at a time."""

    def __init__(self, objectives: Objectives) -> None:
        self.objectives = objectives
        self.trials: list[Trial] = []
        self.counts = Counter[str]()
        """By `standing`."""
        self.unfinished: set[int] = set()
        self.failures: dict[str, list[int]] = {}
        """The failed trials, by their cause. Messages that differ only in numbers are one."""
        self._wordings: dict[tuple[str, str], str] = {}
        self.front: list[Trial] = []
        self.nearest: Trial | None = None
        self.settings: dict[str, None] = {}
        self.recorded: dict[str, None] = {}
        """Every name that a trial has, in the order in which they appeared."""
        self._ranked = array("q")
        self._columns: dict[str, Column] = {}

    def follow(self, trials: list[Trial]) -> bool:
        """Take on the trials as they now stand. False if a finished one has changed or gone."""
        if len(trials) < len(self.trials):
            return False
        earlier = trials[: len(self.trials)]
        moved = [trials[n] for n in sorted(self.unfinished) if trials[n] is not self.trials[n]]
        for trial in moved:
            earlier[trial.number] = self.trials[trial.number]
        if earlier != self.trials:  # This is quick, as they are mostly the same objects.
            return False
        self.counts -= Counter(standing(earlier[each.number], self.objectives) for each in moved)
        news, self.trials = [*moved, *trials[len(earlier) :]], trials
        self._count(news)
        self._rank(news)
        for column in self._columns.values():
            column.put(news)
        return True

    @property
    def ranked(self) -> np.ndarray:
        """The numbers of `Objectives.ranked`."""
        return np.array(self._ranked)

    def column(self, name: str, read: Callable[[Trial], Any]) -> Column:
        if (column := self._columns.pop(name, None)) is None:
            (column := Column(read)).put(self.trials)
        if len(self._columns) >= _KEPT_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return self._columns.setdefault(name, column)

    def records(self) -> np.ndarray:
        """The numbers of the trials that were the best when they came."""
        ranked = self.ranked
        return ranked[ranked == np.minimum.accumulate(ranked)]

    def pick(self, *numbers: Iterable[int]) -> list[Trial]:
        return [self.trials[each] for each in sorted({n for some in numbers for n in some})]

    def _count(self, news: Sequence[Trial]) -> None:
        for trial in news:
            self.counts[word := standing(trial, self.objectives)] += 1
            (self.unfinished.discard if trial.is_finished else self.unfinished.add)(trial.number)
            if word == FAILED:
                head, _, message = (cause := why_failed(trial)).partition(": ")
                cause = self._wordings.setdefault((head, without_numbers(message)), cause)
                self.failures.setdefault(cause, []).append(trial.number)
            self.settings |= dict.fromkeys(trial.params)
            self.recorded |= dict.fromkeys(trial.recorded)

    def _rank(self, news: Sequence[Trial]) -> None:
        objectives, place = self.objectives, 0

        def key(number: int) -> Any:
            return objectives.rank_key(self.trials[number])

        for trial in (ranked := objectives.ranked(news)):
            place = bisect_left(self._ranked, objectives.rank_key(trial), place, key=key)
            self._ranked.insert(place, trial.number)
            place += 1
        if ranked and objectives.has_several_metrics:
            self.front = objectives.front([*self.front, *ranked])
        if not self._ranked:
            self.nearest = objectives.nearest(filter(None, [self.nearest, *news]))


def spread(numbers: np.ndarray, most: int) -> np.ndarray:
    """At most `most`, evenly spaced. More numbers at the end seldom change the choice."""
    return numbers[:: -(-len(numbers) // most) or 1]
