"""Reading another study from a SQLite file, whether hpsearch or Optuna wrote it."""

import logging
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import sqlalchemy
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from hpsearch.search.job import FULL_FIDELITY, Fidelity
from hpsearch.search.storage import records, schema
from hpsearch.search.storage.database import FAULTS
from hpsearch.search.storage.identity import Identity
from hpsearch.search.storage.set_aside import marked
from hpsearch.search.storage.study import FORMAT, METRIC_NAMES
from hpsearch.spec.dimensions import exact, is_number
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import OUTSIDE, RECORDED, State, Trial
from hpsearch.utils.errors import InputError, did_you_mean
from hpsearch.utils.migrations import check_format

MOST_TRIALS = 100_000
_SIGNATURE = b"SQLite format 3\0"


@dataclass(frozen=True)
class OtherStudy:
    trials: Sequence[Trial]
    """Its trials in every state, less those that it has set aside for their scores."""
    objectives: Objectives
    names_its_metrics: bool = True
    name: str = ""
    identity: Identity | None = None
    fidelity: Fidelity = FULL_FIDELITY
    space: dict[str, Any] = field(default_factory=dict)
    """Each parameter's values, as a study file has them, without conditions."""


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE
    return False


def refuse_too_many(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(f"it has {trials:,} trials, and a source may have {MOST_TRIALS:,}.")


def read_study(path: Path, name: str | None, how_to_name: str) -> OtherStudy:
    """`name` may be None if the file holds one study. If not, the user is told `how_to_name` it."""
    with _copy_of(path) as storage:
        studies = {each.study_name: each for each in storage.get_all_studies()}
        if not studies:
            raise InputError("it holds no study.")
        if name is None and len(studies) > 1:
            raise InputError(f"it holds several studies. {how_to_name} {did_you_mean('', studies)}")
        if name is not None and name not in studies:
            raise InputError(f"it holds no study called '{name}'. {did_you_mean(name, studies)}")
        study = studies[name or next(iter(studies))]
        key = storage.get_study_id_from_name(study.study_name)
        # Optuna warns of a choice such as [64, 32], which is nothing wrong here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            stored = storage.get_all_trials(key, deepcopy=False)
    refuse_too_many(len(stored))
    directions = [each.name.lower() for each in study.directions]
    if ours := study.user_attrs.get(records.ATTRIBUTE):
        check_format(ours.get("format"), FORMAT, "its study")
    identity = ours["identity"] if ours else None
    names = study.system_attrs.get(METRIC_NAMES) or (identity or {}).get("metric")
    unnamed = ["value"] if len(directions) == 1 else [f"value_{i}" for i in range(len(directions))]
    metrics = [names] if isinstance(names, str) else names or unnamed
    trials = marked([_trial(each, metrics) for each in stored], (ours or {}).get("aside", {}))
    limits = {name: {"max": 0.0} for each in stored for name in _excesses(each)}
    return OtherStudy(
        [replace(each, set_aside="") for each in trials if each.set_aside in ("", OUTSIDE)],
        Objectives(metrics, directions, ours.get("limits", {}) if ours else limits),
        bool(names),
        study.study_name,
        identity,
        Fidelity(**(ours or {}).get("effort", {})),
        _space(stored),
    )


@contextmanager
def _copy_of(path: Path) -> Iterator[RDBStorage]:
    """Even a reader leaves files beside a database, and an old layout must be upgraded."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        copy = Path(folder, "copy.db")
        try:
            shutil.copyfile(path, copy)
            if not is_database(copy):
                raise InputError("it is not a SQLite file.")
            for log in ("-wal", "-journal"):
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{path.resolve()}{log}", f"{copy}{log}")
            stack.callback((engine := sqlalchemy.create_engine(f"sqlite:///{copy}")).dispose)
            if (revision := schema.revision(engine)) is None:
                raise InputError("it is a SQLite file, but not one of Optuna's.")
            storage = RDBStorage(f"sqlite:///{copy}", skip_compatibility_check=True)
            stack.callback(storage.engine.dispose)
            if revision not in storage.get_all_versions():
                raise InputError("a newer Optuna wrote it. Upgrade hpsearch and Optuna.")
            if revision != schema.REVISION:
                # Where the root logger has no handler, the upgrade reconfigures all logging.
                logging.root.addHandler(handler := logging.NullHandler())
                stack.callback(logging.root.removeHandler, handler)
                storage.upgrade()
            yield storage
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}.") from None
        except FAULTS:
            raise InputError("it is damaged, or was being written. Try again.") from None


def _trial(frozen: FrozenTrial, metrics: Sequence[str]) -> Trial:
    trial = records.from_optuna(frozen)
    if records.ATTRIBUTE in frozen.system_attrs or not trial.is_finished:
        return trial
    given = frozen.user_attrs | _excesses(frozen)
    given |= zip(metrics[1:], (frozen.values or [])[1:], strict=False)
    recorded = {name: each for name, each in given.items() if _is_finite(each)}
    curve = tuple(point for point in trial.curve if _is_finite(point[1]))
    value = curve[-1][1] if trial.state == State.PRUNED and curve else trial.value
    value = value if _is_finite(value) else None
    return replace(trial, value=value, curve=curve, details={RECORDED: recorded})


def _excesses(frozen: FrozenTrial) -> dict[str, float]:
    """Optuna's constraints, which hold up to 0. Those of a `constraints_func` have only numbers."""
    return {"constraint_" * name.isdigit() + name: v for name, v in frozen.constraints.items()}


def _is_finite(value: Any) -> bool:
    return is_number(value) and math.isfinite(value)


def _space(stored: Sequence[FrozenTrial]) -> dict[str, Any]:
    seen: dict[str, list[BaseDistribution]] = {}
    for frozen in stored:
        for name, distribution in frozen.distributions.items():
            if seen.setdefault(name, [])[-1:] != [distribution]:
                seen[name].append(distribution)
    return {name: _dimension(each) for name, each in seen.items()}


def _dimension(distributions: Sequence[BaseDistribution]) -> Any:
    """A range may have changed from trial to trial. This one covers them all."""
    ranges = [
        each for each in distributions if isinstance(each, FloatDistribution | IntDistribution)
    ]
    if not ranges:
        lists = [
            each.choices for each in distributions if isinstance(each, CategoricalDistribution)
        ]
        return list({exact(each): each for choices in lists for each in choices}.values())
    low, high = min(each.low for each in ranges), max(each.high for each in ranges)
    if low == high:
        return [low]
    is_whole, step = isinstance(ranges[-1], IntDistribution), ranges[-1].step
    is_regular = step and all(
        each.step == step and math.isclose(at := (each.low - low) / step, round(at), abs_tol=1e-9)
        for each in ranges
    )
    return (
        {"low": low, "high": high}
        | ({"scale": "log"} if ranges[-1].log else {})
        | ({"step": step} if is_regular and not (is_whole and step == 1) else {})
        | {"type": "int" if is_whole else "float"}
    )
