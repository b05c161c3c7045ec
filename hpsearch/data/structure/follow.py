"""Giving a table's rows the groups and times that its splits follow."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from zlib import adler32, crc32

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from hpsearch.data.columns.base import infer_kind, kind_named
from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.features import Features
from hpsearch.data.io.cells import WEAK_MARKERS, Cells
from hpsearch.data.io.table import RawTable
from hpsearch.data.roles import Roles, read_times
from hpsearch.data.rows import Rows
from hpsearch.data.splits import Split
from hpsearch.data.structure.entities import entities_of
from hpsearch.data.structure.infer import Evidence, arranged, infer_split, joined
from hpsearch.data.structure.repeats import Column, sets_of
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.resolved import InferredSplit
from hpsearch.utils.errors import InputError

_ROWS_FOR_A_KIND = 200
_MOST_OTHERS = 20
_MOST_DISTINCT = 0.98


@dataclass(frozen=True, eq=False)
class Followed:
    inferred: InferredSplit
    rows: Rows
    """The table's rows, with their groups and times."""
    used: np.ndarray
    """Which of them are not left out as copies."""
    test: Rows | None
    """The test file's rows, likewise."""


def follow_data(
    table: RawTable,
    features: Features,
    roles: Roles,
    rows: Rows,
    test: Rows | None,
    split: Callable[[Rows], Split],
    data: DataSpec,
    validation: ValidationSpec,
    stored: InferredSplit | None,
) -> Followed:
    """Infer what the study leaves open, or take a stored run's decision.

    `table` holds the columns that are no features, and `split` makes the test split.
    """
    count = len(rows)
    is_open = validation.infers("group") or validation.infers("time")
    if roles.group or table.standard_test_rows or stored == InferredSplit() or not is_open:
        return Followed(InferredSplit(), rows, np.ones(count, bool), test)
    columns, others = dict(features.values), dict(_other_columns(table, roles, data))
    if table.images is not None:
        if test is not None:
            return Followed(InferredSplit(), rows, np.ones(count, bool), test)
        columns = _checksums(table.images)
    if test is not None:
        columns = {name: _both(each, test.X[name].values) for name, each in columns.items()}
        others = {name: _padded(each, len(test)) for name, each in others.items()}
        parts = [(getattr(rows, n), getattr(test, n)) for n in ("y", "groups", "times", "weights")]
        whole = [None if one is None else np.concatenate([one, two]) for one, two in parts]
        rows = Rows(pd.DataFrame(index=range(count + len(test))), *whole)
    worded = {
        name
        for name, kind in features.kinds.items()
        if kind_named(kind).encoded_as == "text" or features.profiles[name].has_named_levels
    }
    is_test = np.arange(len(rows)) >= count
    evidence = Evidence(rows, columns, others, set(roles.kinds), worded, is_test, split)
    if stored is None:
        inferred = infer_split(evidence, validation, are_images=table.images is not None)
    else:
        inferred = stored.overruled(validation, roles.time)
    rows, used = arranged(evidence, inferred)
    if test is not None:
        X = test.X.drop(columns=inferred.ids, errors="ignore")
        rows, test = rows.take(~is_test), replace(rows.take(is_test), X=X).take(used[is_test])
    return Followed(inferred, rows, used[:count], test)


def regrouped(rows: Rows, inferred: InferredSplit, table: RawTable) -> Rows:
    """New typed rows, read from `table`, in groups like those that a run inferred."""
    columns: dict[str, Column] = {str(name): each.values for name, each in rows.X.items()}
    links = [sets_of([*columns.values(), *rows.y.reshape(len(rows), -1).T])] * bool(inferred.copies)
    for name in (set(inferred.entity) - set(columns)) & set(table.columns):
        columns[name] = to_levels(table.columns[name])
    if key := [columns[name] for name in inferred.entity if name in columns]:
        links.append(entities_of(key))
    return replace(rows, groups=joined(*links)) if links else rows


def _other_columns(table: RawTable, roles: Roles, data: DataSpec) -> Iterator[tuple[str, Column]]:
    """The columns that are dropped or left out, typed as far as an ID or a date needs."""
    names = [n for n in table.columns if n not in (*roles.targets, roles.weight, roles.time)]
    for name in names[:_MOST_OTHERS]:
        cells = table.columns[name]
        if not cells.texts:
            yield name, cells.numbers
        elif _starts_with_dates(cells):
            with suppress(InputError):  # Some dates are missing, or could be read two ways.
                yield name, read_times(name, cells, "date", data.date_order).astype("M8[ms]")
        elif len(cells.texts) <= _MOST_DISTINCT * len(cells):
            yield name, to_levels(cells.without(WEAK_MARKERS))


def _starts_with_dates(cells: Cells) -> bool:
    return infer_kind(cells.take(slice(_ROWS_FOR_A_KIND))) == "date"


def _checksums(images: np.ndarray) -> dict[str, Column]:
    flat = np.ascontiguousarray(images).reshape(len(images), -1)
    return {each.__name__: np.array(list(map(each, flat))) for each in (crc32, adler32)}


def _both(own: Column, test: Column) -> Column:
    if isinstance(own, pd.Categorical):
        return union_categoricals([own, test], ignore_order=True)
    return np.concatenate([own, test])


def _padded(column: Column, rows: int) -> Column:
    """The column with so many missing values at its end."""
    if isinstance(column, pd.Categorical):
        codes = np.append(column.codes, np.full(rows, -1))
        return pd.Categorical.from_codes(codes, dtype=column.dtype)
    return np.append(
        column, np.full(rows, "NaT" if column.dtype.kind == "M" else np.nan, column.dtype)
    )
