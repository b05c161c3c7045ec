import json
import subprocess
import sys

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hpsearch import SearchCV


def search(out, **changes):
    model = make_pipeline(FunctionTransformer(), GaussianNB())
    space = {
        "functiontransformer__func": [np.tanh, lambda X: X],
        "gaussiannb__var_smoothing": stats.expon(),
    }
    return SearchCV(model, space, trials=3, cv=2, random_state=0, out=out).set_params(**changes)


def test_an_interrupted_search_goes_on_as_an_unbroken_one(rows, tmp_path, monkeypatch):
    unbroken = search(None, trials=5).fit(*rows).cv_results_
    fits, fit = [], GaussianNB.fit

    def counted(*arguments):
        fits.append(None)
        if len(fits) == 6:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(GaussianNB, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path).fit(*rows)
    resumed = search(tmp_path, trials=5).fit(np.asfortranarray(rows[0]), rows[1]).cv_results_
    assert len(fits) == 6 + 3 * 2 + 1  # Three more candidates, and the refit.
    for key in ("mean_test_score", "param_gaussiannb__var_smoothing"):
        assert list(resumed[key]) == list(unbroken[key])
    assert json.loads((tmp_path / "summary.json").read_text())["trials"]["COMPLETE"] == 5
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 5
    study = optuna.load_study(study_name="SearchCV", storage=f"sqlite:///{tmp_path}/study.db")
    assert study.best_value == pytest.approx(resumed["mean_test_score"].max())


def test_changes_are_refused_and_lose_nothing(rows, tmp_path):
    X, y = pd.DataFrame(rows[0]), rows[1]
    best = search(tmp_path).fit(X, y).best_score_
    for changes, data, message in [
        ({}, (X + 1e-9, y), "the data's content has changed"),
        ({}, (X, (y + 1) % 3), "the data's content has changed"),
        ({"cv": KFold(2, shuffle=True)}, (X, y), "cv was"),
        ({"scoring": "f1_macro"}, (X, y), "f1_macro"),
        ({"estimator__gaussiannb__priors": [0.2, 0.3, 0.5]}, (X, y), "priors"),
        ({"space": {"gaussiannb__var_smoothing": stats.expon(1)}}, (X, y), "space was"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*another `out`"):
            search(tmp_path, **changes).fit(*data)
    assert search(tmp_path).fit(X.copy(), y).best_score_ == best


SCRIPT = """
import os
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from hpsearch import SearchCV

print("started")

class Own(GaussianNB):
    def score(self, X, y):
        return super().score(X, y) + (os.getpid() != PARENT)

PARENT = os.getpid()
search = SearchCV(Own(), {"var_smoothing": [0.1, 1e-9], "priors": [None, (0.2, 0.3, 0.5)]})
search.set_params(n_jobs=2, out="run").fit(*load_iris(return_X_y=True))
print(len(search.study_.trials), search.best_score_ > 1.9, type(search.best_estimator_) is Own)
"""


@pytest.mark.slow
def test_workers_need_no_main_guard_and_get_the_scripts_classes(in_tmp):
    (in_tmp / "script.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("started\n4 True True\n", "")
