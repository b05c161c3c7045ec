"""Reading a study's sources, and putting their trials in its terms."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.text import counted
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.run.earlier.table import read_trial_table
from hpsearch.search.job import FULL_FIDELITY, Fidelity
from hpsearch.search.samplers.warm import Related, nearest, related
from hpsearch.search.storage.identity import changes
from hpsearch.search.storage.intake import RUN_AGAIN, Earlier, HistorySource
from hpsearch.search.storage.other_study import OtherStudy, is_database, read_study
from hpsearch.spec.objectives import SECONDS
from hpsearch.spec.search import SourceSpec
from hpsearch.spec.space import Params, Space
from hpsearch.spec.spellings import as_settings, means
from hpsearch.spec.trial import RECORDED, State, Trial, as_loss
from hpsearch.spec.writing import flow
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, did_you_mean

_IF_RELATED = "If it is only a related study, list it under `warm_start`."
_TRIALS_IN_A_LIMIT = 20
"""A time limit with room for fewer of a source's trials is left to choose its own fidelity."""
_OF_THE_SPLIT = ("seed", "data.test", "validation.group", "validation.time", "validation.shuffle")


def with_earlier(study: Study, seen: Collection[str] = (), own: Path | None = None) -> Study:
    """The study with its sources read. Those `seen` by the run in folder `own` may have gone."""
    search, history, warm = study.spec.search, [], {}
    notes, warnings = list[str](), list(study.warnings)
    for key, sources in (("history", search.history), ("warm_start", search.warm_start)):
        for place, source in enumerate(sources or ()):
            name, path = source.name, study.spec.directory / source.path.expanduser()
            if name in seen and not path.exists():
                kept = (
                    "Its trials are kept" if key == "history" else "The search goes on without it"
                )
                notes.append(f"{name} has gone. {kept}.")
                history += [HistorySource(name, None)] * (key == "history")
                continue
            with _naming(source, f"search.{key}.{place}"):
                other = _read(study, source, path, own)
                if key == "history":
                    history.append(found := _history(study, name, other))
                    notes.append(_history_note(found, len(other.trials)))
                    warnings += _history_warnings(study, found)
                else:
                    warm[name] = _related(study, other)
                    notes.append(_warm_note(study, name, warm[name]))
            if _may_know_test_rows(study, other, is_same_objective=key == "history"):
                warnings.append(
                    f"{name} may have been scored on rows that are test rows here. If so, its "
                    "settings were chosen with their help, and the test score is optimistic."
                )
    return replace(study, earlier=Earlier(history, warm, notes), warnings=warnings)


@contextmanager
def _naming(source: SourceSpec, key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        text = str(error).removeprefix(f"cannot read {source.path.name}: ")
        raise InputError(f"cannot use {source.name}: {text}", key) from None


def _read(study: Study, source: SourceSpec, path: Path, own: Path | None) -> OtherStudy:
    if own and path.resolve() in (own.resolve() / n for n in ("", files.DATABASE, files.TRIALS)):
        raise InputError("it is this run's own folder. Remove it, or use another --out.")
    if path.is_dir():
        return _read_run(study, source, RunFolder(path))
    if is_database(path):
        example = f"{{path: {source.path}, study: NAME}}"
        return read_study(path, source.study, f"Name one, as in {example}.")
    if source.study is not None and path.exists():
        raise InputError("it is not a SQLite file, so it has no studies. Remove `study`.")
    return read_trial_table(path, study.space, study.spec.model, study.objectives)


def _read_run(study: Study, source: SourceSpec, folder: RunFolder) -> OtherStudy:
    if (summary := folder.summary()) is None:
        raise InputError("it is a folder, but holds no run. Name one that was given to --out.")
    if is_database(folder / files.DATABASE):
        return read_study(folder / files.DATABASE, source.study or summary.name, "")
    # Its database is on a server.
    return read_trial_table(folder / files.TRIALS, study.space, {}, summary.objectives)


def _scored(study: Study, other: OtherStudy) -> list[Trial]:
    """The trials with a score, and with their settings as the study spells them."""
    fixed, trials = study.spec.model, []
    for trial in other.trials:
        if trial.value is not None and trial.state in (State.COMPLETE, State.PRUNED):
            given = {
                n: v for n, v in trial.params.items() if not (n in fixed and means(v, fixed[n]))
            }
            trials.append(replace(trial, params=as_settings(study.space, given)))
    return trials


def _related(study: Study, other: OtherStudy) -> Related:
    trials, names = _scored(study, other), study.space.dimensions
    if not trials:
        raise InputError("it has no trial with a score.")
    if not any(name in names for trial in trials for name in trial.params):
        raise InputError(f"it has none of the study's parameters, which are: {', '.join(names)}.")
    return related(trials, other.objectives)


def _warm_note(study: Study, name: str, source: Related) -> str:
    known = {each for params, _ in source for each in nearest(study.space, params)}
    lacking = ", ".join(each for each in study.space.dimensions if each not in known)
    note = f"Warm start from {counted(len(source), 'trial')} of {name}"
    return f"{note}, which says nothing of {lacking}." if lacking else f"{note}."


def _history(study: Study, name: str, other: OtherStudy) -> HistorySource:
    objectives, trials = study.objectives, _scored(study, other)
    theirs = list(dict.fromkeys(name for trial in trials for name in trial.params))
    for parameter, dimension in study.space.dimensions.items():
        if trials and parameter not in theirs and not dimension.when:
            hint = (
                f" {did_you_mean(parameter, theirs)}"
                if set(theirs) - {*study.space.dimensions}
                else ""
            )
            raise InputError(f"it has no values of '{parameter}'.{hint} {_IF_RELATED}")
    names, renamed = _metric_names(study, other, trials), []
    for trial in trials:
        values = other.objectives.values(trial)
        values = values | {ours: values[its] for its, ours in names.items() if its in values}
        wanted = objectives.metrics if trial.state == State.COMPLETE else objectives.metrics[:1]
        if all(each in values for each in wanted):
            recorded = trial.recorded | {
                n: values[n] for n in objectives.metrics[1:] if n in values
            }
            own = {RECORDED: {n: each for n, each in recorded.items() if names.get(n, n) == n}}
            value = values[objectives.metrics[0]]
            renamed.append(replace(trial, value=value, details=trial.details | own))
    return HistorySource(name, renamed, _fidelity(study, other, renamed))


def _metric_names(study: Study, other: OtherStudy, trials: list[Trial]) -> dict[str, str]:
    """The study's metrics, by the source's names for them."""
    ours, theirs = study.objectives, other.objectives
    names = dict(zip(ours.metrics, ours.metrics, strict=True))
    if not other.names_its_metrics and len(theirs.metrics) == len(ours.metrics):
        names = dict(zip(theirs.metrics, ours.metrics, strict=True))
    known = {name for trial in trials for name in theirs.values(trial)}
    known -= set() if any(trial.seconds for trial in trials) else {SECONDS}
    directions = dict(zip(theirs.metrics, theirs.directions, strict=True))
    for (its, own), direction in zip(names.items(), ours.directions, strict=True):
        if trials and its not in known:
            raise InputError(
                f"it has no scores called '{own}'. {did_you_mean(own, known)} {_IF_RELATED}"
            )
        if directions.get(its, direction) != direction:
            wants = f"it was to {directions[its]} its score, and this study is to {direction} {own}"
            raise InputError(f"{wants}. {_IF_RELATED}")
    if trials and SECONDS in ours.constraints and SECONDS not in known:
        raise InputError(f"it has no '{SECONDS}', which the study limits. {_IF_RELATED}")
    return names


def _fidelity(study: Study, other: OtherStudy, trials: list[Trial]) -> Fidelity | None:
    """For a program the user's word is taken. On data, the rows and folds must be the same."""
    if not isinstance(study, SupervisedStudy):
        return FULL_FIDELITY
    if other.identity is None or changes(other.identity, study.identity):
        return None
    seconds = fmean([trial.seconds for trial in trials] or [0])
    has_time = _TRIALS_IN_A_LIMIT * seconds <= (study.spec.time_limit or math.inf)
    return other.fidelity if has_time or other.fidelity != FULL_FIDELITY else None


def _history_note(source: HistorySource, rows: int) -> str:
    count = len(source.trials or ())
    note = f"History: {counted(count, 'trial')} of {source.name}"
    note += f", and {rows - count:,} more without a score, left out." if rows > count else "."
    if source.fidelity != FULL_FIDELITY:
        note += (
            " They are not known to have been scored as this study scores, so they guide the "
            f"search, and the best {RUN_AGAIN} run again."
        )
    return note


def _history_warnings(study: Study, source: HistorySource) -> list[str]:
    trials = [each for each in source.trials or () if each.state == State.COMPLETE]
    outside = [each for each in trials if not study.space.holds(each.params)]
    best = sorted(outside, key=lambda each: as_loss(each.value, study.objectives.direction))[:1]
    return [
        f"{len(outside):,} trial(s) of {source.name} lie outside the space. The best of them, "
        f"which scored {each.value:g}, {_why_outside(study.space, each.params)}."
        for each in best
    ] + [
        f"{lacking:,} trial(s) of {source.name} have no record of {name}, and so cannot win."
        for name in study.objectives.constraints
        if source.fidelity == FULL_FIDELITY
        and (lacking := sum(name not in study.objectives.values(each) for each in trials))
    ]


def _why_outside(space: Space, params: Params) -> str:
    for name, value in params.items():
        if name not in space.dimensions or not space.dimensions[name].yields(value):
            return f"has {name}: {flow(value)}"
    lacking = [n for n in space.dimensions if n not in params and space.is_active(n, params)]
    return f"has no {lacking[0]}" if lacking else "breaks `require`"


def _may_know_test_rows(study: Study, other: OtherStudy, is_same_objective: bool) -> bool:
    if not isinstance(study, SupervisedStudy) or not study.dataset.test:
        return False
    if other.identity is None:
        return is_same_objective
    changed = changes(other.identity, study.identity)
    return is_same_objective if "data" in changed else not changed.keys().isdisjoint(_OF_THE_SPLIT)
