"""The leaks that are suspected in each real table, and the seconds that looking for them takes.

    python -m benchmarks leaks TABLES CACHE [--large]

TABLES is the folder of the tables in benchmarks/harness.py, and CACHE that of the catalogue's 44.
The text tables follow. A table from which the benchmarks drop columns is searched again, "whole".
With --large, generated tables of awkward shapes are timed instead. The seconds are of the CPU.
"""

import argparse
import statistics
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import text_tables
from benchmarks.inferred_splits import real_tables
from benchmarks.suite import catalogue
from benchmarks.timed_loading import load_timing
from hpsearch.spec.from_python import FRAMES, NOTHING, FromPython


def suspected(section, from_python):
    """The table's leaks, and the seconds of that step alone."""
    loaded, seconds = load_timing("find_leaks", section, from_python)
    return loaded.leaks, seconds


def tables_as_used_and_whole(tables, cache):
    cache.mkdir(parents=True, exist_ok=True)
    names = [name for name in text_tables.TABLES if name not in catalogue.TABLES]
    texts = ((name, text_tables.saved(name, cache), NOTHING) for name in names)
    for name, section, from_python in chain(real_tables(tables, cache), texts):
        yield name, section, from_python
        if section.get("drop"):
            yield f"{name}, whole", section | {"drop": []}, NOTHING
        elif name in catalogue.TABLES and catalogue.TABLES[name].drop:
            yield f"{name}, whole", catalogue.saved(name, cache, whole=True), NOTHING


def large_tables():
    rng = np.random.default_rng(0)

    def numbers(rows, columns):
        return pd.DataFrame(rng.normal(size=(rows, columns)).astype("f4")).add_prefix("x")

    def texts(rows=5_000, length=100):
        words = np.array(["".join(each) for each in rng.choice(list("abcdefghij"), (5_000, 6))])
        return pd.DataFrame({"text": map(" ".join, rng.choice(words, (rows, length)))})

    frames = {
        "1,000,000 rows of 5 columns": lambda: numbers(1_000_000, 5),
        "4,000 rows of 250 columns": lambda: numbers(4_000, 250),
        "500 rows of 2,000 columns": lambda: numbers(500, 2_000),
        "5,000 texts of 100 words": texts,
    }
    for name, make in frames.items():
        frame = make()
        frame["y"] = rng.integers(2, size=len(frame))
        yield name, {"path": FRAMES["path"], "target": "y"}, FromPython(frame)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    every = []
    print("| Table | Seconds | Suspected |\n|---|---|---|")
    real = tables_as_used_and_whole(options.tables, options.cache)
    for name, section, from_python in large_tables() if options.large else real:
        leaks, seconds = suspected(section, from_python)
        every.append(seconds)
        found = "; ".join(f"{leak.kind}: {', '.join(leak.columns)}" for leak in leaks)
        print(f"| {name} | {seconds:.2f} | {found} |")
    mean, median = statistics.mean(every), statistics.median(every)
    print(f"\nSeconds: mean {mean:.3f}, median {median:.3f}, most {max(every):.3f}")


if __name__ == "__main__":
    main()
