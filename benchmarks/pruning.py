"""What each pruner saves and loses on the default study.

    python -m benchmarks pruning TABLES_FOLDER

Random settings from the default space are trained to the end once. Their curves are then replayed
through each pruner in many orders, so the settings are the same with and without it. The winner
is the setting with the best final score; "lost" is how much worse the best survivor is.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean

from benchmarks.harness import data_section, prepared
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.plan import SearchPlan
from hpsearch.search.pruners.pruning import make_pruner
from hpsearch.spec.search import PrunerSpec
from hpsearch.spec.trial import State, Trial

NAMES = ("letter.csv", "Telco-Customer-Churn.csv", "concrete.csv", "bike_hour.csv")
TRIALS, ORDERS = 40, 30


def whole_curves(tables, name):
    search = {"sampler": "random", "trials": TRIALS, "pruner": "none"}
    study = prepared({"data": data_section(tables, name), "search": search})
    (backend := InlineBackend()).load(study.evaluator)
    plan = SearchPlan(study.space, study.spec.search, study.objectives, 0, study.steps)
    (coordinator := Coordinator(plan, backend)).run()
    return study, [trial for trial in coordinator.trials if trial.state == State.COMPLETE]


def replay(trials, spec, steps):
    """The epochs that were run, and the scores of the trials that survived."""
    pruner, epochs, survivors = make_pruner(spec, "minimize", steps), 0, []
    for number, trial in enumerate(trials):
        best, outcome = float("inf"), Trial(number, {}, State.COMPLETE, trial.value, trial.curve)
        for step, value in trial.curve:
            best, epochs = min(best, value), epochs + 1
            if pruner.should_prune(number, step, best, value):
                outcome = Trial(number, {}, State.PRUNED, value, trial.curve[:step])
                break
        else:
            survivors.append(trial.value)
        pruner.learn(outcome)
    return epochs, survivors


def saved_cut_and_lost(trials, spec, steps):
    winner, total = min(t.value for t in trials), sum(t.last_step for t in trials)
    orders = (random.Random(seed).sample(trials, len(trials)) for seed in range(ORDERS))
    runs = [replay(order, spec, steps) for order in orders]
    return (
        fmean(1 - epochs / total for epochs, _ in runs),
        fmean(min(survivors) > winner for _, survivors in runs),
        fmean(min(survivors) / winner - 1 for _, survivors in runs),
    )


def measure(tables):
    print("| Table | Pruner | Epochs saved | Winner cut | Score lost |\n|---|---|---|---|---|")
    for name in NAMES:
        study, trials = whole_curves(tables, name)
        for pruner in ("median", "hyperband"):
            spec = PrunerSpec(name=pruner, warmup=study.spec.search.pruner.warmup)
            saved, cut, lost = saved_cut_and_lost(trials, spec, study.steps)
            print(f"| {name} | {pruner} | {saved:.0%} | {cut:.0%} | {lost:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    measure(parser.parse_args().tables)
