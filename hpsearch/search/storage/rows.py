"""Studies and trials as rows of Optuna's tables, within the caller's transaction.

Optuna's public API commits once for each step, attribute and state of a trial.
"""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sql
from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial
from sqlalchemy import Connection, Table, bindparam

from hpsearch.search.storage import schema
from hpsearch.search.storage.schema import studies, trials

_IS_OPEN = (trials.c.state == "RUNNING") | (trials.c.state == "WAITING")
_IN_STUDY = trials.c.study_id == bindparam("study")
# Optuna numbers a study's trials in the order of their rows, whoever adds them.
_NEXT_NUMBER = (
    sql.select(trials.c.number + 1).where(_IN_STUDY).order_by(trials.c.trial_id.desc()).limit(1)
)
_ADD_TRIAL = trials.insert().values(
    study_id=bindparam("study"), number=sql.func.coalesce(_NEXT_NUMBER.scalar_subquery(), 0)
)
_UPDATE_TRIAL = trials.update().where(trials.c.trial_id == bindparam("trial"), _IS_OPEN)
_OPEN_TRIALS = sql.select(trials.c.number, trials.c.trial_id).where(_IN_STUDY, _IS_OPEN)
_LATER_TRIALS = (
    sql.select(trials.c.trial_id, trials.c.state)
    .where(_IN_STUDY, trials.c.trial_id > bindparam("after"))
    .order_by(trials.c.trial_id)
)
_TRIAL_ID = sql.select(trials.c.trial_id).where(_IN_STUDY, trials.c.number == bindparam("number"))
_ANY_TRIAL = sql.select(trials.c.trial_id).where(_IN_STUDY).limit(1)


def find_study(connection: Connection, name: str) -> int | None:
    return connection.scalar(sql.select(studies.c.study_id).where(studies.c.study_name == name))


def add_study(connection: Connection, name: str, *directions: str) -> int:
    study = _new_key(connection.execute(studies.insert(), {"study_name": name}))
    for place, direction in enumerate(directions):
        row = {"study_id": study, "direction": direction.upper(), "objective": place}
        connection.execute(schema.study_directions.insert(), row)
    return study


def study_attribute(connection: Connection, table: Table, study: int, key: str) -> Any:
    """The attribute, or None if the study lacks it, or is gone."""
    found = connection.scalar(_attribute_query(table), {"study": study, "key": key})
    return None if found is None else json.loads(found)


def set_study_attribute(
    connection: Connection, table: Table, study: int, key: str, value: Any
) -> None:
    _put(connection, table, [(study, key, json.dumps(value))])


def has_trials(connection: Connection, study: int) -> bool:
    return connection.scalar(_ANY_TRIAL, {"study": study}) is not None


def open_trials(connection: Connection, study: int) -> dict[int, int]:
    """The IDs of the unfinished trials, by number."""
    return {row.number: row.trial_id for row in connection.execute(_OPEN_TRIALS, {"study": study})}


def trial_id(connection: Connection, study: int, number: int) -> int:
    """A trial's ID, or 0 if there is no such trial."""
    return connection.scalar(_TRIAL_ID, {"study": study, "number": number}) or 0


def waiting_after(connection: Connection, study: int, after: int) -> list[int]:
    """The IDs above `after` of WAITING trials."""
    later = connection.execute(_LATER_TRIALS, {"study": study, "after": after})
    return [row.trial_id for row in later if row.state == "WAITING"]


def move_to_end(
    connection: Connection, study: int, keys: Sequence[int], after: int, count: int
) -> None:
    """Put enqueued trials last. They follow the ID `after`, up to which there are `count`."""
    for key in keys:  # The order is that of the IDs, and such a trial has only attributes.
        new = _new_key(connection.execute(_ADD_TRIAL, {"study": study, "state": "WAITING"}))
        for table in (schema.trial_user_attributes, schema.trial_system_attributes):
            connection.execute(table.update().where(table.c.trial_id == key).values(trial_id=new))
        connection.execute(trials.delete().where(trials.c.trial_id == key))
    later = connection.execute(_LATER_TRIALS, {"study": study, "after": after}).all()
    for number, row in enumerate(later, count):
        connection.execute(
            trials.update().where(trials.c.trial_id == row.trial_id).values(number=number)
        )


def add_trial(connection: Connection, study: int, trial: FrozenTrial) -> int:
    """Add a trial, and return its ID."""
    key = _new_key(connection.execute(_ADD_TRIAL, {"study": study} | _state_and_times(trial)))
    put_params(connection, key, trial)
    _put_outcome(connection, key, trial)
    return key


def put_params(connection: Connection, key: int, trial: FrozenTrial) -> None:
    params = [
        (key, name, axis.to_internal_repr(trial.params[name]), distribution_to_json(axis))
        for name, axis in trial.distributions.items()
    ]
    _put(connection, schema.trial_params, params)


def update_trial(connection: Connection, key: int, trial: FrozenTrial) -> bool:
    """Update a trial, or return False if the stored one has already ended or is gone."""
    if not connection.execute(_UPDATE_TRIAL, {"trial": key} | _state_and_times(trial)).rowcount:
        return False
    _put_outcome(connection, key, trial)
    return True


def reopen_trial(connection: Connection, key: int, trial: FrozenTrial) -> None:
    """Replace a finished trial with an unfinished one of the same settings."""
    connection.execute(trials.update().where(trials.c.trial_id == key), _state_and_times(trial))
    for table in (
        schema.trial_values,
        schema.trial_user_attributes,
        schema.trial_system_attributes,
    ):
        connection.execute(table.delete().where(table.c.trial_id == key))
    _put_outcome(connection, key, trial)


def _state_and_times(trial: FrozenTrial) -> dict[str, Any]:
    return {
        "state": trial.state.name,
        "datetime_start": _in_utc(trial.datetime_start),
        "datetime_complete": _in_utc(trial.datetime_complete),
    }


def _in_utc(time: datetime | None) -> datetime | None:
    return time and time.astimezone(UTC).replace(tzinfo=None)


def _put_outcome(connection: Connection, key: int, trial: FrozenTrial) -> None:
    # Optuna has a type for a report that is NaN, but cannot read such a final value.
    if trial.values is not None and not any(map(math.isnan, trial.values)):
        values = [(key, place, *_with_type(each)) for place, each in enumerate(trial.values)]
        _put(connection, schema.trial_values, values)
    reports = [(key, step, *_with_type(each)) for step, each in trial.intermediate_values.items()]
    _put(connection, schema.trial_intermediate_values, reports)
    _put(connection, schema.trial_user_attributes, _as_json(key, trial.user_attrs))
    _put(connection, schema.trial_system_attributes, _as_json(key, trial.system_attrs))


def _with_type(value: float) -> tuple[float | None, str]:
    if math.isfinite(value):
        return float(value), "FINITE"
    return None, "NAN" if math.isnan(value) else "INF_POS" if value > 0 else "INF_NEG"


def _as_json(key: int, attributes: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    return [(key, name, json.dumps(value)) for name, value in attributes.items()]


def _put(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Add or replace rows. Each holds the table's columns after its own ID."""
    if rows:
        mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        values = tuple(value for row in rows for value in row)
        connection.exec_driver_sql(_upsert(table, len(rows), mark), values)


@cache
def _upsert(table: Table, rows: int, mark: str) -> str:
    # All rows go in one statement: with `executemany`, each row would wait for the GIL.
    owner, name, *contents = columns = table.columns.keys()[1:]
    row = f"({', '.join([mark] * len(columns))})"
    return (
        f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {', '.join([row] * rows)} "
        f"ON CONFLICT ({owner}, {name}) DO UPDATE SET "
        + ", ".join(f"{column} = excluded.{column}" for column in contents)
    )


@cache
def _attribute_query(table: Table) -> sql.Select:
    is_wanted = table.c.study_id == bindparam("study"), table.c["key"] == bindparam("key")
    return sql.select(table.c.value_json).where(*is_wanted)


def _new_key(result: sql.CursorResult) -> int:
    assert result.inserted_primary_key is not None
    return result.inserted_primary_key[0]
