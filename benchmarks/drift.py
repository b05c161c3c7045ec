"""False alarms and hits of the drift test of `hpsearch evaluate`.

python -m benchmarks drift DATA_FOLDER [--draws N]

DATA_FOLDER holds tables/ and tables.json. In each draw, half of a table's rows are the training
rows, and the new ones come from the other half, so any alarm is false. Then one column is changed,
and it is a hit if that column is named. The peer tests each column at 5%, by Kolmogorov-Smirnov or
chi-squared, with all the training rows at hand.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import stats

from hpsearch.data.dataset import load_dataset
from hpsearch.results.evaluation.drift import Reference, named_columns
from hpsearch.results.evaluation.learnt_rows import LearntRows
from hpsearch.spec.data import DataSpec, ValidationSpec

SIZES = (30, 100, 300, 1000, 3000)


def is_levels(values):
    return isinstance(values, pd.Categorical)


def changes(columns, rng):
    """Each kind of drift that the columns allow: its name, the column and its new values."""
    numeric = [n for n, each in columns.items() if not is_levels(each) and each.dtype.kind == "f"]
    if numeric := [name for name in numeric if len(np.unique(columns[name])) > 10]:
        values = columns[name := rng.choice(numeric)]
        mean, deviation = np.nanmean(values), np.nanstd(values)
        yield "mean + 0.5 sd", name, values + deviation / 2
        yield "spread × 1.5", name, mean + 1.5 * (values - mean)
        yield "10% missing", name, np.where(rng.random(len(values)) < 0.1, np.nan, values)
    if levelled := [name for name, each in columns.items() if is_levels(each)]:
        values = columns[name := rng.choice(levelled)].copy()
        values[rng.random(len(values)) < 0.2] = rng.choice(values.dropna().unique())
        yield "20% take one level", name, values


def peer_alarms(old, new):
    if is_levels(old):
        codes = np.concatenate([old.codes, new.codes])
        counts = stats.contingency.crosstab(np.arange(len(codes)) < len(old), codes).count
        return stats.chi2_contingency(counts).pvalue < 0.05
    old, new = (each[~pd.isna(each)].astype(float) for each in (old, new))
    return stats.ks_2samp(old, new, method="asymp").pvalue < 0.05


def outcomes(dataset, rng):
    """One draw's results: the number of new rows, what is measured, and whether it happened."""
    schema, target, rows = dataset.schema, dataset.target, dataset.train
    old, rest = map(rows.take, np.array_split(rng.permutation(len(rows)), 2))
    reference, learnt = Reference.of(old, schema, target), LearntRows.of(old, None, False)
    trained = dict(named_columns(old, schema, target))
    for size in (each for each in SIZES if each <= len(rest)):
        columns = dict(named_columns(new := rest.take(np.arange(size)), schema, target))
        yield size, "false alarm", bool(reference.drift(columns, None))
        yield size, "false alarm, peer", any(peer_alarms(trained[n], columns[n]) for n in columns)
        for kind, name, values in changes(columns, rng):
            named = {each.column for each in reference.drift(columns | {name: values}, None)}
            yield size, kind, name in named
            yield size, f"{kind}, peer", peer_alarms(trained[name], values)
        half = np.arange(size // 2)
        yield size, "learnt: none, but told", learnt.share_of(new) > 0
        yield (
            size,
            "learnt: half, told",
            learnt.share_of(old.take(half).followed_by(new.take(half))) > 0,
        )


def main(data, draws):
    found, rng = defaultdict(lambda: defaultdict(list)), np.random.default_rng(0)
    for name, facts in json.loads((data / "tables.json").read_text()).items():
        settings = {key: facts[key] for key in ("task", "target", "drop") if key in facts}
        spec = DataSpec(path=data / "tables" / name, test=0, **settings)
        dataset = load_dataset(spec, ValidationSpec(group="none", time="none"), 0)
        for _ in range(draws):
            for size, kind, happened in outcomes(dataset, rng):
                found[kind][size].append(happened)
    print("new rows", *SIZES, sep=" | ")
    print("draws", *(len(found["false alarm"][size]) for size in SIZES), sep=" | ")
    for kind, by_size in found.items():
        print(kind, *(f"{fmean(by_size[size]):.1%}" for size in SIZES), sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tables/ and tables.json")
    parser.add_argument("--draws", type=int, default=20, help="for each table")
    main(**vars(parser.parse_args()))
