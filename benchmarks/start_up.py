"""How long the command takes to reach its first trial, warm and on a cold compile cache.

python -m benchmarks start_up [TABLES_FOLDER] [--only PART]...

TABLES_FOLDER holds letter.csv. Without it, the first trial is timed on Iris alone.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import CHECKOUT, data_section, run_command
from hpsearch.results.folder.stored import StoredRun

IMPORTS = "import optuna, pandas, sklearn.neural_network"
REPEATS = 5


def seconds_to_first_trial(data: dict[str, Any]) -> float:
    study = {"data": data, "search": {"trials": 1, "workers": 2}, "final": "none"}
    with tempfile.TemporaryDirectory() as folder:
        began = datetime.now()
        run_command(study, Path(folder))
        return (StoredRun(Path(folder, "run")).trials()[0].started - began).total_seconds()


def seconds_to_import() -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    return time.monotonic() - began


def first_trial(tables: Path | None) -> None:
    sources = {"iris": {"dataset": "iris"}}
    sources |= {"letter.csv": data_section(tables, "letter.csv")} if tables else {}
    # pip does this for the peers, and a checkout may have been run with no bytecode written.
    compileall.compile_dir(CHECKOUT / "hpsearch", quiet=1)
    for name, data in sources.items():
        seconds_to_first_trial(data)  # It fills the caches.
        pairs = [(seconds_to_first_trial(data), seconds_to_import()) for _ in range(REPEATS)]
        ours, peer = map(median, zip(*pairs, strict=True))
        print(
            f"From the command to its first trial, {name}, two workers: {ours:.2f} s, "
            f"{ours / peer:.2f}× the {peer:.2f} s of `{IMPORTS}`."
        )


def seconds_to_first_score(cache: Path, folder: Path) -> float:
    """The rest of a study takes more or less time with the trials that it happens to draw."""
    study = {"data": {"dataset": "digits"}, "search": {"trials": 2, "workers": 2}, "final": "none"}
    began = datetime.now()
    run_command(study, folder, NUMBA_CACHE_DIR=str(cache))
    ended = min(trial.ended for trial in StoredRun(folder / "run").trials())
    return (ended - began).total_seconds()


def cold_cache(tables: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        cold, warm = (seconds_to_first_score(Path(name, "cache"), Path(name, run)) for run in "ab")
    print(
        f"From the command to its first score, digits: {cold:.1f} s with a cold compile cache, "
        f"and {warm:.1f} s with a warm one."
    )


PARTS = {part.__name__: part for part in (first_trial, cold_cache)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("tables", nargs="?", type=Path)
    arguments = parser.parse_args()
    for part in arguments.only or PARTS:
        PARTS[part](arguments.tables)
