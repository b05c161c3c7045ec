"""The regret of our samplers and their peers after 25, 50 and 100 trials, on 60 black boxes.

    python -m benchmarks regret YAHPO CACHE --run auto tpe random optuna-tpe optuna-gp ax auto:8
    python -m benchmarks regret YAHPO CACHE --show auto optuna-gp [--plot regret.png]

YAHPO is a folder with YAHPO Gym's lcbench and rbv2_xgboost. CACHE keeps each search, so delete a
sampler's folder there after changing it. `auto:8` has eight workers. `--show` compares its first
tuner with each of the others, on the tasks and seeds that both have run. Optuna's GP and Ax need
PyTorch. Add `--held-out` for the half that chose no default.

Regret is the true loss of the tuner's winner, less the least loss, as a share of the same for the
median random setting. It is averaged over the seeds, and a thousandth is added, so that further
digits on a solved task do not outweigh the other tasks.
"""

import argparse
import json
import math
import time
from collections import Counter, deque
from pathlib import Path

import numpy as np

from benchmarks.black_boxes.tasks import development, held_out
from benchmarks.black_boxes.tuners import make_tuner

BUDGETS = 25, 50, 100
_FLOOR, _WORTHWHILE = 1e-3, 0.05
_CLAIMS = {
    "noisy": "Noisy searches called noisy",
    "exact": "Others called noisy",
    "interval": "Intervals that hold the true score",
    "may pay": 'Doubling the trials paid after "may pay"',
    "unlikely": 'Doubling the trials paid after "unlikely to pay"',
}


def typical_loss(task):
    rng = np.random.default_rng(0)
    drawn = (task.at_random(rng) for _ in range(1000))
    losses = (task.loss(p) for p in drawn if not task.cost or task.cost(p) <= 1)
    return float(np.median([each for each in losses if each is not None]))


def search(task, tuner, seed, workers=1, trials=BUDGETS[-1]):
    """The winner's true loss after each trial and at each budget, and the seconds of each `ask`."""
    rng, noise = np.random.default_rng(seed), task.noise and task.noise * typical_loss(task)
    running, true, observed, curve, winners, seconds = deque(), {}, {}, [], [], []
    for ended in range(1, trials + 1):
        while len(running) < workers and len(seconds) < trials:
            began = time.process_time()
            running.append((len(seconds), tuner.ask(len(seconds))))
            seconds.append(time.process_time() - began)
        number, params = running.popleft()
        loss, cost = task.loss(params), task.cost and float(task.cost(params))
        seen = None if loss is None else float(loss + noise * rng.normal())
        tuner.tell(number, seen, cost)
        if loss is not None and (cost or 0) <= 1:
            true[number], observed[number] = float(loss), seen
        curve.append(true.get(min(observed, key=observed.get, default=None), math.inf))
        if ended in BUDGETS:
            winners.append(true.get(tuner.winner(), curve[-1]))
    claims = getattr(tuner, "claims", [])
    return {"curve": curve, "winners": winners, "seconds": seconds, "claims": claims}


def run(cache, tasks, tuners, seeds, trials):
    for seed in range(seeds):
        for task in tasks:
            for name in tuners:
                if not (file := cache / name / f"{task.name}.{seed}.json").exists():
                    sampler, _, workers = name.partition(":")
                    tuner = make_tuner(sampler, task, seed)
                    found = search(task, tuner, seed, int(workers or 1), trials)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_text(json.dumps(found))


def load(cache, task):
    """Each tuner's searches by seed, with regrets for losses."""
    found = {}
    for file in cache.glob(f"*/{task.name}.*.json"):
        seed = int(file.suffixes[-2][1:])
        found.setdefault(file.parent.name, {})[seed] = json.loads(file.read_text())
    searches = [each for seeds in found.values() for each in seeds.values()]
    # Where the least loss is not known, the least that any search found stands in.
    least = min((each["curve"][-1] for each in searches), default=0) if task.least is None else 0
    span = typical_loss(task) - least
    for each in searches:
        each["true"] = each["winners"]
        for key in ("curve", "winners"):
            each[key] = np.minimum((np.array(each[key]) - least) / span, 1).clip(0) + _FLOOR
    return found


def log_ratios(results, ours, peer):
    """For each task that both have run, the log of the ratio of regrets at each budget."""
    ratios = {}
    for task, found in results:
        if seeds := found.get(ours, {}).keys() & found.get(peer, {}).keys():
            own, other = (
                np.mean([found[name][seed]["winners"] for seed in seeds], axis=0)
                for name in (ours, peer)
            )
            ratios[task.name] = task.kind, np.log(own[: len(other)] / other[: len(own)]), len(seeds)
    return ratios


def show(results, ours, peers, by_task):
    for peer in peers:
        ratios = log_ratios(results, ours, peer)
        kinds, logs, seeds = map(np.array, zip(*ratios.values(), strict=True))
        each_task = np.exp(logs.mean(axis=1))
        print(
            f"{ours} / {peer}: {np.exp(logs.mean()):.2f}, median {np.median(each_task):.2f}, on "
            f"{len(logs)} tasks of {seeds.mean():.1f} seeds. By budget:",
            *np.exp(logs.mean(axis=0)).round(2),
        )
        print(" ", *(f"{k} {np.exp(logs[kinds == k].mean()):.2f}" for k in dict.fromkeys(kinds)))
        if by_task:
            for name, (_, own, _) in ratios.items():
                print(f"    {name:32}", *np.exp(own).round(2))
    for name in (ours, *peers):
        seconds = [s["seconds"] for _, found in results for s in found.get(name, {}).values()]
        print(f"{name}: {1000 * np.mean(seconds):.1f} ms a suggestion")


def show_claims(results, ours):
    """How often what a run says of its winner, and of more trials, is right."""
    counts = Counter()
    for task, found in results:
        for each in found[ours].values():
            gains = [*-np.diff(each["winners"]), None]
            for claim, true, gain in zip(each["claims"], each["true"], gains, strict=False):
                if claim and claim["score"]:
                    counts["interval", bool(claim["score"][1] <= true <= claim["score"][2])] += 1
                if claim:
                    counts["noisy" if task.noise else "exact", bool(claim["score"])] += 1
                if claim and gain is not None:
                    said = "may pay" if claim["may_pay"] else "unlikely"
                    counts[said, bool(gain > max(task.noise, _WORTHWHILE))] += 1
    for key, text in _CLAIMS.items():
        print(f"{text}: {counts[key, True]} of {counts[key, True] + counts[key, False]}")


def plot(results, tuners, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    shared = [found for _, found in results if found.keys() >= set(tuners)]
    for name in tuners:
        means = [np.mean([s["curve"] for s in found[name].values()], axis=0) for found in shared]
        axes.plot(range(1, len(means[0]) + 1), np.exp(np.log(means).mean(axis=0)), label=name)
    axes.set(
        xlabel="Trials", ylabel=f"Regret (geometric mean of {len(shared)} tasks)", yscale="log"
    )
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("yahpo", type=Path)
    parser.add_argument("cache", type=Path)
    for option in ("--run", "--show"):
        parser.add_argument(option, nargs="+", default=[])
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=BUDGETS[-1])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the tasks' names")
    parser.add_argument("--by-task", action="store_true")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    tasks = (held_out if given.held_out else development)(given.yahpo)
    tasks = [task for task in tasks if any(part in task.name for part in given.only)]
    run(given.cache, tasks, given.run, given.seeds, given.trials)
    if given.show:
        results = [(task, load(given.cache, task)) for task in tasks]
        show(results, given.show[0], given.show[1:], given.by_task)
        show_claims(results, given.show[0])
        if given.plot:
            plot(results, given.show, given.plot)


if __name__ == "__main__":
    main()
