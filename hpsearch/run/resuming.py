"""Preparing a study for its run folder, so that a stored run goes on as it began."""

import math
import shlex
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.study import Study, keyed
from hpsearch.objectives.supervised.estimator_trainer import EstimatorTrainer
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.run.earlier.sources import with_earlier
from hpsearch.run.rounds import next_round, round_of
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import read_trials
from hpsearch.spec.defaults import changed
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.from_python import NOTHING, FromPython
from hpsearch.spec.resolved import Resolved, Round, flat_settings
from hpsearch.spec.study import MAX_NAME, StudySpec
from hpsearch.spec.writing import yaml_text
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_CARRIED_OVER = 5
_OF_THE_SPACE = ("model", "metric", "constraints", "grid")
_FOLLOWS = {
    "data.task": ("data.target", "estimator"),
    "validation.folds": ("validation.holdout",),
    "validation.holdout": ("validation.folds",),
    "metric": ("data.target", "data.task"),
    "direction": ("metric", "data.target", "data.task"),
    "space": (*_OF_THE_SPACE, "estimator"),
    "search.start": (*_OF_THE_SPACE, "estimator", "space", "require"),
    "search.trials": ("time_limit", "search.timeout", "grid"),
    "search.pruner.warmup": ("space",),
    "final": ("winner", "metric", "constraints"),
    "refit": ("metric", "constraints", "validation.time"),
    "preprocess.trend": ("data.target", "data.task", "data.drop", "validation.time", "estimator"),
}
"""A default is worked out again once the user edits a setting that it follows."""
_SCORING = {
    "threshold": "the choice of a threshold",
    "target_scale": "the scale that the target is learnt on",
    "many_levels": "the encoding of columns with many levels",
    "adapted": "an estimator's own early stopping, or a setting that names columns",
}


def prepare_run(
    spec: StudySpec,
    folder: RunFolder,
    end: float = math.inf,
    given: FromPython = NOTHING,
    inherited: Resolved | None = None,
) -> Study:
    """The study with its record. What the folder's run resolved outranks today's defaults.

    `inherited` is what a new run takes over from another, as a refit does.
    """
    prepared = partial(
        prepare, trials_folder=(folder / "trials").resolve(), deadline=end, from_python=given
    )
    own = folder.resolved(spec.search.storage)
    if (stored := own or inherited) is None:
        return _with_record(
            prepared(spec), spec, Resolved(settings={}), round_of(None, spec), folder
        )
    edited = _edited(spec, own) if own else set()
    rereads = any(key.startswith(("data.", "validation.")) for key in edited - {"data.positive"})
    if stored.data and rereads:  # The stored reading must not undo the edit.
        stored = stored.model_copy(update={"data": stored.data.model_copy(update={"kinds": {}})})
    study = prepared(spec, resolved=stored)
    if own and (renewed := next_round(spec, stored, folder, bool(study.cuts))):
        stored = renewed
        study = prepared(spec, resolved=stored) if study.cuts else study
    space = study.space
    if pins := _pins(study, spec, stored, edited):
        del study  # Its rows are read again.
        pinned = _pinned(spec, pins)
        study = prepared(pinned, resolved=stored)
        if "search.start" in pins:  # Today's starts have been added to them.
            study = replace(study, spec=_with(study.spec, pinned, "search.start"))
    study = replace(study, identity=_identity(study, stored))
    study = _with_record(study, spec, stored, round_of(own and stored, spec), folder)
    if own and not (rereads or "metric" in edited) and (reason := _obstacle(study, stored)):
        trials = read_trials(Database(folder / files.DATABASE, spec.search.storage), spec.name)
        best = [trial.params for trial in study.objectives.ranked(trials)[:_CARRIED_OVER]]
        held = space.dimensions
        start = [{n: v for n, v in each.items() if n in held and held[n].holds(v)} for each in best]
        _carry_over(spec, folder, list(filter(None, start)), reason)
    return study


def _with_record(
    study: Study, written: StudySpec, stored: Resolved, in_round: Round, folder: RunFolder
) -> Study:
    study = with_earlier(study, stored.sources, folder.path)
    record = Resolved(
        version=version("hpsearch"),
        settings=flat_settings(study.spec),
        written=flat_settings(written, only_written=True),
        model_defaults=study.model_defaults | stored.model_defaults,
        encodings={name: part.spec.preprocess.numeric for name, part in study.parts.items()},
        blend=stored.blend,
        round=in_round,
        sources=list(dict.fromkeys([*stored.sources, *(s.name for s in written.search.sources)])),
        scoring=_scoring(study) if isinstance(study, SupervisedStudy) else {},
        implied=[key for key in stored.implied if key not in study.identity],
        data=study.dataset.resolved if isinstance(study, SupervisedStudy) else None,
    )
    return replace(study, resolved=record)


def _scoring(study: SupervisedStudy) -> dict[str, bool]:
    metric = study.metric
    # A network stops early by another metric, even where there are too few rows for a threshold.
    stops_otherwise = metric.takes_a_threshold and study.spec.kind == "network"
    return {
        "threshold": metric.seeks_threshold or stops_otherwise,
        "target_scale": metric.outputs.scale.floor is not None,
        "many_levels": bool(study.dataset.schema.many_levels),
        "adapted": any(
            each.trainer.adapts(params)
            for each in study.each_family
            if isinstance(each.trainer, EstimatorTrainer)
            for params in each.space.examples()
        ),
    }


def _edited(spec: StudySpec, stored: Resolved) -> set[str]:
    """The keys that the user has changed or removed. Spelling out a default is no edit."""
    written, was = flat_settings(spec, only_written=True), stored.written
    edited = (was.keys() - written.keys()) | {
        key
        for key, value in written.items()
        if canonical(value) not in map(canonical, (was.get(key), stored.settings.get(key)))
    }
    if not was.get("model") and not spec.model:
        edited.discard("model")
    if (spec.search.sampler == "grid") != (stored.settings["search.sampler"] == "grid"):
        edited.add("grid")
    return edited


def _pins(study: Study, spec: StudySpec, stored: Resolved, edited: set[str]) -> dict[str, Any]:
    """The stored values of those settings that today's defaults would change."""
    today = flat_settings(study.spec)
    pins = {
        key: value
        for key, value in stored.settings.items()
        if key in today.keys() - {"model"}
        and edited.isdisjoint([key, *_FOLLOWS.get(key, ())])
        and canonical(value) != canonical(today[key])
    }
    if "space" in pins and edited.isdisjoint(["search.start"]):
        pins["search.start"] = list(filter(study.space.can_have, stored.settings["search.start"]))
    searched = (_pinned(spec, {"space": pins["space"]}) if "space" in pins else study.spec).space
    model = {
        name: value
        for name, value in stored.model_defaults.items()
        if name in study.model_defaults.keys() - {*spec.model, *(searched or ())}
        and canonical(value) != canonical(study.model_defaults[name])
    }
    return pins | ({"model": spec.model | model} if model else {})


def _pinned(spec: StudySpec, pins: dict[str, Any]) -> StudySpec:
    mapping = spec.model_dump(mode="json", exclude_unset=True)
    for key, value in pins.items():
        *sections, name = key.split(".")
        section = mapping
        for each in sections:
            section = section.setdefault(each, {})
        section[name] = value
    validated = StudySpec.model_validate(mapping)
    for key in pins:  # One by one, since a dump lacks the database's password.
        spec = _with(spec, validated, key)
    return spec


def _with(section: Any, source: Any, key: str) -> Any:
    """`section` with the value that `source` has under a dotted key."""
    name, _, rest = key.partition(".")
    value = getattr(source, name)
    value = _with(getattr(section, name), value, rest) if rest else value
    return section.model_copy(update={name: value})


def _identity(study: Study, stored: Resolved) -> dict[str, Any]:
    """The identity as it was stored: without the values that were defaults then."""
    defaults = stored.model_defaults
    known = {name: value for name, value in study.spec.model.items() if name in defaults}
    omitted = set(keyed("model", known))
    if isinstance(study, SupervisedStudy) and stored.data:
        omitted.update(stored.implied * (study.dataset.target.positive == stored.data.positive))
    kept = {key: value for key, value in study.identity.items() if key not in omitted}
    return kept | keyed("model", changed(known, defaults))


def _obstacle(study: Study, stored: Resolved) -> str | None:
    """Why this release cannot score new trials as the stored ones were scored."""
    today = study.resolved
    assert today is not None
    if today.version == stored.version or not (today.data and stored.data):
        return None
    if today.data.fingerprint != stored.data.fingerprint:
        return (
            "this release does not get the table that the stored trials were scored on. Unless "
            "the data was edited, the release that began the run read it differently"
        )
    if rules := [_SCORING[n] for n, used in stored.scoring.items() if today.scoring[n] != used]:
        return f"the release that began this run scored trials by other rules for {rules[0]}"
    return None


def _carry_over(
    spec: StudySpec, folder: RunFolder, start: list[dict[str, Any]], reason: str
) -> NoReturn:
    search = spec.search.model_copy(update={"start": start})
    name = f"{spec.name[: MAX_NAME - 6]}-fresh"
    fresh = spec.model_copy(update={"name": name, "search": search, "winner": None})
    mapping = fresh.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    folder.write(files.FRESH, yaml_text(mapping))
    out = f"{folder.path if folder.path.name else folder.path.resolve()}-fresh"
    command = shlex.join(["hpsearch", "run", str(folder / files.FRESH), "--out", out])
    raise InputError(
        f"{reason}, so new scores would not be comparable. Its trials and model are kept. "
        f"To search afresh from its best settings, run: {command}"
    )
