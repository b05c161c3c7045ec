"""What a warm start gains in 10 trials, and what a misleading one costs.

    python -m benchmarks warm_start YAHPO CACHE [--sampler auto] [--seeds 3] [--held-out]

Each task's sources are cold searches of 50 trials on its relatives. In YAHPO Gym those are the same
model on other tables. A test function's are copies with another scale, shifted on each axis by a
normal draw of 5% of its range. To mislead, the sources' rankings are reversed, or their ranges
mirrored. Regret is as in the benchmark `regret`. CACHE keeps the cold searches.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np

from benchmarks.black_boxes import tasks as t
from benchmarks.black_boxes.regret import typical_loss
from benchmarks.black_boxes.tuners import Ours
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.transfer import Transfer
from hpsearch.search.samplers.warm import WarmStart
from hpsearch.spec.dimensions import Range
from hpsearch.spec.search import SearchSpec

_FEW, _TRIALS, _FLOOR = 10, 50, 1e-3
_SOURCE_SEED, _SHIFT = 1000, 0.05


def families(yahpo, held_out):
    """Each family's tasks, with their relatives."""
    tables = {
        "LCBench": [t.lcbench(yahpo, index) for index in range(2 - held_out, 35, 2)],
        "XGBoost": [t.xgboost(yahpo, index) for index in range(2 + 3 * held_out, 119, 7)],
    }
    functions = [
        task
        for task in (t.held_out if held_out else t.development)(yahpo)
        if task.least == 0 and task.kind not in ("noisy", "failing")
    ]
    return {
        name: [(task, tasks[at + 1 :] + tasks[:at]) for at, task in enumerate(tasks)]
        for name, tasks in tables.items()
    } | {"Functions": [(task, [shifted(task, n) for n in range(4)]) for task in functions]}


def shifted(task, number):
    rng = np.random.default_rng(crc32((name := f"{task.name}-shifted-{number}").encode()))
    moves = {n: _SHIFT * rng.normal() for n, d in task.space.items() if d.get("type") == "float"}
    scale, offset = rng.lognormal(size=2)

    def loss(params):
        moved = {name: params[name] + each for name, each in moves.items() if name in params}
        return offset + scale * task.loss(params | moved)

    return replace(task, name=name, loss=loss)


def search(task, sampler, seed, trials, sources=()):
    """Each trial's settings and loss."""
    seed += crc32(task.name.encode()) // 2  # Or a family's tasks would share their first trials.
    tuner, spec = Ours(task, seed, sampler), SearchSpec(sampler=sampler, trials=_TRIALS)
    guide = Transfer(WarmStart(sources), tuner.space, tuner.objectives, seed, on_grid=False)
    tuner.sampler = make_sampler(tuner.space, spec, tuner.objectives, seed, guide=guide)
    for number in range(trials):
        tuner.tell(number, float(task.loss(tuner.ask(number))), None)
    return [(trial.params, trial.value) for trial in tuner.finished]


def cold(cache, task, sampler, seed):
    if not (file := cache / f"cold-{sampler}" / f"{task.name}.{seed}.txt").exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(search(task, sampler, seed, _TRIALS)))
    return json.loads(file.read_text())


def mirrored(source, space):
    def opposite(dimension, value):
        is_range = isinstance(dimension, Range)
        return dimension.from_unit(1 - dimension.to_unit(value)) if is_range else value

    return [({n: opposite(space[n], v) for n, v in each.items()}, loss) for each, loss in source]


def starts(cache, task, relatives, sampler):
    """Each way to start, with its number of trials and its sources."""
    sources = [cold(cache, each, sampler, _SOURCE_SEED) for each in relatives]
    sources = [sorted(each, key=lambda pair: pair[1]) for each in sources]
    space = Ours(task, 0, sampler).space.dimensions
    return {f"{count} related": (_FEW, sources[:count]) for count in (1, 4, len(sources))} | {
        "4 related": (_TRIALS, sources[:4]),
        "4 reversed": (_TRIALS, [[(p, -loss) for p, loss in each[::-1]] for each in sources[:4]]),
        "4 mirrored": (_TRIALS, [mirrored(each, space) for each in sources[:4]]),
    }


def regrets(cache, task, relatives, sampler, seeds):
    """For each way to start, the mean regret after each trial."""
    found = {"cold": [cold(cache, task, sampler, seed) for seed in range(seeds)]}
    for name, start in starts(cache, task, relatives, sampler).items():
        found[name] = [search(task, sampler, seed, *start) for seed in range(seeds)]
    curves = {
        name: np.minimum.accumulate([[loss for _, loss in each] for each in searches], axis=1)
        for name, searches in found.items()
    }
    least = min(each.min() for each in curves.values()) if task.least is None else task.least
    span = typical_loss(task) - least
    return {name: ((each - least) / span).mean(axis=0) + _FLOOR for name, each in curves.items()}


def show(family, found):
    """The geometric mean over tasks and their median, and the cold trials that equal ten."""
    curves = {name: np.array([each[name] for each in found]) for name in found[0]}
    means = {name: np.exp(np.log(each).mean(axis=0)) for name, each in curves.items()}
    for name, mean in means.items():
        cells = [
            f"{mean[n - 1]:.3f} ({np.median(curves[name][:, n - 1]):.3f})" if n <= len(mean) else ""
            for n in (_FEW, 25, _TRIALS)
        ]
        equal = 1 + (means["cold"] > mean[_FEW - 1]).sum()
        cells.append(f"over {_TRIALS}" if equal > _TRIALS else str(equal))
        print(f"| {family} ({len(found)}) | {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("yahpo", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--sampler", default=SearchSpec().sampler)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--held-out", action="store_true")
    given = parser.parse_args()
    print(
        "| Tasks | Start | 10 trials | 25 | 50 | Cold trials that equal 10 |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for family, tasks in families(given.yahpo, given.held_out).items():
        show(family, [regrets(given.cache, *each, given.sampler, given.seeds) for each in tasks])


if __name__ == "__main__":
    main()
