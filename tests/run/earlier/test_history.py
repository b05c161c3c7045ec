"""`search.history`, `hpsearch import` of an Optuna study, and trials that Optuna enqueues."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest
from ruamel.yaml import YAML

from hpsearch import run_study

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
SPACE = {"x": {"low": 0.0, "high": 1.0}, "kind": ["a", "b"]}
DONE = "x,kind,loss,note\n0.5,a,-3,lucky\n0.25,b,7,\n0.75,b,crashed,\n"


def bowl(x, kind="a"):
    return (x - 0.3) ** 2 + (kind == "b")


def tune(out="run", function=bowl, trials=3, search=(), **more):
    study = {"space": SPACE, "metric": "loss", "direction": "minimize"} | more
    search = {"trials": trials, "sampler": "random"} | dict(search)
    return run_study(study | {"search": search}, out, function=function)


def with_history(*sources, **options):
    return tune(search={"history": list(sources)}, **options)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def conditional(trial):
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    layers = trial.suggest_int("layers", 1, 2)
    second = trial.suggest_int("second", 8, 64, step=8) if layers == 2 else 0
    solver = trial.suggest_categorical("solver", ["adam", "sgd", None])
    momentum = trial.suggest_float("momentum", 0, 0.9, step=0.1) if solver == "sgd" else 0
    return rate + second + momentum


@pytest.fixture(scope="module")
def optuna_file(tmp_path_factory):
    """Two studies. The one called `net` has conditions, a failure and a trial that waits."""
    path = tmp_path_factory.mktemp("optuna") / "old.db"
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    memory = optuna.create_study(study_name="net", sampler=optuna.samplers.RandomSampler(0))
    memory.optimize(conditional, 12)
    memory.tell(memory.ask(), state=optuna.trial.TrialState.FAIL)
    memory.enqueue_trial({"rate": 0.5})
    optuna.create_study(study_name="net", storage=storage).add_trials(memory.trials)
    other = optuna.create_study(study_name="up", storage=storage, direction="maximize")
    other.optimize(
        lambda t: t.suggest_float("x", 0, 1) + len(t.suggest_categorical("kind", "a")), 2
    )
    storage.engine.dispose()
    return path, memory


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


def test_history_is_evidence_from_the_first_trial():
    rows = "".join(f"{x / 40},a,{bowl(x / 40)}\n" for x in range(1, 40, 2))
    Path("done.csv").write_text(f"x,kind,loss\n{rows}")
    search = {"history": "done.csv", "sampler": "tpe", "reproducible": True}
    own = tune(trials=6, search=search).trials.query("source == ''")
    assert (own.x - 0.3).abs().median() < 0.1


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
def test_a_bad_source_is_refused_before_any_trial(optuna_file, source, text, message):
    shutil.copy(optuna_file[0], "old.db")
    Path("t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        with_history(source)
    assert not Path("run").exists()


def test_an_imported_study_goes_on_with_every_trial_in_play(optuna_file, hpsearch_cli):
    path, old = optuna_file
    before = contents(path.parent)
    assert "--study" in hpsearch_cli("import", path).stderr
    study = YAML(typ="safe").load(hpsearch_cli("import", path, "--study", "net").stdout)
    assert study["space"]["second"]["when"] == {"layers": 2}
    assert study["space"]["momentum"]["when"] == {"solver": "sgd"}
    study["search"] |= {"trials": 2}
    found = run_study(study, "run", function=lambda **given: 99)
    assert (found.best.value, found.warnings) == (old.best_value, [])
    assert found.best.params == pytest.approx(old.best_params)
    assert (len(found.trials), found.trials.rate[12]) == (14, 0.5)
    assert contents(path.parent) == before

    old.trials_dataframe().to_csv("frame.csv")
    study["search"]["history"] = ["frame.csv"]
    assert len(run_study(study, "run", function=lambda **given: 99).trials) == 14


def ours():
    return optuna.load_study(study_name="study", storage="sqlite:///run/study.db")


def test_enqueued_trials_run_even_past_the_budget():
    tune()
    study = ours()
    for settings in ({"x": 0.3, "kind": "a"}, {"x": 7}, {"kind": "b"}):
        study.enqueue_trial(settings, user_attrs={"by": "me"})
    found = tune()
    assert found.trials.state[3:].tolist() == ["COMPLETE", "FAIL", "COMPLETE"]
    assert (found.best.number, found.trials.kind[5]) == (3, "b")
    assert "x: 7 is outside the space" in found.warnings[0]
    best = ours().best_trial
    assert (best.params, best.user_attrs) == ({"x": 0.3, "kind": "a"}, {"by": "me"})
    assert len(tune(trials=6).trials) == 7


def test_a_trial_that_is_enqueued_during_a_run_takes_no_other_s_number(monkeypatch):
    monkeypatch.setattr("hpsearch.search.storage.writer._MAX_BACKLOG", 0)

    def enqueuing(x, kind):
        with Path("calls").open("a") as file:
            print(x, file=file)
        if len(Path("calls").read_text().split()) == 2:
            ours().enqueue_trial({"x": 0.3, "kind": "a"})
        return bowl(x, kind)

    found = run_study(
        {"space": SPACE, "metric": "loss", "direction": "minimize", "search": {"trials": 8}},
        "run",
        function=enqueuing,
        same_code=True,
    )
    calls = list(map(float, Path("calls").read_text().split()))
    assert (found.best.value, found.trials.x.tolist()) == (0, calls)
    assert [(each.number, each.params["x"]) for each in ours().trials] == list(enumerate(calls))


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
