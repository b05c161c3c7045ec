"""CatBoost and LightGBM with their defaults and native categories: five early-stopped folds."""

from dataclasses import replace

import numpy as np

from benchmarks.text_tables import levels_of, plain
from hpsearch.data.splits import make_folds
from hpsearch.spec.data import ValidationSpec

FOLDS, PATIENCE = 5, 100


def with_dates_as_numbers(rows):
    """Boosting takes no dates, so it gets the calendar parts that our network gets."""
    X = rows.X.copy()
    for name in X.select_dtypes("datetime"):
        dates = X.pop(name)
        X[f"{name} elapsed"] = (dates - np.datetime64(0, "s")).dt.total_seconds()
        for part in ("month", "day", "day_of_week", "hour"):
            X[f"{name} {part}"] = getattr(dates.dt, part)
    return replace(rows, X=X)


def catboost(train, held, test, dataset, is_regression, threads):
    from catboost import CatBoostClassifier, CatBoostRegressor, Pool

    def pool(rows):
        return Pool(plain(rows), rows.y, cat_features=levels_of(dataset))

    model = (CatBoostRegressor if is_regression else CatBoostClassifier)(
        thread_count=threads, allow_writing_files=False, verbose=False
    )
    model.fit(pool(train), eval_set=pool(held), early_stopping_rounds=PATIENCE)
    return (model.predict if is_regression else model.predict_proba)(pool(test))


def lightgbm(train, held, test, dataset, is_regression, threads):
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    # Its default of 100 trees would end most fits before early stopping does.
    model = (LGBMRegressor if is_regression else LGBMClassifier)(
        n_estimators=10_000, n_jobs=threads, verbose=-1
    )
    stop = early_stopping(PATIENCE, verbose=False)
    model.fit(train.X, train.y, eval_X=held.X, eval_y=held.y, callbacks=[stop])
    return (model.predict if is_regression else model.predict_proba)(test.X)


def averaged_outputs(booster, study, threads):
    """The mean of the folds' outputs for the test rows."""
    dataset, task = study.dataset, study.metric.outputs.task
    rows, test = with_dates_as_numbers(dataset.train), with_dates_as_numbers(dataset.test)
    # The folds keep groups whole. Folds in time would average in models that learnt few rows.
    rows = replace(rows, times=None)
    folds = make_folds(rows, dataset.target, ValidationSpec(folds=FOLDS), study.spec.seed)
    outputs = [
        booster(rows.take(train), rows.take(held), test, dataset, task == "regression", threads)
        for train, held in folds
    ]
    return np.mean(outputs, axis=0).reshape(len(test), -1)
