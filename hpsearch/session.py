"""One run of a study in its folder: a pilot if time is short, the search, the plan, the results."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from hpsearch import clock
from hpsearch.engines.base import Engine
from hpsearch.errors import SearchError
from hpsearch.final import effort as efforts
from hpsearch.final.budget import Budget
from hpsearch.final.execute import Executor
from hpsearch.final.finish import Final, finish, stopgap
from hpsearch.final.pilot import linear_run, run_pilots
from hpsearch.final.plan import Outlook, models_to_keep, trial_run
from hpsearch.final.tasks import Role, Run, Task
from hpsearch.listener import Listener
from hpsearch.objectives.base import FULL_EFFORT, Effort
from hpsearch.results import folder as files
from hpsearch.results.conclusion import Conclusion, assembled, conclude, without_a_model
from hpsearch.results.folder import RunFolder
from hpsearch.results.recorder import Recorder
from hpsearch.results.summary import Basis, Summary
from hpsearch.results.task_files import TaskFiles
from hpsearch.search.coordinator import Coordinator, Ending, SearchPlan
from hpsearch.search.database import Database
from hpsearch.search.history import LAG
from hpsearch.search.store import Store, StudyKey, open_store, require_trials
from hpsearch.spec.study import StudySpec, yaml_text
from hpsearch.study import Study
from hpsearch.trial import State, Trial

_ENDINGS = {
    Ending.TIMEOUT: "The search has used its time.",
    Ending.PATIENCE: "The search ran out of patience: the best trial had stood for long enough.",
    Ending.EXHAUSTED: "The space is used up: every setting in it has been tried.",
}
_COMPILING = "Compiling the training loop, once for this install. It takes up to 25 s."


class Session:
    def __init__(
        self, study: Study, folder: RunFolder, engine: Engine, listener: Listener, end: float
    ) -> None:
        """`end` is when the whole run must be over, by `clock.now`."""
        self._study, self._folder, self._engine, self._listener = study, folder, engine, listener
        self._budget, self._recorder = Budget(study, end), Recorder(study, folder, listener)
        self._tasks = TaskFiles(folder / files.TASKS, study, self._recorder.versions)
        self._executor = Executor(engine, self._tasks)
        self._makes_a_model = models_to_keep(study) > 0
        self._stopgaps: list[Run] = []
        self._outlook = Outlook(study, [], workers=1)
        self._abandoned: set[int] = set()
        self._only_mends = False

    def run(self, written: StudySpec) -> tuple[Summary, list[Trial]]:
        """`written` is the study as the user gave it."""
        self._start_workers()
        self._search()
        self._conclude(written)
        from hpsearch.views.report import report_html  # The first trial need not wait for Jinja.

        folder, summary, trials = self._folder, self._recorder.summary, list(self._outlook.trials)
        html = report_html(self._study.spec, summary, trials, folder.diagnostics(), folder.path)
        folder.write(files.REPORT, html)
        return summary, trials

    def _start_workers(self) -> None:
        study, spec, listener, engine = self._study, self._study.spec, self._listener, self._engine
        for note in [*study.description(), *study.cuts]:
            listener.note(note)
        for warning in study.warnings:
            listener.warn(warning)
        if spec.time_limit is None or spec.search.cluster:
            study.kind.compile(lambda: listener.note(_COMPILING))
        elif not study.kind.is_compiled():
            listener.note(_COMPILING)  # The workers do it, since they can be stopped.
        engine.load(study.objective)
        if not engine.size():
            listener.note("The cluster has no workers yet. Trials start when one joins.")
        elif spec.search.reproducible and engine.size() > LAG:
            listener.warn(f"A reproducible search keeps at most {LAG} workers busy.")

    def _search(self) -> None:
        study, spec, recorder = self._study, self._study.spec, self._recorder
        database = Database(self._folder / files.DATABASE, spec.search.storage)
        if not (self._folder / files.SUMMARY).exists():
            recorder.update()  # It marks the folder as ours, so it comes first.
        if recorder.has_scores:
            require_trials(database, spec.name)
        key = StudyKey(spec.name, study.direction, study.identity)
        with open_store(database, key, study.space) as store:
            for warning in store.warnings:
                self._listener.warn(warning)
            self._folder.write(files.STUDY, yaml_text(spec.as_mapping()))
            effort, keep = self._effort(store), models_to_keep(study)
            plan = SearchPlan(
                study.space, spec.search, study.direction, spec.seed, study.steps, keep, effort
            )
            coordinator = Coordinator(plan, self._engine, store)
            self._outlook = replace(self._outlook, trials=coordinator.trials, effort=effort)
            recorder.record(coordinator.trials)
            try:
                ending = self._run_trials(coordinator)
            except BaseException:
                with suppress(SearchError):  # The first error is the one to tell.
                    recorder.record(store.trials)
                raise
        recorder.record(coordinator.trials)
        self._take_over(coordinator, ending)

    def _effort(self, store: Store) -> Effort:
        """The stored trials' effort or, for a new study, what its time limit allows."""
        study, effort = self._study, store.effort
        if effort is None:
            is_hurried = study.learning is not None and study.spec.time_limit is not None
            store.set_effort(effort := self._pilot() if is_hurried else FULL_EFFORT)
            reason = "This is to fit the time limit."
        else:
            reason = (
                "The first run chose this, and scores must compare. Another --out starts afresh."
            )
        for cut in efforts.describe(study, effort):
            self._listener.note(f"{cut} {reason}")
        return effort

    def _pilot(self) -> Effort:
        """Secure a first model, and find what the time allows."""
        study, budget = self._study, self._budget
        if self._makes_a_model and not study.kind.is_compiled():
            self._load_for_results()
            self._stopgaps = linear_run(study)
        # A model that is a little late is better than none, so nothing is saved for the results.
        runs, pace = run_pilots(study, self._executor, budget.end, self._load_for_results)
        self._stopgaps = runs or self._stopgaps
        if not (runs or study.kind.is_compiled()):
            self._listener.warn(
                "The time limit ended before the training loop was compiled. Run `hpsearch check` "
                "once, or give a longer limit."
            )
        if self._makes_a_model and self._stopgaps and not (self._folder / files.MODEL).exists():
            assert study.learning is not None
            early = stopgap(self._outlook, self._stopgaps)
            self._recorder.save_model(assembled(study.learning, {}, early.members))
        if pace is None:
            return FULL_EFFORT
        self._outlook = replace(self._outlook, growth=max(pace.growth, 1))
        seconds = clock.until(budget.end) - budget.closing_seconds()
        return efforts.choose_effort(study, pace, seconds, self._engine.size())

    def _load_for_results(self) -> None:
        """Make the slow imports now, so that they need no guess of their time later."""
        import_module("hpsearch.views.report")
        if self._makes_a_model:
            import_module("hpsearch.results.model_file")
            if self._study.kind.is_compiled():
                self._study.objective.warm_up()

    def _run_trials(self, coordinator: Coordinator) -> Ending:
        study, spec, listener = self._study, self._study.spec, self._listener
        is_open_ended = coordinator.planned is None
        if is_open_ended and self._results_stand() and self._recorder.model_is_lost():
            self._only_mends = True
            return Ending.BUDGET
        if spec.time_limit or spec.search.timeout:
            self._load_for_results()
        seconds = min(clock.until(self._budget.end), spec.search.timeout or math.inf)
        earlier = [t for t in coordinator.trials if t.number not in coordinator.abandoned]
        shown = None if math.isinf(seconds) else max(seconds, 1e-3)
        listener.search_starts(earlier, coordinator.planned, shown, study.direction)
        ending = coordinator.run(listener.trial_stored, self._search_deadline(coordinator))
        if ending in _ENDINGS and study.space.dimensions:
            listener.note(_ENDINGS[ending])
        return ending

    def _search_deadline(self, coordinator: Coordinator) -> Callable[[], float]:
        """It moves as the trials show what the plan will take."""
        budget, seconds = self._budget, clock.until(self._budget.end)
        if math.isinf(seconds):
            return lambda: math.inf

        @lru_cache(1)
        def given(best: tuple[int, ...]) -> float:
            outlook = replace(self._outlook, trials=coordinator.trials, workers=self._engine.size())
            closing = budget.closing_seconds(coordinator.kept.values())

            def is_done(task: Task) -> bool:
                is_kept = task.role == Role.TRIAL and task.trial in coordinator.kept
                return is_kept or self._executor.has(task)

            return budget.end - closing - budget.plan_seconds(outlook, seconds - closing, is_done)

        return lambda: given((*coordinator.kept, len(coordinator.trials) // 10))

    def _take_over(self, coordinator: Coordinator, ending: Ending) -> None:
        """Take what the search has made."""
        trials, effort = coordinator.trials, self._outlook.effort
        has_work_left = ending == Ending.TIMEOUT or effort != FULL_EFFORT
        fills_time = (
            has_work_left
            and self._study.spec.time_limit is not None
            and not self._study.spec.search.timeout
        )
        self._outlook = replace(
            self._outlook, trials=trials, workers=self._engine.size(), fills_time=fills_time
        )
        self._abandoned = coordinator.abandoned
        for number, result in coordinator.kept.items():
            self._executor.offer(trial_run(self._outlook, trials[number], result))
        self._stopgaps += [
            trial_run(self._outlook, trials[n], each) for n, each in coordinator.partial.items()
        ]

    def _basis(self, was_cut: bool = False) -> Basis:
        spec = self._study.spec
        finished = sum(trial.is_finished for trial in self._outlook.trials)
        return Basis(
            trials=finished, final=str(spec.final), seconds=self._seconds if was_cut else None
        )

    @property
    def _seconds(self) -> float:
        spec = self._study.spec
        return min(spec.time_limit or math.inf, spec.search.timeout or math.inf)

    def _results_stand(self) -> bool:
        """Whether no trial is new, and there is no more time than when something was cut."""
        basis = self._recorder.summary.concluded
        if basis is None or (basis.seconds and basis.seconds < self._seconds):
            return False
        return basis.model_copy(update={"seconds": None}) == self._basis()

    def _conclude(self, written: StudySpec) -> None:
        recorder, listener, outlook = self._recorder, self._listener, self._outlook
        stands = self._results_stand() and bool(outlook.best)
        if stands and not recorder.model_is_lost():
            listener.note("No trial is new, so the results stand. Raise --trials for more.")
            return
        if stands:
            listener.note(f"{files.MODEL} is missing or damaged, so it is made again.")
        self._warn_of_trials()
        if not self._makes_a_model:
            ending = without_a_model(outlook)
        else:
            final = self._finish()
            if (
                final.selection is None
                and recorder.summary.best
                and recorder.summary.model
                and not recorder.model_is_lost()
            ):
                listener.warn("There was no time to better the earlier model, so it is kept.")
                return
            ending = self._assess(final, is_new=not stands)
        cuts = [*self._study.cuts, *efforts.describe(self._study, outlook.effort), *ending.cuts]
        basis = self._basis(was_cut=bool(ending.cuts))
        recorder.conclude(written, replace(ending, cuts=cuts), outlook.trials, basis)
        if self._makes_a_model:
            self._tasks.keep_only(run.task.key for run in final.runs)

    def _finish(self) -> Final:
        seconds = self._budget.after_timeout + (self._seconds if self._only_mends else 0)
        final = finish(
            self._outlook,
            self._executor,
            self._budget,
            seconds,
            self._stopgaps,
            self._listener.stage,
        )
        self._engine.close()
        for warning in final.warnings:
            self._listener.warn(warning)
        return final

    def _assess(self, final: Final, is_new: bool) -> Conclusion:
        """Making a lost model again informs no choice, so it is no new look at the test rows."""
        earlier = self._recorder.summary.test
        look = earlier.looks + is_new if earlier else 1
        ending = conclude(self._outlook, final, look, self._budget.end)
        if ending.test and look > 1:
            self._listener.warn(
                f"The test rows have now scored {look} models of this study. If their scores "
                "guided your changes, the test score is optimistic."
            )
        return ending

    def _warn_of_trials(self) -> None:
        trials = [trial for trial in self._outlook.trials if trial.number not in self._abandoned]
        for warning in dict.fromkeys(
            t.details["warning"] for t in trials if "warning" in t.details
        ):
            self._listener.warn(warning)
        if failed := [t for t in trials if t.state == State.FAIL and not t.diverged]:
            reason = failed[-1].reason.partition("\n")[0]
            self._listener.warn(f"{len(failed)} trial(s) failed. The last: {reason}")
