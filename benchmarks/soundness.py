"""Whether the default model follows a trend, and how often the verdict mistakes luck for tuning.

python -m benchmarks soundness trend [--seeds 3] [--trials 60]
python -m benchmarks soundness verdict [--seeds 40]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch import run_study

DAYS = 1500


def trend(folder, seeds, trials):
    """Both models come from one search: changing `final` does not search again."""
    print("| Slope | Seed | Default, test RMSE | `final: best` | Ratio |\n|---|---|---|---|---|")
    for slope in (0.05, -0.05):
        for seed in range(seeds):
            rng, days = np.random.default_rng(seed), np.arange(DAYS)
            x, noise = rng.normal(size=(2, DAYS))
            rows = {"day": np.datetime64("2020-01-01") + days, "x": x}
            path = folder / f"{slope} {seed}.csv"
            pd.DataFrame(rows | {"price": 100 + slope * days + 5 * x + noise}).to_csv(path)
            study = {
                "data": {"path": str(path), "target": "price"},
                "validation": {"time": "day"},
                "search": {"trials": trials},
                "seed": seed,
            }
            blend, best = (
                run_study(study | final, path.with_suffix("")).test.value
                for final in ({}, {"final": "best"})
            )
            print(
                f"| {slope} | {seed} | {blend:.2f} | {best:.2f} | {blend / best:.2f} |", flush=True
            )


def verdict(folder, seeds):
    """`plateau_divisor` does nothing under a cosine schedule, so trials differ only by seed."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X.sum(axis=1) + X[:, 0] * X[:, 1] + rng.normal(0, 0.2, len(X))
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path := folder / "table.csv", index=False)
    study = {
        "data": {"path": str(path), "target": "y", "test": 0.7},
        "model": {"hidden_layer_sizes": [16], "max_iter": 15},
        "space": {"plateau_divisor": {"low": 3, "high": 9}},
        "search": {"trials": 8},
    }
    kinds = Counter()
    for seed in range(seeds):
        scheme = {"holdout": 0.3} if seed % 2 else {"folds": 3}
        final = "best" if seed % 4 > 1 else "ensemble"
        varied = {"seed": seed, "validation": scheme, "final": final}
        kinds[run_study(study | varied, folder / str(seed)).verdict.kind] += 1
    print(f'"Tuning helped" in {kinds["helped"]} of {seeds} seeds. All verdicts: {dict(kinds)}')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["trend", "verdict"])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--trials", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "trend":
            trend(Path(scratch), arguments.seeds or 3, arguments.trials)
        else:
            verdict(Path(scratch), arguments.seeds or 40)
