"""Judging a running trial against finished ones, in memory."""

import math
from bisect import bisect_left, insort
from collections import defaultdict

from hpsearch.search.job import Decision
from hpsearch.spec.search import PrunerSpec
from hpsearch.spec.trial import State, Trial, as_loss

_LONGEST_CARRY = 2000
_LAST_LEG = 1.4


class Pruner:
    """A pruner that lets every trial run to its end. The others build on it."""

    def __init__(self, spec: PrunerSpec, direction: str, steps: int | None) -> None:
        """`steps` is how many a trial takes at most, where that is known."""

    def learn(self, trial: Trial) -> None:
        """Take in a finished trial."""

    def decide(self, number: int, step: int, best: float, latest: float) -> Decision:
        """`best` is the trial's best value up to and including `step`, and `latest` that at it."""
        return Decision.STOP if self.should_prune(number, step, best, latest) else Decision.CONTINUE

    def should_prune(self, number: int, step: int, best: float, latest: float) -> bool:
        return False

    def cutoffs(self, number: int) -> dict[int, float]:
        """The loss at each step above which a trial's best would be pruned, as things stand."""
        return {}


class _Median(Pruner):
    """Optuna's rule: prune a trial whose best is worse than complete trials' median at its step.

    Optuna's own pruner goes through every trial at each report. Here each step's values are kept
    in order, and a test holds the decisions equal.
    """

    def __init__(self, spec: PrunerSpec, direction: str, steps: int | None) -> None:
        self._startup, self._warmup, self._direction = spec.startup, spec.warmup or 0, direction
        self._carry_to = min(steps or 0, _LONGEST_CARRY)
        self._values: dict[int, list[float]] = defaultdict(list)
        self._complete = self._end = 0

    def learn(self, trial: Trial) -> None:
        if trial.state != State.COMPLETE or trial.value is None:
            return
        # A trial that stopped early would otherwise drop out of the later medians.
        carried = dict.fromkeys(range(trial.last_step + 1, self._carry_to + 1), trial.value)
        curve = dict(trial.curve) | carried
        self._end = max([self._end, *curve])
        self._complete += 1
        for step, value in curve.items():
            insort(self._values[step], value)

    def should_prune(self, number: int, step: int, best: float, latest: float) -> bool:
        if not self._judges(step):
            return False
        return math.isnan(best) or as_loss(best, self._direction) > self._cutoff(step)

    def cutoffs(self, number: int) -> dict[int, float]:
        return {step: self._cutoff(step) for step in self._values if self._judges(step)}

    def _judges(self, step: int) -> bool:
        # At the end, nothing is left to save.
        return self._warmup <= step < self._end and self._complete >= self._startup

    def _cutoff(self, step: int) -> float:
        return as_loss(_middle(self._values.get(step, [])), self._direction)


def _middle(ordered: list[float]) -> float:
    """The median, rounded as NumPy's percentile is, since scores such as accuracy often tie."""
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return high - (high - low) / 2


class _Hyperband(Pruner):
    """Successive halving in brackets: only the best third of those that reach a rung go on.

    Rungs stand at warm-up × 3ᵏ, and trials take turns between brackets that start at the first
    rung and at the second. Optuna's own Hyperband keeps rungs in private trial attributes and
    picks brackets by in-memory trial numbers, so it cannot be rebuilt from stored curves.
    """

    _BRACKETS = 2

    def __init__(self, spec: PrunerSpec, direction: str, steps: int | None) -> None:
        self._spec, self._direction = spec, direction
        self._steps, self._end = steps, steps or 0
        self._losses: dict[tuple[int, int], list[float]] = defaultdict(list)
        self._judged_to: dict[int, int] = {}

    def learn(self, trial: Trial) -> None:
        self._judged_to.pop(trial.number, None)
        if trial.state == State.FAIL:
            return
        reach = trial.last_step
        if trial.state == State.COMPLETE:
            reach = self._steps or reach
            self._end = max(self._end, reach)
        for rung in self._rungs(trial.number, reach):
            # A program may not report at the rung itself: take its next report.
            end = bisect_left(trial.curve, rung, key=lambda point: point[0]) + 1
            losses = (as_loss(value, self._direction) for _, value in trial.curve[:end])
            insort(self._losses[trial.number % self._BRACKETS, rung], min(losses, default=math.inf))

    def should_prune(self, number: int, step: int, best: float, latest: float) -> bool:
        before, self._judged_to[number] = self._judged_to.get(number, 0), step
        if step >= self._end:
            return False
        loss = as_loss(best, self._direction)
        cutoffs = self.cutoffs(number)
        return any(before < rung <= step and loss > cutoffs[rung] for rung in cutoffs)

    def cutoffs(self, number: int) -> dict[int, float]:
        return {
            rung: rivals[math.ceil((len(rivals) + 1) / self._spec.one_in) - 1]
            for rung in self._rungs(number, self._end - 1)
            if (rivals := self._losses[number % self._BRACKETS, rung])
        }

    def _rungs(self, number: int, up_to: int) -> list[int]:
        return _rungs_to(self._spec, up_to)[number % self._BRACKETS :]


class _Halving(_Hyperband):
    """`asha` for trials that cannot be resumed: one bracket, which stops what it would pause."""

    _BRACKETS = 1


def _rungs_to(spec: PrunerSpec, last: float) -> list[int]:
    rungs, rung = [], max(spec.warmup or 1, 1)
    while rung <= last:
        rungs.append(rung)
        rung *= spec.one_in
    return rungs


def rungs_of(spec: PrunerSpec, steps: int) -> list[int]:
    """The steps at which trials pause. Close to the end, a pause would save too little."""
    return _rungs_to(spec, steps / _LAST_LEG)


class _Bands(Pruner):
    """What W&B calls Hyperband: one bracket, in which all trials meet by their value at a band."""

    def __init__(self, spec: PrunerSpec, direction: str, steps: int | None) -> None:
        self._direction, self._end = direction, steps or 0
        self._share, self._is_strict = 1 / (spec.eta or spec.one_in), spec.strict is not False
        self._losses: dict[int, list[float]] = {band: [] for band in spec.bands or ()}

    def learn(self, trial: Trial) -> None:
        if trial.state == State.COMPLETE:
            self._end = max(self._end, trial.last_step)
        for band, losses in self._losses.items():
            # A long curve is thinned, so its next point may have to stand in.
            if (at := bisect_left(trial.curve, band, key=lambda p: p[0])) < len(trial.curve):
                insort(losses, as_loss(trial.curve[at][1], self._direction))

    def should_prune(self, number: int, step: int, best: float, latest: float) -> bool:
        loss = as_loss(latest if self._is_strict else best, self._direction)
        return loss > self._cutoff(step)

    def cutoffs(self, number: int) -> dict[int, float]:
        return {band: cutoff for band in self._losses if (cutoff := self._cutoff(band)) < math.inf}

    def _cutoff(self, step: int) -> float:
        rivals = self._losses.get(step, [])
        place = int(self._share * (len(rivals) + 1))  # The trial itself is counted.
        # At the end, nothing is left to save.
        return rivals[place] if place < len(rivals) and step != self._end else math.inf


PRUNERS = {
    "median": _Median,
    "hyperband": _Hyperband,
    "asha": _Halving,
    "bands": _Bands,
    "none": Pruner,
}


def make_pruner(spec: PrunerSpec, direction: str, steps: int | None) -> Pruner:
    return PRUNERS[spec.name](spec, direction, steps)
