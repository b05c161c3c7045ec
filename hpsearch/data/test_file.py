"""Test rows that come in a file of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.cells import Cells, quote_some
from hpsearch.data.io.table import RawTable, ReadOptions
from hpsearch.data.pictures.tables import read_for_model
from hpsearch.data.roles import Roles, read_times, read_weights
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target, has_label
from hpsearch.spec.data import DataSpec
from hpsearch.utils.errors import InputError


def read_test_file(
    data: DataSpec,
    options: ReadOptions,
    schema: Schema,
    target: Target,
    roles: Roles,
    train_groups: pd.Categorical | None,
    train_times: np.ndarray | None,
) -> tuple[Rows, list[str]]:
    """The file's labelled rows, typed as the training rows are, and warnings about them."""
    path = Path(str(data.test))
    if data.path is not None and path.resolve() == data.path.resolve():
        raise InputError("this is the training file. Give another, or a share.", key="data.test")
    # Without a header, the file has its targets where the training file does.
    labels: list[int | str] = [*target.names, *map(schema.file_columns.index, target.names)]
    labels += schema.literals
    options = replace(
        options, likely_decimal=schema.decimal, likely_separator=schema.separator, labels=labels
    )
    table = read_for_model(path, options, schema, "data.test", is_labelled=True)
    codes = times = weights = None
    try:
        X, warnings = schema.apply_to_table(table)
        y = _labels(table, schema, target, warnings)
        if roles.weight is not None:
            cells = _column(table, schema, roles.weight)
            weights, zeros = read_weights(roles.weight, cells, has_label(y))
            warnings += zeros
        if roles.group is not None and train_groups is not None:
            groups = to_levels(_column(table, schema, roles.group))
            if len(shared := groups.categories.intersection(train_groups.categories)):
                raise InputError(f"its group(s) {quote_some(shared)} are in the training file too.")
            codes = groups.codes.astype(np.int64)
        if roles.time is not None and train_times is not None:
            order = schema.date_orders.get(roles.time, data.date_order)
            cells = _column(table, schema, roles.time)
            kind = schema.kinds.get(roles.time, roles.kinds.get(roles.time))
            times = read_times(roles.time, cells, kind, order, schema.first_years.get(roles.time))
            if times.min() < train_times.max():
                raise InputError(f"by {roles.time!r}, some training rows are later than its rows.")
    except InputError as error:
        raise InputError(f"{path.name}: {error}", key="data.test") from None
    counted = has_label(y) if weights is None else has_label(y) & (weights > 0)
    rows = Rows(X, y, codes, times, weights).take(np.flatnonzero(counted))
    return rows, [
        f"{path.name}: {warning}" for warning in table.skipped + table.warnings + warnings
    ]


def _column(table: RawTable, schema: Schema, name: str) -> Cells:
    names = list(table.columns)
    if name in schema.targets and len(table.default_target) == len(schema.targets):
        position = names.index(table.default_target[schema.targets.index(name)])
    else:
        position = schema.locate([name], names, table.has_header)[name]
    return table.columns[names[position]].without(schema.missing)


def _labels(table: RawTable, schema: Schema, target: Target, warnings: list[str]) -> np.ndarray:
    columns = [_column(table, schema, name) for name in target.names]
    y = target.encode_cells(columns)
    unusable = ~has_label(y)
    unknown = list(columns[0].take(unusable).labels().categories)
    detail = f" Training has no label {quote_some(unknown)}." if unknown else ""
    if unusable.all() or 2 * columns[0].present()[unusable].sum() > len(y):
        raise InputError(f"too few of its rows have a known target.{detail}")
    if unusable.any():
        warnings.append(f"{unusable.sum():,} rows have no known target, and are left out.{detail}")
    return y
