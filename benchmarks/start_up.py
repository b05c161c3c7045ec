"""How long the command takes to reach its first trial.

python benchmarks/start_up.py
"""

import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from harness import run_command

from hpsearch.results.stored import StoredRun

IMPORTS = "import optuna, pandas, sklearn.neural_network"
REPEATS = 5


def seconds_to_first_trial() -> float:
    study = {"data": {"dataset": "iris"}, "search": {"trials": 2, "workers": 2}, "final": "none"}
    with tempfile.TemporaryDirectory() as folder:
        began = datetime.now()
        run_command(study, Path(folder))
        return (StoredRun(Path(folder, "run")).trials()[0].started - began).total_seconds()


def seconds_to_import() -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    return time.monotonic() - began


def first_trial() -> None:
    seconds_to_first_trial()  # It fills the caches.
    pairs = [(seconds_to_first_trial(), seconds_to_import()) for _ in range(REPEATS)]
    ours, peer = map(median, zip(*pairs, strict=True))
    print(
        f"From the command to its first trial, iris, two workers: {ours:.2f} s, "
        f"{ours / peer:.2f}× the {peer:.2f} s of `{IMPORTS}`."
    )


def measure() -> None:
    first_trial()


if __name__ == "__main__":
    measure()
