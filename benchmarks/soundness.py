"""How often the verdict mistakes luck for tuning.

python -m benchmarks soundness [--seeds 40]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch import run_study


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
    parser.add_argument("--seeds", type=int, default=40)
    with tempfile.TemporaryDirectory() as scratch:
        verdict(Path(scratch), parser.parse_args().seeds)
