"""Opening a stored study, once it is known to be the same study, and telling which trials count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.job import Fidelity
from hpsearch.search.samplers.warm import COLD, WarmStart, related
from hpsearch.search.storage import enqueued, records
from hpsearch.search.storage.database import Access, Database
from hpsearch.search.storage.identity import SOURCES, Identity, Sources, binding, changes
from hpsearch.search.storage.intake import Earlier, Intake
from hpsearch.search.storage.set_aside import (
    WITHDRAWN,
    Version,
    marked,
    set_aside,
    warnings_of,
    with_today,
)
from hpsearch.search.storage.study import StoredStudy, finish_rewrite, rewrite, spare_name
from hpsearch.search.storage.writer import TrialTable
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import CUT_DOWN, ELSEWHERE, RUNGS, State, Trial, as_pruned
from hpsearch.utils.errors import InputError, SearchError

_SCORED = (TrialState.COMPLETE, TrialState.PRUNED)
_MAY_BE_CUT = "preprocess.numeric"
"""The key of the identity that a new round may change."""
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
    earlier: Earlier = field(default_factory=Earlier)
    own_starts: int = 0
    """How many of `start` the user wrote. They come before a warm start, and the rest after it."""
    round: int = 0
    """A higher one than the stored study's sets its trials aside, and lifts their cuts."""
    by_hand: bool = False
    """Whether people run its trials, so that open ones go on, and none may be dropped."""


@dataclass(frozen=True)
class Store:
    """A study that is open for writing. Use `open_store`."""

    study: StoredStudy
    table: TrialTable
    warnings: list[str] = field(default_factory=list)
    warm_start: WarmStart = COLD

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
        others = (CUT_DOWN, ELSEWHERE, WITHDRAWN)
        scored = (trial for trial in self.trials if trial.value is not None or trial.rungs)
        if all(trial.set_aside in others for trial in scored):
            return None
        return _fidelity(self.study)

    def set_fidelity(self, fidelity: Fidelity) -> None:
        self.study.set_attributes(effort=asdict(fidelity))


@contextmanager
def open_store(database: Database, key: StudyKey, space: Space) -> Iterator[Store]:
    with database.explaining_errors(), database.write_access(key.name) as access:
        finish_rewrite(access, key.name)
        study, stored = _same_or_new_study(database, access, key)
        trials = list(map(records.from_optuna, stored))
        intake = Intake(key.earlier.history, key.objectives)
        new = intake.new_trials(trials, space, _fidelity(study))
        study, to_optuna = _fitted_to_space(study, stored, [*trials, *new], key.objectives, space)
        attributes, sources = study.attributes(), key.identity.get(SOURCES, {})
        known = [Version(**each) for each in attributes["code"]]
        versions = with_today(known, sources, trials, key.same_code, attributes.get("round", 0))
        study.set_attributes(code=list(map(asdict, versions)))
        accept = partial(enqueued.accepted, space=space, objectives=key.objectives)
        code = versions[-1].number
        table = TrialTable(study, trials, code, to_optuna, database.note_scored, accept)
        table.write(*new)
        refused = [trial.reason for trial in table.accept_enqueued() if trial.reason]
        store = Store(study, table)
        _end_outdated_legs(table, versions, lambda t: space.holds(t.params, key.start))
        if not key.by_hand:
            table.suspend()
            _drop_interrupted_outside(store, space, key.start)
        held = intake.held(table.trials, attributes.get("history", {}))
        listed = set(chain.from_iterable(held.values()))
        aside = set_aside(
            table.trials, versions, lambda t: space.holds(t.params, key.start), listed
        )
        # Stored, so that a reader needs neither the space nor the code.
        study.set_attributes(aside=aside, history=held)
        table.trials = marked(table.trials, aside)
        warnings = [*map(_sentence, refused), *warnings_of(aside)]
        yield replace(store, warnings=warnings, warm_start=_warm_start(study, table.trials, key))


def _warm_start(study: StoredStudy, trials: Sequence[Trial], key: StudyKey) -> WarmStart:
    """The study's sources, and its trials whose scores only guide. A new one begins it again."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.set_aside in (CUT_DOWN, ELSEWHERE) and trial.value is not None:
            name = trial.source if trial.set_aside == ELSEWHERE else f"(code {trial.code})"
            groups.setdefault(name, []).append(trial)
    sources = {name: related(each, key.objectives) for name, each in groups.items()}
    if not (sources := sources | dict(key.earlier.warm_start)):
        return COLD
    noted = study.attributes().get("warm", {"sources": []})
    if not sources.keys() <= set(noted["sources"]):
        has_begun = any(not (trial.source or trial.set_aside) for trial in trials)
        noted = {"sources": list(sources), "first": len(trials) + key.own_starts * (not has_begun)}
        study.set_attributes(warm=noted)
    return WarmStart(list(sources.values()), noted["first"])


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _fidelity(study: StoredStudy) -> Fidelity:
    return Fidelity(**study.attributes().get("effort", {}))


def _same_or_new_study(
    database: Database, access: Access, key: StudyKey
) -> tuple[StoredStudy, list[FrozenTrial]]:
    """The study and its trials. A different study gives way only if it has no scores to lose."""
    if study := StoredStudy.find(access, key.name):
        attributes, stored = study.attributes(), study.trials()
        if stored and not attributes:
            raise InputError(f"the stored study '{key.name}' was not made by hpsearch.")
        changed = changes(attributes["identity"], key.identity) if attributes else {}
        if attributes and key.round > attributes.get("round", 0) and set(changed) <= {_MAY_BE_CUT}:
            study.set_attributes(identity=binding(key.identity), effort={}, round=key.round)
            return study, stored
        if attributes and not changed:
            return study, stored
        kept = (each for each in stored if key.by_hand or each.state in _SCORED)
        if any(not records.from_optuna(each).source for each in kept):
            said = "; ".join(changed.values())
            message = f"{said}. The stored trials' scores would not be comparable. {_AFRESH}"
            raise InputError(message, next(iter(changed)))
        database.note_scored(0)  # It may have had history.
        study.delete()
    study = StoredStudy.create(access, key.name, key.objectives)
    study.set_attributes(identity=binding(key.identity), round=key.round)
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


def _end_outdated_legs(
    table: TrialTable, versions: Sequence[Version], is_inside: Callable[[Trial], bool]
) -> None:
    """No trial goes on from a checkpoint of other code, or with settings outside the space."""
    begun = [each for each in table.trials if RUNGS in each.details and not each.is_finished]
    ended = [replace(each, state=State.PRUNED) for each in begun]
    outdated = set(chain.from_iterable(set_aside(ended, versions, is_inside, ()).values()))
    for trial in (each for each in begun if each.number in outdated):
        afresh = replace(trial, curve=(), details={}, state=State.WAITING)
        table.write(as_pruned(trial) if trial.rungs else afresh, keeps_code=True)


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
        return marked(list(map(records.from_optuna, study.trials())), aside)


def read_identity(database: Database, name: str) -> Identity | None:
    """The identity that a study's scores were made under, if it has any."""
    if not database.is_there:
        return None
    with _connected(database, writing=False) as access:
        study = StoredStudy.find(access, name)
        if study and any(frozen.state in _SCORED for frozen in study.trials()):
            return study.attributes().get("identity")
    return None


def read_fidelity(database: Database, name: str) -> Fidelity:
    with _connected(database, writing=False) as access:
        study = StoredStudy.find(access, name)
        return _fidelity(study) if study else Fidelity()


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
