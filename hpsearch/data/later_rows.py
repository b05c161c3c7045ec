"""The rows of a file that a model is to predict."""

from pathlib import Path

import pandas as pd

from hpsearch.data.schema import Schema
from hpsearch.errors import InputError
from hpsearch.tables.reading import read_table
from hpsearch.tables.table import ReadOptions


def read_rows(
    path: Path, schema: Schema, sheet: str | None = None, is_strict: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """A file's rows, typed as in training, and warnings about them."""
    options = ReadOptions(
        sheet=sheet,
        expected=list(schema.kinds),
        labels=list(schema.literals),
        likely_decimal=schema.decimal,
        likely_separator=schema.separator,
        likely_encoding=schema.encoding,
        first_format=schema.first_format,
    )
    table = read_table(path, options, key=None)
    try:
        frame, warnings = schema.apply_to_table(table, is_strict)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    return frame, table.skipped + table.warnings + warnings
