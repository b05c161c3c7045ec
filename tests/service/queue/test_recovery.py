"""The queue after a crash or a restored backup."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hpsearch import Client
from hpsearch.search.storage.database import Database
from hpsearch.service.users import ADMIN
from hpsearch.utils.errors import InputError
from tests.fixtures.service import STUDY


def test_no_study_is_lost_with_an_older_queue_or_with_its_entry(home):
    client = Client()
    next(client.trials(client.submit(STUDY | {"name": "reused", "space": {"x": [7]}})))
    home.stack.close()
    shutil.copy(home.folder / "queue.db", "older.db")
    home.start()
    home.service.cancel("reused", ADMIN)
    home.service.delete("reused", ADMIN)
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
        assert queue.execute("PRAGMA user_version").fetchone() == (3,)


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
