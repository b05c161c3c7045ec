import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch.results.evaluation.feature_importance import Swapper


def stored(name, out="run"):
    return json.loads(Path(out, f"{name}.json").read_text())


def plane(rows, spare=1):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, spare)).round(3)).add_prefix("noise")
    frame["x"], frame["<b>"] = rng.normal(size=rows), rng.choice(["<i>", "plain"], rows)
    return frame.assign(y=3 * frame.x + 2 * (frame["<b>"] == "<i>") + rng.normal(0, 0.1, rows))


def test_importance_and_effects_match_a_linear_models(fit_table, hpsearch_cli):
    fit_table(plane(1000), metric="mse")
    x, level, noise = stored("summary")["columns"]
    # Shuffling a term adds twice its variance to the squared error.
    for column, name, rise in [(x, "x", 18), (level, "<b>", 2)]:
        assert column["name"] == name
        assert 0.7 * rise < column["low"] < rise < column["high"] < 1.3 * rise
    assert noise["importance"] == pytest.approx(0, abs=1e-3)
    line, levels = stored("diagnostics")["column_effects"][:2]
    assert np.polyfit(line["values"], line["means"], 1)[0] == pytest.approx(3, abs=0.05)
    means = dict(zip(levels["values"], levels["means"], strict=True))
    assert means["<i>"] - means["plain"] == pytest.approx(2, abs=0.05)
    assert "Columns that matter most" in hpsearch_cli("show", "run").stdout
    page = Path("run/report.html").read_text()
    assert "<th>&lt;b&gt;</th>" in page
    assert "<th>&lt;i&gt;</th>" in page

    fit_table(plane(1000), "again", metric="mse")
    assert stored("summary", "again")["columns"] == [x, level, noise]


def test_a_column_that_is_only_memorised_does_not_matter(fit_table, hpsearch_cli):
    rows = plane(300).assign(y=lambda own: np.where(own.x > 0.5, "fraud", "ok"))
    rows.loc[::4, "y"] = "ok"
    fit_table(rows, estimator="tree.DecisionTreeClassifier", metric="accuracy")
    summary = stored("summary")
    assert [each["name"] for each in summary["columns"] if each["low"] > 0] == ["x"]
    positive = summary["data"]["positive"]
    assert stored("diagnostics")["column_effects"][0]["output"] == f"probability of {positive}"
    assert f"The positive class is '{positive}'." in hpsearch_cli("show", "run").stdout
    assert f"The positive class is &#39;{positive}&#39;" in Path("run/report.html").read_text()


def test_a_wide_table_has_its_likeliest_columns_measured(fit_table, monkeypatch):
    monkeypatch.setattr("hpsearch.results.evaluation.feature_importance._MOST_COLUMNS", 5)
    fit_table(plane(300, spare=20))
    summary = stored("summary")
    assert [each["name"] for each in summary["columns"]][:2] == ["x", "<b>"]
    assert "Of 22 columns, only the 5" in summary["columns_note"]


def test_a_slow_model_gets_fewer_rows_or_none(fit_table, monkeypatch):
    outputs, spent = Swapper.outputs, []

    def slow_outputs(*arguments):
        spent.append(1.0)
        return outputs(*arguments)

    monkeypatch.setattr(Swapper, "outputs", slow_outputs)
    monkeypatch.setattr("hpsearch.utils.clock.now", lambda: time.thread_time() / 1e3 + sum(spent))
    fit_table(plane(1000))
    assert 0 < sum(spent) <= 2.5
    assert stored("summary")["columns_note"] == "Measured on 100 validation rows."

    monkeypatch.setattr(Swapper, "seconds_a_row", 0.1)
    fit_table(plane(200), "slower")
    summary = stored("summary", "slower")
    assert (summary["columns"], summary["columns_note"][:17]) == ([], "There was no time")


def test_weights_reach_importance_the_constant_and_compare(fit_table, hpsearch_cli):
    x, heavy = np.random.default_rng(0).normal(size=600), np.arange(600) % 2
    rows = pd.DataFrame({"x": x, "w": heavy + 1e-6, "y": np.where(heavy, x, 50)})
    test = fit_table(rows, data={"weight": "w"}, metric="mse").test
    assert stored("summary")["columns"][0]["high"] == pytest.approx(2.4, abs=0.6)
    assert test.constant.value == pytest.approx(1, abs=0.5)
    found = json.loads(hpsearch_cli("compare", "run", "run", "--json").stdout)
    assert found["runs"][0]["value"] == test.value
    fit_table(rows, "plain", data={"drop": ["w"]}, metric="mse")
    assert "weigh the test rows differently" in hpsearch_cli("compare", "run", "plain").stderr
