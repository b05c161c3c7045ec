"""A search's decisions: what to try, what to prune and when to stop. It runs and stores nothing."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from itertools import takewhile
from typing import Any

from hpsearch.search.history import History
from hpsearch.search.job import (
    FULL_FIDELITY,
    Cutoffs,
    Decision,
    Failure,
    Fidelity,
    Progress,
    Result,
)
from hpsearch.search.pruners.pruning import make_pruner
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.transfer import Transfer
from hpsearch.search.samplers.warm import COLD, WarmStart
from hpsearch.spec.objectives import SECONDS, Objectives, Values
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import RECORDED, State, Trial, as_loss, in_play
from hpsearch.utils import clock
from hpsearch.utils.errors import did_you_mean

_MAX_CURVE_POINTS = 4096


class Ending(StrEnum):
    BUDGET = "budget"
    TIMEOUT = "timeout"
    PATIENCE = "patience"
    TARGET = "target"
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


@dataclass
class _Running:
    trial: Trial
    recorded: Values
    began: float
    curve: list[tuple[int, float]] = field(default_factory=list)
    best: float | None = None


class Scheduler:
    def __init__(
        self,
        plan: SearchPlan,
        trials: Iterable[Trial] = (),
        abandoned: Collection[int] = (),
        warm: WarmStart = COLD,
    ) -> None:
        self._plan, self.trials = plan, list(trials)
        tried = sum(not t.source and t.number not in abandoned for t in in_play(self.trials))
        self._uncounted = len(self.trials) - tried
        guide = Transfer(warm, plan.space, plan.objectives, plan.seed, plan.search.walks_grid)
        self.sampler = make_sampler(
            plan.space, plan.search, plan.objectives, plan.seed, self.trials, abandoned, guide
        )
        self._history = History(
            lambda: make_pruner(plan.search.pruner, plan.objectives.direction, plan.steps),
            plan.objectives,
            plan.search.reproducible,
            abandoned,
            len(list(takewhile(lambda trial: trial.source, self.trials))),
        )
        for trial in self.trials:
            if trial.is_finished:
                self._history.add(trial)
        cells = self.sampler.cells_left()
        limits = [plan.search.trials, None if cells is None else tried + cells]
        self.planned = min((limit for limit in limits if limit is not None), default=None)
        self._waiting = deque(trial.number for trial in self.trials if not trial.is_finished)
        self._is_exhausted = False
        self.running: dict[int, _Running] = {}
        self._paused: dict[int, _Running] = {}

    def why_no_more(self) -> Ending | None:
        """Why no further trial is to begin or to be resumed, if so."""
        return None if self._paused else self._why_none_begins()

    def is_ready(self) -> bool:
        return bool(self._paused) or self._has_history()

    def begin(self, seconds: float = math.inf) -> Trial | None:
        """An interrupted trial, or else a new one that is likely to end within `seconds`.

        Paused trials go on, the oldest first, when no other can begin.
        """
        if self._paused and (self._why_none_begins() or not self._has_history()):
            return self.resume(min(self._paused))
        if self._waiting:
            return self.resume(self._waiting[0])
        number, history = len(self.trials), self._history
        params = self.sampler.suggest(
            number,
            history.finished_for(number),
            history.running_for(self.trials, [*self.running, *self._paused]),
            math.inf if self._plan.search.reproducible else seconds,
        )
        self._is_exhausted = params is None
        return None if params is None else self._run(Trial(number, params, State.WAITING))

    def resume(self, number: int) -> Trial:
        """Run a WAITING trial. A paused one is not judged again on the steps that it has made."""
        trial = self._run(self.trials[number])
        if paused := self._paused.pop(number, None):
            self.running[number] = replace(paused, began=clock.now())
        else:
            self._waiting.remove(number)
        return trial

    def enqueue(self, trial: Trial) -> None:
        """Take on a trial that someone else has added. It waits, or else has been refused."""
        self._record(trial)
        if trial.is_finished:
            self._history.add(trial)
            self._uncounted += 1
        else:
            self.sampler.reserve(trial.params)
            self._waiting.append(trial.number)

    def adopt(self, number: int) -> Trial:
        """Take on a WAITING trial that has in fact been running since it began."""
        started = self.trials[number].started or datetime.now()
        trial, running = replace(self.resume(number), started=started), self.running[number]
        running.trial = trial
        running.began -= max((datetime.now() - started).total_seconds(), 0)
        return self._record(trial)

    def overrule(self, trial: Trial) -> None:
        """Accept that someone else has ended a trial."""
        self.running.pop(trial.number, None)
        self._paused.pop(trial.number, None)
        if not self.trials[trial.number].is_finished:
            self._history.add(trial)
        self._waiting = deque(each for each in self._waiting if each != trial.number)
        self._record(trial)

    def cutoffs(self, number: int) -> Cutoffs:
        pruner = self._history.pruner_for(number, self.running[number].recorded)
        return Cutoffs(self._plan.objectives.direction, pruner.cutoffs(number))

    def on_result(self, number: int, report: Progress | Result | Failure) -> Decision:
        """Decide on a running trial's report, and bring its entry in `trials` up to date."""
        running = self.running[number]
        if isinstance(report, Progress):
            return self._on_progress(running, report)
        if isinstance(report, Result):
            self._on_score(running, report)
        elif report.interrupted:
            self._waiting = deque(sorted([number, *self._waiting]))
            self._record(replace(self.running.pop(number).trial, state=State.WAITING))
        else:
            self._finish(running, State.FAIL, reason=report.reason, diverged=report.diverged)
        return Decision.STOP

    def _why_none_begins(self) -> Ending | None:
        search = self._plan.search
        if any(self.trials[n].source or self.trials[n].is_enqueued for n in self._waiting):
            return None  # These run even if the budget is spent.
        if self._is_on_target():
            return Ending.TARGET
        begun = len(self.trials) - len(self._waiting) - self._uncounted
        if begun >= (self.planned or math.inf):
            return Ending.BUDGET if self.planned == search.trials else Ending.EXHAUSTED
        if self._waiting:
            return None
        if self._is_exhausted:
            return Ending.EXHAUSTED
        is_stale = self._history.since_best(len(self.trials)) >= (search.patience or math.inf)
        return Ending.PATIENCE if is_stale else None

    def _is_on_target(self) -> bool:
        """A reproducible search learns of it with its lag, when other trials may have begun."""
        target, best = self._plan.search.target, self._history.best_loss_for(self._next)
        return target is not None and best <= as_loss(target, self._plan.objectives.direction)

    def _has_history(self) -> bool:
        """A reproducible search must wait for the trials that the next one learns from."""
        return self._history.is_ready_for(self._next)

    @property
    def _next(self) -> int:
        return self._waiting[0] if self._waiting else len(self.trials)

    def _run(self, waiting: Trial) -> Trial:
        trial = replace(waiting, state=State.RUNNING, curve=(), details={}, started=datetime.now())
        foreseen = self._plan.objectives.foresee(trial.params)
        self.running[trial.number] = _Running(trial, foreseen, clock.now())
        return self._record(trial)

    def _on_progress(self, running: _Running, progress: Progress) -> Decision:
        decision, trial = self._decide(running, progress), running.trial
        if decision == Decision.STOP:
            self._finish(running, State.PRUNED, value=progress.value)
            return decision
        if decision == Decision.PAUSE:
            self._paused[trial.number] = self.running.pop(trial.number)
            trial = replace(trial, state=State.WAITING)
        self._record(replace(trial, curve=tuple(running.curve)))
        return decision

    def _on_score(self, running: _Running, result: Result) -> None:
        objectives, known = self._plan.objectives, result.details.get(RECORDED, {})
        given = {objectives.metrics[0], SECONDS, *known}
        if lacking := next((name for name in objectives.names if name not in given), None):
            reason = f"the trial gave no finite number called '{lacking}', which the study names."
            reason += f" {did_you_mean(lacking, known)}" if known else ""
            self._finish(running, State.FAIL, reason=reason)
        else:
            details = self._why_unprunable(running) | result.details
            self._finish(running, State.COMPLETE, value=result.value, details=details)

    def _why_unprunable(self, running: _Running) -> dict[str, str]:
        known = (SECONDS, *running.recorded)
        late = [name for name in self._plan.objectives.metrics[1:] if name not in known]
        if not (late and running.curve) or self._plan.search.pruner.name == "none":
            return {}
        return {
            "warning": f"{late[0]} comes only at a trial's end, so no trial can be pruned without "
            "risk to the front. Report it with the first step too."
        }

    def _decide(self, running: _Running, progress: Progress) -> Decision:
        if running.curve and progress.step <= running.curve[-1][0]:
            return Decision.CONTINUE  # A retry or a resumed trial is going over old ground.
        if len(running.curve) == _MAX_CURVE_POINTS:
            del running.curve[1::2]
        running.curve.append((progress.step, progress.value))
        better = min if self._plan.objectives.direction == "minimize" else max
        value = progress.value
        running.best = value if running.best is None else better(value, running.best)
        running.recorded |= progress.recorded
        # Its seconds so far are the least that it will have taken.
        so_far = {SECONDS: clock.now() - running.began} | running.recorded
        pruner = self._history.pruner_for(number := running.trial.number, so_far)
        return pruner.decide(number, progress.step, running.best, value)

    def _finish(self, running: _Running, state: State, **outcome: Any) -> None:
        curve = tuple(running.curve)
        outcome.setdefault("details", {RECORDED: running.recorded} if running.recorded else {})
        outcome |= {"ended": datetime.now(), "seconds": clock.now() - running.began}
        trial = replace(running.trial, state=state, curve=curve, **outcome)
        self._history.add(trial)
        del self.running[trial.number]
        self._record(trial)

    def _record(self, trial: Trial) -> Trial:
        self.trials[trial.number : trial.number + 1] = [trial]
        return trial
