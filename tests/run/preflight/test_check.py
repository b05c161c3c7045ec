import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

SMALL = {"model": {"hidden_layer_sizes": [16], "max_iter": 20, "solver": "sgd"}}


@pytest.fixture
def check(hpsearch_cli, write_study):
    def run(study):
        done = hpsearch_cli("check", write_study(study), "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.slow
def test_a_sound_study_passes_and_nothing_is_started(check, hpsearch_cli):
    found = check(SMALL | {"data": {"dataset": "wine"}})
    assert [probe["beats_chance"] for probe in found["probes"]] == [True, True]
    assert found["probes"][0]["model"] == "no hidden layer"
    assert found["learning_rate"]["fits"]
    assert (found["data"]["rows"], found["estimate"]["trials"]) == (178, 60)
    assert "beats chance" in hpsearch_cli("check", "study.yaml").stdout
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_largest_rate_is_the_stability_limit_of_a_quadratic_cost(check):
    """One standardised input has curvature 1, so descent is stable below η = 2."""
    x = np.random.default_rng(0).normal(size=400)
    pd.DataFrame({"x": x, "y": 3 * x}).to_csv("line.csv", index=False)
    model = {"hidden_layer_sizes": [], "solver": "sgd", "momentum": 0, "batch_size": 400}
    study = {"data": {"path": "line.csv", "target": "y"}, "preprocess": {"numeric": "standard"}}
    rates = check(study | {"model": model, "space": {"learning_rate": [5, 50]}})["learning_rate"]
    assert 0.3 <= rates["largest"] < 2
    assert not rates["fits"]
    assert "too high" in rates["verdict"]


@pytest.mark.slow
def test_random_labels_do_not_beat_chance(check):
    rows = np.random.default_rng(0).normal(size=(2000, 4))
    pd.DataFrame(rows).add_prefix("x").to_csv("noise.csv", index=False)
    found = check(SMALL | {"data": {"path": "noise.csv", "target": -1}})
    assert not any(probe["beats_chance"] for probe in found["probes"])


@pytest.mark.slow
def test_an_estimator_and_a_command_are_timed(check, hpsearch_cli):
    space = {"space": {"C": [1, 2, 3]}}
    found = check(space | {"data": {"dataset": "iris"}, "estimator": "sklearn.svm.SVC"})
    assert (found["estimate"]["trials"], found["probes"][0]["beats_chance"]) == (3, True)
    program = space | {"metric": "x", "direction": "minimize"}
    found = check(program | {"command": ["echo", 'hpsearch: {{"x": {C}}}']})
    assert found["estimate"]["trial_seconds"] > 0
    failed = hpsearch_cli("check", "study.yaml", "--set", 'command=[absent-program, "{C}"]')
    assert (failed.returncode, "cannot start absent-program" in failed.stderr) == (2, True)


@pytest.mark.slow
def test_trials_are_timed_on_one_thread_as_workers_run_them(check, monkeypatch):
    fit, threads = LogisticRegression.fit, {}

    def watched(self, *rows):
        threads[self.C] = max(pool["num_threads"] for pool in threadpool_info())
        return fit(self, *rows)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    study = {"data": {"dataset": "wine"}, "estimator": "sklearn.linear_model.LogisticRegression"}
    with threadpool_limits(2):
        check(study | {"space": {"C": [2, 3]}})
    assert (threads[2], threads[3]) == (1, 1)


def test_the_plan_of_a_compact_model_lists_its_students(hpsearch_cli, write_study):
    study = {
        "data": {"dataset": "iris"},
        "estimator": "sklearn.naive_bayes.GaussianNB",
        "space": {"var_smoothing": [1e-9, 1e-8]},
        "final": "compact",
    }
    assert "students for the compact model" in hpsearch_cli("check", write_study(study)).stdout
