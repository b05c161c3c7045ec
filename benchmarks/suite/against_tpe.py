"""The default study's test error on tables, over that of the same study with `sampler: tpe`.

python -m benchmarks against_tpe CACHE [--seconds 10] [--every 1]

It takes every so many of the held-out tables that are large enough to be judged on one split.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.suite.accuracy import commit
from benchmarks.suite.cache import Cache
from benchmarks.suite.catalogue import HALVES
from benchmarks.suite.contestants import network

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--every", type=int, default=1)
    given = parser.parse_args()
    cache, ratios = Cache(given.cache), []
    for table in [t for t in HALVES["held-out"] if len(cache.splits(t)) == 1][:: given.every]:
        errors = []
        for sampler in ("auto", "tpe"):
            settings = {"time_limit": given.seconds, "search": {"sampler": sampler}}
            key = f"{sampler}-{given.seconds}@{commit()}"
            cache.fill(table, key, partial(network, settings=settings))
            errors.append(cache.results(table, key)[0]["error"])
        ratios.append(errors[0] / errors[1])
        print(f"{table}: {errors[0]:.4g} over {errors[1]:.4g} is {ratios[-1]:.3f}", flush=True)
    print(f"Geometric mean {geometric_mean(ratios):.3f}, median {median(ratios):.3f}.")
