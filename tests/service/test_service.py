"""A real server process, its queue and the commands that talk to it."""

import json
import os
import signal
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from hpsearch import load_model
from hpsearch.results.folder.stored import StoredRun

TABLE = {
    "data": {"path": "rows.csv", "target": "y"},
    "model": {"hidden_layer_sizes": [4], "max_iter": 4},
    "validation": {"folds": 2},
    "search": {"trials": 12, "reproducible": True},
    "final": "best",
}


def test_a_submitted_study_is_that_of_run_and_can_be_pulled_and_used(
    server, write_study, hpsearch_cli, inline
):
    x = np.random.default_rng(0).normal(size=200)
    pd.DataFrame({"x": x, "y": np.where(x > 0, "up", "down")}).to_csv("rows.csv", index=False)
    server.start()
    path = write_study(TABLE | {"name": "50% #1?"})
    waited = hpsearch_cli("submit", path, "--wait")
    assert waited.stdout.startswith("50% #1?\n") and "Test log_loss" in waited.stdout, waited.stderr
    assert "Uploading rows.csv" in waited.stderr and "12/12 done" in waited.stderr
    assert hpsearch_cli("run", path, "--out", "here").returncode == 0
    for _ in range(2):
        assert hpsearch_cli("pull", "50% #1?", "--out", "there").returncode == 0
        assert hpsearch_cli("show", "there").returncode == 0
    here, there = (StoredRun(Path(each)) for each in ("here", "there"))
    assert [(t.params, t.state, t.value) for t in here.trials()] == [
        (t.params, t.state, t.value) for t in there.trials()
    ]
    assert here.summary.test == there.summary.test
    assert "holds other work" in hpsearch_cli("pull", "50% #1?", "--out", "here").stderr

    assert "has this study already" in hpsearch_cli("submit", path).stderr
    assert "name: another study is called" in hpsearch_cli("submit", path, "--set", "seed=1").stderr
    assert (
        "data.target: there is no column"
        in hpsearch_cli("submit", path, "--set", "data.target=z").stderr
    )
    assert len(list(server.folder.glob("files/*"))) == 1
    (listed,) = json.loads(hpsearch_cli("list", "--json").stdout)
    assert (listed["state"], listed["best"]["number"]) == ("done", here.summary.best.number)
    url, rows = "/studies/50%25%20%231%3F", [{"x": 1.5}, {"x": -2}]
    answer = server.api.post(f"{url}/invocations", json={"dataframe_records": rows})
    assert answer.json()["predictions"] == load_model("there").predict(rows).tolist()
    assert [t["number"] for t in server.api.get(f"{url}/trials?offset=9&limit=2").json()] == [9, 10]
    for outside in (
        "..%2F..%2Ftoken",
        "%2Fetc%2Fpasswd",
        "trials/..%2F..%2F..%2Fqueue.db",
        ".lock",
    ):
        assert server.api.get(f"{url}/files/{outside}").status_code == 404
    assert server.api.delete(url).status_code == 204 and not list(server.folder.glob("studies/*"))


def test_the_queue_bounds_the_cores_and_outlives_kills_and_crashes(
    server, study, hpsearch_cli, start
):
    server.start("--allow-code", "--workers", 1)
    code = server.folder / "code"
    (code / "trial.sh").write_text((study.folder / "trial.sh").read_text())
    study.folder = code
    study.hold(2)
    for name in ("first", "second", "third"):
        assert hpsearch_cli("submit", "study.yaml", "--set", f"name={name}").returncode == 0
    server.command.wait_for(lambda: study.is_held(2) and server.counts("first")["COMPLETE"] == 2)
    assert server.states() == ["running", "queued", "queued"]
    assert server.api.delete("/studies/first").status_code == 409
    assert "another server is using" in start("serve", server.folder, "--port", 0).finish(2)

    server.command.end_by(signal.SIGKILL, -signal.SIGKILL)
    (code / "held-2").unlink()
    server.start("--allow-code", "--workers", 1)
    server.command.wait_for(lambda: study.is_held(2))
    assert hpsearch_cli("cancel", "third").stdout == "third: cancelled\n"
    children = psutil.Process(server.command.process.pid).children()
    (runner,) = (each for each in children if "hpsearch.service.queue.runner" in each.cmdline())
    assert server.token not in runner.environ().values()
    runner.kill()
    study.release(2)
    server.command.wait_for(lambda: server.states() == ["failed", "done", "cancelled"])
    assert "signal 9" in server.api.get("/studies/first").json()["reason"]
    assert hpsearch_cli("resume", "first").returncode == 0
    server.command.wait_for(lambda: server.states()[0] == "done")
    assert server.counts("first") == {"COMPLETE": 4, "PRUNED": 0, "FAIL": 0}
    assert [number for number, _ in study.starts()].count(0) == 2
    assert server.token not in server.command.end_by(signal.SIGTERM, 0)


def test_agents_run_a_local_command_and_nothing_that_the_server_sends(
    server, study, hpsearch_cli, inline
):
    server.start()
    study.write(trials=8, pruner={"startup": 2, "warmup": 1})
    assert "without --allow-code" in hpsearch_cli("submit", "study.yaml").stderr
    done = hpsearch_cli("agent", "study.yaml")
    assert done.returncode == 0 and "study is done" in done.stderr, done.stderr
    counts = server.counts("study")
    assert counts["PRUNED"] and counts["COMPLETE"] + counts["PRUNED"] == len(study.starts()) == 8

    foreign = {"external": True, "metric": "loss", "direction": "minimize", "name": "other"}
    server.api.post("/studies", json=foreign | {"space": {"x": ["$(touch owned)"]}})
    Path("study.yaml").rename("other.yaml")
    refused = hpsearch_cli("agent", "other.yaml").stderr
    assert "differs from this file" in refused and "space does not hold" in refused
    assert len(study.starts()) == 8

    broken = "command: ['false', '{x}']\nmetric: loss\ndirection: minimize\nspace: {x: [1, 2]}"
    Path("broken.yaml").write_text(broken)
    failed = hpsearch_cli("agent", "broken.yaml")
    assert failed.returncode == 1 and "the study failed: no trial completed" in failed.stderr
    assert hpsearch_cli("delete", "broken").returncode == 0 and len(server.states()) == 2


def test_a_wrong_address_or_token_is_told(server, hpsearch_cli, monkeypatch):
    assert "cannot reach the service" in hpsearch_cli("list").stderr
    monkeypatch.delenv("HPSEARCH_TOKEN")
    server.start(token="")
    file = server.folder / "token"
    assert file.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("HPSEARCH_TOKEN", "wrong")
    assert "does not accept the token" in hpsearch_cli("list").stderr
    monkeypatch.setenv("HPSEARCH_TOKEN", file.read_text())
    assert "no study yet" in hpsearch_cli("list").stdout


def test_a_full_disk_is_told_and_harms_nothing(server):
    import resource

    server.start()
    study = {"external": True, "metric": "loss", "direction": "minimize", "space": {"x": [1, 2]}}
    server.api.post("/studies", json=study)
    trial = server.api.post("/studies/study/ask", json={"key": "a"}).json()
    told = "/studies/study/trials/0/tell", {"lease": trial["lease"], "value": 1}
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process's files")
    pid, usual = server.command.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    answers = [
        server.api.post("/files", content=os.urandom(5000)),
        server.api.post("/studies", json=study | {"name": "other"}),
        server.api.post(told[0], json=told[1]),
    ]
    assert [(each.status_code, "disk" in each.json()["error"]) for each in answers] == [
        (507, True)
    ] * 3
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    assert server.api.post(told[0], json=told[1]).status_code == 200
    assert server.states() == ["running"] and server.counts("study")["COMPLETE"] == 1
    assert not list(server.folder.glob("files/*")) and not list(server.folder.glob("scratch/*"))


def test_every_route_but_health_and_login_needs_the_token(server):
    server.start()
    paths = server.api.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method in methods:
            answer = httpx.request(method, server.url + path.replace("{number}", "0"))
            assert answer.status_code == (200 if path.endswith("/health") else 401), path
    for page in ("/", "/new", "/studies/a", "/studies/a/files/report.html", "/compare"):
        sent_to = httpx.get(server.url + page, auth=("", server.token)).headers["location"]
        assert httpx.URL(sent_to).path == "/login"
