"""The tasks that follow a search. `run` executes this plan, and `check` adds it up.

It has two stages, since the refits and probes depend on what the first one chooses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from hpsearch.final.probes import probe_tasks
from hpsearch.final.tasks import Role, Run, Task, Tier, Timetable, by_priority, timetable
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.folds import EncodedFolds
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.trainer import IterativeTrainer, Trainer
from hpsearch.search.coordinator import trial_job
from hpsearch.search.job import FULL_FIDELITY, Fidelity, Job, Refit, Result, derive_seed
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
class PlanContext:
    """What the plan is made from."""

    study: Study
    trials: Sequence[Trial]
    workers: int
    fidelity: Fidelity = FULL_FIDELITY
    fills_time: bool = False
    """Whether to spend time that is left over on more seeds and refits."""
    growth: float = 1.0
    """The power of the rows that a fit's time grows with."""
    picked: Trial | None = None
    """The study's `winner`, with its score. No other trial has a part in the model."""
    has_blend: bool = False
    """Whether an earlier run blended these trials, and its tasks are to be used as they are."""

    @property
    def supervised(self) -> SupervisedStudy:
        assert isinstance(self.study, SupervisedStudy)
        return self.study

    @property
    def trainer(self) -> Trainer:
        return self.supervised.trainer

    @property
    def folds(self) -> EncodedFolds:
        return self.supervised.folds

    @property
    def best(self) -> list[Trial]:
        return [self.picked] if self.picked else self.study.objectives.ranked(self.trials)

    @property
    def blends(self) -> bool:
        return self.study.spec.blends

    @property
    def is_sampled(self) -> bool:
        return self.fidelity.rows < _LEAST_ROWS_FOR_A_MEMBER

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


def forecast(context: PlanContext, seconds: float, is_done: Callable[[Task], bool]) -> Plan:
    """What fits in `seconds`, without spare tasks. One trial at least is complete."""
    context = replace(context, fills_time=False)
    likely = [trial_run(context, each) for each in context.best[:_USUAL_RUNS_IN_A_BLEND]]
    blend = [(run, 1.0) for run in likely[: None if context.blends else 1]]
    pause = (
        0.0 if isinstance(context.trainer, IterativeTrainer) else min(_RESTART_SECONDS, seconds / 3)
    )
    seconds -= 2 * pause
    share = _SHARE_FOR_VITAL_REFITS if context.needs_refits else _SHARE_FOR_REFITS
    later = second_stage(context, blend, likely[0], share * seconds)
    refits = timetable(later, context.workers, share * seconds)
    first = [
        replace(each, seconds=0) if is_done(each) else each for each in selection_tasks(context)
    ]
    return Plan(timetable(first, context.workers, seconds - refits.seconds), refits, pause)


def trial_run(context: PlanContext, trial: Trial, result: Result | None = None) -> Run:
    """A trial as a run. Without `result` it has what the database holds, and no models."""
    job = trial_job(trial, context.study.spec.seed, keep=True, fidelity=context.fidelity)
    task = Task(Role.TRIAL, job, trial.seconds, trial=trial.number)
    return Run(task, result or Result(trial.value or 0.0, trial.details, seconds=trial.seconds))


def selection_tasks(context: PlanContext) -> list[Task]:
    """The runs that choose the winner, judge the tuning, and are candidates for the blend."""
    study = context.study
    kept = worth_keeping(context.best, models_to_keep(study), len(study.spec.search.start))
    pool = [trial_run(context, each).task for each in kept]
    tasks = [replace(pool[0], least=0), *(replace(t, priority=(Tier.LAST, 0)) for t in pool[1:])]
    if context.study.space.dimensions:
        # Nothing vouches that a variant keeps to the limits.
        has_variants = context.blends and not (study.objectives.constraints or context.picked)
        tasks += [*_fresh_runs(context), *(_variants(context) if has_variants else ())]
    return tasks


def second_stage(context: PlanContext, blend: Blend, winner: Run, seconds: float) -> list[Task]:
    refits = by_priority(
        task for run, weight in blend for task in _refits(context, run, weight, seconds)
    )
    most = _MOST_VITAL_REFITS_OF_A_SAMPLE if context.is_sampled else MOST_REFITS
    is_one_fit = not (context.blends or isinstance(context.trainer, IterativeTrainer))
    if is_one_fit and context.workers > 1 and refits[0].seconds > seconds / 2:
        refits[:1] = _safe_and_bold(refits[0])
    if context.needs_refits:  # The first ones take whatever time there is.
        refits[: context.workers] = [replace(each, least=0) for each in refits[: context.workers]]
    if context.is_sampled:  # What a sample shows need not hold for all the rows.
        return refits[:most]
    search_seconds = sum(trial.seconds for trial in context.trials) / max(context.workers, 1)
    return [
        *refits[:most],
        *probe_tasks(context.supervised, winner, search_seconds, context.workers),
    ]


def _safe_and_bold(refit: Task) -> list[Task]:
    """Two guesses at how many rows fit in the time, for a fit that cannot be cut short."""
    assert refit.job.refit is not None
    safe, bold = (
        replace(refit.job, refit=replace(refit.job.refit, growth=refit.job.refit.growth + error))
        for error in _GROWTH_ERRORS
    )
    bold = replace(bold, seed=derive_seed(bold.seed, "bold"))
    return [replace(refit, job=safe), replace(refit, job=bold, priority=(Tier.SPARE, 0))]


def _fresh_runs(context: PlanContext) -> Iterator[Task]:
    """The untuned model and the best trials, seed by seed."""
    seed, best = context.study.spec.seed, context.best
    tiers = [Tier.FIRST, Tier.SECOND, *[Tier.SPARE] * (_SPARE_SEEDS * context.fills_time)]
    finalists = best[: min(max(len(context.trials) // 10, 2), _MOST_FINALISTS)]
    if context.study.objectives.has_several_metrics:  # A runner-up need not be on the front.
        finalists = best[:1]
    if not context.trainer.is_seeded:  # The best one runs only to score its training rows.
        tiers, finalists = tiers[:1], best[:1]
    for attempt, tier in enumerate(tiers):
        first = attempt * len(finalists)
        fresh = derive_seed(seed, "untuned", *([attempt] if attempt else []))
        job = Job(0, {}, fresh, keep=True, fidelity=context.fidelity)
        yield Task(Role.UNTUNED, job, best[0].seconds, (tier, first))
        for rank, trial in enumerate(finalists, first):
            fresh = derive_seed(seed, "finalist", trial.number, attempt)
            job = Job(0, trial.params, fresh, keep=True, trace=True, fidelity=context.fidelity)
            yield Task(Role.FINALIST, job, trial.seconds, (tier, rank), trial.number)


def _variants(context: PlanContext) -> Iterator[Task]:
    """Ramps overfit a smooth target, and networks without them err elsewhere, so blends gain."""
    seed, trainer = context.study.spec.seed, context.trainer
    if not isinstance(trainer, NetworkTrainer):
        return
    plain = Job(0, {}, 0, keep=True, ramps=False, fidelity=context.fidelity)
    is_wanted = trainer.can_drop_bins and BINS not in context.study.space.dimensions
    for rank, trial in enumerate(context.best[: _MOST_WITHOUT_RAMPS * is_wanted]):
        fresh = derive_seed(seed, "without ramps", trial.number)
        job = replace(plain, params=trial.params, seed=fresh)
        yield Task(Role.VARIANT, job, trial.seconds, (Tier.FIRST, rank), trial.number)
    for rank, params in enumerate(trainer.extra_settings):
        job = replace(plain, params=params, seed=derive_seed(seed, "extra", params))
        yield Task(Role.VARIANT, job, _SECONDS_AN_EXTRA, (Tier.FIRST, rank))


def _refits(context: PlanContext, run: Run, weight: float, seconds: float) -> Iterator[Task]:
    """Heavy runs come first, and a run's first refit before its second."""
    trainer, job, details = context.trainer, run.job, run.result.details
    if not (context.needs_refits or trainer.gains_from_refits(job.params)):
        return
    epochs = 1
    if isinstance(trainer, IterativeTrainer):
        epochs = trainer.refit_epochs(job, details, context.blends)
    pace = run.result.seconds / len(trainer.folds.numbers(job.fidelity))
    more_rows = len(context.supervised.dataset.train) / trainer.folds.rows_learnt(job.fidelity)
    # Trials of format 1 did not record their epochs.
    more_epochs = epochs / details.get("epochs", details.get("best_step", 1))
    encodings, encoding_seconds = _encodings(context, seconds)
    cost = pace * more_epochs * more_rows**context.growth + encoding_seconds

    wanted = len(trainer.folds) if trainer.is_seeded else len(encodings)
    tiers = [Tier.VITAL if context.needs_refits else Tier.SECOND, *[Tier.SECOND] * (wanted - 1)]
    tiers += [Tier.SPARE] * (MOST_REFITS * (context.fills_time and trainer.is_seeded))
    for place, (tier, fold) in enumerate(
        zip(tiers[: None if context.blends else 1], cycle(encodings))
    ):
        refit = Refit(fold, epochs, pace, context.growth)
        yield Task(
            Role.REFIT,
            replace(job, seed=derive_seed(job.seed, "refit", place), trace=False, refit=refit),
            cost,
            priority=(tier, -weight / (place + 1)),
            trial=run.task.trial,
            least=_LEAST_OF_A_REFIT,
            source=run.task,
        )


def _encodings(context: PlanContext, seconds: float) -> tuple[list[int | None], float]:
    """Those that refits take in turn, and the seconds that making one adds to a refit."""
    folds = context.folds
    making = len(context.supervised.dataset.train) * context.supervised.encode_seconds
    if context.folds.all_rows and making <= _MOST_TIME_FOR_ENCODING * seconds:
        return [None], making
    # Each fold has its own bins, which varies the refits. In order of time only the last is whole.
    rows = max(fold.rows for fold in folds)
    return [number for number, fold in enumerate(folds) if fold.rows == rows], 0.0
