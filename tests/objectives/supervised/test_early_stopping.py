"""A class that asks for early stopping gets our fold for it, and its constraints our columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import root_mean_squared_error

from hpsearch import load_model, run_study
from hpsearch.search.job import Job, Refit, Result, reports
from hpsearch.utils.errors import InputError

FAST = {"learning_rate": 0.5}
OWN = {"early_stopping": True, "n_iter_no_change": 3, "max_iter": 300}
LIBRARY = FAST | {"early_stopping_rounds": 3, "n_estimators": 300}
ASKING = {
    "lightgbm.LGBM{}": LIBRARY,
    "xgboost.XGB{}": LIBRARY | {"n_jobs": 1},
    "catboost.CatBoost{}": LIBRARY | {"depth": 3},
    "sklearn.ensemble.HistGradientBoosting{}": FAST | OWN,
    "sklearn.ensemble.GradientBoosting{}": FAST | {"n_iter_no_change": 3, "n_estimators": 300},
    "sklearn.neural_network.MLP{}": OWN | {"learning_rate_init": 0.1, "hidden_layer_sizes": [9]},
    "sklearn.linear_model.SGD{}": OWN | {"learning_rate": "constant", "eta0": 0.05},
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=240).round(2), rng.choice(list("abc"), 240)
    y = x + np.sin(3 * x) + (town == "b") + rng.normal(size=240)
    return pd.DataFrame({"town": town, "x": x, "shop": np.arange(240) // 4, "y": y})


@pytest.fixture
def no_random_splits(monkeypatch):
    for place in (
        "ensemble._gb.train_test_split",
        "ensemble._hist_gradient_boosting.gradient_boosting.train_test_split",
        "neural_network._multilayer_perceptron.train_test_split",
        "linear_model._stochastic_gradient.ShuffleSplit",
        "linear_model._stochastic_gradient.StratifiedShuffleSplit",
    ):
        monkeypatch.setattr(f"sklearn.{place}", None)


def outcome(trainer, job):
    *_, result = reports(trainer, job)
    assert isinstance(result, Result), result.reason
    return result


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@pytest.mark.parametrize("path", ASKING)
def test_it_stops_on_the_fold_and_refits_to_that_round(
    path, kind, frame, study_on, no_random_splits
):
    frame = frame.assign(y=frame.y > 0.3) if kind == "Classifier" else frame
    written = {"estimator": path.format(kind), "model": ASKING[path]}
    trainer = study_on(frame, validation={"folds": 2, "group": "shop"}, **written).trainer
    trial = outcome(trainer, job := Job(0, {}, 0))
    best = trainer.refit_epochs(job, trial.details, False)
    (refit,) = outcome(trainer, replace(job, refit=Refit(None, best))).models
    for model in refit, trainer.recipe({}, trial.details):
        assert (
            best == model.get_params().get("n_estimators", model.get_params().get("max_iter")) < 60
        )


def test_the_round_is_the_best_on_the_folds_rows(frame, study_on):
    from lightgbm import LGBMRegressor

    study = study_on(frame, estimator="lightgbm.LGBMRegressor", model=LIBRARY)
    result = outcome(study.trainer, Job(0, {}, 0, keep=True))
    for model, fold in zip(result.models, study.folds, strict=True):
        plain = LGBMRegressor(verbose=-1, **FAST).fit(fold.X, fold.y).booster_
        staged = [
            plain.predict(fold.X_val, num_iteration=n) for n in range(1, model.best_iteration_ + 4)
        ]
        assert (
            np.argmin([root_mean_squared_error(fold.y_val, each) for each in staged])
            == len(staged) - 4
        )


def test_each_of_several_targets_stops(frame, study_on):
    frame, data = frame.assign(z=-frame.y), {"target": ["y", "z"]}
    trainer = study_on(frame, data, estimator="lightgbm.LGBMRegressor", model=LIBRARY).trainer
    outputs = outcome(trainer, Job(0, {}, 0, keep=True)).outputs
    assert outputs[:, 0] == pytest.approx(-outputs[:, 1], abs=1e-4)


class Bagged(BaggingRegressor):
    def __init__(self, estimator=SGDRegressor(early_stopping=True)):  # noqa: B008
        super().__init__(estimator, 2)


def test_a_split_that_cannot_be_replaced_is_turned_off(frame, study_on, no_random_splits):
    study = study_on(
        frame, estimator=f"{__name__}.Bagged", validation={"folds": 2, "group": "shop"}
    )
    assert any("estimator__early_stopping is turned off" in each for each in study.warnings)
    assert outcome(study.trainer, Job(0, {}, 0)).value < 2


def test_a_class_that_lists_only_what_was_set_is_tuned(frame, in_tmp, inline, small_plan, capfd):
    frame.to_csv("rows.csv", index=False)
    study = {"data": {"path": "rows.csv", "target": "y"}, "validation": {"folds": 2}}
    study |= {"estimator": "catboost.CatBoostRegressor", "model": {"iterations": 8, "depth": 2}}
    result = run_study(study | {"space": {"learning_rate": [0.001, 0.4]}}, "run")
    assert result.best.params == {"learning_rate": 0.4} and "learn:" not in capfd.readouterr().out
    assert load_model("run", "catboost.core.CatBoostRegressor").score(frame, frame.y) > 0.3
    assert sorted(each.name for each in in_tmp.iterdir()) == ["rows.csv", "run"]


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("lightgbm.LGBMRegressor", {"monotone_constraints": [0, -1, 0]}),
        ("xgboost.XGBRegressor", {"monotone_constraints": "(0,-1,0)", "n_jobs": 1}),
        ("catboost.CatBoostRegressor", {"monotone_constraints": "x:-1"}),
        ("sklearn.ensemble.RandomForestRegressor", {"monotonic_cst": {"x": -1}}),
    ],
)
def test_a_constraint_stays_on_the_users_column(path, model, frame, study_on):
    frame = frame.assign(shop=frame.shop % 7 / 2, y=-frame.y)
    study = study_on(frame, estimator=path, model=model | {"n_estimators": 9})
    fitted = outcome(study.trainer, Job(0, {}, 0, keep=True)).models[0]
    rows = study.dataset.train.X.iloc[[0] * 40].assign(x=np.linspace(-2, 2, 40))
    steps = np.diff(fitted.predict(study.fold_encoders[0].transform(rows)))
    assert steps.max() <= 0 and steps.min() < 0


def test_a_group_of_columns_holds_all_their_inputs(frame, study_on):
    model = {"interaction_constraints": [["town", "x"], ["shop"]], "n_estimators": 2}
    study = study_on(frame, estimator="lightgbm.LGBMRegressor", model=model)
    fitted = outcome(study.trainer, Job(0, {}, 0, keep=True)).models[0]
    assert fitted.interaction_constraints == [[0, 2, 3, 4], [1]]


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"categorical_features": [0]}, {}, "point at the encoded inputs"),
        ({"monotonic_cst": {"town": 1}}, {}, "one plain number"),
        ({"interaction_cst": [[0, 1]]}, {"drop": ["town"]}, "not clear which column"),
    ],
)
def test_a_setting_that_would_miss_its_column_is_refused(model, data, message, frame, study_on):
    with pytest.raises(InputError, match=message):
        study_on(
            frame, data, estimator="sklearn.ensemble.HistGradientBoostingRegressor", model=model
        )
