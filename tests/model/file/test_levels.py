"""Which levels a model tells apart, and which it may name."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.model.onnx.file import onnx_bytes

pytestmark = pytest.mark.usefixtures("in_tmp", "inline")

QUICK = {
    "model": {"hidden_layer_sizes": [], "max_iter": 40, "learning_rate": 0.05},
    "space": {},
    "validation": {"folds": 2},
    "final": "best",
}


def in_onnx(model, frame):
    session = onnxruntime.InferenceSession(onnx_bytes(model)[0])
    feed = {name: frame[name].to_numpy(object)[:, None] for name in frame}
    return session.run(None, feed)[0][:, 0]


def unpacked(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def holds(content, word):
    forms = [
        each for form in (word, word.title()) for each in (form.encode(), form.encode("utf-32-le"))
    ]
    return any(each in content for each in forms)


@pytest.fixture
def no_task_files():
    """Here they are written, since they are searched too."""


def test_no_file_of_a_run_names_a_rare_level():
    rng = np.random.default_rng(0)
    names = np.array(["Zyxw" + "".join(rng.choice(list("abcdefgh"), 6)) for _ in range(600)])
    regular = np.arange(600) % 30
    frame = pd.DataFrame(
        {
            "regular": names[regular],
            "customer": names[rng.integers(300, size=600)],
            "city": np.where(np.arange(600) < 8, names[regular % 3], ["Paris", "Lyon"] * 300),
            "note": [f"ask for {names[i]} at the desk" for i in rng.integers(400, size=600)],
            "id": names,
            "y": regular + rng.normal(size=600) * (1 + 9 * (regular < 12)),
        }
    )
    model = run_study(
        QUICK | {"data": {"target": "y"}, "final": "ensemble"}, "run", data=frame
    ).model
    assert model.encoder.schema.text == ["note"] and "id" not in model.feature_names_in_
    assert any(term["column"] == "regular" for term in model.intervals_[0]["terms"])
    files = {path: unpacked(path) for path in Path("run").rglob("*") if path.is_file()}
    assert any(path.parent.name == "tasks" for path in files)
    assert [path for path, content in files.items() if holds(content, "zyxw")] == []
    assert holds(files[Path("run/model.skops")], "paris")

    assert np.corrcoef(model.predict(frame), regular)[0, 1] > 0.6
    few = model.predict_interval(frame[:30].to_dict("records"))
    np.testing.assert_allclose(few, model.predict_interval(frame)[:30], atol=1e-3)
    with pytest.warns(UserWarning, match="'regular' mostly holds.*'nobody'.$"):
        model.predict(frame[:3].assign(regular="Nobody"))


@pytest.mark.filterwarnings("ignore:Column")
def test_rare_words_among_numbers_are_learnt_and_not_named():
    cells = ["Zyxwa", "Zyxwb"] * 8 + list(np.linspace(0, 1, 84))
    frame = pd.DataFrame({"x": cells, "y": [9, -9] * 8 + [0.5, -0.5] * 42})
    model = run_study(QUICK | {"data": {"target": "y"}}, "run", data=frame).model
    assert not holds(unpacked(Path("run/model.skops")) + onnx_bytes(model)[0], "zyxw")
    high, low = model.predict([{"x": "ZYXWA"}, {"x": "zyxwb"}])
    assert high > 4 and low < -4


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("others", [20, 300])
def test_onnx_knows_rare_levels_in_any_usual_spelling_without_their_names(others):
    levels = ["Zyxw van Dam", "van Dam Zyxw", "Émile Zyxw", "王", "a", "A", "No", "7", "2.5", "-3"]
    respelt = [" ZYXW  van\tdam ", "Van Dam Zyxw\xa0", "ÉMILE ZYXW", " 王", " a", "A ", "NO"]
    respelt += ["007.0", "2.50", "-03"]
    every = levels + [f"Zyxw{i}" for i in range(others)]
    frame = pd.DataFrame({"who": every * 6, "y": np.tile(np.arange(len(every)) % 11 + 0.5, 6)})
    data = {"target": "y", "kinds": {"who": "categorical"}}
    by_row = {"folds": 2, "group": "none"}  # Or the test's levels would never be learnt.
    model = run_study(QUICK | {"data": data, "validation": by_row}, "run", data=frame).model
    assert not holds(onnx_bytes(model)[0], "zyxw")
    later = pd.DataFrame({"who": [*levels, *respelt, "nobody", "", "N/A", *every]})
    wanted = model.predict(later)
    assert len(set(wanted[:10])) == 10 and wanted[:10] == pytest.approx(wanted[10:20])
    np.testing.assert_allclose(in_onnx(model, later), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("levels", "kinds", "rows", "source"),
    [
        (["1.1", "1.10", "1.2", "2.10"], {}, 30, "file"),
        (["7", "007", "8", "09"], {}, 30, "file"),
        (["7", "007", "8", "09"], {"v": "categorical"}, 8, "file"),
        (["1.1", "1.10", "1.2", "2.10", "a", "b", "c", "d"], {}, 8, "file"),
        (["1.1", "1.10", "1.2", "2.10"], {}, 30, "frame"),
        (["7", "007", "8", "09"], {}, 30, "frame"),
    ],
)
def test_zeros_tell_two_levels_apart_where_both_occur(levels, kinds, rows, source, hpsearch_cli):
    frame = pd.DataFrame({"v": levels * rows, "y": [0.5, 10.5, *range(4, 2 + len(levels))] * rows})
    frame.to_csv("rows.csv", index=False)
    data = {"target": "y", "task": "regression", "kinds": kinds}
    study = QUICK | {"data": data | ({"path": "rows.csv"} if source == "file" else {})}
    model = run_study(study, "run", data=frame if source == "frame" else None).model
    wanted = model.predict(frame)[:4]
    assert wanted[1] - wanted[0] > 6
    assert [model.predict({"v": each})[0] for each in levels[:4]] == pytest.approx(wanted)
    Path("later.csv").write_text("v\n" + f"{levels[0]}\n" * 2500 + f"{levels[1]}\n")
    printed = pd.read_csv(io.StringIO(hpsearch_cli("predict", "run", "later.csv").stdout))
    assert printed.y.tolist()[-2:] == pytest.approx(wanted[:2])

    # As pandas reads and writes them, these are still themselves.
    numbers = [float(levels[i]) for i in (0, 2, 3)]
    for respelt in (numbers, list(map(str, numbers))):
        assert model.predict(pd.DataFrame({"v": respelt})) == pytest.approx(wanted[[0, 2, 3]])
    later = pd.DataFrame({"v": [*levels, *(f" {each} " for each in levels), *map(str, numbers)]})
    np.testing.assert_allclose(in_onnx(model, later), model.predict(later), atol=1e-4)


@pytest.mark.parametrize("cells", [["0.5", "0.50", "2", "2.0"], ["1500", '"1,500"', "2.5", "3"]])
def test_amounts_in_two_spellings_stay_numbers(cells):
    Path("rows.csv").write_text("v,y\n" + "".join(f"{c},{i}.5\n" for i, c in enumerate(cells * 10)))
    model = run_study(QUICK | {"data": {"path": "rows.csv", "target": "y"}}).model
    assert model.encoder.schema.kinds == {"v": "numeric"}


def test_a_stored_model_still_takes_zeros_for_the_same_level(repository):
    schema = load_model(repository / "tests/formats/2-blend/run").encoder.schema
    rows = pd.read_csv(repository / "tests/formats/2-blend/rows.csv.gz")[:2]
    name = next(name for name, kind in schema.kinds.items() if kind == "categorical")
    with pytest.warns(UserWarning, match="never saw"):
        assert schema.apply(rows.assign(**{name: ["1.1", "1.10"]}))[name].tolist() == ["1.1"] * 2
