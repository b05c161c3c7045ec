import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, log_loss, root_mean_squared_error

from hpsearch import evaluate_model, load_model
from hpsearch.data.columns.schema import Schema
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target
from hpsearch.results.evaluation.drift import Reference, named_columns
from hpsearch.results.evaluation.learnt_rows import LearntRows
from hpsearch.utils.errors import InputError
from tests.fixtures.later_files import FORMS, customers, days, patients, save_in_german

pytestmark = pytest.mark.usefixtures("few_resamples")
FORMATS = Path(__file__).parents[2] / "formats"
LOGISTIC = "linear_model.LogisticRegression"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A weighted study of f1, which names its file's separator, and its columns by position."""
    from hpsearch import run_study
    from hpsearch.search.backends.inline import InlineBackend

    folder = tmp_path_factory.mktemp("evaluated")
    save_in_german(customers(500, 0), path := folder / "train.csv")
    data = {"path": path, "target": -1, "weight": 0, "separator": ";", "decimal": ","}
    study = {"data": data, "estimator": f"sklearn.{LOGISTIC}", "space": {}, "metric": "f1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        run_study(study | {"validation": {"folds": 2}}, folder / "run")
    path.unlink()
    return folder / "run"


@pytest.fixture
def evaluated(run, tmp_path):
    def evaluate(frame, run=run):
        frame.to_csv(tmp_path / "new.csv", index=False)
        return evaluate_model(Path(run), tmp_path / "new.csv")

    return evaluate


def drifted(found):
    return {each.column for each in found.drift}


def test_the_score_has_the_threshold_weights_and_positive_class(run, hpsearch_cli):
    (new := customers(300, 1)).to_csv("new.csv", index=False)
    shown = json.loads(hpsearch_cli("evaluate", run, "new.csv", "--json").stdout)
    model = load_model(run)
    assert model.threshold != 0.5
    expected = f1_score(new.y, model.predict(new), pos_label="gone", sample_weight=new.weight)
    assert (shown["metric"], shown["rows"], shown["value"]) == ("f1", 300, pytest.approx(expected))
    assert shown["low"] < shown["value"] < shown["high"]
    assert shown["test"]["value"] == json.loads((run / "summary.json").read_text())["test"]["value"]
    assert (shown["drift"], shown["learnt"], shown["warnings"]) == ([], 0, [])
    text = hpsearch_cli("evaluate", run, "new.csv").stdout
    assert "test rows" in text
    assert "No drift" in text
    assert evaluate_model(run, new).model_dump() == shown


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_same_result(run, evaluated, tmp_path, form):
    new = customers(80, 1).assign(spend=lambda rows: rows.spend + 2)
    FORMS[form](new, tmp_path / "saved")
    found, expected = evaluate_model(run, tmp_path / "saved"), evaluated(new)
    assert found.model_copy(update={"warnings": []}) == expected
    assert drifted(found) == {"spend"}


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("spend", lambda rows: rows.spend * 2),
        ("spend", lambda rows: rows.spend.where(rows.index % 5 > 0)),
        ("plan", lambda rows: rows.plan.where(rows.index % 5 > 0, "gold")),
        ("born", lambda rows: rows.born + pd.Timedelta(days=900)),
        ("y", lambda rows: rows.y.where(rows.index % 2 > 0, "gone")),
    ],
)
def test_the_drifted_column_is_named_and_no_other(evaluated, column, change):
    assert drifted(evaluated(customers(400, 2).assign(**{column: change}))) == {column}


def test_rows_without_a_target_or_with_a_new_class_are_left_out(evaluated):
    new = customers(200, 1)
    found = evaluated(new.assign(y=[None] * 10 + ["paused"] * 30 + list(new.y[40:])))
    assert (found.rows, found.value) == (160, evaluated(new[40:]).value)
    assert "10 of 200 rows have no target" in found.warnings[0]
    assert "30 of 190 rows have a class that training never saw: 'paused'" in found.warnings[1]
    assert drifted(found) == {"y"}


def test_a_new_class_is_an_error_for_accuracy(fit_table, evaluated):
    model = fit_table(customers(200, 0), estimator=LOGISTIC, metric="accuracy").model
    new = customers(100, 1).assign(y=lambda rows: rows.y.where(rows.index >= 30, "paused"))
    found = evaluated(new, "run")
    assert (found.rows, found.value) == (100, pytest.approx((model.predict(new) == new.y).mean()))


def test_one_class(fit_table, evaluated):
    stayed = customers(100, 1).query("y == 'stays'")
    model = fit_table(customers(200, 0), estimator=LOGISTIC, metric="log_loss").model
    expected = log_loss(stayed.y, model.predict_proba(stayed), labels=model.classes_)
    assert (found := evaluated(stayed, "run")).value == pytest.approx(expected)
    assert "one class" in found.warnings[0]
    fit_table(customers(200, 0), "ranks", LOGISTIC, metric="roc_auc")
    with pytest.raises(InputError, match="roc_auc is undefined for these rows, since a class is"):
        evaluated(stayed, "ranks")


def test_targets_that_the_metric_cannot_score(fit_table, evaluated):
    rows = customers(100, 0).assign(y=lambda rows: rows.spend + rows.weight**2)
    fit_table(rows, metric="rmsle")
    with pytest.raises(InputError, match="needs targets above -1, and one is -3"):
        evaluated(rows.assign(y=-3), "run")


def test_a_model_file_alone_is_refused(run, evaluated, tmp_path):
    with pytest.raises(InputError, match="a model without its run"):
        evaluated(customers(30, 1), shutil.copy(run / "model.skops", tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="y"), "lack the column.*'y'"),
        (lambda rows: rows.drop(columns="plan"), "lack the column.*'plan'"),
        (lambda rows: rows.assign(y=None), "no row has a known target"),
        (lambda rows: rows.assign(y="other"), "Training had no class 'other'"),
    ],
)
def test_a_file_that_cannot_be_scored(evaluated, change, message):
    with pytest.raises(InputError, match=f"new.csv: .*{message}"):
        evaluated(change(customers(30, 1)))


def test_rows_that_the_model_learnt_are_told(evaluated):
    found = evaluated(pd.concat([customers(500, 0), customers(500, 1)]))
    assert found.learnt == pytest.approx(0.4, abs=0.1)
    assert "optimistic" in found.warnings[0]


def test_a_change_is_told_only_of_rows_that_can_be_compared(fit_table, evaluated, hpsearch_cli):
    model = fit_table(old := customers(1000, 0), estimator=LOGISTIC, metric="log_loss").model
    new = customers(600, 1)
    easy, learnt = (rows[model.predict(rows) == rows.y] for rows in (new, old))
    assert evaluated(new[model.predict(new) != new.y], "run").change == "worse"
    assert evaluated(easy, "run").change == "better"
    assert "clearly better" in hpsearch_cli("evaluate", "run", "new.csv").stdout
    unseen = pd.concat([easy, new[:50].assign(y="paused")])
    for rows in (unseen, easy.query("y == 'stays'"), learnt):
        found = evaluated(rows, "run")
        assert (found.high < found.test.low, found.change) == (True, None)
    assert "clearly" not in hpsearch_cli("evaluate", "run", "new.csv").stdout


def test_groups_widen_the_interval(fit_table, evaluated):
    def shops(seed):
        rng = np.random.default_rng(seed)
        shop, x = np.repeat(np.arange(30), 10), rng.normal(size=300)
        return pd.DataFrame({"shop": shop + 100 * seed, "x": x, "y": x + rng.normal(size=30)[shop]})

    model = fit_table(shops(0), validation={"group": "shop"}).model
    grouped, loose = evaluated(new := shops(1), "run"), evaluated(new.drop(columns="shop"), "run")
    assert grouped.value == pytest.approx(root_mean_squared_error(new.y, model.predict(new)))
    assert grouped.high - grouped.low > 2 * (loose.high - loose.low)


def test_inferred_entities_widen_the_interval_and_raise_no_alarm(fit_table):
    fit_table(patients(0), estimator=LOGISTIC)
    grouped = evaluate_model("run", new := patients(1))
    loose = evaluate_model("run", new.drop(columns="patient_id"))
    assert (grouped.value, grouped.drift) == (loose.value, [])
    assert "no column 'patient_id'" in loose.warnings[0]
    assert grouped.high - grouped.low > 1.5 * (loose.high - loose.low)


def test_later_rows_of_a_model_that_learnt_its_test_rows(fit_table):
    model = fit_table(old := days(0, 600), validation={"time": 0, "folds": 2}).model
    found = evaluate_model("run", new := days(600, 700))
    assert found.value == pytest.approx(root_mean_squared_error(new.y, model.predict(new)))
    assert (drifted(found), found.learnt) == ({"y"}, 0)
    assert evaluate_model("run", old[480:]).learnt > 0.7


def test_a_suspected_leak_is_told_again(fit_table):
    def leaky(seed):
        return customers(200, seed).assign(refund=lambda rows: (rows.y == "gone") * rows.spend)

    fit_table(leaky(0), estimator=LOGISTIC)
    assert "suspects a leak in 'refund'" in evaluate_model("run", leaky(1)).warnings[-1]


def test_the_record_of_learnt_rows_is_unsure_of_each():
    rng = np.random.default_rng(0)
    rows = Rows(pd.DataFrame({"x": rng.normal(size=4000)}), rng.integers(2, size=4000))
    learnt, wrong = LearntRows.of(rows, None, False), Rows(rows.X, 1 - rows.y)
    (bits, true), (_, false) = learnt.marks(rows), learnt.marks(wrong)
    assert bits[true].mean() == pytest.approx(0.75, abs=0.03)
    assert bits[false].mean() > 0.25
    assert (learnt.share_of(rows), learnt.share_of(wrong)) == (pytest.approx(1, abs=0.06), 0)


def test_the_reference_names_no_rare_level_and_no_extreme_value(fit_table):
    rows = customers(200, 0).assign(plan=lambda rows: rows.plan.where(rows.index > 8, "miller"))
    fit_table(rows, estimator=LOGISTIC)
    stored = Path("run/reference.json").read_text()
    assert "basic" in stored
    assert "miller" not in stored
    edges = next(each["edges"] for each in json.loads(stored)["columns"] if each["name"] == "spend")
    assert min((rows.spend <= edges[0] + 1e-4).sum(), (rows.spend >= edges[-1] - 1e-4).sum()) >= 10


@pytest.mark.parametrize(("size", "group"), [(5, 1), (60, 1), (5000, 1), (600, 30)])
def test_fresh_rows_seldom_raise_an_alarm(size, group):
    rng, target = np.random.default_rng(size), Target(["y"], "regression", [None])
    schema = Schema({"skewed": "numeric", "rare": "numeric", "zip": "categorical"})

    def drawn(count):
        groups = np.arange(count) // group
        columns = {"skewed": rng.lognormal(0, 2, count)[groups], "rare": rng.poisson(0.02, count)}
        X = pd.DataFrame(columns | {"zip": pd.Categorical(rng.zipf(1.5, count).astype(str))})
        return Rows(X, rng.integers(3, size=count).astype(float), groups if group > 1 else None)

    def is_alarmed():
        old, new = drawn(600), drawn(size)
        columns = dict(named_columns(new, schema, target))
        drift = Reference.of(old, schema, target).drift(columns, new.groups)
        return bool(drift or LearntRows.of(old, drawn(150), False).share_of(new))

    assert sum(is_alarmed() for _ in range(40)) <= 2


@pytest.mark.parametrize("name", ["1-regression", "2-defaults", "2-forest"])
def test_a_run_of_an_earlier_format(name, in_tmp, evaluated):
    shutil.copytree(FORMATS / name / "run", "old")
    rows = pd.read_csv(FORMATS / name / "rows.csv.gz")
    model = load_model("old")
    found = evaluated(rows, "old")
    assert (found.drift, found.learnt) == ([], None)
    assert found.low <= found.value <= found.high
    column = max(model.encoder.schema.numeric, key=lambda each: rows[each].nunique())
    moved = rows.assign(**{column: rows[column] + rows[column].std()})
    assert drifted(evaluated(moved, "old")) == {column}
