"""A study in its database: opening it, checking that it is the same study, and writing trials."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpsearch.errors import InputError, SearchError
from hpsearch.formats import check_format
from hpsearch.objectives import identity
from hpsearch.objectives.base import Effort
from hpsearch.search import records
from hpsearch.search.database import FAULTS, Database
from hpsearch.spec.space import Space
from hpsearch.trial import State, Trial

FORMAT = 2
_SCORED = (TrialState.COMPLETE, TrialState.PRUNED)
_WRITER = "hpsearch:writer"
_AFRESH = "Undo the change, or start afresh with another --out (or, in PostgreSQL, another name)."


@dataclass(frozen=True)
class StudyKey:
    name: str
    direction: str
    identity: dict[str, Any]
    """All that must stay the same for scores to be comparable, by study file key."""


class Store:
    """The one writer of a study. Use `open_store`."""

    def __init__(
        self, storage: BaseStorage, key: StudyKey, space: Space, note_scored: Callable[[int], None]
    ) -> None:
        self._storage, self._key, self._note_scored = storage, key, note_scored
        self.overruled: dict[int, Trial] = {}
        """The trials that someone else has ended, as the Dashboard can, by number."""
        self.warnings: list[str] = []
        self._spare = _spare_name(key.name)
        self._finish_rewrite()
        if (found := _study_id(storage, key.name)) is None:
            found = self._create(key.name)
        self._id = found
        stored = storage.get_all_trials(self._id, deepcopy=False)
        if not self._is_same_study(stored):
            storage.delete_study(self._id)
            self._id, stored = self._create(key.name), []
            self._set_attributes(self._id, format=FORMAT, identity=identity.binding(key.identity))
        self.trials = [records.from_optuna(frozen) for frozen in stored]
        wanted = records.distributions_for(space, self.trials)
        in_use = {name: each for frozen in stored for name, each in frozen.distributions.items()}
        agreed = records.reconcile({name: wanted[name] for name in space.dimensions}, in_use)
        self._distributions = wanted if agreed is None else agreed
        if agreed is None:
            self._rewrite(stored)
        self._open = {
            trial.number: _Row(self._trial_id(trial.number), trial.state, set())
            for trial in self.trials
            if not trial.is_finished
        }
        self._token = uuid.uuid4().hex
        storage.set_study_system_attr(self._id, _WRITER, self._token)
        self._scored = sum(trial.value is not None for trial in self.trials)
        self._new_sources = self._compare_sources()
        self.suspend()
        self._drop_interrupted_outside(space)

    @property
    def abandoned(self) -> set[int]:
        """Trials that failed for a reason outside their settings. They count for nothing."""
        return set(self._attributes().get("abandoned", ()))

    def abandon(self, numbers: Sequence[int]) -> None:
        self._check_still_ours()
        self._set_attributes(self._id, abandoned=sorted({*self.abandoned, *numbers}))

    @property
    def effort(self) -> Effort | None:
        """That of the stored scores, if there are any."""
        if not any(trial.value is not None for trial in self.trials):
            return None
        return Effort(**self._attributes().get("effort", {}))

    def set_effort(self, effort: Effort) -> None:
        self._set_attributes(self._id, format=FORMAT, effort=asdict(effort))

    def suspend(self) -> None:
        """Mark the trials that are RUNNING as WAITING."""
        for number in list(self._open):
            self.write(suspended(self.trials[number]))

    def has_row(self, number: int) -> bool:
        return number < len(self.trials)

    def write(self, trial: Trial) -> None:
        """Store a trial as it now stands. New trials must come in order."""
        if trial.number in self.overruled:
            return
        self._check_still_ours()
        try:
            self._write(trial)
        except UpdateFinishedTrialError:
            self._give_way(trial.number)
            return
        except (KeyError, *FAULTS):
            self._check_still_ours()  # The study may have gone in the middle of the write.
            raise
        if trial.value is not None:
            self._scored += 1
            self._note_scored(self._scored)
            if self._new_sources:
                self._set_attributes(self._id, sources=self._new_sources)
                self._new_sources = {}

    def look_for_changes(self) -> None:
        """Notice what others have done to the study. On a server, this also renews a lost lock."""
        with suppress(KeyError, *FAULTS):  # It may be back before there is anything to write.
            unfinished = (TrialState.RUNNING, TrialState.WAITING)
            self._check_still_ours()
            still_open = self._storage.get_all_trials(self._id, deepcopy=False, states=unfinished)
            for number in self._open.keys() - {frozen.number for frozen in still_open}:
                self._give_way(number)

    def _give_way(self, number: int) -> None:
        trial = records.from_optuna(self._storage.get_trial(self._open[number].identifier))
        del self._open[number]
        self.trials[number] = self.overruled[number] = trial

    def _check_still_ours(self) -> None:
        try:
            writer = self._storage.get_study_system_attrs(self._id).get(_WRITER)
        except KeyError:
            writer = None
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

    def _compare_sources(self) -> dict[str, str]:
        """Warn of edited code. Return the digests that are to be stored with the next score."""
        before = self._attributes().get("sources", {})
        now = self._key.identity.get(identity.SOURCES, {})
        edited = sorted(name for name in now.keys() & before if before[name] != now[name])
        if edited and self._scored:
            self.warnings.append(
                f"{', '.join(edited)} changed since the last stored trial ran. The {self._scored} "
                "stored score(s) are kept. If the edit affects them, use another --out."
            )
            return before | now
        if now:
            self._set_attributes(self._id, sources=before | now)
        return {}

    def _write(self, trial: Trial) -> None:
        if self.has_row(trial.number):
            self._update(trial)
        else:
            frozen = records.to_optuna(trial, self._distributions)
            identifier = self._storage.create_new_trial(self._id, frozen)
            if not trial.is_finished:
                steps = set(frozen.intermediate_values)
                self._open[trial.number] = _Row(identifier, trial.state, steps)
        self.trials[trial.number : trial.number + 1] = [trial]

    def _update(self, trial: Trial) -> None:
        storage, row = self._storage, self._open[trial.number]
        if row.state == State.WAITING and trial.state != State.WAITING:
            storage.set_trial_state_values(row.identifier, TrialState.RUNNING)
            row.state = State.RUNNING
        for step, value in records.thinned(trial.curve, trial.is_finished).items():
            if step not in row.steps:
                storage.set_trial_intermediate_value(row.identifier, step, value)
                row.steps.add(step)
        if trial.is_finished:
            record = records.exact_record(trial)
            storage.set_trial_system_attr(row.identifier, records.ATTRIBUTE, record)
        if trial.reason:
            storage.set_trial_user_attr(row.identifier, "reason", trial.reason)
        # The state goes last: until it is written, a crash only means that the trial runs again.
        if trial.state != row.state:
            values = None if trial.value is None else [trial.value]
            storage.set_trial_state_values(row.identifier, TrialState[trial.state], values)
            row.state = trial.state
        if trial.is_finished:
            del self._open[trial.number]

    def _trial_id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _create(self, name: str) -> int:
        return self._storage.create_new_study([StudyDirection[self._key.direction.upper()]], name)

    def _attributes(self, study: int | None = None) -> dict[str, Any]:
        attributes = self._storage.get_study_user_attrs(self._id if study is None else study)
        return attributes.get(records.ATTRIBUTE, {})

    def _set_attributes(self, study: int, **values: Any) -> None:
        merged = self._attributes(study) | values
        self._storage.set_study_user_attr(study, records.ATTRIBUTE, merged)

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
            if trial.number in abandoned or not space.holds(trial.params):
                self.abandon([trial.number])
                reason = "it was interrupted, and the space no longer holds its settings"
                self.write(replace(trial, state=State.FAIL, reason=reason))

    def _rewrite(self, stored: Sequence[FrozenTrial]) -> None:
        """Store the same trials under new distributions, since Optuna lets none be changed.

        A whole copy exists under one of two names at every moment.
        """
        spare = self._create(self._spare)
        for trial, old in zip(self.trials, stored, strict=True):
            frozen = records.to_optuna(trial, self._distributions)
            frozen.user_attrs |= old.user_attrs
            self._storage.create_new_trial(spare, frozen)
        for name, value in self._storage.get_study_system_attrs(self._id).items():
            self._storage.set_study_system_attr(spare, name, value)
        ours_last = sorted(
            self._storage.get_study_user_attrs(self._id).items(),
            key=lambda item: item[0] == records.ATTRIBUTE,
        )
        for name, value in ours_last:
            self._storage.set_study_user_attr(spare, name, value)
        self._finish_rewrite()
        self._id = self._storage.get_study_id_from_name(self._key.name)

    def _finish_rewrite(self) -> None:
        if (spare := _study_id(self._storage, self._spare)) is None:
            return
        if self._attributes(spare):  # They are set last, so the copy is whole.
            with suppress(KeyError):
                optuna.delete_study(study_name=self._key.name, storage=self._storage)
            optuna.copy_study(
                from_study_name=self._spare,
                from_storage=self._storage,
                to_storage=self._storage,
                to_study_name=self._key.name,
            )
        self._storage.delete_study(spare)


@dataclass
class _Row:
    identifier: int
    state: State
    steps: set[int]


def suspended(trial: Trial) -> Trial:
    """A trial as it stands once the search has stopped."""
    return trial if trial.is_finished else replace(trial, state=State.WAITING, curve=())


@contextmanager
def open_store(database: Database, key: StudyKey, space: Space) -> Iterator[Store]:
    with database.explaining_errors(), ExitStack() as stack:
        storage = database.connect(writing=True, sole_writer_of=key.name)
        stack.callback(storage.engine.dispose)
        yield Store(storage, key, space, database.note_scored)


def read_trials(database: Database, name: str) -> list[Trial]:
    """A study's trials as they stand. This is safe during a run."""
    with database.explaining_errors(), ExitStack() as stack:
        storage = database.connect(writing=False)
        stack.callback(storage.engine.dispose)
        if (study := _study_id(storage, name)) is None:
            raise SearchError(f"{database} holds no study called '{name}'.")
        attributes = storage.get_study_user_attrs(study).get(records.ATTRIBUTE, {})
        check_format(attributes.get("format", FORMAT), FORMAT, f"the study '{name}'")
        return list(map(records.from_optuna, storage.get_all_trials(study, deepcopy=False)))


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
