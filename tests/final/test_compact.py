import json

import numpy as np
import pandas as pd
import pytest

from hpsearch import NetworkClassifier, NetworkRegressor, load_model, run_study
from hpsearch.model.outputs import Outputs
from hpsearch.nn.student import Student
from hpsearch.objectives.supervised import distillation as teaching
from hpsearch.objectives.supervised.distillation import RowMixer

pytestmark = pytest.mark.usefixtures("in_tmp", "small_plan")

STUDY = {
    "data": {"target": "y"},
    "validation": {"folds": 2},
    "model": {"hidden_layer_sizes": [16, 16], "max_iter": 20, "learning_rate": 0.01},
    "space": {"l2": [1e-5, 1e-3]},
    "final": "compact",
}


@pytest.fixture(autouse=True)
def short_lessons(monkeypatch):
    monkeypatch.setattr(teaching, "rows_to_distil", lambda rows: 30_000)


def table(task):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=400), "b": rng.choice(["p", "q", None], 400)})
    signal = frame.a + (frame.b == "p") + 0.3 * rng.normal(size=400)
    targets = {
        "classes": {"y": np.digitize(signal, [0, 1]).astype(str)},
        "number": {"y": 1000 + 50 * signal},
        "skewed": {"y": np.exp(signal)},
        "mixed": {"y": signal, "z": np.where(signal > 0, "up", "down")},
    }
    return frame.assign(**targets[task])


@pytest.mark.parametrize(
    ("task", "keys"),
    [
        ("classes", {}),
        ("number", {}),
        ("skewed", {"metric": "rmsle"}),
        ("mixed", {"data": {"target": ["y", "z"]}}),
        (
            "classes",
            {"estimator": "lightgbm.LGBMClassifier", "model": {"n_estimators": 20}, "space": {}},
        ),
    ],
)
def test_one_network_comes_close_to_its_teacher(task, keys, inline):
    result = run_study(STUDY | keys, "run", data=table(task))
    summary = json.loads((result.folder / "summary.json").read_text())
    assert (summary["model"]["kind"], summary["model"]["trust"]) == ("compact", [])
    assert len(load_model("run").members_) == 1 and summary["model"]["size"] < 1e6
    assert abs(result.test.blend.gain.value) < 0.1 * result.test.constant.gain.value


@pytest.mark.slow
def test_changing_final_reuses_the_blend_and_runs_no_trial(monkeypatch, hpsearch_cli):
    from hpsearch.search.backends.inline import InlineBackend

    jobs = []

    class Counting(InlineBackend):
        def start(self, job):
            jobs.append(job)
            super().start(job)

    monkeypatch.setattr("hpsearch.run.api.start_backend", lambda spec: Counting())
    study = STUDY | {"space": {"l2": {"low": 1e-5, "high": 1e-2}}, "time_limit": 600}
    blend = run_study(
        study | {"final": "ensemble", "search": {"trials": 3}}, "run", data=table("number")
    )
    jobs.clear()
    compact = run_study(study, "run", data=table("number"))
    assert jobs and all(job.instead for job in jobs) and len(compact.trials) == 3
    assert compact.test.blend.value == pytest.approx(blend.test.value, rel=0.01)
    assert "distilled from the blend" in " ".join(hpsearch_cli("show", "run").stdout.split())


def test_it_keeps_to_a_limit_on_weights_and_refuses_others(inline):
    study = STUDY | {"constraints": {"weights": {"max": 600}}}
    ((network, _, _),) = run_study(study, "run", data=table("classes")).model.members_
    assert sum(each.size for each in [*network.coefs_, *network.intercepts_]) <= 600
    with pytest.raises(ValueError, match=r"final: .* the constraint on accuracy"):
        run_study(STUDY | {"constraints": {"accuracy": {"min": 0.5}}}, data=table("classes"))


@pytest.mark.parametrize("kind", [NetworkClassifier, NetworkRegressor])
def test_a_wider_student_starts_as_the_same_function_and_learns_soft_targets(kind):
    X = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    network = kind(hidden_layer_sizes=[4, 4], periodic=2, max_iter=3, random_state=0).fit(
        X, X[:, 0] > 0
    )
    predict = "predict_proba" if kind is NetworkClassifier else "predict"
    student = Student.taking_after(network, [9, 6], learning_rate=0.01, random_state=0)
    same = getattr(student.graduated(), predict)(X)
    np.testing.assert_allclose(same, getattr(network, predict)(X), atol=1e-5)
    wanted = np.tile([0.3, 0.7] if kind is NetworkClassifier else [0.3], (500, 1))
    for _ in range(40):
        student.partial_fit(X, wanted)
    assert np.abs(getattr(student.graduated(), predict)(X) - wanted.squeeze()).mean() < 0.01


def test_a_student_that_agrees_with_its_teacher_is_not_pulled_away():
    X = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    network = NetworkRegressor(hidden_layer_sizes=[4], max_iter=3, random_state=0).fit(X, X[:, 0])
    student = Student.taking_after(network, [4], solver="sgd", learning_rate=0.01, random_state=0)
    for _ in range(10):
        student.partial_fit(X, network.predict(X)[:, None])
    np.testing.assert_allclose(student.coefs_[0], network.coefs_[0], atol=1e-5)


def test_a_few_members_give_the_whole_blend_on_average():
    class Constant(float):
        def predict(self, X):
            return np.full(len(X), float(self))

    class Encoder:
        def encode(self, rows):
            return np.zeros((len(rows), 1))

    rng = np.random.default_rng(0)
    weights, encoder = rng.dirichlet(np.ones(30)), Encoder()
    members = [(Constant(i), weight, encoder) for i, weight in enumerate(weights)]
    teacher, row = teaching.Teacher(members, Outputs("regression", [1])), pd.DataFrame({"a": [0]})
    draws = [teacher.outputs(row, rng).item() for _ in range(500)]
    assert np.ptp(draws) > 0 and np.mean(draws) == pytest.approx(weights @ np.arange(30), abs=0.15)


def test_mixed_rows_keep_their_types_and_make_no_new_level_or_code():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "size": rng.normal(size=300).astype(np.float32),
            "code": rng.integers(3, size=300).astype(np.float32),
            "level": pd.Categorical(rng.choice(["p", "q", None], 300)),
            "day": pd.to_datetime(rng.integers(1000, size=300), unit="D"),
        }
    )
    mixed = RowMixer(rows, rows[["size"]].to_numpy(), are_images=False).draw(2000, rng)
    assert (mixed.dtypes == rows.dtypes).all() and set(mixed.code) == {0, 1, 2}
    assert mixed.day.isin(rows.day).all() and 0.2 < mixed["size"].isin(rows["size"]).mean() < 0.8
