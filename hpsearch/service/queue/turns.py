"""Owners take turns: which queued study is next, and which running one gives way to it."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hpsearch.service.queue.studies import Entry
from hpsearch.utils import clock

SHORTEST_TURN, LONGEST_TURN = 15, 600
SECONDS_TO_FINISH = 30
"""A study gets at least this long to finish a trial, or what is left of its time limit."""


@dataclass
class _Turn:
    owner: str
    cores: int
    began: float
    ends_by: float
    trials: int
    progressed: float
    """When its last trial ended, or else when it began."""
    due: float = math.inf
    """Since when another owner has had a claim to its cores."""


class Turns:
    def __init__(self) -> None:
        self._turns: dict[str, _Turn] = {}
        self._last: dict[str, tuple[float, float]] = {}
        """When each owner's last turn ended, and its seconds."""
        self._lost: dict[str, float] = {}
        """The most seconds of work that a pause has cost each study, by its ID."""

    def begin(self, entry: Entry, cores: int, seconds_left: float) -> None:
        now, trials = clock.now(), entry.finished_trials
        self._turns[entry.id] = _Turn(entry.owner, cores, now, now + seconds_left, trials, now)

    def look_at(self, entry: Entry) -> None:
        if (turn := self._turns.get(entry.id)) and turn.trials != entry.finished_trials:
            turn.trials, turn.progressed = entry.finished_trials, clock.now()

    def end(self, study_id: str) -> None:
        turn = self._turns.pop(study_id)
        self._last[turn.owner] = time.time(), clock.now() - turn.began

    def in_order(self, queued: Iterable[Entry]) -> list[Entry]:
        """One study of each owner in a round: first who has the fewest cores, or waited longest."""
        held, earlier, places = self._held(), Counter[str](), []
        for entry in sorted(queued, key=lambda each: each.queued):
            since = max(entry.queued, self._last.get(entry.owner, (0, 0))[0])
            places.append(((earlier[entry.owner], held[entry.owner], since), entry))
            earlier[entry.owner] += 1
        return [entry for _, entry in sorted(places, key=lambda each: each[0])]

    def to_pause(self, waiting: Sequence[Entry]) -> str | None:
        """The ID of the study that must give way now, if any, to those that could not start."""
        held, owners, now = self._held(), {each.owner for each in waiting}, clock.now()
        # Whoever comes back after a break begins with a short wait again.
        self._last = {o: last for o, last in self._last.items() if o in owners or o in held}
        # Turns double, so that two long studies lose little time to their restarts.
        claims = (2 * self._last.get(owner, (0, 0))[1] for owner in owners - held.keys())
        claim = min(claims, default=math.inf)
        length = claim if math.isinf(claim) else min(max(claim, SHORTEST_TURN), LONGEST_TURN)
        for turn in self._turns.values():
            turn.due = min(turn.due, now) if now - turn.began >= length else math.inf
        for study_id, turn in sorted(self._turns.items(), key=lambda each: -held[each[1].owner]):
            # A pause costs least just after a trial. To wait for one is worth what would be lost,
            # and more each time, so that even the longest trial ends.
            lost = self._lost.get(study_id, 0)
            patience = max(SECONDS_TO_FINISH, turn.due - turn.progressed, 2 * lost)
            is_ready = turn.progressed >= turn.due or now - turn.due >= patience
            if is_ready and not 0 < turn.ends_by - now < SECONDS_TO_FINISH:
                self._lost[study_id] = max(lost, now - turn.progressed)
                return study_id
        return None

    def _held(self) -> Counter[str]:
        held = Counter[str]()
        for turn in self._turns.values():
            held[turn.owner] += turn.cores
        return held
