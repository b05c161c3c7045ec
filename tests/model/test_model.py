import io
import json
import zipfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import cross_val_score

from hpsearch import load_model, run_study
from hpsearch.model.file.model_file import model_bytes

pytestmark = pytest.mark.usefixtures("inline", "in_tmp", "small_plan")
QUICK = {
    "model": {"hidden_layer_sizes": [16], "max_iter": 25},
    "validation": {"folds": 2},
    "search": {"trials": 3},
}


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    age, plan = rng.uniform(18, 80, rows).round(1), rng.choice(["basic", "plus", "pro"], rows)
    spend = 1e4 * (age / 10 + 3 * (plan == "pro") + rng.normal(0, 0.3, rows))
    churn = np.where(age + 30 * (plan == "basic") + rng.normal(0, 4, rows) > 60, "Yes", "No")
    age[rng.random(rows) < 0.03] = np.nan
    return pd.DataFrame({"age": age, "plan": plan, "spend": spend, "churn": churn})


def study(target, train=None, **more):
    (customers(500, 0) if train is None else train).to_csv("train.csv", index=False)
    customers(200, 1).to_csv("test.csv", index=False)
    others = [] if isinstance(target, list) else list({"spend", "churn"} - {target})
    data = {"path": "train.csv", "test": "test.csv", "target": target, "drop": others}
    return QUICK | {"data": data} | more


@pytest.mark.parametrize("final", ["best", "ensemble"])
def test_the_saved_classifier_gives_the_reported_test_score_on_raw_rows(final):
    result, test = run_study(study("churn", final=final)), customers(200, 1)
    model = load_model(result.folder)
    assert is_classifier(model)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert log_loss(test.churn, model.predict_proba(test)) == pytest.approx(
        result.test.value, rel=1e-4
    )
    assert result.test.low < result.test.value < result.test.high < result.test.constant.low
    assert (
        model.score(test[["plan", "age"]], test.churn) == (model.predict(test) == test.churn).mean()
    )
    assert (len(model.members_) == 1) == (final == "best")


def test_the_saved_regressor_works_in_scikit_learn():
    result, test = run_study(study("spend", final="best")), customers(200, 1)
    model = load_model(result.folder / "model.skops")
    assert is_regressor(model)
    error = root_mean_squared_error(test.spend, model.predict(test))
    assert error == pytest.approx(result.test.value, rel=1e-4)
    train = customers(900, 2)
    assert cross_val_score(clone(model), train, train.spend, cv=2).min() > 0.6


def test_targets_of_mixed_kinds_with_gaps_share_one_network():
    train = customers(500, 0)
    train.loc[::3, "spend"], train.loc[1::3, "churn"] = np.nan, None
    result, test = run_study(study(["spend", "churn"], train)), customers(200, 1)
    predicted = result.model.predict(test)
    assert (predicted[:, 1] == test.churn).mean() > 0.85
    assert result.model.score(test, test[["spend", "churn"]]) == pytest.approx(result.test.value)
    assert result.test.value > 0.5


def test_rows_without_a_target_train_a_semi_supervised_study_and_are_never_scored():
    train = customers(500, 0)
    train.loc[200:, "churn"] = None
    result = run_study(study("churn", train, space={"reconstruction": [0, 0.1]}))
    assert result.trials.state.tolist() == ["COMPLETE"] * 2
    assert any("train, but are never scored" in warning for warning in result.warnings)
    assert result.test.high < result.test.constant.value


def test_a_plateau_schedule_and_a_full_batch_solver_are_refitted():
    for name, model in {"a": {"schedule": "plateau"}, "b": {"solver": "lbfgs"}}.items():
        result = run_study(study("churn", name=name, model=QUICK["model"] | model, final="best"))
        assert result.test.high < result.test.constant.low


def test_images_are_augmented_and_predicted_from_raw_pixels():
    space = {"augment__rotation": [0, 10]}
    result = run_study(
        QUICK | {"data": {"dataset": "digits"}, "validation": {"holdout": 0.2}, "space": space}
    )
    digits = load_digits()
    assert result.model.score(digits.images, digits.target) > 0.85


def test_test_rows_have_no_say_in_the_model():
    spec = study("churn")
    first = run_study(spec, "first")
    test = customers(200, 1)
    test.assign(churn=test.churn[::-1].to_numpy(), age=test.age * 3).to_csv("test.csv", index=False)
    second = run_study(spec, "second")
    assert first.best == second.best
    assert np.array_equal(first.model.predict_proba(test), second.model.predict_proba(test))
    assert second.test.value > 2 * first.test.value


def test_on_random_labels_the_interval_covers_chance():
    rows = customers(1000, 0).assign(churn=np.random.default_rng(5).choice(["a", "b"], 1000))
    rows.to_csv("random.csv", index=False)
    data = {"path": "random.csv", "target": "churn"}
    result = run_study(QUICK | {"data": data, "metric": "accuracy", "search": {"trials": 12}})
    assert result.test.low < 0.5 < result.test.high
    assert "not clearly better" in result.verdict.text


def test_a_model_file_is_refused_if_it_is_newer_damaged_or_holds_an_unknown_type(in_tmp):
    result = run_study(study("churn", final="best", space={}))
    content, path = (result.folder / "model.skops").read_bytes(), in_tmp / "other.skops"
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, json.dumps({"format": 99}) if name == "hpsearch.json" else old.read(name)
            )
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        load_model(path)
    path.write_bytes(content[:500])
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)
    result.model.extra_ = Fraction
    path.write_bytes(model_bytes(result.model)[0])
    with pytest.raises(ValueError, match=r"fractions\.Fraction"):
        load_model(path)
    assert load_model(path, trusted=["fractions.Fraction"]).extra_ is Fraction
