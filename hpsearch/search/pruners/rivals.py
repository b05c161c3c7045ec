"""Which finished trials a running one is judged against."""

from collections.abc import Callable
from functools import lru_cache

from hpsearch.search.pruners.pruning import Pruner
from hpsearch.spec.objectives import Objectives, Values, is_no_worse
from hpsearch.spec.trial import Trial

_MOST_RIVALS = 100
_KEPT_PRUNERS = 64


class Rivals:
    """The trials within the constraints that are no worse on any later metric.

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
            self._trials.append(
                (trial, self._objectives.losses(self._objectives.values(trial))[1:])
            )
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
