"""The default study against tuned gradient boosting, with the same time, cores and rows.

    python benchmarks/tables.py TABLES_FOLDER [--seconds 60] [--seed 0] [--only NAME]...

The peer is scikit-learn's HistGradientBoosting, with native categories, tuned by Optuna's TPE in
one process for each core, on our own validation folds, with early stopping on them and median
pruning. Its trials that are under way at the timeout may finish, and ours may not. Its winner is
refitted on all training rows. Errors are log loss or RMSE on the test rows. A table of under
1,000 rows is judged by the mean errors over eight splits, from `--seed` on, for both alike.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import optuna
from harness import TABLES, data_section, prepared, run_command
from joblib import Parallel, cpu_count, delayed
from optuna.storages.journal import JournalFileBackend, JournalStorage
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from hpsearch.data.splits import make_folds

FEW_ROWS, SPLITS_OF_A_SMALL_TABLE = 1000, 8
BOOSTING_DEFAULTS = {
    "learning_rate": 0.1,
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "l2_regularization": 1e-4,
    "max_features": 1.0,
}


def boost(metric, settings, train, held, rounds=None):
    """Outputs for `held`, and each target's best round. Without `rounds`, `held` stops the fit."""
    is_regression = metric.outputs.task == "regression"
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    outputs, best_rounds = [], []
    for target, (y, y_held) in enumerate(
        zip(train.y.reshape(len(train), -1).T, held.y.reshape(len(held), -1).T, strict=True)
    ):
        model = kind(**settings, random_state=0, early_stopping=rounds is None, n_iter_no_change=20)
        if rounds is None:
            model.set_params(max_iter=2000).fit(train.X, y, X_val=held.X, y_val=y_held)
            best_rounds.append(max(int(np.argmax(model.validation_score_)), 1))
        else:
            model.set_params(max_iter=rounds[target]).fit(train.X, y)
        outputs.append(model.predict(held.X) if is_regression else model.predict_proba(held.X))
    return np.column_stack(outputs), best_rounds


def search_boosting(journal, metric, folds, seconds, seed):
    def objective(trial):
        settings = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "max_leaf_nodes": trial.suggest_int("max_leaf_nodes", 3, 128, log=True),
            "min_samples_leaf": trial.suggest_int("min_samples_leaf", 2, 100, log=True),
            "l2_regularization": trial.suggest_float("l2_regularization", 1e-4, 10, log=True),
            "max_features": trial.suggest_float("max_features", 0.15, 1),
        }
        errors, rounds = [], []
        for step, (train, held) in enumerate(folds):
            outputs, best_rounds = boost(metric, settings, train, held)
            errors.append(metric.of(held.y, outputs))
            rounds.append(best_rounds)
            trial.report(np.mean(errors), step)
            if step < len(folds) - 1 and trial.should_prune():
                raise optuna.TrialPruned
        trial.set_user_attr("rounds", np.mean(rounds, axis=0).round().astype(int).tolist())
        return np.mean(errors)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.load_study(
        study_name="boosting",
        storage=JournalStorage(JournalFileBackend(journal)),
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.MedianPruner(),
    ).optimize(objective, timeout=seconds)


def with_dates_as_numbers(rows):
    """Boosting takes no dates, so it gets the calendar parts that our network gets."""
    X = rows.X.copy()
    for name in X.select_dtypes("datetime"):
        dates = X.pop(name)
        X[f"{name} elapsed"] = (dates - np.datetime64(0, "s")).dt.total_seconds()
        for part in ("month", "day", "day_of_week", "hour"):
            X[f"{name} {part}"] = getattr(dates.dt, part)
    return replace(rows, X=X)


def tuned_boosting(study, seconds, scratch):
    """The test error, and the number of trials."""
    dataset, metric = study.learning.dataset, study.learning.learner.metric
    splits = make_folds(dataset.train, dataset.target, study.spec.validation, study.spec.seed)
    rows, test = with_dates_as_numbers(dataset.train), with_dates_as_numbers(dataset.test)
    folds = [(rows.take(train), rows.take(held)) for train, held in splits]
    journal = str(scratch / "boosting.log")
    tuning = optuna.create_study(
        study_name="boosting", storage=JournalStorage(JournalFileBackend(journal))
    )
    tuning.enqueue_trial(BOOSTING_DEFAULTS)
    Parallel(cpu_count())(
        delayed(search_boosting)(journal, metric, folds, seconds, seed)
        for seed in range(cpu_count())
    )
    best = tuning.best_trial
    outputs, _ = boost(metric, best.params, rows, test, best.user_attrs["rounds"])
    return metric.of(test.y, outputs), len(tuning.trials)


def untuned_mlp(study):
    """scikit-learn's MLP as it comes, on standardised inputs and targets."""
    dataset, metric = study.learning.dataset, study.learning.learner.metric
    encoder = clone(study.learning.encoder).set_params(numeric="standard").fit(dataset.train.X)
    model = MLPClassifier(random_state=0)
    if metric.outputs.task == "regression":
        model = TransformedTargetRegressor(
            MLPRegressor(random_state=0), transformer=StandardScaler()
        )
    with warnings.catch_warnings(action="ignore"):
        model.fit(encoder.transform(dataset.train.X), dataset.train.y)
    return metric.of(dataset.test.y, metric.outputs.of(model, encoder.transform(dataset.test.X)))


class Outcome(NamedTuple):
    ours: float
    boosting: float
    mlp: float
    our_trials: float
    their_trials: float
    our_seconds: float
    their_seconds: float


def on_one_split(written, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        took, summary = run_command(written | {"search": {"timeout": seconds}}, Path(scratch))
        study, began = prepared(written), time.monotonic()
        theirs, their_trials = tuned_boosting(study, seconds, Path(scratch))
        they_took = time.monotonic() - began
    trials = sum(summary["trials"][state] for state in ("COMPLETE", "PRUNED", "FAIL"))
    errors = summary["test"]["value"], theirs, untuned_mlp(study)
    return Outcome(*errors, trials, their_trials, took, they_took)


def measure(sections, seconds, seed):
    """`sections` holds each table's `data` section, by name."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| Table | Splits | Metric | hpsearch | Boosting | MLP | Ratio | Trials | Seconds |")
    print("|---|---|---|---|---|---|---|---|---|")
    ratios = []
    for name, data in sections.items():
        study = prepared({"data": data})
        splits = SPLITS_OF_A_SMALL_TABLE if study.learning.dataset.rows < FEW_ROWS else 1
        outcomes = [on_one_split({"data": data, "seed": seed + i}, seconds) for i in range(splits)]
        mean = Outcome(*np.mean(outcomes, axis=0))
        ratios.append(mean.ours / mean.boosting)
        cells = [name, str(splits), "log loss" if study.spec.metric == "log_loss" else "RMSE"]
        cells += [f"{each:.4g}" for each in (mean.ours, mean.boosting, mean.mlp)]
        cells += [
            f"{ratios[-1]:.3f}",
            f"{mean.our_trials:.0f} / {mean.their_trials:.0f}",
            f"{mean.our_seconds:.0f} / {mean.their_seconds:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.3f}; worst {max(ratios):.3f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=TABLES)
    arguments = parser.parse_args()
    sections = {name: data_section(arguments.tables, name) for name in arguments.only or TABLES}
    measure(sections, arguments.seconds, arguments.seed)
