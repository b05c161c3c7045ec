import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.model.onnx import blend, columns
from hpsearch.model.onnx import file as onnx_file
from hpsearch.model.onnx.file import onnx_bytes

pytestmark = [
    pytest.mark.usefixtures("in_tmp", "inline", "small_plan"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

FORMATS = Path(__file__).parents[2] / "formats"
LEVELS = ["HS-grad", "McDonald", "a", "A", "No", "x (1.5+)", "São Paulo", "two words", "7", "2.5"]
ODD = ["hs-GRAD", " mcdonald\t", "two   words", "7.0", "07", "2.50", "SÃO PAULO", "NO", "n/a", "-"]
QUICK = {
    "model": {"hidden_layer_sizes": [6], "max_iter": 3},
    "space": {},
    "validation": {"folds": 2},
}


def column(kind, rows, rng, is_later=False):
    unseen = ["new", "aa", *ODD] * is_later
    values = {
        "number": lambda: rng.normal(5, 3 + 9 * is_later, rows).astype(np.float32),
        "count": lambda: rng.poisson(2, rows).astype(np.float32),
        "coded gaps": lambda: rng.choice([-999, 1, 2.5, 4], rows).astype(np.float32),
        "boolean": lambda: rng.choice(np.array([True, False], object), rows),
        "level": lambda: rng.choice(np.array(LEVELS + unseen, object), rows),
        "many levels": lambda: np.array(
            [
                f"Shop_{i}"
                for i in rng.integers(60 + 9 * is_later, size=rows) ** 2 % 251
                + rng.integers(3, size=rows) * 251
            ],
            object,
        ),
        "day": lambda: pd.to_datetime(rng.integers(-9000, 20000, rows), unit="D"),
        "time": lambda: pd.to_datetime(rng.integers(10**9, 2 * 10**9, rows), unit="s"),
    }[kind]()
    return pd.Series(values).mask(rng.random(rows) < (0.1 if is_later else rng.choice([0, 0.1])))


def feed_for(session, frame):
    """As a user would make it, from the graph's inputs alone."""
    feed = {}
    for each in session.get_inputs():
        values = frame[each.name]
        if each.type == "tensor(string)":
            values = values.astype(object).where(values.notna(), "").map(str).to_numpy(object)
        elif each.type == "tensor(double)" and values.dtype.kind in "if":
            values = values.to_numpy(float)
        elif each.type == "tensor(double)":
            values = ((pd.to_datetime(values) - pd.Timestamp(0)) / pd.Timedelta("1s")).to_numpy()
        else:
            values = values.astype(float).to_numpy(np.float32)
        feed[each.name] = values[:, None]
    return feed


def outputs_of(content, frame):
    session = onnxruntime.InferenceSession(content)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed_for(session, frame)), strict=True))


def assert_agrees(model, frame):
    content = onnx_bytes(model)[0]
    onnx.checker.check_model(content, full_check=True)
    found, wanted = outputs_of(content, frame), model.predict(frame)
    if "prediction" in found:
        numbers = [i for i, classes in enumerate(model.target.classes) if classes is None]
        wanted = wanted.reshape(len(frame), -1)[:, numbers].astype(float)
        assert (np.abs(found["prediction"] - wanted) <= 1e-4 * np.ptp(wanted, axis=0) + 1e-12).all()
    if "label" in found:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(frame), atol=1e-4)
        assert found["label"].tolist() == wanted.tolist()
    if "label_z" in found:
        np.testing.assert_allclose(
            found["probabilities_z"], model.predict_proba(frame)[0], atol=1e-4
        )


@pytest.mark.parametrize("seed", range(14))
def test_random_tables_and_networks_agree_with_python(seed):
    rng, rows = np.random.default_rng(seed), 3300 if seed == 6 else 250
    every = ["number", "count", "coded gaps", "boolean", "level", "many levels", "day", "time"]
    kinds = every if seed < 7 else rng.choice(every, rng.integers(1, 4))
    train, later = (
        pd.DataFrame(
            {f"{kind} {i}": column(kind, n, rng, is_later) for i, kind in enumerate(kinds)}
        )
        for n, is_later in ((rows, False), (200, True))
    )
    signal = rng.normal(size=rows) + 3 * (train.iloc[:, 0].astype(str) > "5")
    targets, keys = [
        ({"y": signal > 1}, {"decision": {"threshold": 0.3}, "positive": False}),
        ({"y": np.digitize(signal, [0, 2])}, {"loss": "binary_cross_entropy"}),
        ({"y": 1e6 + signal}, {}),
        ({"y": np.exp(signal)}, {"metric": "mape"}),
        ({"y": signal, "z": np.where(signal > 1, "up", "down")}, {}),
        ({"y": signal, "z": -signal}, {}),
        ({"y": np.where(signal > 1, "é", "b")}, {"metric": "f1"}),
    ][seed % 7]
    model = {
        "hidden_layer_sizes": [[], [6], [6, 4]][seed % 3],
        "activation": rng.choice(list(blend._ACTIVATIONS)),
        "periodic": rng.choice([0, 2]),
        "max_iter": 3,
    }
    data = {"target": list(targets), "missing": [-999], "positive": keys.pop("positive", None)}
    study = QUICK | {
        "data": data,
        "model": model | ({"loss": keys.pop("loss")} if "loss" in keys else {}),
        "preprocess": {"numeric": ["piecewise", "standard"][seed % 2]},
        "validation": {"holdout": 0.02} if rows > 250 else {"folds": 2},
        "final": ["ensemble", "best"][seed % 4 // 3],
    }
    fitted = run_study(study | keys, data=train.assign(**targets)).model
    assert seed >= 7 or fitted.encoder.schema.many_levels or rows > 250
    assert seed != 6 or any(len(steps) for steps, _ in fitted.encoders_[0].steps_)
    assert_agrees(fitted, later)


@pytest.mark.parametrize("name", ["1", "1-blend", "1-regression", "2-embeddings"])
def test_stored_models_export(name, in_tmp):
    shutil.copytree(FORMATS / name, in_tmp, dirs_exist_ok=True)
    model = load_model("run")
    assert_agrees(model, model.encoder.schema.apply(pd.read_csv("rows.csv.gz")))


def test_the_command_writes_images_with_their_metadata(hpsearch_cli):
    model = run_study(QUICK | {"data": {"dataset": "digits"}}, "run").model
    assert hpsearch_cli("export", "run", "-o", "digits.onnx").returncode == 0
    session = onnxruntime.InferenceSession("digits.onnx")
    images = np.random.default_rng(0).integers(17, size=(5, 8, 8)).astype(np.float32)
    found = session.run(["probabilities"], {"images": images})[0]
    np.testing.assert_allclose(found, model.predict_proba(images), atol=1e-4)
    facts = session.get_modelmeta().custom_metadata_map
    assert json.loads(facts["classes"]) == list(range(10)) and facts["version"]
    assert json.loads(facts["columns"]) == {"images": [8, 8]}


@pytest.mark.parametrize("numeric", ["piecewise", "standard"])
def test_numbers_that_a_float_would_blur_are_taken_as_doubles(numeric, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "seconds": 1_700_000_000 + rng.integers(600, size=300),
            "plain": rng.choice([-99.9, 0.1, 2.3, 7.7], 300),
            "latitude": 40.7 + rng.random(300) / 1000,
        }
    )
    study = QUICK | {
        "data": {"target": "y", "missing": [-99.9]},
        "preprocess": {"numeric": numeric},
    }
    model = run_study(study, data=frame.assign(y=frame.seconds % 1000 > 300)).model
    inputs = onnxruntime.InferenceSession(onnx_bytes(model)[0]).get_inputs()
    assert [each.type[7:-1] for each in inputs] == ["double", "float", "double"]
    assert_agrees(model, frame)

    monkeypatch.setattr(columns, "input_type", lambda *column: np.float32)
    monkeypatch.setattr(onnx_file, "input_type", lambda *column: np.float32)
    with pytest.raises(RuntimeError, match="nothing was written"):
        onnx_bytes(model)


def test_a_column_may_have_an_outputs_name():
    frame = pd.DataFrame({"label": ["p", "q", "r"] * 20, "y": [0, 1] * 30})
    content, notes = onnx_bytes(run_study(QUICK | {"data": {"target": "y"}}, data=frame).model)
    assert (
        list(outputs_of(content, frame)) == ["label_", "probabilities"] and "'label_'" in notes[0]
    )


def test_nothing_is_written_if_the_graph_is_wrong(hpsearch_cli, monkeypatch, in_tmp):
    run_study(QUICK | {"data": {"dataset": "iris"}}, "run")
    monkeypatch.setitem(blend._ACTIVATIONS, "relu", lambda z: z.then("Relu") * 1.01)
    done = hpsearch_cli("export", "run")
    assert done.returncode == 1 and "nothing was written" in done.stderr
    assert not list(in_tmp.glob("*.onnx"))


@pytest.mark.parametrize(
    ("name", "words"), [("2-text", "the text column(s) '"), ("2-estimator", "`final: compact`")]
)
def test_what_has_no_graph_is_refused_with_the_way_round(name, words, hpsearch_cli):
    done = hpsearch_cli("export", FORMATS / name / "run")
    assert done.returncode == 2 and words in done.stderr and "serve-model" in done.stderr


@pytest.mark.parametrize(("command", "extra"), [("export", "onnx"), ("serve-model", "service")])
def test_a_missing_extra_is_told_with_its_line(command, extra, hpsearch_cli, monkeypatch):
    monkeypatch.setattr("hpsearch.utils.extras.find_spec", lambda name: None)
    assert f'pip install ".[{extra}]"' in hpsearch_cli(command, "run").stderr
