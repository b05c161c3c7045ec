import math
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import count

import optuna
import pytest
import sqlalchemy

from hpsearch.search.job import Failure
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import read_trials
from hpsearch.utils.errors import InputError, SearchError

SPACE = {"x": {"low": 0.1, "high": 1.0}, "layers": [[8], [8, 4]]}


def falling(params):
    return [1.0, 0.5, params.get("x") or 0.0]


def load(database):
    return optuna.load_study(study_name="s", storage=f"sqlite:///{database.file}")


def test_optuna_opens_the_database(search, database):
    ours = search(falling, SPACE, database=database, trials=5).trials
    study = load(database)
    assert study.best_value == min(trial.params["x"] for trial in ours)
    assert {trial.params["layers"] for trial in study.trials} == {"8", "8-4"}
    assert study.trials[0].intermediate_values == dict(ours[0].curve)
    assert read_trials(database, "s") == ours


@pytest.mark.parametrize(
    "edit",
    [
        {"x": {"low": 0.001, "high": 5.0}},
        {"x": {"low": 0.4, "high": 0.5}},
        {"x": {"low": 0.1, "high": 1.0, "scale": "log", "or": None}},
        {"x": [0.25, 2.0]},
        {"x": {"low": 1, "high": 9}},
        {"layers": [[2], [8, 4], [8]], "new": [True, False]},
        {"x": None, "layers": [[1], [2], [3]]},
    ],
    ids=str,
)
def test_history_carries_on_in_an_edited_space(search, database, edit):
    before = search(falling, SPACE, database=database, sampler="random", trials=10).trials
    space = {name: each for name, each in (SPACE | edit).items() if each is not None}
    after = search(falling, space, database=database, sampler="tpe", trials=12).trials
    lists = [len(each) if isinstance(each, list) else 12 for each in space.values()]
    total = min(math.prod(lists), 12)
    assert [replace(trial, set_aside="") for trial in after[:10]] == before
    assert sum(not trial.set_aside for trial in after) == total
    assert all(trial.params.keys() == space.keys() for trial in after[10:])
    assert read_trials(database, "s") == after
    assert len(load(database).trials) == len(after)
    assert optuna.get_all_study_names(f"sqlite:///{database.file}") == ["s"]


@pytest.mark.slow
def test_a_crash_at_any_write_of_a_rewrite_loses_nothing(search, database, tmp_path, request):
    before = search(falling, SPACE, database=database, trials=2).trials
    edited = SPACE | {"layers": [[8], [2]]}

    def crash(connection, cursor, statement, *_):
        is_write = re.match(r"INSERT INTO (studies|trials|study_u)|DELETE FROM studies", statement)
        if is_write and next(writes) == crash_at:
            raise KeyboardInterrupt

    watch = (sqlalchemy.Engine, "before_cursor_execute", crash)
    sqlalchemy.event.listen(*watch)
    request.addfinalizer(lambda: sqlalchemy.event.remove(*watch))
    for crash_at in count():
        writes, copy = count(), Database(shutil.copy(database.file, tmp_path / f"{crash_at}.db"))
        try:
            search(falling, edited, database=copy, trials=1)
            break
        except KeyboardInterrupt:
            after = search(falling, edited, database=copy, trials=1).trials
            assert [replace(trial, set_aside="") for trial in after] == before
    assert crash_at >= 10


def test_an_interrupted_trial_outside_a_narrowed_space_does_not_run(search, database):
    with pytest.raises(KeyboardInterrupt):
        search(falling, SPACE, database=database, start=[{"x": 1}], trials=3, interrupt_after=1)
    found = search(falling, SPACE | {"x": {"low": 0.1, "high": 0.5}}, database=database, trials=3)
    assert [trial.state for trial in found.trials] == ["FAIL", *["COMPLETE"] * 3]


def test_a_lowered_budget_holds_against_interrupted_trials(search, database):
    with pytest.raises(KeyboardInterrupt):
        search(falling, SPACE, database=database, trials=9, workers=4, interrupt_after=1)
    found = search(falling, SPACE, database=database, trials=2)
    assert [trial.state for trial in found.trials] == ["COMPLETE"] * 2 + ["WAITING"] * 2


def test_a_study_without_scores_may_be_changed(search, database):
    with pytest.raises(SearchError):
        search(lambda _: Failure("typo"), SPACE, database=database, identity={"c": 1}, trials=9)
    found = search(falling, SPACE, database=database, identity={"c": 2}, trials=2)
    assert [trial.state for trial in found.trials] == ["COMPLETE"] * 2
    with pytest.raises(InputError, match="c was 2 and is now 3"):
        search(falling, SPACE, database=database, identity={"c": 3}, trials=2)


def test_newer_and_foreign_studies_are_refused(search, database):
    search(falling, SPACE, database=database, trials=1)
    load(database).set_user_attr("hpsearch", {"format": 99})
    with pytest.raises(InputError, match=r"format 99.*upgrade hpsearch"):
        search(falling, SPACE, database=database, trials=2)
    with pytest.raises(InputError, match="format 99"):
        read_trials(database, "s")
    load(database).set_user_attr("hpsearch", {})
    with pytest.raises(InputError, match="not made by hpsearch"):
        search(falling, SPACE, database=database, trials=2)
    with closing(sqlite3.connect(database.file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'v99'")
    with pytest.raises(SearchError, match="updating optuna"):
        read_trials(database, "s")


def test_any_folder_name_will_do(search, tmp_path):
    (folder := tmp_path / "a {b}? 100% #é").mkdir()
    search(falling, SPACE, database=Database(folder / "study.db"), trials=1)
    assert len(read_trials(Database(folder / "study.db"), "s")) == 1
