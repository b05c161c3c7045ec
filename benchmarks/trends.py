"""Whether the default model follows a trend, and what that costs on series that have none.

python -m benchmarks trends lines [--seeds 10]
python -m benchmarks trends others [--seeds 10] [--tables DIR]
"""

import argparse
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks.harness import prepared
from hpsearch import run_study
from hpsearch.search.backends.inline import InlineBackend

LENGTHS = (600, 2400, 5000, 600, 1200)
SLOPES = (0.08, -0.08, 1, -1, 0.004, -0.005, 0.02, -0.001, 0.01, -0.3)
WITHOUT = {"preprocess": {"trend": False}}
SHAPES = {
    "no trend": lambda day, rng: 0 * day,
    "seasons": lambda day, rng: 10 * np.sin(2 * np.pi * day / 365.25 + rng.uniform(0, 7)),
    "a level shift": lambda day, rng: 15 * (day > rng.uniform(0.1, 0.75) * len(day)),
    "a random walk": lambda day, rng: rng.normal(0, 0.5, len(day)).cumsum(),
    "a rise that stops": lambda day, rng: 0.05 * day.clip(max=rng.uniform(0.2, 0.7) * len(day)),
    "a trend and seasons": lambda day, rng: 0.03 * day + SHAPES["seasons"](day, rng),
}


def sales(level, rng, as_dates):
    day, (x, noise) = np.arange(len(level)), rng.normal(size=(2, len(level)))
    day = np.datetime64("2012-01-01") + day if as_dates else day
    return pd.DataFrame({"day": day, "x": x, "sales": 500 + level + 6 * x + noise})


def study_of(table, folder, seed):
    table.to_csv(path := folder / "sales.csv", index=False)
    data = {"path": str(path), "target": "sales"}
    return {"data": data, "validation": {"time": "day"}, "search": {"trials": 4}, "seed": seed}


def tested(study):
    """The test score, which `refit` does not change."""
    with tempfile.TemporaryDirectory() as run:
        return run_study(study | {"refit": "train"}, run).test


def lines(folder, seeds):
    """Each seed has a length and a slope of its own. Dates and day numbers take turns."""
    print(
        "| Days | Slope | Time | RMSE over a linear regression's | Coverage |\n" + "|---" * 5 + "|"
    )
    ratios = []
    for seed, days, slope in zip(range(seeds), cycle(LENGTHS), cycle(SLOPES)):
        day, cut, as_dates = np.arange(days), round(0.8 * days), (seed + seed // 2) % 2 == 0
        table = sales(slope * day, np.random.default_rng(seed), as_dates)
        X, y = np.column_stack([day, table.x]), table.sales.to_numpy()
        left = y[cut:] - LinearRegression().fit(X[:cut], y[:cut]).predict(X[cut:])
        test = tested(study_of(table, folder, seed))
        ratios.append(test.value / np.sqrt(np.mean(left**2)))
        time = "date" if as_dates else "number"
        print(
            f"| {days:,} | {slope} | {time} | {ratios[-1]:.2f} | {test.coverage:.0%} |", flush=True
        )
    print(f"\nMedian {median(ratios):.2f}, mean {fmean(ratios):.2f}, worst {max(ratios):.2f}.")


def others(folder, seeds, tables):
    """Where no trend is found, the model is the one that `trend: false` gives."""
    print("| Series | Runs | With a trend | RMSE of the first of those | Without the trend |")
    print("|---|---|---|---|---|")

    def row(name, studies):
        found, errors = [], " | "
        for study in studies:
            found.append(prepared(study).spec.preprocess.trend)
            if found[-1] and sum(found) == 1:
                errors = f"{tested(study).value:.3g} | {tested(study | WITHOUT).value:.3g}"
        print(f"| {name} | {len(found)} | {sum(found)} | {errors} |", flush=True)

    def made(shape):
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            yield study_of(sales(shape(np.arange(1200), rng), rng, seed % 2 == 0), folder, seed)

    for name, shape in SHAPES.items():
        row(name, made(shape))
    if tables:
        bikes = pd.read_csv(tables / "bike_hour.csv").drop(
            columns=["instant", "casual", "registered"]
        )
        bikes = bikes.rename(columns={"dteday": "day", "cnt": "sales"})
        row("bike_hour.csv at 17:00", [study_of(bikes[bikes.hr == 17], folder, 0)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["lines", "others"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tables", type=Path)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch("hpsearch.run.api.start_backend", lambda spec: InlineBackend()),
    ):
        if arguments.what == "lines":
            lines(Path(scratch), arguments.seeds)
        else:
            others(Path(scratch), arguments.seeds, arguments.tables)
