"""`hpsearch refit`: the study that trains a run's settings and blend on new data.

It is an ordinary study, whose trials are the blend's settings. Its record holds the blend.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.data.io.cells import quote_some
from hpsearch.data.io.table import match_names
from hpsearch.data.labelled_file import LabelledFile
from hpsearch.results.folder.models import model_of_run
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.stored import StoredRun
from hpsearch.results.summary import Summary
from hpsearch.run.api import StudyResult, result_of, run
from hpsearch.search.listener import Listener
from hpsearch.spec.resolved import InferredSplit, Resolved, ResolvedData
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import MAX_NAME, StudySpec
from hpsearch.spec.trial import BlendEntry, Trial
from hpsearch.utils import clock
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_SUFFIX = "-refit"
_OF_THE_SEARCH = ("sampler", "workers", "reproducible")
"""The keys that are kept. Others would cut the training short, or bring in other trials."""
_FOLLOW_THE_DATA = (
    "validation.folds",
    "validation.holdout",
    "validation.time",
    "preprocess.trend",
    "refit",
)
"""These are worked out again, unless the user wrote them."""


def refit_model(
    run: str | os.PathLike[str],
    data: Any,
    out: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    settings: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
) -> StudyResult:
    """Train a run's settings and blend on new data with no search, as `hpsearch refit` does.

    Parameters
    ----------
    run : str or path
        A run folder, or the study file that made it. It is not changed.
    data : str, path, DataFrame or Table
        All the rows to learn from and to test on, with the model's features and targets: a file,
        or a table from pandas, Polars or Arrow.
    out : str or path
        The new run folder.
    sheet : str, optional
        The workbook's sheet.
    settings : mapping, optional
        Keys of the study to change, as in ``{"time_limit": 60, "data.test": 0.1}``.
    verbose : bool, optional
        Show progress, as `run_study` does.

    Returns
    -------
    StudyResult
        With the new model, and a test score of its own.

    Raises
    ------
    ValueError
        If the run has no tuned model, the data is wrong, or `out` holds another run.
    RuntimeError
        If the settings all fail on this data.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from hpsearch import refit_model, run_study
    >>> rows = load_iris(as_frame=True).frame
    >>> study = {"data": {"target": "target"}, "search": {"trials": 2}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     first = run_study(study, f"{folder}/first", data=rows[::2])
    ...     again = refit_model(first.folder, rows, f"{folder}/again")
    >>> again.best.params == first.best.params, again.test.rows
    (True, 30)
    """
    folder, began = RunFolder(Path(out).expanduser()), clock.now()
    overrides = [f"{k}={json.dumps(each, default=str)}" for k, each in (settings or {}).items()]
    make = partial(refit, Path(run).expanduser(), data, folder, sheet, overrides, began)
    return result_of(make, folder, verbose)


def refit(
    original: Path,
    rows: Any,
    folder: RunFolder,
    sheet: str | None,
    overrides: Sequence[str],
    began: float,
    listener: Listener,
) -> tuple[Summary, list[Trial]]:
    """`rows` is a path or a frame. Any time limit counts from `began`."""
    source, record = refit_study(original, rows, sheet, overrides, listener.warn)
    _refuse_another_run(folder, source.spec)
    return run(source, folder, listener, began, inherited=record)


def refit_study(
    original: Path,
    rows: Any,
    sheet: str | None,
    overrides: Sequence[str],
    warn: Callable[[str], None],
) -> tuple[StudySource, Resolved]:
    """The study, and the record that its run inherits. Neither needs the original run again."""
    stored = StoredRun(original)
    summary, spec = stored.summary, stored.spec
    if not (summary.model and summary.model.members and summary.best and spec.data):
        raise InputError(
            f"{stored.folder.path} has no tuned model to refit. That takes a study on data that "
            "has ended with a finished trial, and without `final: none`."
        )
    if stored.caveat:
        warn(stored.caveat)
    # The study names its estimator, so its types are trusted as the study is.
    model = model_of_run(stored.folder.path, summary.model.trust)
    file = LabelledFile.read(rows, model.encoder.schema, model.target, spec.data, sheet)
    record = stored.folder.resolved(spec.search.storage) or Resolved(settings={})
    inferred = record.data.inferred if record.data else InferredSplit()
    for warning in _changes(file, inferred):
        warn(warning)
    blend = _blend(summary, stored.trials())
    source = StudySource(_study(spec, record, file, blend), overrides, file.from_python)
    data = ResolvedData(
        fingerprint="",
        inferred=inferred,
        spellings=file.spellings,
        picture_shape=file.schema.image_shape,
    )
    first = Resolved(settings={}, model_defaults=record.model_defaults, blend=blend, data=data)
    return source, first


def _changes(file: LabelledFile, inferred: InferredSplit) -> Iterator[str]:
    """Warnings of how this run must differ from the earlier one."""
    if absent := [
        n for n in [*inferred.entity, inferred.time] if n and n not in file.table.columns
    ]:
        yield (
            f"The earlier run was split by {quote_some(absent)}, which these rows lack, so the "
            "test score may be optimistic."
        )
    if new := file.unseen_labels()[1]:
        yield f"The earlier model had no class {quote_some(new)}, which this one learns."
    targets = file.y().reshape(len(file.table), -1).T
    for classes, codes in zip(file.target.classes, targets, strict=True):
        if classes is not None and len(lost := classes[~np.isin(range(len(classes)), codes)]):
            yield f"No row has the class {quote_some(lost)}, so this model never predicts it."


def _blend(summary: Summary, trials: Sequence[Trial]) -> list[BlendEntry]:
    """The winner, and then the blend's other runs, each with its settings."""
    assert summary.model is not None
    assert summary.best is not None
    winner, blend = summary.best.number, summary.model.blend
    if not any(each.trial == winner and each.bins for each in blend):
        blend = [*blend, BlendEntry(winner, float(not blend))]
    return [
        each if each.trial is None else replace(each, params=trials[each.trial].params)
        for each in sorted(blend, key=lambda each: (each.trial != winner, -each.weight))
    ]


def _study(
    spec: StudySpec, record: Resolved, file: LabelledFile, blend: list[BlendEntry]
) -> dict[str, Any]:
    study = spec.as_mapping()
    for key in ("group", "time"):
        if name := file.name_of(getattr(spec.validation, key)):
            study["validation"][key] = name
    for section, _, key in (k.rpartition(".") for k in _FOLLOW_THE_DATA if k not in record.written):
        (study[section] if section else study).pop(key, None)
    start = list({each.trial: each.params for each in blend if each.trial is not None}.values())
    search = {key: each for key, each in study["search"].items() if key in _OF_THE_SEARCH}
    return study | {
        "name": spec.name.removesuffix(_SUFFIX)[: MAX_NAME - len(_SUFFIX)] + _SUFFIX,
        "time_limit": None,
        "winner": None,
        "data": _data(spec, file),
        "search": search | {"start": start, "trials": len(start), "pruner": "none"},
    }


def _data(spec: StudySpec, file: LabelledFile) -> dict[str, Any]:
    """The `data` section. Columns go by name, since the file may have them in another order."""
    data = spec.data
    assert data is not None
    schema, target, weight = file.schema, file.target, file.name_of(data.weight)
    used = {*schema.kinds, *target.names, weight}  # A dropped column can still split the rows.
    order = next((each for each in [data.date_order, *schema.date_orders.values()] if each), None)
    kinds = file.other_kinds(data.kinds, order)
    time = file.name_of(spec.validation.time)
    if time and time in schema.numeric and not match_names([time], data.kinds):
        kinds.pop(time, None)  # It is a feature only for the trend's sake.
    has_two_classes = target.positive_label is not None and not file.unseen_labels()[1]
    # A test file's rows are as old as the first run's.
    section = data.model_dump(
        mode="json", exclude={"test"} if isinstance(data.test, Path) else None
    )
    return section | {
        **file.reading(data),
        "path": str(file.path.resolve()),
        "dataset": None,
        "target": target.names if len(target.names) > 1 else target.names[0],
        "positive": str(target.positive_label) if has_two_classes else None,
        "weight": weight,
        "drop": [name for name in file.table.columns if name not in used],
        "kinds": kinds,
        "date_order": order,
        "missing": schema.missing,
    }


def _refuse_another_run(folder: RunFolder, spec: StudySpec) -> None:
    """Only this same refit may be in the folder, and only if it was interrupted."""
    if (summary := folder.summary()) is None:
        return
    if summary.concluded is None and summary.name == spec.name:
        if not (folder / files.STUDY).exists():
            return
        held, search = StudySource(folder / files.STUDY).spec, spec.search
        starts = held.search.start[: len(search.start)]
        if (starts, held.search.trials) == (search.start, search.trials):
            return
    raise InputError(f"{folder.path} holds a run, which a refit would replace. Use another --out.")
