"""What is inferred about the split of each real table, and the seconds that inferring takes.

    python -m benchmarks inferred_splits TABLES CACHE [--seed 0] [--large]

TABLES is the folder of the tables in benchmarks/harness.py, and CACHE that of the catalogue's 44.
With --large, generated tables of a million rows are timed instead. The seconds are of the CPU.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import TABLES, data_section
from benchmarks.suite import catalogue
from benchmarks.timed_loading import load_timing
from hpsearch.spec.from_python import FRAMES, NOTHING, FromPython

NANOTUBES = {"target": [f"Calculated atomic coordinates {axis}'" for axis in "uvw"]}


def inferred(section, from_python, seed):
    """The table's rows, what is inferred, and the seconds of that step alone."""
    loaded, seconds = load_timing("follow_data", section, from_python, seed)
    return loaded.rows, loaded.resolved.inferred, seconds


def real_tables(tables, cache):
    for name in TABLES:
        yield name, data_section(tables, name), NOTHING
    yield "carbon_nanotubes.csv", {"path": tables / "carbon_nanotubes.csv", **NANOTUBES}, NOTHING
    for name in catalogue.TABLES:
        yield name, catalogue.saved(name, cache), NOTHING


def large_tables(rows=1_000_000):
    rng = np.random.default_rng(0)
    plain = pd.DataFrame(rng.normal(size=(rows, 10)).astype("f4")).add_prefix("x")
    plain = plain.join(pd.DataFrame(rng.integers(50, size=(rows, 10))).add_prefix("n"))
    plain["y"] = plain["x0"] + rng.normal(size=rows)
    patient, minute = rng.integers(rows // 6, size=rows), np.arange(rows)
    frames = {
        "plain": lambda: plain,
        "copies": lambda: plain.iloc[rng.integers(rows, size=rows)],
        "entities": lambda: plain.assign(patient_id=patient, y=rng.normal(size=rows)[patient]),
        "time": lambda: plain.assign(
            at=np.datetime64("2024-01-01T00:00") + minute, y=plain["y"] + 10 * minute / rows
        ),
    }
    for name, frame in frames.items():
        section = {"path": FRAMES["path"], "target": "y"}
        yield name, section, FromPython(frame())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    every = []
    print("| Table | Rows | Seconds | Inferred |\n|---|---|---|---|")
    cases = large_tables() if options.large else real_tables(options.tables, options.cache)
    for name, section, from_python in cases:
        rows, found, seconds = inferred(section, from_python, options.seed)
        every.append(seconds)
        print(f"| {name} | {rows:,} | {seconds:.2f} | {'; '.join(found.reasons.values())} |")
    mean, median = statistics.mean(every), statistics.median(every)
    print(f"\nSeconds: mean {mean:.2f}, median {median:.2f}, most {max(every):.2f}")


if __name__ == "__main__":
    main()
