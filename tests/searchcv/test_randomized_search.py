"""SearchCV against RandomizedSearchCV, where routing and failures make it hard."""

import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from hpsearch import NetworkClassifier, SearchCV

WEIGHTS, OTHER_WEIGHTS = np.random.default_rng(0).exponential(size=(2, 150))
FOLDS = KFold(4)  # The first two train on 112 rows, and the others on 113.
NETWORK = {"hidden_layer_sizes": 4, "max_iter": 2, "random_state": 0}


def both(model, space, **options):
    options |= {"n_iter": len(*space.values()), "cv": FOLDS, "random_state": 0}
    return [kind(model, space, **options) for kind in (SearchCV, RandomizedSearchCV)]


def fit_alike(searches, *data, **params):
    """Fit both, and compare their tables and the kinds of their warnings."""
    heard = []
    for search in searches:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            search.fit(*data, **params)
        phrases = ("fits failed", "Scoring failed", "test scores are non", "train scores are non")
        heard.append({(w.category, p) for w in caught for p in phrases if p in str(w.message)})
    assert heard[0] == heard[1]
    ours, theirs = (search.cv_results_ for search in searches)
    assert list(ours)[: len(theirs)] == list(theirs)
    order = [ours["params"].index(each) for each in theirs["params"]]
    for key in theirs:
        if "_test_" in key or "_train_" in key:
            assert_allclose(ours[key][order], theirs[key], atol=1e-12, err_msg=key)
        if key.endswith("_time"):
            assert np.isfinite(ours[key]).all()


def accuracy(request):
    return make_scorer(accuracy_score).set_score_request(sample_weight=request)


def ridge():
    return RidgeClassifier().set_fit_request(sample_weight=True), {"alpha": [0.1, 300]}


def network():
    return NetworkClassifier(**NETWORK).set_fit_request(sample_weight=True), {"l2": [0, 1]}


def pipeline():
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    last = NetworkClassifier(**NETWORK).set_fit_request(sample_weight=False)
    return Pipeline([("scale", scaler), ("net", last)]), {"net__l2": [0, 1]}


@pytest.mark.parametrize("model", [ridge, network, pipeline])
@pytest.mark.parametrize("requests", [(True, False), (False, True), ("other", True)])
def test_each_scorer_gets_the_metadata_that_it_asked_for(rows, model, requests):
    params = {"sample_weight": WEIGHTS} | ({"other": OTHER_WEIGHTS} if "other" in requests else {})
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = dict(zip("ab", map(accuracy, requests), strict=True))
        ours, theirs = both(*model(), scoring=scoring, refit="a", return_train_score=True)
        fit_alike([ours, theirs], *rows, **params)
        ours.best_estimator_ = theirs.best_estimator_
        if "other" in requests:  # scikit-learn's `score` cannot take an alias.
            expected = accuracy_score(rows[1], ours.predict(rows[0]), sample_weight=OTHER_WEIGHTS)
        else:
            expected = theirs.score(*rows, **params)
        assert ours.score(*rows, **params) == expected


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="its own searches refuse this")
def test_a_pipelines_own_score_routes_its_weights(rows):
    with sklearn.config_context(enable_metadata_routing=True):
        model, space = pipeline()
        model[-1].set_score_request(sample_weight=True)
        fit_alike(both(model, space, error_score="raise"), *rows, sample_weight=WEIGHTS)


def test_metadata_that_nobody_asked_for_is_refused_alike(rows):
    with sklearn.config_context(enable_metadata_routing=True):
        for search in both(
            *ridge(), scoring={"a": accuracy(True), "b": accuracy(None)}, refit=False
        ):
            with pytest.raises(sklearn.exceptions.UnsetMetadataPassedError):
                search.fit(*rows, sample_weight=WEIGHTS)
            with pytest.raises(TypeError, match="unexpected argument"):
                search.fit(*rows, colour=WEIGHTS)


def test_a_function_gets_weights_only_if_it_names_them(rows):
    def count_keywords(model, X, y, **keywords):
        return len(keywords)

    searches = both(GaussianNB(), {"var_smoothing": [0.1]}, scoring=count_keywords)
    fit_alike(searches, *rows, sample_weight=WEIGHTS)


class Fragile(GaussianNB):
    """With `var_smoothing` 1 it fails on two folds, and with 2 on all."""

    def fit(self, X, y):
        if self.var_smoothing == 2 or (self.var_smoothing == 1 and len(X) == 112):
            raise ZeroDivisionError("too few rows")
        return super().fit(X, y)


def fragile_score(model, X, y):
    if model.var_smoothing == 0.5 and len(X) == 37:
        raise KeyError("no such row")
    return np.nan if model.var_smoothing == 0.25 else model.score(X, y)


def fragile_scores(model, X, y):
    return {"a": model.score(X, y), "b": -model.var_smoothing}


@pytest.mark.parametrize("error_score", [np.nan, 0])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": fragile_score, "return_train_score": True},
        {"scoring": {"a": "accuracy", "b": fragile_score}, "refit": "a"},
        {"scoring": {"a": "accuracy", "b": fragile_score}, "refit": "b"},
        {"scoring": fragile_scores, "refit": "a"},
    ],
)
def test_failures_on_some_folds_or_all(rows, error_score, options):
    values = [1e-9, 0.5, 1, 2, 0.25] if np.isnan(error_score) else [1e-9, 0.5, 1]
    searches = both(Fragile(), {"var_smoothing": values}, error_score=error_score, **options)
    searches[0].set_params(pruner=None)
    fit_alike(searches, *rows)
    assert searches[0].best_score_ == pytest.approx(searches[1].best_score_)


def test_a_network_that_fails_on_some_folds(rows):
    def fragile(X, rng):
        return X[:, : 1 if len(X) == 112 else None]

    fit_alike(both(NetworkClassifier(**NETWORK), {"augment": [None, fragile]}), *rows)


@pytest.mark.parametrize(("value", "error_score"), [(0.5, np.nan), (0.25, np.nan), (0.25, "raise")])
def test_a_search_without_one_finite_score_warns_and_refits(rows, value, error_score):
    space, options = {"var_smoothing": [value]}, {"scoring": fragile_score}
    ours, theirs = both(GaussianNB(), space, error_score=error_score, **options)
    fit_alike([ours, theirs], *rows)
    assert np.isnan(ours.best_score_) and ours.score(*rows) == pytest.approx(
        theirs.score(*rows), nan_ok=True
    )


def test_the_folds_of_a_failed_candidate_are_kept_in_a_run_folder(rows, tmp_path):
    searches = both(Fragile(), {"var_smoothing": [1e-9, 1]})
    searches[0].set_params(out=tmp_path)
    for _ in ("run", "resumed"):
        fit_alike(searches, *rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("values", "options", "kind", "message"),
    [
        ([-1, -2], {}, ValueError, "All the 8 fits failed"),
        ([0.1, 1], {"error_score": "raise"}, ZeroDivisionError, "too few"),
        ([0.5], {"error_score": "raise", "scoring": fragile_score}, KeyError, "no such row"),
        ([0.1], {"scoring": lambda *_: "high"}, ValueError, "scoring must return a number"),
        ([0.1], {"scoring": fragile_scores}, ValueError, "refit"),
        ([0.1], {"refit": lambda _: 0.0}, TypeError, "index"),
        ([0.1], {"refit": lambda _: 1}, IndexError, "index"),
        ([0.1], {"refit": lambda _: -1}, IndexError, "index"),
    ],
)
def test_errors_have_the_same_types(rows, values, options, kind, message):
    for search in both(Fragile(), {"var_smoothing": values}, **options):
        with pytest.raises(kind, match=message):
            search.fit(*rows)


def test_a_refit_function_sees_every_candidates_scores(rows):
    space = {"alpha": list(np.logspace(0, 5, 10))}
    ours, theirs = both(RidgeClassifier(), space, refit=lambda r: r["mean_test_score"].argmax())
    fit_alike([ours, theirs], *rows)
    assert ours.best_score_ == pytest.approx(theirs.cv_results_["mean_test_score"].max())


def test_the_estimators_callbacks_are_called_for_every_fit(rows):
    pytest.importorskip("sklearn.callback")
    fits = []

    class Counting:
        def setup(self, estimator, context):
            fits.append(estimator.C)

        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context): ...

    for search in both(LogisticRegression().set_callbacks(Counting()), {"C": [1e-4, 1]}):
        fits.clear()
        search.fit(*rows)
        assert sorted(fits) == [1e-4] * 4 + [1] * 5


def test_every_parameter_of_scikit_learns_is_taken():
    ours, theirs = (set(search.get_params()) for search in both(GaussianNB(), {"priors": [None]}))
    assert ours >= theirs
