"""Opening a stored study, once it is known to be the same study, and telling which trials count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.job import Fidelity
from hpsearch.search.storage import records
from hpsearch.search.storage.database import Access, Database
from hpsearch.search.storage.identity import SOURCES, Identity, Sources, binding, changes, edited
from hpsearch.search.storage.study import StoredStudy, finish_rewrite, rewrite, spare_name
from hpsearch.search.storage.writer import TrialTable
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import OUTSIDE, State, Trial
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
        known = [Version(**each) for each in study.attributes()["code"]]
        sources = key.identity.get(SOURCES, {})
        versions = _with_today(known, sources, trials, key.same_code)
        table = TrialTable(study, trials, versions[-1].number, to_optuna, database.note_scored)
        table.suspend()
        _drop_interrupted_outside(store := Store(study, table), space, key.start)
        aside = _set_aside(table.trials, versions, space, key.start)
        # Stored, so that a reader needs neither the space nor the code.
        study.set_attributes(code=list(map(asdict, versions)), aside=aside)
        table.trials = _marked(table.trials, aside)
        yield replace(store, warnings=_warnings_of(aside))


def _same_or_new_study(access: Access, key: StudyKey) -> tuple[StoredStudy, list[FrozenTrial]]:
    """The study and its trials. A different study gives way only if it has no scores to lose."""
    if study := StoredStudy.find(access, key.name):
        attributes, stored = study.attributes(), study.trials()
        if stored and not attributes:
            raise InputError(f"the stored study '{key.name}' was not made by hpsearch.")
        if attributes and not (changed := changes(attributes["identity"], key.identity)):
            return study, stored
        if any(frozen.state in _SCORED for frozen in stored):
            said = "; ".join(changed.values())
            message = f"{said}. The stored trials' scores would not be comparable. {_AFRESH}"
            raise InputError(message, next(iter(changed)))
        study.delete()
    study = StoredStudy.create(access, key.name, key.objectives)
    study.set_attributes(identity=binding(key.identity))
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
        return _marked(list(map(records.from_optuna, study.trials())), aside)


def read_identity(database: Database, name: str) -> Identity | None:
    """The identity that a study's scores were made under, if it has any."""
    if not database.is_there:
        return None
    with _connected(database, writing=False) as access:
        study = StoredStudy.find(access, name)
        if study and any(frozen.state in _SCORED for frozen in study.trials()):
            return study.attributes().get("identity")
    return None


def read_sources(database: Database, name: str) -> Sources:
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


@dataclass(frozen=True)
class Version:
    """One state of the user's code. Its fields are a stored format."""

    number: int
    """What its trials have as their `code`."""
    group: int
    """Equal for versions that the user says score alike."""
    sources: Sources


def _with_today(
    versions: Sequence[Version], sources: Sources, trials: Sequence[Trial], same_code: bool
) -> list[Version]:
    """The versions by last use. `same_code` joins today's to the latest other that scored."""
    known = [each for each in versions if not edited(each.sources, sources)]
    today = Version(len(versions), len(versions), sources)
    if known:
        today = replace(known[-1], sources=known[-1].sources | sources)
    others = [each for each in versions if each.number != today.number]
    scored = {trial.code for trial in trials if trial.value is not None}
    groups = {each.group for each in versions if each.number in scored}
    joined = [each.group for each in others if same_code and each.group in groups][-1:]
    return [*(replace(e, group=today.group) if e.group in joined else e for e in others), today]


def _set_aside(
    trials: Sequence[Trial], versions: Sequence[Version], space: Space, start: Sequence[Params]
) -> dict[str, list[int]]:
    """The numbers of the finished trials of other code or outside today's space, by reason."""
    today = versions[-1]
    edits = {
        each.number: f"{', '.join(edited(each.sources, today.sources))} changed since it ran"
        for each in versions
        if each.group != today.group and edited(each.sources, today.sources)
    }
    found: dict[str, list[int]] = {}
    for trial in trials:
        if trial.is_finished and (trial.code in edits or not space.holds(trial.params, start)):
            found.setdefault(edits.get(trial.code, OUTSIDE), []).append(trial.number)
    return found


def _marked(trials: Sequence[Trial], aside: dict[str, list[int]]) -> list[Trial]:
    reasons = {number: reason for reason, numbers in aside.items() for number in numbers}
    return [replace(trial, set_aside=reasons.get(trial.number, "")) for trial in trials]


def _warnings_of(aside: dict[str, list[int]]) -> list[str]:
    advice = " If the edit changes no score, run with --same-code (in Python, same_code=True)."
    return [
        f"{len(numbers)} stored trial(s) are set aside, and neither win nor count as part of "
        f"`trials`. The reason for each: {reason}.{advice * (reason != OUTSIDE)}"
        for reason, numbers in aside.items()
    ]
