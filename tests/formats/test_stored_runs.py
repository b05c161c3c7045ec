"""Run folders from each released format, written by that release. They are never regenerated."""

import io
import json
import shutil
import sys
import types
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from hpsearch import load_model
from hpsearch.model.file import model_file, stored_types
from hpsearch.results import summary
from hpsearch.results.folder.stored import StoredRun
from hpsearch.search.storage import study as stored_study
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue import tables
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.spec.source import StudySource

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
WITH_A_MODEL = [folder for folder in FOLDERS if (folder / "predictions.csv").exists()]
pytestmark = pytest.mark.usefixtures("inline")


def each_of(folders):
    return pytest.mark.parametrize("stored", folders, ids=lambda each: each.name, indirect=True)


@pytest.fixture
def stored(request, in_tmp):
    shutil.copytree(request.param, in_tmp, dirs_exist_ok=True)


def finished_trials():
    return [trial for trial in StoredRun(Path("run")).trials() if trial.is_finished]


@pytest.mark.parametrize("number", range(1, tables.FORMAT + 1))
def test_a_stored_queue_opens_with_its_leases(number, in_tmp):
    shutil.copytree(Path(__file__).with_name(f"queue-{number}"), "service")
    with closing(Service(ServiceFolder(in_tmp / "service"), ServiceOptions(workers=1))) as service:
        states = {entry.name: entry.state for entry in service.queue.entries()}
        assert states == {"ended": "done", "leased": "running", "stopped": "cancelled"}
        assert service.queue.get("ended").shown["best"]["value"] == 1
        held = service.lease_manager("leased").ask("held")
        service.lease_manager("leased").tell(held["number"], held["lease"], 0.25, None)
        assert [trial.curve for trial in service.trials("leased")] == [(), ((1, 0.5),)]
        assert service.queue.get("leased").state == "done"


def test_a_stored_queue_keeps_its_uploads_and_models(in_tmp):
    shutil.copytree(Path(__file__).with_name("queue-1-table"), "service")
    with closing(Service(ServiceFolder(in_tmp / "service"), ServiceOptions(workers=1))) as service:
        entry = service.queue.get("churn")
        rows = pd.read_csv(service.uploads.path(entry.study["data"]["path"]))
        assert (entry.state, len(service.trials("churn"))) == ("done", 2)
    assert set(load_model("service/studies/churn").predict(rows)) <= {"left", "stayed"}


def test_the_current_format_has_a_folder():
    current = max(summary.FORMAT, stored_study.FORMAT, model_file.FORMAT)
    assert str(current) in [folder.name.partition("-")[0] for folder in FOLDERS]


@each_of(WITH_A_MODEL)
def test_a_stored_model_predicts_the_same(stored, hpsearch_cli):
    expected = pd.read_csv("predictions.csv")
    done = hpsearch_cli("predict", "run", "rows.csv.gz", *["--proba"] * (expected.shape[1] > 1))
    predicted = pd.read_csv(io.StringIO(done.stdout))
    pd.testing.assert_frame_equal(predicted.head(len(expected)), expected, atol=1e-4)


@each_of(FOLDERS)
def test_a_stored_run_opens_and_resumes(stored, hpsearch_cli):
    written = json.loads(Path("run/summary.json").read_text())
    shown = json.loads(hpsearch_cli("show", "run", "--json").stdout)
    assert (written["test"] or {}).items() <= (shown["test"] or {}).items()
    assert hpsearch_cli("report", "run").returncode == 0

    before = finished_trials()
    assert len(before) >= 2
    done = hpsearch_cli("run", "study.yaml", "--out", "run", "--trials", len(before) + 2)
    assert done.returncode == 0, done.stderr
    after = finished_trials()
    assert (after[:-2], len(after)) == (before, len(before) + 2)
    assert json.loads(Path("run/summary.json").read_text())["format"] == summary.FORMAT


@each_of([each for each in FOLDERS if each.name == "1-defaults"])
def test_a_run_of_format_1_keeps_its_space_and_its_network(stored, hpsearch_cli):
    before = StudySource(Path("run/study.yaml")).spec
    assert hpsearch_cli("run", "study.yaml", "--out", "run", "--trials", 4).returncode == 0
    after = StudySource(Path("run/study.yaml")).spec
    assert (after.space, after.model) == (before.space, before.model)
    assert [trial.params for trial in finished_trials()] == before.search.start
    assert not any(member.scaling_rate for member, _, _ in load_model("run").members_)


@pytest.mark.parametrize("path", [*stored_types.OURS, *stored_types.MOVED])
def test_a_stored_class_is_where_the_list_says(path):
    kind = stored_types.find(path)
    assert f"{kind.__module__}.{kind.__name__}" == stored_types.MOVED.get(path, path)
    assert stored_types.MOVED.get(path, path) in stored_types.OURS


@each_of(WITH_A_MODEL[:1])
def test_a_model_opens_after_its_class_has_moved(stored, monkeypatch):
    rows = pd.read_csv("rows.csv.gz")
    before = load_model("run").predict(rows)
    old, today = "hpsearch.objectives.outputs.Outputs", "hpsearch.model.outputs.Outputs"
    home = types.ModuleType("elsewhere")
    home.Layout = type("Layout", (stored_types.find(old),), {"__module__": "elsewhere"})
    monkeypatch.setitem(sys.modules, "elsewhere", home)
    monkeypatch.delattr(today)
    monkeypatch.setitem(stored_types.MOVED, old, "elsewhere.Layout")
    model = load_model("run")
    assert type(model.outputs) is home.Layout
    assert (model.predict(rows) == before).all()
