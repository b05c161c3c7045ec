"""Asynchronous successive halving (Li et al., 2020): trials pause at rungs, and the best go on."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hpsearch.search.pruners.pruning import rungs_of
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import PrunerSpec
from hpsearch.spec.trial import RUNGS, Rung, State, Trial, as_loss

MOST_WAITING = 64
"""At one rung. It bounds the checkpoints of a search without an end."""
_MARGIN = 1.15
_AT_THE_FIRST_RUNG = 40
"""More would only refine what starts fast, so a search with no set trials moves up a rung."""


class _Entry(NamedTuple):
    breaks_a_constraint: bool
    loss: float
    number: int


class _Head(NamedTuple):
    """The best of the trials that wait at a rung."""

    number: int
    step: int
    rank: int


class Ladder:
    """The trials at each rung. It follows from the stored trials alone, so it survives a crash."""

    def __init__(
        self, spec: PrunerSpec, objectives: Objectives, steps: int, is_open_ended: bool
    ) -> None:
        self._rungs, self._reduction = rungs_of(spec, steps), spec.one_in
        self._objectives, self._steps, self._is_open_ended = objectives, steps, is_open_ended
        self._reached: dict[int, list[_Entry]] = defaultdict(list)
        self._waiting: dict[int, list[_Entry]] = defaultdict(list)
        self._promoted: dict[int, list[_Entry]] = defaultdict(list)
        self._places: dict[int, list[tuple[list[_Entry], _Entry]]] = {}
        self._paces: dict[int, float] = {}
        """The seconds of a step in each trial's last leg, with the time that it took to start."""
        self._longest = 0
        """The most steps of a complete trial. Trials that stop early take fewer than they may."""
        self._has_winner = False

    def note(self, trial: Trial) -> None:
        """Take in a trial as it now stands."""
        for entries, entry in self._places.pop(trial.number, ()):
            del entries[bisect_left(entries, entry)]
        if trial.set_aside or trial.state == State.FAIL or RUNGS not in trial.details:
            return
        values = {rung.step: rung.value for rung in trial.rungs}
        if trial.state == State.COMPLETE and trial.value is not None:
            ahead = (step for step in self._rungs if step > max(values, default=0))
            values |= dict.fromkeys(ahead, trial.value)
            self._longest = max(self._longest, trial.last_step, *(r.step for r in trial.rungs), 0)
            self._has_winner |= self._objectives.allows(trial)
        breaks, direction = self._objectives.excess(trial.recorded) > 0, self._objectives.direction
        places = self._places[trial.number] = []
        for step, value in values.items():
            entry = _Entry(breaks, as_loss(value, direction), trial.number)
            places.append((self._reached[step], entry))
            if step < max(values) or not (trial.is_paused or trial.state == State.PRUNED):
                places.append((self._promoted[step], entry))
            elif trial.is_paused:
                places.append((self._waiting[step], entry))
        if trial.rungs:
            *_, before, last = Rung(0, 0.0, 0.0), *trial.rungs
            self._paces[trial.number] = (last.seconds - before.seconds) / (last.step - before.step)
        for entries, entry in places:
            insort(entries, entry)

    def stop_for(self, trial: Trial) -> int | None:
        """The rung at which a trial's next leg ends. None is the end of its training."""
        return self._after(trial.rungs[-1].step) if trial.rungs else self._first_stop()

    def promotion(self, seconds: float, may_begin: bool, running: Iterable[Trial]) -> int | None:
        """The paused trial that should go on now, in place of a new one if that `may_begin`."""
        heads = list(self._heads())
        in_time = [head for head in heads if self._cost(head, self._end) <= seconds]
        leader = next((head for head in in_time if head.rank == 0), None)
        due = next(filter(self._is_due, in_time), None)
        is_closing = may_begin and not self.has_time(seconds)
        if is_closing and not due:  # What is left of the time would go unused.
            due = next((head for head in in_time if not leader or head.step < leader.step), leader)
        if leader:  # The time that it needs to finish is kept for it.
            other = self._cost(due, self._after(due.step)) if due else self._first_leg()
            if seconds < _MARGIN * self._cost(leader, self._end) + other:
                return leader.number
        if due or (may_begin and not is_closing):
            return due and due.number
        # The lowest leader goes first, and a trial on its way to a rung may yet lead there.
        leader = next((head for head in reversed(in_time) if head.rank == 0), None)
        stops = [trial.stop_step or math.inf for trial in running]
        if leader and leader.step < min(stops, default=math.inf):
            return leader.number
        return heads[0].number if heads and not (stops or self._has_winner) else None

    def has_time(self, seconds: float) -> bool:
        """Whether a new trial could be trained to its end, at the pace of the leaders."""
        return seconds >= self._pace() * self._end

    def hopeless(self, unbegun: float, under_way: int) -> list[int]:
        """The paused trials that cannot go on. A few more are kept, in case those ahead fail."""
        found, to_come = [], unbegun
        for step, waiting in sorted(self._waiting.items()):
            most = (len(self._reached[step]) + to_come + under_way) / self._reduction
            to_come = max(most - len(self._promoted[step]), 0) + self._reduction
            found += [each.number for each in waiting[int(min(to_come, MOST_WAITING)) :]]
        return found

    def last_leader(self) -> int | None:
        """The latest trial that is the best at some rung."""
        return max((each[0].number for each in self._reached.values() if each), default=None)

    @property
    def _end(self) -> int:
        return min(self._longest or self._steps, self._steps)

    def _after(self, step: int) -> int | None:
        return next((rung for rung in self._rungs if rung > step), None)

    def _first_stop(self) -> int | None:
        match self._rungs:
            case [first, second, *_] if self._is_open_ended:
                return first if len(self._reached[first]) < _AT_THE_FIRST_RUNG else second
        return self._after(0)

    def _is_due(self, head: _Head) -> bool:
        """A sampler's trials keep bettering the earlier ones, so the promotions are counted too.

        That is the delayed rule of Hyper-Tune (Li et al., 2022).
        """
        quota = len(self._reached[head.step]) // self._reduction
        return max(head.rank, len(self._promoted[head.step])) < quota

    def _heads(self) -> Iterator[_Head]:
        for step, waiting in sorted(self._waiting.items(), reverse=True):
            if waiting:
                yield _Head(waiting[0].number, step, bisect_left(self._reached[step], waiting[0]))

    def _cost(self, head: _Head, step: int | None) -> float:
        """The seconds that a paused trial takes to reach a step."""
        return self._paces[head.number] * max((step or self._end) - head.step, 1)

    def _first_leg(self) -> float:
        return self._pace() * (self._first_stop() or 0)

    def _pace(self) -> float:
        leaders = (each[0].number for each in self._reached.values() if each)
        return min((self._paces[each] for each in leaders if each in self._paces), default=0.0)
