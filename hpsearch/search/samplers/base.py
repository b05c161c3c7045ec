"""What the search needs from a sampler, and the rules that all of them keep."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from hpsearch.search.samplers.warm import Guide
from hpsearch.spec.families import FamilySpace
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.samplers import SAMPLERS
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import CUT_DOWN, ELSEWHERE, Trial, in_play

_OF_FAMILIES = "hpsearch.search.samplers.families:FamilySampler"


class Sampler(ABC):
    """A source of settings that never repeats one, nor breaks a rule or a foreseen constraint.

    A suggestion depends only on the seed, the trial's number, the earlier suggestions and the
    trials that it is given, so a resumed search goes on as an unbroken one would.

    `earlier` are the trials of earlier runs. The `abandoned` among them may have been at fault or
    not. Their settings come after all others or, if they are under `start`, once some trial has a
    score.
    """

    def __init__(
        self,
        space: Space,
        search: SearchSpec,
        objectives: Objectives,
        seed: int,
        earlier: Sequence[Trial] = (),
        abandoned: Collection[int] = (),
        guide: Guide | None = None,
    ) -> None:
        self.space, self.search, self.objectives, self.seed = space, search, objectives, seed
        self.nearest: Params | None = None
        """The settings that break a constraint least, of those that were passed over for it."""
        counted = in_play(earlier)
        self._tried = {space.key(t.params): t.params for t in counted if t.number not in abandoned}
        failed = [trial.params for trial in counted if trial.number in abandoned]
        self._failures = Counter(map(space.key, failed))
        guessed = [] if search.walks_grid else filter(None, [space.guesses()])
        carried = self.carried_over(
            [t for t in earlier if t.set_aside not in (CUT_DOWN, ELSEWHERE)]
        )
        start = list(map(space.as_listed, [*search.start, *guessed, *carried]))
        by_key = {space.key(params): params for params in failed}
        self._start = deque(each for each in start if not self._is_among(each, by_key))
        self._put_off = [each for each in start if self._is_among(each, by_key)]
        self._learnt = 0
        self._paused: dict[int, Trial] = {}
        self._guide = guide
        self.set_up()

    def suggest(
        self,
        number: int,
        finished: Sequence[Trial] = (),
        running: Sequence[Trial] = (),
        seconds: float = math.inf,
    ) -> Params | None:
        """Settings that have not been tried, or None if the space is used up.

        `finished` only grows from call to call. Of the `running` trials, only the numbers and the
        settings are known. The new trial should end within `seconds`.
        """
        for trial in finished[self._learnt :]:
            self._paused.pop(trial.number, None)
            self.learn(trial)
            if trial.value is not None:
                self._take_back_starts()
            self._learnt += 1
        if not (self._start or self._paused) and (again := self.replicate(finished, running)):
            return again
        known = [*finished, *self._paused.values()] if self._paused else finished
        for params in chain(
            self.in_a_hurry(number, running, seconds),
            self._guide(number, known, running, self._is_fresh) if self._guide else (),
            self._starts(number),
            self.candidates(number, running),
            self._starts(number, is_last=True),
        ):
            if self._is_worth_trying(params):
                self.reserve(params)
                return params
        return None

    def learn_paused(self, trial: Trial) -> None:
        """Take in a paused trial, as if it had been pruned at its rung."""
        self._paused[trial.number] = trial
        self._take_back_starts()
        self.learn(trial)

    def reserve(self, params: Params) -> None:
        """Note that a trial has these settings."""
        self._tried[self.space.key(params)] = params

    @abstractmethod
    def candidates(self, number: int, running: Sequence[Trial]) -> Iterator[Params]:
        """Settings in the order of preference. The first that is worth trying is taken."""

    @abstractmethod
    def filled_in(self, wanted: Params, number: int) -> Params:
        """An entry of `start`, with values for what it leaves out."""

    @abstractmethod
    def cells_left(self) -> int | None:
        """How many more trials it can give, if they are few enough to count."""

    def expect(self, seconds: Mapping[str | None, float]) -> None:  # noqa: B027
        """Note what a first trial of each model family is likely to take."""

    def set_up(self) -> None:  # noqa: B027
        """Make the sampler's own state."""

    def learn(self, trial: Trial) -> None:  # noqa: B027
        """Take in a finished trial. One with `rungs` has come before, and replaces that."""

    def carried_over(self, earlier: Sequence[Trial]) -> list[Params]:
        """Settings of earlier runs to try again, after those of `start`."""
        return []

    def replicate(self, finished: Sequence[Trial], running: Sequence[Trial]) -> Params | None:
        """Settings to try a second time, to measure noise. No others are ever repeated."""
        return None

    def in_a_hurry(self, number: int, running: Sequence[Trial], seconds: float) -> Iterable[Params]:
        """Settings that come even before `start`, since others would take over `seconds`."""
        return []

    def _take_back_starts(self) -> None:
        self._start += self._put_off
        self._put_off = []

    def _starts(self, number: int, is_last: bool = False) -> Iterator[Params]:
        if is_last:
            self._take_back_starts()
        while self._start:
            if not self._has_tried(wanted := self._start.popleft()):
                yield self.filled_in(wanted, number)

    def _starts_left(self) -> list[Params]:
        return [each for each in (*self._start, *self._put_off) if not self._has_tried(each)]

    def _times_failed(self, params: Params) -> int:
        return self._failures[self.space.key(params)]

    def _is_fresh(self, params: Params) -> bool:
        return self._is_worth_trying(params) and not self._times_failed(params)

    def _is_worth_trying(self, params: Params) -> bool:
        if self.space.key(params) in self._tried or not self.space.allows(params):
            return False
        excess_of = self.objectives.foreseen_excess
        excess = excess_of(params)
        if excess and (self.nearest is None or excess < excess_of(self.nearest)):
            self.nearest = params
        return not excess

    def _has_tried(self, wanted: Params) -> bool:
        return self._is_among(wanted, self._tried)

    def _is_among(self, wanted: Params, trials: dict[str, Params]) -> bool:
        """Whether a trial had these settings, as far as their conditions let them be active."""
        parts = self.space.dimensions.keys()
        enabled = {
            name: value
            for name, value in wanted.items()
            if not (wanted.keys() >= self.space.dimensions[name].when.keys() & parts)
            or self.space.is_active(name, wanted)
        }
        return any(self.space.key(each | enabled) == key for key, each in trials.items())


def make_sampler(
    space: Space,
    search: SearchSpec,
    objectives: Objectives,
    seed: int,
    earlier: Sequence[Trial] = (),
    abandoned: Collection[int] = (),
    guide: Guide | None = None,
) -> Sampler:
    path = _OF_FAMILIES if isinstance(space, FamilySpace) else SAMPLERS[search.sampler].path
    kind = pkgutil.resolve_name(path)
    return kind(space, search, objectives, seed, earlier, abandoned, guide)
