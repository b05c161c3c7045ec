"""Several model families in one study, from the study file to the saved model."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import optuna
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.tree import DecisionTreeRegressor

from hpsearch import load_model, refit_model, run_study
from hpsearch.model.onnx.file import onnx_bytes
from hpsearch.results.advice.advise import advise
from hpsearch.results.evaluation.evaluate import Evaluation
from hpsearch.results.summary import Diagnostics
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.job import Job, reports
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError

TREE, RIDGE = "sklearn.tree.DecisionTreeRegressor", "sklearn.linear_model.Ridge"


def table(rows, seed):
    """A line for the network, and narrow stripes that suit a tree."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    frame["stripe"] = rng.integers(60, size=rows) + 0.5
    frame["y"] = frame.a + frame.b + 2 * (frame.stripe // 6 % 2) + rng.normal(0, 0.1, rows)
    frame.loc[::17, "a"] = np.nan
    return frame


TABLE, NEW = table(400, 0), table(300, 1)
STUDY = {
    "data": {"target": "y"},
    "validation": {"folds": 2},
    "estimator": ["network", TREE],
    "model": {"network": {"max_iter": 8, "hidden_layer_sizes": [8], "n_bins": 0}},
    "space": {
        "network": {"learning_rate": {"low": 0.02, "high": 0.05}},
        TREE: {"min_samples_leaf": {"low": 2, "high": 6}},
    },
    "search": {"trials": 4},
}


@pytest.fixture(scope="module")
def quick():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        patch.setattr("hpsearch.results.folder.task_files.TaskFiles.put", lambda *_: None)
        patch.setattr("hpsearch.final.plan.MOST_REFITS", 3)
        patch.setattr("hpsearch.results.evaluation.bootstrap._RESAMPLES", 100)
        patch.setattr("hpsearch.results.evaluation.bootstrap._RESAMPLES_OF_A_SLOW_METRIC", 40)
        yield


@pytest.fixture(scope="module")
def run(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    TABLE.to_csv(folder / "table.csv", index=False)
    study = STUDY | {"data": {"path": str(folder / "table.csv"), "target": "y"}}
    return run_study(study, folder / "run", verbose=False)


def summary_of(result):
    return json.loads((Path(result.folder) / "summary.json").read_text())


def is_tree(member):
    return isinstance(member, DecisionTreeRegressor)


def test_one_blend_holds_both_families_each_with_its_own_encoding(run):
    model, shares = load_model(run.folder), summary_of(run)["model"]["families"]
    assert 0.1 < shares[TREE] < 0.9 and sum(shares.values()) == pytest.approx(1)
    assert sum(w for each, w, _ in model.members_ if is_tree(each)) == pytest.approx(shares[TREE])
    typed, sums = NEW.drop(columns="y"), {"network": 0, TREE: 0}
    for member, weight, place in model.members_:
        encoded = model.encoders_[place].transform(typed)
        assert np.isnan(encoded).any() == is_tree(member)
        sums[TREE if is_tree(member) else "network"] += weight * member.predict(encoded)
    by_hand = sum(sums.values())
    assert model.predict(NEW) == pytest.approx(by_hand, abs=1e-4)
    alone = [root_mean_squared_error(NEW.y, sums[name] / shares[name]) for name in sums]
    assert root_mean_squared_error(NEW.y, by_hand) < min(alone)


def test_the_files_name_each_trials_family(run):
    trials, summary = pd.read_csv(Path(run.folder) / "trials.csv"), summary_of(run)
    assert set(trials.family) == {"network", TREE}
    assert trials["network.learning_rate"].notna().eq(trials.family == "network").all()
    best = summary["best"]
    assert best["family"] == trials.family[best["number"]]
    assert best["params"].keys() == STUDY["space"][best["family"]].keys()
    first, second = summary["families"]
    for each in first, second:
        assert each["value"] == pytest.approx(trials.value[trials.family == each["name"]].min())
    gap = second["score"]["value"] - first["score"]["value"]
    assert second["behind"]["value"] == pytest.approx(gap)
    assert "On the same test rows" in (Path(run.folder) / "report.html").read_text()
    stored = optuna.load_study(study_name="study", storage=f"sqlite:///{run.folder}/study.db")
    assert [trial.params["family"] for trial in stored.trials] == trials.family.tolist()


def test_a_family_is_scored_as_it_would_be_alone(study_on):
    space = {"network": {}, RIDGE: {}}
    both = study_on(TABLE, estimator=["network", RIDGE], space=space)
    alone = study_on(TABLE, estimator=RIDGE, space={})
    *_, joined = reports(both.evaluator, Job(0, {"family": RIDGE, f"{RIDGE}.alpha": 30}, 0))
    assert joined == list(reports(alone.evaluator, Job(0, {"alpha": 30}, 0)))[-1]
    for ours, theirs in zip(*(part.folds for part in both.each_family), strict=True):
        assert np.array_equal(ours.held, theirs.held)


def test_it_resumes_from_its_own_study_file_and_refuses_another_model(run, tmp_path):
    shutil.copytree(run.folder, folder := tmp_path / "run")
    study = StudySource(folder / "study.yaml").written
    assert study["space"].keys() == {"network", TREE}
    study["search"]["trials"], study["estimator"] = 6, [TREE, "network"]
    again = run_study(study, folder, verbose=False)
    assert again.trials.value[:4].tolist() == run.trials.value.tolist() and len(again.trials) == 6
    study["model"]["network"]["max_iter"] = 9
    with pytest.raises(InputError, match=r"model\.network\.max_iter was 8 and is now 9"):
        run_study(study, folder, verbose=False)


def test_a_refit_keeps_each_familys_share(run, tmp_path):
    again = refit_model(run.folder, NEW, tmp_path / "again", verbose=False)
    before, after = summary_of(run), summary_of(again)
    assert after["model"]["families"] == pytest.approx(before["model"]["families"])
    assert (again.best.family, again.best.params) == (run.best.family, run.best.params)


def test_a_timed_study_of_two_classes_refits_its_winner(quick, tmp_path):
    line = TABLE.assign(y=TABLE.b * 2 + 1 + np.sin(TABLE.stripe) / 9)
    study = STUDY | {"estimator": [TREE, RIDGE], "model": {}, "final": "best", "time_limit": 600}
    study |= {"space": {TREE: {}, RIDGE: {"alpha": [1e-3, 1e4]}}, "search": {}}
    result = run_study(study | {"data": {"target": "y", "test": 0}}, tmp_path, data=line)
    assert (result.best.family, result.best.params) == (RIDGE, {"alpha": 1e-3})
    assert [type(each[0]) for each in result.model.members_] == [Ridge]
    summary = summary_of(result)
    assert len(result.trials) == 3 and summary["model"]["families"] == {TREE: 0, RIDGE: 1}
    assert summary["families"][1]["behind"]["low"] > 0


def test_networks_and_boosted_trees_export_as_one_graph_and_distil(quick, tmp_path, monkeypatch):
    frame, trees = TABLE.assign(y=TABLE.y > 1, stripe=TABLE.stripe // 12), "hist_gradient_boosting"
    frame["town"] = frame.pop("stripe").map(dict(enumerate("vwxyz")))
    study = STUDY | {"estimator": [trees, "network"], "space": {}, "search": {}}
    study["model"] = {"network": STUDY["model"]["network"] | {"learning_rate": 0.03}}
    study["model"][trees] = {"max_iter": 12, "learning_rate": 0.3}
    result = run_study(study, tmp_path, data=frame)
    assert min(summary_of(result)["model"]["families"].values()) > 0
    feed = {name: frame[[name]].to_numpy(np.float32) for name in "ab"}
    feed["town"] = frame[["town"]].to_numpy(object)
    found = onnxruntime.InferenceSession(onnx_bytes(result.model)[0]).run(None, feed)[-1]
    assert found == pytest.approx(result.model.predict_proba(frame), abs=1e-4)
    monkeypatch.setattr("hpsearch.objectives.supervised.distillation.rows_to_distil", lambda _: 1)
    compact = run_study(study | {"final": "compact"}, tmp_path, data=frame)
    assert len(compact.model.members_) == 1
    assert summary_of(compact)["model"]["families"] == summary_of(result)["model"]["families"]
    assert np.mean(compact.model.predict(frame) == result.model.predict(frame)) > 0.7


def test_advice_changes_only_the_winners_family(study_on):
    space = {"network": {}, RIDGE: {"alpha": {"low": 1.0, "high": 100.0, "scale": "log"}}}
    written = {"estimator": ["network", RIDGE], "space": space}
    study = study_on(TABLE, **written)
    trials = [
        Trial(n, {"family": RIDGE, f"{RIDGE}.alpha": alpha}, State.COMPLETE, 1 + np.log(alpha))
        for n, alpha in enumerate(np.geomspace(1, 100, 20).tolist())
    ]
    trials.append(Trial(20, {"family": "network"}, State.COMPLETE, 1.01))
    spec = StudySource(written | {"data": {"dataset": "iris"}}).spec
    advice = advise(study, spec, trials, trials[0], Evaluation(Diagnostics()))
    assert advice.findings[0].evidence.startswith(f"{RIDGE}: The best values of alpha")
    following = StudySource(YAML(typ="safe").load(advice.next_study)).spec
    assert following.of_family(RIDGE).space["alpha"].low < 1
    assert following.of_family("network").space == {}
    assert following.search.start == [trials[0].params]


def test_check_probes_each_family(hpsearch_cli, write_study, monkeypatch):
    monkeypatch.setattr("hpsearch.run.preflight.timing._SAMPLES", 1)
    monkeypatch.setattr("hpsearch.run.preflight.probes._RATES", [0.03])
    TABLE.to_csv("table.csv", index=False)
    done = hpsearch_cli(
        "check", write_study(STUDY | {"data": {"path": "table.csv", "target": "y"}})
    )
    assert done.returncode == 0, done.stderr
    assert "the untuned network" in done.stdout and f"the untuned {TREE}" in done.stdout
    assert "4 trials on" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": ["network", "Network"]}, "estimator: a family is listed twice"),
        ({"estimator": []}, "estimator: write a model family"),
        ({"model": {"max_iter": 5}}, "model.max_iter: with several families this is keyed by"),
        ({"model": {"network": 5}}, "model.network: write keys and values"),
        ({"model": {"network": {"dropot": 0}}}, "model.network.dropot: there is no such param"),
        ({"model": {"network": {"learning_rate": 1}}}, "space.network.learning_rate: this is fix"),
        ({"space": {"network": {}}}, f"space.{TREE}: only a model family has a default space"),
        ({"space": {TREE: {"max_depth": {"low": 3, "high": 1}}}}, f"space.{TREE}.max_depth: low"),
        (
            {"model": {TREE: {"monotonic_cst": {"b": 1}}}},
            f"model.{TREE}.monotonic_cst: the model would not keep to this, as network does not",
        ),
        ({"require": ["max_iter > 1"]}, "require: with several families this is keyed by"),
        ({"require": {"network": "dropot > 1"}}, "require.network"),
        ({"search": {"start": {"learning_rate": 0.03}}}, "search.start.0: say whose settings"),
        (
            {"search": {"start": [{"family": "network"}, {"family": TREE, "min_samples_leaf": 9}]}},
            "search.start.1.min_samples_leaf: 9 is outside",
        ),
        (
            {"estimator": [TREE, "sklearn.svm.SVC"], "space": {}, "model": {}},
            "estimator: .* is for regression, and sklearn.svm.SVC is for classification",
        ),
    ],
)
def test_a_mistake_is_told_by_its_key(change, message, tmp_path, quick):
    with pytest.raises(InputError, match=message):
        run_study(STUDY | change, tmp_path, data=TABLE)


def test_a_blend_of_families_keeps_to_the_constraint_that_they_share(tmp_path, quick):
    frame = TABLE.dropna().assign(y=lambda t: np.where(t.y + np.sin(4 * t.b) > 1, "ill", "well"))
    tree, boosted = "sklearn.tree.DecisionTreeClassifier", "lightgbm"

    def run(sign):
        model = {
            tree: {"monotonic_cst": {"b": sign}, "max_depth": 3},
            boosted: {"mc": {"b": 1}, "n_estimators": 9},
        }
        study = {"data": {"target": "y", "positive": "ill"}, "estimator": [boosted, tree]}
        return run_study(STUDY | study | {"model": model, "space": {}}, tmp_path, data=frame)

    with pytest.raises(InputError, match="the class that sorts last"):
        run(1)
    rows = frame.iloc[[0] * 30].assign(b=np.linspace(-2, 2, 30))
    steps = np.diff(run(-1).model.predict_proba(rows)[:, 0])
    assert steps.min() >= 0 and steps.max() > 0


@pytest.mark.parametrize("name", ["network", TREE])
def test_the_one_family_that_is_left_may_keep_its_key(name):
    plain = {"model": {"a": 1}, "space": {"b": [1, 2]}, "require": ["b > 1"]}
    study = {"data": {"dataset": "iris"}, "estimator": [name]}
    keyed = {key: {name: each} for key, each in plain.items()}
    assert StudySource(study | keyed).spec == StudySource(study | plain).spec


def test_a_study_reads_back_as_it_was_written():
    space = {"solver": ["adam", "sgd"], "momentum": {"values": [0.5], "when": {"solver": "sgd"}}}
    study = STUDY | {"data": {"dataset": "iris"}, "space": {"network": space, TREE: {}}}
    study |= {"require": {"network": ["momentum < 1"]}}
    spec = StudySource(study, [f"model.{TREE}.max_depth=3"]).spec
    written = spec.as_mapping()
    assert (written["space"], written["require"]) == (study["space"], study["require"])
    assert written["model"] == study["model"] | {TREE: {"max_depth": 3}}
    assert StudySource(written).spec.as_mapping() == written
    assert StudySource({"data": study["data"], "estimator": ["network"]}).spec.estimator is None
