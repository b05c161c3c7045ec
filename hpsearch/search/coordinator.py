"""The search loop: it runs what the scheduler proposes on a backend, and has the trials stored."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from hpsearch.search.backends.base import TICK, Backend, Event
from hpsearch.search.checkpoints import delete_checkpoint
from hpsearch.search.job import Decision, Job, Progress, Result, leg_of, trial_job
from hpsearch.search.plan import Ending, SearchPlan
from hpsearch.search.samplers.warm import COLD
from hpsearch.search.scheduler import Scheduler
from hpsearch.search.storage.records import STOPPED
from hpsearch.search.storage.store import Store
from hpsearch.search.storage.writer import BackgroundWriter, Writer
from hpsearch.spec.trial import (
    RUNGS,
    State,
    Trial,
    first_own,
    in_play,
    suspended,
    without_numbers,
    worth_keeping,
)
from hpsearch.spec.writing import flow
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError

_FLUSH_SECONDS_WHEN_CUT_SHORT = 5
_FAILURES_AT_FIRST = 5
_FAILURES_LATER = 12
_FAILURES_TO_RESUME = 3


class Coordinator:
    """The one search loop. `run` turns it to the end, and `ask` and `tell` turn it by `step`.

    `check` is called before a trial is accepted as finished or paused, and may raise to end it all.
    """

    def __init__(
        self,
        plan: SearchPlan,
        backend: Backend,
        store: Store | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._writer, self._check = Writer(store.table if store else None), check
        self._plan, self._backend, self._store = plan, backend, store
        self.abandoned = store.abandoned if store else set()
        stored, warm = (store.trials, store.warm_start) if store else ([], COLD)
        self._scheduler = Scheduler(plan, stored, self.abandoned, warm)
        self.trials, self.planned = self._scheduler.trials, self._scheduler.planned
        self._running = self._scheduler.running
        self._failures = FailureWatch(
            (t for t in self.trials if t.is_finished or t.rungs), self.abandoned
        )
        self.kept: dict[int, Result] = {}
        self._on_first_kept: Callable[[Result], None] = lambda result: None
        # What trials had reached when time ran out with none complete, by number.
        self.partial: dict[int, Result] = {}
        for trial in self.trials:  # A crash may have come between storing and deleting.
            self._clear_away(trial)

    def run(
        self,
        on_stored: Callable[[Trial], None] = lambda trial: None,
        deadline: Callable[[], float] = lambda: math.inf,
        on_first_kept: Callable[[Result], None] = lambda result: None,
    ) -> Ending:
        """Search until there is a reason to stop. However it ends, no trial stays RUNNING.

        `deadline` may move as trials end. The study's own timeout holds beside it.
        `on_first_kept` gets each family's first result with models, and may raise to end it all.
        """
        self._on_first_kept = on_first_kept
        timeout = clock.now() + (self._plan.search.timeout or math.inf)
        if self._store:
            self._writer = BackgroundWriter(self._store.table)
        try:
            ending = self._search(on_stored, lambda: min(deadline(), timeout))
            self._prune_paused(ending)
            for number in self._running:
                self._backend.stop(number)
            self._running.clear()
            self._writer.close()
            self._give_way(on_stored)
        finally:
            self._writer.close(_FLUSH_SECONDS_WHEN_CUT_SHORT)
            self.trials[:] = [suspended(trial) for trial in self.trials]
            self._announce(on_stored)
        # Whoever keeps models can make one without a trial, unless the trials are at fault.
        can_go_on = ending == Ending.TIMEOUT and self._plan.keep and not self._failures.run
        if ending is None or not (can_go_on or self._has_complete_trial()):
            raise self._give_up(ending)
        return ending

    def step(self, on_stored: Callable[[Trial], None], deadline: float, wait: float = 0) -> None:
        """Fill the backend's slots, and answer what it reports within `wait` seconds.

        No trial begins after `deadline`. Outside `run`, all is stored by the time this returns.
        """
        for added in self._writer.take_enqueued():
            self._scheduler.enqueue(added)
            if added.is_finished:
                self._failures.add(added)
        while self._can_start(deadline):
            if trial := self._scheduler.begin(clock.until(deadline)):
                self._writer.put(trial)
                self._backend.start(self._job(trial, deadline))
        for event in self._backend.events(wait):
            if event.number in self._running:
                self._handle(event)
        if self._plan.pauses and (ending := self.ending(deadline)):
            self._prune_paused(ending)
        self._announce(on_stored)
        self._give_way(on_stored)

    def ending(self, deadline: float) -> Ending | None:
        """Why the search is over, once its last trial has ended too."""
        if self._running or not (ending := self.why_no_more(deadline)):
            return None
        return Ending.TIMEOUT if self.partial else ending

    def why_no_more(self, deadline: float) -> Ending | None:
        """Why no further trial is to begin, if so."""
        is_late = clock.now() >= deadline or (self.partial and not self._has_complete_trial())
        ending = self._scheduler.why_no_more(clock.until(deadline))
        return ending or (Ending.TIMEOUT if is_late else None)

    def adopt(self, number: int) -> None:
        """Take on a WAITING trial that the backend has kept running over a restart."""
        self._writer.put(self._scheduler.adopt(number))

    def _search(
        self, on_stored: Callable[[Trial], None], deadline: Callable[[], float]
    ) -> Ending | None:
        """Why it ended, or None if trials keep failing."""
        while not self._failures.is_broken:
            if ending := self.ending(until := deadline()):
                return ending
            if clock.now() >= until:
                return Ending.TIMEOUT
            self.step(on_stored, until, TICK)
        return None

    def _announce(self, on_stored: Callable[[Trial], None]) -> None:
        for trial in self._writer.take_finished():
            self._clear_away(trial)
            on_stored(trial)

    def _clear_away(self, stored: Trial) -> None:
        """Delete a checkpoint that nothing can go on from. A complete trial may yet win."""
        is_over = stored.state in (State.PRUNED, State.FAIL) and RUNGS in stored.details
        if is_over and self._plan.pauses and self._plan.trials_folder:
            delete_checkpoint(self._plan.trials_folder / str(stored.number))

    def _prune_paused(self, ending: Ending | None = None) -> None:
        for trial in self._scheduler.prune_paused(ending):
            self._writer.put(trial)

    def _has_complete_trial(self) -> bool:
        return any(each.state == State.COMPLETE and not each.set_aside for each in self.trials)

    def _give_way(self, on_stored: Callable[[Trial], None]) -> None:
        """Stop the trials that were ended in the Dashboard. What the database holds stands."""
        for trial in self._writer.take_overruled():
            if trial.number in self._running:
                self._backend.stop(trial.number)
            if not self.trials[trial.number].is_finished:
                self._failures.add(trial)
            self._scheduler.overrule(trial)
            self.kept.pop(trial.number, None)
            on_stored(trial)

    def _can_start(self, deadline: float) -> bool:
        has_room = self._backend.has_room() and not self._writer.is_behind(len(self._running))
        return has_room and not self.why_no_more(deadline) and self._scheduler.is_ready()

    def _job(self, trial: Trial, deadline: float) -> Job:
        plan = self._plan
        # Until a trial is complete, half a trial's models are better than none.
        is_needed = plan.keep and not self._has_complete_trial()
        return replace(
            trial_job(trial, plan.seed, plan.keep > 0, plan.fidelity),
            # With nothing to choose between, no finalist runs again to show its training scores.
            trace=not plan.space.dimensions,
            seconds=clock.until(deadline) if is_needed else math.inf,
            cutoffs=self._scheduler.cutoffs(trial.number),
            leg=leg_of(trial, plan.trials_folder),
        )

    def _handle(self, event: Event) -> None:
        number, report = event.number, event.report
        if isinstance(report, Result) and report.is_partial:
            self.partial[number] = report
            del self._running[number]
            return
        decision, trial = self._scheduler.on_result(number, report), self.trials[number]
        if trial.is_finished or trial.is_paused:
            self._check()
            self._failures.add(trial := replace(trial, details=trial.details | event.details))
            self.trials[number] = trial
        self._writer.put(trial)
        if trial.is_paused:
            self._prune_paused()
        if isinstance(report, Progress):
            (self._backend.go_on if decision == Decision.CONTINUE else self._backend.stop)(number)
        if isinstance(report, Result) and trial.state == State.COMPLETE:
            self._keep(number, report)

    def _keep(self, number: int, result: Result) -> None:
        family_of = self._plan.space.family_of
        families = {family_of(self.trials[each].params) for each in self.kept}
        if result.models and family_of(self.trials[number].params) not in families:
            self._on_first_kept(result)
        self.kept[number] = result
        best = self._plan.objectives.ranked(self.trials[each] for each in self.kept)
        starts = first_own(self.trials) + len(self._plan.search.start)
        best = worth_keeping(best, self._plan.keep, starts, family_of)
        self.kept = {trial.number: self.kept[trial.number] for trial in best}

    def _give_up(self, ending: Ending | None) -> SearchError:
        if run := self._failures.run:
            if self._store:
                # Once the cause is mended, these settings deserve another go.
                self._store.abandon(self._failures.victims())
            again = "" if ending else "\nIf only these settings are at fault, run again for others."
            return SearchError(f"{len(run)} trial(s) in a row failed: {run[-1].reason}{again}")
        counted = (trial for trial in in_play(self.trials) if trial.number not in self.abandoned)
        failed = [trial for trial in counted if trial.state == State.FAIL]
        if failed and all(trial.diverged for trial in failed):
            return SearchError(
                f"all {len(failed)} finished trial(s) diverged. Lower the range of any learning "
                "rate or momentum, and check that the inputs are finite and scaled. Then raise "
                f"`trials` or use another run folder.\nThe last one {failed[-1].reason}"
            )
        nearest, objectives = self._scheduler.sampler.nearest, self._plan.objectives
        if not failed and ending == Ending.EXHAUSTED and nearest is not None:
            return SearchError(
                "no setting in the space keeps to the constraints, so nothing was trained. The "
                f"nearest has {' and '.join(objectives.breaches(objectives.foresee(nearest)))}: "
                f"{flow(nearest)}. Loosen `constraints`, or add smaller networks to `space`."
            )
        if ending == Ending.TIMEOUT:
            if self._plan.search.timeout is None:
                return SearchError("no trial finished within the time limit. Raise `time_limit`.")
            return SearchError("no trial finished within the timeout. Raise `search.timeout`.")
        return SearchError(f"no trial completed. {failed[-1].reason if failed else ''}")


class FailureWatch:
    """A watch for a run of failures with one cause, which tells a broken study from bad settings.

    Trials are taken in the order of their numbers. Failures tend to end first, so in the order
    of ending a few bad settings among many workers would look like a run.

    Each run that was given up makes the next one longer. So bad settings that only look like a
    broken study are got past, and can be tried again at the end without stopping the search.
    """

    def __init__(self, earlier: Iterable[Trial], abandoned: Collection[int]) -> None:
        self._abandoned, self._given_up = abandoned, 0
        self._ahead: dict[int, Trial] = {}
        self._next = 0
        self._has_score = False
        self._unresumed: list[Trial] | None = []
        """The promoted trials that have failed, until one has not."""
        self.run: list[Trial] = []
        self.is_broken = False
        for trial in earlier:
            self.add(trial)
            self.is_broken = False  # The cause may have been mended since.

    def add(self, trial: Trial) -> None:
        """A trial that pauses comes at each rung, and counts as a success from the first."""
        is_failure = trial.state == State.FAIL and not trial.diverged and trial.reason != STOPPED
        if self._unresumed is not None and trial.rungs and not trial.set_aside:
            if trial.state == State.COMPLETE or len(trial.rungs) > 1:
                self._unresumed = None
            elif is_failure and trial.number not in self._abandoned:
                self._unresumed.append(trial)
                if len(self._unresumed) >= _FAILURES_TO_RESUME:
                    self.run, self.is_broken = self._unresumed, True
        if trial.number >= self._next:
            self._ahead[trial.number] = trial
        while self._next in self._ahead and not self.is_broken:
            self._take(self._ahead.pop(self._next))
            self._next += 1

    def victims(self) -> list[int]:
        """The trials of the run, and later ones that failed in the same way."""
        later = (trial for trial in self._ahead.values() if self._continues(trial))
        return [trial.number for trial in (*self.run, *later)]

    def _take(self, trial: Trial) -> None:
        if trial.set_aside or trial.source or trial.diverged or trial.reason == STOPPED:
            return
        if trial.number in self._abandoned:
            self._given_up += 1
            return
        if trial.state != State.FAIL:
            self.run, self._has_score = [], True
            return
        self.run = [*self.run, trial] if self._continues(trial) else [trial]
        limit = _FAILURES_LATER if self._has_score else _FAILURES_AT_FIRST
        self.is_broken = len(self.run) >= limit + self._given_up

    def _continues(self, trial: Trial) -> bool:
        return bool(self.run) and _cause(trial) == _cause(self.run[-1])


def _cause(trial: Trial) -> str:
    return without_numbers(trial.reason.partition("\n")[0])
