"""Our writer of Optuna's tables, against Optuna's own writer and reader."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import optuna
import pytest
import sqlalchemy

from hpsearch.search.storage import schema
from hpsearch.search.storage.store import StudyKey, open_store, read_trials
from hpsearch.spec.dimensions import Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import SearchError

LINE = Space({"x": Range(low=0.0, high=1.0)}, {})
KEY = StudyKey("s", Objectives.to("minimize"), {})


def contents(file):
    with closing(sqlite3.connect(file)) as connection:
        return sorted(connection.iterdump())


def test_a_new_database_is_the_one_that_optuna_makes(database, tmp_path):
    with database.write_access("s"):
        pass
    theirs = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'theirs.db'}")
    assert theirs.get_head_version() == schema.REVISION
    theirs.engine.dispose()
    assert contents(database.file) == contents(tmp_path / "theirs.db")


def test_optuna_reads_our_rows_as_it_reads_its_own(database, compare_writers):
    compare_writers(database)


def test_trials_share_one_transaction_and_are_stored_whole_or_not_at_all(database, request):
    running = Trial(0, {"x": 0.5}, State.RUNNING, curve=((1, 0.9),))
    done = replace(running, state=State.COMPLETE, value=0.1)
    commits = []
    watch = (sqlalchemy.Engine, "commit", commits.append)
    with open_store(database, KEY, LINE) as store:
        store.table.write(running)
        with pytest.raises(TypeError, match="JSON"):
            store.table.write(done, replace(done, number=1, details={"bad": object()}))
        assert [trial.state for trial in read_trials(database, "s")] == ["RUNNING"]
        sqlalchemy.event.listen(*watch)
        request.addfinalizer(lambda: sqlalchemy.event.remove(*watch))
        store.table.write(done, replace(done, number=1))
        assert len(commits) == 1
    assert [trial.value for trial in read_trials(database, "s")] == [0.1, 0.1]


def test_a_trial_ended_from_outside_stands_and_the_rest_of_its_batch_is_stored(database):
    running = [Trial(number, {"x": 0.5}, State.RUNNING) for number in range(2)]
    with open_store(database, KEY, LINE) as store:
        store.table.write(*running)
        outside = optuna.load_study(study_name="s", storage=f"sqlite:///{database.file}")
        outside.tell(0, state=optuna.trial.TrialState.FAIL)
        store.table.write(*(replace(each, state=State.COMPLETE, value=0.1) for each in running))
    assert list(store.table.overruled) == [0]
    assert [(each.state.name, each.value) for each in outside.trials] == [
        ("FAIL", None),
        ("COMPLETE", 0.1),
    ]


@pytest.mark.parametrize(
    ("revision", "advice"), [("v3.0.0.d", "optuna storage upgrade"), ("v99", "updating optuna")]
)
def test_another_layout_is_refused_and_left_as_it_is(database, revision, advice):
    with open_store(database, KEY, LINE):
        pass
    with closing(sqlite3.connect(database.file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])
    before = contents(database.file)
    with pytest.raises(SearchError, match=advice), open_store(database, KEY, LINE):
        pass
    assert contents(database.file) == before


def test_a_layout_that_optuna_knows_and_we_do_not_is_refused(database, monkeypatch):
    optuna.storages.RDBStorage(f"sqlite:///{database.file}").engine.dispose()
    monkeypatch.setattr(schema, "REVISION", "v3.0.0.d")
    with pytest.raises(SearchError, match="Upgrade hpsearch"), open_store(database, KEY, LINE):
        pass


@pytest.mark.slow
def test_a_new_study_loads_neither_alembic_nor_the_orm(tmp_path):
    program = (
        "import pathlib, sys\n"
        "from hpsearch.search.storage.store import Database, Space, State, StudyKey, Trial\n"
        "from hpsearch.search.storage.store import open_store\n"
        "from hpsearch.spec.objectives import Objectives\n"
        "key = StudyKey('s', Objectives.to('minimize'), {})\n"
        "with open_store(Database(pathlib.Path(sys.argv[1])), key, Space({}, {})) as store:\n"
        "    store.table.write(Trial(0, {}, State.COMPLETE, 0.5))\n"
        "    store.table.look_for_changes()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path / "db"], text=True)
    assert {"alembic", "sqlalchemy.orm", "sqlalchemy"} & set(loaded.split()) == {"sqlalchemy"}
