"""A run on pictures, what follows it, and the servers, which open no path."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from hpsearch import Client, load_model, run_study
from hpsearch.model.server.invocations import Question, answer
from hpsearch.model.server.model_server import model_app
from hpsearch.objectives.prepare import prepare
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.service.admission import admitted
from hpsearch.service.children import run_module
from hpsearch.spec.data import NO_PATHS_VARIABLE
from hpsearch.utils.errors import InputError
from tests.fixtures.pictures import bars, listed, save
from tests.fixtures.service import home  # noqa: F401

STUDY = {
    "estimator": "sklearn.linear_model.LogisticRegression",
    "validation": {"folds": 2},
    "space": {},
    "final": "best",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    bars(folder / "pictures", side=12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        run_study(STUDY | {"data": {"path": folder / "pictures", "size": 8}}, folder / "run")
    return folder / "run"


@pytest.fixture
def new(in_tmp):
    """Pictures of another size, one of them in colour."""
    saved = bars(in_tmp / "new", seed=1, side=10)
    save(in_tmp / "new/flat/00.png", saved["flat/00.png"][..., None] * np.uint8([1, 1, 0]))
    Path("new.csv").write_text(listed(saved, "new/", "photo,kind\n"))
    return saved


@pytest.fixture
def predict(hpsearch_cli):
    def predict(*arguments):
        done = hpsearch_cli("predict", *arguments, "--proba")
        assert done.returncode == 0, done.stderr
        return pd.read_csv(io.StringIO(done.stdout))

    return predict


def test_the_closing_hint_asks_for_pictures(run, hpsearch_cli):
    assert "NEW_PICTURES/" in hpsearch_cli("show", run).stdout


def test_a_picture_has_one_prediction_however_it_is_given(run, new, predict):
    folder = predict(run, "new")
    assert list(folder) == ["file", "label", "label_flat", "label_upright"]
    assert folder["file"].tolist() == list(new)
    assert folder["label"].tolist() == ["flat"] * 20 + ["upright"] * 20
    shares, model = folder["label_flat"].to_numpy(), load_model(run)
    paths = [f"new/{name}" for name in new]
    Path("list.txt").write_text("\n".join(paths))
    body = Question(Path(paths[0]).read_bytes(), "image/png", proba=True)
    for found in [
        predict(run, "new.csv", "--keep", "photo")["label_flat"],
        predict(run, "list.txt")["label_flat"],
        predict(run, paths[0])["label_flat"],
        model.predict_proba(paths)[:, 0],
        model.predict_proba(pd.DataFrame({"file": paths}))[:, 0],
        model.predict_proba(Path(paths[0]))[:, 0],
        [json.loads(answer(model, body))["predictions"][0]["flat"]],
    ]:
        assert len(found) in (1, 40)
        np.testing.assert_allclose(found, shares[: len(found)], rtol=1e-4)


@pytest.mark.parametrize("header", ["", "path\n"])
@pytest.mark.parametrize("count", [1, 5])
def test_a_list_of_paths_may_have_blanks(run, new, hpsearch_cli, header, count):
    Path("new").rename("my pictures")
    Path("list.txt").write_text(header + "my pictures/upright/00.png\n" * count)
    done = hpsearch_cli("predict", run, "list.txt")
    assert (done.stdout, done.stderr) == ("label\n" + "upright\n" * count, "")


def test_evaluate_and_refit_take_a_folder_or_a_table(run, new, hpsearch_cli, inline, few_resamples):
    scores = [hpsearch_cli("evaluate", run, data, "--json").stdout for data in ("new", "new.csv")]
    assert scores[0] == scores[1]
    assert json.loads(scores[0])["rows"] == 40
    known = json.loads(hpsearch_cli("evaluate", run, run.parent / "pictures", "--json").stdout)
    assert known["learnt"] == pytest.approx(0.8, abs=0.1)  # They were prepared as in training.
    for data in ("new", "new.csv"):
        done = hpsearch_cli("refit", run, data, "--out", f"{data}-run")
        assert done.returncode == 0, done.stderr
        model = load_model(f"{data}-run")
        assert model.encoder.schema.image_shape == [8, 8]
        assert model.predict("new/upright/00.png").tolist() == ["upright"]


def test_a_resumed_run_notices_a_changed_picture(run, in_tmp, inline):
    shutil.copytree(run.parent, in_tmp, dirs_exist_ok=True)
    study = STUDY | {"data": {"path": "pictures", "size": 8}}
    assert len(run_study(study, "run").trials) == 1
    with pytest.raises(InputError, match=r"data\.size was"):
        run_study(STUDY | {"data": {"path": "pictures", "size": 6}}, "run")
    with Image.open(path := Path("pictures/flat/05.png")) as image:
        image.rotate(180).save(path)
    with pytest.raises(InputError, match="content has changed"):
        run_study(study, "run")


@pytest.mark.parametrize("white", [255, 1])
def test_a_model_of_arrays_takes_pictures(new, predict, inline, few_resamples, white):
    images = np.array(list(new.values())) / (255 / white)
    np.savez("a.npz", X=images, y=[0] * 20 + [1] * 20)
    model = run_study(STUDY | {"data": {"path": "a.npz"}}, "run").model
    found = predict("run", "new/upright")["y_1"]
    np.testing.assert_allclose(found, model.predict_proba(images[20:])[:, 1], rtol=1e-4)


@pytest.fixture
def table(in_tmp, new, monkeypatch):
    """A table of whole paths. Whoever so much as looks for its pictures fails the test."""

    def forbid():
        for name in ("paths.Finder._file", "picture._check_file"):
            monkeypatch.setattr(f"hpsearch.data.pictures.{name}", lambda *_: pytest.fail("looked"))
        return listed(new, f"{in_tmp}/new/")

    return forbid


def test_an_endpoint_opens_no_path(run, table):
    client, rows = TestClient(model_app(load_model(run), "")), table()
    frame = pd.read_csv(io.StringIO(rows))
    for body in [
        {"content": rows, "headers": {"Content-Type": "text/csv"}},
        {"json": {"dataframe_records": frame.to_dict("records")}},
        {"json": {"inputs": frame["file"].tolist()}},
        {"json": {"inputs": frame[["file"]].to_numpy().tolist()}},
    ]:
        assert client.post("/invocations", **body).status_code == 400


def test_a_child_of_the_service_opens_no_path(run, new, in_tmp):
    """The page's predictions are made so."""
    with pytest.raises(InputError, match="the service opens no pictures"):
        run_module("hpsearch", ["predict", run, in_tmp / "new.csv"], in_tmp)


def test_a_study_of_the_service_opens_no_path(home, table, monkeypatch):  # noqa: F811
    def upload(content):
        headers = {"Authorization": "Bearer a-token-for-tests"}
        return home.browser.post("/api/v1/files", content=content, headers=headers).json()["id"]

    def prepared(**data):
        return prepare(admitted({"data": data}, home.service.uploads, False), Path())

    for data in ({"path": "new"}, {"path": "new.csv", "target": "kind"}):
        with pytest.raises(InputError, match="the service opens no pictures"):
            Client().submit({"data": data})
    paths = upload(table())
    monkeypatch.setenv(NO_PATHS_VARIABLE, "1")
    study = prepared(path=paths, target="kind")
    assert not study.dataset.images
    assert "does not open" in study.dataset.warnings[0]
    for more in ({"size": 8}, {"images": "file"}):
        with pytest.raises(InputError, match="the service opens no pictures"):
            prepared(path=paths, target="kind", **more)
    with pytest.raises(InputError, match="the service opens no pictures"):
        prepared(dataset="digits", test=paths)
