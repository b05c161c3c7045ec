"""What users of scikit-learn expect, beyond its own checks."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import get_scorer, make_scorer, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hpsearch.nn import FULL_BATCH_SOLVERS, MultiTaskNetwork, NetworkClassifier, NetworkRegressor
from hpsearch.nn.scoring import CLASS_SCORES, NUMBER_SCORES

SMALL = {"hidden_layer_sizes": 16, "max_iter": 5, "random_state": 0}
NOISY = {"dropout": 0.2, "input_noise": 0.1, "weight_noise": 0.01, "augment": {"shift": 1}}


def test_random_state_repeats_a_fit_exactly(digits):
    network = NetworkClassifier(**SMALL, **NOISY, early_stopping=True)
    first, again, other = (
        clone(network).set_params(random_state=seed).fit(*digits[:2]).coefs_[0]
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_weight_is_a_repeat_when_one_batch_holds_all_rows(plain, linear):
    X, y = linear
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    settings = plain | SMALL | {"batch_size": 1000, "learning_rate": 0.1, "l2": 0.1}
    weighted = NetworkRegressor(**settings).fit(X, y, sample_weight=repeats)
    repeated = NetworkRegressor(**settings).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("class_weight", "share"), [(None, 0.1), ("balanced", 0.5), ({"rare": 3}, 0.25)]
)
def test_class_weight_sets_the_prior(plain, class_weight, share):
    X, y = np.zeros((100, 1)), ["common"] * 90 + ["rare"] * 10
    network = NetworkClassifier(**plain, class_weight=class_weight, learning_rate=1, batch_size=100)
    network.set_params(max_iter=100)
    assert network.fit(X, y).predict_proba(X[:1])[0, 1] == pytest.approx(share, abs=1e-3)


@pytest.mark.parametrize(
    "scoring",
    [
        *CLASS_SCORES,
        "f1_macro",
        "roc_auc_ovr",
        make_scorer(recall_score, average="macro", pos_label=None),
    ],
)
@pytest.mark.parametrize("loss", ["log_loss", "binary_cross_entropy"])
def test_any_class_scorer_stops_the_fit(digits, scoring, loss):
    X, y, X_val, y_val = digits
    names = np.array(list("jihgfedcba"))
    network = NetworkClassifier(**SMALL, early_stopping=True, scoring=scoring, loss=loss)
    network.fit(X, names[y], X_val=X_val, y_val=names[y_val])
    expected = get_scorer(scoring)(network, X_val, names[y_val])
    assert max(network.validation_scores_) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scoring", [*NUMBER_SCORES, "neg_median_absolute_error"])
def test_any_number_scorer_stops_the_fit(linear, scoring):
    X, y = linear[0], np.column_stack([linear[1], 100 * linear[0][:, 0]])
    network = NetworkRegressor(**SMALL, early_stopping=True, scoring=scoring)
    network.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    expected = get_scorer(scoring)(network, X[150:], y[150:])
    assert max(network.validation_scores_) == pytest.approx(expected, rel=1e-5)


def test_held_out_rows_are_stratified_unseen_and_keep_their_column_names():
    X, y = pd.DataFrame({"row": np.arange(100.0)}), pd.Series(["a"] * 80 + ["b"] * 20)
    trained, held = set(), []

    def watch(rows, rng):
        trained.update(rows[:, 0].tolist())
        return rows

    def scorer(network, X, y):
        held[:] = X, y
        return network.score(X, y)

    NetworkClassifier(**SMALL, early_stopping=True, scoring=scorer, augment=watch).fit(X, y)
    assert held[1].value_counts().to_dict() == {"a": 8, "b": 2}
    assert sorted([*trained, *held[0]["row"]]) == list(range(100))


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_partial_fit_keeps_the_solver_state_even_through_pickle(plain, linear, solver):
    settings = plain | SMALL | {"solver": solver, "momentum": 0.9, "batch_size": 200}
    stepped = NetworkRegressor(**settings)
    for _ in range(5):
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(*linear)))
    whole = NetworkRegressor(**settings).fit(*linear)
    np.testing.assert_allclose(stepped.loss_curve_, whole.loss_curve_, rtol=1e-5)


def test_partial_fit_learns_classes_that_come_late(digits):
    X, y = digits[:2]
    network = NetworkClassifier(random_state=0).partial_fit(X[y < 5], y[y < 5], classes=range(10))
    for _ in range(10):
        network.partial_fit(X, y)
    assert network.score(*digits[2:]) > 0.9
    with pytest.raises(ValueError, match="label 11 is not among the classes"):
        network.partial_fit(X[:1], [11])


def test_warm_start_goes_on_and_refuses_another_shape(plain, linear):
    settings = plain | SMALL | {"batch_size": 200, "learning_rate": 0.1}
    twice = NetworkRegressor(**settings, warm_start=True).fit(*linear).fit(*linear)
    once = NetworkRegressor(**settings | {"max_iter": 10}).fit(*linear)
    np.testing.assert_allclose(twice.loss_curve_, once.loss_curve_, rtol=1e-5)
    with pytest.raises(ValueError, match="cannot change hidden_layer_sizes"):
        twice.set_params(hidden_layer_sizes=17).fit(*linear)


def test_several_labels_a_row(linear):
    X, y = linear[0], (linear[0][:, :3] > 0).astype(int)
    network = NetworkClassifier(random_state=0).fit(X, sparse.csr_array(y))
    assert (network.predict(X) == y).mean() > 0.97
    np.testing.assert_array_equal(network.predict_proba(X) > 0.5, network.predict(X))


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_targets_of_any_scale(linear, scale, offset):
    X, y = linear
    usual = NetworkRegressor(**SMALL).fit(X, y).predict(X)
    both = NetworkRegressor(**SMALL).fit(X, y * scale + offset).predict(X)
    np.testing.assert_allclose((both - offset) / scale, usual, atol=1e-3)


def test_columns_are_checked_by_name(linear):
    X = pd.DataFrame(linear[0], columns=list("abcdefgh"))
    network = NetworkRegressor(**SMALL).fit(X, linear[1])
    assert network.feature_names_in_.tolist() == list("abcdefgh")
    with pytest.raises(ValueError, match="feature names"):
        network.predict(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="feature names"):
        network.fit(X, linear[1], X_val=X.iloc[:, ::-1], y_val=linear[1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_sparse_input_gives_the_dense_result(digits, solver):
    X, y = digits[:2]
    network = NetworkClassifier(**SMALL, solver=solver)
    dense = clone(network).fit(X, y).predict_proba(X)
    X = sparse.coo_array(X)
    np.testing.assert_allclose(network.fit(X, y).predict_proba(X), dense, atol=1e-6)


def test_sparse_input_is_never_dense_all_at_once():
    rng = np.random.default_rng(0)  # The legacy generator would shuffle all 40 million cells.
    X = sparse.random_array((4000, 10_000), density=1e-3, dtype="f", format="csr", random_state=rng)
    y, network = np.arange(4000) % 2, NetworkClassifier(hidden_layer_sizes=4, max_iter=1)
    network.fit(X[:10], y[:10])  # Loads the kernels.
    tracemalloc.start()
    network.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 4000 * 10_000 / 5


def test_metadata_routing_scales_validation_rows_in_a_pipeline(linear):
    X, y = 100 * linear[0], linear[1]
    with sklearn.config_context(enable_metadata_routing=True):
        network = NetworkRegressor(**SMALL, scoring="r2", early_stopping=False)
        network.set_fit_request(X_val=True, y_val=True, sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, network, transform_input=["X_val"])
        pipeline.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], sample_weight=np.ones(150))
        expected = pipeline.score(X[150:], y[150:])
    assert network.validation_scores_[-1] == pytest.approx(expected, abs=1e-5)


def test_grid_search_over_layers_and_distortions(digits):
    grid = {"hidden_layer_sizes": [(), (16,)], "augment__rotation": [0, 180]}
    search = GridSearchCV(NetworkClassifier(**SMALL | {"max_iter": 20}), grid, cv=2)
    assert search.fit(*digits[:2]).best_params_["augment__rotation"] == 0


@pytest.mark.parametrize("kind", [NetworkClassifier, NetworkRegressor, MultiTaskNetwork])
def test_a_saved_network_needs_no_type_but_its_own(digits, kind):
    X, y = digits[:2]
    y = np.column_stack([y, y % 2]) if kind is MultiTaskNetwork else y
    network = kind(**SMALL, reconstruction=0.1, augment={"shift": 1}, early_stopping=True).fit(X, y)
    saved = skops.io.dumps(network)
    loaded = skops.io.loads(saved, trusted=[kind])
    np.testing.assert_array_equal(loaded.predict(X), network.predict(X))


def test_edited_weights_of_the_wrong_shape_are_refused(linear):
    network = NetworkRegressor(**SMALL).fit(*linear)
    network.coefs_[0] = network.coefs_[0][:-1]
    with pytest.raises(ValueError, match="coefs_ must lead from 8 features"):
        network.predict(linear[0])


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0},
        {"learning_rate": float("nan")},
        {"learning_rate": "0.1"},
        {"batch_size": 1.5},
        {"momentum": 1},
        {"dropout": -0.1},
        {"hidden_layer_sizes": [8, 0]},
        {"hidden_layer_sizes": [10**6, 10**6]},
        {"activation": "sigmoid"},
        {"scoring": "acuracy"},
        {"dtype": "float16"},
        {"class_weight": "even"},
        {"reconstruction": 1, "hidden_layer_sizes": ()},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        NetworkClassifier(**settings).check_params()


@pytest.mark.parametrize("solver", FULL_BATCH_SOLVERS)
@pytest.mark.parametrize("name", ["dropout", "input_noise", "l1", "max_norm"])
def test_full_batch_solvers_refuse_noise_and_corners_by_name(linear, solver, name):
    with pytest.raises(ValueError, match=f"{name} cannot be used with solver='{solver}'"):
        NetworkRegressor(solver=solver, **{name: 0.1}).fit(*linear)
