"""Run the studies in studies/mnist through `hpsearch run`, and print our figures beside others'.

    python -m benchmarks mnist DATA_FOLDER [STUDY]... [--out RUNS]

DATA_FOLDER holds mnist/ and fashion-mnist/. Each run starts afresh, so that its time is whole.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

STUDIES = Path(__file__).parents[1] / "studies" / "mnist"


class Result(NamedTuple):
    rows: str
    """Which rows the figure is on: test or validation."""
    published: float | None = None
    seeds: int = 1


RESULTS = {
    "nielsen-30": Result("test", 95.49, seeds=3),
    "nielsen-100": Result("test", 96.82, seeds=3),
    "nielsen-30-l2": Result("test", 96.49, seeds=3),
    "nielsen-100-l2": Result("validation", 97.92, seeds=3),
    "nielsen-100-l2-slow": Result("validation", 98.04, seeds=3),
    "search": Result("test"),
    "plain": Result("test", 98.75),
    "elastic": Result("test", 99.3),
    "fashion": Result("test"),
    "few-labels": Result("test"),
    "few-labels-alone": Result("test"),
}


def run(name: str, seed: int, data: Path, runs: Path) -> tuple[float, float]:
    """The accuracy in percent, and the seconds that the whole command took."""
    out = runs / f"{name}-seed{seed}"
    out.mkdir(parents=True)  # Fails rather than resume an old run.
    command = [sys.executable, "-m", "hpsearch", "run", STUDIES / f"{name}.yaml"]
    command += ["--set", f"seed={seed}", "--out", out]
    environment, start = os.environ | {"HPSEARCH_DATA": str(data)}, time.perf_counter()
    subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
    seconds, summary = time.perf_counter() - start, json.loads((out / "summary.json").read_text())
    return 100 * summary["test" if RESULTS[name].rows == "test" else "best"]["value"], seconds


def measure(data: Path, names: list[str], runs: Path) -> None:
    """Print a Markdown table. The commands' own output goes to standard error."""
    print("| Study | Rows | Published, % | Ours, % | By seed, from 0 | Seconds a run |")
    print("|---|---|---|---|---|---|")
    for name in names:
        rows, published, seeds = RESULTS[name]
        scores, times = zip(*(run(name, seed, data, runs) for seed in range(seeds)), strict=True)
        each = ", ".join(f"{score:.2f}" for score in scores)
        cells = [name, rows, published or "", f"{fmean(scores):.2f}", each, round(fmean(times))]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and fashion-mnist/")
    parser.add_argument("studies", nargs="*", help=f"default: all of {', '.join(RESULTS)}")
    parser.add_argument("--out", type=Path, help="keep the run folders here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.studies if name not in RESULTS]:
        parser.error(f"no study is called {unknown[0]}")
    with tempfile.TemporaryDirectory() as temporary:
        measure(
            arguments.data, arguments.studies or list(RESULTS), arguments.out or Path(temporary)
        )
