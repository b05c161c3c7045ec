"""What the search costs beside the training: bookkeeping and `reproducible`.

python benchmarks/bookkeeping.py [bookkeeping] [reproducible]
"""

import random
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hpsearch.engines.base import Event
from hpsearch.engines.inline import InlineEngine
from hpsearch.engines.local import LocalEngine
from hpsearch.objectives.base import Evaluation, Job, Progress, Result
from hpsearch.search.coordinator import Coordinator, SearchPlan
from hpsearch.search.database import Database
from hpsearch.search.store import StudyKey, open_store
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.search import PrunerSpec, SearchSpec
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space

REPORTS = 30
WINDOW = 100
SEEDS = 3
FIVE_PARAMETERS = {
    "learning_rate": Range(low=3e-4, high=3e-2, scale="log"),
    "l2": Range(low=1e-6, high=0.1, scale="log"),
    "batch_size": Choices(values=[16, 32, 64]),
    "momentum": Range(low=0.5, high=0.98, scale="near-one"),
    "dropout": Range(low=0, high=0.5),
}


@dataclass(frozen=True)
class Curves:
    """Learning curves that take no arithmetic, with `pause` seconds between reports."""

    pause: float

    def warm_up(self) -> None:
        pass

    def evaluate(self, job: Job) -> Evaluation:
        level = (job.params["dropout"] - 0.2) ** 2 + random.Random(job.seed).gauss(0, 0.01)
        for step in range(1, REPORTS + 1):
            time.sleep(self.pause)
            yield Progress(step, level + 1 / step)
        return Result(level + 1 / REPORTS)


def cpu_marks(database: Database, trials: int, pause: float, workers: int) -> list[float]:
    """This process's CPU time at the start of a search, and as each trial is stored."""
    space = Space(FIVE_PARAMETERS, {})
    search = SearchSpec(trials=trials, pruner=PrunerSpec(warmup=REPORTS // 5))
    key = StudyKey("study", "minimize", {})
    with closing(LocalEngine(workers)) as engine, open_store(database, key, space) as store:
        engine.load(Curves(pause))
        plan = SearchPlan(space, search, "minimize", 0, REPORTS)
        marks = [time.process_time()]
        Coordinator(plan, engine, store).run(lambda _: marks.append(time.process_time()))
    return marks


def bookkeeping() -> None:
    """A quick trial is written once, and a slow one also while it runs."""
    with tempfile.TemporaryDirectory() as folder:
        quick, slow, long = (Database(Path(folder, name)) for name in ("quick", "slow", "long"))
        # Writing lags the search, so a late window keeps clear of the end, where only it is left.
        windows = {
            "first 100, instant": cpu_marks(quick, WINDOW, pause=0, workers=2),
            "first 100, 1.5 s each": cpu_marks(slow, WINDOW, pause=0.05, workers=8),
            "at 2,000, instant": cpu_marks(long, 2040, pause=0, workers=2)[:-40],
            "at 2,000, 1.5 s each": cpu_marks(long, 2170, pause=0.05, workers=8)[:-20],
        }
    print(f"Coordinator's CPU a trial: TPE, five parameters, median pruner, {REPORTS} reports")
    for label, marks in windows.items():
        cost = (marks[-1] - marks[-1 - WINDOW]) / WINDOW
        print(f"  {label}: {cost * 1000:.0f} ms, a ceiling of {1 / cost:.0f} trials a second")


class ClockedEngine(InlineEngine):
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
    from hpsearch.prepare import prepare

    written = {
        "seed": seed,
        "data": {"dataset": "digits"},
        "validation": {"holdout": 0.3},
        "model": {"hidden_layer_sizes": [32], "max_iter": REPORTS},
        "search": {"trials": trials, "reproducible": is_reproducible},
    }
    study = prepare(StudySource(written).spec, Path())
    engine = ClockedEngine(workers)
    engine.load(study.objective)
    plan = SearchPlan(study.space, study.spec.search, study.direction, seed, study.steps)
    Coordinator(plan, engine).run()
    return engine.ticks


def reproducible() -> None:
    print(f"Trials a second lost to `reproducible`: digits, 60 trials, {SEEDS} seeds")
    for workers in (2, 8, 32):
        free, fixed = (
            sum(ticks(seed, 60, workers, flag) for seed in range(SEEDS)) for flag in (False, True)
        )
        print(f"  {workers} workers: {1 - free / fixed:.0%}")


PARTS = {part.__name__: part for part in (bookkeeping, reproducible)}


def measure() -> None:
    for part in PARTS.values():
        part()


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
