"""queue.db: the leases and sessions. With entries/ and tokens/, it is a stored format."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sql
from sqlalchemy import JSON, Column, Float, Integer, Table, Text

from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.status import final_status
from hpsearch.service.queue.studies import (
    ADMIN_NAME,
    STATUS_KEY,
    StudyState,
    read_entry,
    stored_entry,
    write_entry,
)
from hpsearch.spec import exact_json
from hpsearch.utils.errors import InputError
from hpsearch.utils.migrations import check_format

FORMAT = 3
_metadata = sql.MetaData()

sessions = Table(
    "sessions",
    _metadata,
    Column("digest", Text, primary_key=True),
    Column("token", Text, nullable=False),  # The name of the one that it was opened with.
    Column("expires", Float, nullable=False),
)
leases = Table(
    "leases",
    _metadata,
    Column("lease", Text, primary_key=True),
    Column("study", Text, nullable=False),  # Its ID, which a later one of its name lacks.
    Column("key", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("params", JSON, nullable=False),
    Column("curve", JSON, nullable=False),
    Column("outcome", Text),
    sql.UniqueConstraint("study", "key"),
)


def open_database(folder: ServiceFolder) -> sql.Engine:
    path = folder.queue

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        # What is acknowledged survives a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    engine = sql.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sql.QueuePool,
        max_overflow=-1,
        json_serializer=exact_json.dumps,
        json_deserializer=exact_json.loads,
    )
    try:
        with engine.begin() as connection:
            if found := connection.exec_driver_sql("PRAGMA user_version").scalar():
                check_format(found, FORMAT, str(path))
            if found != FORMAT:
                connection.exec_driver_sql("BEGIN")  # Python's driver begins none for CREATE TABLE.
                if not found:
                    _metadata.create_all(connection, checkfirst=False)
                for migrate in (_migrate_format_1, _migrate_format_2)[found - 1 :] if found else ():
                    migrate(connection, folder)
                connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")
    except (sql.exc.DBAPIError, sqlite3.Error) as error:
        said = getattr(error, "orig", error)
        raise InputError(f"cannot use {path}: {said}. It was left as it is.") from None
    return engine


def _migrate_format_1(connection: sql.Connection, folder: ServiceFolder) -> None:
    """Move the entries out of their table. One that has a file already is the later."""
    folder.lay_out()
    for row in connection.exec_driver_sql("SELECT * FROM studies").mappings().all():
        parsed = {key: json.loads(row[key]) for key in ("study", STATUS_KEY)}
        entry = stored_entry({**row, **parsed})
        if not folder.entry(entry.name).exists():
            write_entry(folder, entry)
        connection.execute(leases.update().where(leases.c.study == entry.name), {"study": entry.id})
    connection.exec_driver_sql("DROP TABLE studies")
    sessions.create(connection)


def _migrate_format_2(connection: sql.Connection, folder: ServiceFolder) -> None:
    """The one token is now `admin`'s, as is an entry with no owner. Statuses gain new keys."""
    connection.execute(sessions.update(), {"token": ADMIN_NAME})
    for entry in map(read_entry, folder.entries.glob("[!.]*.json")):
        with suppress(InputError):  # One damaged run must not keep the service from starting.
            if entry.state == StudyState.DONE and (summary := folder.run(entry.name).summary()):
                write_entry(folder, replace(entry, status=final_status(summary)))
