"""The record of one trial."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

RECORDED = "recorded"
"""The key of `Trial.recorded` among a trial's or a result's details."""
READ_FROM = "read_from"
"""The key among a program's details of the line or the file that its score came from."""
ENQUEUED = "enqueued"
"""The key among a waiting trial's details of the settings that `enqueue_trial` was given."""
INCOMPARABLE = "incomparable"
"""The key among a history trial's details that marks its score as not this study's."""
RUNGS, STOP_STEP, IS_PAUSED = "rungs", "stop_step", "paused"
"""Keys among the details of a trial that has a checkpoint. It has the first from its start."""
OUTSIDE = "its settings are outside the space"
CUT_DOWN = "it was cut down for a shorter time limit"
ELSEWHERE = "it may have been scored on other rows or folds"
"""Three of the reasons for `Trial.set_aside`."""
SET_ASIDE, HISTORY, PAUSED = "SET ASIDE", "HISTORY", "PAUSED"
TRACEBACK = "Traceback (most recent call last):"
_NUMBER = re.compile(r"-?\d[\d.]*(e[-+]?\d+)?")


class State(StrEnum):
    """Optuna's states. WAITING marks a trial that was interrupted or paused, and will run again."""

    COMPLETE = "COMPLETE"
    PRUNED = "PRUNED"
    FAIL = "FAIL"
    RUNNING = "RUNNING"
    WAITING = "WAITING"


class Rung(NamedTuple):
    """Where a trial has paused. Its fields are a stored format."""

    step: int
    value: float
    seconds: float
    """Those of the trial so far."""


@dataclass(frozen=True)
class Trial:
    number: int
    params: dict[str, Any]
    state: State
    value: float | None = None
    """The score, or a pruned trial's last report."""
    curve: tuple[tuple[int, float], ...] = ()
    """Pairs of step and value."""
    reason: str = ""
    """Why it failed."""
    diverged: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    """What the objective added, such as `folds` (each fold's value) and `best_step`."""
    started: datetime | None = None
    ended: datetime | None = None
    seconds: float = 0.0
    """The duration by `clock.now`. The two times are for display, as a wall clock can jump."""
    code: int = 0
    """Which version of the user's code it was stored under."""
    set_aside: str = ""
    """Why it can neither win nor count against the budget, as the study now stands."""
    source: str = ""
    """The entry of `search.history` that it came from. Such a trial is outside the budget."""
    origin: str = ""
    """A digest of what its source said, by which it is taken in only once."""

    @property
    def is_finished(self) -> bool:
        return self.state not in (State.RUNNING, State.WAITING)

    @property
    def has_own_score(self) -> bool:
        return self.value is not None and not self.source

    @property
    def is_enqueued(self) -> bool:
        """Whether it was added through Optuna, and has yet to begin."""
        return self.state == State.WAITING and ENQUEUED in self.details

    @property
    def is_paused(self) -> bool:
        """Whether it waits at a rung, to be promoted or pruned."""
        return self.state == State.WAITING and IS_PAUSED in self.details

    @property
    def shown_state(self) -> str:
        return PAUSED if self.is_paused else self.state.value

    @property
    def rungs(self) -> list[Rung]:
        return [Rung(*each) for each in self.details.get(RUNGS, ())]

    @property
    def stop_step(self) -> int | None:
        """The rung that it is on its way to. None is the end of its training."""
        return self.details.get(STOP_STEP)

    @property
    def recorded(self) -> dict[str, float]:
        """The other values by name, such as `weights`. A pruned trial's are the last it gave."""
        return self.details.get(RECORDED, {})

    @property
    def last_step(self) -> int:
        return self.curve[-1][0] if self.curve else 0


@dataclass(frozen=True)
class BlendEntry:
    """One run of a blend. Its fields are a stored format."""

    trial: int | None
    """The trial whose settings it has. None is a network from outside the space."""
    weight: float
    bins: bool = True
    """Whether it learns from piecewise-linear bins."""
    params: dict[str, Any] = field(default_factory=dict)


def cause_of(error: str) -> str:
    """An error in one line. That is its first, but a Python traceback names its cause last."""
    lines = error.strip().splitlines() or [""]
    if not lines[0].endswith(TRACEBACK):
        return lines[0]
    last = max(place for place, line in enumerate(lines) if line.endswith(TRACEBACK))
    return next((line for line in lines[last + 1 :] if line[:1].strip()), lines[0])


def without_numbers(message: str) -> str:
    """What like failures share. Their messages often quote the trial's settings."""
    return _NUMBER.sub("", message)


def suspended(trial: Trial) -> Trial:
    """A trial as it stands once it is interrupted. Without a checkpoint, it will begin again."""
    curve = trial.curve if RUNGS in trial.details else ()
    return trial if trial.is_finished else replace(trial, state=State.WAITING, curve=curve)


def as_pruned(paused: Trial) -> Trial:
    """A paused trial that will not go on."""
    details = {key: each for key, each in paused.details.items() if key != IS_PAUSED}
    *_, before, last = Rung(0, 0.0, 0.0), *paused.rungs
    ended = (paused.started or datetime.now()) + timedelta(seconds=last.seconds - before.seconds)
    return replace(paused, state=State.PRUNED, value=last.value, details=details, ended=ended)


def in_play(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that are not set aside."""
    return [trial for trial in trials if not trial.set_aside]


def numbers_set_aside(trials: Iterable[Trial]) -> list[int]:
    return [trial.number for trial in trials if trial.set_aside]


def as_loss(value: float | None, direction: str) -> float:
    """A value turned so that lower is better. No value is the worst."""
    if value is None:
        return float("inf")
    return value if direction == "minimize" else -value


def as_error(value: float | None, direction: str) -> float:
    """The distance from perfect, which is 0 for a loss and 1 for a score such as accuracy."""
    return as_loss(value, direction) + (direction == "maximize")


def first_own(trials: Iterable[Trial]) -> int:
    """The number at which the search's own trials begin, after history and earlier rounds."""
    return next((each.number for each in trials if not (each.source or each.set_aside)), 0)


def worth_keeping(
    best: Sequence[Trial],
    count: int,
    starts: int,
    family_of: Callable[[dict[str, Any]], str | None] = lambda params: None,
) -> list[Trial]:
    """`count` of each family's `best` trials. Up to half are the best numbered below `starts`.

    A sampler's later trials are much alike, and a blend gains from members that differ.
    """
    numbers: set[int] = set()
    for family in {family_of(trial.params) for trial in best}:
        own = [trial.number for trial in best if family_of(trial.params) == family]
        firsts = [number for number in own if number < starts][: count // 2]
        numbers.update(firsts, [n for n in own if n not in firsts][: count - len(firsts)])
    return [trial for trial in best if trial.number in numbers]


def count_states(trials: Iterable[Trial]) -> dict[str, int]:
    """COMPLETE, PRUNED and FAIL always, and the other states, SET_ASIDE and HISTORY if any."""
    usual = dict.fromkeys((State.COMPLETE.value, State.PRUNED.value, State.FAIL.value), 0)
    return usual | Counter(
        SET_ASIDE if trial.set_aside else HISTORY if trial.source else trial.shown_state
        for trial in trials
    )
