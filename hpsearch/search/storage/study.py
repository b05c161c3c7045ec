"""A study's own row in the database, and its attributes."""

from dataclasses import dataclass
from typing import Any, Self

from optuna.trial import FrozenTrial

from hpsearch.search.storage import rows
from hpsearch.search.storage.database import Access
from hpsearch.search.storage.records import ATTRIBUTE
from hpsearch.search.storage.schema import study_system_attributes, study_user_attributes
from hpsearch.spec.objectives import Objectives
from hpsearch.utils import migrations
from hpsearch.utils.formats import check_format

FORMAT = 3
_NAMES = "study:metric_names"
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
                rows.set_study_attribute(connection, study_system_attributes, study, _NAMES, names)
        return cls(access, name, study)

    def delete(self) -> None:
        self.access.storage().delete_study(self.id)

    def attributes(self) -> dict[str, Any]:
        """Our record of the study. It is empty if hpsearch has written none."""
        with self.access.engine.connect() as connection:
            found = rows.study_attribute(connection, study_user_attributes, self.id, ATTRIBUTE)
        if not found:
            return {}
        check_format(found.get("format"), FORMAT, f"the study '{self.name}'")
        return migrations.study_attributes(found)

    def set_attributes(self, **values: Any) -> None:
        merged = self.attributes() | values | {"format": FORMAT}
        with self.access.engine.begin() as connection:
            rows.set_study_attribute(connection, study_user_attributes, self.id, ATTRIBUTE, merged)

    def trials(self) -> list[FrozenTrial]:
        with self.access.engine.connect() as connection:
            if not rows.has_trials(connection, self.id):
                return []
        return self.access.storage().get_all_trials(self.id, deepcopy=False)
