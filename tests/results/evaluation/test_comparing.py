import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel


def test_differences_are_paired_and_need_no_data(fit_table, hpsearch_cli):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 600))
    rows = pd.DataFrame({"a": a, "b": b, "y": a + 0.5 * b + noise})
    rows[300:].to_csv("test.csv", index=False)
    both = fit_table(rows[:300], "both", data={"test": "test.csv"}, metric="mse")
    data = {"test": "test.csv", "drop": ["b"]}
    one = fit_table(rows[:300], "one", "linear_model.LinearRegression", data, metric="mse", seed=1)
    fit_table(rows[:300], "mae", data=data, metric="mae")
    for file in Path().glob("*.csv"):
        file.unlink()

    found = json.loads(hpsearch_cli("compare", "one", "both", "--json").stdout)
    assert [each["value"] for each in found["runs"]] == [one.test.value, both.test.value]
    errors = [np.square(each.model.predict(rows[300:]) - rows.y[300:]) for each in (one, both)]
    (gain,), expected = found["differences"], ttest_rel(*errors).confidence_interval()
    assert (gain["low"], gain["high"]) == pytest.approx(tuple(expected), abs=0.025)
    assert (gain["run"], gain["other"], gain["better"]) == ("both", "one", "both")
    assert "both is better" in hpsearch_cli("compare", "both", "one").stdout

    refused = hpsearch_cli("compare", "one", "both", "mae")
    assert refused.returncode == 2
    assert "cannot compare one with mae: their metrics differ" in refused.stderr
    assert "at least two" in hpsearch_cli("compare", "one").stderr


def test_equal_labels_do_not_make_equal_rows(fit_table, hpsearch_cli):
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    rows = pd.DataFrame({"a": a, "b": b, "y": ["no"] * 50 + ["yes"] * 50})
    for out, drop, seed in [("a", "b", 0), ("b", "a", 0), ("reseeded", "b", 1)]:
        fit_table(rows, out, "naive_bayes.GaussianNB", {"drop": [drop]}, seed=seed)
    assert hpsearch_cli("compare", "a", "b").returncode == 0
    for run in "ab":
        refused = hpsearch_cli("compare", run, "reseeded").stderr
        assert f"cannot compare {run} with reseeded: their test rows" in refused


@pytest.mark.slow
def test_a_folder_of_format_1_needs_its_data(repository, in_tmp, hpsearch_cli):
    for name in ("a", "b"):
        shutil.copytree(repository / "tests/formats/1", name)
    found = json.loads(hpsearch_cli("compare", "a/run", "b/run", "--json").stdout)
    test = json.loads(Path("a/run/summary.json").read_text())["test"]
    assert found["runs"][1]["value"] == pytest.approx(test["value"], rel=1e-4)
    assert found["differences"][0]["value"] == 0

    pd.read_csv("b/rows.csv.gz")[::-1].to_csv("b/rows.csv.gz", index=False)
    assert "the data has changed" in hpsearch_cli("compare", "b/run", "a/run").stderr
    Path("b/rows.csv.gz").unlink()
    refused = hpsearch_cli("compare", "b/run", "a/run").stderr
    assert "b/run: its scored_test.npz is missing" in refused
    assert "rows.csv.gz" in refused
