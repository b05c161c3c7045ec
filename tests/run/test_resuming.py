"""A stored run keeps what it resolved, whatever becomes of the defaults, reader and splitter."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch import run_study
from hpsearch.data import dataset, splits
from hpsearch.data.columns import features
from hpsearch.objectives.supervised.network.defaults import TableDefaults
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.run.resuming import prepare_run
from hpsearch.spec import defaults
from hpsearch.spec.resolved import flat_settings
from hpsearch.spec.source import StudySource

pytestmark = pytest.mark.usefixtures("in_tmp", "inline")

NETWORK = {
    "data": {"path": "rows.csv", "target": "y"},
    "model": {"hidden_layer_sizes": [3], "max_iter": 2},
    "search": {"trials": 1},
    "final": "none",
}
RIDGE = NETWORK | {
    "estimator": "sklearn.linear_model.Ridge",
    "model": {},
    "space": {"alpha": {"low": 0.1, "high": 9.0}},
}


@pytest.fixture(autouse=True)
def rows(in_tmp):
    rng = np.random.default_rng(0)
    days = [f"{2 * day:02}/{month:02}/2024" for day, month in rng.integers(1, 13, (80, 2))]
    columns = {"grade": rng.integers(5, size=80), "day": days, "x": rng.normal(size=80)}
    frame = pd.DataFrame(columns | {"y": rng.normal(size=80)})
    frame.to_csv("rows.csv", index=False, sep=";", decimal=",")


def prepared(study, out="run"):
    return prepare_run(StudySource(study).spec, RunFolder(Path(out)))


def assert_same_rows(one, other):
    pd.testing.assert_frame_equal(one.dataset.train.X, other.dataset.train.X)
    pd.testing.assert_frame_equal(one.dataset.test.X, other.dataset.test.X)
    folds = [each.dataset.folds(each.spec.validation, each.spec.seed) for each in (one, other)]
    np.testing.assert_equal(*folds)


def change_the_defaults(monkeypatch):
    untuned, space = (TableDefaults.untuned, TableDefaults.space)
    monkeypatch.setattr(
        TableDefaults,
        "untuned",
        lambda *arguments: untuned(*arguments) | {"averaging": 0.3, "l1": 0.01},
    )
    monkeypatch.setattr(
        TableDefaults,
        "space",
        lambda *arguments: {n: e for n, e in space(*arguments).items() if n != "momentum"},
    )
    monkeypatch.setattr(defaults, "_MOST_ROWS_FOR_FOLDS", 0)
    monkeypatch.setattr(defaults, "warmup_epochs", lambda *arguments: 7)


def change_the_reader(monkeypatch):
    infer, options = features.infer_kind, dataset.read_options
    monkeypatch.setattr(
        features,
        "infer_kind",
        lambda cells: "categorical" if len(set(cells.numbers)) == 5 else infer(cells),
    )
    monkeypatch.setattr(
        dataset, "read_options", lambda data: dataset.replace(options(data), separator="|")
    )


def change_the_splitter(monkeypatch):
    by_stratum = splits._by_stratum
    monkeypatch.setattr(splits, "_by_stratum", lambda *a: [e[::-1] for e in by_stratum(*a)])


def test_later_defaults_change_no_stored_run(monkeypatch):
    run_study(NETWORK, "run")
    before = prepared(NETWORK)
    change_the_defaults(monkeypatch)
    new, resumed = prepared(NETWORK, "other"), prepared(NETWORK)
    assert (new.spec.validation.folds, new.spec.model["averaging"]) == (None, 0.3)
    assert "momentum" not in new.space.dimensions

    assert resumed.spec.model == before.spec.model | {"l1": 0.0}
    assert flat_settings(resumed.spec) | {"model": 0} == flat_settings(before.spec) | {"model": 0}
    assert resumed.identity == before.identity
    assert_same_rows(resumed, before)
    for trials in (2, 3):  # The second reads the record that the first wrote.
        assert len(run_study(NETWORK | {"search": {"trials": trials}}, "run").trials) == trials


def test_a_later_reader_and_splitter_change_no_stored_run(monkeypatch):
    run_study(RIDGE, "run")
    before = prepared(RIDGE)
    change_the_splitter(monkeypatch)
    assert not prepared(RIDGE, "other").dataset.test.X.equals(before.dataset.test.X)
    assert_same_rows(prepared(RIDGE), before)
    change_the_reader(monkeypatch)
    with pytest.raises(ValueError, match="no column 'y'"):
        prepared(RIDGE, "other")
    assert_same_rows(prepared(RIDGE), before)
    for trials in (2, 3):
        assert len(run_study(RIDGE | {"search": {"trials": trials}}, "run").trials) == trials


def test_edits_keep_their_effect():
    data = RIDGE["data"]
    run_study(RIDGE | {"data": data | {"drop": ["x"]}, "seed": 3}, "run")
    record = Path("run/resolved.json").read_text()
    for edit, said in [
        ({"data": data, "seed": 3}, "content has changed"),
        ({"data": data | {"drop": ["x"], "kinds": {"grade": "categorical"}}, "seed": 3}, "content"),
        ({"data": data | {"drop": ["x"]}}, "seed was 3 and is now 0"),
        ({"data": data | {"drop": ["x"]}, "seed": 3, "validation": {"holdout": 0.2}}, "holdout"),
    ]:
        with pytest.raises(ValueError, match=said):
            run_study(RIDGE | edit, "run")
    assert Path("run/resolved.json").read_text() == record
    assert str(Path.cwd()) not in record


def test_a_default_follows_the_settings_that_it_depends_on():
    run_study(NETWORK, "run")
    for edit in (
        {"search": {}},
        {"search": {}, "time_limit": 900},
        {"search": {"sampler": "grid"}},
        {"space": {"l2": [0.0, 0.1]}},
        {"constraints": {"weights": {"max": 900}}, "preprocess": {"numeric": "piecewise"}},
    ):
        assert prepared(NETWORK | edit).spec == prepared(NETWORK | edit, "other").spec


def test_a_study_with_no_score_starts_from_nothing(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr("sklearn.linear_model.Ridge.fit", lambda self, X, y: 1 / 0)
        run_study(RIDGE, "run")
    assert json.loads(Path("run/resolved.json").read_text())["settings"]["validation.folds"] == 5
    monkeypatch.setattr(defaults, "_MOST_ROWS_FOR_FOLDS", 0)
    assert prepared(RIDGE).spec.validation.folds is None


def test_a_damaged_record_is_named():
    run_study(RIDGE, "run")
    Path("run/resolved.json").write_text("{")
    with pytest.raises(ValueError, match=r"resolved\.json cannot be read"):
        run_study(RIDGE, "run")


def test_splits_are_stored_exactly():
    rng = np.random.default_rng(0)
    for rows in (2, 7, 8, 1001):
        roles = rng.integers(3, size=(3, rows))
        made = [(np.flatnonzero(each == 1), np.flatnonzero(each == 2)) for each in roles]
        splits.remembered(known := {}, "folds", rows, made.copy)
        np.testing.assert_equal(splits.remembered(known, "folds", rows, list), made)
