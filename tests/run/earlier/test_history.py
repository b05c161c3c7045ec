"""`search.history`, from tables, run folders and Optuna's files."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest

from hpsearch import run_study
from tests.run.earlier.studies import bowl, contents, save_studies, tune

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
DONE = "x,kind,loss,note\n0.5,a,-3,lucky\n0.25,b,7,\n0.75,b,crashed,\n"


def with_history(*sources, **options):
    return tune(search={"history": list(sources)}, **options)


@pytest.fixture(scope="module")
def two_studies(tmp_path_factory):
    path = tmp_path_factory.mktemp("optuna") / "old.db"
    up = optuna.create_study(study_name="up", direction="maximize")
    up.optimize(lambda t: t.suggest_float("x", 0, 1) + len(t.suggest_categorical("kind", "a")), 2)
    return save_studies(path, [optuna.create_study(study_name="net"), up])


def test_history_wins_costs_no_trial_and_comes_in_once(hpsearch_cli):
    Path("done.csv").write_text(DONE)
    first = with_history("done.csv")
    assert (first.best.params, first.best.value) == ({"x": 0.5, "kind": "a"}, -3)
    sources = pd.read_csv("run/trials.csv").source.fillna("").tolist()
    assert sources == ["done.csv"] * 2 + [""] * 3
    heading, _, leader, *_ = hpsearch_cli("show", "run").stdout.splitlines()
    assert (heading[-15:], leader[-8:]) == ("2 from history)", "done.csv")

    Path("done.csv").rename("renamed.csv")
    assert len(with_history("renamed.csv", trials=4).trials) == 6
    assert with_history("done.csv", "renamed.csv", trials=4).best.value == -3
    Path("renamed.csv").unlink()
    last = with_history("renamed.csv", trials=5)
    assert (len(last.trials), last.best.value, last.warnings) == (7, -3, [])


def test_a_corrected_or_unlisted_row_no_longer_wins():
    Path("done.csv").write_text(DONE)
    with_history("done.csv")
    Path("done.csv").write_text(DONE.replace("-3", "-2"))
    assert with_history("done.csv").best.value == -2
    Path("done.csv").unlink()
    assert with_history("done.csv").best.value == -2
    assert tune().best.value >= 0


def test_history_outlasts_a_function_that_never_worked():
    Path("done.csv").write_text(DONE)
    with pytest.raises(RuntimeError, match="in a row failed"):
        with_history("done.csv", function=lambda x, kind: 1 / 0, trials=9)
    assert with_history("done.csv", function=lambda x, kind: x).best.value == -3
    assert with_history("done.csv", function=lambda x, kind: x + 9).best.value >= 9


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_no_setting_of_the_history_is_tried_again(sampler):
    Path("done.csv").write_text("x,loss\n1,5\n3,5\n99,0\n")
    search = {"history": "done.csv", "sampler": sampler, "reproducible": True}
    found = tune(space={"x": [1, 2, 3, 4]}, trials=9, search=search)
    assert sorted(found.trials.query("source == ''").x) == [2, 4]
    assert found.best.params == {"x": 2}


@pytest.mark.parametrize(("sampler", "trials", "gap"), [("tpe", 6, 0.1), ("auto", 1, 0.01)])
def test_history_is_evidence_from_the_first_trial(sampler, trials, gap):
    rows = "".join(f"{x / 40},{k},{bowl(x / 40, k)}\n" for x in range(1, 40, 2) for k in "ab")
    Path("done.csv").write_text(f"x,kind,loss\n{rows}")
    search = {"history": "done.csv", "sampler": sampler, "reproducible": True}
    own = tune(trials=trials, search=search).trials.query("source == ''")
    assert (own.x - 0.3).abs().median() < gap


def test_every_kind_of_value_returns_from_a_run_and_from_its_table():
    space = {
        "sizes": [[64], [64, 32]],
        "flag": [True, False],
        "word": ["007", "NA", "-x", None, 1.5],
        "n": {"low": 1, "high": 9, "step": 2, "or": "auto"},
        "steps": {"low": 1e-5, "high": 1.0, "scale": "log", "when": {"flag": True}},
    }
    options = {"space": space, "function": lambda **given: len(str(given)) / 7}
    first = tune("first", trials=25, **options).trials
    before = contents("first")
    for place, sources in enumerate([["first"], ["first/trials.csv"], ["first/study.db", "first"]]):
        found = with_history(*sources, out=f"run{place}", trials=1, **options)
        assert found.warnings == []
        columns = [*space, "value"]
        pd.testing.assert_frame_equal(found.trials[columns][:-1], first[columns])
    assert contents("first") == before
    assert len(with_history("first", "first/trials.csv", trials=1, **options).trials) == 26


def test_a_table_as_a_spreadsheet_saves_it():
    text = "Results, March\r\n\r\nKind;X;Loss\r\nA;0,5;-3,5\r\n;;\r\nb;0,25;7\r\n"
    Path("done.csv").write_text(text, encoding="utf-8-sig")
    found = with_history("done.csv")
    assert (found.best.params, found.best.value) == ({"x": 0.5, "kind": "a"}, -3.5)


def test_headings_may_be_words_and_choices_full_width():
    Path("done.csv").write_text("X,Kind,Val Loss\n0.5,\uff42,-3\n", encoding="utf-8")
    assert with_history("done.csv", metric="val_loss").best.params == {"x": 0.5, "kind": "b"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("about 0.5,a", 'has x: "about 0.5"'),
        ("inf,a", "has x: .inf"),
        ("#DIV/0!,a", "has no x"),
        ("0.5,a.", "has kind: a."),
    ],
)
def test_a_row_that_the_space_does_not_hold_is_named(row, cause):
    Path("done.csv").write_text(f"x,kind,loss\n0.1,a,-1\n{row},-3\n")
    found = tune(trials=2, search={"history": "done.csv", "warm_start": "done.csv"})
    assert found.best.value == -1
    assert f"which scored -3, {cause}." in " ".join(found.warnings)


def test_several_metrics_and_constraints_come_from_their_columns():
    Path("done.csv").write_text("x,kind,loss,size,heat\n0.1,a,-2,5,99\n0.2,a,-1,5,1\n0.3,a,9,0,1\n")
    found = with_history(
        "done.csv",
        function=lambda x, kind: {"loss": x, "size": 9, "heat": 1},
        metric=["loss", "size"],
        constraints={"heat": {"max": 2}},
    )
    assert [each.number for each in found.front] == [1, 2]


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ("gone.csv", "", "search.history.0: cannot use gone.csv: there is no file"),
        ("t.csv", "x,kind,los\n1,a,2\n", "no column for the metric 'loss'. Did you mean 'los'"),
        ("t.csv", "x,loss\n1,2\n", "no values of 'kind'"),
        ("t.csv", "x,kind,loss\n1,a,2\n0,a,1O\n", "row 2 has '1O'"),
        ("t.csv", "SQLite format 3\0" + "x" * 200, "it is damaged"),
        (".", "", "holds no run"),
        ("run", "", "this run's own folder"),
        ("old.db", "", "several studies.*Choose from: net, up"),
        ({"path": "old.db", "study": "nett"}, "", "Did you mean 'net'"),
        ({"path": "old.db", "study": "up"}, "", "it was to maximize.*warm_start"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_source_is_refused_before_any_trial(two_studies, source, text, message):
    shutil.copy(two_studies, "old.db")
    Path("t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        with_history(source)
    assert not Path("run").exists()


def on_data(out, history=(), **more):
    study = {
        "data": {"dataset": "wine"},
        "estimator": "sklearn.tree.DecisionTreeClassifier",
        "metric": "accuracy",
        "validation": {"folds": 2},
        "space": {"max_depth": [1, 2, 3, 4, 5, 6], "min_samples_leaf": [1, 3, 100]},
        "search": {"trials": 3, "history": list(history), "pruner": "none"},
    }
    return run_study(study | more, out)


def test_on_data_only_scores_from_the_same_folds_compete(small_plan):
    rows = "".join(f"{depth},100,0.99{depth}\n" for depth in range(1, 6))
    Path("done.csv").write_text(f"max_depth,min_samples_leaf,accuracy\n{rows}")
    first = on_data("first", ["done.csv"])
    taken = first.trials.query("source != ''")
    assert (len(taken), (taken.set_aside == "").sum()) == (5, 3)
    assert taken.query("set_aside == ''").value.max() < 0.5
    assert first.best.params["min_samples_leaf"] < 100
    assert "the test score is optimistic" in first.warnings[0]

    same = on_data("same", ["first"])
    assert same.trials.value[:6].tolist() == first.trials.value[2:].tolist()
    assert (same.warnings, same.model is None) == ([], False)
    assert json.loads(Path("same/summary.json").read_text())["trials"]["HISTORY"] == 6

    other = on_data("other", ["first"], seed=1)
    assert other.trials.set_aside.astype(bool).sum() == 3
    assert "the test score is optimistic" in other.warnings[0]
