"""A sampler for each model family, and the share of the search that each family gets."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from hpsearch.search.samplers.base import Sampler, make_sampler
from hpsearch.search.samplers.warm import Guide
from hpsearch.spec.families import FAMILY, FamilySpace, own, own_starts, own_trials, qualified
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params
from hpsearch.spec.trial import State, Trial, as_error, in_play

_GAP = 0.05
"""A family whose best has this much more error than the leader's gets 1/e of the leader's time."""
_LEAST_SHARE = 0.1
_TRIALS_TO_JUDGE = 4
"""After so many of a family's trials, half of its gap counts. Its first ones are its cheapest."""
_LEAST_SECONDS = 0.05


def shares(finished: Mapping[str, Sequence[Trial]], objectives: Objectives) -> dict[str, float]:
    """What each family is to get, against 1 for the leader. One near it pays in the blend."""
    errors = {
        name: as_error(next((t.value for t in objectives.ranked(each)), None), objectives.direction)
        for name, each in finished.items()
    }
    if math.isinf(least := min(errors.values())):
        return dict.fromkeys(finished, 1.0)
    found = {}
    for name, trials in finished.items():
        gap = (errors[name] - least) / (abs(least) or 1e-12)
        weight = len(trials) / (len(trials) + _TRIALS_TO_JUDGE)
        found[name] = max(math.exp(-weight * gap / _GAP), _LEAST_SHARE) if trials else 1.0
    return found


class FamilySampler(Sampler):
    """The next trial goes to the family that, with it, has had the least of its share.

    Under a clock the shares are of seconds. Otherwise they are of trials, and `start` comes first.
    """

    def __init__(
        self,
        space: FamilySpace,
        search: SearchSpec,
        objectives: Objectives,
        seed: int,
        earlier: Sequence[Trial] = (),
        abandoned: Collection[int] = (),
        guide: Guide | None = None,
    ) -> None:
        self._is_timed = search.trials is None and not search.reproducible
        start = search.start if self._is_timed else []
        self._parts = {
            name: make_sampler(
                part,
                search.model_copy(update={"start": own_starts(name, start)}),
                replace(objectives, wants_estimates=False),  # No settings are tried twice.
                seed,
                own_trials(name, earlier),
                abandoned,
            )
            for name, part in space.parts.items()
        }
        self._finished: dict[str, list[Trial]] = {name: [] for name in self._parts}
        self._seconds = math.inf
        self._expected: Mapping[str | None, float] = {}
        ours = search.model_copy(update={"start": []}) if self._is_timed else search
        super().__init__(space, ours, objectives, seed, earlier, abandoned, guide)

    def suggest(
        self,
        number: int,
        finished: Sequence[Trial] = (),
        running: Sequence[Trial] = (),
        seconds: float = math.inf,
    ) -> Params | None:
        self._seconds = seconds
        return super().suggest(number, finished, running, seconds)

    def expect(self, seconds: Mapping[str | None, float]) -> None:
        self._expected = seconds

    def learn(self, trial: Trial) -> None:
        for name, trials in self._finished.items():
            trials += own_trials(name, [trial])

    def reserve(self, params: Params) -> None:
        super().reserve(params)
        self._parts[params[FAMILY]].reserve(own(params[FAMILY], params))

    def candidates(self, number: int, running: Sequence[Trial]) -> Iterator[Params]:
        due = shares(self._finished, self.objectives)

        def turn(name: str) -> tuple[bool, float]:
            spent, more = self._costs(name, running)
            return more > self._seconds, (spent + more) / due[name]

        for name in sorted(self._parts, key=turn):
            theirs = self._finished[name], own_trials(name, running)
            if (params := self._parts[name].suggest(number, *theirs, self._seconds)) is not None:
                yield qualified(name, params)

    def filled_in(self, wanted: Params, number: int) -> Params:
        name = wanted[FAMILY]
        return qualified(name, self._parts[name].filled_in(own(name, wanted), number))

    def cells_left(self) -> int | None:
        counts = [each for part in self._parts.values() if (each := part.cells_left()) is not None]
        return sum(counts) if len(counts) == len(self._parts) else None

    def _costs(self, name: str, running: Sequence[Trial]) -> tuple[float, float]:
        """What a family has had of the search, and what its next trial would add."""
        counted = {
            n: [t for t in in_play(each) if not t.source] for n, each in self._finished.items()
        }
        trials, busy = counted[name], len(own_trials(name, running))
        if not self._is_timed:
            return len(trials) + busy, 0
        every = [t.seconds for each in counted.values() for t in each] + [_LEAST_SECONDS]
        # Failures are quick, so by their own seconds a broken family would get most of the trials.
        costs = [
            max(t.seconds, max(every) if t.state == State.FAIL else _LEAST_SECONDS) for t in trials
        ]
        if costs:
            return sum(costs) + busy * fmean(costs), fmean(costs)
        if not busy:  # The first family begins at once, however slow it is.
            return 0, 0 if name == next(iter(self._parts)) else self._expected.get(name, 0)
        first = self._expected.get(name, sum(every))  # It has outlasted all that have ended.
        return busy * first, first
