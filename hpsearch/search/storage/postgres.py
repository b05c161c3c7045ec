"""Connections to a PostgreSQL server."""

from typing import Any

from optuna.storages import RDBStorage

from hpsearch.search.job import derive_seed
from hpsearch.spec.database_url import DatabaseUrl
from hpsearch.utils.errors import InputError, SearchError

_DIALECT = "postgresql+psycopg://"
_CONNECT_SECONDS = 10


def server_storage(url: DatabaseUrl, writing: bool, sole_writer_of: str | None) -> RDBStorage:
    # A connection may have been dropped while a long trial ran.
    options: dict[str, Any] = {"creator": _Connector(url, None).connect, "pool_pre_ping": True}
    storage = RDBStorage(_DIALECT, options, skip_table_creation=not writing)
    if sole_writer_of is None:
        return storage
    storage.engine.dispose()  # It has made and checked the tables, which takes two connections.
    # A lock ends with its connection. With no other to write on, nothing is written without it.
    alone = {"creator": _Connector(url, sole_writer_of).connect, "pool_size": 1, "max_overflow": 0}
    return RDBStorage(
        _DIALECT, options | alone, skip_compatibility_check=True, skip_table_creation=True
    )


class _Connector:
    def __init__(self, url: DatabaseUrl, study: str | None) -> None:
        self._url, self._study = url, study
        self._arguments: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS}
        self._arguments |= url.connection_arguments()
        self._has_held_lock = False

    def connect(self) -> Any:
        import psycopg

        connection = psycopg.connect(**self._arguments)
        if self._study is None:
            return connection
        try:
            # A connection that has just been ended takes a moment to let go.
            connection.execute("SET LOCAL lock_timeout = '1s'")
            connection.execute("SELECT pg_advisory_lock(%s)", [derive_seed("study", self._study)])
            connection.commit()
        except psycopg.errors.LockNotAvailable:
            connection.close()
            taken = f"another run is using the study '{self._study}' in {self._url}."
            if self._has_held_lock:
                message = f"the server ended this run's connection, and with it the lock: {taken}"
                raise SearchError(f"{message} This run has stopped writing.") from None
            raise InputError(taken) from None
        self._has_held_lock = True
        return connection
