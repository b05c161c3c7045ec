"""Logging to MLflow, read back with its own client from its own SQLite store."""

import json
from pathlib import Path

import pytest

from hpsearch import Client
from hpsearch.results.folder.stored import StoredRun
from hpsearch.run.mlflow_runs import _keyed
from tests.fixtures.service import STUDY, home  # noqa: F401

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        uri = f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
        yield pytest.importorskip("mlflow").MlflowClient(uri)


def logged(tracking, name):
    runs = tracking.search_runs([tracking.get_experiment_by_name(name).experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    return parent, sorted(children, key=lambda run: run.info.run_name)


def test_a_run_is_logged_once_however_often_it_goes_on(tracking, study, hpsearch_cli):
    study.hook(1, "exit 3")
    options = "--mlflow", tracking.tracking_uri
    assert "MLflow has it" in hpsearch_cli("run", "study.yaml", "--trials", 2, *options).stderr
    tracking.set_terminated(logged(tracking, "study")[1][0].info.run_id, "RUNNING")  # Cut short.
    assert hpsearch_cli("run", "study.yaml", "--set", "tags=[a, b]", *options).returncode == 0
    (parent, children), stored = logged(tracking, "study"), StoredRun(study.run_folder)
    assert [run.info.status for run in children] == ["FINISHED", "FAILED", "FINISHED", "FINISHED"]
    for run, trial in zip(children, stored.trials(), strict=True):
        assert float(run.data.params["x"]) == trial.params["x"]
        assert trial.value is None or run.data.metrics["loss"] == trial.value
        curve = tracking.get_metric_history(run.info.run_id, "loss")
        assert sorted((each.step, each.value) for each in curve) == list(trial.curve)
    assert (parent.info.status, parent.data.tags["hpsearch.tags"]) == ("FINISHED", "a, b")
    assert parent.data.metrics == {"loss": stored.summary.best.value}
    assert json.loads(parent.data.tags["hpsearch.best_params"]) == stored.summary.best.params


def test_a_store_that_fails_loses_no_run(tracking, study, hpsearch_cli):
    tracking.delete_experiment(tracking.create_experiment("gone"))
    options = "--set", "name=gone", "--trials", 1, "--mlflow", tracking.tracking_uri
    done = hpsearch_cli("run", "study.yaml", *options)
    assert done.returncode == 1 and "cannot log to MLflow" in done.stderr
    assert StoredRun(Path("runs/gone")).summary.best


def test_any_name_becomes_a_key_of_its_own(tracking):
    names = ["val/loss", "a@1", "a_1", "a%1", "../x", "/a//./b/", "é", ".", "x" * 300]
    keys = _keyed(dict.fromkeys(names))
    run = tracking.create_run("0").info.run_id
    for key in keys:
        tracking.log_metric(run, key, 1)
    assert len(tracking.get_run(run).data.metrics) == len(names) and "val/loss" in keys


def test_the_service_logs_a_study_that_ends(tracking, home, wait_for, caplog):  # noqa: F811
    home.start(mlflow=tracking.tracking_uri)
    client = Client(token=home.token("ann"))
    for trial in client.trials(client.submit(STUDY | {"name": "served"})):
        trial.tell({"loss": trial.params["x"], "size": 7})
    wait_for(lambda: caplog.text or not home.service.queue.get("served").unsent)
    parent, children = logged(tracking, "served")
    assert parent.data.tags["mlflow.user"] == "ann" and parent.data.metrics == {"loss": 1}
    assert sorted((run.data.params["x"], *run.data.metrics.values()) for run in children) == [
        ("1", 1, 7),
        ("2", 2, 7),
    ]
