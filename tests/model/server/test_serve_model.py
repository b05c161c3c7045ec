"""A real `serve-model` process, and its app for what needs none."""

import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from hpsearch import load_model, run_study
from hpsearch.model.server.invocations import MAX_BYTES
from hpsearch.model.server.model_server import model_app
from hpsearch.search.backends.inline import InlineBackend

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"size": RNG.normal(size=200).round(2), "<b>city": RNG.choice(["Lyon", "Oslo"], 200)}
)
RECORDS = ROWS[:3].to_dict("records")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    study = {
        "data": {"target": "y"},
        "model": {"hidden_layer_sizes": [4], "max_iter": 5},
        "space": {},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        for name, y in {
            "classes": np.where(ROWS["size"] > 0, "big", "small"),
            "number": ROWS["size"] * 2,
        }.items():
            run_study(study, folder / name, data=ROWS.assign(y=y))
    return folder


def served(run, token=""):
    return TestClient(model_app(model := load_model(run), token)), model


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"dataframe_records": RECORDS}},
        {"json": {"dataframe_split": ROWS[:3].iloc[:, ::-1].to_dict("split")}},
        {"json": {"dataframe_split": {"data": ROWS[:3].to_numpy().tolist()}}},
        {"json": {"instances": RECORDS}},
        {"json": {"inputs": ROWS[:3].to_dict("list")}},
        {"content": ROWS[:3].to_csv(), "headers": {"Content-Type": "text/csv; charset=utf-8"}},
        {
            "content": ROWS[:3].to_csv(sep=";", decimal=",", index=False),
            "headers": {"Content-Type": "text/csv"},
        },
    ],
)
def test_each_of_mlflows_forms(runs, body):
    client, model = served(runs / "number")
    found = client.post("/invocations", **body).json()
    assert found == {"predictions": pytest.approx(model.predict(ROWS[:3]).tolist(), rel=1e-5)}


def test_probabilities_and_intervals(runs):
    client, model = served(runs / "classes")
    body = {"dataframe_records": RECORDS}
    assert (
        client.post("/invocations", json=body).json()["predictions"]
        == model.predict(RECORDS).tolist()
    )
    found = client.post("/invocations?proba=true", json=body).json()["predictions"]
    np.testing.assert_allclose(pd.DataFrame(found)[["big", "small"]], model.predict_proba(RECORDS))
    client, model = served(runs / "number")
    found = client.post("/invocations", json=body | {"params": {"interval": 0.8}}).json()[
        "predictions"
    ]
    np.testing.assert_allclose(
        pd.DataFrame(found)[["y_low", "y_high"]], model.predict_interval(RECORDS, 0.8)
    )
    assert client.post("/invocations", json={"dataframe_records": []}).json() == {"predictions": []}


@pytest.mark.parametrize(
    ("query", "text", "words"),
    [
        ("", "{", "not valid JSON"),
        ("", "[" * 100_000, "not valid JSON"),
        ("", "[1]", "exactly one of the keys"),
        ("", '{"dataframe_records": [{"size": 1}]}', "lacks the key(s) '<b>city'"),
        ("", '{"instances": [{"size": 1, "<b>city": 1}, {"sise": 1, "<b>city": 1}]}', "'sise' a"),
        ("?probas=true", '{"inputs": []}', "Did you mean 'proba'"),
        ("", '{"dataframe_records": [{"size": "tall", "<b>city": 1}]}', "column 'size' is numeric"),
        ("", '{"dataframe_records": [{"size": [1], "<b>city": 1}]}', "several values for 'size'"),
        ("", '{"dataframe_records": [{"size": 1%s, "<b>city": 1}]}' % ("0" * 400), "'size'"),
        ("", '{"dataframe_records": 5}', "a list of rows"),
        ("", '{"dataframe_split": {"columns": ["size"], "data": [[1, 2]]}}', "row 0 must be"),
        ("", '{"dataframe_split": {"columns": ["size"], "data": [[1]]}}', "lack the column(s)"),
        ("", '{"inputs": [[{}, "\\ud800"]]}', "column 'size' has a list or an object"),
        ("?proba=true", '{"inputs": []}', "no probabilities"),
        ("?interval=90", '{"inputs": []}', "0.9"),
        ("?interval=wide", '{"inputs": []}', "interval: "),
    ],
    ids=lambda each: each[:30],
)
def test_a_mistake_is_a_400_that_names_it(runs, query, text, words):
    client, _ = served(runs / "number")
    answer = client.post(
        f"/invocations{query}", content=text, headers={"Content-Type": "application/json"}
    )
    assert answer.status_code == 400 and words in answer.json()["message"]


@pytest.mark.parametrize(
    ("spelling", "accepted"), [("%Y-%m-%d", []), ("%d/%m/%Y", ["25/02/2023", "2023-01-01"])]
)
def test_a_date_never_takes_its_meaning_from_the_other_rows(tmp_path, inline, spelling, accepted):
    days = pd.date_range("2023-01-01", periods=360)
    rows = pd.DataFrame({"day": days.strftime(spelling), "y": np.arange(360.0)})
    rows["code"] = [f"c{each}" for each in RNG.integers(120, size=360)]
    rows.to_csv(tmp_path / "t.csv", index=False)
    study = {"data": {"path": tmp_path / "t.csv", "target": "y"}, "model": {"max_iter": 5}}
    run_study(study | {"space": {}, "search": {"workers": 1}}, tmp_path / "run")
    client, model = served(tmp_path / "run")
    for other in ("25/02/2023", "02/25/2023", "2023-01-01"):
        records = [{"day": day, "code": "c1"} for day in ("03/12/2023", other)]
        answer = client.post("/invocations", json={"instances": records})
        if other in accepted:
            wanted = model.predict({"day": "2023-12-03", "code": "c1"})[0]
            assert answer.json()["predictions"][0] == pytest.approx(wanted, rel=1e-4)
        else:
            assert "Write dates as" in answer.json()["message"]
    described = client.get("/openapi.json").json()["paths"]["/invocations"]["post"]["requestBody"]
    example = described["content"]["application/json"]["example"]
    assert client.post("/invocations", json=example).status_code == 200


def test_the_token_guards_all_but_ping_and_the_page_has_the_columns(runs):
    client, _ = served(runs / "classes", token="secret")
    assert client.get("/ping").status_code == 200
    for path in ("/docs", "/openapi.json", "/version"):
        assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.post("/invocations", json={"inputs": []}).status_code == 401
    page = client.get("/docs", auth=("anyone", "secret")).text
    assert (
        "&lt;b&gt;city" in page
        and "Lyon, Oslo" in page
        and "http" not in page.replace("http-equiv", "")
    )
    client.headers["Authorization"] = "Bearer secret"
    described = client.get("/openapi.json").json()["paths"]["/invocations"]["post"]["requestBody"]
    example = described["content"]["application/json"]["example"]
    assert list(example["dataframe_records"][0]) == list(ROWS)
    assert client.post("/invocations", json=example).status_code == 200
    assert client.post("/invocations", content="a").status_code == 415


def test_a_server_refuses_a_long_body_unread_and_finishes_its_work_on_sigterm(
    runs, start, wait_for
):
    hold = (
        "import pathlib, time\n"
        "from hpsearch.model.server import invocations\n"
        "def slow(model, question, answer=invocations.answer):\n"
        "    if len(question.body) > 100_000:\n"
        "        pathlib.Path('held').touch()\n"
        "        while pathlib.Path('held').exists(): time.sleep(0.02)\n"
        "    return answer(model, question)\n"
        "invocations.answer = slow"
    )
    server = start("serve-model", runs / "classes", "--port", 0, prelude=hold)
    server.wait_to_say("/invocations")
    url, port = re.search(r"(http://127.0.0.1:(\d+))", server.output).groups()
    with socket.create_connection(("127.0.0.1", port), timeout=60) as raw:
        head = f"Host: x\r\nContent-Type: text/csv\r\nContent-Length: {MAX_BYTES + 1}"
        raw.sendall(f"POST /invocations HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert raw.recv(100).startswith(b"HTTP/1.1 413")

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) != 0

    with ThreadPoolExecutor() as pool:
        large = pool.submit(
            httpx.post, f"{url}/invocations", json={"inputs": RECORDS * 1500}, timeout=60
        )
        server.wait_for(Path("held").exists)
        assert httpx.get(f"{url}/ping").status_code == 200
        assert httpx.post(f"{url}/invocations", json={"inputs": RECORDS}).status_code == 200
        os.kill(server.process.pid, signal.SIGTERM)
        wait_for(is_closed)
        Path("held").unlink()
        assert len(json.loads(large.result().text)["predictions"]) == 4500
    server.finish(0)
