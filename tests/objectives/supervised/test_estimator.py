import io
import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from hpsearch import load_model, run_study
from hpsearch.model.file.model_file import model_bytes
from hpsearch.objectives.prepare import prepare
from hpsearch.search.job import Job, reports
from hpsearch.spec.source import StudySource

DATA = {"data": {"path": "rows.csv", "target": "label"}, "validation": {"folds": 2}}
BOOSTING = "sklearn.ensemble.HistGradientBoostingClassifier"
BOOSTER = ["lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier"]
OWN_MODULE = """
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info
import os

class Bayes(GaussianNB):
    def fit(self, X, y):
        if os.getpid() != {parent}:
            assert all(pool["num_threads"] == 1 for pool in threadpool_info())
        return super().fit(X, y)
"""


@pytest.fixture(autouse=True)
def table(in_tmp):
    X, y = make_classification(160, 4, class_sep=2, random_state=0)
    table = pd.DataFrame(X.round(3), columns=list("abcd"))
    table = table.assign(town=["Ayr", "Ely"] * 80, label=np.array(["no", "yes"])[y])
    table.loc[::15, "a"] = np.nan
    table.to_csv(in_tmp / "rows.csv", index=False)
    return table


def prepared(in_tmp, **study):
    return prepare(StudySource(DATA | study).spec, in_tmp)


@pytest.mark.parametrize(
    ("estimator", "model", "space", "final", "trust"),
    [
        ("sklearn.svm.SVC", {}, {"C": [0.1, 1]}, "ensemble", []),
        (BOOSTING, {"max_iter": 4}, {"learning_rate": [0.1, 0.3]}, "best", []),
        ("lightgbm.LGBMClassifier", {"n_estimators": 5}, {"max_depth": [1, 2]}, "best", BOOSTER),
    ],
)
def test_from_study_file_to_predictions(
    table, write_study, hpsearch_cli, inline, estimator, model, space, final, trust
):
    study = DATA | {"estimator": estimator, "model": model, "space": space, "final": final}
    ended = hpsearch_cli("run", write_study(study))
    assert ended.returncode == 0 and "[LightGBM]" not in ended.stdout + ended.stderr
    if trust:
        refused = hpsearch_cli("predict", "runs/study", "rows.csv")
        assert refused.returncode == 2 and ", ".join(trust) in refused.stderr
    flags = [f"--trust={name}" for name in trust]
    printed = hpsearch_cli("predict", "runs/study", "rows.csv", *flags).stdout
    predicted = load_model("runs/study", trust).predict(table)
    assert list(pd.read_csv(io.StringIO(printed)).iloc[:, -1]) == list(predicted)
    assert (predicted == table.label).mean() > 0.9


def test_run_study_on_a_regression(inline):
    study = {"data": {"dataset": "diabetes"}, "estimator": "sklearn.linear_model.Ridge"}
    result = run_study(study | {"space": {"alpha": [1, 1e6]}}, "run")
    assert result.best.params == {"alpha": 1} and len(result.trials) == 2
    assert result.test.low < result.test.value < 65  # A constant scores 77.
    assert result.model.members_[0][0].alpha == 1


@pytest.mark.slow
def test_a_module_beside_the_study_file(table, in_tmp, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    (folder := in_tmp / "project").mkdir()
    (folder / "own_bayes.py").write_text(OWN_MODULE.format(parent=os.getpid()))
    study = {
        "data": {"path": "../rows.csv", "target": "label"},
        "estimator": "own_bayes.Bayes",
        "space": {"var_smoothing": [1e-9, 0.1]},
        "search": {"workers": 1},
        "final": "ensemble",
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    expected = run_study(folder / "study.yaml", "run").model.predict_proba(table)

    sys.path.remove(str(folder))
    del sys.modules["own_bayes"]
    with pytest.raises(ValueError, match=r"trusted list: own_bayes\.Bayes"):
        load_model("run")
    assert "own_bayes" not in sys.modules and str(folder) not in sys.path
    assert (load_model("run", "own_bayes.Bayes").predict_proba(table) == expected).all()


@pytest.mark.parametrize(
    ("estimator", "model"),
    [(BOOSTING, {"max_iter": 2}), ("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 2})],
)
def test_a_tree_that_leads_outside_its_arrays_is_refused(in_tmp, inline, estimator, model):
    tuned = run_study(DATA | {"estimator": estimator, "model": model, "space": {}}).model
    member = tuned.members_[0][0]
    if estimator == BOOSTING:
        nodes = member._predictors[-1][0].nodes
        fields = nodes["left"], nodes["right"], nodes["feature_idx"]
    else:
        tree = member.estimators_[-1].tree_
        fields = tree.children_left, tree.children_right, tree.feature
    for field, wrong in zip(fields, (0, 10**6, 99), strict=True):
        right, field[0] = field[0], wrong
        (in_tmp / "bad.skops").write_bytes(model_bytes(tuned)[0])
        field[0] = right
        with pytest.raises(ValueError, match="damaged"):
            load_model("bad.skops")


def test_each_step_is_the_mean_of_the_folds_so_far(in_tmp):
    objective = prepared(in_tmp, estimator="sklearn.svm.SVC", space={"C": [0.03]}).evaluator
    scores = [SVC(C=0.03).fit(f.X, f.y).score(f.X_val, f.y_val) for f in objective.folds]
    values = [each.value for each in reports(objective, Job(0, {"C": 0.03}, 0))]
    assert values == pytest.approx([scores[0], np.mean(scores), np.mean(scores)])


@pytest.mark.parametrize(
    ("estimator", "numeric", "has_gaps"),
    [("sklearn.svm.SVC", "standard", False), (BOOSTING, "none", True)],
)
def test_preprocessing_suits_the_model(in_tmp, estimator, numeric, has_gaps):
    study = prepared(in_tmp, estimator=estimator, space={})
    assert study.spec.preprocess.numeric == numeric
    assert np.isnan(study.evaluator.folds[0].X).any() == has_gaps


@pytest.mark.parametrize(
    ("estimator", "space", "message"),
    [
        ("sklearn.svm.SVC", {"gama": [1]}, "Did you mean 'gamma'"),
        ("lightgbm.LGBMClassifier", {"num_leafs": [4], "n_estimator": [4]}, "Did you mean"),
        ("sklearn.svm.SCV", {}, "no class SCV"),
        ("SVC", {}, "with its module"),
        ("absent_package.Model", {}, "cannot import absent_package"),
        ("sklearn.preprocessing.StandardScaler", {}, "has no predict"),
    ],
)
def test_names_are_checked_before_the_first_trial(in_tmp, estimator, space, message):
    with pytest.raises(ValueError, match=message):
        prepared(in_tmp, estimator=estimator, space=space)


def test_the_example_is_a_valid_study(repository, in_tmp):
    study = prepare(StudySource(repository / "studies/svc.yaml").spec, in_tmp)
    assert study.evaluator.model_class is SVC and study.space.dimensions["degree"].type == "int"


def test_a_forest_takes_gaps_from_a_workers_read_only_copy(in_tmp):
    x = np.where(np.arange(60) % 7, np.arange(60) % 10, np.nan)
    pd.DataFrame({"x": x, "y": np.where(x > 4, "a", "b")}).to_csv("gaps.csv", index=False)
    study = {"data": {"path": "gaps.csv", "target": "y"}, "space": {"n_estimators": [3]}}
    study |= {"estimator": "sklearn.ensemble.RandomForestClassifier", "metric": "accuracy"}
    objective = prepare(StudySource(study).spec, in_tmp).evaluator
    for fold in objective.folds:
        fold.X.flags.writeable = fold.X_val.flags.writeable = False
    *_, result = reports(objective, Job(0, {"n_estimators": 3}, 0, keep=True))
    assert result.value > 0.9


@pytest.mark.parametrize("argument", ["k=1", "k"])
def test_an_argument_that_is_stored_under_another_name_is_told(argument, in_tmp, monkeypatch):
    monkeypatch.syspath_prepend(in_tmp)
    (in_tmp / f"renames{len(argument)}.py").write_text(
        "from sklearn.dummy import DummyRegressor\n"
        f"class M(DummyRegressor):\n    def __init__(self, {argument}): self._k = k"
    )
    study = {"data": {"dataset": "diabetes"}, "estimator": f"renames{len(argument)}.M"}
    with pytest.raises(ValueError, match=r"under its own name: self\.k = k"):
        run_study(study | {"space": {"k": [1, 2]}}, "run")
