"""SearchCV against scikit-learn's own searches."""

import pickle

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from hpsearch import SearchCV

EVERY = {"sampler": "grid", "pruner": None, "random_state": 0}
ALPHAS = {"alpha": [0.1, 300, 3000]}
WEIGHTS = np.random.default_rng(0).exponential(size=150)
GROUPS = np.arange(150) % 7
WEIGHS_SCORES = pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="its searches give the scorer no weights"
)


def assert_same_results(ours, theirs):
    order = [ours.cv_results_["params"].index(each) for each in theirs.cv_results_["params"]]
    for key, column in theirs.cv_results_.items():
        if "_test_" in key or "_train_" in key or key.startswith("param_"):
            assert_allclose(ours.cv_results_[key][order], column, err_msg=key)
    assert ours.cv_results_.keys() >= theirs.cv_results_.keys()
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert (ours.n_splits_, ours.multimetric_) == (theirs.n_splits_, theirs.multimetric_)


def both_scores(model, X, y):
    return {"right": model.score(X, y), "margin": model.decision_function(X).std()}


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"return_train_score": True}, {}),
        ({"cv": GroupKFold(3), "scoring": "f1_macro"}, {"groups": GROUPS}),
        pytest.param({"cv": 3}, {"sample_weight": WEIGHTS}, marks=WEIGHS_SCORES),
        ({"cv": 3, "scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}, {}),
        ({"cv": list(KFold(2).split(GROUPS)), "scoring": both_scores, "refit": "margin"}, {}),
    ],
)
def test_results_are_those_of_grid_search(rows, options, arguments):
    ours = SearchCV(RidgeClassifier(), ALPHAS, **EVERY, **options).fit(*rows, **arguments)
    theirs = GridSearchCV(RidgeClassifier(), ALPHAS, **options).fit(*rows, **arguments)
    assert_same_results(ours, theirs)
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(ours.decision_function(rows[0]), theirs.decision_function(rows[0]))
    assert ours.score(*rows) == theirs.score(*rows)


def test_routed_metadata(rows):
    with sklearn.config_context(enable_metadata_routing=True):
        model = RidgeClassifier().set_fit_request(sample_weight="fit_weight")
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        options = {"cv": GroupKFold(3), "scoring": scorer}
        given = {"groups": GROUPS, "fit_weight": WEIGHTS, "sample_weight": WEIGHTS[::-1]}
        assert_same_results(
            SearchCV(model, ALPHAS, **EVERY, **options).fit(*rows, **given),
            GridSearchCV(model, ALPHAS, **options).fit(*rows, **given),
        )


def test_a_precomputed_kernel_and_a_model_without_targets(rows):
    X, y = rows
    for model, space, data in [
        (SVC(kernel="precomputed"), {"C": [0.01, 1]}, (X @ X.T, y)),
        (PCA(), {"n_components": [1, 3]}, (X,)),
    ]:
        ours = SearchCV(model, space, cv=3, **EVERY).fit(*data)
        assert_same_results(ours, GridSearchCV(model, space, cv=3).fit(*data))
    assert ours.transform(X).shape == (150, 3)


def test_a_scorer_that_takes_no_weights_is_warned_of(rows):
    search = SearchCV(GaussianNB(), {}, scoring=lambda model, X, y: model.score(X, y), cv=2)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(*rows, sample_weight=WEIGHTS)


def test_pruned_candidates_rank_last_and_the_study_holds_every_trial(rows):
    space = {"alpha": {"low": 1, "high": 1e5, "scale": "log"}}
    options = {"sampler": "random", "cv": 3, "random_state": 0}
    search = SearchCV(RidgeClassifier(), param_distributions=space, n_iter=14, **options).fit(*rows)
    table = pd.DataFrame(search.cv_results_)
    pruned, complete = table[table.state == "PRUNED"], table[table.state == "COMPLETE"]
    assert len(table) == 14 and len(pruned)
    assert pruned.rank_test_score.min() > complete.rank_test_score.max()
    assert pruned.mean_test_score.isna().all() and (pruned.last_step < 3).all()
    study = pickle.loads(pickle.dumps(search)).study_
    assert isinstance(study, optuna.Study) and len(study.trials) == 14
    assert (study.best_params, study.best_value) == (
        search.best_params_,
        pytest.approx(search.best_score_),
    )


def test_a_second_fit_starts_clean_and_no_file_is_written(rows, in_tmp):
    X, y = pd.DataFrame(rows[0]).add_prefix("x"), rows[1]
    space = {"min_samples_leaf": {"low": 1, "high": 40}}
    search = SearchCV(DecisionTreeClassifier(max_features=1), space, trials=3, cv=2, random_state=4)
    first = search.fit(X, y).cv_results_
    assert list(search.feature_names_in_) == list(X)
    second = search.set_params(refit=False).fit(X, y).cv_results_
    assert first["params"] == second["params"]
    assert_array_equal(first["mean_test_score"], second["mean_test_score"])
    assert not hasattr(search, "best_estimator_") and not hasattr(search, "predict")
    assert not list(in_tmp.iterdir())


def test_folds_are_drawn_once(rows):
    space = {"copy_X": [True, False]}  # It changes nothing.
    search = SearchCV(RidgeClassifier(), space, cv=ShuffleSplit(3), **EVERY).fit(*rows)
    assert len(set(search.cv_results_["mean_test_score"])) == 1


def test_refit_may_choose_another_candidate(rows):
    def worst(results):
        return results["rank_test_score"].argmax()

    search = SearchCV(RidgeClassifier(), ALPHAS, refit=worst, cv=2).fit(*rows)
    assert search.best_score_ == search.cv_results_["mean_test_score"].min()
    assert search.best_estimator_.alpha == search.best_params_["alpha"]


def test_failed_candidates(rows):
    search = SearchCV(RidgeClassifier(), {"alpha": [*range(-12, 0), 1]}, cv=2, random_state=0)
    with pytest.warns(FitFailedWarning, match="12 of 13"):
        results = search.set_params(error_score=5).fit(*rows).cv_results_
    assert search.best_params_ == {"alpha": 1}
    assert (results["mean_test_score"] == 5).sum() == 12
    with pytest.raises(ValueError, match="'alpha' parameter of RidgeClassifier"):
        search.set_params(error_score="raise").fit(*rows)


def test_when_all_fail_the_error_is_the_estimators_own(rows):
    class Broken(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            raise KeyError("age")

    with pytest.raises(KeyError, match="age"):
        SearchCV(Broken(), {}).fit(*rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"c": [1]}}, "space.c: there is no such parameter. Did you mean 'C'"),
        ({"space": {"C": {"low": 2, "high": 1}}}, "space.C: low .2. is above"),
        ({"space": {"C": 1}}, r"write \[1\]"),
        ({"space": {"C": []}}, "space.C"),
        ({"space": None}, "space: must be a dict"),
        ({"sampler": "tep"}, "sampler: .*Did you mean 'tpe'"),
        ({"trials": 0}, "trials: "),
        ({"trials": 2, "n_iter": 3}, "n_iter: this is another name for `trials`"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit: with several scores"),
        ({"cv": iter([])}, "cv: it gives no folds"),
    ],
)
def test_bad_arguments_are_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        SearchCV(LogisticRegression(), **{"space": {"C": [1]}} | options).fit(*rows)


def test_nested_on_random_labels_it_scores_as_chance():
    chance = np.random.default_rng(0)
    X, y = chance.normal(size=(400, 5)), chance.permutation(400) % 2
    space = {"min_samples_leaf": {"low": 1, "high": 5}, "max_features": {"low": 1, "high": 5}}
    search = SearchCV(DecisionTreeClassifier(), space, trials=8, cv=3, random_state=0)
    # Three standard errors of a coin. On rows that it has seen, such a tree scores far more.
    assert cross_val_score(search, X, y, cv=4).mean() == pytest.approx(0.5, abs=0.075)
    assert search.fit(X, y).score(X, y) > 0.7
