import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import confusion_matrix, f1_score

from hpsearch import run_study
from hpsearch.final.make import fallback_model
from hpsearch.final.pilot import linear_run
from hpsearch.objectives.prepare import prepare
from hpsearch.results.evaluation.comparing import compare_runs
from hpsearch.spec.source import StudySource

COSTS = {"false_positive": 1, "false_negative": 15}
DATA = {"path": "train.csv", "target": "y", "test": "test.csv"}
STUDY = {"data": DATA, "space": {}, "validation": {"folds": 2}, "final": "best"}
LINEAR = STUDY | {"estimator": "sklearn.linear_model.LogisticRegression"}


@pytest.fixture
def test_rows(in_tmp, inline):
    """6% are fraud, which sorts first."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=2000), "w": rng.integers(1, 4, 2000)})
    frame["y"] = np.where(rng.random(2000) < expit(-3.9 + 1.8 * frame.a), "fraud", "ok")
    frame[:1000].to_csv("train.csv", index=False)
    frame[1000:].to_csv("test.csv", index=False)
    return frame[1000:]


def decision_in(run):
    return json.loads(Path(run, "summary.json").read_text())["decision"]


def test_costs_clearly_beat_always_and_never(test_rows, write_study, hpsearch_cli):
    model = {"hidden_layer_sizes": [4], "max_iter": 10, "learning_rate": 0.03}
    done = hpsearch_cli("run", write_study(STUDY | {"model": model, "decision": COSTS}))
    assert done.returncode == 0, done.stderr
    hpsearch_cli("predict", "runs/study", "test.csv", "--proba", "-o", "said.csv")
    said, decision = pd.read_csv("said.csv"), decision_in("runs/study")
    assert (said.y == "fraud").equals(said.y_fraud >= decision["threshold"])
    (tp, fn), (fp, tn) = confusion_matrix(test_rows.y, said.y)
    assert list(decision["confusion"].values()) == [tp, fp, fn, tn]
    costs = {"cost": fp + 15 * fn, "always": fp + tn, "never": 15 * (tp + fn)}
    assert costs.items() <= decision.items()
    assert costs["cost"] < 0.6 * min(costs["always"], costs["never"])
    assert f"always  {costs['always']}" in done.stdout
    report = Path("runs/study/report.html").read_text()
    assert all(each in report for each in ("At each threshold", "Calibration on", f">{fp}</td>"))


def test_f1_is_the_saved_models_for_every_row_of_the_table_and_for_compare(test_rows):
    study = LINEAR | {"metric": "f1", "space": {"C": [0.5, 2.0]}}
    result = run_study(study, "chosen")
    given = run_study(LINEAR | {"metric": "f1", "decision": {"threshold": 0.5}}, "half")
    scores = [
        f1_score(test_rows.y, each.model.predict(test_rows), pos_label="fraud")
        for each in (result, given)
    ]
    assert [result.test.value, given.test.value] == pytest.approx(scores)
    assert scores[0] > scores[1] + 0.05
    # These models are nearly the same, so at thresholds of their own they score alike.
    for other in (result.test.winner, result.test.untuned):
        assert other.value == pytest.approx(scores[0], abs=0.04)
    always = f1_score(test_rows.y == "fraud", np.ones(1000, bool))
    assert result.test.constant.value == pytest.approx(always)
    for _ in ("from the kept outputs", "from the model"):
        compared = compare_runs([Path("chosen"), Path("half")])
        assert [run.value for run in compared.runs] == pytest.approx(scores)
        Path("chosen/scored_test.npz").unlink(missing_ok=True)


def test_a_finished_study_takes_a_new_decision_and_a_clone_keeps_it(test_rows):
    study = LINEAR | {"data": DATA | {"test": 0}}
    assert run_study(study, "run").model.threshold is None
    result = run_study(study | {"decision": COSTS}, "run")
    assert len(result.trials) == 1
    assert result.model.threshold == pytest.approx(1 / 16, abs=0.02)
    assert decision_in("run")["cost"] is None
    again = clone(result.model).fit(test_rows, test_rows.y)
    said = again.predict(test_rows)
    assert ((said == "fraud") == (again.predict_proba(test_rows)[:, 0] >= again.threshold)).all()
    assert again.score(test_rows, test_rows.y) == pytest.approx((said == test_rows.y).mean())


def test_a_finished_study_takes_a_new_positive_class(test_rows):
    study = LINEAR | {"metric": "balanced_accuracy"}
    first = run_study(study, "run").model.threshold
    second = run_study(study | {"data": DATA | {"positive": "ok"}}, "run").model.threshold
    assert second == decision_in("run")["threshold"] == pytest.approx(1 - first, abs=0.01)


@pytest.mark.parametrize(("metric", "warns"), [(None, True), ("roc_auc", False)])
def test_accuracy_is_a_poor_guide_to_uneven_costs(test_rows, metric, warns):
    study = STUDY | {"estimator": "sklearn.svm.LinearSVC", "decision": COSTS, "metric": metric}
    prepared = prepare(StudySource(study).spec, Path())
    assert any("both mistakes alike" in each for each in prepared.warnings) == warns


def test_margins_and_weights(test_rows):
    study = STUDY | {"estimator": "sklearn.linear_model.RidgeClassifier", "decision": COSTS}
    model = run_study(study | {"data": DATA | {"weight": "w"}}, "run").model
    matrix = confusion_matrix(test_rows.y, model.predict(test_rows), sample_weight=test_rows.w)
    decision = decision_in("run")
    assert decision["scale"] == "margin"
    assert decision["cost"] == pytest.approx(matrix[1, 0] + 15 * matrix[0, 1])
    assert decision["cost"] < 0.6 * min(decision["always"], decision["never"])


def test_a_fallback_has_a_threshold_with_or_without_outputs(test_rows):
    study = prepare(StudySource(STUDY | {"decision": COSTS}).spec, Path())
    [run] = linear_run(study)
    assert fallback_model(study, [run]).tuned.threshold == pytest.approx(1 / 16, abs=0.03)
    bare = replace(run, result=replace(run.result, outputs=None))
    assert fallback_model(study, [bare]).tuned.threshold == 1 / 16
