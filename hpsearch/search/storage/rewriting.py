"""Storing a study's trials again under new distributions, since Optuna lets none be changed.

A whole copy exists under one of two names at every moment.
"""

from contextlib import suppress

import optuna

from hpsearch.search.storage import records, rows
from hpsearch.search.storage.database import Access
from hpsearch.search.storage.study import StoredStudy
from hpsearch.spec.objectives import Objectives


def spare_name(name: str) -> str:
    return f"{name} (being rewritten)"


def rewrite(
    study: StoredStudy, distributions: records.Distributions, objectives: Objectives
) -> StoredStudy:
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
    for name in sorted(attributes, key=lambda name: name == records.ATTRIBUTE):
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
