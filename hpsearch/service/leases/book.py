"""The record of each time that a trial was handed out. It is what makes a retry safe."""

from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sql

from hpsearch.service.queue.tables import leases

LOST, WITHDRAWN, PRUNED = "lost", "withdrawn", "pruned"
"""Outcomes. Any other is the digest of what was told."""

_UPDATE = leases.update().where(leases.c.lease == sql.bindparam("own"))


@dataclass
class Lease:
    lease: str
    study: str
    key: str
    number: int
    params: dict[str, Any]
    curve: list[tuple[int, float, dict[str, float]]]
    """The reports so far, for a restart to go by."""
    outcome: str | None = None


class LeaseBook:
    def __init__(self, engine: sql.Engine, study: str) -> None:
        """`study` is its ID."""
        self._engine, self.study = engine, study

    def clear(self) -> None:
        with self._engine.begin() as connection:
            connection.execute(leases.delete().where(leases.c.study == self.study))

    def add(self, lease: Lease) -> None:
        with self._engine.begin() as connection:
            connection.execute(leases.insert(), asdict(lease))

    def save(self, lease: Lease) -> None:
        """Save a lease without a sync. An outcome follows from its trial, which has had one."""
        news = {"curve": [] if lease.outcome else lease.curve, "outcome": lease.outcome}
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            try:
                connection.execute(_UPDATE, {"own": lease.lease} | news)
                connection.commit()
            finally:
                connection.rollback()  # The setting cannot change within a transaction.
                connection.exec_driver_sql("PRAGMA synchronous = FULL")

    def find(self, **values: str) -> Lease | None:
        return next(iter(self.select(**values)), None)

    def select(self, **values: str | None) -> list[Lease]:
        """The study's leases that have these values."""
        query = leases.select().filter_by(study=self.study, **values)
        with self._engine.connect() as connection:
            return [Lease(**row) for row in connection.execute(query).mappings()]
