"""queue.db. Its layout is a stored format."""

import sqlite3
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import JSON, Column, Float, Integer, Table, Text

from hpsearch.errors import InputError
from hpsearch.formats import check_format

FORMAT = 1
_metadata = sql.MetaData()

studies = Table(
    "studies",
    _metadata,
    Column("name", Text, primary_key=True),
    Column("study", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("submitted", Float, nullable=False),
    Column("queued", Float, nullable=False),
    Column("spent", Float, nullable=False),
    Column("standing", JSON, nullable=False),
)
leases = Table(
    "leases",
    _metadata,
    Column("lease", Text, primary_key=True),
    Column("study", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("params", JSON, nullable=False),
    Column("curve", JSON, nullable=False),
    Column("outcome", Text),
    sql.UniqueConstraint("study", "key"),
)


def open_database(path: Path) -> sql.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
        # With a write-ahead log this survives any crash of ours, with no sync for each commit.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    engine = sql.create_engine(
        "sqlite://", creator=connect, poolclass=sql.QueuePool, max_overflow=-1
    )
    try:
        with engine.begin() as connection:
            if found := connection.exec_driver_sql("PRAGMA user_version").scalar():
                check_format(found, FORMAT, str(path))
            else:
                connection.exec_driver_sql("BEGIN")  # Python's driver begins none for CREATE TABLE.
                _metadata.create_all(connection, checkfirst=False)
                connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")
    except (sql.exc.DBAPIError, sqlite3.Error) as error:
        said = getattr(error, "orig", error)
        raise InputError(f"cannot use {path}: {said}. It was left as it is.") from None
    return engine
