"""How long the command takes to reach its first trial, warm and on a cold compile cache.

python benchmarks/start_up.py [OLDER_CHECKOUT] [--only PART]...
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from statistics import median

from harness import CHECKOUT, python, run_command

from hpsearch.results.stored import StoredRun

IMPORTS = "import optuna, pandas, sklearn.neural_network"
REPEATS = 5
PARTS = ("first_trial", "cold_cache")
STUDY = CHECKOUT / "studies" / "digits.yaml"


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


def seconds_to_first_score(checkout: Path, cache: Path, run: Path) -> float:
    """The rest of a study takes more or less time with the trials that it happens to draw."""
    began = datetime.now()
    command = "-m", "hpsearch", "run", STUDY, "--out", run
    python(checkout, run.parent, *command, NUMBA_CACHE_DIR=str(cache))
    return (min(trial.ended for trial in StoredRun(run).trials()) - began).total_seconds()


def seconds_lost_to_compiling(checkout: Path, label: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python(checkout, folder, "-m", "compileall", "-q", checkout / "hpsearch")  # As pip does.
        cold, warm = (
            seconds_to_first_score(checkout, folder / "cache", folder / run)
            for run in ("cold", "warm")
        )
    print(f"  {label}: {cold:.1f} s cold and {warm:.1f} s warm, {cold - warm:.1f} s more.")
    return cold - warm


def cold_cache(older: Path | None) -> None:
    print(f"From the command to its first finished trial, {STUDY.name}, by the compile cache:")
    ours = seconds_lost_to_compiling(CHECKOUT, "This checkout")
    if older:
        theirs = seconds_lost_to_compiling(older.resolve(), "The older one")
        print(f"  A cold cache costs {ours / theirs:.2f}× what it did.")


def measure(older: Path | None = None, parts: Sequence[str] = PARTS) -> None:
    if "first_trial" in parts:
        first_trial()
    if "cold_cache" in parts:
        cold_cache(older)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("older", type=Path, nargs="?", help="a checkout to compare a cold start to")
    parser.add_argument("--only", action="append", choices=PARTS)
    given = parser.parse_args()
    measure(given.older, given.only or PARTS)
