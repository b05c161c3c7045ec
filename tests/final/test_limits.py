"""Several metrics and limits, in a study on data."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

from hpsearch import load_model, run_study
from hpsearch.objectives.prepare import prepare
from hpsearch.search.job import Job, reports
from hpsearch.spec.from_python import FromPython
from hpsearch.spec.source import StudySource

pytestmark = pytest.mark.usefixtures("in_tmp", "inline", "small_plan")

WINE = {"data": {"dataset": "wine"}, "validation": {"folds": 2}, "model": {"max_iter": 12}}
SIZES = {"hidden_layer_sizes": [[2], [4], [8], [32]], "learning_rate": [1e-4, 0.03]}


def size_of(network):
    return sum(each.size for each in [*network.coefs_, *network.intercepts_])


def sizes_in(model):
    return {size_of(member) for member, _, _ in model.members_}


@pytest.mark.parametrize("seed", range(6))
def test_weights_are_those_of_the_saved_network_and_are_foreseen(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=80), "b": rng.choice(list("pqrs"), 80)})
    frame["y"] = (
        rng.normal(size=80) if seed % 2 else rng.choice(list("uvw")[: 2 + seed % 4 // 2], 80)
    )
    params = {
        "hidden_layer_sizes": [3, 5][: seed % 3],
        "periodic": int(rng.choice([0, 2])),
        "embedding_size": int(rng.choice([0, 2])),
        "n_bins": int(rng.choice([0, 6, 24])),
    }
    study = {"data": {"target": "y"}, "model": {"max_iter": 2}, "space": {}}
    source = StudySource(study, from_python=FromPython(frame))
    trainer = prepare(source.spec, tmp_path, from_python=source.from_python).evaluator
    *_, result = reports(trainer, Job(0, params, 0, keep=True))
    wanted = {"weights": max(map(size_of, result.models))}
    assert result.details["recorded"] == wanted == trainer.foresee(params)


def test_nothing_past_a_limit_on_weights_is_trained_or_blended():
    study = WINE | {"constraints": {"weights": {"max": 400}}, "search": {"trials": 14}}
    result = run_study(study | {"final": "ensemble"}, "run")
    assert len(result.trials) == 14 and result.trials.weights.max() <= 400
    assert len(result.model.members_) > 1 and max(sizes_in(result.model)) <= 400
    assert "breaks a constraint" in result.verdict.text


@pytest.mark.parametrize("others", [{}, {"time_limit": 60}, {"search": {"sampler": "grid"}}])
def test_a_limit_that_no_setting_keeps_is_told_without_training(others):
    study = WINE | {"constraints": {"weights": {"max": 30}}, "space": SIZES}
    with pytest.raises(
        RuntimeError, match=r"nothing was trained. The nearest has weights 37, where"
    ):
        run_study(study | others, "run")


def test_any_trial_can_become_the_model(write_study, hpsearch_cli, in_tmp):
    search = {"sampler": "grid", "pruner": {"startup": 1, "warmup": 2}}
    path = write_study(WINE | {"metric": ["logloss", "Weights"], "space": SIZES, "search": search})
    assert "--winner TRIAL" in hpsearch_cli("run", path).stdout
    folder = in_tmp / "runs" / "study"
    trials = pd.read_csv(folder / "trials.csv")
    front = json.loads((folder / "summary.json").read_text())["front"]
    assert front[-1]["values"] == [pytest.approx(trials.log_loss[front[-1]["number"]]), 37]
    assert 'id="front"' in (folder / "report.html").read_text()
    for number in (front[-1]["number"], trials.number[trials.state == "PRUNED"].iloc[0]):
        done = hpsearch_cli("run", path, "--winner", number, "--time-limit", "1h")
        assert f"Trial {number} is the winner" in done.stdout, done.stderr
        assert sizes_in(load_model(folder)) == {trials.weights[number]}
    pd.testing.assert_frame_equal(pd.read_csv(folder / "trials.csv"), trials)
    limit = "constraints={weights: {max: 10}}"
    assert "Loosen" in hpsearch_cli("run", path, "--winner", 0, "--set", limit).stderr
    assert "trials 0 to 7" in hpsearch_cli("run", path, "--winner", 8).stderr
    assert f"Trial {front[0]['number']} wins" in hpsearch_cli("run", path).stdout


def test_an_estimator_records_another_score_and_its_latency(tmp_path):
    study = WINE | {
        "estimator": "sklearn.tree.DecisionTreeClassifier",
        "model": {"random_state": 0},
        "space": {"max_depth": [1, 3]},
        "metric": ["log_loss", "latency"],
        "constraints": {"accuracy": {"min": 0.8}},
    }
    result = run_study(study, "run")
    folds = prepare(StudySource(study).spec, tmp_path).evaluator.folds
    for row in result.trials.itertuples():
        tree = DecisionTreeClassifier(max_depth=row.max_depth, random_state=0)
        scores = [accuracy_score(f.y_val, tree.fit(f.X, f.y).predict(f.X_val)) for f in folds]
        assert row.accuracy == pytest.approx(np.mean(scores)) and row.latency > 0
    assert result.best.params == {"max_depth": 3} and result.trials.accuracy.min() < 0.8


def test_a_second_score_of_calls_takes_the_studys_threshold():
    def recall(threshold):
        study = WINE | {"data": {"dataset": "breast_cancer"}, "metric": ["log_loss", "recall"]}
        study |= {"space": {}, "decision": {"threshold": threshold}}
        return run_study(study, str(threshold)).trials.recall[0]

    assert recall(0.001) == 1 > recall(0.99)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": ["weights", "log_loss"]}, "the first metric must be a score"),
        ({"metric": ["log_loss", "rmse"]}, "does not suit classification"),
        ({"constraints": {"size": {"max": 1}}}, "constraints.size: .* also has weights"),
        ({"metric": ["log_loss", "accuracy"], "direction": "minimize"}, "accuracy is to maximize"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(ValueError, match=message):
        run_study(WINE | keys)
