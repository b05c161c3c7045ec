"""A study as a whole in the database: its row, its attributes, and rewriting it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import optuna
from optuna.trial import FrozenTrial

from hpsearch.search.storage import records, rows
from hpsearch.search.storage.database import Access
from hpsearch.search.storage.records import ATTRIBUTE
from hpsearch.search.storage.schema import study_system_attributes, study_user_attributes
from hpsearch.spec.objectives import Objectives
from hpsearch.utils import migrations
from hpsearch.utils.migrations import check_format

FORMAT = 3
METRIC_NAMES = "study:metric_names"
"""Where Optuna keeps the names of several metrics."""


@dataclass(frozen=True)
class StoredStudy:
    access: Access
    name: str
    id: int

    @classmethod
    def find(cls, access: Access, name: str) -> Self | None:
        with access.engine.connect() as connection:
            found = rows.find_study(connection, name)
        return None if found is None else cls(access, name, found)

    @classmethod
    def create(cls, access: Access, name: str, objectives: Objectives) -> Self:
        with access.engine.begin() as connection:
            study = rows.add_study(connection, name, *objectives.directions)
            if objectives.has_several_metrics:
                names = list(objectives.metrics)
                rows.set_study_attribute(
                    connection, study_system_attributes, study, METRIC_NAMES, names
                )
        return cls(access, name, study)

    def delete(self) -> None:
        self.access.storage().delete_study(self.id)

    def attributes(self) -> dict[str, Any]:
        """Our record of the study. It is empty if hpsearch has written none."""
        with self.access.engine.connect() as connection:
            found = rows.study_attribute(connection, study_user_attributes, self.id, ATTRIBUTE)
        return current_attributes(found, self.name)

    def set_attributes(self, **values: Any) -> None:
        merged = self.attributes() | values | {"format": FORMAT}
        with self.access.engine.begin() as connection:
            rows.set_study_attribute(connection, study_user_attributes, self.id, ATTRIBUTE, merged)

    def trials(self) -> list[FrozenTrial]:
        with self.access.engine.connect() as connection:
            if not rows.has_trials(connection, self.id):
                return []
        return self.access.storage().get_all_trials(self.id, deepcopy=False)


def current_attributes(stored: dict[str, Any] | None, name: str) -> dict[str, Any]:
    """Our record of a study, in today's format."""
    if not stored:
        return {}
    check_format(stored.get("format"), FORMAT, f"the study '{name}'")
    return migrations.study_attributes(stored)


def spare_name(name: str) -> str:
    return f"{name} (being rewritten)"


def rewrite(
    study: StoredStudy, distributions: records.Distributions, objectives: Objectives
) -> StoredStudy:
    """Store the trials again under new distributions, since Optuna lets none be changed.

    A whole copy exists under one of two names at every moment.
    """
    access, storage = study.access, study.access.storage()
    spare = StoredStudy.create(access, spare_name(study.name), objectives)
    for old in study.trials():
        frozen = records.to_optuna(records.from_optuna(old), distributions, objectives)
        frozen.user_attrs |= old.user_attrs
        with access.engine.begin() as connection:
            rows.add_trial(connection, spare.id, frozen)
    for name, value in storage.get_study_system_attrs(study.id).items():
        storage.set_study_system_attr(spare.id, name, value)
    attributes = storage.get_study_user_attrs(study.id)
    for name in sorted(attributes, key=lambda name: name == ATTRIBUTE):
        storage.set_study_user_attr(spare.id, name, attributes[name])
    finish_rewrite(access, study.name)
    return StoredStudy(access, study.name, storage.get_study_id_from_name(study.name))


def finish_rewrite(access: Access, name: str) -> None:
    """Put a whole spare copy in the study's place, or drop a partial one."""
    if (spare := StoredStudy.find(access, spare_name(name))) is None:
        return
    if spare.attributes():  # They are set last, so the copy is whole.
        storage = access.storage()
        with suppress(KeyError):
            optuna.delete_study(study_name=name, storage=storage)
        optuna.copy_study(
            from_study_name=spare.name, from_storage=storage, to_storage=storage, to_study_name=name
        )
    spare.delete()
