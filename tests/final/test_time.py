"""With a split in time: the trend that a model follows, and the refit that learns the test rows."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.data.columns.schema import Schema
from hpsearch.data.dataset import load_dataset
from hpsearch.data.rows import Rows
from hpsearch.data.trend import find_trends
from hpsearch.model.onnx.file import onnx_bytes
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError

pytestmark = pytest.mark.usefixtures("inline", "in_tmp", "small_plan")
DAYS, START = np.arange(400), np.datetime64("2020-01-01")
IN_TIME = {"validation": {"time": "day", "folds": 2}}
NETWORK = {"model": {"hidden_layer_sizes": [16], "max_iter": 30, "batch_size": 32}, "space": {}}


def table(level, days=DAYS, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, len(days)))
    return pd.DataFrame({"day": days, "x": x, "y": level + 2 * x + noise})


def run_network(rows, **more):
    rows.to_csv("rows.csv", index=False)
    return run_study(
        {"data": {"path": "rows.csv", "target": "y"}} | IN_TIME | NETWORK | more, "run"
    )


@pytest.mark.parametrize(
    ("level", "has_trend"),
    [
        (0.01 * DAYS, True),
        (-3.0 * DAYS, True),
        (0 * DAYS, False),
        (10 * np.sin(DAYS / 10), False),
        (15 * (DAYS > 130), False),
        (0.1 * DAYS.clip(max=250), False),
        (np.random.default_rng(1).normal(size=400).cumsum(), False),
    ],
)
def test_a_trend_is_found_only_where_it_goes_on(level, has_trend):
    rows = table(level)
    found = find_trends(
        Rows(rows[["day", "x"]], rows.y.to_numpy()), Schema({"x": "numeric"}), "day"
    )
    assert found == [has_trend]


@pytest.mark.parametrize("seed", range(20))
def test_a_plain_trend_is_found_at_any_length_and_slope_and_none_in_noise(seed):
    rng = np.random.default_rng(seed)
    days = np.arange(rng.integers(480, 2000))
    rise = rng.choice([-1, 1]) * 2 * 1000 ** rng.uniform() ** 2  # In units of the noise.
    dates = (START + rng.integers(365) + days).astype("datetime64[ms]")
    schema = Schema({"day": "date", "x": "numeric"})
    for level, has_trend in ((rise * days / len(days), True), (0, False)):
        rows = table(level, dates, seed)
        found = find_trends(Rows(rows[["day", "x"]], rows.y.to_numpy()), schema, "day")
        assert found == [has_trend]


@pytest.mark.parametrize("days", [DAYS[:12], DAYS[:1].repeat(99), DAYS[:2].repeat(99)])
def test_too_few_times_show_no_trend(days):
    rows = table(9 * days, days)
    rows = Rows(rows[["day", "x"]], rows.y.to_numpy())
    assert find_trends(rows, Schema({"x": "numeric"}), "day") == [False]


def test_an_inferred_time_has_its_trend_and_its_test_rows_learnt(fit_table):
    model = fit_table(
        table(-0.5 * DAYS, START + DAYS), estimator="tree.DecisionTreeRegressor"
    ).model
    assert model.predict({"day": START + 1000, "x": 0}) == pytest.approx(-500, abs=4)
    assert json.loads(Path("run/summary.json").read_text())["model"]["learnt_test_rows"]


def test_a_trend_in_packed_dates_goes_on_past_new_year(fit_table, hpsearch_cli):
    rows = table(0.5 * DAYS).assign(day=pd.to_datetime(START + DAYS).strftime("%Y%m%d"))
    result = fit_table(rows, estimator="dummy.DummyRegressor", **IN_TIME)
    assert result.test.value < 3
    assert result.model.predict({"day": 20220101, "x": 0}) == pytest.approx(365.5, abs=2)
    scored = json.loads(hpsearch_cli("evaluate", "run", "run.csv", "--json").stdout)
    assert scored["value"] < 3


@pytest.mark.parametrize(
    ("spelling", "days", "kinds", "has_time"),
    [
        *[(each, 400, {}, False) for each in ("%Y%m", "%Y.%m", "%G%V", "%Y%j", "%y%m%d")],
        ("%Y%m%d%H", 300, {}, False),
        ("%Y%m%d", 400, {"day": "numeric"}, False),
        ("%Y%m", 1500, {}, True),
        ("%Y", 1500, {}, True),
        ("%j", 300, {}, True),
    ],
)
def test_numbers_that_leap_at_new_year_need_years_for_a_trend(spelling, days, kinds, has_time):
    dates = pd.to_datetime(START + np.arange(days))
    table(0, dates.strftime(spelling)).to_csv("rows.csv", index=False)
    data = DataSpec(path="rows.csv", target="y", kinds=kinds)
    assert (load_dataset(data, ValidationSpec(time="day"), 0).time == "day") == has_time


def test_a_refit_in_a_folds_encoding_fits_the_trend_again(fit_table, monkeypatch):
    monkeypatch.setattr("hpsearch.final.plan._MOST_TIME_FOR_ENCODING", -1)
    rows, study = table(0.5 * DAYS), {"refit": "train"} | IN_TIME
    model = fit_table(rows, estimator="dummy.DummyRegressor", **study).model
    slope = np.linalg.lstsq(rows[:320][["day", "x"]].assign(one=1), rows.y[:320], None)[0][0]
    before, after = model.predict([{"day": day, "x": 0} for day in (0, 1000)])
    assert (after - before) / 1000 == pytest.approx(slope, abs=2e-5)


def test_a_blend_learns_test_rows_that_differ_from_all_before_them():
    model = run_network(table(20 * (DAYS >= 320)), final="ensemble").model
    assert model.predict({"x": 0}) == pytest.approx(4, abs=1.5)


@pytest.mark.parametrize(("start", "final"), [(START, "ensemble"), (0, "compact")])
def test_a_network_follows_a_trend_far_ahead_and_so_does_its_graph(start, final, monkeypatch):
    monkeypatch.setattr(
        "hpsearch.objectives.supervised.distillation.rows_to_distil", lambda n: 9000
    )
    result = run_network(table(500 - 0.5 * DAYS, start + DAYS), final=final)
    assert result.test.value < 1.5
    assert result.test.coverage > 0.75
    assert json.loads(Path("run/summary.json").read_text())["columns"][0]["name"] == "day"
    model, ahead = load_model("run"), np.array([400, 800])
    predicted = model.predict(pd.DataFrame({"day": start + ahead, "x": 0.0}))
    assert predicted == pytest.approx(500 - 0.5 * ahead, abs=2)
    assert model.predict({"day": None, "x": 0.0}) == pytest.approx(500 - 0.5 * 399, abs=2)
    times = (start + ahead).astype("datetime64[s]").astype(float)[:, None]
    session = onnxruntime.InferenceSession(onnx_bytes(model)[0])
    (exported,) = session.run(None, {"day": times, "x": np.zeros((2, 1), np.float32)})
    assert exported[:, 0] == pytest.approx(predicted, abs=0.01)


def test_a_tree_follows_each_targets_own_trend_also_after_fit(fit_table):
    rows = table(0.5 * DAYS).assign(z=table(15 * (DAYS > 130), seed=1).y)
    tree = {"estimator": "tree.DecisionTreeRegressor", "model": {"min_samples_leaf": 20}}
    model = fit_table(rows, data={"target": ["y", "z"]}, **tree, **IN_TIME).model
    assert model.predict({"day": 1000, "x": 0})[0] == pytest.approx([500, 15], abs=2)
    model.fit(rows[["day", "x"]], -rows[["y", "z"]])
    assert model.predict({"day": 1000, "x": 0})[0] == pytest.approx([-500, -15], abs=2)


def test_under_a_log_metric_the_trend_is_a_rate_of_growth(fit_table):
    rows = table(0).eval("y = exp(5 + 0.01 * day + 0.02 * y)")
    model = fit_table(rows, metric="root_mean_squared_log_error", **IN_TIME).model
    assert model.predict({"day": 500, "x": 0}) == pytest.approx(np.exp(10), rel=0.03)


def test_a_study_overrules_the_trend(fit_table):
    rows = table(0.5 * DAYS)
    off = fit_table(rows, preprocess={"trend": False}, **IN_TIME).model
    dropped = fit_table(rows, "dropped", data={"drop": ["day"]}, **IN_TIME).model
    on = fit_table(table(0), "on", preprocess={"trend": True}, **IN_TIME).model
    assert [each.n_features_in_ for each in (off, dropped, on)] == [1, 1, 2]
    with pytest.raises(InputError, match="a trend needs"):
        fit_table(rows, "unordered", preprocess={"trend": True})


def test_the_saved_model_learns_the_test_rows_and_the_scored_one_never(fit_table, hpsearch_cli):
    rows = table(0).assign(y=1.0 * (DAYS >= 320) + DAYS % 2)
    mean = {"estimator": "dummy.DummyRegressor"} | IN_TIME
    whole = fit_table(rows, **mean)
    train = fit_table(rows, "train", refit="train", **mean)
    assert [each.model.predict({"x": 0})[0] for each in (whole, train)] == pytest.approx([0.7, 0.5])
    assert whole.test == train.test
    widths = [np.ptp(each.model.predict_interval({"x": 0})) for each in (whole, train)]
    assert widths[0] == pytest.approx(widths[1])
    for run, has_learnt in (("run", True), ("train", False)):
        summary = json.loads(Path(run, "summary.json").read_text())
        assert summary["model"]["learnt_test_rows"] == has_learnt
        for text in (hpsearch_cli("show", run).stdout, Path(run, "report.html").read_text()):
            assert ("never saw the test rows" in " ".join(text.split())) == has_learnt
    assert hpsearch_cli("compare", "run", "train").returncode == 0

    again = fit_table(rows, refit="train", **mean)
    assert again.model.predict({"x": 0})[0] == pytest.approx(0.5)
    assert fit_table(rows, **mean).model.predict({"x": 0})[0] == pytest.approx(0.7)


def test_a_test_file_is_learnt_with_its_new_levels_and_the_threshold_stays(fit_table):
    rows = pd.DataFrame({"shop": ["a", "b"] * 100, "y": [0, 1] * 100})
    pd.DataFrame({"shop": ["c", "d", "a"] * 30, "y": [1, 0, 0] * 30}).to_csv("new.csv", index=False)
    study = {"data": {"test": "new.csv"}, "decision": {"threshold": 0.4}, "refit": "all"}
    result = fit_table(rows, estimator="linear_model.LogisticRegression", **study)
    with warnings.catch_warnings(action="error"):
        assert result.model.predict([{"shop": each} for each in "abcd"]).tolist() == [0, 1, 1, 0]
    assert result.model.threshold == 0.4
    assert result.test.value > 0.4


def test_the_graph_knows_the_common_and_the_rare_levels_of_a_test_file():
    shops = ["Oslo"] * 60 + ["Rome"] * 2 + ["Bern"] * 10
    pd.DataFrame({"shop": shops, "y": range(72)}).to_csv("new.csv", index=False)
    pd.DataFrame({"shop": ["Bern", "Riga"] * 30, "y": range(60)}).to_csv("old.csv", index=False)
    study = {"data": {"path": "old.csv", "target": "y", "test": "new.csv"}, "refit": "all"}
    model = run_study(study | NETWORK | {"final": "best", "validation": {"folds": 2}}).model
    shops = np.array([["Oslo"], ["Rome"], ["Bern"]], object)
    (exported,) = onnxruntime.InferenceSession(onnx_bytes(model)[0]).run(None, {"shop": shops})
    assert exported[:, 0] == pytest.approx(model.predict(shops), abs=1e-3)


def test_without_time_for_the_test_rows_the_scored_model_is_saved(
    fit_table, monkeypatch, hpsearch_cli
):
    monkeypatch.setattr(
        "hpsearch.final.execute.is_worth_starting", lambda task, left: task.role != "with_test"
    )
    result = fit_table(rows := table(0), **IN_TIME)
    summary = json.loads(Path("run/summary.json").read_text())
    assert "the saved model is the one that was scored" in summary["warnings"][-1]
    left = result.model.predict(rows[320:]) - rows.y[320:]
    assert result.test.value == pytest.approx(np.sqrt(np.mean(left**2)))
    assert "No time for 1 refit(s) with the test rows." in summary["cuts"]
    rows[320:].to_csv("last.csv", index=False)
    assert not json.loads(hpsearch_cli("evaluate", "run", "last.csv", "--json").stdout)["learnt"]
