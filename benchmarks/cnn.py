"""`asha` on a real CNN, with a quarter of the epochs of a search that prunes nothing.

    python -m benchmarks cnn [--mnist FOLDER] [--seeds 10 11 ...] [--trials 60]

It needs PyTorch. The study is studies/pytorch/function.yaml, or with MNIST's files the harder one
of small_cnn.py, on one worker and with the default sampler. Each search has a `timeout` on a clock
that ticks once an epoch, as the function reports it. A search's score is its winner's, and since
that is the luckiest of many, the winner's settings are also trained afresh on other seeds.
"""

import argparse
import math
import tempfile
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
from hpsearch.spec import defaults
from hpsearch.spec.source import StudySource
from hpsearch.utils import clock

EXAMPLE = CHECKOUT / "studies" / "pytorch" / "function.yaml"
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


def spec_of(mnist, pruner, trainings, seed):
    study = {"function": "train.train", "directory": str(EXAMPLE.parent)}
    study = StudySource(EXAMPLE).written | study
    if mnist:
        from benchmarks.small_cnn import SPACE

        study |= {"function": "benchmarks.small_cnn.train", "directory": str(CHECKOUT)}
        study |= {"space": SPACE, "model": {"folder": str(mnist.resolve())}}
    search = {"steps": EPOCHS, "pruner": pruner, "timeout": trainings * EPOCHS + 0.5}
    return StudySource(study | {"search": search, "seed": seed}).spec


def search(spec, shares):
    """For each share of the search: its winner's loss, that on fresh seeds, and its epochs."""
    with tempfile.TemporaryDirectory() as folder:
        study = prepare(spec, Path(folder))
        (backend := InlineBackend()).load(counted := Counted(study.evaluator))
        with patch.object(clock, "now", lambda: float(len(counted.trained))):
            plan = replace(search_plan(study), trials_folder=Path(folder))
            (coordinator := Coordinator(plan, backend)).run()
        assert len(set(counted.trained)) == len(counted.trained), "An epoch was trained twice."
        for share in shares:
            trained = counted.trained[: round(share * len(counted.trained))]
            ended = (each for each in coordinator.trials if (each.number, EPOCHS) in trained)
            winner = study.objectives.ranked(ended)[0]
            jobs = (Job(0, winner.params, seed) for seed in range(FRESH_SEEDS))
            ends = [[*reports(study.evaluator, job)][-1] for job in jobs]
            fresh = fmean(end.value if isinstance(end, Result) else math.inf for end in ends)
            yield share, (winner.value, fresh, len(trained))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mnist", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 15))
    parser.add_argument("--trials", type=int, default=defaults.TRIALS)
    given, found = parser.parse_args(), {}
    searches = [("none", given.trials, (0.25, 0.5, 1)), ("asha", given.trials / 4, (1,))]
    print("pruner, trainings, seed: loss, loss on fresh seeds, epochs")
    for seed in given.seeds:
        for pruner, trainings, shares in searches:
            for share, row in search(spec_of(given.mnist, pruner, trainings, seed), shares):
                found.setdefault(each := (pruner, share * trainings), []).append(row)
                print(*each, seed, *(round(x, 4) for x in row), flush=True)
    for each, rows in found.items():
        for average in (fmean, median):
            print(*each, average.__name__, *(round(average(x), 4) for x in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
