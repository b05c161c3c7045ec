"""The study file that carries an Optuna study on."""

import re
from collections.abc import Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from hpsearch.cli.study_text import comment, study_lines
from hpsearch.search.storage.other_study import OtherStudy, is_database, read_study
from hpsearch.spec.dimensions import Choices, Range, exact
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Params, Space
from hpsearch.spec.spellings import as_settings
from hpsearch.spec.study import MAX_NAME
from hpsearch.spec.trial import ENQUEUED, State
from hpsearch.spec.writing import flow
from hpsearch.utils.errors import InputError

_MOST_CHOICES = 16
"""A range of no more whole numbers may become a list, for a condition to refer to."""
_ADVICE = "Optuna's file does not say what a trial runs. Add one of these lines:"


def is_meant_as_optuna(path: Path) -> bool:
    return is_database(path) or path.suffix.lower() in (".db", ".sqlite", ".sqlite3")


def study_for_optuna(path: Path, name: str | None) -> tuple[str, list[str]]:
    """The study file's text, and what to tell the user beside it."""
    try:
        other = read_study(path, name, "Name one with --study.")
        if other.identity is not None:
            raise InputError("hpsearch wrote it, and its run folder has its study.yaml.")
        if not other.space:
            raise InputError(f"the study '{other.name}' has no trial with parameters.")
        space, warnings = _with_conditions(other)
        study = _study(other, path, space, name)
        dimensions = StudySource(study | {"external": True}).spec.space or {}
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from None
    if start := _enqueued(other, Space(dimensions, {})):
        study["search"]["start"] = start
    arguments = [f"--{each}={{{each}}}" for each in space]
    lines = ["function: train.objective", f"command: {flow(['python', 'train.py', *arguments])}"]
    lines = [f"  {each}" for each in (*lines, "external: true")]
    if limits := other.objectives.constraints:
        warnings.append(f"a trial must now report {', '.join(limits)} beside its score.")
    warnings = [f"Warning: {each}" for each in warnings]
    comments = [
        *comment(f"From the Optuna study {other.name} in {path.name}. {_ADVICE}"),
        *(f"# {each}" for each in lines),
        *comment("A function takes each parameter as a keyword, in place of trial.suggest_*()."),
        *(each for warning in warnings for each in comment(warning)),
    ]
    return "\n".join([*comments, *study_lines(study)]) + "\n", [*warnings, _ADVICE, *lines]


def _study(
    other: OtherStudy, path: Path, space: dict[str, Any], named: str | None
) -> dict[str, Any]:
    metrics, directions = list(other.objectives.metrics), list(other.objectives.directions)
    name = path.stem if other.name.startswith("no-name-") else other.name
    file = str(path.resolve())
    return {
        "name": re.sub(r"[^\w .-]+", "-", name)[:MAX_NAME].strip(". ") or "study",
        "metric": metrics if len(metrics) > 1 else metrics[0],
        "direction": directions if len(metrics) > 1 else directions[0],
        **({"constraints": limits} if (limits := other.objectives.constraints) else {}),
        "space": space,
        "search": {"history": [{"path": file, "study": named} if named else file]},
    }


def _enqueued(other: OtherStudy, space: Space) -> list[Params]:
    asked = (as_settings(space, t.details[ENQUEUED]) for t in other.trials if t.is_enqueued)
    known = space.dimensions
    return [each for each in asked if all(n in known and known[n].holds(each[n]) for n in each)]


def _with_conditions(other: OtherStudy) -> tuple[dict[str, Any], list[str]]:
    """Optuna stores no conditions, so they are told from which trials have which parameters."""
    trials = [each.params for each in other.trials if each.state == State.COMPLETE]
    space, warnings = dict(other.space), []
    for name in other.space:
        if all(name in params for params in trials):
            continue
        if not (when := _condition(name, space, trials)):
            warnings.append(
                f"only some trials have {name}, and no choice of other parameters tells which. "
                "The others cannot win, unless you give it a `when`."
            )
            continue
        for parent in when:
            if isinstance(own := space[parent], dict) and "values" not in own:
                space[parent] = {"values": _listed(own)} | {k: own[k] for k in own if k == "when"}
        own = space[name] if isinstance(space[name], dict) else {"values": space[name]}
        space[name] = own | {"when": {n: v if len(v) > 1 else v[0] for n, v in when.items()}}
    return space, warnings


def _condition(name: str, space: dict[str, Any], trials: Sequence[Params]) -> dict[str, list[Any]]:
    """One or two parameters, and their values under which trials had `name` and never lacked it."""
    having, lacking = [p for p in trials if name in p], [p for p in trials if name not in p]
    choices = {each: _listed(space[each]) for each in space if each != name and having}
    active = {
        parent: {exact(params[parent]) for params in having}
        for parent in sorted(choices, key=lambda each: len(choices[each]))
        if choices[parent] and all(parent in params for params in having)
    }
    for parents in chain(combinations(active, 1), combinations(active, 2)):
        seen = [[exact(p[n]) for n in parents] for p in lacking if p.keys() >= set(parents)]
        unmet = [
            [(n, v) for n, v in zip(parents, s, strict=True) if v not in active[n]] for s in seen
        ]
        idle = {each[0] for each in unmet if len(each) == 1}
        if all(unmet) and {parent for parent, _ in idle} == set(parents):
            # What no trial has tried may well need it.
            return {n: [v for v in choices[n] if (n, exact(v)) not in idle] for n in parents}
    return {}


def _listed(dimension: Any) -> list[Any]:
    """Its values, if they are few."""
    if isinstance(dimension, list) or "values" in dimension:
        return Choices.model_validate(dimension).values
    numbers = Range.model_validate(dimension)
    return list(numbers.every_value()) if numbers.size <= _MOST_CHOICES else []
