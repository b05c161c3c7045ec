"""The tasks that follow a search. `run` executes this plan, and `check` adds it up.

It has two stages, since the refits and probes depend on what the first one chooses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from hpsearch.final.probes import probe_tasks
from hpsearch.final.tasks import Role, Run, Task, Tier, Timetable, by_priority, timetable
from hpsearch.objectives.study import Learning, Study
from hpsearch.objectives.supervised.family import Learner
from hpsearch.search.coordinator import trial_job
from hpsearch.search.job import FULL_EFFORT, Effort, Job, Refit, Result, derive_seed
from hpsearch.spec.network_defaults import BINS
from hpsearch.spec.trial import Trial, worth_keeping

BLEND_CANDIDATES = 16
MOST_REFITS = 25
_MOST_FINALISTS = 4
_SPARE_SEEDS = 4
_GROWTH_ERRORS = 0.3, -0.2
_RESTART_SECONDS = 0.5
_LEAST_OF_A_REFIT = 0.5
_MOST_WITHOUT_RAMPS = 3
_SECONDS_AN_EXTRA = 0.5
_USUAL_RUNS_IN_A_BLEND = 6
_MOST_VITAL_REFITS_OF_A_SAMPLE = 8
"""Each copies the data in its worker."""
_LEAST_ROWS_FOR_A_MEMBER = 0.75
_SHARE_FOR_REFITS, _SHARE_FOR_VITAL_REFITS = 0.45, 0.8
_MOST_TIME_FOR_ENCODING = 0.3

Blend = Sequence[tuple[Run, float]]
"""Runs and their weights."""


@dataclass(frozen=True)
class Outlook:
    """What the plan is made from."""

    study: Study
    trials: Sequence[Trial]
    workers: int
    effort: Effort = FULL_EFFORT
    fills_time: bool = False
    """Whether to spend time that is left over on more seeds and refits."""
    growth: float = 1.0
    """The power of the rows that a fit's time grows with."""
    picked: Trial | None = None
    """The study's `winner`, with its score. No other trial has a part in the model."""
    has_blend: bool = False
    """Whether an earlier run blended these trials, and its tasks are to be used as they are."""

    @property
    def learning(self) -> Learning:
        assert self.study.learning is not None
        return self.study.learning

    @property
    def learner(self) -> Learner:
        return self.learning.learner

    @property
    def best(self) -> list[Trial]:
        return [self.picked] if self.picked else self.study.goals.ranked(self.trials)

    @property
    def blends(self) -> bool:
        return self.study.spec.blends

    @property
    def is_sampled(self) -> bool:
        return self.effort.rows < _LEAST_ROWS_FOR_A_MEMBER

    @property
    def needs_refits(self) -> bool:
        """Whether fold models are only a last resort, as when they missed the latest rows."""
        return not self.blends or self.is_sampled or self.study.spec.validation.time is not None


@dataclass(frozen=True)
class Plan:
    selection: Timetable
    refits: Timetable
    """With the probes. Until the selection is made, the best trials stand in for it."""
    pause: float
    """Before each stage, for workers to be replaced if their fits could not be stopped."""

    @property
    def seconds(self) -> float:
        return self.selection.seconds + self.refits.seconds + 2 * self.pause


def models_to_keep(study: Study) -> int:
    """Of how many of the best trials the plan wants the fold models."""
    return BLEND_CANDIDATES if study.spec.blends else int(study.spec.final == "best")


def forecast(outlook: Outlook, seconds: float, is_done: Callable[[Task], bool]) -> Plan:
    """What fits in `seconds`, without spare tasks. One trial at least is complete."""
    outlook = replace(outlook, fills_time=False)
    likely = [trial_run(outlook, each) for each in outlook.best[:_USUAL_RUNS_IN_A_BLEND]]
    blend = [(run, 1.0) for run in likely[: None if outlook.blends else 1]]
    pause = 0.0 if outlook.learner.has_epochs else min(_RESTART_SECONDS, seconds / 3)
    seconds -= 2 * pause
    share = _SHARE_FOR_VITAL_REFITS if outlook.needs_refits else _SHARE_FOR_REFITS
    later = second_stage(outlook, blend, likely[0], share * seconds)
    refits = timetable(later, outlook.workers, share * seconds)
    first = [
        replace(each, seconds=0) if is_done(each) else each for each in selection_tasks(outlook)
    ]
    return Plan(timetable(first, outlook.workers, seconds - refits.seconds), refits, pause)


def trial_run(outlook: Outlook, trial: Trial, result: Result | None = None) -> Run:
    """A trial as a run. Without `result` it has what the database holds, and no models."""
    job = trial_job(trial, outlook.study.spec.seed, keep=True, effort=outlook.effort)
    task = Task(Role.TRIAL, job, trial.seconds, trial=trial.number)
    return Run(task, result or Result(trial.value or 0.0, trial.details, seconds=trial.seconds))


def selection_tasks(outlook: Outlook) -> list[Task]:
    """The runs that choose the winner, judge the tuning, and are candidates for the blend."""
    study = outlook.study
    kept = worth_keeping(outlook.best, models_to_keep(study), len(study.spec.search.start))
    pool = [trial_run(outlook, each).task for each in kept]
    tasks = [replace(pool[0], least=0), *(replace(t, priority=(Tier.LAST, 0)) for t in pool[1:])]
    if outlook.study.space.dimensions:
        # Nothing vouches that a variant keeps to the limits.
        has_variants = outlook.blends and not (study.goals.limits or outlook.picked)
        tasks += [*_fresh_runs(outlook), *(_variants(outlook) if has_variants else ())]
    return tasks


def second_stage(outlook: Outlook, blend: Blend, winner: Run, seconds: float) -> list[Task]:
    refits = by_priority(
        task for run, weight in blend for task in _refits(outlook, run, weight, seconds)
    )
    most = _MOST_VITAL_REFITS_OF_A_SAMPLE if outlook.is_sampled else MOST_REFITS
    is_one_fit = not (outlook.blends or outlook.learner.has_epochs)
    if is_one_fit and outlook.workers > 1 and refits[0].seconds > seconds / 2:
        refits[:1] = _safe_and_bold(refits[0])
    if outlook.needs_refits:  # The first ones take whatever time there is.
        refits[: outlook.workers] = [replace(each, least=0) for each in refits[: outlook.workers]]
    if outlook.is_sampled:  # What a sample shows need not hold for all the rows.
        return refits[:most]
    search_seconds = sum(trial.seconds for trial in outlook.trials) / max(outlook.workers, 1)
    return [*refits[:most], *probe_tasks(outlook.study, winner, search_seconds, outlook.workers)]


def _safe_and_bold(refit: Task) -> list[Task]:
    """Two guesses at how many rows fit in the time, for a fit that cannot be cut short."""
    assert refit.job.refit is not None
    safe, bold = (
        replace(refit.job, refit=replace(refit.job.refit, growth=refit.job.refit.growth + error))
        for error in _GROWTH_ERRORS
    )
    bold = replace(bold, seed=derive_seed(bold.seed, "bold"))
    return [replace(refit, job=safe), replace(refit, job=bold, priority=(Tier.SPARE, 0))]


def _fresh_runs(outlook: Outlook) -> Iterator[Task]:
    """The untuned model and the best trials, seed by seed."""
    seed, best = outlook.study.spec.seed, outlook.best
    tiers = [Tier.FIRST, Tier.SECOND, *[Tier.SPARE] * (_SPARE_SEEDS * outlook.fills_time)]
    finalists = best[: min(max(len(outlook.trials) // 10, 2), _MOST_FINALISTS)]
    if outlook.study.goals.has_several_metrics:  # A runner-up need not be on the front.
        finalists = best[:1]
    if not outlook.learner.is_seeded:  # The best one runs only to score its training rows.
        tiers, finalists = tiers[:1], best[:1]
    for attempt, tier in enumerate(tiers):
        first = attempt * len(finalists)
        fresh = derive_seed(seed, "untuned", *([attempt] if attempt else []))
        job = Job(0, {}, fresh, keep=True, effort=outlook.effort)
        yield Task(Role.UNTUNED, job, best[0].seconds, (tier, first))
        for rank, trial in enumerate(finalists, first):
            fresh = derive_seed(seed, "finalist", trial.number, attempt)
            job = Job(0, trial.params, fresh, keep=True, trace=True, effort=outlook.effort)
            yield Task(Role.FINALIST, job, trial.seconds, (tier, rank), trial.number)


def _variants(outlook: Outlook) -> Iterator[Task]:
    """Ramps overfit a smooth target, and networks without them err elsewhere, so blends gain."""
    seed, learner = outlook.study.spec.seed, outlook.learner
    plain = Job(0, {}, 0, keep=True, ramps=False, effort=outlook.effort)
    is_wanted = learner.can_drop_ramps and BINS not in outlook.study.space.dimensions
    for rank, trial in enumerate(outlook.best[: _MOST_WITHOUT_RAMPS * is_wanted]):
        fresh = derive_seed(seed, "without ramps", trial.number)
        job = replace(plain, params=trial.params, seed=fresh)
        yield Task(Role.VARIANT, job, trial.seconds, (Tier.FIRST, rank), trial.number)
    for rank, params in enumerate(learner.extra_settings):
        job = replace(plain, params=params, seed=derive_seed(seed, "extra", params))
        yield Task(Role.VARIANT, job, _SECONDS_AN_EXTRA, (Tier.FIRST, rank))


def _refits(outlook: Outlook, run: Run, weight: float, seconds: float) -> Iterator[Task]:
    """Heavy runs come first, and a run's first refit before its second."""
    learner, job, details = outlook.learner, run.job, run.result.details
    if not (outlook.needs_refits or learner.gains_from_refits(job.params)):
        return
    epochs = learner.refit_epochs(job, details, outlook.blends)
    pace = run.result.seconds / len(learner.fold_numbers(job.effort))
    more_rows = len(outlook.learning.dataset.train) / learner.rows_learnt(job.effort)
    # Trials of format 1 did not record their epochs.
    more_epochs = epochs / details.get("epochs", details.get("best_step", 1))
    encodings, encoding_seconds = _encodings(outlook, seconds)
    cost = pace * more_epochs * more_rows**outlook.growth + encoding_seconds

    wanted = len(learner.folds) if learner.is_seeded else len(encodings)
    tiers = [Tier.VITAL if outlook.needs_refits else Tier.SECOND, *[Tier.SECOND] * (wanted - 1)]
    tiers += [Tier.SPARE] * (MOST_REFITS * (outlook.fills_time and learner.is_seeded))
    for place, (tier, fold) in enumerate(
        zip(tiers[: None if outlook.blends else 1], cycle(encodings))
    ):
        refit = Refit(fold, epochs, pace, outlook.growth)
        yield Task(
            Role.REFIT,
            replace(job, seed=derive_seed(job.seed, "refit", place), trace=False, refit=refit),
            cost,
            priority=(tier, -weight / (place + 1)),
            trial=run.task.trial,
            least=_LEAST_OF_A_REFIT,
            source=run.task,
        )


def _encodings(outlook: Outlook, seconds: float) -> tuple[list[int | None], float]:
    """Those that refits take in turn, and the seconds that making one adds to a refit."""
    folds = outlook.learner.folds
    making = len(outlook.learning.dataset.train) * outlook.learning.encode_seconds
    if outlook.learner.all_rows and making <= _MOST_TIME_FOR_ENCODING * seconds:
        return [None], making
    # Each fold has its own bins, which varies the refits. In order of time only the last is whole.
    rows = max(fold.rows for fold in folds)
    return [number for number, fold in enumerate(folds) if fold.rows == rows], 0.0
