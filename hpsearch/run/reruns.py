"""`search.seeds`: the best trials of a program or a function run again, and their means compete."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from hpsearch.final.tasks import Role, Task, Tier
from hpsearch.objectives.study import Study
from hpsearch.report.text import counted
from hpsearch.results.summary import Finalist, Interval
from hpsearch.run.session import Session
from hpsearch.search.job import Job, derive_seed
from hpsearch.search.samplers.gp.estimates import Estimates
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.trial import Trial, as_loss

FINALISTS = 5
_NUMBERS_A_SEED = 1_000_000
"""The second rerun of trial 12 is number 2,000,012, so that it overwrites no trial's files."""
_MOST_OF_A_LIMIT, _MARGIN = 0.5, 1.15


@dataclass(frozen=True)
class Reruns:
    finalists: list[Finalist] = field(default_factory=list)
    """The winner first."""
    cuts: list[str] = field(default_factory=list)


def seconds_for_reruns(study: Study, trials: Sequence[Trial], workers: int, left: float) -> float:
    """What the search is to leave of the seconds that are `left`."""
    if not (seeds := study.spec.search.seeds) or not (best := study.objectives.ranked(trials)):
        return 0.0
    best = best[:FINALISTS]
    rounds = math.ceil(seeds * len(best) / max(workers, 1))
    return min(_MARGIN * rounds * fmean(each.seconds for each in best), _MOST_OF_A_LIMIT * left)


def run_again(session: Session, trials: Sequence[Trial], estimates: Estimates | None) -> Reruns:
    study, executor = session.study, session.executor
    if not (seeds := study.spec.search.seeds) or study.spec.winner is not None:
        return Reruns()
    best = _finalists(study.objectives.ranked(trials), estimates)
    rounds = [[_task(trial, study.spec.seed, turn) for trial in best] for turn in range(seeds)]
    doing = f"Running {counted(len(best), 'finalist')} on {counted(seeds, 'fresh seed')}"
    session.listener.stage(doing)
    runs = executor.run((task for each in rounds for task in each), session.budget.tasks_end([]))
    values: dict[Task, float | None] = dict.fromkeys(executor.failed)
    values |= {run.task: run.result.value for run in runs}
    # Means compare only over the same seeds.
    whole = [[values[task] for task in each] for each in rounds if values.keys() >= set(each)]
    finalists = [
        Finalist(number=trial.number, values=own, mean=_mean(own))
        for trial, *own in (zip(best, *whole, strict=True) if whole else ())
    ]
    finalists.sort(key=lambda each: _standing(each, study.direction))
    _warn(session, finalists)
    cut = f"The finalists ran on {len(whole)} of the {counted(seeds, 'fresh seed')}."
    has_a_score = any(each is not None for row in whole for each in row)
    return Reruns(finalists if has_a_score else [], [cut] * (len(whole) < seeds))


def _finalists(ranked: Sequence[Trial], estimates: Estimates | None) -> list[Trial]:
    """Under noise, a model of all the trials knows better than their scores which are good."""
    likeliest = estimates.likeliest if estimates else []
    distinct: dict[str, Trial] = {}
    for trial in [*likeliest[:1], *ranked[:1], *likeliest, *ranked]:
        distinct.setdefault(canonical(trial.params), trial)
    return list(distinct.values())[:FINALISTS]


def _task(trial: Trial, seed: int, turn: int) -> Task:
    """All finalists get the same seeds, so that a lucky one favours none of them."""
    number = _NUMBERS_A_SEED * (turn + 1) + trial.number
    job = Job(number, trial.params, derive_seed(seed, "rerun", turn))
    return Task(Role.RERUN, job, trial.seconds, (Tier.FIRST, turn), trial.number)


def _mean(values: Sequence[float | None]) -> Interval | None:
    from scipy.special import stdtrit

    if len(scores := [each for each in values if each is not None]) < 2:
        return None
    mean = fmean(scores)
    half = float(stdtrit(len(scores) - 1, 0.975)) * stdev(scores) / math.sqrt(len(scores))
    return Interval(value=mean, low=mean - half, high=mean + half)


def _standing(finalist: Finalist, direction: str) -> tuple[int, float]:
    """Settings that fail on some seeds rank below those that never do."""
    losses = [as_loss(each, direction) for each in finalist.values if each is not None]
    return finalist.values.count(None), fmean(losses or [math.inf])


def _warn(session: Session, finalists: Sequence[Finalist]) -> None:
    if failed := session.executor.failed:
        task, failure = list(failed.items())[-1]
        session.listener.warn(
            f"{counted(len(failed), 'run')} on fresh seeds failed, which ranks a finalist lower. "
            f"The last, of trial {task.trial}: {failure.cause}"
        )
    elif finalists and all(each.mean and each.mean.low == each.mean.high for each in finalists):
        session.listener.warn(
            "Each finalist scored the same on every seed, so the intervals say nothing of the "
            "noise. Check that the code uses the seed, and sets none of its own."
        )
