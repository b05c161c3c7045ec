"""A study in its database: opening it, checking that it is the same study, and writing trials."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import Connection

from hpsearch.search import set_aside as standing
from hpsearch.search.job import Fidelity
from hpsearch.search.storage import identity, records, rows
from hpsearch.search.storage.database import FAULTS, Database, WriteAccess
from hpsearch.search.storage.schema import study_system_attributes, study_user_attributes
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.formats import check_format

FORMAT = 3
_SCORED = (TrialState.COMPLETE, TrialState.PRUNED)
_NAMES = "study:metric_names"
"""Where Optuna keeps the names of several metrics."""
_WRITER = "hpsearch:writer"
_AFRESH = "Undo the change, or start afresh with another --out (or, in PostgreSQL, another name)."


@dataclass(frozen=True)
class StudyKey:
    name: str
    objectives: Objectives
    identity: dict[str, Any]
    """All that must stay the same for scores to be comparable, by study file key."""
    start: Sequence[Params] = ()
    same_code: bool = False
    """Whether the user says that the last edit of their code changes no score."""


class Store:
    """The one writer of a study. Use `open_store`."""

    def __init__(
        self, access: WriteAccess, key: StudyKey, space: Space, note_scored: Callable[[int], None]
    ) -> None:
        self._engine, self._storage = access.engine, access.storage
        self._key, self._note_scored = key, note_scored
        self.overruled: dict[int, Trial] = {}
        """The trials that someone else has ended, as the Dashboard can, by number."""
        self._spare = _spare_name(key.name)
        self._finish_rewrite()
        found = self._find(key.name)
        self._id = self._create(key.name) if found is None else found
        stored = self._read_trials()
        if not self._is_same_study(stored):
            if found is not None:
                self._storage().delete_study(found)
                self._id, stored = self._create(key.name), []
            self._set_attributes(self._id, format=FORMAT, identity=identity.binding(key.identity))
        self.trials = [records.from_optuna(frozen) for frozen in stored]
        wanted = records.distributions_for(space, self.trials)
        in_use = {name: each for frozen in stored for name, each in frozen.distributions.items()}
        agreed = records.reconcile({name: wanted[name] for name in space.dimensions}, in_use)
        self._distributions = wanted if agreed is None else agreed
        # Each trial's row says how far it is past the limits.
        has_new_limits = self._attributes().get("limits", {}) != key.objectives.constraints
        if agreed is None or (stored and has_new_limits):
            self._rewrite(stored)
        if has_new_limits:
            self._set_attributes(self._id, format=FORMAT, limits=key.objectives.constraints)
        self._token = uuid.uuid4().hex
        with self._engine.begin() as connection:
            self._open = rows.open_trials(connection, self._id)
            rows.set_study_attribute(
                connection, study_system_attributes, self._id, _WRITER, self._token
            )
        self._scored = sum(trial.value is not None for trial in self.trials)
        sources = key.identity.get(identity.SOURCES, {})
        versions = standing.stored_versions(self._attributes())
        versions = standing.with_today(versions, sources, self.trials, key.same_code)
        self._code = versions[-1].number
        self.suspend()
        self._drop_interrupted_outside(space)
        aside = standing.set_aside(self.trials, versions, space, key.start)
        # Stored, so that a reader needs neither the space nor the code.
        self._set_attributes(self._id, format=FORMAT, code=list(map(asdict, versions)), aside=aside)
        self.trials = standing.marked(self.trials, aside)
        self.warnings = standing.warnings_of(aside)

    @property
    def abandoned(self) -> set[int]:
        """Trials that failed for a reason outside their settings. They count for nothing."""
        return set(self._attributes().get("abandoned", ()))

    def abandon(self, numbers: Sequence[int]) -> None:
        self._check_still_ours()
        self._set_attributes(self._id, abandoned=sorted({*self.abandoned, *numbers}))

    @property
    def fidelity(self) -> Fidelity | None:
        """That of the stored scores, if there are any."""
        if not any(trial.value is not None for trial in self.trials):
            return None
        return Fidelity(**self._attributes().get("effort", {}))

    def set_fidelity(self, fidelity: Fidelity) -> None:
        self._set_attributes(self._id, format=FORMAT, effort=asdict(fidelity))

    def suspend(self) -> None:
        """Mark the trials that are RUNNING as WAITING."""
        self.write(*(suspended(self.trials[number]) for number in self._open))

    def has_row(self, number: int) -> bool:
        return number < len(self.trials)

    def write(self, *trials: Trial) -> None:
        """Store trials as they now stand, in one transaction. New trials must come in order."""
        wanted = [replace(t, code=self._code) for t in trials if t.number not in self.overruled]
        if not wanted:
            return
        try:
            with self._engine.begin() as connection:
                keys = [self._write(connection, trial) for trial in wanted]
                self._check_writer(connection)  # Last, since SQLite is locked by the first write.
        except FAULTS:
            self._check_still_ours()  # The study may have gone before or during the write.
            raise
        scores = 0
        for trial, key in zip(wanted, keys, strict=True):
            if key is None:
                self._give_way(trial.number)
                continue
            self.trials[trial.number : trial.number + 1] = [trial]
            scores += trial.value is not None
            if trial.is_finished:
                self._open.pop(trial.number, None)
            else:
                self._open[trial.number] = key
        if scores:
            self._scored += scores
            self._note_scored(self._scored)

    def look_for_changes(self) -> None:
        """Notice what others have done to the study. On a server, this also renews a lost lock."""
        with suppress(KeyError, *FAULTS):  # It may be back before there is anything to write.
            with self._engine.connect() as connection:
                still_open = set(rows.open_trials(connection, self._id).values())
                self._check_writer(connection)
            for number in [n for n, key in self._open.items() if key not in still_open]:
                self._give_way(number)

    def _write(self, connection: Connection, trial: Trial) -> int | None:
        """The ID of the trial's row, or None if someone else has ended it."""
        frozen = records.to_optuna(trial, self._distributions, self._key.objectives)
        if not self.has_row(trial.number):
            return rows.add_trial(connection, self._id, frozen)
        key = self._open[trial.number]
        return key if rows.update_trial(connection, key, frozen) else None

    def _give_way(self, number: int) -> None:
        trial = records.from_optuna(self._storage().get_trial(self._open[number]))
        del self._open[number]
        self.trials[number] = self.overruled[number] = trial

    def _check_still_ours(self) -> None:
        with self._engine.connect() as connection:
            self._check_writer(connection)

    def _check_writer(self, connection: Connection) -> None:
        writer = rows.study_attribute(connection, study_system_attributes, self._id, _WRITER)
        if writer is None:
            raise SearchError(
                f"the study '{self._key.name}' was deleted or renamed while it ran, as Optuna "
                "Dashboard can do. To go on, give it its name back. To start again, use another "
                "--out."
            )
        if writer != self._token:
            raise SearchError(
                f"another run took over the study '{self._key.name}' while this one had lost its "
                "lock. This run has stopped writing. Run the same command to go on."
            )

    def _read_trials(self) -> list[FrozenTrial]:
        with self._engine.connect() as connection:
            if not rows.has_trials(connection, self._id):
                return []
        return self._storage().get_all_trials(self._id, deepcopy=False)

    def _find(self, name: str) -> int | None:
        with self._engine.connect() as connection:
            return rows.find_study(connection, name)

    def _create(self, name: str) -> int:
        with self._engine.begin() as connection:
            study = rows.add_study(
                connection, name, *(objectives := self._key.objectives).directions
            )
            if objectives.has_several_metrics:
                names = list(objectives.metrics)
                rows.set_study_attribute(connection, study_system_attributes, study, _NAMES, names)
            return study

    def _attributes(self, study: int | None = None) -> dict[str, Any]:
        study = self._id if study is None else study
        with self._engine.connect() as connection:
            found = rows.study_attribute(
                connection, study_user_attributes, study, records.ATTRIBUTE
            )
        return found or {}

    def _set_attributes(self, study: int, **values: Any) -> None:
        merged = self._attributes(study) | values
        with self._engine.begin() as connection:
            rows.set_study_attribute(
                connection, study_user_attributes, study, records.ATTRIBUTE, merged
            )

    def _is_same_study(self, stored: Sequence[FrozenTrial]) -> bool:
        """A different study may take the place of one that has no scores to lose."""
        attributes = self._attributes()
        if stored and not attributes:
            raise InputError(f"the stored study '{self._key.name}' was not made by hpsearch.")
        if not attributes:
            return False
        check_format(attributes.get("format"), FORMAT, f"the study '{self._key.name}'")
        changed = identity.changes(attributes["identity"], self._key.identity)
        if changed and any(frozen.state in _SCORED for frozen in stored):
            changes = "; ".join(changed.values())
            message = f"{changes}. The stored trials' scores would not be comparable. {_AFRESH}"
            raise InputError(message, next(iter(changed)))
        return not changed

    def _drop_interrupted_outside(self, space: Space) -> None:
        """A range is often narrowed because of the very trial that had to be interrupted."""
        abandoned = self.abandoned
        for trial in [self.trials[number] for number in self._open]:
            if trial.number in abandoned or not space.holds(trial.params, self._key.start):
                self.abandon([trial.number])
                reason = "it was interrupted, and the space no longer holds its settings"
                self.write(replace(trial, state=State.FAIL, reason=reason))

    def _rewrite(self, stored: Sequence[FrozenTrial]) -> None:
        """Store the same trials under new distributions, since Optuna lets none be changed.

        A whole copy exists under one of two names at every moment.
        """
        storage, spare = self._storage(), self._create(self._spare)
        for trial, old in zip(self.trials, stored, strict=True):
            frozen = records.to_optuna(trial, self._distributions, self._key.objectives)
            frozen.user_attrs |= old.user_attrs
            with self._engine.begin() as connection:
                rows.add_trial(connection, spare, frozen)
        for name, value in storage.get_study_system_attrs(self._id).items():
            storage.set_study_system_attr(spare, name, value)
        ours_last = sorted(
            storage.get_study_user_attrs(self._id).items(),
            key=lambda item: item[0] == records.ATTRIBUTE,
        )
        for name, value in ours_last:
            storage.set_study_user_attr(spare, name, value)
        self._finish_rewrite()
        self._id = storage.get_study_id_from_name(self._key.name)

    def _finish_rewrite(self) -> None:
        if (spare := self._find(self._spare)) is None:
            return
        storage = self._storage()
        if self._attributes(spare):  # They are set last, so the copy is whole.
            with suppress(KeyError):
                optuna.delete_study(study_name=self._key.name, storage=storage)
            optuna.copy_study(
                from_study_name=self._spare,
                from_storage=storage,
                to_storage=storage,
                to_study_name=self._key.name,
            )
        storage.delete_study(spare)


def suspended(trial: Trial) -> Trial:
    """A trial as it stands once the search has stopped."""
    return trial if trial.is_finished else replace(trial, state=State.WAITING, curve=())


@contextmanager
def open_store(database: Database, key: StudyKey, space: Space) -> Iterator[Store]:
    with database.explaining_errors(), database.write_access(key.name) as access:
        yield Store(access, key, space, database.note_scored)


def read_trials(database: Database, name: str) -> list[Trial]:
    """A study's trials as they stand. This is safe during a run."""
    with database.explaining_errors(), ExitStack() as stack:
        storage = database.connect(writing=False)
        stack.callback(storage.engine.dispose)
        if (study := _study_id(storage, name)) is None:
            raise SearchError(f"{database} holds no study called '{name}'.")
        attributes = storage.get_study_user_attrs(study).get(records.ATTRIBUTE, {})
        check_format(attributes.get("format", FORMAT), FORMAT, f"the study '{name}'")
        trials = list(map(records.from_optuna, storage.get_all_trials(study, deepcopy=False)))
        return standing.marked(trials, attributes.get("aside", {}))


def require_trials(database: Database, name: str) -> None:
    """Refuse to start again from nothing where a run folder says that there were trials."""
    with database.explaining_errors(), ExitStack() as stack:
        if database.url or (database.file.is_file() and database.file.stat().st_size):
            storage = database.connect(writing=True)
            stack.callback(storage.engine.dispose)
            studies = [_study_id(storage, each) for each in (name, _spare_name(name))]
            if any(each is not None and storage.get_n_trials(each) for each in studies):
                return
    raise InputError(
        f"the run folder has results of '{name}', but {database} has no trials of it. "
        "Restore the database, give the study its name back if it was renamed, or use another "
        "--out."
    )


def _spare_name(name: str) -> str:
    return f"{name} (being rewritten)"


def _study_id(storage: BaseStorage, name: str) -> int | None:
    try:
        return storage.get_study_id_from_name(name)
    except KeyError:
        return None
