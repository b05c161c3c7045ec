"""The record of each time that a trial was handed out. It is what makes a retry safe."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sql

from hpsearch.service.queue.tables import leases

LOST, WITHDRAWN, PRUNED, PAUSED = "lost", "withdrawn", "pruned", "paused"
"""Outcomes. Any other is the digest of what was told."""

_UPDATE = leases.update().where(leases.c.lease == sql.bindparam("own"))
_BY_LEASE = leases.select().where(leases.c.lease == sql.bindparam("own"))
_IN_STUDY = leases.c.study == sql.bindparam("name")
_BY_KEY = leases.select().where(_IN_STUDY, leases.c["key"] == sql.bindparam("own"))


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
            connection.execute(leases.delete().where(_IN_STUDY), {"name": self.study})

    def add(self, lease: Lease) -> None:
        with self._engine.begin() as connection:
            connection.execute(leases.insert(), asdict(lease))

    def save(self, lease: Lease) -> None:
        """Save a lease without a sync. An outcome follows from its trial, which has had one."""
        curve = [] if lease.outcome else lease.curve
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            try:
                connection.execute(
                    _UPDATE, {"own": lease.lease, "curve": curve, "outcome": lease.outcome}
                )
                connection.commit()
            finally:
                connection.rollback()  # The setting cannot change within a transaction.
                connection.exec_driver_sql("PRAGMA synchronous = FULL")

    def by_key(self, key: str) -> Lease | None:
        return next(iter(self._select(_BY_KEY, own=key, name=self.study)), None)

    def by_lease(self, lease: str) -> Lease | None:
        return next(
            (each for each in self._select(_BY_LEASE, own=lease) if each.study == self.study), None
        )

    def open_ones(self) -> list[Lease]:
        query = leases.select().where(_IN_STUDY, leases.c.outcome.is_(None))
        return self._select(query, name=self.study)

    def losses(self) -> Counter[int]:
        """The number of lost leases of each trial."""
        query = leases.select().where(_IN_STUDY, leases.c.outcome == LOST)
        return Counter(each.number for each in self._select(query, name=self.study))

    def _select(self, query: sql.Select, **values: str) -> list[Lease]:
        with self._engine.connect() as connection:
            return [Lease(**row) for row in connection.execute(query, values).mappings()]
