"""LightGBM as FLAML and Optuna tune it: on our folds for some seconds, and then refitted."""

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator

from benchmarks.suite.boosting import PATIENCE, with_dates_as_numbers

MOST_ROUNDS, WARMUP_ROUNDS = 10_000, 10


class _Given(BaseCrossValidator):
    def __init__(self, splits):
        self.splits, self.n_splits = splits, len(splits)

    def split(self, X=None, y=None, groups=None):
        yield from self.splits

    def get_n_splits(self, X=None, y=None, groups=None):
        return self.n_splits


def _task(study):
    """The training rows, their splits, the test rows, and the number of outputs."""
    dataset = study.dataset
    train, test = map(with_dates_as_numbers, (dataset.train, dataset.test))
    splits = dataset.folds(study.spec.validation, study.spec.seed)
    return train, splits, test, study.metric.outputs.widths[0]


def flaml(study, seconds, threads):
    """The test rows' outputs. FLAML keeps its own space, and its growing samples on a holdout."""
    from flaml import AutoML

    train, splits, test, width = _task(study)
    options = {
        "task": "regression" if width == 1 else "classification",
        "metric": "rmse" if width == 1 else "log_loss",
        "estimator_list": ["lgbm"],
        "time_budget": seconds,
        "n_jobs": threads,
        "seed": study.spec.seed,
        "auto_augment": False,  # It would add rows, which our folds do not know.
        "verbose": 0,
    }
    model, X, new = AutoML(), train.X.copy(), test.X.copy()
    if len(splits) > 1:
        model.fit(X, train.y, eval_method="cv", split_type=_Given(splits), **options)
    else:
        learnt, held = map(train.take, splits[0])
        model.fit(learnt.X, learnt.y, X_val=held.X, y_val=held.y, **options)
        # It does not refit on validation rows that it was given.
        X, new = map(model.feature_transformer.transform, (X, new))
        model = clone(model.model.estimator).fit(X, train.y)
    return (model.predict if width == 1 else model.predict_proba)(new).reshape(len(test), -1)


def optuna(study, seconds, threads):
    """The space and the pruner of Optuna's LightGBM example, with the rate searched too.

    Each fit stops early, and there is a trial on each core.
    """
    import lightgbm
    import optuna
    from optuna_integration import LightGBMPruningCallback

    train, splits, test, width = _task(study)
    fixed = {
        1: {"objective": "regression", "metric": "rmse"},
        2: {"objective": "binary", "metric": "binary_logloss"},
    }.get(width, {"objective": "multiclass", "metric": "multi_logloss", "num_class": width})
    fixed |= {"verbosity": -1, "seed": study.spec.seed}

    def objective(trial):
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "lambda_l1": trial.suggest_float("lambda_l1", 1e-8, 10, log=True),
            "lambda_l2": trial.suggest_float("lambda_l2", 1e-8, 10, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 2, 256),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.4, 1),
            "bagging_fraction": trial.suggest_float("bagging_fraction", 0.4, 1),
            "bagging_freq": trial.suggest_int("bagging_freq", 1, 7),
            "min_child_samples": trial.suggest_int("min_child_samples", 5, 100),
        }
        callbacks = [
            lightgbm.early_stopping(PATIENCE, verbose=False),
            LightGBMPruningCallback(trial, fixed["metric"]),
        ]
        rows, params = lightgbm.Dataset(train.X, train.y), fixed | params | {"num_threads": 1}
        scores = lightgbm.cv(params, rows, MOST_ROUNDS, folds=splits, callbacks=callbacks)
        curve = scores[f"valid {fixed['metric']}-mean"]
        trial.set_user_attr("rounds", len(curve))
        return curve[-1]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=study.spec.seed),
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=WARMUP_ROUNDS),
    )
    search.optimize(objective, timeout=seconds, n_jobs=threads)
    best, rows = search.best_trial, lightgbm.Dataset(train.X, train.y)
    params = fixed | best.params | {"num_threads": threads}
    outputs = lightgbm.train(params, rows, best.user_attrs["rounds"]).predict(test.X)
    return np.column_stack([1 - outputs, outputs]) if width == 2 else outputs.reshape(len(test), -1)
