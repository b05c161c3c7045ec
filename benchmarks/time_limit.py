"""Whether the whole command ends on time, with a model that beats a constant prediction.

    python -m benchmarks time_limit [--only TEXT]...

The tables are made up: a smooth function of eight columns with noise, beside columns of noise.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.harness import run_command

SLOW_ESTIMATOR = """
import time

from sklearn.linear_model import Ridge


class Slow(Ridge):
    def __init__(self, alpha=1.0, seconds=9.0):
        super().__init__(alpha=alpha)
        self.seconds = seconds

    def fit(self, X, y):
        end = time.monotonic() + self.seconds
        while time.monotonic() < end:
            pass
        return super().fit(X, y)
"""
ALPHAS = {"alpha": {"low": 0.01, "high": 100, "scale": "log"}}
ALWAYS_SLOW = {"estimator": "slow.Slow", "space": ALPHAS}
SLOW_BY_DEFAULT = ALWAYS_SLOW | {"space": ALPHAS | {"seconds": {"low": 0.01, "high": 0.2}}}
FOREST = {
    "estimator": "sklearn.ensemble.RandomForestRegressor",
    "space": {"min_samples_leaf": {"low": 2, "high": 30}, "max_features": [0.3, 0.6]},
}
COLD = "800 × 8, cold compile cache"
# Rows, columns, the limit, and the rest of the study.
CASES = {
    "800 × 8": (800, 8, 15, {}),
    "30,000 × 40": (30_000, 40, 20, {}),
    "250,000 × 40": (250_000, 40, 30, {}),
    "800 × 8, an estimator whose default takes 9 s a fit": (800, 8, 15, SLOW_BY_DEFAULT),
    "800 × 8, an estimator that always takes 9 s a fit": (800, 8, 15, ALWAYS_SLOW),
    "30,000 × 40, a random forest": (30_000, 40, 30, FOREST),
    COLD: (800, 8, 15, {}),
}


def save_table(path, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)).round(4)
    y = X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + np.sin(2 * X[:, 6]) + np.abs(X[:, 7])
    noisy = (y + rng.normal(0, 0.5, rows)).round(4)
    pd.DataFrame(X).add_prefix("x").assign(y=noisy).to_csv(path, index=False)


def measure(name, folder):
    """Print the case's line, and return whether it met the promise."""
    rows, columns, limit, more = CASES[name]
    save_table(folder / "table.csv", rows, columns)
    (folder / "slow.py").write_text(SLOW_ESTIMATOR)
    study = {"data": {"path": "table.csv", "target": "y"}, "time_limit": limit} | more
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")} if name == COLD else {}
    with mock.patch.dict(os.environ, cache):
        seconds, summary = run_command(study, folder)
    test = summary["test"]
    cells = [name, limit, f"{seconds:.1f}", f"{seconds / limit:.0%}"]
    cells += [sum(summary["trials"][state] for state in ("COMPLETE", "PRUNED"))]
    cells += [f"{test['value']:.3f}", f"{test['constant']['value']:.3f}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print(*(f"    {cut}\n" for cut in summary["cuts"]), sep="", end="", file=sys.stderr)
    return seconds <= limit + 2 and test["value"] < test["constant"]["value"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", help="Run the cases whose names hold this.")
    wanted = parser.parse_args().only or [""]
    from hpsearch.nn import ensure_compiled

    ensure_compiled(lambda: None)
    print("| Table | Limit, s | Took, s | Of the limit | Trials | Test RMSE | Constant |")
    print("|---|---|---|---|---|---|---|")
    met = []
    for case in (name for name in CASES if any(text in name for text in wanted)):
        with tempfile.TemporaryDirectory() as scratch:
            met.append(measure(case, Path(scratch)))
    sys.exit(not all(met))
