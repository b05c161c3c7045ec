"""The layout of Optuna's tables.

Optuna's own description of them loads SQLAlchemy's ORM and Alembic, which takes half a second.
A test holds the two equal.
"""

from typing import Any

import optuna
import sqlalchemy as sql
from sqlalchemy import Column, DateTime, Enum, Float, Integer, String, Table, Text

REVISION = "v3.2.0.a"
_SCHEMA_VERSION = 12

_NAME, _NUMBER = String(512), Float(53)
_DIRECTION = Enum("NOT_SET", "MINIMIZE", "MAXIMIZE", name="studydirection")
_STATE = Enum("RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING", name="trialstate")
_VALUE = Enum("FINITE", "INF_POS", "INF_NEG", name="trialvaluetype")
_REPORT = Enum("FINITE", "INF_POS", "INF_NEG", "NAN", name="trialintermediatevaluetype")
_metadata = sql.MetaData()


def _table(name: str, key: str, *parts: Any, unique: tuple[str, ...] = ()) -> Table:
    constraints = [sql.UniqueConstraint(*unique)] if unique else []
    return Table(name, _metadata, Column(key, Integer, primary_key=True), *parts, *constraints)


def _owner(kind: str, **options: Any) -> Column:
    table = "studies" if kind == "study" else "trials"
    return Column(f"{kind}_id", Integer, sql.ForeignKey(f"{table}.{kind}_id"), **options)


def _attributes(owner: str, kind: str) -> Table:
    name = f"{owner}_{kind}_attribute"
    columns = _owner(owner), Column("key", _NAME), Column("value_json", Text)
    return _table(f"{name}s", f"{name}_id", *columns, unique=(f"{owner}_id", "key"))


studies = _table(
    "studies", "study_id", Column("study_name", _NAME, index=True, unique=True, nullable=False)
)
study_directions = _table(
    "study_directions",
    "study_direction_id",
    Column("direction", _DIRECTION, nullable=False),
    _owner("study", nullable=False),
    Column("objective", Integer, nullable=False),
    unique=("study_id", "objective"),
)
study_user_attributes = _attributes("study", "user")
study_system_attributes = _attributes("study", "system")
trials = _table(
    "trials",
    "trial_id",
    Column("number", Integer),
    _owner("study", index=True),
    Column("state", _STATE, nullable=False),
    Column("datetime_start", DateTime),
    Column("datetime_complete", DateTime),
)
trial_user_attributes = _attributes("trial", "user")
trial_system_attributes = _attributes("trial", "system")
trial_params = _table(
    "trial_params",
    "param_id",
    _owner("trial"),
    Column("param_name", _NAME),
    Column("param_value", _NUMBER),
    Column("distribution_json", Text),
    unique=("trial_id", "param_name"),
)
trial_values = _table(
    "trial_values",
    "trial_value_id",
    _owner("trial", nullable=False),
    Column("objective", Integer, nullable=False),
    Column("value", _NUMBER),
    Column("value_type", _VALUE, nullable=False),
    unique=("trial_id", "objective"),
)
trial_intermediate_values = _table(
    "trial_intermediate_values",
    "trial_intermediate_value_id",
    _owner("trial", nullable=False),
    Column("step", Integer, nullable=False),
    Column("intermediate_value", _NUMBER),
    Column("intermediate_value_type", _REPORT, nullable=False),
    unique=("trial_id", "step"),
)
_table(
    "trial_heartbeats",
    "trial_heartbeat_id",
    _owner("trial", nullable=False),
    Column("heartbeat", DateTime, nullable=False),
    unique=("trial_id",),
)
_version_info = _table(
    "version_info",
    "version_info_id",
    Column("schema_version", Integer),
    Column("library_version", String(256)),
    sql.CheckConstraint("version_info_id=1"),
)
_alembic_version = Table(
    "alembic_version",
    _metadata,
    Column("version_num", String(32), nullable=False),
    sql.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def create(connection: sql.Connection) -> None:
    """Lay out an empty database."""
    _metadata.create_all(connection, checkfirst=False)
    versions = {"schema_version": _SCHEMA_VERSION, "library_version": optuna.__version__}
    connection.execute(_version_info.insert(), {"version_info_id": 1} | versions)
    connection.execute(_alembic_version.insert(), {"version_num": REVISION})


def revision(engine: sql.Engine) -> str | None:
    """The revision of a database's layout, or None if it has not been laid out."""
    with engine.connect() as connection:
        is_laid_out = sql.inspect(connection).has_table(_alembic_version.name)
        return connection.scalar(_alembic_version.select()) if is_laid_out else None
