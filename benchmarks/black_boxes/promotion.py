"""The regret of `asha` and of Optuna's TPE with Hyperband on LCBench, for the same epochs.

    python -m benchmarks promotion YAHPO CACHE [--held-out] [--seeds 3] [--run asha optuna ...]

YAHPO is a folder with YAHPO Gym's lcbench. CACHE keeps each search, so delete a tuner's folder
there after changing it. The budgets are 5, 10 and 20 trainings of 52 epochs, on one worker. Ours is
a search with that `timeout`, on a clock that ticks once an epoch, and resuming is free. `stop` is
`asha` without checkpoints, and `median` and `none` are those pruners.

Ours is judged by its winner at epoch 52. Optuna is given the best score that it saw at any epoch,
and the same first rung. Regret is as in the `regret` benchmark: the gap to the best score that is
known, from a local search, as a share of the same for the median random setting.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import optuna
from pydantic import TypeAdapter

from benchmarks.black_boxes.tasks import lcbench, lcbench_errors
from benchmarks.black_boxes.tuners import Optuna
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.spec import defaults
from hpsearch.spec.dimensions import Dimension
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.utils import clock

EPOCHS, BUDGETS, FLOOR = 52, (5, 10, 20), 1e-3
DEVELOPMENT = sorted({15, *range(2, 35, 2)} - {8, 30})
"""With the tasks that the `regret` benchmark develops on, and without those that it holds out."""
HELD_OUT = [index for index in range(1, 35) if index not in DEVELOPMENT]


class Curves:
    """One task as an objective. Its clock is the epochs that it has trained."""

    def __init__(self, yahpo, index):
        self.task, self.epochs = lcbench(yahpo, index), 0
        self.errors = lambda rows: lcbench_errors(yahpo, index, rows)

    def row(self, params, epoch=EPOCHS):
        return [epoch, *map(params.get, self.task.space)]

    def curve(self, params, first=1, last=EPOCHS):
        epochs = range(first, last + 1)
        return zip(epochs, self.errors([self.row(params, e) for e in epochs]).tolist(), strict=True)

    def warm_up(self):
        pass

    def evaluate(self, job):
        stop = (job.leg and job.leg.stop) or EPOCHS
        for epoch, error in self.curve(job.params, job.first_step + 1, stop):
            self.epochs += 1
            if epoch < EPOCHS:  # The last epoch and the result come at the same time.
                yield Progress(epoch, error)
        return Result(error, is_paused=stop < EPOCHS)

    def least_and_typical(self):
        rng = np.random.default_rng(0)
        rows = np.array([self.row(self.task.at_random(rng)) for _ in range(4000)])
        typical, ends = np.median(self.errors(rows)), (rows.min(axis=0), rows.max(axis=0))
        is_whole = [True, *(each["type"] == "int" for each in self.task.space.values())]
        for width in np.geomspace(0.5, 0.02, 12):
            best = rows[np.argsort(self.errors(rows))[:20]]
            near = (best.repeat(40, axis=0) * rng.lognormal(0, width, (800, 8))).clip(*ends)
            rows = np.vstack([best, np.where(is_whole, near.round(), near)])
        return [self.errors(rows).min(), typical]


def ours(curves, seed, trainings, name):
    pruner = "asha" if name == "stop" else name
    given = SearchSpec(pruner=pruner, steps=EPOCHS, timeout=trainings * EPOCHS)
    space = Space(TypeAdapter(dict[str, Dimension]).validate_python(curves.task.space), {})
    search, objectives = defaults.search(given, defaults.WARMUP_STEPS), Objectives.to("minimize")
    plan = SearchPlan(space, search, objectives, seed, EPOCHS, resumes=name == "asha")
    (backend := InlineBackend()).load(curves)
    curves.epochs = 0
    with patch.object(clock, "now", lambda: float(curves.epochs)):
        (coordinator := Coordinator(plan, backend)).run()
    assert curves.epochs <= trainings * EPOCHS
    return objectives.ranked(coordinator.trials)[0].value


def peer(curves, seed):
    tuner, errors = Optuna(curves.task, seed, "tpe"), []
    pruner = optuna.pruners.HyperbandPruner(defaults.WARMUP_STEPS, EPOCHS, reduction_factor=3)
    # A trial's bracket follows from the study's name.
    options = {"study_name": str(seed), "sampler": tuner.study.sampler, "pruner": pruner}
    tuner.study = optuna.create_study(**options)
    while len(errors) < BUDGETS[-1] * EPOCHS:
        params, trial = tuner.ask(0), tuner.running[0]
        for epoch, error in curves.curve(params):
            errors.append(error)
            trial.report(error, epoch)
            if epoch < EPOCHS and trial.should_prune():
                tuner.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            tuner.study.tell(trial, error)
    return [min(errors[: trainings * EPOCHS]) for trainings in BUDGETS]


def cached(file, make):
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(make()))
    return json.loads(file.read_text())


def regrets(yahpo, cache, index, name, seeds):
    """The mean over the seeds, at each budget."""
    curves = Curves(yahpo, index)
    least, typical = cached(cache / "tasks" / f"{index}.json", curves.least_and_typical)

    def search(seed):
        if name == "optuna":
            return peer(curves, seed)
        return [ours(curves, seed, trainings, name) for trainings in BUDGETS]

    found = [cached(cache / name / f"{index}.{s}.json", partial(search, s)) for s in range(seeds)]
    return ((np.array(found) - least) / (typical - least)).clip(0, 1).mean(axis=0) + FLOOR


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("yahpo", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--run", nargs="+", default=["asha"])
    given = parser.parse_args()
    tasks, found = HELD_OUT if given.held_out else DEVELOPMENT, {}
    print(f"{len(tasks)} tasks. At each of", *BUDGETS, "trainings:")
    for name in ["optuna", *given.run]:
        own = [regrets(given.yahpo, given.cache, index, name, given.seeds) for index in tasks]
        ratios = found.setdefault(name, np.array(own)) / found["optuna"]
        print(
            f"{name}: mean regret {np.mean(own, axis=0).round(3)}. As a share of Optuna's: of the "
            f"means {(np.mean(own, axis=0) / found['optuna'].mean(axis=0)).round(2)}, geometric "
            f"mean {np.exp(np.log(ratios).mean(axis=0)).round(2)}, median "
            f"{np.median(ratios, axis=0).round(2)}"
        )


if __name__ == "__main__":
    main()
