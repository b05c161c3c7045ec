"""Run folders from each released format, written by that release. They are never regenerated."""

import io
import json
import shlex
import shutil
import sys
import types
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from wsgiref.util import setup_testing_defaults

import optuna_dashboard
import pandas as pd
import pytest

from hpsearch import load_model
from hpsearch.model.file import model_file, stored_types
from hpsearch.results import summary
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.stored import StoredRun
from hpsearch.run.resuming import prepare_run
from hpsearch.search.storage import study as stored_study
from hpsearch.search.storage.identity import changes
from hpsearch.search.storage.store import read_identity
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue import tables
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.results import StudyResults
from hpsearch.spec.families import is_class
from hpsearch.spec.source import StudySource

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
"""Those that resume."""
INCOMPARABLE = [
    Path(__file__).with_name(name) for name in ("misread-1", "rescored-1", "rescored-2", "tags-2")
]
"""Those whose table is read, or whose trials are scored, by other rules today."""
WITH_A_MODEL = [each for each in FOLDERS + INCOMPARABLE if (each / "predictions.csv").exists()]
pytestmark = pytest.mark.usefixtures("inline", "small_plan")


def each_of(folders):
    return pytest.mark.parametrize("stored", folders, ids=lambda each: each.name, indirect=True)


@pytest.fixture
def stored(request, in_tmp):
    shutil.copytree(request.param, in_tmp, dirs_exist_ok=True)
    return request.param.name


def finished_trials():
    return [trial for trial in StoredRun(Path("run")).trials() if trial.is_finished]


@pytest.mark.parametrize("number", range(1, tables.FORMAT + 1))
def test_a_stored_queue_opens_with_its_leases(number, in_tmp):
    shutil.copytree(Path(__file__).with_name(f"queue-{number}"), "service")
    with closing(Service(ServiceFolder(in_tmp / "service"), ServiceOptions(workers=1))) as service:
        states = {entry.name: entry.state for entry in service.queue.entries()}
        assert states == {"ended": "done", "leased": "running", "stopped": "cancelled"}
        assert service.queue.get("ended").shown["best"]["value"] == 1
        assert service.queue.get("ended").owner == ("admin" if number < 3 else "ann")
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
    done = hpsearch_cli(
        "predict", "run", *Path().glob("rows.*"), *["--proba"] * (expected.shape[1] > 1)
    )
    predicted = pd.read_csv(io.StringIO(done.stdout))
    pd.testing.assert_frame_equal(predicted.head(len(expected)), expected, atol=1e-4)


@each_of(WITH_A_MODEL)
def test_a_stored_model_exports(stored, hpsearch_cli):
    """An export runs its graph, and is refused unless that agrees with the model."""
    done = hpsearch_cli("export", "run")
    if any(map(is_class, StudySource(Path("study.yaml")).spec.families)):
        assert "only networks and the boosting families have a graph" in done.stderr
    elif stored == "2-text":
        assert "cannot export the text column" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        assert Path("model.onnx").stat().st_size


@each_of([each for each in FOLDERS if each.name in ("1-regression", "2-time")])
def test_a_stored_run_in_time_gains_no_trend_and_learns_no_test_row(stored, monkeypatch):
    monkeypatch.setattr("hpsearch.objectives.supervised.task.find_trends", lambda *_: [True])
    study = prepare_run(StudySource(Path("study.yaml")).spec, RunFolder(Path("run")))
    assert (study.encoder.time, study.folds.with_test, study.spec.refit) == (None, None, "train")
    assert not study.encoder.schema.whole_cycles_only


def from_the_dashboard(app, path):
    setup_testing_defaults(request := {"PATH_INFO": f"/api/{path}"})
    return json.loads(b"".join(app(request, lambda *arguments: None)))


@each_of(FOLDERS + INCOMPARABLE)
def test_a_stored_run_opens(stored, hpsearch_cli):
    written = json.loads(Path("run/summary.json").read_text())
    shown = json.loads(hpsearch_cli("show", "run", "--json").stdout)
    if test := written["test"]:
        assert shown["verdict"]["text"] == (test.pop("verdict", None) or written["verdict"]["text"])
        assert shown["looks"] == test["looks"]
        assert test.items() <= shown["test"].items()
    assert hpsearch_cli("report", "run").returncode == 0

    run = StoredRun(Path("run"))
    app = optuna_dashboard.wsgi(storage := run.database.connect(writing=False))
    (study,) = from_the_dashboard(app, "studies")["study_summaries"]
    trials = from_the_dashboard(app, f"studies/{study['study_id']}")["trials"]
    storage.engine.dispose()
    assert len(trials) == len(run.trials()) >= 2


@each_of(INCOMPARABLE)
def test_a_run_that_cannot_go_on_says_why_and_hands_on_its_best(stored, hpsearch_cli):
    kept = {path: path.read_bytes() for path in Path("run").glob("[!.]*")}
    best = StoredRun(Path("run")).summary.best
    done = hpsearch_cli("run", "study.yaml", "--out", "run", "--trials", 4)
    assert done.returncode == 2
    assert ("by other rules" if "rescored" in stored else "read it differently") in done.stderr
    assert {path: path.read_bytes() for path in kept} == kept

    command = shlex.split(done.stderr.rpartition("run: hpsearch ")[2])
    assert hpsearch_cli(*command).returncode == 0
    assert StoredRun(Path("run-fresh")).trials()[0].params == best.params


def test_the_secret_in_a_stored_command_is_neither_shown_nor_served(in_tmp, hpsearch_cli):
    secret, run = "not-a-real-key", in_tmp / "service" / "studies" / "stored"
    shutil.copytree(Path(__file__).with_name("secret-2") / "run", run)
    assert secret in (run / "summary.json").read_text()
    (run / "report.html").write_text(f"<pre>sh trial.sh 1 {secret}</pre>")
    results = StudyResults(ServiceFolder(in_tmp / "service"), allows_code=True)
    served = {n: results.file("stored", n, in_tmp).read_bytes() for n in results.names("stored")}
    served["shown"] = hpsearch_cli("show", run, "--json").stdout.encode()
    assert [name for name, content in served.items() if secret.encode() in content] == []
    assert all(b"$STORED_KEY" in served[name] for name in ("summary.json", "report.html", "shown"))


@each_of(FOLDERS)
def test_a_stored_run_resumes(stored, hpsearch_cli, monkeypatch):
    monkeypatch.setattr("hpsearch.objectives.supervised.distillation.rows_to_distil", lambda n: 1)
    before = finished_trials()
    assert len(before) >= 2
    done = hpsearch_cli("run", "study.yaml", "--out", "run", "--trials", len(before) + 2)
    assert done.returncode == 0, done.stderr
    after = finished_trials()
    assert (after[:-2], len(after)) == (before, len(before) + 2)
    assert json.loads(Path("run/summary.json").read_text())["format"] == summary.FORMAT
    again = prepare_run(StudySource(Path("study.yaml")).spec, RunFolder(Path("run")))
    assert changes(read_identity(StoredRun(Path("run")).database, "stored"), again.identity) == {}


@each_of([each for each in FOLDERS if each.name == "1-defaults"])
def test_a_run_of_format_1_keeps_its_space_and_its_network(stored, hpsearch_cli):
    before = StudySource(Path("run/study.yaml")).spec
    assert hpsearch_cli("run", "study.yaml", "--out", "run", "--trials", 4).returncode == 0
    after = StudySource(Path("run/study.yaml")).spec
    assert (after.space, after.model) == (before.space, before.model | {"scaling_rate": 0})
    assert [trial.params for trial in finished_trials()] == before.search.start
    assert not any(member.scaling_rate for member, _, _ in load_model("run").members_)


@pytest.mark.parametrize("path", [*stored_types.OURS, *stored_types.MOVED])
def test_a_stored_class_is_where_the_list_says(path):
    kind = resolve_name(stored_types.MOVED.get(path, path))
    assert f"{kind.__module__}.{kind.__name__}" == stored_types.MOVED.get(path, path)
    assert stored_types.MOVED.get(path, path) in stored_types.OURS


@each_of(WITH_A_MODEL[:1])
def test_a_model_opens_after_its_class_has_moved(stored, monkeypatch):
    rows = pd.read_csv("rows.csv.gz")
    before = load_model("run").predict(rows)
    old, today = "hpsearch.objectives.outputs.Outputs", "hpsearch.model.outputs.Outputs"
    home = types.ModuleType("elsewhere")
    home.Layout = type("Layout", (resolve_name(today),), {"__module__": "elsewhere"})
    monkeypatch.setitem(sys.modules, "elsewhere", home)
    monkeypatch.delattr(today)
    monkeypatch.setitem(stored_types.MOVED, old, "elsewhere.Layout")
    model = load_model("run")
    assert type(model.outputs) is home.Layout
    assert (model.predict(rows) == before).all()


@each_of([Path(__file__).with_name("paused-3")])
def test_paused_trials_go_on_from_their_stored_checkpoints(stored, hpsearch_cli):
    done = hpsearch_cli("run", "study.yaml", "--out", "run")
    assert done.returncode == 0 and "Warning" not in done.stderr
    (best,) = [trial for trial in finished_trials() if trial.state == "COMPLETE"]
    assert (best.value, [rung.step for rung in best.rungs]) == (1 + 1 / 9, [1, 3])
