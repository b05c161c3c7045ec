"""Choosing the winner: the best few trials run again on fresh seeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count
from statistics import fmean

from hpsearch.engines.base import Engine
from hpsearch.objectives.base import Job, Result, derive_seed
from hpsearch.results.scheduling import run_longest_first
from hpsearch.results.summary import Finalist
from hpsearch.search.coordinator import trial_job
from hpsearch.spec.space import Params
from hpsearch.study import Study
from hpsearch.trial import Trial, as_loss, ranked

BLEND_CANDIDATES = 12
_MOST_FINALISTS = 4
_FRESH_SEEDS = 2
_SHARE_OF_TIMEOUT = 0.25
_MOST_WITHOUT_RAMPS = 3
_SHARE_WITHOUT_RAMPS = 0.3
_SHARE_FOR_EXTRAS = 0.3
SECONDS_AN_EXTRA = 1.0


@dataclass(frozen=True, eq=False)
class Run:
    """A job that finished, with its fold models."""

    trial: Trial | None
    """None for the untuned model, and for settings outside the space."""
    job: Job
    result: Result

    @property
    def is_untuned(self) -> bool:
        return self.trial is None and not self.job.params


@dataclass(frozen=True)
class Selection:
    winner: Trial
    finalists: list[Finalist]
    runs: list[Run]
    """What a blend may draw on."""
    untuned: Run | None

    @property
    def winner_runs(self) -> list[Run]:
        """On fresh seeds, if there are any."""
        own = [run for run in self.runs if run.trial == self.winner and run.job.ramps]
        return [run for run in own if run.job.trace] or own


def select(
    study: Study,
    trials: Sequence[Trial],
    kept: Mapping[int, Result],
    engine: Engine,
    announce: Callable[[str], None],
) -> Selection:
    """`kept` holds the results of trials whose models are still at hand, by number."""
    seed, best = study.spec.seed, ranked(trials, study.direction)
    pool = best[: BLEND_CANDIDATES if study.spec.final == "ensemble" else 1]
    runs = [Run(t, trial_job(t, seed), kept[t.number]) for t in pool if t.number in kept]
    seconds = _SHARE_OF_TIMEOUT * (study.spec.search.timeout or math.inf) * max(engine.size(), 1)

    wanted: list[tuple[Trial | None, Job]] = []
    if study.space.dimensions:
        wanted.append((None, Job(0, {}, derive_seed(seed, "untuned"), keep=True)))
        seconds -= best[0].seconds
    for trial in _worth_trying_without_ramps(study, best, _SHARE_WITHOUT_RAMPS * seconds):
        fresh = derive_seed(seed, "without ramps", trial.number)
        wanted.append((trial, Job(0, trial.params, fresh, keep=True, ramps=False)))
        seconds -= trial.seconds
    for params in extra_settings(study):
        if _SHARE_FOR_EXTRAS * seconds >= SECONDS_AN_EXTRA:
            fresh = derive_seed(seed, "extra", params)
            wanted.append((None, Job(0, params, fresh, keep=True, ramps=False)))
            seconds -= SECONDS_AN_EXTRA
    finalists, seeds = _affordable_finalists(study, best, len(trials), seconds)
    for trial in finalists:
        for attempt in range(seeds):
            fresh = derive_seed(seed, "finalist", trial.number, attempt)
            wanted.append((trial, Job(0, trial.params, fresh, keep=True, trace=True)))
            seconds -= trial.seconds
    # A trial of an earlier run gives the same models again from its own seed.
    for trial in pool:
        if trial.number not in kept and (trial is best[0] or trial.seconds <= seconds):
            wanted.append((trial, trial_job(trial, seed, keep=True)))
            seconds -= trial.seconds

    if len(finalists) > 1:
        announce(f"Running the {len(finalists)} best trials again on fresh seeds")
    numbers = count(len(trials))
    jobs = [(trial, replace(job, number=next(numbers))) for trial, job in wanted]
    outcomes = run_longest_first(engine, [(job, (trial or best[0]).seconds) for trial, job in jobs])
    ended = [(trial, job, outcomes[job.number]) for trial, job in jobs]
    runs += [
        Run(trial, job, outcome) for trial, job, outcome in ended if isinstance(outcome, Result)
    ]
    scores = [
        Finalist(
            number=finalist.number,
            values=[
                outcome.value if isinstance(outcome, Result) else None
                for trial, job, outcome in ended
                if trial is finalist and job.trace
            ],
        )
        for finalist in finalists
    ]
    scores.sort(key=lambda each: fmean(as_loss(value, study.direction) for value in each.values))
    return Selection(
        winner=trials[scores[0].number] if scores else best[0],
        finalists=scores,
        runs=sorted((run for run in runs if not run.is_untuned), key=lambda run: run.job.seed),
        untuned=next((run for run in runs if run.is_untuned), None),
    )


def extra_settings(study: Study) -> Sequence[Params]:
    """What a search's blend tries beside the trials."""
    assert study.learning is not None
    return study.learning.learner.extra_settings if _blends_a_search(study) else ()


def _blends_a_search(study: Study) -> bool:
    return study.spec.final == "ensemble" and bool(study.space.dimensions)


def _worth_trying_without_ramps(study: Study, best: list[Trial], seconds: float) -> list[Trial]:
    """Ramps overfit a smooth target, and networks without them err elsewhere, so blends gain."""
    assert study.learning is not None
    if not (_blends_a_search(study) and study.learning.learner.can_drop_ramps):
        return []
    costs = accumulate(trial.seconds for trial in best[:_MOST_WITHOUT_RAMPS])
    return best[: sum(cost <= seconds for cost in costs)]


def _affordable_finalists(
    study: Study, best: list[Trial], searched: int, seconds: float
) -> tuple[list[Trial], int]:
    """The finalists and how many seeds each gets."""
    assert study.learning is not None
    if len(best) < 2:
        return [], 0
    if not study.learning.learner.is_seeded:
        return best[:1], 1  # Only to score its training rows.
    most = min(max(searched // 10, 2), _MOST_FINALISTS)
    plans = [(best[:size], seeds) for seeds in (_FRESH_SEEDS, 1) for size in range(most, 1, -1)]
    costs = ((plan, plan[1] * sum(trial.seconds for trial in plan[0])) for plan in plans)
    return next((plan for plan, cost in costs if cost <= seconds), ([], 0))
