"""A search's decisions: what to try, what to prune and when to stop. It runs and stores nothing."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from hpsearch.search.history import History
from hpsearch.search.job import FULL_FIDELITY, Cutoffs, Failure, Fidelity, Progress, Result
from hpsearch.search.pruners.pruning import make_pruner
from hpsearch.search.samplers.sampling import Sampler
from hpsearch.spec.objectives import SECONDS, Objectives, Values
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import RECORDED, State, Trial, in_play
from hpsearch.utils import clock
from hpsearch.utils.errors import did_you_mean

_MAX_CURVE_POINTS = 4096
_BEST_OF_OTHER_CODE = 3


class Ending(StrEnum):
    BUDGET = "budget"
    TIMEOUT = "timeout"
    PATIENCE = "patience"
    EXHAUSTED = "exhausted"


@dataclass(frozen=True)
class SearchPlan:
    space: Space
    search: SearchSpec
    objectives: Objectives
    seed: int
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    keep: int = 0
    """How many of the best trials' models to hold on to."""
    fidelity: Fidelity = FULL_FIDELITY

    @property
    def direction(self) -> str:
        return self.objectives.direction


@dataclass
class _Running:
    trial: Trial
    recorded: Values
    began: float
    curve: list[tuple[int, float]] = field(default_factory=list)
    best: float | None = None


def _to_start_with(plan: SearchPlan, trials: list[Trial]) -> list[dict[str, Any]]:
    """TPE also tries again the settings that other code did best with.

    It does not learn those scores: were they on a better scale, it would never leave them.
    """
    usable = plan.search.sampler == "tpe"
    others = [t for t in trials if usable and t.set_aside and plan.space.holds(t.params)]
    best = plan.objectives.ranked(replace(trial, set_aside="") for trial in others)
    return [*plan.search.start, *(trial.params for trial in best[:_BEST_OF_OTHER_CODE])]


class Scheduler:
    def __init__(
        self, plan: SearchPlan, trials: Iterable[Trial] = (), abandoned: Collection[int] = ()
    ) -> None:
        self._plan, self.trials = plan, list(trials)
        tried = [trial.params for trial in in_play(self.trials) if trial.number not in abandoned]
        self._uncounted = len(self.trials) - len(tried)
        failed = [trial.params for trial in in_play(self.trials) if trial.number in abandoned]
        search = plan.search.model_copy(update={"start": _to_start_with(plan, self.trials)})
        self.sampler = Sampler(plan.space, search, plan.objectives, plan.seed, tried, failed)
        self._history = History(
            self.sampler,
            lambda: make_pruner(plan.search.pruner, plan.direction, plan.steps),
            plan.objectives,
            plan.search.reproducible,
            abandoned,
        )
        for trial in self.trials:
            if trial.is_finished:
                self._history.add(trial)
        cells = self.sampler.cells_left()
        limits = [plan.search.trials, None if cells is None else len(tried) + cells]
        self.planned = min((limit for limit in limits if limit is not None), default=None)
        self._waiting = deque(trial.number for trial in self.trials if not trial.is_finished)
        self._is_exhausted = False
        self.running: dict[int, _Running] = {}

    def why_no_more(self) -> Ending | None:
        """Why no further trial is to begin, if so."""
        search = self._plan.search
        begun = len(self.trials) - len(self._waiting) - self._uncounted
        if begun >= (self.planned or math.inf):
            return Ending.BUDGET if self.planned == search.trials else Ending.EXHAUSTED
        if self._waiting:
            return None
        if self._is_exhausted:
            return Ending.EXHAUSTED
        is_stale = self._history.since_best(len(self.trials)) >= (search.patience or math.inf)
        return Ending.PATIENCE if is_stale else None

    def is_ready(self) -> bool:
        """A reproducible search must wait for the trials that the next one learns from."""
        return self._history.is_ready_for(self._waiting[0] if self._waiting else len(self.trials))

    def begin(self, seconds: float = math.inf) -> Trial | None:
        """One that was interrupted, or else a new one that is likely to end within `seconds`."""
        if self._waiting:
            return self.resume(self._waiting[0])
        number, seconds = len(self.trials), math.inf if self._plan.search.reproducible else seconds
        if (params := self._history.sampler_for(number).propose(number, seconds)) is None:
            self._is_exhausted = True
            return None
        return self._run(number, params)

    def resume(self, number: int) -> Trial:
        self._waiting.remove(number)
        return self._run(number, self.trials[number].params)

    def put_back(self, number: int) -> Trial:
        """A running trial is to begin again."""
        trial = self.running.pop(number).trial
        self._waiting = deque(sorted([number, *self._waiting]))
        return self._record(replace(trial, state=State.WAITING))

    def overrule(self, trial: Trial) -> None:
        """Someone else has ended it."""
        self.running.pop(trial.number, None)
        if not self.trials[trial.number].is_finished:
            self._history.add(trial)
        self._waiting = deque(each for each in self._waiting if each != trial.number)
        self._record(trial)

    def cutoffs(self, number: int) -> Cutoffs:
        pruner = self._history.pruner_for(number, self.running[number].recorded)
        return Cutoffs(self._plan.direction, pruner.cutoffs(number))

    def on_result(self, number: int, report: Progress | Result | Failure) -> Trial:
        """The running trial as it stands after this report."""
        running = self.running[number]
        if isinstance(report, Failure):
            return self._finish(running, State.FAIL, reason=report.reason, diverged=report.diverged)
        if isinstance(report, Result) and (lacking := self.lacking(report)):
            known = report.details.get(RECORDED, {})
            reason = f"the trial gave no finite number called '{lacking}', which the study names."
            reason += f" {did_you_mean(lacking, known)}" if known else ""
            return self._finish(running, State.FAIL, reason=reason)
        if isinstance(report, Result):
            details = self._why_unprunable(running) | report.details
            return self._finish(running, State.COMPLETE, value=report.value, details=details)
        if self._should_prune(running, report):
            return self._finish(running, State.PRUNED, value=report.value)
        return self._record(replace(running.trial, curve=tuple(running.curve)))

    def lacking(self, result: Result) -> str | None:
        """A value that the study wants, and the result does not have."""
        given = {self._plan.objectives.metrics[0], SECONDS, *result.details.get(RECORDED, ())}
        return next((name for name in self._plan.objectives.names if name not in given), None)

    def _run(self, number: int, params: dict[str, Any]) -> Trial:
        trial = Trial(number, params, State.RUNNING, started=datetime.now())
        self.running[number] = _Running(trial, self._plan.objectives.foresee(params), clock.now())
        return self._record(trial)

    def _why_unprunable(self, running: _Running) -> dict[str, str]:
        late = [
            n for n in self._plan.objectives.metrics[1:] if n not in (SECONDS, *running.recorded)
        ]
        if not (late and running.curve) or self._plan.search.pruner.name == "none":
            return {}
        return {
            "warning": f"{late[0]} comes only at a trial's end, so no trial can be pruned without "
            "risk to the front. Report it with the first step too."
        }

    def _should_prune(self, running: _Running, progress: Progress) -> bool:
        if running.curve and progress.step <= running.curve[-1][0]:
            return False  # A retry is going over old ground.
        if len(running.curve) == _MAX_CURVE_POINTS:
            del running.curve[1::2]
        running.curve.append((progress.step, progress.value))
        better = min if self._plan.direction == "minimize" else max
        running.best = better(
            progress.value, progress.value if running.best is None else running.best
        )
        running.recorded |= progress.recorded
        # Its seconds so far are the least that it will have taken.
        so_far = {SECONDS: clock.now() - running.began} | running.recorded
        pruner = self._history.pruner_for(number := running.trial.number, so_far)
        return pruner.should_prune(number, progress.step, running.best, progress.value)

    def _finish(self, running: _Running, state: State, **outcome: Any) -> Trial:
        curve = tuple(running.curve)
        outcome.setdefault("details", {RECORDED: running.recorded} if running.recorded else {})
        outcome |= {"ended": datetime.now(), "seconds": clock.now() - running.began}
        trial = replace(running.trial, state=state, curve=curve, **outcome)
        self._history.add(trial)
        del self.running[trial.number]
        return self._record(trial)

    def _record(self, trial: Trial) -> Trial:
        self.trials[trial.number : trial.number + 1] = [trial]
        return trial
