"""A search's decisions: what to try, what to prune and when to stop. It runs and stores nothing."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from hpsearch.search.history import History
from hpsearch.search.job import Cutoffs, Decision, Failure, Progress, Result
from hpsearch.search.plan import Ending, SearchPlan
from hpsearch.search.pruners.asha import Ladder
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.transfer import Transfer
from hpsearch.search.samplers.warm import COLD, WarmStart
from hpsearch.spec.objectives import SECONDS, Values
from hpsearch.spec.trial import (
    IS_PAUSED,
    RECORDED,
    RUNGS,
    STOP_STEP,
    Rung,
    State,
    Trial,
    as_loss,
    as_pruned,
    in_play,
    suspended,
)
from hpsearch.utils import clock
from hpsearch.utils.errors import did_you_mean

_MAX_CURVE_POINTS = 4096
_STARTED_AGAIN = (
    "A promoted trial started again from its first step, so it trains those steps twice. Load the "
    "checkpoint in `checkpoint_dir` if there is one, and go on from its step. On several machines, "
    "all must share that folder."
)


@dataclass
class _Running:
    trial: Trial
    recorded: Values
    began: float
    curve: list[tuple[int, float]] = field(default_factory=list)
    best: float | None = None
    warning: str = ""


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
        self.sampler.expect(plan.trial_seconds)
        self._ladder: Ladder | None = None
        if plan.pauses and plan.steps:
            is_open_ended = plan.search.trials is None and self.sampler.cells_left() is None
            self._ladder = Ladder(plan.search.pruner, plan.objectives, plan.steps, is_open_ended)
        self._history = History(
            lambda: plan.pruner(self.trials),
            plan.objectives,
            plan.search.reproducible,
            abandoned,
            len(list(takewhile(lambda trial: trial.source, self.trials))),
        )
        self._waiting: deque[int] = deque()
        for trial in self.trials:
            if trial.is_finished:
                self._history.add(trial)
            elif not (self._ladder and trial.is_paused):
                self._waiting.append(trial.number)
            if self._ladder:
                self._ladder.note(trial)
                if trial.rungs and not trial.is_finished:
                    self.sampler.learn_paused(as_pruned(trial))
        cells = self.sampler.cells_left()
        limits = [plan.search.trials, None if cells is None else tried + cells]
        self.planned = min((limit for limit in limits if limit is not None), default=None)
        self._is_exhausted = False
        self.running: dict[int, _Running] = {}

    def why_no_more(self, seconds: float = math.inf) -> Ending | None:
        """Why no trial is to begin or to be promoted just now, with `seconds` left, if so."""
        if self._promotion(seconds) is not None:
            return None
        is_late = self._ladder and not (self._waiting or self._ladder.has_time(seconds))
        return self._why_none_begins() or (Ending.TIMEOUT if is_late else None)

    def is_ready(self) -> bool:
        """A reproducible search must wait for the trials that the next one learns from."""
        return self._history.is_ready_for(self._next)

    def begin(self, seconds: float = math.inf) -> Trial | None:
        """A promoted or interrupted trial, or else a new one that should end within `seconds`."""
        if (promoted := self._promotion(seconds)) is not None:
            return self._run(self.trials[promoted])
        if self._waiting:
            return self.resume(self._waiting[0])
        number, history = len(self.trials), self._history
        params = self.sampler.suggest(
            number,
            history.finished_for(number),
            history.running_for(self.trials, [n for n in self.running if not self.trials[n].rungs]),
            math.inf if self._plan.search.reproducible else seconds,
        )
        self._is_exhausted = params is None
        return None if params is None else self._run(Trial(number, params, State.WAITING))

    def resume(self, number: int) -> Trial:
        """Run a trial that was interrupted or enqueued."""
        self._waiting.remove(number)
        return self._run(self.trials[number])

    def prune_paused(self, ending: Ending | None = None) -> list[Trial]:
        """End the paused trials that cannot go on: all of them, if the study has its `ending`.

        When time runs out on a study that lacks trials or a winner, the next run needs them.
        """
        if self._ladder is None:
            return []
        to_come = (self.planned or math.inf) - len(self.trials) + self._uncounted
        is_unfinished = ending == Ending.TIMEOUT and (
            self._plan.search.trials or not self._plan.objectives.ranked(self.trials)
        )
        if ending and not is_unfinished:
            numbers = [trial.number for trial in self.trials if trial.is_paused]
        else:
            numbers = self._ladder.hopeless(max(to_come, 0), len(self._waiting) + len(self.running))
        for number in numbers:
            self._history.add(self._record(as_pruned(self.trials[number])))
        return [self.trials[number] for number in numbers]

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
        if isinstance(report, Result) and report.is_paused and (stop := running.trial.stop_step):
            self._pause(running, stop, report)
        elif isinstance(report, Result):
            self._on_score(running, report)
        elif report.is_pruning:
            self._finish(
                running, State.PRUNED, value=next((v for _, v in running.curve[-1:]), None)
            )
        elif report.interrupted:
            self._waiting = deque(sorted([number, *self._waiting]))
            self._record(suspended(self.trials[self.running.pop(number).trial.number]))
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
        return (
            Ending.PATIENCE if search.patience and self._since_best() >= search.patience else None
        )

    def _since_best(self) -> int:
        """Trials end long after they pause, so one that leads at a rung counts as a better one."""
        if self._ladder is None:
            return self._history.since_best(len(self.trials))
        leader = self._ladder.last_leader()
        return 0 if leader is None else len(self.trials) - 1 - leader

    def _promotion(self, seconds: float) -> int | None:
        if self._ladder is None or self._waiting:
            return None
        if (ending := self._why_none_begins()) == Ending.TARGET:
            return None
        running = (each.trial for each in self.running.values())
        return self._ladder.promotion(seconds, ending is None, running)

    def _is_on_target(self) -> bool:
        """A reproducible search learns of it with its lag, when other trials may have begun."""
        target, best = self._plan.search.target, self._history.best_loss_for(self._next)
        return target is not None and best <= as_loss(target, self._plan.objectives.direction)

    @property
    def _next(self) -> int:
        return self._waiting[0] if self._waiting else len(self.trials)

    def _run(self, waiting: Trial) -> Trial:
        """A trial with a checkpoint goes on with its curve. Any other begins again."""
        goes_on = self._plan.resumes and RUNGS in waiting.details
        past = waiting if goes_on else Trial(waiting.number, waiting.params, State.WAITING)
        details: dict[str, Any] = {RUNGS: past.rungs} if self._plan.resumes else {}
        if self._ladder and (stop := self._ladder.stop_for(past)):
            details[STOP_STEP] = stop
        trial = replace(
            waiting, state=State.RUNNING, curve=past.curve, details=details, started=datetime.now()
        )
        recorded = self._plan.objectives.foresee(trial.params) | past.recorded
        self.running[trial.number] = _Running(
            trial, recorded, clock.now() - past.seconds, list(past.curve), self._best_of(past)
        )
        self.running[trial.number].warning = past.details.get("warning", "")
        return self._record(trial)

    def _best_of(self, trial: Trial) -> float | None:
        better = min if self._plan.objectives.direction == "minimize" else max
        return better((value for _, value in trial.curve), default=None)

    def _on_progress(self, running: _Running, progress: Progress) -> Decision:
        if _has_started_again(running.trial, progress.step, self._plan.steps):
            running.warning = _STARTED_AGAIN
        if (decision := self._decide(running, progress)) == Decision.STOP:
            self._finish(running, State.PRUNED, value=progress.value)
        else:
            number = running.trial.number
            self.trials[number] = replace(running.trial, curve=tuple(running.curve))
        return decision

    def _pause(self, running: _Running, step: int, result: Result) -> None:
        trial, seconds = running.trial, clock.now() - running.began
        details: dict[str, Any] = _warning(running) | result.details | {IS_PAUSED: True}
        details[RECORDED] = running.recorded | details.get(RECORDED, {})
        details[RUNGS] = [*trial.rungs, Rung(step, result.value, seconds)]
        curve = tuple(running.curve)
        if curve == trial.curve and trial.last_step < step:  # It reports only at its end.
            curve += ((step, result.value),)
        trial = replace(trial, state=State.WAITING, curve=curve, details=details, seconds=seconds)
        del self.running[trial.number]
        self.sampler.learn_paused(as_pruned(self._record(trial)))

    def _on_score(self, running: _Running, result: Result) -> None:
        objectives, known = self._plan.objectives, result.details.get(RECORDED, {})
        given = {objectives.metrics[0], SECONDS, *known}
        if lacking := next((name for name in objectives.names if name not in given), None):
            reason = f"the trial gave no finite number called '{lacking}', which the study names."
            reason += f" {did_you_mean(lacking, known)}" if known else ""
            self._finish(running, State.FAIL, reason=reason)
        else:
            details = _warning(running) | self._why_unprunable(running) | result.details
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
        if RUNGS in running.trial.details:
            outcome["details"] = outcome["details"] | {RUNGS: running.trial.rungs}
        outcome |= {"ended": datetime.now(), "seconds": clock.now() - running.began}
        trial = replace(running.trial, state=state, curve=curve, **outcome)
        self._history.add(trial)
        del self.running[trial.number]
        self._record(trial)

    def _record(self, trial: Trial) -> Trial:
        self.trials[trial.number : trial.number + 1] = [trial]
        if self._ladder:
            self._ladder.note(trial)
        return trial


def _warning(running: _Running) -> dict[str, Any]:
    return {"warning": running.warning} if running.warning else {}


def _has_started_again(trial: Trial, step: int, steps: int | None) -> bool:
    """Whether a promoted trial repeats its first step or, if steps are counted for it, overruns."""
    if not (trial.rungs and trial.curve):
        return False
    counts_like_rungs = trial.last_step == trial.rungs[-1].step
    return step <= trial.curve[0][0] or (
        counts_like_rungs and step > (trial.stop_step or steps or step)
    )
