"""What each option of the network gains and costs by itself, on the development tables.

python -m benchmarks ablation CACHE
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.suite.candidates import PLAIN
from benchmarks.suite.families import Network
from benchmarks.suite.predictions import load, train

CHANGES = [
    {"scaling_rate": 6},
    {"weight_decay": 0.3, "l2": 0},
    {"scaling_rate": 6, "weight_decay": 1, "l2": 0},
    {"beta_2": 0.95},
    {"clip_norm": 1.0},
    {"activation": "silu"},
    {"activation": "mish"},
    {"dropout": 0.3},
    {"dropout": 0.3, "dropout_schedule": "cosine"},
    {"embedding_size": 4},
    {"n_bins": 8},
    {"n_bins": 0},
    {"n_bins": 0, "periodic": 8, "periodic_scale": 0.3},
    {"input_noise": 0.1},
    {"width": 0.5},
    {"depth": 3},
    {"depth": 0},
]
CLEAR = 0.02


def main(cache):
    entries = [PLAIN, *(PLAIN | change for change in CHANGES)]
    train(cache, Network(), entries)
    tables = load(cache, Network(), entries)
    errors = np.array([table.log_error(table.both) for table in tables])
    seconds = np.log([table.seconds for table in tables])
    print("| Change | Error | Time | Tables 2% better | 2% worse |\n|---|---|---|---|---|")
    for place, change in enumerate(CHANGES, 1):
        error, time = (each[:, place] - each[:, 0] for each in (errors, seconds))
        shown = ", ".join(f"`{name}: {value}`" for name, value in change.items())
        print(
            f"| {shown} | {np.exp(error.mean()):.3f} | {np.exp(time.mean()):.2f} "
            f"| {np.sum(error < -CLEAR)} | {np.sum(error > CLEAR)} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cache", type=Path, help="a folder outside the repository")
    main(parser.parse_args().cache)
