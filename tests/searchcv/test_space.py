import json

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial
from scipy import stats
from sklearn import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from hpsearch import SearchCV
from hpsearch.searchcv.space import Candidates

UNITS = (np.arange(200) + 0.5) / 200


def spread(distribution):
    candidates = Candidates({"x": distribution}, {})
    ((name, dimension),) = candidates.space.dimensions.items()
    return [candidates.meant({name: dimension.from_unit(unit)})["x"] for unit in [0, *UNITS, 1]]


@pytest.mark.parametrize(
    "distribution",
    [
        stats.uniform(2, 3),
        stats.loguniform(1e-4, 10),
        stats.loguniform(1, 100, loc=5),
        stats.randint(3, 8),
        stats.expon(scale=100),
        stats.norm(10, 2),
        stats.poisson(4),
    ],
)
def test_a_distribution_keeps_its_shape_and_type(distribution):
    values = spread(distribution)
    assert values[1:-1] == pytest.approx(distribution.ppf(UNITS), rel=0.05)
    low, high = distribution.support()
    assert np.isfinite(values).all() and low <= min(values) and max(values) <= high
    assert set(map(type, values)) == {int if hasattr(distribution, "pmf") else float}


def test_other_kinds_of_distribution():
    class Coin:
        def rvs(self, random_state):
            return random_state.choice(["heads", "tails"])

    assert set(spread(Coin())) == {"heads", "tails"}


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="these came with SciPy 1.15")
def test_scipys_newer_distributions():
    assert np.median(spread(stats.Normal(mu=3, sigma=1))) == pytest.approx(3, abs=0.01)


def test_every_choice_comes_back_from_storage_as_itself():
    choices = [(8, 4), [8, 4], 1, 1.0, True, None, "None", np.inf, np.int64(7), {0: 2}, np.eye(2)]
    choices += [np.tanh, lambda x: x, lambda x: -x, SVC(), SVC()]
    candidates = Candidates({"x": [*choices, 1]}, {})
    stored = json.loads(json.dumps(candidates.space.grid(), allow_nan=False))
    assert [id(candidates.meant(each)["x"]) for each in stored] == list(map(id, choices))


def test_a_list_of_spaces_with_steps_as_choices(rows):
    scalers = [StandardScaler(), MinMaxScaler(), "passthrough"]
    spaces = [
        {"scale": scalers, "svc__C": np.array([2.0])},
        {
            "svc__kernel": ("rbf", "poly"),
            "svc__degree": {"values": range(2, 4), "when": {"svc__kernel": "poly"}},
        },
    ]
    model = Pipeline([("scale", None), ("svc", SVC())])
    results = SearchCV(model, spaces, cv=2, pruner=None).fit(*rows).cv_results_
    expected = [{"scale": each, "svc__C": 2} for each in scalers] + [{"svc__kernel": "rbf"}]
    expected += [{"svc__kernel": "poly", "svc__degree": each} for each in (2, 3)]
    assert len(results["params"]) == 6 and all(each in results["params"] for each in expected)
    assert results["param_svc__degree"].count() == 2
    assert not hasattr(scalers[0], "mean_")


@pytest.mark.parametrize(
    ("distribution", "median"),
    [
        (FloatDistribution(0.001, 10, log=True), 0.1),
        (FloatDistribution(0, 10), 5.0),
        (FloatDistribution(0, 1, step=0.25), 0.5),
        (FloatDistribution(2, 2), 2.0),
        (IntDistribution(0, 2), 1),
        (IntDistribution(2, 10, step=4), 6),
        (IntDistribution(100, 10_000, log=True), 1000),
        (CategoricalDistribution([3, 4, 5]), 4),
    ],
)
def test_optunas_distributions(distribution, median):
    candidates = Candidates({"x": distribution}, {"x": 1})
    dimension = candidates.space.dimensions["x"]
    values = getattr(dimension, "values", None) or spread(distribution)
    assert np.median(values) == pytest.approx(median, rel=0.02)
    assert set(map(type, values)) == {type(median)}
    for value in values:  # Optuna refuses a value that is outside the distribution.
        create_trial(value=0, params={"x": value}, distributions={"x": distribution})


class Echo(GaussianNB):
    def __init__(self, x=None, y=None):
        super().__init__()
        self.x, self.y = x, y

    def score(self, X, y):
        return [int, float, bool].index(type(self.x))


@pytest.mark.parametrize("choices", [[1, 1.0, True], [False, 0.0, 0]])
def test_equal_choices_of_different_types_stay_apart(rows, tmp_path, choices):
    for _ in ("run", "resumed"):
        search = SearchCV(Echo(), {"x": choices}, cv=2, pruner=None, out=tmp_path).fit(*rows)
        assert type(search.best_params_["x"]) is type(search.best_estimator_.x) is bool
        assert sorted(map(repr, search.cv_results_["param_x"])) == sorted(map(repr, choices))
        stored = optuna.load_study(study_name="SearchCV", storage=f"sqlite:///{tmp_path}/study.db")
        for study in (search.study_, stored):
            assert len({trial.params["x"] for trial in study.trials}) == 3
    assert pd.read_csv(tmp_path / "trials.csv", dtype=str).x.nunique() == 3


@pytest.mark.parametrize(("before", "after"), [(1, True), (1, 1.0), (False, 0)])
def test_a_run_folder_notices_a_change_of_type(rows, tmp_path, before, after):
    search = SearchCV(Echo(y=before), {"x": [before]}, cv=2, out=tmp_path).fit(*rows)
    for change in ({"space": {"x": [after]}}, {"estimator__y": after}):
        with pytest.raises(ValueError, match="another `out`"):
            clone(search).set_params(**change).fit(*rows)


@pytest.mark.parametrize("wanted", [1, 1.0, True, [1.0, True]])
def test_a_condition_tells_equal_choices_apart(wanted):
    candidates = Candidates({"x": [1, 1.0, True], "y": {"values": [5], "when": {"x": wanted}}}, {})
    active = [each["x"] for each in map(candidates.meant, candidates.space.grid()) if "y" in each]
    assert repr(active) == repr(wanted if isinstance(wanted, list) else [wanted])
