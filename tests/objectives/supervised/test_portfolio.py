"""The default study of a table: its learnt starts, its encodings and the model that it leaves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from hpsearch import NetworkRegressor, PiecewiseLinearEncoder, load_model, run_study
from hpsearch.data.encoders.layout import InputGroup, InputLayout
from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.supervised.network.defaults import TableDefaults
from hpsearch.search.job import Job, reports
from hpsearch.spec.defaults import DataSize
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, worth_keeping

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
DATA = {"path": "table.csv", "target": "y"}


@pytest.fixture
def table(in_tmp):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)).round(2), columns=["a", "b"])
    frame["shop"] = rng.choice(list("pqrstuvw"), 200)
    frame["y"] = np.sin(2 * frame.a) + frame.b + (frame.shop < "s")
    frame.loc[::9, "a"] = np.nan
    frame.to_csv("table.csv", index=False)
    return frame


def prepared(**study):
    return prepare(StudySource({"data": DATA} | study).spec, Path())


@pytest.mark.parametrize("rows", [20, 1_999, 2_000, 10_000, 5_000_000])
@pytest.mark.parametrize("encoding", ["piecewise", "standard"])
def test_the_space_holds_the_whole_portfolio_and_the_untuned_network(rows, encoding, repository):
    rules = TableDefaults(DataSize(rows, 10, images=False))
    space = rules.space({}, encoding)
    start = rules.start(StudySpec(data=DATA), space, Space(space, {}))
    portfolio = repository / "hpsearch/objectives/supervised/network/portfolio.json"
    assert len(start) == len(json.loads(portfolio.read_text()))
    assert all(space[name].holds(each) for name, each in rules.untuned().items() if name in space)


def test_the_portfolio_follows_a_studys_own_starts_and_its_edits_of_the_space(table):
    usual = prepared().spec
    own = {"l2": 0.05, "batch_size": 64}
    first, *others = (study := prepared(search={"start": own})).spec.search.start
    assert others == usual.search.start
    assert own.items() <= first.items() and "dropout" not in first
    assert study.evaluator.is_untuned({name: first[name] for name in first.keys() - own})
    written = usual.as_mapping()
    assert prepared(**written).spec.search.start == usual.search.start
    narrowed = prepared(space=written["space"] | {"activation": ["relu"]}).spec.search.start
    assert narrowed == [each for each in usual.search.start if each["activation"] == "relu"]
    del written["space"]["max_iter"]
    assert len(prepared(space=written["space"]).spec.search.start) == len(usual.search.start)
    assert prepared(space={"l2": [0, 0.1]}).spec.search.start == []


def test_nothing_is_searched_that_can_have_no_effect(table):
    assert prepared(model={"periodic": 4}).space.is_active("periodic_scale", {})
    of_levels = prepared(data=DATA | {"drop": ["a", "b"]}).space.dimensions
    assert not of_levels.keys() & {"n_bins", "periodic", "periodic_scale"}
    study = prepared(space={"n_bins": [0, 6]}, preprocess={"numeric": "standard"})
    assert any("n_bins" in warning for warning in study.warnings)


def test_a_default_grid_stays_small(table):
    assert len(prepared(search={"sampler": "grid"}).space.grid()) == 3**6


def test_merged_ramps_are_those_of_a_coarser_encoder():
    rng = np.random.default_rng(0)
    grid, x = np.arange(25.0)[:, None], rng.uniform(-2, 26, (50, 1))
    fine, coarse = PiecewiseLinearEncoder(24).fit(grid), PiecewiseLinearEncoder(6).fit(grid)
    merging = InputLayout((InputGroup(1), InputGroup(24, True, True))).coarsened(6)
    np.testing.assert_allclose(merging.narrowed(fine.transform(x)), coarse.transform(x), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_widened_weights_give_the_same_sums(seed):
    rng = np.random.default_rng(seed)
    kinds = [(False, False), (True, True), (False, True)]
    groups = [InputGroup(int(rng.integers(1, 25)), *kinds[n]) for n in rng.integers(3, size=8)]
    groups += [InputGroup(24, True, True), InputGroup(1)]
    merging = InputLayout(tuple(groups)).coarsened(int(rng.choice([0, 2, 7])))
    X = rng.standard_normal((5, len(merging.places)))
    weights = rng.standard_normal((sum(merging.layout.sizes), 3))
    np.testing.assert_allclose(X @ merging.widened(weights), merging.narrowed(X) @ weights)
    assert merging.origins(np.array([len(weights) - 1])) == X.shape[1] - 1


@pytest.mark.parametrize("n_bins", [0, 6, 24])
def test_a_trials_models_score_the_encoders_rows_as_they_did_their_own(n_bins, table, monkeypatch):
    trainer = prepared(model={"max_iter": 4, "periodic": 8, "embedding_size": 4}).evaluator
    job = Job(0, {"n_bins": n_bins}, 0, keep=True)
    *_, result = reports(trainer, job)
    for model, fold, score in zip(
        result.models, trainer.folds, result.details["folds"], strict=True
    ):
        assert np.mean((model.predict(fold.X_val) - fold.y_val) ** 2) == pytest.approx(
            score**2, 1e-4
        )
    monkeypatch.delattr(
        "hpsearch.data.encoders.layout.Coarsening.narrowed"
    )  # The folds are cached.
    assert [*reports(trainer, job)][-1].value == result.value


@pytest.mark.parametrize("n_bins", [0, 6])
def test_the_winner_suits_the_constructor_and_can_be_fitted_anew(n_bins, table, hpsearch_cli):
    model = {"max_iter": 30, "periodic": 8, "embedding_size": 4, "hidden_layer_sizes": [16]}
    space = {"n_bins": [n_bins], "learning_rate": [0.02]}
    result = run_study({"data": DATA, "model": model, "space": space, "validation": {"folds": 2}})
    assert result.best.encoding == {"n_bins": n_bins}
    assert NetworkRegressor(**result.best.params).learning_rate == 0.02
    saved, row = load_model(result.folder), table.iloc[1].to_dict()
    assert saved.predict(row) == pytest.approx(saved.predict(pd.concat([table] * 11))[1], abs=1e-4)
    anew = clone(saved).fit(table, table.y)
    assert anew.score(table, table.y) > 0.7
    assert anew.encoders_[0].width == 2 + 1 + 8 + 2 * n_bins
    assert anew.members_[0][0].waves_.shape == (4, 2 * 8)


def test_a_long_search_keeps_its_best_starts_for_the_blend():
    best = [Trial(number, {}, State.COMPLETE) for number in (9, 8, 7, 2, 6, 0, 5, 1)]
    assert [trial.number for trial in worth_keeping(best, 4, starts=3)] == [9, 8, 2, 0]
    assert worth_keeping(best, 4, starts=0) == best[:4]
    assert worth_keeping(best, 1, starts=3) == best[:1]
