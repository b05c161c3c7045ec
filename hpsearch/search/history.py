"""What the sampler and the pruner may know when a trial is proposed and judged."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from hpsearch.search.pruners.pruning import Pruner
from hpsearch.spec.objectives import Objectives, Values, is_no_worse
from hpsearch.spec.trial import OUTSIDE, State, Trial, in_play

LAG = 8
_MOST_RIVALS = 100
_KEPT_PRUNERS = 64


class History:
    """Finished trials, as they come or, in a reproducible search, with a fixed lag.

    With the lag, trial n sees exactly the trials up to n - LAG, however many workers there are
    and whichever ends first. Trials that run together then see different pasts, so each of the
    LAG places in that window has its own pruner.
    """

    def __init__(
        self,
        make_pruner: Callable[[], Pruner],
        objectives: Objectives,
        reproducible: bool,
        abandoned: Collection[int],
        given: int = 0,
    ) -> None:
        """The first trials, `given` of them, are from `search.history`, and seen without a lag."""
        self._objectives, self._given = objectives, given
        self._reproducible, self._abandoned = reproducible, abandoned
        self._in_order: list[Trial] = []
        self._ahead: dict[int, Trial] = {}
        self._rivals = [Rivals(objectives, make_pruner) for _ in range(LAG if reproducible else 1)]
        self._rivals_know = [0] * len(self._rivals)
        self._for_sampler: list[Trial] = []
        self._sampler_knows = 0
        self._records: list[tuple[float, ...]] = []
        self._since_best = 0
        self._best_so_far: list[float] = []

    def add(self, trial: Trial) -> None:
        self._ahead[trial.number if self._reproducible else len(self._in_order)] = trial
        while len(self._in_order) in self._ahead:
            self._in_order.append(trial := self._ahead.pop(len(self._in_order)))
            if self._sets_a_record(trial):
                self._since_best = 0
            elif not (trial.set_aside or trial.source or trial.number in self._abandoned):
                self._since_best += 1
            self._best_so_far.append(min((each[0] for each in self._records), default=math.inf))

    def is_ready_for(self, number: int) -> bool:
        return self._horizon(number) <= len(self._in_order)

    def since_best(self, number: int) -> int:
        """How many trials before `number` have not bettered the best, or joined the front.

        A reproducible search counts unfinished ones too, so it stops where one worker would.
        """
        return self._since_best + (number - len(self._in_order) if self._reproducible else 0)

    def best_loss_for(self, number: int) -> float:
        """The first metric's best within the constraints, as far as trial `number` may know."""
        known = min(self._horizon(number), len(self._in_order))
        return self._best_so_far[known - 1] if known else math.inf

    def finished_for(self, number: int) -> list[Trial]:
        """The trials that a new one may learn from: those that today's code scored."""
        news = self._between(self._sampler_knows, number)
        self._for_sampler += [trial for trial in news if trial.set_aside in ("", OUTSIDE)]
        self._sampler_knows = self._horizon(number)
        return self._for_sampler

    def running_for(self, trials: Sequence[Trial], unfinished: Collection[int]) -> list[Trial]:
        """The trials that the next one sees as running. With the lag, some may have ended."""
        lagging = range(self._horizon(len(trials)), len(trials))
        return [
            Trial(number, trials[number].params, State.RUNNING)
            for number in (lagging if self._reproducible else sorted(unfinished))
            if not (trials[number].set_aside or number in self._abandoned)
        ]

    def pruner_for(self, number: int, values: Values) -> Pruner:
        """The pruner for a trial that has these values so far."""
        place = number % len(self._rivals)
        for trial in in_play(self._between(self._rivals_know[place], number)):
            if not trial.source:  # Another tool may have counted its steps otherwise.
                self._rivals[place].learn(trial)
        self._rivals_know[place] = self._horizon(number)
        return self._rivals[place].pruner(values)

    def _sets_a_record(self, trial: Trial) -> bool:
        if not self._objectives.ranked([trial]):
            return False
        own = self._objectives.losses(self._objectives.values(trial))
        if any(is_no_worse(each, own) for each in self._records):
            return False
        self._records = [own, *(each for each in self._records if not is_no_worse(own, each))]
        return True

    def _horizon(self, number: int) -> int:
        if not self._reproducible:
            return len(self._in_order)
        return max(number - LAG + 1, self._given if number >= self._given else 0)

    def _between(self, known: int, number: int) -> list[Trial]:
        news = self._in_order[known : self._horizon(number)]
        return [trial for trial in news if trial.number not in self._abandoned]


class Rivals:
    """A running trial's rivals: those within the constraints and no worse on any later metric.

    So a small model is never pruned for trailing large ones, and the front keeps its cheap end.
    """

    def __init__(self, objectives: Objectives, make_pruner: Callable[[], Pruner]) -> None:
        self._objectives, self._make_pruner = objectives, make_pruner
        self._of_all = make_pruner()
        self._trials: list[tuple[Trial, tuple[float, ...]]] = []
        self._among = lru_cache(_KEPT_PRUNERS)(self._make_for)

    def learn(self, trial: Trial) -> None:
        if not self._objectives.allows(trial):
            return
        if self._objectives.has_several_metrics:
            later = self._objectives.losses(self._objectives.values(trial))[1:]
            self._trials.append((trial, later))
        else:
            self._of_all.learn(trial)

    def pruner(self, values: Values) -> Pruner:
        """The pruner for a trial's values so far. Without a later metric, it has no rivals."""
        if not self._objectives.has_several_metrics:
            return self._of_all
        if not values.keys() >= set(self._objectives.metrics[1:]):
            return self._among(())
        own = self._objectives.losses(values)[1:]
        places = [i for i, (_, losses) in enumerate(self._trials) if is_no_worse(losses, own)]
        return self._among(tuple(places[-_MOST_RIVALS:]))

    def _make_for(self, places: tuple[int, ...]) -> Pruner:
        pruner = self._make_pruner()
        for place in places:
            pruner.learn(self._trials[place][0])
        return pruner
