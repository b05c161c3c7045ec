"""Taking the trials of `search.history` into a study, each of them once."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hpsearch.search.job import FULL_FIDELITY, Fidelity
from hpsearch.search.samplers.warm import Related
from hpsearch.spec.dimensions import canonical, is_number
from hpsearch.spec.objectives import Objectives, complete
from hpsearch.spec.space import Space
from hpsearch.spec.trial import INCOMPARABLE, State, Trial, as_loss

RUN_AGAIN = 3
"""How many of a source's best trials run again, if its scores do not compare with the study's."""
Held = dict[str, list[int]]
"""Trials' numbers, by the name of a source."""


@dataclass(frozen=True)
class HistorySource:
    name: str
    trials: Sequence[Trial] | None
    """Its scored trials, in the study's terms. None if it has gone since it was taken in."""
    fidelity: Fidelity | None = FULL_FIDELITY
    """The fidelity at which the study would give the same scores, if there is one."""


@dataclass(frozen=True)
class Earlier:
    """What a study knows from other studies."""

    history: Sequence[HistorySource] = ()
    warm_start: Mapping[str, Related] = field(default_factory=dict)
    notes: Sequence[str] = ()


class Intake:
    def __init__(self, sources: Sequence[HistorySource], objectives: Objectives) -> None:
        self._objectives = objectives
        self._sources = [(each, self._by_origin(each.trials or ())) for each in sources]

    def new_trials(self, stored: Sequence[Trial], space: Space, fidelity: Fidelity) -> list[Trial]:
        """Those that the study lacks, numbered to follow its own. Any that are to run come last."""
        if not self._sources:
            return []
        known = {*self._by_origin(t for t in stored if not t.source), *(t.origin for t in stored)}
        tried = {space.key(each.params) for each in stored if not each.source}
        new: list[Trial] = []
        for source, trials in self._sources:
            is_comparable = source.fidelity == fidelity
            again = set() if is_comparable else self._best(trials, space, tried)
            for origin, trial in trials.items():
                if origin in again:
                    trial = Trial(0, trial.params, State.WAITING)
                elif not is_comparable:
                    trial = replace(trial, details=trial.details | {INCOMPARABLE: True})
                new += (
                    [] if origin in known else [replace(trial, source=source.name, origin=origin)]
                )
            known.update(trials)
        new.sort(key=lambda trial: not trial.is_finished)
        return [replace(trial, number=number) for number, trial in enumerate(new, len(stored))]

    def held(self, stored: Sequence[Trial], before: Held) -> Held:
        """Which trials each source vouches for. One that has gone does so as it did `before`."""
        return {
            source.name: before.get(source.name, [])
            if source.trials is None
            else [each.number for each in stored if each.origin in trials]
            for source, trials in self._sources
        }

    def _best(self, trials: dict[str, Trial], space: Space, tried: set[str]) -> set[str]:
        """The best that are worth running. Their settings join `tried`."""
        objectives, best = self._objectives, set[str]()
        named = complete(replace(trial, origin=origin) for origin, trial in trials.items())
        for trial in sorted(named, key=lambda trial: as_loss(trial.value, objectives.direction)):
            if len(best) == RUN_AGAIN:
                break
            is_new = space.holds(trial.params) and space.key(trial.params) not in tried
            if is_new and not objectives.excess(
                objectives.values(trial) | objectives.foresee(trial.params)
            ):
                best.add(trial.origin)
                tried.add(space.key(trial.params))
        return best

    def _by_origin(self, trials: Iterable[Trial]) -> dict[str, Trial]:
        """Trials under a digest of their content, so that a source may be renamed or reordered."""
        found, counts = {}, Counter[str]()
        for trial in trials:
            values = self._objectives.values(trial)
            scores = {name: values.get(name) for name in self._objectives.names}
            text = canonical([_rounded(trial.params), _rounded(scores)])
            counts[text] += 1
            found[hashlib.sha256(f"{text} {counts[text]}".encode()).hexdigest()[:16]] = trial
        return found


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    """A spreadsheet keeps fewer digits than a database does."""
    return {n: float(f"{each:.9g}") if is_number(each) else each for n, each in values.items()}
