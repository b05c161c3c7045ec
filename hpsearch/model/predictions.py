"""A model's predictions for the rows of a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch.data.columns.typed import Typed
from hpsearch.data.io.table import name_key
from hpsearch.data.io.writing import csv_text
from hpsearch.data.new_rows import options_for, read_for_prediction
from hpsearch.model.tuned import (
    TunedModel,
    blended_outputs,
    check_intervals,
    decided,
    interval_bounds,
    numeric_targets,
)
from hpsearch.utils.atomic import replace_file
from hpsearch.utils.errors import InputError

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".npz", ".gz", ".bz2", ".xz", ".json")


def predict_file(
    model: TunedModel,
    path: Path,
    proba: bool,
    sheet: str | None = None,
    level: float | None = None,
    keep: Sequence[str] = (),
    keeps_all: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """A file's predictions after its columns in `keep`, and warnings about it and them."""
    if proba and not hasattr(model, "predict_proba"):
        raise InputError("--proba needs a classifier that gives probabilities.")
    if level is not None:
        check_intervals(model, level)
    schema = model.encoder.schema
    options = options_for(schema, sheet=sheet, verbatim=keep, is_all_verbatim=keeps_all)
    copies, typed, warnings = read_for_prediction(path, schema, options)
    table, doubts = prediction_table(model, typed, proba, level)
    kept, predicted = {}, set(map(name_key, table))
    for name, cells in copies.items():
        unique = name
        while name_key(unique) in predicted or (unique != name and unique in copies):
            unique += "_input"
        if unique != name and not keeps_all:
            doubts.append(f"The predictions have a column {name!r}, so the file's is {unique!r}.")
        kept[unique] = cells
    return pd.DataFrame(kept | table), warnings + doubts


def prediction_table(
    model: TunedModel, typed: Typed, proba: bool, level: float | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """A column for each target, and warnings.

    `proba` adds one for each class, and `level` two for each number's interval.
    """
    warnings: list[str] = []
    target, outputs = model.target, blended_outputs(model, typed)
    parts = model.outputs.by_target(outputs)
    columns = dict(zip(target.names, decided(model, outputs), strict=True))
    for name, classes, part in zip(target.names, target.classes, parts, strict=True):
        if proba and classes is not None:
            shares = part / part.sum(axis=1, keepdims=True)
            columns |= {f"{name}_{each}": shares[:, i] for i, each in enumerate(classes)}
    if level is not None:
        ends, doubts = interval_bounds(model, typed, outputs, level)
        warnings += [*doubts, *model.interval_caveats_]
        for i, place in enumerate(numeric_targets(model)):
            names = [f"{target.names[place]}_{end}" for end in ("low", "high")]
            if taken := [name for name in names if name in columns]:
                raise InputError(f"--interval would overwrite the predictions of {taken[0]!r}.")
            columns |= dict(zip(names, ends[:, i].T, strict=True))
    return columns, warnings


def write_predictions(table: pd.DataFrame, output: Path, source: Path) -> None:
    if output.resolve() == source.resolve():
        raise InputError(f"{output} is the data file. Write the predictions to another.")
    if output.suffix.lower() in _NOT_CSV:
        raise InputError("predictions are written as CSV. Give the file a name that ends in .csv.")
    try:
        if output.exists() and not output.is_file():  # A pipe or a device cannot be replaced.
            output.write_text(csv_text(table), encoding="utf-8")
        else:
            replace_file(output.resolve(), csv_text(table))
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None
