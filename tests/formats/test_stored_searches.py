"""A SearchCV's pickle and run folder, as each release wrote them."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

FOLDERS = sorted(Path(__file__).parent.glob("searchcv-*"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda each: each.name)
def test_a_pickled_search_predicts_the_same_and_goes_on_in_its_folder(folder, in_tmp):
    shutil.copytree(folder, in_tmp, dirs_exist_ok=True)
    X, y = load_iris(return_X_y=True)
    search = pickle.loads(Path("search.pickle").read_bytes())
    expected = np.loadtxt("probabilities.csv", delimiter=",")
    np.testing.assert_allclose(search.predict_proba(X[::15]), expected, atol=1e-5)

    longer = clone(search).set_params(n_iter=3).fit(X, y)
    assert longer.cv_results_["params"][:-1] == search.cv_results_["params"]
    # Equal times show that the stored candidates were not fitted again.
    np.testing.assert_allclose(
        longer.cv_results_["mean_fit_time"][:-1], search.cv_results_["mean_fit_time"]
    )
