"""A run's first half: a pilot if time is short, then the trials."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

from hpsearch.final import fidelity as fidelities
from hpsearch.final.finish import fallback
from hpsearch.final.pilot import linear_run, run_pilots
from hpsearch.final.plan import PlanContext, models_to_keep, trial_run
from hpsearch.final.tasks import Role, Task
from hpsearch.model.file.header import early_caveat
from hpsearch.model.file.model_file import loadable_archive
from hpsearch.objectives.sources import EditWatch
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.introduction import introduction
from hpsearch.results.evaluation.conclusion import assembled
from hpsearch.run.session import Searched, Session
from hpsearch.run.winner import check_picked
from hpsearch.search.backends.base import TICK
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.history import LAG
from hpsearch.search.job import FULL_FIDELITY
from hpsearch.search.scheduler import Ending, SearchPlan
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.identity import SOURCES
from hpsearch.search.storage.store import Store, StudyKey, open_store, require_trials
from hpsearch.spec.study import yaml_text
from hpsearch.spec.trial import Trial, in_play
from hpsearch.utils import clock
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import SearchError

_ENDINGS = {
    Ending.TIMEOUT: "The search has used its time.",
    Ending.PATIENCE: "The search ran out of patience: the best trial had stood for long enough.",
    Ending.EXHAUSTED: "The space is used up: every setting in it has been tried.",
}
_OUTDATED_MODEL = f"outdated-{files.MODEL}"
_COMPILING = "Compiling the training loop, once for this install"
_SECONDS_BEFORE_ASKING_WHY = 0.5
"""To ask whether the kernels are compiled is to import Numba, which would delay a warm start."""


@contextmanager
def opened_store(session: Session) -> Iterator[Store]:
    """The study's trials, once the folder is known to be its own and has its study.yaml."""
    study, spec, folder = session.study, session.study.spec, session.folder
    database = Database(folder / files.DATABASE, spec.search.storage)
    if not (folder / files.SUMMARY).exists():
        check_picked(study, [])
        session.recorder.update()  # It marks the folder as ours, so it comes first.
    if session.recorder.has_scores:
        require_trials(database, spec.name)
    key = StudyKey(
        spec.name, study.objectives, study.identity, spec.search.start, session.same_code
    )
    with open_store(database, key, study.space) as store:
        for warning in store.warnings:
            session.listener.warn(warning)
        check_picked(study, store.trials)
        folder.write(files.STUDY, yaml_text(spec.as_mapping()))
        if session.recorder.summary.is_outdated(store.trials):
            _withdraw_results(session, store.trials)
        yield store


def _withdraw_results(session: Session, trials: list[Trial]) -> None:
    """If this run ends early, no result of other code or another space may pass for its own."""
    folder, recorder = session.folder, session.recorder
    if (folder / files.MODEL).exists():
        (folder / files.MODEL).replace(folder / _OUTDATED_MODEL)
        session.listener.note(f"The model of those trials is kept as {_OUTDATED_MODEL}.")
    for name in (files.REPORT, files.NEXT, files.DIAGNOSTICS, files.SCORED_TEST):
        (folder / name).unlink(missing_ok=True)
    recorder.summary = recorder.summary.without_conclusions()
    recorder.record(trials)


def search(session: Session) -> Searched:
    study, spec, recorder = session.study, session.study.spec, session.recorder
    _start_workers(session)
    with opened_store(session) as store:
        before = _settle_fidelity(session, store)
        keep, fidelity = models_to_keep(study), before.context.fidelity
        plan = SearchPlan(
            study.space, spec.search, study.objectives, spec.seed, study.steps, keep, fidelity
        )
        # With --same-code, a study whose trials rewrite one of its files can still run.
        sources = {} if session.same_code else study.identity.get(SOURCES, {})
        coordinator = Coordinator(
            plan, session.backend, store, EditWatch(sources, spec.directory).check
        )
        recorder.record(coordinator.trials)
        try:
            ending = _run_trials(session, coordinator, before.context)
        except BaseException:
            with suppress(SearchError):  # The first error is the one to tell.
                recorder.record(store.trials)
            raise
    recorder.record(coordinator.trials)
    return _hand_over(session, coordinator, ending, before)


def _start_workers(session: Session) -> None:
    study, spec, listener, backend = (
        session.study,
        session.study.spec,
        session.listener,
        session.backend,
    )
    defaults = f"Every setting, defaults included, is in {session.folder / files.STUDY}."
    for note in [*introduction(study), defaults, *study.cuts]:
        listener.note(note)
    for warning in study.warnings:
        listener.warn(warning)
    backend.load(study.evaluator)
    if spec.search.cluster and not study.kind.is_compiled():
        with listener.waiting(_COMPILING):
            study.kind.compile(lambda: None)
    elif spec.time_limit is not None and not study.kind.is_compiled():
        listener.note(f"{_COMPILING}.")  # The workers are at it, and the limit cannot wait.
    if not backend.size():
        listener.note("The cluster has no workers yet. Trials start when one joins.")
    elif spec.search.reproducible and backend.size() > LAG:
        listener.warn(f"A reproducible search keeps at most {LAG} workers busy.")


def _await_workers(session: Session) -> None:
    """Local workers compile as they start, which must not count against the search's timeout."""
    backend, usual = session.backend, clock.now() + _SECONDS_BEFORE_ASKING_WHY
    while not backend.has_room() and clock.now() < usual:
        backend.events(TICK)
    if backend.has_room() or session.study.kind.is_compiled():
        return
    with session.listener.waiting(_COMPILING):
        while not backend.has_room():
            backend.events(TICK)


def _settle_fidelity(session: Session, store: Store) -> Searched:
    """The stored trials' effort or, for a new study, what its time limit allows."""
    study, reason = session.study, "This is to fit the time limit."
    settled = Searched(
        PlanContext(study, [], session.backend.size(), store.fidelity or FULL_FIDELITY)
    )
    if store.fidelity is None:
        if isinstance(study, SupervisedStudy) and study.spec.time_limit is not None:
            settled = _pilot(session, settled.context)
        store.set_fidelity(settled.context.fidelity)
    else:
        reason = "The first run chose this, and scores must compare. Another --out starts afresh."
    for cut in fidelities.describe(study, settled.context.fidelity):
        session.listener.note(f"{cut} {reason}")
    return settled


def _pilot(session: Session, context: PlanContext) -> Searched:
    """Secure a first model, and find what the time allows."""
    study, budget, linear = context.supervised, session.budget, []
    if session.makes_a_model and not study.kind.is_compiled():
        session.load_for_results()
        linear = linear_run(study)
    # A model that is a little late is better than none, so nothing is saved for the results.
    runs, pace = run_pilots(
        study, session.executor, context.workers, budget.end, session.load_for_results
    )
    if not (runs or study.kind.is_compiled()):
        session.listener.warn(
            "The time limit ended before the training loop was compiled. Run `hpsearch check` "
            "once, or give a longer limit."
        )
    runs = runs or linear
    saved = session.folder / files.MODEL  # An early one may be that of a study since changed.
    is_first = session.makes_a_model and (not saved.exists() or early_caveat(saved))
    if runs and is_first and not study.objectives.constraints:
        session.recorder.save_model(
            assembled(context.supervised, {}, fallback(context, runs).members)
        )
    if pace is not None:
        seconds = clock.until(budget.end) - budget.closing_seconds()
        fidelity = fidelities.choose_fidelity(study, pace, seconds, session.backend.size())
        context = replace(context, fidelity=fidelity, growth=max(pace.growth, 1))
    return Searched(context, runs)


def _run_trials(session: Session, coordinator: Coordinator, context: PlanContext) -> Ending | None:
    """None if the study picks its winner, or has no trials to finish and only needs its model."""
    study, listener = session.study, session.listener
    if study.spec.winner is not None:
        return None
    has_a_winner = (
        bool(study.objectives.ranked(coordinator.trials)) or not study.objectives.constraints
    )
    is_done = coordinator.planned is None and has_a_winner
    if is_done and session.only_lacks_its_model(coordinator.trials):
        return None
    if study.spec.time_limit is None and not study.spec.search.cluster:
        _await_workers(session)
    if math.isfinite(session.seconds):
        session.load_for_results()
    seconds = min(clock.until(session.budget.end), study.spec.search.timeout or math.inf)
    earlier = [t for t in in_play(coordinator.trials) if t.number not in coordinator.abandoned]
    shown = None if math.isinf(seconds) else max(seconds, 1e-3)
    listener.search_starts(earlier, coordinator.planned, shown, study.objectives)
    with ThreadPoolExecutor(1) as beside:
        # Any sooner would delay the first trials, and after the search it would idle a core.
        begin_loading = cache(lambda: beside.submit(session.load_for_results))
        # An estimator that cannot be saved is found before the search is spent on it.
        is_unproven = not (study.spec.estimator or "sklearn.").startswith("sklearn.")

        def on_stored(trial: Trial) -> None:
            nonlocal is_unproven
            listener.trial_stored(trial)
            loading = begin_loading()
            if is_unproven and (result := coordinator.kept.get(trial.number)):
                loading.result()
                loadable_archive(result.models[:1])
                is_unproven = False

        ending = coordinator.run(on_stored, _deadline(session, coordinator, context))
    if ending in _ENDINGS and study.space.dimensions:
        listener.note(_ENDINGS[ending])
    return ending


def _deadline(
    session: Session, coordinator: Coordinator, context: PlanContext
) -> Callable[[], float]:
    """The search's. It moves as the trials show what the plan will take."""
    budget, seconds = session.budget, clock.until(session.budget.end)
    if math.isinf(seconds):
        return lambda: math.inf

    def is_done(task: Task) -> bool:
        is_kept = task.role == Role.TRIAL and task.trial in coordinator.kept
        return is_kept or session.executor.has(task)

    known: dict[tuple[int, ...], float] = {}

    def deadline() -> float:
        # The plan changes only with the best trials, and with each ten more.
        if (state := (*coordinator.kept, len(coordinator.trials) // 10)) not in known:
            now = replace(
                context, trials=in_play(coordinator.trials), workers=session.backend.size()
            )
            closing = budget.closing_seconds(coordinator.kept.values())
            known[state] = (
                budget.end - closing - budget.plan_seconds(now, seconds - closing, is_done)
            )
        return known[state]

    return deadline


def _hand_over(
    session: Session, coordinator: Coordinator, ending: Ending | None, before: Searched
) -> Searched:
    spec, trials = session.study.spec, coordinator.trials
    has_work_left = ending == Ending.TIMEOUT or before.context.fidelity != FULL_FIDELITY
    fills_time = has_work_left and spec.time_limit is not None and spec.search.timeout is None
    context = replace(
        before.context, trials=trials, workers=session.backend.size(), fills_time=fills_time
    )
    for number, result in coordinator.kept.items():
        session.executor.offer(trial_run(context, trials[number], result))
    partial = [trial_run(context, trials[n], each) for n, each in coordinator.partial.items()]
    return Searched(context, [*before.fallbacks, *partial], coordinator.abandoned, ending)
