import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch import load_model, refit_model, run_study
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.stored import StoredRun
from tests.fixtures.later_files import FORMS, customers, days, patients

pytestmark = pytest.mark.usefixtures("inline", "small_plan")
FORMATS = Path(__file__).parents[1] / "formats"
LOGISTIC = {
    "estimator": "sklearn.linear_model.LogisticRegression",
    "space": {"C": [0.01, 0.1, 1.0]},
    "validation": {"folds": 2},
}


def summary(folder):
    return RunFolder(Path(folder)).summary()


def weights(folder):
    """The weight of each of the blend's settings."""
    trials, found = StoredRun(Path(folder)).trials(), {}
    for each in summary(folder).model.blend:
        params = each.params if each.trial is None else trials[each.trial].params
        key = json.dumps(params, sort_keys=True), each.bins
        found[key] = found.get(key, 0) + each.weight
    return found


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


@pytest.fixture
def refit(hpsearch_cli):
    def refitted(run, data, out, *more):
        if isinstance(data, pd.DataFrame):
            data.to_csv(f"{out}.csv", index=False)
            data = f"{out}.csv"
        done = hpsearch_cli("refit", run, data, "--out", out, *more)
        assert done.returncode == 0, done.stderr
        return summary(out)

    return refitted


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A run on a workbook, whose sheet the study names, and its plain refit."""
    from hpsearch.cli import call
    from hpsearch.search.backends.inline import InlineBackend

    folder = tmp_path_factory.mktemp("refitted")
    customers(300, 0).to_excel(path := folder / "train.xlsx", sheet_name="April", index=False)
    customers(250, 1).to_csv(new := folder / "new.csv", index=False)
    data = {"path": path, "target": -1, "weight": 0, "sheet": "April"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        patch.setattr("hpsearch.results.evaluation.bootstrap._RESAMPLES_OF_A_SLOW_METRIC", 40)
        patch.setattr("hpsearch.results.evaluation.bootstrap._RESAMPLES", 200)
        run_study(LOGISTIC | {"data": data, "metric": "f1"}, folder / "run")
        path.unlink()
        assert call(["refit", str(folder / "run"), str(new), "--out", str(folder / "again")]) == 0
    return folder


def test_the_winner_is_trained_on_the_new_rows_with_a_new_threshold(first):
    old, new = summary(first / "run"), summary(first / "again")
    assert (new.best.params, new.trials["COMPLETE"]) == (old.best.params, 1)
    assert (new.data.rows, new.test.rows, new.test.looks) == (250, 50, 1)
    assert new.decision.threshold != old.decision.threshold
    assert load_model(first / "again").threshold == new.decision.threshold


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_same_model(first, refit, form):
    FORMS[form](rows := customers(250, 1), Path("saved"))
    assert refit(first / "run", "saved", "out").test == summary(first / "again").test
    model, expected = load_model("out"), load_model(first / "again")
    assert model.feature_names_in_.tolist() == ["spend", "plan", "born"]
    assert (model.target.names, model.classes_.tolist()) == (["y"], ["gone", "stays"])
    np.testing.assert_array_equal(model.predict_proba(rows), expected.predict_proba(rows))


def test_columns_keep_their_kinds_and_the_class_stays_positive(first, refit):
    rows = customers(400, 1).sort_values("y")[:150]
    rows = rows.assign(plan=np.arange(150) % 30, spend=5.0, extra=np.arange(150) % 7)
    assert refit(first / "run", rows, "out").data.positive == "gone"
    assert load_model("out").encoder.schema.kinds == load_model(first / "run").encoder.schema.kinds


@pytest.mark.parametrize(
    ("labels", "saved"), [(["007", "010"], ["7", "10"]), ([False, True], [0, 1])], ids=str
)
def test_labels_that_a_spreadsheet_has_changed_stay_the_models(fit_table, refit, labels, saved):
    def spelt(seed, names):
        return customers(100, seed).assign(y=lambda rows: np.take(names, 1 * (rows.y == "gone")))

    fit_table(spelt(0, labels), **LOGISTIC | {"estimator": "linear_model.LogisticRegression"})
    assert refit("run", spelt(1, saved), "out").data.positive == summary("run").data.positive
    assert load_model("out").classes_.tolist() == labels


def test_other_classes_are_learnt_and_told(first, in_tmp):
    rows = customers(250, 1).replace({"y": {"gone": "paused"}})
    made = refit_model(first / "run", rows, "out", settings={"data.test": 0.1})
    assert (made.model.classes_.tolist(), made.test.rows) == (["paused", "stays"], 25)
    assert "no class 'paused'" in made.warnings[0]
    assert "No row has the class 'gone'" in made.warnings[1]


def test_the_split_follows_the_new_rows(first, fit_table, refit):
    assert "copies" in refit(first / "run", pd.concat([customers(200, 1)] * 2), "twice").data.split
    fit_table(patients(0), estimator="neighbors.KNeighborsClassifier", metric="accuracy")
    made = refit("run", patients(1), "out")
    assert "'patient_id'" in made.data.split
    assert made.test.value < 0.75
    unlike = patients(2).assign(y=np.arange(720) % 2)
    assert "'patient_id', as in the earlier run" in refit("run", unlike, "unlike").data.split


def test_an_inferred_time_is_kept_where_few_rows_would_not_show_it(fit_table, refit):
    def dated(first, end):
        return days(first, end).assign(day=lambda rows: pd.to_datetime(rows.day, unit="D"))

    fit_table(dated(0, 800), validation={"folds": 2})
    rows = dated(800, 860).assign(day=lambda rows: rows.day.where(rows.index > 0))
    made = refit("run", rows, "out")
    assert "by 'day', as in the earlier run" in made.data.split
    assert made.model.learnt_test_rows


def test_a_trend_is_followed_to_the_newest_rows(fit_table, refit, hpsearch_cli):
    fit_table(days(0, 400), validation={"time": "day", "folds": 2})
    assert refit("run", days(0, 800), "out", "--time-limit", "1h").model.learnt_test_rows
    later = days(800, 1000)
    assert np.abs(load_model("out").predict(later) - later.y).mean() < 1.5
    assert "on those rows too" in " ".join(hpsearch_cli("show", "out").stdout.split())


def test_a_dropped_date_orders_the_rows_and_is_no_feature(fit_table, refit):
    fit_table(
        customers(200, 0),
        "run",
        "linear_model.LogisticRegression",
        {"drop": "born"},
        validation={"time": "born", "folds": 2},
    )
    assert refit("run", customers(200, 1), "out").model.learnt_test_rows
    assert "born" not in load_model("out").feature_names_in_


@pytest.mark.parametrize("taken", ["run", "again"])
def test_no_run_is_replaced(first, hpsearch_cli, taken):
    before = contents(first / taken)
    done = hpsearch_cli("refit", first / "run", first / "new.csv", "--out", first / taken)
    assert (done.returncode, contents(first / taken)) == (2, before)
    assert "holds a run" in done.stderr


def test_a_file_without_a_feature_leaves_no_folder(first, hpsearch_cli):
    customers(50, 1).drop(columns="plan").to_csv("new.csv", index=False)
    done = hpsearch_cli("refit", first / "run", "new.csv", "--out", "out")
    assert "lack the column(s) 'plan'" in done.stderr
    assert not Path("out").exists()


def test_an_interrupted_refit_goes_on(first, refit, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("hpsearch.run.ending.end_run", lambda *arguments: 1 / 0)
        refit(first / "run", first / "new.csv", "out")
    assert refit(first / "run", first / "new.csv", "out").test == summary(first / "again").test


def test_a_blend_of_networks_becomes_an_ordinary_run(refit, hpsearch_cli, monkeypatch):
    def amounts(seed):
        return customers(100, seed).drop(columns="y").rename(columns={"spend": "y"})

    study = {"data": {"target": "y"}, "validation": {"folds": 2}, "model": {"max_iter": 4}}
    with monkeypatch.context() as patch:  # Every kind of run, with weights that no fit would give.
        rising = lambda outputs, *_: (w := np.arange(len(outputs)) % 3) / w.sum()  # noqa: E731
        patch.setattr("hpsearch.final.selection.blend_weights", rising)
        run_study(study | {"search": {"trials": 2}}, "run", data=amounts(0))
    made = refit("run", amounts(1), "out")
    assert len(made.model.blend) > 2
    assert weights("out") == pytest.approx(weights("run"))
    assert (made.model.kind, made.finalists, made.findings) == ("ensemble", [], [])
    assert load_model("out").predict_interval(amounts(2)).shape == (100, 2)

    assert "no search" in hpsearch_cli("show", "out").stdout
    assert "results stand" in hpsearch_cli("run", "out/study.yaml", "--out", "out").stderr
    Path("out/model.skops").unlink()
    assert hpsearch_cli("run", "out/study.yaml", "--out", "out").returncode == 0
    assert summary("out").test.value == pytest.approx(made.test.value)
    refit("out", "out.csv", "twice")
    assert weights("twice") == pytest.approx(weights("run"))
    for command in (["report"], ["export"], ["evaluate", "out.csv"], ["compare", "twice"]):
        assert hpsearch_cli(command[0], "out", *command[1:]).returncode == 0

    assert hpsearch_cli("run", "out/study.yaml", "--out", "out", "--trials", 3).returncode == 0
    assert (sum(summary("out").trials.values()), summary("out").model.is_refit) == (3, False)


@pytest.mark.parametrize("name", ["1-blend", "2-compact"])
def test_a_run_of_an_earlier_format(name, refit):
    shutil.copytree(FORMATS / name / "run", "old")
    made = refit("old", FORMATS / name / "rows.csv.gz", "out")
    assert weights("out") == pytest.approx(weights("old"))
    assert made.model.kind == summary("old").model.kind
    old, new = (load_model(each).estimator.get_params() for each in ("old", "out"))
    assert new["scaling_rate"] == (0 if name.startswith("1") else old["scaling_rate"])
