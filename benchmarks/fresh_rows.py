"""Whether the test interval covers the score on fresh rows, where a split at random would cheat.

    python -m benchmarks fresh_rows TABLES [--seeds 10] [--trials 2] [--cases copies ...] [--off]

TABLES is the folder of the tables in benchmarks/harness.py. Each seed draws other rows. For the
bicycles it ends the table at another day, and the fresh rows are the days that follow, a fifth as
many. The constant is the best one for the fresh rows themselves. --off infers nothing.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import hpsearch
from hpsearch.search.backends.inline import InlineBackend


def copies(tables, rng):
    frame = pd.read_csv(tables / "german_credit.csv").sample(frac=1, random_state=rng)
    return pd.concat([frame[:400]] * 2).sample(frac=1, random_state=rng), frame[400:], "default"


def resampled(tables, rng):
    frame = pd.read_csv(tables / "Telco-Customer-Churn.csv").drop(columns="customerID")
    frame = frame.sample(frac=1, random_state=rng)
    known, fresh = frame[:3000], frame[3000:]
    stayed = known[known["Churn"] == "No"]
    left = known[known["Churn"] == "Yes"].sample(len(stayed), replace=True, random_state=rng)
    return pd.concat([stayed, left]).sample(frac=1, random_state=rng), fresh, "Churn"


def patients(tables, rng):
    count = 120 + 1000
    patient = np.repeat(np.arange(count), 6)
    values = rng.normal(size=(count, 5))[patient] + 0.3 * rng.normal(size=(len(patient), 5))
    frame = pd.DataFrame(values).add_prefix("x")
    frame["patient_id"] = [f"P{each:04}" for each in patient]
    frame["ill"] = rng.integers(2, size=count)[patient]
    return frame[:720], frame[720:], "ill"


def bicycles(tables, rng):
    frame = pd.read_csv(tables / "bike_hour.csv").query("hr == 17")
    frame = frame.drop(columns=["instant", "casual", "registered", "hr"])
    days = int(rng.integers(500, 609))
    return frame[:days], frame[days : days + days // 5], "cnt"


CASES = {case.__name__: case for case in (copies, resampled, patients, bicycles)}


def scores(case, tables, seed, trials, validation):
    began = time.process_time()
    known, fresh, target = case(tables, np.random.default_rng(seed))
    study = {"data": {"target": target}, "seed": seed, "validation": validation}
    inline = patch("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
    with inline, tempfile.TemporaryDirectory() as folder:
        search = {"trials": trials, "workers": 1}
        result = hpsearch.run_study(study | {"search": search}, folder, data=known, verbose=False)
        model, test, truth = hpsearch.load_model(folder), result.test, fresh[target]
        split = json.loads(Path(folder, "summary.json").read_text())["data"]["split"]
    if case is bicycles:
        score, constant = root_mean_squared_error(truth, model.predict(fresh)), truth.std(ddof=0)
    else:
        score = log_loss(truth, model.predict_proba(fresh), labels=model.classes_)
        shares = truth.value_counts(normalize=True)
        constant = -shares @ np.log(shares)
    return {
        "test": test.value,
        "low": test.low,
        "high": test.high,
        "fresh": score,
        "constant": constant,
        "covers": test.low <= score <= test.high,
        "seconds": time.process_time() - began,
        "inferred": split is not None,
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--off", action="store_true")
    options = parser.parse_args()
    validation = {"group": "none", "time": "none"} if options.off else {}
    for name in options.cases:
        runs = pd.DataFrame(
            scores(CASES[name], options.tables, seed, options.trials, validation)
            for seed in range(options.seeds)
        )
        shown = pd.concat([runs.astype(float), runs.astype(float).agg(["mean", "median"])])
        print(f"{name}\n{shown.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
