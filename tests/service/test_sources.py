"""A submitted study's `history` and `warm_start`."""

import os
import shutil
from pathlib import Path

import pytest

from hpsearch import Client
from hpsearch.service.web import api
from hpsearch.utils.errors import InputError
from tests.fixtures.service import STUDY

WIDE = {"space": {"x": {"low": 0.0, "high": 1.0}}}


def test_files_serve_as_history_and_a_study_as_a_warm_start(home, monkeypatch, hpsearch_cli):
    monkeypatch.setattr(api, "try_sources", lambda *_: None)  # The next test starts its process.
    home.finish(0.5, name="last week", **WIDE, search={"trials": 1})
    hpsearch_cli("pull", "last week", "--out", "pulled")
    Path("done.csv").write_text("x,loss\n0.25,0.125\n")
    search = {"trials": 1, "history": ["done.csv", "pulled"], "warm_start": "last week"}
    for _ in range(2):
        home.finish(**WIDE, search=search)
    trials = home.service.trials("study")
    assert [(Path(each.source).name, each.value) for each in trials] == [
        ("done.csv", 0.125),
        ("last week.db (last week)", 0.5),
        ("", 1),
    ]
    assert Client().status("study")["best"]["params"] == {"x": 0.25}
    log = home.api("GET", "/studies/study/events").text
    assert "Warm start from 1 trial of ../studies/last week" in log

    submitted = home.service.queue.get("study").study["search"]
    home.stack.close()
    (home.folder / "entries/study.json").unlink()
    for place in (home.folder / "files").iterdir():
        os.utime(place, (0, 0))
    shutil.move(home.folder, moved := home.folder.with_name("moved"))
    home.folder = moved
    home.start()
    found = home.service.queue.get("study").study["search"]
    assert all(found[key] == submitted[key] for key in ("history", "warm_start"))
    assert len(list(moved.glob("files/*"))) == 2


def test_a_file_that_is_no_history_is_refused_at_once(home):
    Path("done.csv").write_text("y,loss\n0.25,0.125\n")
    with pytest.raises(InputError, match=r"search\.history\.0: .*done\.csv: .*'x'"):
        Client().submit(STUDY | {"search": {"history": ["done.csv"]}})
    assert home.states() == {}


@pytest.mark.parametrize("key", ["history", "warm_start"])
def test_a_source_can_be_no_path_on_the_server(home, key):
    home.api("POST", "/studies", json=STUDY | {"name": "other"})
    inside = str(home.folder / "queue.db")
    for path in (inside, f"sqlite:///{inside}", "../queue.db", "..", ".", "other/..", "a\0", ""):
        answer = home.api("POST", "/studies", json=STUDY | {"search": {key: [path]}})
        assert answer.status_code == 403, path
    answer = home.api("POST", "/studies", json=STUDY | {"search": {key: ["othr"]}})
    assert "Did you mean 'other'?" in answer.json()["error"] and len(home.states()) == 1
