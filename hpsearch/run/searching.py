"""A run's first half: a pilot if time is short, then the trials."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module

from hpsearch.final.make import fallback_model
from hpsearch.final.pilot import choose_fidelity, describe_fidelity, linear_run, run_pilots
from hpsearch.final.plan import Planner, models_to_keep, trial_run
from hpsearch.final.tasks import Role, Task, TaskRun
from hpsearch.model.file.header import early_caveat
from hpsearch.model.file.model_file import loadable_archive
from hpsearch.objectives.sources import EditWatch
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.introduction import introduction
from hpsearch.report.text import ENDINGS
from hpsearch.run.reruns import seconds_for_reruns
from hpsearch.run.rounds import MUCH_MORE
from hpsearch.run.session import SearchOutcome, Session
from hpsearch.search.backends.base import TICK, Growing
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.history import LAG
from hpsearch.search.job import FULL_FIDELITY, Result
from hpsearch.search.plan import Ending, SearchPlan
from hpsearch.search.samplers.gp.surrogate import one_thread
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.identity import SOURCES
from hpsearch.search.storage.store import Store, StudyKey, open_store, require_trials
from hpsearch.spec.defaults import TRIALS
from hpsearch.spec.families import is_class
from hpsearch.spec.resolved import Resolved
from hpsearch.spec.trial import CUT_DOWN, READ_FROM, Trial, in_play
from hpsearch.spec.writing import yaml_text
from hpsearch.utils import clock
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, SearchError

_NEW_ROUND = (
    "The stored trials were cut down for a far shorter time limit, so a new round begins. They are "
    "set aside, and guide its first trials."
)
_COMPILING = "Compiling the training loop, once for this install"
_SECONDS_BEFORE_ASKING_WHY = 0.5
"""The wait before asking if the kernels are compiled, since importing Numba delays a warm start."""


@contextmanager
def opened_store(session: Session, by_hand: bool = False) -> Iterator[Store]:
    """The study's trials, once the folder is known to be its own and has its study.yaml."""
    study, spec, folder = session.study, session.study.spec, session.folder
    database = Database(folder / files.DATABASE, spec.search.storage)
    if not (folder / files.SUMMARY).exists():
        _check_picked(study, [])
        session.recorder.update()  # It marks the folder as ours, so it comes first.
    if session.recorder.summary.has_scores:
        require_trials(database, spec.name)
    record = study.resolved or Resolved(settings={})
    key = StudyKey(
        spec.name,
        study.objectives,
        study.identity,
        spec.search.start,
        session.same_code,
        study.earlier,
        len(record.written.get("search.start", ())),
        record.round.number if record.round else 0,
        by_hand,
    )
    with open_store(database, key, study.space) as store:
        for note in study.earlier.notes:
            session.listener.note(note)
        for warning in store.warnings:
            session.listener.warn(warning)
        _check_picked(study, store.trials)
        if study.resolved:
            folder.write(files.RESOLVED, study.resolved.model_dump_json(indent=2) + "\n")
        folder.write(files.STUDY, yaml_text(spec.as_mapping()))
        if session.recorder.summary.is_outdated(store.trials):
            withdraw_results(session, store.trials)
        yield store


def _check_picked(study: Study, trials: list[Trial]) -> None:
    if (number := study.spec.winner) is None:
        return
    if number >= len(trials):
        stored = f"trials 0 to {len(trials) - 1}" if trials else "no trial yet. Search first"
        raise InputError(f"the run folder has {stored}.", "winner")
    trial = trials[number]
    if trial.set_aside:
        raise InputError(f"trial {number} is set aside: {trial.set_aside}. Pick another.", "winner")
    if trial.value is None:
        what = "is paused" if trial.is_paused else "was interrupted"
        what = "failed" if trial.is_finished else what
        raise InputError(f"trial {number} {what}. Pick one with a score.", "winner")
    if not study.objectives.allows(trial):
        has = study.objectives.shortfall(trial)
        raise InputError(f"trial {number} has {has}. Loosen `constraints` to pick it.", "winner")


def withdraw_results(session: Session, trials: list[Trial]) -> None:
    """Remove the results of other code or another space, lest they pass for this run's."""
    folder, recorder = session.folder, session.recorder
    recorder.withdraw_model()
    for name in (files.REPORT, files.NEXT, files.DIAGNOSTICS, files.SCORED_TEST):
        (folder / name).unlink(missing_ok=True)
    recorder.summary = recorder.summary.without_conclusions()
    recorder.record(trials)


def search_plan(study: Study) -> SearchPlan:
    spec, keep = study.spec, models_to_keep(study)
    given = study.space, spec.search, study.objectives, spec.seed, study.steps, keep
    families = {name: (each.spec.search.pruner, each.steps) for name, each in study.parts.items()}
    return SearchPlan(*given, resumes=study.resumes, families=families)


def search(session: Session) -> SearchOutcome:
    study, spec, recorder = session.study, session.study.spec, session.recorder
    _start_workers(session)
    with opened_store(session) as store:
        before = _settle_fidelity(session, store)
        fidelity, folder = before.fidelity, study.kind.context.trials_folder
        plan = replace(search_plan(study), fidelity=fidelity, trials_folder=folder)
        plan = replace(plan, trial_seconds=before.trial_seconds)
        # With --same-code, a study whose trials rewrite one of its files can still run.
        sources = {} if session.same_code else study.identity.get(SOURCES, {})
        watch = EditWatch(sources, spec.directory)
        coordinator = Coordinator(plan, session.backend, store, watch.check)
        recorder.record(coordinator.trials)
        try:
            ending = _run_trials(session, coordinator, before)
        except BaseException:
            with suppress(SearchError):  # The first error is the one to tell.
                recorder.record(store.trials)
            raise
    recorder.record(coordinator.trials)
    trials = coordinator.trials

    def runs(results: dict[int, Result]) -> list[TaskRun]:
        return [trial_run(study, trials[n], fidelity, each) for n, each in results.items()]

    for run in runs(coordinator.kept):
        session.executor.offer(run)
    fallbacks, workers = [*before.fallbacks, *runs(coordinator.partial)], session.backend.size()
    return SearchOutcome(
        trials, ending, workers, fidelity, before.growth, fallbacks, coordinator.abandoned
    )


def _start_workers(session: Session) -> None:
    study, listener, backend = session.study, session.listener, session.backend
    spec = study.spec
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


def _settle_fidelity(session: Session, store: Store) -> SearchOutcome:
    """The stored trials' fidelity or, for a new study, what its time limit allows."""
    study, reason = session.study, "This is to fit the time limit."
    settled = SearchOutcome(fidelity=store.fidelity or FULL_FIDELITY)
    if store.fidelity is None:
        if any(trial.set_aside == CUT_DOWN for trial in store.trials):
            session.listener.note(_NEW_ROUND)
        if isinstance(study, SupervisedStudy) and study.spec.time_limit is not None:
            settled = _pilot(session, study)
        store.set_fidelity(settled.fidelity)
    else:
        reason = (
            f"An earlier run chose this, and scores must compare. With {MUCH_MORE} times its time "
            "limit, a new round begins."
        )
    for cut in describe_fidelity(study, settled.fidelity):
        session.listener.note(f"{cut} {reason}")
    return settled


def _pilot(session: Session, study: SupervisedStudy) -> SearchOutcome:
    """Secure a first model, and find what the time allows."""
    budget, linear = session.budget, []
    if session.makes_a_model and not study.kind.is_compiled():
        session.load_for_results()
        linear = linear_run(study)
    # A model that is a little late is better than none, so nothing is saved for the results.
    runs, paces = run_pilots(
        study, session.executor, session.backend.size(), budget.end, session.load_for_results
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
        session.recorder.save_model(fallback_model(study, runs))
    if not paces:
        return SearchOutcome(fallbacks=runs)
    seconds = clock.until(budget.end) - budget.closing_seconds()
    fidelity = choose_fidelity(study, paces, seconds, session.backend.size())
    growth = max(1, *(each.growth for each in paces.values()))
    folds = len(study.folds.numbers(fidelity))
    first = {name: folds * each.seconds_at(fidelity) for name, each in paces.items()}
    return SearchOutcome(fidelity=fidelity, growth=growth, fallbacks=runs, trial_seconds=first)


def _run_trials(session: Session, coordinator: Coordinator, before: SearchOutcome) -> Ending | None:
    """Why the search stopped. None if the study picks its winner, or only needs its model."""
    study, listener = session.study, session.listener
    if study.spec.winner is not None:
        return None
    has_a_winner = not study.objectives.constraints or study.objectives.ranked(coordinator.trials)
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
    with ThreadPoolExecutor(1) as beside, _asking_for_workers(session, coordinator):

        @cache
        def begin_loading() -> Future[None]:
            """Any sooner would delay the first trials, and any later it would idle a core."""
            # A sampler lists the libraries and imports this. Either can deadlock with an import.
            with one_thread():
                import_module("scipy.optimize")
            return beside.submit(session.load_for_results)

        def check_saving(first: Result) -> None:
            """An estimator that cannot be saved is found before the search is spent on it."""
            if any(
                is_class(name) and not name.startswith("sklearn.") for name in study.spec.families
            ):
                begin_loading().result()
                loadable_archive(first.models[:1])

        has_told_source = False

        def on_stored(trial: Trial) -> None:
            nonlocal has_told_source
            if not has_told_source and (source := trial.details.get(READ_FROM)):
                listener.note(f"{study.objectives.metrics[0]} is read from {source}")
                has_told_source = True
            listener.on_stored(trial)
            begin_loading()

        ending = coordinator.run(on_stored, _deadline(session, coordinator, before), check_saving)
    if ending in ENDINGS and study.space.dimensions:
        listener.note(ENDINGS[ending])
    return ending


@contextmanager
def _asking_for_workers(session: Session, coordinator: Coordinator) -> Iterator[None]:
    search = session.study.spec.search

    def could_run() -> int:
        own = (t for t in in_play(coordinator.trials) if t.number not in coordinator.abandoned)
        done, planned = sum(t.is_finished and not t.source for t in own), coordinator.planned
        left = search.workers or TRIALS if planned is None else planned - done
        return min(left, LAG) if search.reproducible else left

    expect = session.backend.expect if isinstance(session.backend, Growing) else lambda _: None
    expect(could_run)
    yield
    expect(lambda: 0)


def _deadline(
    session: Session, coordinator: Coordinator, before: SearchOutcome
) -> Callable[[], float]:
    """The search's deadline. It moves as the trials show what the plan will take."""
    budget, seconds = session.budget, clock.until(session.budget.end)
    if math.isinf(seconds):
        return lambda: math.inf

    def is_done(task: Task) -> bool:
        is_kept = task.role == Role.TRIAL and task.trial in coordinator.kept
        return is_kept or session.executor.has(task)

    def plan_seconds(left: float) -> float:
        if not (session.makes_a_model and isinstance(session.study, SupervisedStudy)):
            workers = session.backend.size()
            return seconds_for_reruns(session.study, coordinator.trials, workers, left)
        trials, workers = in_play(coordinator.trials), session.backend.size()
        planner = Planner(session.study, trials, workers, before.fidelity, before.growth)
        return budget.plan_seconds(planner, left, is_done)

    known: dict[tuple[int, ...], float] = {}

    def deadline() -> float:
        # The plan changes only with the best trials, and with each ten more.
        count = len(coordinator.trials)
        is_early = session.study.spec.search.seeds and count < 50  # It keeps no trial to go by.
        if (state := (*coordinator.kept, -count if is_early else count // 10)) not in known:
            left = seconds - (closing := budget.closing_seconds(coordinator.kept.values()))
            known[state] = budget.end - closing - plan_seconds(left)
        return known[state]

    return deadline
