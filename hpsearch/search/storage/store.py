"""Opening a stored study, once it is known to be the same study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.job import Fidelity
from hpsearch.search.storage import identity, records, set_aside
from hpsearch.search.storage.database import Access, Database
from hpsearch.search.storage.rewriting import finish_rewrite, rewrite, spare_name
from hpsearch.search.storage.study import StoredStudy
from hpsearch.search.storage.trials import TrialTable
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError, SearchError

_SCORED = (TrialState.COMPLETE, TrialState.PRUNED)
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


@dataclass(frozen=True)
class Store:
    """A study that is open for writing. Use `open_store`."""

    study: StoredStudy
    table: TrialTable
    warnings: list[str] = field(default_factory=list)

    @property
    def trials(self) -> list[Trial]:
        return self.table.trials

    @property
    def abandoned(self) -> set[int]:
        """Trials that failed for a reason outside their settings. They count for nothing."""
        return set(self.study.attributes().get("abandoned", ()))

    def abandon(self, numbers: Sequence[int]) -> None:
        self.table.check_still_ours()
        self.study.set_attributes(abandoned=sorted({*self.abandoned, *numbers}))

    @property
    def fidelity(self) -> Fidelity | None:
        """The fidelity of the stored scores, if there are any."""
        if not any(trial.value is not None for trial in self.trials):
            return None
        return Fidelity(**self.study.attributes().get("effort", {}))

    def set_fidelity(self, fidelity: Fidelity) -> None:
        self.study.set_attributes(effort=asdict(fidelity))


@contextmanager
def open_store(database: Database, key: StudyKey, space: Space) -> Iterator[Store]:
    with database.explaining_errors(), database.write_access(key.name) as access:
        finish_rewrite(access, key.name)
        study, stored = _same_or_new_study(access, key)
        trials = list(map(records.from_optuna, stored))
        study, to_optuna = _fitted_to_space(study, stored, trials, key.objectives, space)
        versions = set_aside.with_today(
            set_aside.stored_versions(study.attributes()),
            key.identity.get(identity.SOURCES, {}),
            trials,
            key.same_code,
        )
        table = TrialTable(study, trials, versions[-1].number, to_optuna, database.note_scored)
        table.suspend()
        _drop_interrupted_outside(store := Store(study, table), space, key.start)
        aside = set_aside.set_aside(table.trials, versions, space, key.start)
        # Stored, so that a reader needs neither the space nor the code.
        study.set_attributes(code=list(map(asdict, versions)), aside=aside)
        table.trials = set_aside.marked(table.trials, aside)
        yield replace(store, warnings=set_aside.warnings_of(aside))


def _same_or_new_study(access: Access, key: StudyKey) -> tuple[StoredStudy, list[FrozenTrial]]:
    """The study and its trials. A different study gives way only if it has no scores to lose."""
    if study := StoredStudy.find(access, key.name):
        attributes, stored = study.attributes(), study.trials()
        if stored and not attributes:
            raise InputError(f"the stored study '{key.name}' was not made by hpsearch.")
        if attributes and not (changed := identity.changes(attributes["identity"], key.identity)):
            return study, stored
        if any(frozen.state in _SCORED for frozen in stored):
            changes = "; ".join(changed.values())
            message = f"{changes}. The stored trials' scores would not be comparable. {_AFRESH}"
            raise InputError(message, next(iter(changed)))
        study.delete()
    study = StoredStudy.create(access, key.name, key.objectives)
    study.set_attributes(identity=identity.binding(key.identity))
    return study, []


def _fitted_to_space(
    study: StoredStudy,
    stored: Sequence[FrozenTrial],
    trials: Sequence[Trial],
    objectives: Objectives,
    space: Space,
) -> tuple[StoredStudy, Callable[[Trial], FrozenTrial]]:
    """The study, rewritten if its rows do not suit the space, and how to make a trial's row."""
    wanted = records.distributions_for(space, trials)
    in_use = {name: each for frozen in stored for name, each in frozen.distributions.items()}
    agreed = records.reconcile({name: wanted[name] for name in space.dimensions}, in_use)
    distributions = wanted if agreed is None else agreed
    # Each trial's row says how far it is past the constraints.
    has_new_constraints = study.attributes().get("limits", {}) != objectives.constraints
    if agreed is None or (stored and has_new_constraints):
        study = rewrite(study, distributions, objectives)
    if has_new_constraints:
        study.set_attributes(limits=objectives.constraints)
    return study, partial(records.to_optuna, distributions=distributions, objectives=objectives)


def _drop_interrupted_outside(store: Store, space: Space, start: Sequence[Params]) -> None:
    """A range is often narrowed because of the very trial that had to be interrupted."""
    abandoned = store.abandoned
    for trial in [trial for trial in store.trials if not trial.is_finished]:
        if trial.number in abandoned or not space.holds(trial.params, start):
            store.abandon([trial.number])
            reason = "it was interrupted, and the space no longer holds its settings"
            store.table.write(replace(trial, state=State.FAIL, reason=reason))


def read_trials(database: Database, name: str) -> list[Trial]:
    """A study's trials as they stand. This is safe during a run."""
    with _connected(database, writing=False) as access:
        if (study := StoredStudy.find(access, name)) is None:
            raise SearchError(f"{database} holds no study called '{name}'.")
        aside = study.attributes().get("aside", {})
        return set_aside.marked(list(map(records.from_optuna, study.trials())), aside)


def read_identity(database: Database, name: str) -> identity.Identity | None:
    """The identity that a study's scores were made under, if it has any."""
    if not database.is_there:
        return None
    with _connected(database, writing=False) as access:
        study = StoredStudy.find(access, name)
        if study and any(frozen.state in _SCORED for frozen in study.trials()):
            return study.attributes().get("identity")
    return None


def read_sources(database: Database, name: str) -> identity.Sources:
    """The digests of the code that the study last ran with."""
    with _connected(database, writing=False) as access:
        study = StoredStudy.find(access, name)
        versions = study.attributes().get("code") if study else None
        return versions[-1]["sources"] if versions else {}


def require_trials(database: Database, name: str) -> None:
    """Refuse to start again from nothing where a run folder says that there were trials."""
    if database.is_there:
        with _connected(database, writing=True) as access:
            studies = [StoredStudy.find(access, each) for each in (name, spare_name(name))]
            if any(each and access.storage().get_n_trials(each.id) for each in studies):
                return
    raise InputError(
        f"the run folder has results of '{name}', but {database} has no trials of it. "
        "Restore the database, give the study its name back if it was renamed, or use another "
        "--out."
    )


@contextmanager
def _connected(database: Database, writing: bool) -> Iterator[Access]:
    with database.explaining_errors():
        storage = database.connect(writing)
        try:
            yield Access(storage.engine, lambda: storage)
        finally:
            storage.engine.dispose()
