"""The front of log loss against weights on digits: our default search against random search.

    python -m benchmarks front [--seeds 10] [--trials 40]

All have the same space, validation rows, pruner and number of trials. `Random` has no starting
settings, and `Random after our starts` has the default ones. The hypervolume is the share of a box
that the front dominates. The box runs from 0.01 to a constant prediction's ln 10 in log loss, and
from 100 to 100,000 weights, both on log scales.
"""

import argparse
import math
import time
from contextlib import closing
from pathlib import Path
from statistics import fmean

from scipy.stats import wilcoxon

from hpsearch.objectives.prepare import prepare
from hpsearch.search.backends.choice import start_backend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.plan import SearchPlan
from hpsearch.spec.source import StudySource

BOX = {"log_loss": (0.01, math.log(10)), "weights": (100, 100_000)}
VALIDATION = {"validation": {"holdout": 0.25}}
SEARCHES = {
    "Ours": {"sampler": "tpe"},
    "Random": {"sampler": "random", "start": []},
    "Random after our starts": {"sampler": "random"},
}


def hypervolume(front):
    """`front` holds each trial's values, the lowest log loss first."""

    def place(values, name):
        low, high = BOX[name]
        return min(max(math.log(values[name] / low) / math.log(high / low), 0), 1)

    edges = [1, *(place(each, "weights") for each in front)]
    return sum(
        (1 - place(each, "log_loss")) * (edges[i] - edges[i + 1]) for i, each in enumerate(front)
    )


def searched(study, changes):
    search, began = study.spec.search.model_copy(update=changes), time.monotonic()
    plan = SearchPlan(study.space, search, study.objectives, study.spec.seed, study.steps)
    with closing(start_backend(study.spec)) as backend:
        backend.load(study.evaluator)
        coordinator = Coordinator(plan, backend)
        coordinator.run()
    front = list(map(study.objectives.values, study.objectives.front(coordinator.trials)))
    pruned = sum(trial.state == "PRUNED" for trial in coordinator.trials)
    return hypervolume(front), len(front), pruned, time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=40)
    given = parser.parse_args()
    results = {name: [] for name in SEARCHES}
    for seed in range(given.first_seed, given.first_seed + given.seeds):
        written = {"data": {"dataset": "digits"}, "metric": list(BOX), "seed": seed}
        spec = StudySource(written | {"search": {"trials": given.trials}} | VALIDATION).spec
        study = prepare(spec, Path())
        for name, changes in SEARCHES.items():
            results[name].append(searched(study, changes))
    ours = [each[0] for each in results["Ours"]]
    print("| Search | Hypervolume | Seeds where ours is greater | Front | Pruned | Seconds |")
    print("|---|---|---|---|---|---|")
    for name, rows in results.items():
        volumes, sizes, pruned, seconds = zip(*rows, strict=True)
        wins = sum(own > other for own, other in zip(ours, volumes, strict=True))
        versus = "" if name == "Ours" else f"{wins} (p = {wilcoxon(ours, volumes).pvalue:.3f})"
        means = " | ".join(f"{fmean(each):.0f}" for each in (sizes, pruned, seconds))
        print(f"| {name} | {fmean(volumes):.4f} | {versus} | {means} |")


if __name__ == "__main__":
    main()
