"""The search loop: propose, start, judge, record."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from hpsearch import clock
from hpsearch.engines.base import TICK, Engine, Event
from hpsearch.errors import SearchError
from hpsearch.goals import SECONDS, Goals, Values
from hpsearch.objectives.base import (
    FULL_EFFORT,
    Cutoffs,
    Effort,
    Failure,
    Job,
    Progress,
    Result,
    derive_seed,
)
from hpsearch.search.failures import FailureWatch
from hpsearch.search.history import History
from hpsearch.search.pruning import make_pruner
from hpsearch.search.sampling import Sampler
from hpsearch.search.store import Store, suspended
from hpsearch.search.writer import Writer
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import flow
from hpsearch.trial import RECORDED, State, Trial, worth_keeping

_FLUSH_SECONDS_WHEN_CUT_SHORT = 5
_MAX_CURVE_POINTS = 4096


class Ending(StrEnum):
    BUDGET = "budget"
    TIMEOUT = "timeout"
    PATIENCE = "patience"
    EXHAUSTED = "exhausted"


@dataclass(frozen=True)
class SearchPlan:
    space: Space
    search: SearchSpec
    goals: Goals
    seed: int
    steps: int | None
    """The most steps that a trial takes, where that is known."""
    keep: int = 0
    """How many of the best trials' models to hold on to."""
    effort: Effort = FULL_EFFORT

    @property
    def direction(self) -> str:
        return self.goals.direction


def trial_job(trial: Trial, seed: int, keep: bool = False, effort: Effort = FULL_EFFORT) -> Job:
    own_seed = derive_seed(seed, "trial", trial.number)
    return Job(trial.number, trial.params, own_seed, keep, effort=effort)


@dataclass
class _Running:
    trial: Trial
    curve: list[tuple[int, float]] = field(default_factory=list)
    best: float | None = None
    recorded: Values = field(default_factory=dict)


class Coordinator:
    def __init__(self, plan: SearchPlan, engine: Engine, store: Store | None = None) -> None:
        self._plan, self._engine, self._store = plan, engine, store
        self.trials = list(store.trials) if store else []
        self.abandoned = store.abandoned if store else set()
        tried = [trial.params for trial in self.trials if trial.number not in self.abandoned]
        self._sampler = sampler = Sampler(plan.space, plan.search, plan.goals, plan.seed, tried)
        self._history = History(
            sampler,
            lambda: make_pruner(plan.search.pruner, plan.direction, plan.steps),
            plan.goals,
            plan.search.reproducible,
            self.abandoned,
        )
        finished = [trial for trial in self.trials if trial.is_finished]
        for trial in finished:
            self._history.add(trial)
        self._failures = FailureWatch(finished, self.abandoned)
        cells = sampler.cells_left()
        limits = [plan.search.trials, None if cells is None else len(tried) + cells]
        self.planned = min((limit for limit in limits if limit is not None), default=None)
        self._interrupted = deque(trial for trial in self.trials if not trial.is_finished)
        self._is_exhausted = False
        self._running: dict[int, _Running] = {}
        self.kept: dict[int, Result] = {}
        # What trials had reached when time ran out with none complete, by number.
        self.partial: dict[int, Result] = {}

    def run(
        self,
        on_stored: Callable[[Trial], None] = lambda trial: None,
        deadline: Callable[[], float] = lambda: math.inf,
    ) -> Ending:
        """Search until there is a reason to stop. However it ends, no trial stays RUNNING.

        `deadline` may move as trials end. The study's own timeout holds beside it.
        """
        timeout = clock.now() + (self._plan.search.timeout or math.inf)
        self._deadline = lambda: min(deadline(), timeout)
        self._writer = Writer(self._store)
        try:
            ending = self._search(on_stored)
            for number in self._running:
                self._engine.stop(number)
            self._running.clear()
            self._writer.close()
            self._give_way(on_stored)
        finally:
            self._writer.close(_FLUSH_SECONDS_WHEN_CUT_SHORT)
            self.trials = [suspended(trial) for trial in self.trials]
            for trial in self._writer.take_finished():
                on_stored(trial)
        # Whoever keeps models can make one without a trial, unless the trials are at fault.
        can_go_on = ending == Ending.TIMEOUT and self._plan.keep and not self._failures.run
        if ending is None or not (can_go_on or self._has_complete_trial()):
            raise self._give_up(ending)
        return ending

    def _has_complete_trial(self) -> bool:
        return any(trial.state == State.COMPLETE for trial in self.trials)

    def _search(self, on_stored: Callable[[Trial], None]) -> Ending | None:
        """Returns None if trials keep failing."""
        while not self._failures.is_broken:
            ending = self._start_trials()
            if ending and not self._running:
                return Ending.TIMEOUT if self.partial else ending
            if clock.now() >= self._deadline():
                return Ending.TIMEOUT
            for event in self._engine.events(TICK):
                if event.number in self._running:
                    self._handle(event)
            for trial in self._writer.take_finished():
                on_stored(trial)
            self._give_way(on_stored)
        return None

    def _give_way(self, on_stored: Callable[[Trial], None]) -> None:
        """Stop the trials that were ended in the Dashboard. What the database holds stands."""
        for trial in self._writer.take_overruled():
            number = trial.number
            if self._running.pop(number, None):
                self._engine.stop(number)
            if not self.trials[number].is_finished:
                self._history.add(trial)
                self._failures.add(trial)
            self._interrupted = deque(each for each in self._interrupted if each.number != number)
            self.kept.pop(number, None)
            self.trials[number] = trial
            on_stored(trial)

    def _start_trials(self) -> Ending | None:
        """Fill the engine. Return why no more trials are to come, if so."""
        search = self._plan.search
        while True:
            is_new = not self._interrupted
            number = len(self.trials) if is_new else self._interrupted[0].number
            begun = len(self.trials) - len(self._interrupted) - len(self.abandoned)
            if begun >= (self.planned or math.inf):
                return Ending.BUDGET if self.planned == search.trials else Ending.EXHAUSTED
            if self._is_exhausted:
                return Ending.EXHAUSTED
            if is_new and self._history.since_best(number) >= (search.patience or math.inf):
                return Ending.PATIENCE
            if clock.now() >= self._deadline() or (self.partial and not self._has_complete_trial()):
                return Ending.TIMEOUT
            if not self._history.is_ready_for(number):
                return None
            if not self._engine.has_room() or self._writer.is_behind(len(self._running)):
                return None
            if not is_new:
                params = self._interrupted.popleft().params
            elif (proposal := self._propose(number)) is not None:
                params = proposal
            else:
                self._is_exhausted = True
                return Ending.EXHAUSTED
            trial = Trial(number, params, State.RUNNING, started=datetime.now())
            self._running[number] = _Running(trial, recorded=self._plan.goals.foresee(params))
            self._record(trial)
            self._engine.start(self._job(trial))

    def _propose(self, number: int) -> Params | None:
        seconds = math.inf if self._plan.search.reproducible else clock.until(self._deadline())
        return self._history.sampler_for(number).propose(number, seconds)

    def _job(self, trial: Trial) -> Job:
        plan = self._plan
        pruner = self._history.pruner_for(trial.number, self._running[trial.number].recorded)
        # Until a trial is complete, half a trial's models are better than none.
        is_needed = plan.keep and not self._has_complete_trial()
        return replace(
            trial_job(trial, plan.seed, plan.keep > 0, plan.effort),
            # With nothing to choose between, no finalist runs again to show its training scores.
            trace=not plan.space.dimensions,
            seconds=clock.until(self._deadline()) if is_needed else math.inf,
            cutoffs=Cutoffs(plan.direction, pruner.cutoffs(trial.number)),
        )

    def _handle(self, event: Event) -> None:
        running, report = self._running[event.number], event.report
        if isinstance(report, Result) and report.is_partial:
            self.partial[event.number] = report
            del self._running[event.number]
        elif isinstance(report, Result) and (lacking := self._lacking(report)):
            self._finish(running, State.FAIL, reason=f"it gave no finite number called '{lacking}'")
        elif isinstance(report, Result):
            details = self._why_unprunable(running) | report.details
            self._finish(running, State.COMPLETE, value=report.value, details=details)
            self._keep(event.number, report)
        elif isinstance(report, Failure):
            self._finish(running, State.FAIL, reason=report.reason, diverged=report.diverged)
        elif self._should_prune(running, report):
            self._engine.stop(event.number)
            self._finish(running, State.PRUNED, value=report.value)
        else:
            self._engine.go_on(event.number)
            self._record(replace(running.trial, curve=tuple(running.curve)))

    def _lacking(self, result: Result) -> str | None:
        given = {self._plan.goals.metrics[0], SECONDS, *result.details.get(RECORDED, ())}
        return next((name for name in self._plan.goals.names if name not in given), None)

    def _why_unprunable(self, running: _Running) -> dict[str, str]:
        late = [n for n in self._plan.goals.metrics[1:] if n not in (SECONDS, *running.recorded)]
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
        so_far = {SECONDS: replace(running.trial, ended=datetime.now()).seconds} | running.recorded
        pruner = self._history.pruner_for(number := running.trial.number, so_far)
        return pruner.should_prune(number, progress.step, running.best)

    def _finish(self, running: _Running, state: State, **outcome: Any) -> None:
        curve = tuple(running.curve)
        outcome.setdefault("details", {RECORDED: running.recorded} if running.recorded else {})
        trial = replace(running.trial, state=state, curve=curve, ended=datetime.now(), **outcome)
        self._record(trial)
        self._history.add(trial)
        self._failures.add(trial)
        del self._running[trial.number]

    def _keep(self, number: int, result: Result) -> None:
        self.kept[number] = result
        best = self._plan.goals.ranked(self.trials[each] for each in self.kept)
        best = worth_keeping(best, self._plan.keep, len(self._plan.search.start))
        self.kept = {trial.number: self.kept[trial.number] for trial in best}

    def _record(self, trial: Trial) -> None:
        self._writer.put(trial)
        self.trials[trial.number : trial.number + 1] = [trial]

    def _give_up(self, ending: Ending | None) -> SearchError:
        if run := self._failures.run:
            if self._store:
                # Once the cause is mended, these settings deserve another go.
                self._store.abandon(self._failures.victims())
            return SearchError(f"{len(run)} trial(s) in a row failed: {run[-1].reason}")
        counted = (trial for trial in self.trials if trial.number not in self.abandoned)
        failed = [trial for trial in counted if trial.state == State.FAIL]
        if failed and all(trial.diverged for trial in failed):
            return SearchError(
                f"all {len(failed)} finished trial(s) diverged. Lower the range of the learning "
                "rate (or of the momentum), and check that the inputs are scaled. Then raise "
                f"`trials` or use another --out.\nThe last one {failed[-1].reason}"
            )
        if (
            not failed
            and ending == Ending.EXHAUSTED
            and (nearest := self._sampler.nearest) is not None
        ):
            goals = self._plan.goals
            return SearchError(
                "no setting in the space keeps to the limits, so nothing was trained. The nearest "
                f"has {' and '.join(goals.breaches(goals.foresee(nearest)))}: {flow(nearest)}. "
                "Loosen `constraints`, or add smaller networks to `space`."
            )
        if ending == Ending.TIMEOUT:
            if self._plan.search.timeout is None:
                return SearchError("no trial finished within the time limit. Raise `time_limit`.")
            return SearchError("no trial finished within the timeout. Raise `search.timeout`.")
        return SearchError(f"no trial completed. {failed[-1].reason if failed else ''}")
