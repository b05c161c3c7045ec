"""Pruning within each model family, since one's epochs are not another's rounds."""

from collections.abc import Mapping, Sequence

from hpsearch.search.job import Decision
from hpsearch.search.pruners.pruning import Pruner
from hpsearch.spec.families import FAMILY
from hpsearch.spec.trial import Trial


class FamilyPruner(Pruner):
    def __init__(self, pruners: Mapping[str, Pruner], trials: Sequence[Trial]) -> None:
        """`trials` is the search's own list, which grows."""
        self._pruners, self._trials = pruners, trials

    def learn(self, trial: Trial) -> None:
        if pruner := self._pruners.get(trial.params.get(FAMILY, "")):
            pruner.learn(trial)

    def decide(self, number: int, step: int, best: float, latest: float) -> Decision:
        return self._of(number).decide(number, step, best, latest)

    def cutoffs(self, number: int) -> dict[int, float]:
        return self._of(number).cutoffs(number)

    def _of(self, number: int) -> Pruner:
        return self._pruners[self._trials[number].params[FAMILY]]
