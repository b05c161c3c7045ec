"""The score without the suspected leaks, and where it is shown."""

import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from hpsearch import run_study
from hpsearch.final.ablation import ablation_tasks, with_rows
from hpsearch.final.tasks import Role, Task, TaskRun
from hpsearch.search.job import Job, Result, reports

pytestmark = pytest.mark.usefixtures("few_resamples")
PART = "<b>part: 2"
RMSE = {"metric": "neg_root_mean_squared_error"}


def rentals(rows=500):
    """Without its two parts, the target has a standard deviation of 2 about 3x."""
    rng = np.random.default_rng(0)
    x, first = rng.normal(size=rows), rng.normal(0, 5, rows).round(2)
    y = (3 * x + rng.normal(0, 2, rows)).round(2)
    columns = {"x": x, "spare": rng.random(rows), "first": first, PART: (y - first).round(2)}
    return pd.DataFrame(columns | {"y": y})


def churn(rows=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = x + rng.normal(size=rows) > 1
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D")
    notes = [f"call {i} ended, the client {'left' if e else 'stays'}" for i, e in enumerate(y)]
    return pd.DataFrame({"x": x, "closed_on": days.where(y), "note": notes, "y": y})


def test_the_score_without_is_that_of_a_run_with_the_line_that_is_given(fit_table, hpsearch_cli):
    result = fit_table(rentals(), data={"drop": ["spare"]}, **RMSE)
    leaks = result.leaks
    assert (leaks.columns, leaks.rows) == (["first", PART], "test")
    assert leaks.score.value == result.test.value < 0.2
    assert leaks.without.low < 2 < leaks.without.high

    dropped = fit_table(rentals(), "dropped", data=YAML(typ="safe").load(leaks.drop), **RMSE)
    assert dropped.leaks is None
    assert dropped.model.encoder.schema.kinds == {"x": "numeric"}
    assert dict(leaks.without) == pytest.approx(
        {key: dropped.test.winner[key] for key in ("value", "low", "high")}, rel=1e-5
    )

    stored = json.loads((result.folder / "summary.json").read_text())["leaks"]
    assert stored["without"]["value"] == leaks.without.value
    terminal = hpsearch_cli("show", "run").stdout
    assert f"\n  {leaks.drop}\n" in terminal
    for html in ((result.folder / "report.html").read_text(), result._repr_html_()):
        assert PART not in html
        assert "drop: [spare, first, &#34;&lt;b&gt;part: 2&#34;]" in html
        for view in (terminal, html):
            assert "without the suspected leak" in view
            assert "Suspected leak: Columns" in view


def test_in_time_the_fit_without_the_leak_never_learns_the_test_rows(fit_table):
    frame = rentals().assign(day=pd.date_range("2024-01-01", periods=500))
    frame.loc[400:, ["first", "y"]] += 100
    result = fit_table(frame, validation={"time": "day"}, refit="all", **RMSE)
    assert result.test.value < 5
    assert result.leaks.without.value == pytest.approx(100, abs=2)


def test_no_file_holds_the_cells_of_a_suspect_or_of_the_others(fit_table):
    frame = churn().assign(agent=[f"zebedee{'abcdefghij'[i % 10]} {i // 4}" for i in range(400)])
    result = fit_table(frame, estimator="linear_model.LogisticRegression", validation={"folds": 2})
    assert result.leaks.without
    files = []
    for path in filter(Path.is_file, result.folder.rglob("*")):
        files.append(path.read_bytes())
        if is_zipfile(path):
            with ZipFile(path) as archive:
                files += map(archive.read, archive.namelist())
    assert not any(cell in each for cell in (b"zebedee", b"the client") for each in files)


def test_without_test_rows_both_scores_are_of_the_validation_rows(fit_table):
    leaks = fit_table(rentals(), data={"test": 0}, **RMSE).leaks
    assert (leaks.rows, leaks.score.value < 0.2) == ("validation", True)
    assert leaks.without.low < 2 < leaks.without.high


def test_a_network_without_the_leak_has_a_threshold_of_its_own(in_tmp, inline, small_plan):
    network = {"hidden_layer_sizes": [16], "max_iter": 30, "batch_size": 32}
    options = {"metric": "f1", "validation": {"folds": 2}, "model": network}
    result = run_study({"data": {"target": "y"}, "space": {}} | options, "run", data=churn())
    assert result.leaks.columns == ["closed_on", "note"]
    assert 0.4 < result.leaks.without.value < 0.8 < result.test.value


def test_with_no_other_column_the_score_without_is_a_constant_s(fit_table):
    result = fit_table(churn()[["closed_on", "y"]], estimator="linear_model.LogisticRegression")
    assert (result.leaks.without.value, result.leaks.drop) == (result.test.constant.value, None)


@pytest.mark.parametrize(
    ("study", "why"),
    [
        ({"final": "none"}, "final: none"),
        (
            {"estimator": "cross_decomposition.PLSRegression", "model": {"n_components": 3}},
            "failed",
        ),
    ],
)
def test_a_score_that_is_unknown_is_said_to_be(study, why, fit_table):
    leaks = fit_table(rentals(), **study).leaks
    assert (leaks.without, leaks.columns, why in leaks.note) == (None, ["first", PART], True)


@pytest.mark.parametrize(("seconds", "rows"), [(np.inf, 1000), (5, 500), (0.01, 250)])
def test_in_little_time_the_first_fit_takes_fewer_rows(seconds, rows, study_on):
    study = study_on(rentals(2500), estimator="sklearn.linear_model.Ridge", **RMSE)
    study = replace(study, encode_seconds=0)
    winner = TaskRun(Task(Role.TRIAL, Job(0, {}, 0), 2.0), Result(0.0, seconds=2.0))
    first, second = ablation_tasks(study, winner, seconds)
    assert first.seconds <= 0.3 * seconds
    assert first.priority < second.priority
    *_, result = reports(study.trainer, with_rows(study, winner, first).job)
    assert (result.details["rows"], result.is_partial) == (rows, rows < 1000)
    assert result.value == pytest.approx(2, abs=0.15)
