"""What the search costs beside the training: bookkeeping and `reproducible`.

python -m benchmarks bookkeeping [bookkeeping] [long_search] [reproducible]
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import optuna

from hpsearch.search.backends.base import Event
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Evaluation, Job, Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import StudyKey, open_store
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import PrunerSpec, SearchSpec
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space

REPORTS = 30
WARMUP = REPORTS // 5
TRIALS = 200
WINDOW = 100
ROUNDS = 3
SEEDS = 3
FIVE_PARAMETERS = {
    "learning_rate": Range(low=3e-4, high=3e-2, scale="log"),
    "l2": Range(low=1e-6, high=0.1, scale="log"),
    "batch_size": Choices(values=[16, 32, 64]),
    "momentum": Range(low=0.5, high=0.98, scale="near-one"),
    "dropout": Range(low=0, high=0.5),
}


def curve(dropout: float, seed: int) -> Iterator[tuple[int, float]]:
    """A learning curve that takes no arithmetic."""
    level = (dropout - 0.2) ** 2 + random.Random(seed).gauss(0, 0.01)
    return ((step, level + 1 / step) for step in range(1, REPORTS + 1))


@dataclass(frozen=True)
class Curves:
    pause: float = 0
    """Seconds between reports."""

    def warm_up(self) -> None:
        pass

    def evaluate(self, job: Job) -> Evaluation:
        for step, value in curve(job.params["dropout"], job.seed):
            if self.pause:
                time.sleep(self.pause)
            yield Progress(step, value)
        return Result(value)


def search(
    trials: int, warmup: int, clock: Callable[[], float], workers: int = 2, pause: float = 0
) -> list[float]:
    """The clock at the start of a search in SQLite, and as each trial is stored."""
    space = Space(FIVE_PARAMETERS, {})
    spec = SearchSpec(sampler="tpe", trials=trials, pruner=PrunerSpec(warmup=warmup))
    key = StudyKey("study", Objectives.to("minimize"), {})
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(LocalBackend(workers)) as backend,
        open_store(Database(Path(folder, "study.db")), key, space) as store,
    ):
        backend.load(Curves(pause))
        plan = SearchPlan(space, spec, Objectives.to("minimize"), 0, REPORTS)
        marks = [clock()]
        Coordinator(plan, backend, store).run(lambda _: marks.append(clock()))
    return marks


def our_cost(prunes: bool, **options: Any) -> float:
    """CPU seconds a trial, over all the coordinator's threads, with the talk to its workers."""
    marks = search(TRIALS, WARMUP if prunes else REPORTS, time.process_time, **options)
    return (marks[-1] - marks[0]) / TRIALS


def optunas_cost(prunes: bool) -> float:
    """The same for plain Optuna with its in-memory storage, in one thread."""

    def objective(trial: optuna.Trial) -> float:
        trial.suggest_float("learning_rate", 3e-4, 3e-2, log=True)
        trial.suggest_float("l2", 1e-6, 0.1, log=True)
        trial.suggest_categorical("batch_size", [16, 32, 64])
        trial.suggest_float("one_less_momentum", 0.02, 0.5, log=True)
        for step, value in curve(trial.suggest_float("dropout", 0, 0.5), trial.number):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    pruner = optuna.pruners.MedianPruner(n_warmup_steps=WARMUP if prunes else REPORTS)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
    began = time.process_time()
    study.optimize(objective, n_trials=TRIALS)
    return (time.process_time() - began) / TRIALS


def bookkeeping() -> None:
    print(f"CPU a trial: {TRIALS} trials of {REPORTS} reports, TPE, five parameters, median pruner")
    cases = {
        "instant trials": (True, {}),
        f"instant trials, all {REPORTS} reports": (False, {}),
        # These are also written while they run.
        "trials of up to 1.5 s": (True, {"workers": 16, "pause": 0.05}),
    }
    for label, (prunes, options) in cases.items():
        ours, theirs = our_cost(prunes, **options), optunas_cost(prunes)
        print(
            f"  {label}: {ours * 1000:.1f} ms against {theirs * 1000:.1f} for Optuna in memory, "
            f"{ours / theirs:.2f}× its time"
        )


def long_search() -> None:
    runs = [search(2000 + WINDOW, WARMUP, time.perf_counter) for _ in range(ROUNDS)]
    early, late = (
        median(WINDOW / (marks[at + WINDOW // 2] - marks[at - WINDOW // 2]) for marks in runs)
        for at in (200, 2000)
    )
    print(
        f"Trials a second with a free objective, two workers: {early:.0f} at trial 200 and "
        f"{late:.0f} at trial 2,000, {late / early:.2f}×"
    )


class ClockedBackend(InlineBackend):
    """Any number of equal workers on a simulated clock, on which each epoch takes one tick."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self.workers, self.ticks = workers, 0

    def has_room(self) -> bool:
        return len(self._running) < self.workers

    def events(self, timeout: float) -> list[Event]:
        self.ticks += 1
        return super().events(timeout)


def ticks(seed: int, trials: int, workers: int, is_reproducible: bool) -> int:
    from hpsearch.objectives.prepare import prepare

    written = {
        "seed": seed,
        "data": {"dataset": "digits"},
        "validation": {"holdout": 0.3},
        "model": {"hidden_layer_sizes": [32], "max_iter": REPORTS},
        "search": {"trials": trials, "reproducible": is_reproducible},
    }
    study = prepare(StudySource(written).spec, Path())
    backend = ClockedBackend(workers)
    backend.load(study.evaluator)
    plan = SearchPlan(study.space, study.spec.search, study.objectives, seed, study.steps)
    Coordinator(plan, backend).run()
    return backend.ticks


def reproducible() -> None:
    print(f"Trials a second lost to `reproducible`: digits, 60 trials, {SEEDS} seeds")
    for workers in (2, 8, 32):
        free, fixed = (
            sum(ticks(seed, 60, workers, flag) for seed in range(SEEDS)) for flag in (False, True)
        )
        print(f"  {workers} workers: {1 - free / fixed:.0%}")


PARTS = {part.__name__: part for part in (bookkeeping, long_search, reproducible)}


def measure() -> None:
    for part in PARTS.values():
        part()


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
