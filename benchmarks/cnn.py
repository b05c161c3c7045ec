"""`asha` on a real CNN, with a quarter of the epochs of a search that prunes nothing.

    python -m benchmarks cnn [--seeds 3] [--trials 32]

It needs PyTorch. The study is studies/pytorch/function.yaml, on one worker, with its own sampler.
Each search has a `timeout` on a clock that ticks once an epoch, as the function reports it. A
search's score is its winner's, and since that is the luckiest of many,
the winner's settings are also trained afresh on other seeds.
"""

import argparse
import math
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

from benchmarks.harness import CHECKOUT
from hpsearch.objectives.prepare import prepare
from hpsearch.run.searching import search_plan
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Job, Result, reports
from hpsearch.spec.source import StudySource
from hpsearch.utils import clock

EPOCHS, FRESH_SEEDS = 27, 2


class Counted:
    def __init__(self, objective):
        self.objective, self.warm_up, self.trained = objective, objective.warm_up, []

    def evaluate(self, job):
        for report in reports(self.objective, job):
            if not hasattr(report, "step"):
                return report
            self.trained.append((job.number, report.step))
            yield report


def search(pruner, trainings, seed):
    """The winner's loss, its loss on fresh seeds, the epochs, and how many were trained twice."""
    changes = [f"seed={seed}", f"search.pruner={pruner}"]
    spec = StudySource(CHECKOUT / "studies" / "pytorch" / "function.yaml", changes).spec
    budget = {"trials": None, "timeout": trainings * EPOCHS + 0.5}
    spec = spec.model_copy(update={"search": spec.search.model_copy(update=budget)})
    with tempfile.TemporaryDirectory() as folder:
        study = prepare(spec, Path(folder))
        (backend := InlineBackend()).load(counted := Counted(study.evaluator))
        with patch.object(clock, "now", lambda: float(len(counted.trained))):
            plan = replace(search_plan(study), trials_folder=Path(folder))
            (coordinator := Coordinator(plan, backend)).run()
        winner = study.objectives.ranked(coordinator.trials)[0]
        ends = [
            [*reports(study.evaluator, Job(0, winner.params, s))][-1] for s in range(FRESH_SEEDS)
        ]
    fresh = fmean(end.value if isinstance(end, Result) else math.inf for end in ends)
    twice = sum(count - 1 for count in Counter(counted.trained).values())
    return winner.value, fresh, len(counted.trained), twice


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=32)
    given, found = parser.parse_args(), {}
    searches = [("none", given.trials), ("none", given.trials / 4), ("asha", given.trials / 4)]
    print("pruner, trainings, seed: loss, loss on fresh seeds, epochs, epochs trained twice")
    for seed in range(given.seeds):
        for each in searches:
            found.setdefault(each, []).append(search(*each, seed))
            print(*each, seed, *(round(x, 4) for x in found[each][-1]), flush=True)
    for each, rows in found.items():
        for average in (fmean, median):
            print(*each, average.__name__, *(round(average(x), 4) for x in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
