"""Connecting to a study's database, and saying what went wrong with it."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage

from hpsearch.search.job import derive_seed
from hpsearch.search.storage import schema
from hpsearch.spec.database_url import DatabaseUrl, parse_url
from hpsearch.utils.errors import InputError, SearchError

_compatible: set[str] = set()
"""The versions of the tables that Optuna has accepted. Its check takes longer than the opening."""
_LOCK_WAIT_SECONDS = 600
_LOCK_WAIT_AT_START_SECONDS = 60
_LOCKED = ("SQLITE_BUSY", "SQLITE_LOCKED")
FAULTS = (StorageInternalError, sqlalchemy.exc.SQLAlchemyError, sqlite3.Error)
_DIALECT = "postgresql+psycopg://"
_CONNECT_SECONDS = 10
# Folders that a virtual machine shares with its host lack shared memory in the same way.
_NETWORK = re.compile(
    r"nfs\d*|cifs|smb\w*|afs|afpfs|ceph|glusterfs|lustre|gpfs|beegfs|panfs|wekafs|gfs2|ocfs2|"
    r"webdav|davfs|9p|virtiofs|vboxsf|drvfs|(mac|osx)?fuse(\.(?!.*overlay).*)?"
)


@dataclass(frozen=True)
class Access:
    engine: sqlalchemy.Engine
    storage: Callable[[], RDBStorage]
    """Optuna's own way in. It is slow to load, and a new study in a file never needs it."""


@dataclass(frozen=True)
class Database:
    """A SQLite file or, if `url` is given, a PostgreSQL database."""

    file: Path
    url: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return str(parse_url(self.url)) if self.url else str(self.file)

    @property
    def is_there(self) -> bool:
        """Whether it may hold a study. Opening a file that is not there would make it."""
        return bool(self.url or (self.file.is_file() and self.file.stat().st_size))

    def connect(self, writing: bool, sole_writer_of: str | None = None) -> RDBStorage:
        """`sole_writer_of` locks a study on a server. A file has its folder's lock."""
        try:
            if self.url:
                return _server_storage(parse_url(self.url), writing, sole_writer_of)
            return self._connect_to_file(writing)
        except SearchError:
            raise
        except RuntimeError as error:  # Optuna says so if another release laid out the tables.
            raise SearchError(f"cannot use {self}: {error}") from None

    @contextmanager
    def write_access(self, study: str) -> Iterator[Access]:
        """Access for a study's one writer, once the tables are known to be those of `schema`."""
        with ExitStack() as stack:

            @cache
            def storage() -> RDBStorage:
                opened = self.connect(writing=True, sole_writer_of=study)
                stack.callback(opened.engine.dispose)
                return opened

            if self.url:
                engine = storage().engine
            else:
                self._prepare_file()
                engine = sqlalchemy.create_engine("sqlite://", pool=self._pool(writing=True))
                stack.callback(engine.dispose)
                _lay_out_if_empty(engine)
            if schema.revision(engine) != schema.REVISION:
                storage()  # Optuna finishes a layout that it began, or says how to upgrade one.
            if (found := schema.revision(engine)) != schema.REVISION:
                raise SearchError(
                    f"cannot use {self}: its tables have Optuna's layout {found}, and this "
                    f"hpsearch writes {schema.REVISION}. Upgrade hpsearch."
                )
            yield Access(engine, storage)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """The file as it stands at one moment. This is safe during a run."""
        if not self.file.is_file():
            raise SearchError(f"{self.file} is missing.")
        with self.explaining_errors(), closing(self._open_file(writing=False)) as connection:
            connection.execute("BEGIN")
            yield connection

    def note_scored(self, count: int) -> None:
        """Keep a count outside SQLite, which cannot tell that its write-ahead log has gone."""
        if not self.url:
            with suppress(OSError):  # A full disk is for the database to report.
                self._count_file.write_text(str(count))

    @property
    def _count_file(self) -> Path:
        return self.file.with_name(f".{self.file.name}.scored")

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            root: BaseException = error
            while root.__cause__ is not None:
                root = root.__cause__
            raise SearchError(self._explain(root)) from None

    def _explain(self, error: BaseException) -> str:
        said = " ".join(str(error).split())
        if self.url:
            secrets = parse_url(self.url).secrets
            for secret in secrets.values():
                said = said.replace(secret, "***")
            if "password" in said and "password" not in secrets:
                said += ". Put it in the study file's URL, in PGPASSWORD or in ~/.pgpass."
            return f"cannot use the database {self}: {said}"
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            advice = "The disk may be full. Make room and run again: stored trials are kept."
        elif code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            advice = "Its folder must be writable."
        elif code.startswith(_LOCKED):
            advice = "Close the program that holds it and run again."
        else:
            advice = "It is damaged and was left as it is. Restore a copy, or use another --out."
        return f"cannot use {self}: {said}. {advice}"

    def _connect_to_file(self, writing: bool) -> RDBStorage:
        if not writing and not self.file.is_file():
            raise SearchError(f"{self.file} is missing.")
        if writing:
            self._prepare_file()
        elif self.file.stat().st_size:
            with closing(self._open_file(writing=False)) as connection:
                self._refuse_if_emptied(connection)
        pool = self._pool(writing)
        try:
            opened = partial(
                RDBStorage, "sqlite://", {"pool": pool}, skip_table_creation=not writing
            )
            storage = opened(skip_compatibility_check=True)
            if (version := storage.get_current_version()) not in _compatible:
                opened()
                _compatible.add(version)
            return storage
        except BaseException:
            pool.dispose()
            raise

    def _pool(self, writing: bool) -> sqlalchemy.QueuePool:
        # Connecting by function keeps the path out of a URL, where `{`, `?` and `%` mean things.
        creator: Callable[[], Any] = partial(self._open_file, writing)
        return sqlalchemy.QueuePool(creator)

    def _open_file(
        self, writing: bool, wait: float = _LOCK_WAIT_SECONDS, alone: bool = False
    ) -> sqlite3.Connection:
        address = self.file.absolute().as_uri()
        has_log = self.file.with_name(f"{self.file.name}-wal").exists()
        if not (writing or has_log or os.access(self.file.parent, os.W_OK)):
            address += "?immutable=1"  # Even a reader would otherwise have to make the log.
        connection = sqlite3.connect(address, wait, check_same_thread=False, uri=True)
        try:
            if alone:  # A write-ahead log can then be read without shared memory.
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            # A trial that is said to be stored survives a power cut. The writer's batches share it.
            connection.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _prepare_file(self) -> None:
        # Waiting here rather than in SQLite lets Ctrl-C through.
        deadline = time.monotonic() + _LOCK_WAIT_AT_START_SECONDS
        while True:
            try:
                return self._check_file()
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith(_LOCKED) or time.monotonic() > deadline:
                    raise

    def _check_file(self) -> None:
        remote = _is_on_network(self.file)
        with closing(self._open_file(writing=True, wait=0.2, alone=remote)) as connection:
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            self._refuse_if_emptied(connection)
            self._refuse_if_behind(connection)
            # With WAL, readers such as the Dashboard never block the writer. It needs memory that
            # they all share, which a network disk cannot give.
            connection.execute(f"PRAGMA journal_mode = {'DELETE' if remote else 'WAL'}")
            connection.execute("BEGIN IMMEDIATE")

    def _refuse_if_emptied(self, connection: sqlite3.Connection) -> None:
        """A run folder gets its study.yaml only once the database has its tables."""
        was_begun = self.file.with_name("study.yaml").exists() and self.file.stat().st_size
        if was_begun and connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            raise InputError(
                f"{self} is empty, though a run has written to it. {self._lost_log} Put that "
                "file back, or start again with another --out."
            )

    def _refuse_if_behind(self, connection: sqlite3.Connection) -> None:
        try:
            noted = int(self._count_file.read_text())
        except (OSError, ValueError):
            return
        is_laid_out = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'trials'")
        query = "SELECT count(*) FROM trials WHERE state IN ('COMPLETE', 'PRUNED')"
        found = connection.execute(query).fetchone()[0] if is_laid_out.fetchall() else 0
        if found < noted:
            raise InputError(
                f"{self} holds {found} of the {noted} scored trials that were stored. "
                f"{self._lost_log} Or the study was deleted in the Dashboard. "
                "Restore the database, or use another --out. "
                f"To go on without them, delete {self._count_file}."
            )

    @property
    def _lost_log(self) -> str:
        return (
            f"After a kill the latest trials are in its write-ahead log, {self.file.name}-wal, "
            "which may have been deleted or left out of a copy."
        )


def _lay_out_if_empty(engine: sqlalchemy.Engine) -> None:
    with engine.begin() as connection:
        if connection.exec_driver_sql("SELECT 1 FROM sqlite_master").first() is None:
            connection.exec_driver_sql("BEGIN")  # Python's driver begins none for CREATE TABLE.
            schema.create(connection)


def _server_storage(url: DatabaseUrl, writing: bool, sole_writer_of: str | None) -> RDBStorage:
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


def _is_on_network(path: Path) -> bool:
    place = path.resolve()
    # Of two mounts on one folder, the later hides the earlier.
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((mounts[folder] for folder in (place, *place.parents) if folder in mounts), "")
    return _NETWORK.fullmatch(kind) is not None
