"""Each setting's predictions on the development tables, kept so that a rule is tried in seconds.

A setting is an entry as in a family's portfolio. A network trains on five folds of a table of
under 2,500 rows, and otherwise on two, or on its one holdout. Boosted trees take one fold, or two
under 1,000 rows, and at most 5,000 training rows, divided by the classes if there are over two.
"""

import hashlib
import json
import pickle
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import prepared
from benchmarks.suite.cache import split_name
from benchmarks.suite.catalogue import saved
from hpsearch.search.job import Job, Progress, Result, reports

_LEAST_PROBABILITY = 1e-7


def key(entry):
    return hashlib.sha256(json.dumps(entry, sort_keys=True).encode()).hexdigest()[:12]


def _folder(cache, family, table):
    return cache / "predictions" / family.name / table / split_name(cache, table, 0)


def _file(cache, family, table, entry):
    return _folder(cache, family, table) / f"{key(entry)}.pickle"


def _for_truth(outputs, y):
    """All that an error needs, and linear in the outputs: residuals, or the true class's share."""
    if outputs.shape[1] == 1:
        return (outputs[:, 0] - y.ravel()).astype(np.float32)
    return outputs[np.arange(len(y)), y].clip(_LEAST_PROBABILITY).astype(np.float32)


def _train(cache, family, table, entries):
    if not (
        entries := [each for each in entries if not _file(cache, family, table, each).exists()]
    ):
        return
    supervised = prepared({"data": saved(table, cache), "space": {}, "estimator": family.name})
    trainer, dataset = supervised.trainer, supervised.dataset
    fidelity = family.fidelity(trainer.folds, len(dataset.train))
    tests = {
        n: supervised.fold_encoders[n].transform(dataset.test.X)
        for n in trainer.folds.numbers(fidelity)
    }
    trainer.warm_up()
    for entry in entries:
        settings = family.settings(trainer, entry, fidelity)
        job = Job(0, settings, int(key(entry), 16) % 2**31, keep=True, fidelity=fidelity)
        began = time.process_time()
        *steps, result = reports(trainer, job)
        seconds = (time.process_time() - began) * len(trainer.folds) / fidelity.folds
        if not isinstance(result, Result):
            raise RuntimeError(f"{table}, {entry}: {result.reason}")
        models = zip(result.models, result.folds, strict=True)
        on_test = np.mean([trainer.metric.outputs.of(m, tests[n]) for m, n in models], axis=0)
        run = {
            "entry": entry,
            "is_regression": on_test.shape[1] == 1,
            "validation": _for_truth(
                result.outputs, dataset.train.y[trainer.folds.validation_rows(fidelity)]
            ),
            "test": _for_truth(on_test, dataset.test.y),
            "seconds": seconds,
            "curve": [(step.step, step.value) for step in steps if isinstance(step, Progress)],
        }
        (file := _file(cache, family, table, entry)).parent.mkdir(parents=True, exist_ok=True)
        (partial := file.with_suffix(".partial")).write_bytes(pickle.dumps(run))
        partial.replace(file)


def train(cache, family, entries):
    """Run what the cache lacks, on a core for each table, the largest first."""
    tables = sorted(
        family.tables, key=lambda name: -Path(saved(name, cache)["path"]).stat().st_size
    )
    Parallel(n_jobs=-1)(delayed(_train)(cache, family, table, entries) for table in tables)


def cached_entries(cache, family):
    """Those that have run on every table."""
    files = sorted(_folder(cache, family, family.tables[0]).glob("*.pickle"))
    entries = (pickle.loads(file.read_bytes())["entry"] for file in files)
    return [
        each
        for each in entries
        if all(_file(cache, family, t, each).exists() for t in family.tables)
    ]


@dataclass(frozen=True)
class Predictions:
    """One table's. The arrays have a row for each entry."""

    is_regression: bool
    validation: np.ndarray
    test: np.ndarray
    seconds: np.ndarray
    """Of CPU, for all the folds of a study."""
    curves: list

    @classmethod
    def of(cls, cache, family, table, entries):
        runs = [pickle.loads(_file(cache, family, table, each).read_bytes()) for each in entries]
        arrays = (np.array([run[n] for run in runs]) for n in ("validation", "test", "seconds"))
        return cls(runs[0]["is_regression"], *arrays, [run["curve"] for run in runs])

    @cached_property
    def both(self):
        return np.hstack([self.validation, self.test])

    def log_error(self, rows):
        """The logarithm of RMSE or log loss, along the last axis."""
        if self.is_regression:
            return np.log(np.square(rows).mean(axis=-1)) / 2
        return np.log(-np.log(rows).mean(axis=-1))


def load(cache, family, entries):
    return [Predictions.of(cache, family, table, entries) for table in family.tables]
