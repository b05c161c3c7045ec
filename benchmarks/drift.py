"""False alarms and power of the drift test of `hpsearch evaluate`.

python -m benchmarks drift FILE:TARGET ...

Each table is cut at random into training rows and new ones, 40 times for each number of new rows.
An alarm on those is false. Then one numeric column is moved by half its standard deviation.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import numpy as np

from hpsearch.data.dataset import load_dataset
from hpsearch.results.evaluation.drift import Reference, named_columns
from hpsearch.results.evaluation.learnt_rows import LearntRows
from hpsearch.spec.data import DataSpec, ValidationSpec

SIZES, REPEATS = (10, 100, 300, 1000, 8000), 40


def rates(dataset, size, rng):
    """The shares of draws with a false alarm, with learnt rows wrongly told, and with a find."""
    schema, target, outcomes = dataset.schema, dataset.target, []
    numeric = [name for name in schema.numeric if dataset.train.X[name].nunique() > 10]
    for _ in range(REPEATS):
        order = rng.permutation(len(dataset.train))
        new, old = dataset.train.take(order[:size]), dataset.train.take(order[size:])
        reference = Reference.of(old, schema, target)
        columns = dict(named_columns(new, schema, target))
        name = rng.choice(numeric)
        moved = columns | {name: columns[name] + old.X[name].std() / 2}
        outcomes.append(
            [
                bool(reference.drift(columns, None)),
                bool(LearntRows.of(old, None, False).share_of(new)),
                name in {each.column for each in reference.drift(moved, None)},
            ]
        )
    return np.mean(outcomes, axis=0)


def main(tables):
    found, rng = defaultdict(list), np.random.default_rng(0)
    for path, _, target in (each.rpartition(":") for each in tables):
        data = DataSpec(path=Path(path), target=target, test=0)
        dataset = load_dataset(data, ValidationSpec(), 0)
        for size in (each for each in SIZES if 2 * each <= len(dataset.train)):
            found[size].append(rates(dataset, size, rng))
    print("new rows, tables, then mean / median of: false drift, false learnt rows, shift found")
    for size, rows in sorted(found.items()):
        cells = (f"{fmean(each):.1%} / {median(each):.1%}" for each in zip(*rows, strict=True))
        print(size, len(rows), *cells, sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1:])
