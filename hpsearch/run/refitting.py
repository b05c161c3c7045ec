"""`hpsearch refit`: the study that trains a run's settings and blend on new data.

It is an ordinary study, whose trials are the blend's settings. Its record holds the blend.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpsearch.data.labelled_file import LabelledFile
from hpsearch.nn import NetworkClassifier
from hpsearch.results.folder.models import model_of_run
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.stored import StoredRun
from hpsearch.results.summary import Summary
from hpsearch.run.api import run
from hpsearch.search.listener import Listener
from hpsearch.spec.data import DataSpec
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.resolved import Resolved, ResolvedData
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import MAX_NAME, StudySpec
from hpsearch.spec.trial import BlendEntry, Trial
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_SUFFIX = "-refit"
_OF_THE_SEARCH = ("timeout", "trial_timeout", "patience", "cluster", "storage")
"""These would cut the training short, or reach the first run's database."""


def refit(
    original: Path,
    path: Path,
    folder: RunFolder,
    listener: Listener,
    began: float,
    sheet: str | None = None,
    overrides: Sequence[str] = (),
) -> tuple[Summary, list[Trial]]:
    stored = StoredRun(original)
    summary, spec = stored.summary, stored.spec
    if not (summary.model and summary.model.members and summary.best and spec.data):
        raise InputError(
            f"{stored.folder.path} has no tuned model to refit. That takes a study on data that "
            "has ended with a finished trial, and without `final: none`."
        )
    if stored.caveat:
        listener.warn(stored.caveat)
    # The study names its estimator, so its types are trusted as the study is.
    model = model_of_run(stored.folder.path, summary.model.trust)
    file = LabelledFile.read(path, model.encoder.schema, model.target, spec.data, sheet)
    blend = _blend(summary, stored.trials())
    source = StudySource(_study(stored, file, blend), overrides)
    data = ResolvedData(fingerprint="", spellings=file.spellings)
    del file, model
    _refuse_another_run(folder, source.spec)
    first = Resolved(settings={}, blend=blend, data=data)
    return run(source, folder, listener, began, inherited=first)


def _blend(summary: Summary, trials: Sequence[Trial]) -> list[BlendEntry]:
    """The winner, and then the blend's other runs, each with its settings."""
    assert summary.model is not None
    assert summary.best is not None
    winner, blend = summary.best.number, summary.model.blend
    if not any(each.trial == winner and each.bins for each in blend):
        blend = [*blend, BlendEntry(winner, 0.0)]
    return [
        each if each.trial is None else replace(each, params=trials[each.trial].params)
        for each in sorted(blend, key=lambda each: (each.trial != winner, -each.weight))
    ]


def _study(stored: StoredRun, file: LabelledFile, blend: list[BlendEntry]) -> dict[str, Any]:
    spec, study = stored.spec, stored.spec.as_mapping()
    assert spec.data is not None
    record = stored.folder.resolved(spec.search.storage) or Resolved(settings={})
    validation = study["validation"]
    splitting = {key: file.name_of(getattr(spec.validation, key)) for key in ("group", "time")}
    validation |= {key: name for key, name in splitting.items() if name}
    for key in ("folds", "holdout"):  # The default follows the number of rows.
        if f"validation.{key}" not in record.written:
            validation.pop(key, None)
    start = list({each.trial: each.params for each in blend if each.trial is not None}.values())
    search = {key: each for key, each in study["search"].items() if key not in _OF_THE_SEARCH}
    return study | {
        "name": spec.name.removesuffix(_SUFFIX)[: MAX_NAME - len(_SUFFIX)] + _SUFFIX,
        "time_limit": None,
        "winner": None,
        "data": _data(spec.data, file, list(splitting.values())),
        "model": _earlier_defaults(spec, record) | study["model"],
        "search": search | {"start": start, "trials": len(start), "pruner": "none"},
    }


def _data(data: DataSpec, file: LabelledFile, splitting: list[Any]) -> dict[str, Any]:
    """The `data` section. Columns go by name, since the file may have them in another order."""
    schema, target, weight = file.schema, file.target, file.name_of(data.weight)
    used = {*schema.kinds, *target.names, weight, *splitting}
    order = data.date_order or next(filter(None, schema.date_orders.values()), None)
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
        "kinds": file.other_kinds(data.kinds, order),
        "date_order": order,
        "missing": schema.missing,
    }


def _earlier_defaults(spec: StudySpec, record: Resolved) -> dict[str, Any]:
    """The run's defaults where the network's class has others. Those that follow a solver stay."""
    today, searched = NetworkClassifier().get_params(), spec.space or {}
    return {
        name: value
        for name, value in record.model_defaults.items()
        if name in today.keys() - searched.keys() - {"loss"}
        and "solver" not in searched
        and canonical(value) != canonical(today[name])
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
