import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.metrics import get_scorer, root_mean_squared_log_error

from hpsearch import load_model, run_study
from hpsearch.model.target_scale import TargetScale, choose_scale
from hpsearch.report.introduction import introduction
from hpsearch.utils.errors import InputError

RNG = np.random.default_rng(0)
PRICES = pd.DataFrame(RNG.normal(size=(120, 2)), columns=["a", "b"]).eval("y = 100 * 2.7**(a + b)")
RELATIVE = ["rmsle", "mean_poisson_deviance", "mean_gamma_deviance", "mape"]
RIDGE = {"estimator": "sklearn.linear_model.Ridge", "model": {"alpha": 1e-6}}
LINEAR = {
    "model": {"hidden_layer_sizes": [], "solver": "lbfgs", "l2": 0},
    "preprocess": {"numeric": "standard"},
}


@pytest.mark.parametrize("metric", RELATIVE)
@pytest.mark.parametrize("model", [RIDGE, LINEAR], ids=["ridge", "network"])
def test_a_linear_model_learns_an_exponential_price(metric, model, study_on, result_of):
    study = study_on(PRICES, metric=metric, **model)
    result = result_of(study.evaluator, trace=True)
    least = 0.0
    if metric == "rmsle":  # log(1 + y) is not quite linear.
        errors = [
            Ridge(0).fit(fold.X, np.log1p(fold.y)).predict(fold.X_val) - np.log1p(fold.y_val)
            for fold in study.evaluator.folds
        ]
        least = np.mean([np.sqrt(np.mean(each**2)) for each in errors])
    assert result.value == pytest.approx(least, abs=0.002)
    assert result.outputs.min() > 0
    assert "logarithm" in " ".join(introduction(study))


@pytest.mark.parametrize(
    "scorer",
    [
        "neg_mean_squared_log_error",
        "neg_mean_poisson_deviance",
        "neg_mean_gamma_deviance",
        "neg_mean_absolute_percentage_error",
    ],
)
def test_with_nothing_to_learn_a_model_predicts_the_best_constant(scorer):
    X, y, weights = np.zeros((120, 1)), PRICES.y.to_numpy(), RNG.uniform(1, 3, 120)
    scale = choose_scale(scorer, y, may_take_logs=True)
    [best] = scale.constant(y, weights)
    assert scale.fit(Ridge(), X, y, weights).predict(X) == pytest.approx(best)
    constants = [Ridge().fit(X, np.full(120, best * factor)) for factor in (1, 0.98, 1.02)]
    assert np.argmax([get_scorer(scorer)(c, X, y, sample_weight=weights) for c in constants]) == 0


def test_plain_metrics_and_estimators_with_their_own_loss_learn_the_target_as_it_is(
    study_on, result_of
):
    assert study_on(PRICES, **RIDGE).evaluator.metric.outputs.scale == TargetScale()
    study = study_on(
        PRICES, metric="mean_poisson_deviance", estimator="sklearn.linear_model.PoissonRegressor"
    )
    assert isinstance(result_of(study.evaluator).models[0], PoissonRegressor)


@pytest.mark.parametrize(("metric", "value"), [*zip(RELATIVE, [-1, -0.5, 0, 0], strict=True)])
def test_a_target_outside_the_domain_is_refused_even_in_the_test_rows(metric, value, study_on):
    table = PRICES.assign(y=[*PRICES.y[:-1], value])
    with pytest.raises(InputError, match=r"cannot score these rows.*Try root_mean_squared_error"):
        study_on(table, metric=metric, validation={"shuffle": False}, **RIDGE)


@pytest.mark.filterwarnings("ignore:Column")
def test_the_saved_model_gives_the_test_score_and_stays_in_the_domain(in_tmp, inline):
    PRICES[:90].to_csv("train.csv", index=False)
    PRICES[90:].to_csv("test.csv", index=False)
    data = {"path": "train.csv", "target": "y", "test": "test.csv"}
    study = {"data": data, "metric": "rmsle", "space": {}, "validation": {"folds": 2}} | RIDGE
    result = run_study(study, "run")
    model = load_model("run")
    error = root_mean_squared_log_error(PRICES.y[90:], model.predict(PRICES[90:]))
    assert result.test.value == pytest.approx(error, rel=1e-4)
    far = model.predict(pd.DataFrame({"a": [-9, 9], "b": [-9, 9]}))
    assert 0 <= far[0] < far[1] <= 10 * (PRICES.y.max() + 1)
    refitted = model.fit(PRICES[:90], PRICES.y[:90]).predict(PRICES[90:])
    assert root_mean_squared_log_error(PRICES.y[90:], refitted) == pytest.approx(error, rel=0.05)
