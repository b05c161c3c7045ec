"""The tasks that follow a search. `run` executes this plan, and `check` adds it up.

It has two stages, since the refits and probes depend on what the first one chooses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from hpsearch.final.ablation import ablation_tasks
from hpsearch.final.tasks import Blend, Role, Task, TaskRun, Tier, Timetable, by_priority, timetable
from hpsearch.nn import BaseNetwork
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.network.defaults import BINS
from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.search.job import FULL_FIDELITY, Fidelity, Refit, Result, derive_seed, trial_job
from hpsearch.spec.objectives import LATENCY, WEIGHTS
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import Trial, as_error, first_own, worth_keeping

BLEND_CANDIDATES = 16
MOST_REFITS = 25
_MOST_FINALISTS = 4
_SPARE_SEEDS = 4
_GROWTH_ERRORS = 0.3, -0.2
_RESTART_SECONDS = 0.5
_LEAST_OF_A_REFIT = 0.5
_MOST_WITHOUT_BINS = 3
_SECONDS_AN_EXTRA = 0.5
_USUAL_RUNS_IN_A_BLEND = 6
_MOST_VITAL_REFITS_OF_A_SAMPLE = 8
"""Each refit copies the data in its worker."""
_LEAST_ROWS_FOR_A_MEMBER = 0.75
_SHARE_FOR_REFITS, _SHARE_FOR_VITAL_REFITS = 0.45, 0.8
_MOST_TIME_FOR_ENCODING = 0.3
_PROBED_SHARES = (0.5, 0.25)
_SHARE_TO_TEST_THE_PERIOD = 0.8
_SECONDS_FOR_PROBES = 2.0
_SHARE_FOR_PROBES = 0.05
_ROOMY_WIDTH = 64


@dataclass(frozen=True)
class Plan:
    selection: Timetable
    refits: Timetable
    """The refits and probes. Until the selection is made, the best trials stand in for it."""
    pause: float
    """The time before each stage for replacing workers whose fits could not be stopped."""

    @property
    def seconds(self) -> float:
        return self.selection.seconds + self.refits.seconds + 2 * self.pause


def models_to_keep(study: Study) -> int:
    """The number of best trials whose fold models the plan wants."""
    return BLEND_CANDIDATES if study.spec.blends else int(study.spec.final == "best")


def is_sampled(fidelity: Fidelity) -> bool:
    """Whether trials learn too few rows for their models to be members of the final one."""
    return fidelity.rows < _LEAST_ROWS_FOR_A_MEMBER


def needs_refits(spec: StudySpec, fidelity: Fidelity) -> bool:
    """Whether fold models are only a last resort, as when they missed the latest rows."""
    wants_more_rows = spec.validation.time is not None or spec.refit == "all"
    return not spec.blends or is_sampled(fidelity) or wants_more_rows


def search_seconds(trials: Sequence[Trial], workers: int) -> float:
    return sum(trial.seconds for trial in trials) / max(workers, 1)


def trial_run(
    study: Study, trial: Trial, fidelity: Fidelity, result: Result | None = None
) -> TaskRun:
    """A trial as a run. Without `result` it has what the database holds, and no models."""
    part, params = study.split(trial.params)
    job = trial_job(trial, study.spec.seed, keep=True, fidelity=fidelity)
    job = replace(job, params=params, family=part.family)
    task = Task(Role.TRIAL, job, trial.seconds, trial=trial.number)
    return TaskRun(task, result or Result(trial.value or 0.0, trial.details, seconds=trial.seconds))


@dataclass(frozen=True)
class Planner:
    """The maker of the tasks that follow from a search's trials."""

    study: SupervisedStudy
    trials: Sequence[Trial]
    workers: int
    fidelity: Fidelity = FULL_FIDELITY
    growth: float = 1.0
    """The power of the rows that a fit's time grows with."""
    fills_time: bool = False
    """Whether to spend time that is left over on more seeds and refits."""
    picked: Trial | None = None
    """The study's `winner`, with its score. No other trial has a part in the model."""

    @cached_property
    def ranked(self) -> list[Trial]:
        if given := self.study.given_blend:  # Its winner comes first.
            key = self.study.space.key
            sound = {key(each.params): each for each in self.study.objectives.ranked(self.trials)}
            keys = dict.fromkeys(key(each.params) for each in given if each.trial is not None)
            return [sound[each] for each in keys if each in sound]
        return [self.picked] if self.picked else self.study.objectives.ranked(self.trials)

    @cached_property
    def by_family(self) -> dict[str | None, list[Trial]]:
        """The ranked trials of each family that has any, the leading family first."""
        found: dict[str | None, list[Trial]] = {}
        for trial in self.ranked:
            found.setdefault(self.study.space.family_of(trial.params), []).append(trial)
        return found

    @property
    def contenders(self) -> list[Trial]:
        """The trials that may win. They are of one family, whose untuned model they must beat."""
        return next(iter(self.by_family.values()), [])

    @cached_property
    def given_tasks(self) -> dict[Task, float]:
        """The runs of a refit's blend, with their weights. Each trial serves as one of them."""
        study, tasks = self.study, dict[Task, float]()
        trials = {study.space.key(each.params): each for each in self.ranked}
        for place, entry in enumerate(study.given_blend):
            seed = derive_seed(study.spec.seed, "given", place)
            job = study.job(entry.params, seed, keep=True, ramps=entry.bins, fidelity=self.fidelity)
            if entry.trial is None:
                tasks[Task(Role.VARIANT, job, _SECONDS_AN_EXTRA)] = entry.weight
            elif trial := trials.get(study.space.key(entry.params)):
                task = trial_run(study, trial, self.fidelity).task
                if not entry.bins or any(each.key == task.key for each in tasks):
                    task = replace(task, role=Role.VARIANT, job=job)
                tasks[task] = entry.weight
        return tasks

    @property
    def needs_refits(self) -> bool:
        return needs_refits(self.study.spec, self.fidelity)

    def forecast(self, seconds: float, is_done: Callable[[Task], bool]) -> Plan:
        """What fits in `seconds`, without spare tasks. One trial at least is complete."""
        if self.fills_time:
            return replace(self, fills_time=False).forecast(seconds, is_done)
        spec, can_stop = self.study.spec, self.study.can_stop_fits
        best = self.ranked[: _USUAL_RUNS_IN_A_BLEND if spec.blends else 1]
        blend = [(trial_run(self.study, each, self.fidelity), 1.0) for each in best]
        pause = 0.0 if can_stop else min(_RESTART_SECONDS, seconds / 3)
        seconds -= 2 * pause
        share = _SHARE_FOR_VITAL_REFITS if self.needs_refits else _SHARE_FOR_REFITS
        later = self.later_tasks(blend, blend[0][0], share * seconds)
        refits = timetable(later, self.workers, share * seconds)
        first = [replace(t, seconds=0) if is_done(t) else t for t in self.selection_tasks()]
        return Plan(timetable(first, self.workers, seconds - refits.seconds), refits, pause)

    def selection_tasks(self) -> list[Task]:
        """The runs that choose the winner, judge the tuning, and are candidates for the blend."""
        if self.study.given_blend:
            return list(self.given_tasks)
        study, spec = self.study, self.study.spec
        starts = first_own(self.trials) + len(spec.search.start)
        kept = worth_keeping(self.ranked, models_to_keep(study), starts, study.space.family_of)
        best, *rest = (trial_run(study, each, self.fidelity).task for each in kept)
        leaders = {trials[0].number for trials in self.by_family.values()}
        tasks = [replace(best, least=0)]
        for task in rest:
            tier = Tier.FIRST if task.trial in leaders else Tier.LAST
            tasks.append(replace(task, priority=(tier, 0)))
        if study.space.dimensions:
            # Nothing vouches that a variant meets the constraints and the rules.
            network = study.of("network")
            has_variants = spec.blends and not (network.is_restricted or self.picked)
            tasks += [*self._fresh_runs(), *(self._variants(network) if has_variants else ())]
        return tasks

    def later_tasks(self, blend: Blend, winner: TaskRun, seconds: float) -> list[Task]:
        """The tasks of the second stage."""
        ablations = ablation_tasks(self.study.of(winner.job.family), winner, seconds)
        return [*self.refit_tasks(blend, winner, seconds), *ablations]

    def refit_tasks(self, blend: Blend, winner: TaskRun, seconds: float) -> list[Task]:
        study, workers = self.study, self.workers
        refits = by_priority(t for run, weight in blend for t in self._refits(run, weight, seconds))
        most = _MOST_VITAL_REFITS_OF_A_SAMPLE if is_sampled(self.fidelity) else MOST_REFITS
        is_one_fit = not (study.spec.blends or study.of(winner.job.family).can_stop_fits)
        if is_one_fit and workers > 1 and refits[0].seconds > seconds / 2:
            refits[:1] = _safe_and_bold(refits[0])
        refits = refits[:most]
        if study.folds.with_test:  # In pairs, so that both models get a like share of the time.
            refits = [each for task in refits for each in (task, self._with_test(task))]
        if self.needs_refits:  # The first ones take whatever time there is.
            refits[:workers] = [replace(each, least=0) for each in refits[:workers]]
        # What a sample shows need not hold for all the rows, and a refit has no findings.
        if is_sampled(self.fidelity) or self.study.given_blend:
            return refits
        return [*refits, *self._probes(winner)]

    def _fresh_runs(self) -> Iterator[Task]:
        """The untuned model and the best trials, seed by seed."""
        study, seed, best = self.study, self.study.spec.seed, self.contenders
        part, _ = study.split(best[0].params)
        tiers = [Tier.FIRST, Tier.SECOND, *[Tier.SPARE] * (_SPARE_SEEDS * self.fills_time)]
        finalists = best[: min(max(len(self.trials) // 10, 2), _MOST_FINALISTS)]
        if self.study.objectives.has_several_metrics:  # A runner-up need not be on the front.
            finalists = best[:1]
        if not part.trainer.is_seeded:  # The best one runs only to score its training rows.
            tiers, finalists = tiers[:1], best[:1]
        for attempt, tier in enumerate(tiers):
            first = attempt * len(finalists)
            fresh = derive_seed(seed, "untuned", *([attempt] if attempt else []))
            job = part.job({}, fresh, keep=True, fidelity=self.fidelity)
            yield Task(Role.UNTUNED, job, best[0].seconds, (tier, first))
            for rank, trial in enumerate(finalists, first):
                fresh = derive_seed(seed, "finalist", trial.number, attempt)
                job = study.job(trial.params, fresh, keep=True, trace=True, fidelity=self.fidelity)
                yield Task(Role.FINALIST, job, trial.seconds, (tier, rank), trial.number)

    def _variants(self, study: SupervisedStudy) -> Iterator[Task]:
        """Networks without piecewise-linear bins, which overfit a smooth target."""
        seed, trainer, best = study.spec.seed, study.trainer, self.by_family.get(study.family, [])
        if not isinstance(trainer, NetworkTrainer):
            return
        plain = study.job({}, 0, keep=True, ramps=False, fidelity=self.fidelity)
        is_wanted = trainer.can_drop_bins and BINS not in study.space.dimensions
        for rank, trial in enumerate(best[: _MOST_WITHOUT_BINS * is_wanted]):
            fresh = derive_seed(seed, "without ramps", trial.number)
            job = replace(plain, params=self.study.split(trial.params)[1], seed=fresh)
            yield Task(Role.VARIANT, job, trial.seconds, (Tier.FIRST, rank), trial.number)
        for rank, params in enumerate(trainer.extra_settings):
            job = replace(plain, params=params, seed=derive_seed(seed, "extra", params))
            yield Task(Role.VARIANT, job, _SECONDS_AN_EXTRA, (Tier.FIRST, rank))

    def _refits(self, run: TaskRun, weight: float, seconds: float) -> Iterator[Task]:
        """A run's refits. Heavy runs come first, and a run's first refit before its second."""
        study, job, details = self.study.of(run.job.family), run.job, run.result.details
        trainer = study.trainer
        if not (self.needs_refits or trainer.gains_from_refits(job.params)):
            return
        epochs = trainer.refit_epochs(job, details, self.study.spec.blends)
        pace = run.result.seconds / len(trainer.folds.numbers(job.fidelity))
        more_rows = len(self.study.dataset.train) / trainer.folds.rows_learnt(job.fidelity)
        more_epochs = epochs / details.get("epochs", 1)
        encodings, encoding_seconds = _encodings(study, seconds)
        cost = pace * more_epochs * more_rows**self.growth + encoding_seconds

        wanted = len(trainer.folds) if trainer.is_seeded else len(encodings)
        tiers = [Tier.VITAL if self.needs_refits else Tier.SECOND, *[Tier.SECOND] * (wanted - 1)]
        tiers += [Tier.SPARE] * (MOST_REFITS * (self.fills_time and trainer.is_seeded))
        tiers = tiers if self.study.spec.blends else tiers[:1]
        for place, (tier, fold) in enumerate(zip(tiers, cycle(encodings))):
            refit = Refit(fold, epochs, pace, self.growth)
            yield Task(
                Role.REFIT,
                replace(job, seed=derive_seed(job.seed, "refit", place), trace=False, refit=refit),
                cost,
                priority=(tier, -weight / (place + 1)),
                trial=run.task.trial,
                least=_LEAST_OF_A_REFIT,
                source=run.task,
            )

    def _probes(self, winner: TaskRun) -> list[Task]:
        """Fits that explain the winner: the cheap ones, and one to tell drift from overfitting."""
        study, job = self.study.of(winner.job.family), replace(winner.job, keep=False, trace=False)
        model = study.trainer.build(job.params, job.seed)

        def probe(cost: float, change: dict[str, Any], **options: Any) -> Task:
            changed = replace(job, params=job.params | change, **options)
            seconds, source = cost * winner.result.seconds, winner.task
            return Task(Role.PROBE, changed, seconds, (Tier.FIRST, 0), source.trial, source=source)

        wanted = [probe(1, _same_steps(model, share), share=share) for share in _PROBED_SHARES]
        may_grow = {WEIGHTS, LATENCY}.isdisjoint(study.objectives.names) and not study.space.rules
        if isinstance(model, BaseNetwork) and may_grow and _may_underfit(study, winner):
            wanted.insert(0, probe(2, _roomier(model)))
        share = _SHARE_FOR_PROBES * search_seconds(self.trials, self.workers)
        cheap = timetable(wanted, self.workers, max(_SECONDS_FOR_PROBES, share))
        tasks = [task for task, _ in cheap.tasks]
        if study.spec.validation.time is not None:
            tasks.insert(0, probe(1, {}, share=_SHARE_TO_TEST_THE_PERIOD, trace=True))
        return tasks

    def _with_test(self, task: Task) -> Task:
        """The same refit, on the test rows too."""
        dataset, job, seconds = self.study.dataset, task.job, task.seconds
        assert job.refit is not None
        if job.refit.fold is not None:  # No fold's encoding has seen the test rows.
            seconds += len(dataset.train) * self.study.of(job.family).encode_seconds
        refit = replace(job.refit, fold=None, with_test=True)
        job = replace(job, seed=derive_seed(job.seed, "with test"), refit=refit)
        more_rows = 1 + len(dataset.test or ()) / len(dataset.train)
        seconds *= more_rows**self.growth
        return replace(task, role=Role.WITH_TEST, job=job, seconds=seconds)


def _encodings(study: SupervisedStudy, seconds: float) -> tuple[list[int | None], float]:
    """The encodings that refits take in turn, and the seconds that making one adds."""
    folds, making = study.folds, len(study.dataset.train) * study.encode_seconds
    if folds.all_rows and making <= _MOST_TIME_FOR_ENCODING * seconds:
        return [None], making
    # Each fold's own bins vary the refits. In order of time only the last fold is whole.
    rows = max(fold.rows for fold in folds)
    return [number for number, fold in enumerate(folds) if fold.rows == rows], 0.0


def _safe_and_bold(refit: Task) -> list[Task]:
    """Two guesses at how many rows fit in the time, for a fit that cannot be cut short."""
    assert refit.job.refit is not None
    safe, bold = (
        replace(refit.job, refit=replace(refit.job.refit, growth=refit.job.refit.growth + error))
        for error in _GROWTH_ERRORS
    )
    bold = replace(bold, seed=derive_seed(bold.seed, "bold"))
    return [replace(refit, job=safe), replace(refit, job=bold, priority=(Tier.SPARE, 0))]


def _same_steps(model: Any, share: float) -> dict[str, Any]:
    """Make up for fewer rows' fewer steps, which must not be mistaken for lack of data."""
    if not isinstance(model, BaseNetwork):
        return {}
    return {name: round(getattr(model, name) / share) for name in ("max_iter", "n_iter_no_change")}


def _may_underfit(study: SupervisedStudy, winner: TaskRun) -> bool:
    if "training" not in winner.result.details:
        return False
    chance = study.folds.chance(winner.job.fidelity)
    training, validation, constant = (
        as_error(each, study.direction)
        for each in (winner.result.details["training"], winner.result.value, chance)
    )
    return training > 0.85 * validation and training > 0.1 * constant


def _roomier(network: BaseNetwork) -> dict[str, Any]:
    sizes = np.atleast_1d(network.hidden_layer_sizes).tolist()
    wider = [max(size, _ROOMY_WIDTH) for size in [*sizes, *[0] * (2 - len(sizes))]]
    roomy = {"hidden_layer_sizes": wider, "dropout": 0.0, "l1": 0.0, "l2": min(network.l2, 1e-5)}
    roomy["weight_decay"] = min(network.weight_decay, 0.01)
    if network.activation == "identity":
        roomy["activation"] = "relu"
    now = network.get_params() | {"hidden_layer_sizes": sizes}
    return {name: value for name, value in roomy.items() if value != now[name]}
