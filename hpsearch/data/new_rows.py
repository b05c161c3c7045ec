"""The rows of a file that a model is to predict."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.cells import Cells, quote_some
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import RawTable, ReadOptions, match_names, name_key
from hpsearch.data.pictures.folder import FILE
from hpsearch.data.pictures.picture import is_picture
from hpsearch.data.pictures.tables import read_for_model
from hpsearch.utils.errors import InputError, did_you_mean


def read_rows(
    path: Path, schema: Schema, sheet: str | None = None, is_strict: bool = False, **known: Any
) -> tuple[pd.DataFrame, list[str]]:
    """A file's rows, typed as in training, and warnings. Row n of them is row n of the file.

    `known` holds further fields of `ReadOptions`, such as `encoding` and `limits`. No path that
    the rows name is opened, so they may be a stranger's.
    """
    options = options_for(schema, sheet=sheet, **known)
    return _typed(path, read_table(path, options, key=None), schema, options, is_strict)[1:]


def options_for(schema: Schema, **known: Any) -> ReadOptions:
    """How to read a later file, with the training file's habits for what it leaves open."""
    options = ReadOptions(
        expected=list(schema.kinds),
        labels=list(schema.literals),
        likely_decimal=schema.decimal,
        likely_separator=schema.separator,
        likely_encoding=schema.encoding,
        likely_header=schema.has_header,
        keeps_rows=True,
    )
    return replace(options, **known)


def read_for_prediction(
    path: Path, schema: Schema, options: ReadOptions
) -> tuple[dict[str, pd.Series], pd.DataFrame, list[str]]:
    """The columns in `options.verbatim` as they were written, the typed rows, and warnings."""
    table = read_for_model(path, options, schema, key=None, is_labelled=False)
    if path.is_dir() or is_picture(path):  # Nothing else would say which row is which.
        options = replace(options, verbatim=[FILE, *options.verbatim])
    return _typed(path, table, schema, options, is_strict=False)


def _typed(
    path: Path, table: RawTable, schema: Schema, options: ReadOptions, is_strict: bool
) -> tuple[dict[str, pd.Series], pd.DataFrame, list[str]]:
    try:
        check_shape(table, schema, is_strict)
        _check_decimal_marks(path, table, schema, options)
        kept = dict(_kept(table, column) for column in options.verbatim)
        kept |= table.row_numbers | table.columns if options.is_all_verbatim else {}
        copies = {name: _as_written(cells) for name, cells in kept.items()}
        frame, warnings = schema.apply_to_table(table, is_strict)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    return copies, frame, table.skipped + table.warnings + warnings


def _kept(table: RawTable, column: str) -> tuple[str, Cells]:
    try:
        return (name := table.find(column, "--keep")), table.columns[name]
    except InputError:
        hint = did_you_mean(column, table.columns)
        raise InputError(f"there is no column {column!r} to keep. {hint}") from None


def _as_written(cells: Cells) -> pd.Series:
    """An array has values, and no spelling."""
    return pd.Series(cells.labels()) if cells.verbatim is None else cells.verbatim


def _check_decimal_marks(path: Path, table: RawTable, schema: Schema, options: ReadOptions) -> None:
    """Refuse a 1,234 that would be read by training's mark alone, and by another in this file."""
    if not table.separator or table.separator != schema.separator or not schema.decimal:
        return
    again = None
    for name, own in match_names(schema.numeric, table.columns).items():
        cells = table.columns[own]
        if cells.decimal in (None, schema.decimal, schema.decimals.get(name)):
            continue
        again = again or read_table(path, replace(options, decimal=schema.decimal), key=None)
        numbers = np.nan_to_num([cells.numbers, again.columns[own].numbers])
        if len(rows := np.flatnonzero(~np.isclose(*numbers))):
            raise InputError(
                f"column {name!r} has another decimal mark than in training, so row "
                f"{rows[0] + 1:,} could have decimals or thousands. Write its numbers with "
                f"{schema.decimal!r} as their only mark."
            )


def check_shape(table: RawTable, schema: Schema, is_strict: bool) -> None:
    """Refuse two columns for one feature, unless training had both, and name a cut line."""
    trained = Counter(map(name_key, schema.file_columns))
    given = Counter(map(name_key, table.columns))
    twice = [name for name in table.repeated_names if f"{name}.1" not in schema.file_columns]
    twice += [key for key, count in given.items() if count > max(trained[key], 1)]
    if doubtful := match_names(schema.kinds, twice):
        raise InputError(f"the column(s) {quote_some(doubtful)} are given twice. Keep one.")
    if rows := table.cut_rows:
        problem = f"{len(rows):,} row(s) have fewer fields than the others, first row {rows[0]:,}"
        if is_strict:
            raise InputError(f"{problem}. Give every field, empty or not.")
        table.warnings.append(f"{problem}. Their last columns are taken as missing.")
