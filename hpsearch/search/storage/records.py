"""Our trials as Optuna's, and back.

Optuna's own fields hold what its Dashboard draws: scalar parameters and a thinned curve. One
system attribute holds the exact settings and the whole curve.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from hpsearch.spec.dimensions import Choices, Range, exact, is_number, label, labels
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space
from hpsearch.spec.trial import ENQUEUED, RUNGS, State, Trial
from hpsearch.utils import migrations

ATTRIBUTE = "hpsearch"
STOPPED = "it was ended from outside, as in Optuna Dashboard"
_ASKED_FOR = "fixed_params"
"""Where Optuna keeps the settings of a trial that is enqueued."""
Distributions = dict[str, BaseDistribution]
Curve = Sequence[tuple[int, float]]

# Each stored point is a row that the Dashboard loads, so they grow sparser along the curve.
_KEPT_POSITIONS = sorted({0} | {size * 2**power - 1 for size in (2, 3) for power in range(30)})


def thinned(curve: Curve, with_last: bool) -> dict[int, float]:
    kept = [curve[position] for position in _KEPT_POSITIONS if position < len(curve)]
    return dict([*kept, *curve[-1:]] if with_last else kept)


def exact_record(trial: Trial) -> dict[str, Any]:
    return {
        "params": trial.params,
        "curve": trial.curve if trial.is_finished or RUNGS in trial.details else (),
        "diverged": trial.diverged,
        "details": trial.details,
        "seconds": trial.seconds,
        "code": trial.code,
        **({"source": trial.source, "origin": trial.origin} if trial.source else {}),
        # An end that is missing here, but not in Optuna's column, was made by someone else.
        "times": [time and time.isoformat() for time in (trial.started, trial.ended)],
    }


def to_optuna(
    trial: Trial, distributions: Distributions, objectives: Objectives, thin: bool = True
) -> FrozenTrial:
    places = {name: _place(each, distributions.get(name)) for name, each in trial.params.items()}
    shown = {name: place[0] for name, place in places.items() if place}
    is_still = trial.is_finished or trial.is_paused
    frozen = create_trial(
        state=TrialState[trial.state],
        values=_values(trial, objectives),
        params=shown,
        distributions={name: distributions[name] for name in shown},
        intermediate_values=thinned(trial.curve, is_still) if thin else dict(trial.curve),
        user_attrs={"reason": trial.reason} if trial.reason else {},
        system_attrs={ATTRIBUTE: exact_record(trial)},
    )
    if not objectives.is_plain and trial.state == State.COMPLETE:
        frozen.user_attrs |= trial.recorded
        known = objectives.excesses(objectives.values(trial))
        excesses = {name: known.get(name, 1.0) for name in objectives.constraints}
        # Optuna takes constraints by name, but its Dashboard reads only this list.
        frozen.system_attrs |= {"constraints": list(excesses.values())} if excesses else {}
    frozen.datetime_start = trial.started or frozen.datetime_start
    frozen.datetime_complete = trial.ended or frozen.datetime_complete
    return frozen


def _values(trial: Trial, objectives: Objectives) -> list[float] | None:
    """Optuna takes one for each metric or none, and a pruned trial may lack the later ones."""
    if trial.value is None or (objectives.has_several_metrics and trial.state != State.COMPLETE):
        return None
    return [objectives.values(trial)[name] for name in objectives.metrics]


def _place(value: Any, axis: BaseDistribution | None) -> list[Any]:
    """Where the Dashboard draws a value, if anywhere."""
    if isinstance(axis, CategoricalDistribution):
        return [exact(value) if exact(value) in axis.choices else label(value)]
    # An `or` value that is not a number has no place on a numeric axis.
    return [value] if axis is not None and is_number(value) else []


def from_optuna(frozen: FrozenTrial) -> Trial:
    # A trial that someone added through Optuna has no record of ours.
    record = migrations.trial_record(frozen.system_attrs.get(ATTRIBUTE, {}))
    began, ended_by_us = record.get("times", (None, None))
    is_stopped = frozen.state.is_finished() and began and not ended_by_us
    has_curve = frozen.state.is_finished() or RUNGS in record.get("details", {})
    is_exact = record and has_curve and not is_stopped
    curve = record["curve"] if is_exact else sorted(frozen.intermediate_values.items())
    started, ended = frozen.datetime_start, frozen.datetime_complete
    if frozen.state.is_finished() and all(times := record.get("times", [None])):
        started, ended = map(datetime.fromisoformat, times)
    value = frozen.values[0] if frozen.values and frozen.state.is_finished() else None
    if value is None and is_exact and curve and frozen.state == TrialState.PRUNED:
        value = curve[-1][1]
    asked = frozen.system_attrs.get(_ASKED_FOR) if frozen.state == TrialState.WAITING else None
    trial = Trial(
        number=frozen.number,
        params=record.get("params", frozen.params),
        state=State(frozen.state.name),
        value=value,
        curve=tuple((step, value) for step, value in curve),
        reason=str(frozen.user_attrs.get("reason", "")) if frozen.state == TrialState.FAIL else "",
        diverged=record.get("diverged", False),
        details=record.get("details", {} if asked is None else {ENQUEUED: asked}),
        started=started,
        ended=ended,
        seconds=record.get("seconds", _seconds_between(started, ended)),
        code=record.get("code", 0),
        source=record.get("source", ""),
        origin=record.get("origin", ""),
    )
    if is_stopped:  # A value that was typed in is no score: there is no fit behind it.
        return replace(trial, state=State.FAIL, value=None, reason=trial.reason or STOPPED)
    return trial


def _seconds_between(started: datetime | None, ended: datetime | None) -> float:
    """The duration of a trial that stored none. It ends before it starts if clocks went back."""
    seconds = ended.timestamp() - started.timestamp() if started and ended else 0.0
    return round(seconds if seconds >= 0 else seconds % 3600, 6)


def distributions_for(space: Space, trials: Iterable[Trial]) -> Distributions:
    """One distribution a parameter, wide enough for the space and for every trial so far."""
    used: dict[str, list[Any]] = {name: [] for name in space.dimensions}
    for trial in trials:
        for name, value in trial.params.items():
            used.setdefault(name, []).append(value)
    return {name: _covering(space.dimensions.get(name), values) for name, values in used.items()}


def _covering(dimension: Range | Choices | None, used: list[Any]) -> BaseDistribution:
    if dimension is None and all(isinstance(value, float) for value in used):
        return FloatDistribution(min(used), max(used))
    if not isinstance(dimension, Range):
        values = [*(dimension.values if dimension else ()), *used]
        return CategoricalDistribution(list(dict.fromkeys(labels(values))))
    numbers = list(filter(is_number, [*dimension.examples(), *used]))
    low, high = min(numbers), max(numbers)
    log = dimension.scale == "log" and low > 0
    if dimension.type == "int" and all(float(number).is_integer() for number in numbers):
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def reconcile(
    wanted: Distributions, stored: Mapping[str, BaseDistribution]
) -> Distributions | None:
    """Distributions that Optuna accepts beside the stored ones, or None if there are none."""
    agreed = dict(wanted)
    for name in wanted.keys() & stored.keys():
        new, old = wanted[name], stored[name]
        if isinstance(new, CategoricalDistribution) and isinstance(old, CategoricalDistribution):
            is_covered = set(map(exact, new.choices)) <= set(map(exact, old.choices))
            agreed[name] = old if is_covered else new
        try:
            optuna.distributions.check_distribution_compatibility(old, agreed[name])
        except ValueError:
            return None
    return agreed


def memory_study(trials: Sequence[Trial], space: Space, direction: str) -> optuna.Study:
    """An in-memory Optuna study of the trials, with whole curves."""
    study = optuna.create_study(direction=StudyDirection[direction.upper()])
    distributions = distributions_for(space, trials)
    objectives = Objectives.to(direction)
    study.add_trials(to_optuna(trial, distributions, objectives, thin=False) for trial in trials)
    return study
