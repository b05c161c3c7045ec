"""What the service and its clients must never leak, lose or misread. The app runs in process."""

import gzip
import json
import math
import os
import re
import shutil
import socket
import sqlite3
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path

import anyio
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

from hpsearch import Client, load_model, run_study
from hpsearch.model.file.header import CAVEAT
from hpsearch.model.file.model_file import model_bytes
from hpsearch.results.folder.stored import StoredRun
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.storage.database import Database
from hpsearch.service import children
from hpsearch.service.client.connection import Connection
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.web.app import service_app
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError, SearchError

TOKEN = "a-token-for-tests"
OBJECTIVES = {"metric": "loss", "direction": "minimize", "space": {"x": [1, 2]}}
STUDY = OBJECTIVES | {"external": True}


class InProcess:
    """It has no cores, so a study that is not external stays queued."""

    def __init__(self, folder):
        self.folder, self.stack = folder, ExitStack()
        folder.mkdir()

    def start(self, token=TOKEN):
        self.stack.close()
        service = Service(ServiceFolder(self.folder), ServiceOptions(0, allows_code=True))
        self.service = self.stack.enter_context(closing(service))
        self.app = service_app(service, token)
        self.browser = self.stack.enter_context(TestClient(self.app, follow_redirects=False))

    def answer(self, request):
        url, headers = request.url.raw_path.decode(), dict(request.headers)
        got = self.browser.request(request.method, url, content=request.read(), headers=headers)
        return httpx.Response(got.status_code, content=got.content)

    def finish(self, value=1.0, **keys):
        client = Client()
        for trial in client.trials(client.submit(STUDY | keys)):
            trial.tell(value)

    def states(self):
        return {each.name: each.state for each in self.service.queue.entries()}


@pytest.fixture
def home(in_tmp, monkeypatch):
    home = InProcess(in_tmp / "service")
    monkeypatch.setenv("HPSEARCH_SERVER", "127.0.0.1:1")
    monkeypatch.setenv("HPSEARCH_TOKEN", TOKEN)
    monkeypatch.setattr(httpx, "HTTPTransport", lambda: httpx.MockTransport(home.answer))
    home.start()
    with home.stack:
        yield home


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("tuner.example:8000", "https://tuner.example:8000"),
        ("127.0.0.1.example", "https://127.0.0.1.example"),
        ("192.0.2.1:8000/api/v1/", "https://192.0.2.1:8000"),
        ("http://tuner.example/a", "http://tuner.example/a"),
        ("localhost:8000", "http://localhost:8000"),
        (" 127.0.0.1:443\n", "http://127.0.0.1:443"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_only_this_machine_gets_plain_http_unasked(given, used):
    with closing(Connection(given, TOKEN, 0)) as connection:
        assert connection.url == used


@pytest.mark.parametrize(
    "url", ["http://a:hunter2@h", "a:hunter2/x@h", "h/?token=hunter2", "a:hunter2", "hunter2://h"]
)
def test_a_password_in_the_address_is_not_repeated(url):
    with pytest.raises(InputError) as refusal:
        Connection(url, TOKEN, 0)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
def test_no_proxy_hears_of_a_local_service(scheme, monkeypatch, free_port):
    monkeypatch.setattr("hpsearch.service.client.connection._ANSWER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(SearchError, match="cannot reach"):
            Connection(f"{scheme}127.0.0.1:{free_port()}", TOKEN, 0).get("/studies")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_session_ends_at_log_out_and_with_its_token_but_not_at_a_restart(home):
    def log_in(**headers):
        home.browser.cookies.clear()
        answer = home.browser.post("/login", data={"token": TOKEN}, headers=headers)
        return answer.headers["set-cookie"].partition(";")[0]

    def works(*cookies):
        return [home.browser.get("/", headers={"cookie": c}).status_code == 200 for c in cookies]

    kept, replaced = log_in(), log_in()
    ended = log_in(cookie=replaced)
    key = re.search(r'form_key" value="(\w+)', home.browser.get("/").text)[1]
    assert home.browser.post("/logout", data={"form_key": key}).status_code == 303
    assert works(kept, replaced, ended) == [True, False, False]
    home.start()
    assert works(kept, replaced, ended) == [True, False, False]
    home.start("another")
    assert works(kept) == [False]
    stored = b"".join(each.read_bytes() for each in home.folder.glob("queue.db*"))
    assert kept.partition("=")[2].encode() not in stored


@pytest.mark.parametrize("path", ["/login", "/logout", "/new/study", "/api/v1/studies"])
def test_a_body_is_bounded_by_the_bytes_that_arrive(home, path):
    sent = []

    async def chunks():
        for number in range(300):
            sent.append(number)
            yield b"a=" + b"x" * 10_000 + b"&"

    async def post():
        headers = {"Content-Length": "10", "Authorization": f"Bearer {TOKEN}"}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        async with httpx.AsyncClient(transport=httpx.ASGITransport(home.app)) as client:
            return await client.post(f"http://localhost{path}", content=chunks(), headers=headers)

    assert anyio.run(post).status_code == 413 and len(sent) <= (2 if path == "/login" else 105)


def test_a_pull_replaces_nothing_but_an_unchanged_pull_of_the_same_study(home, hpsearch_cli):
    def swap_a_byte(path):
        path.write_bytes(path.read_bytes()[:-1] + b"\1")

    home.finish()
    for _ in range(2):
        assert hpsearch_cli("pull", "study").returncode == 0
        assert hpsearch_cli("show", "runs/study").returncode == 0
    edits = dict.fromkeys(["study.yaml", "study.db", "trials.csv"], swap_a_byte)
    edits |= {".env": Path.touch, "study.db.bak": Path.touch, "notes": Path.mkdir}
    edits |= {"link": lambda path: path.symlink_to("nowhere")}
    for name, edit in edits.items():
        edit(shutil.copytree("runs/study", Path(f"with-{name}")) / name)
        refused = hpsearch_cli("pull", "study", "--out", f"with-{name}")
        assert refused.returncode == 2 and f"{name} was changed or added" in refused.stderr

    with pytest.raises(InputError, match=r"Give this one a new name\.$"):
        home.finish(seed=1)
    home.service.delete("study")
    home.finish(2.0)
    assert "another study" in hpsearch_cli("pull", "study").stderr
    assert StoredRun(Path("runs/study")).summary.best.value == 1


def test_a_pull_does_not_give_up_what_the_service_has_lost(home, hpsearch_cli):
    home.finish()
    (model := home.folder / "studies/study/model.skops").write_text("weights")
    hpsearch_cli("pull", "study")
    model.unlink()
    assert "the service does not have" in hpsearch_cli("pull", "study").stderr
    assert Path("runs/study/model.skops").exists()


def test_no_study_is_lost_with_an_older_queue_or_with_its_entry(home):
    client = Client()
    next(client.trials(client.submit(STUDY | {"name": "reused", "space": {"x": [7]}})))
    home.stack.close()
    shutil.copy(home.folder / "queue.db", "older.db")
    home.start()
    home.service.cancel("reused")
    home.service.delete("reused")
    next(client.trials(client.submit(STUDY | {"name": "reused"})))
    home.finish(name="later")
    home.finish(name="stray")
    client.submit({"name": "waiting", "data": {"dataset": "iris"}})
    before = home.states()
    home.stack.close()
    shutil.copy("older.db", home.folder / "queue.db")
    (home.folder / "entries/stray.json").unlink()
    (home.folder / "studies/unknown").mkdir()
    home.start()
    assert home.states() == before and client.status("stray")["best"]["value"] == 1
    home.finish(name="reused")
    assert sorted(each.params["x"] for each in home.service.trials("reused")) == [1, 2]
    with pytest.raises(InputError, match="has a run folder of this name"):
        home.finish(name="unknown")


def test_format_1_is_migrated_even_when_it_is_put_back_later(home, repository):
    home.finish(name="later")
    home.stack.close()
    shutil.copytree(repository / "tests/formats/queue-1", home.folder, dirs_exist_ok=True)
    home.start()
    assert home.states().keys() == {"ended", "leased", "stopped", "later"}
    with closing(sqlite3.connect(home.folder / "queue.db")) as queue:
        assert queue.execute("PRAGMA user_version").fetchone() == (2,)


def test_what_is_acknowledged_has_been_synced(home, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    Path("t.csv").write_text("x,y\n" + "".join(f"{n % 9 / 4},{n % 7 / 2}\n" for n in range(100)))
    Client().submit({"data": {"path": Path("t.csv"), "target": "y"}})
    (upload,), entry = home.folder.glob("files/*/t.csv"), home.folder / "entries/study.json"
    assert {p.stat().st_ino for p in (upload, *upload.parents[:2], entry, entry.parent)} <= synced
    home.finish(name="told")
    with Database(Path("study.db").absolute()).write_access("study") as access:
        for engine in (access.engine, home.service.engine):
            with engine.connect() as connection:
                assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL


@pytest.mark.parametrize(
    "change",
    [
        {"direction": "maximize"},
        {"metric": ["loss", "size"]},
        {"constraints": {"size": {"max": 1}}},
        {"model": {"epochs": 2}},
    ],
    ids=lambda each: next(iter(each)),
)
def test_an_agent_whose_scores_mean_something_else_runs_nothing(
    home, change, write_study, hpsearch_cli
):
    Client().submit(STUDY)
    refused = hpsearch_cli(
        "agent", write_study(OBJECTIVES | change | {"command": ["true", "{params}"]})
    )
    assert refused.returncode == 2 and f"{next(iter(change))}: the service's" in refused.stderr
    assert home.service.trials("study") == []


def test_an_agents_function_never_sees_the_token(home, write_study, hpsearch_cli, monkeypatch):
    monkeypatch.setattr("hpsearch.service.client.agent.start_backend", lambda spec: InlineBackend())
    Path("peeking.py").write_text(
        "import os\nseen = 'HPSEARCH_TOKEN' in os.environ\n"
        "def f(x): return int(seen or 'HPSEARCH_TOKEN' in os.environ)"
    )
    assert (
        hpsearch_cli("agent", write_study(OBJECTIVES | {"function": "peeking:f"})).returncode == 0
    )
    assert [each.value for each in home.service.trials("study")] == [0, 0]


def test_a_client_does_not_go_on_in_another_study_of_the_same_name(home):
    client = Client()
    next(trials := client.trials(client.submit(STUDY))).tell(1)
    home.service.cancel("study")
    home.service.delete("study")
    client.submit(STUDY | {"direction": "maximize"})
    with pytest.raises(InputError, match="another has its name"):
        next(trials)


@pytest.mark.filterwarnings("ignore")
def test_a_result_means_what_a_functions_does(home, inline):
    fine = {"loss": 1, "delay": 2}
    stories = [  # The reports, and last the result.
        [fine],
        [fine | {"delay": math.inf}],
        [{"loss": np.float32(0.5), "delay": np.int64(2), "note": object(), "extra": math.nan}],
        [fine | {"loss": math.nan}],
        [fine | {"loss": "1"}],
        [fine, 0.5],
        [fine, {"delay": 3}],
        [fine, fine | {"delay": math.inf}],
        [fine | {"loss": -math.inf}, fine],
        ["text", fine],
        [fine],
        [{"los": 1}],
        [(1, 2)],
        [True],
        [fine | {"loss": 10**400}],
        [fine],
        [np.ones(2)],
        [None],
        [fine | dict.fromkeys(map(str, range(50_000)), 1)],
    ]
    numbers = list(range(len(stories)))
    search = {"pruner": "none", "start": [{"x": each} for each in numbers]}
    keys = {"space": {"x": numbers}, "constraints": {"delay": {"max": 9}}, "search": search}

    def function(x):
        yield from stories[x][:-1]
        return stories[x][-1]

    run_study(OBJECTIVES | keys, "here", function=function)
    client = Client()
    for trial in client.trials(client.submit(STUDY | keys)):
        *reports, result = stories[trial.params["x"]]
        if not any(trial.report(float(n), each) for n, each in enumerate(reports, 1)):
            trial.tell(result)
    here, there = (
        [(each.params, each.state, each.value, each.recorded) for each in trials]
        for trials in (StoredRun(Path("here")).trials(), home.service.trials("study"))
    )
    assert there == here and len(there) == len(stories) and there[1][1].name == "FAIL"


def test_a_client_that_gives_no_result_is_told_and_does_not_use_up_the_study(home):
    with warnings.catch_warnings(record=True, action="always") as said:  # noqa: SIM117
        with pytest.raises(SearchError, match="first 5 trials gave no result"):
            home.finish({"los": 1}, space={"x": list(range(20))})
    assert sum("no number called 'loss'" in str(each.message) for each in said) == 5


def test_a_study_means_what_it_does_to_run(home):
    model = {
        "sizes": (np.int64(8), 4),
        "rate": np.float32(0.5),
        "most": math.inf,
        "file": Path("a/b"),
        "day": date(2024, 2, 29),
        "weights": {0: 1, 1: 5},
        "odd": {"$pairs": 1},
    }
    study = STUDY | {"model": model, "space": {"x": np.array([1e-3, math.inf])}}
    text = "external: true\nmetric: loss\ndirection: minimize\nspace: {x: [1e-3, .inf]}\nmodel: "
    text += "{sizes: [8, 4], rate: .5, most: .inf, file: a/b, day: 2024-02-29, "
    Path("file.yaml").write_text(text + "weights: {0: 1, 1: 5}, odd: {$pairs: 1}}")
    wanted = StudySource(study).spec.model
    names = [Client().submit(each) for each in (study, "file.yaml")]
    home.start()
    for name in names:
        seen = [trial.params for trial in Client().trials(name) if not trial.tell(1)]
        assert sorted(seen, key=lambda p: p["x"]) == [wanted | {"x": x} for x in (1e-3, math.inf)]
    assert wanted["weights"] == {0: 1, 1: 5} and exact_json.dumps(OBJECTIVES) == json.dumps(
        OBJECTIVES
    )


def test_a_tool_that_takes_too_much_memory_is_ended(in_tmp, monkeypatch):
    Path("greedy.py").write_text("import time\nheld = b'x' * 100_000_000\ntime.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(in_tmp))
    monkeypatch.setattr(children, "_LEAST_MEMORY", 50_000_000)
    with pytest.raises(InputError, match="of the server's memory"):
        children.run_module("greedy", [], in_tmp)


def test_two_tools_run_at_once_and_few_wait(in_tmp, monkeypatch, wait_for):
    running, may_end = [], threading.Event()

    def watched(process, memory):
        running.append(process)
        may_end.wait()
        return "", ""

    monkeypatch.setattr(children, "_watched", watched)
    with ThreadPoolExecutor(12) as pool:
        jobs = [pool.submit(children.run_module, "this", [], in_tmp) for _ in range(12)]
        wait_for(lambda: sum(each.done() for each in jobs) == 2 and len(running) >= 2)
        refused, at_once = [each.exception().status for each in jobs if each.done()], len(running)
        may_end.set()
    assert (refused, at_once, len(running)) == ([503, 503], 2, 10)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_a_first_process_leaves_no_zombie_and_passes_on_sigterm(start, wait_for):
    import psutil

    prelude = (
        "import ctypes, os\n"
        "from hpsearch.model.server import http\n"
        "ctypes.CDLL(None).prctl(36, ctypes.c_ulong(1))\n"
        "def run(*arguments, run=http.run_until_stopped):\n"
        "    os.system('sleep 0.1 & echo $! > orphan')\n"
        "    run(*arguments)\n"
        "http.run_until_stopped = run"
    )
    server, orphan = start("serve", "service", "--port", 0, prelude=prelude), Path("orphan")
    server.wait_for(lambda: orphan.exists() and orphan.read_text())
    wait_for(lambda: not psutil.pid_exists(int(orphan.read_text())))
    assert httpx.get(re.search(r"http://[\d.:]+", server.output)[0] + "/health").is_success
    server.end_by(15, 0)


def test_every_way_to_an_early_model_warns_of_it(home, hpsearch_cli, repository):
    stored = repository / "tests/formats/2-blend"
    home.finish(name="stopped")
    run = home.service.folder.run("stopped")
    (run / "model.skops").write_bytes(model_bytes(load_model(stored / "run"), is_early=True)[0])
    key, url = {"Authorization": f"Bearer {TOKEN}"}, "/api/v1/studies/stopped"
    rows = b"".join(gzip.decompress((stored / "rows.csv.gz").read_bytes()).splitlines(True)[:3])
    csv = key | {"Content-Type": "text/csv"}
    answer = home.browser.post(f"{url}/invocations", content=rows, headers=csv)
    assert answer.json()["warnings"][0] == CAVEAT
    download = home.browser.get(f"{url}/files/model.skops", headers=key)
    assert download.headers["X-Hpsearch-Warning"] == CAVEAT
    assert CAVEAT in hpsearch_cli("pull", "stopped").stderr
    home.browser.post("/login", data={"token": TOKEN})
    assert CAVEAT in home.browser.get("/studies/stopped").text
