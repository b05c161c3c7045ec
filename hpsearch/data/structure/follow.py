"""Giving a table's rows the groups and times that its splits follow."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from zlib import adler32, crc32

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from hpsearch.data.columns.base import ColumnProfile, infer_kind, kind_named
from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.features import Features
from hpsearch.data.io.cells import WEAK_MARKERS, Cells
from hpsearch.data.io.table import RawTable
from hpsearch.data.roles import Roles
from hpsearch.data.rows import Rows
from hpsearch.data.splits import Split
from hpsearch.data.structure.entities import entities_of, is_named_as_id
from hpsearch.data.structure.id_parts import parts_in
from hpsearch.data.structure.infer import Evidence, arranged, infer_split, joined, unscored
from hpsearch.data.structure.near import same_pictures
from hpsearch.data.structure.repeats import Column, sets_of
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.resolved import InferredSplit
from hpsearch.utils.errors import InputError

_ROWS_FOR_A_KIND = 200
_MOST_OTHERS = 20
_MOST_DISTINCT = 0.98


@dataclass(frozen=True, eq=False)
class Followed:
    """A table's rows as its splits see them."""

    inferred: InferredSplit
    rows: Rows
    """The table's rows, with their groups and times."""
    test: Rows | None
    """The test file's rows, likewise."""
    used: np.ndarray
    """Which of the table's rows have their time, and are no copies of the test file's."""
    unscored: np.ndarray
    """Which of them do not count if they are held out."""

    def test_split(self, split: Callable[[Rows], Split]) -> tuple[Split, int]:
        """The table's training and test rows, and how many others `split` gave to neither."""
        positions = np.flatnonzero(self.used)
        learnt, held = (positions[side] for side in split(self.rows.take(positions)))
        return (learnt, held[~self.unscored[held]]), len(positions) - len(learnt) - len(held)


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
    earlier: InferredSplit,
) -> Followed:
    """Infer what the study leaves open, or take a stored run's decision.

    `table` holds the columns that are no features, and `split` makes the test split. `earlier` is
    what the run inferred that this one refits.
    """
    count, are_images = len(rows), table.images is not None
    is_open = validation.infers("group") or validation.infers("time")
    # A published set keeps its split, but a folder's `test` may hold copies from its `train`.
    is_standard = table.standard_test_rows and not table.picture_column
    is_given = roles.group or is_standard or (are_images and test is not None)
    if is_given or not (is_open if stored is None else stored.reasons):
        return Followed(InferredSplit(), rows, test, np.ones(count, bool), np.zeros(count, bool))
    columns = dict(features.values) if table.images is None else _checksums(table)
    others = dict(_other_columns(table, roles, data))
    if test is not None:
        columns = {name: _both(each, test.X[name].values) for name, each in columns.items()}
        others = {name: _padded(each, len(test)) for name, each in others.items()}
        rows = rows.followed_by(test)
    worded = {
        name
        for name, kind in features.kinds.items()
        if kind_named(kind).encoded_as == "text" or features.profiles[name].has_named_levels
    }
    is_test = np.arange(len(rows)) >= count - table.standard_test_rows
    evidence = Evidence(rows, columns, others, set(roles.kinds), worded, is_test, split)
    inferred = stored or infer_split(evidence, validation, are_images, earlier)
    rows, used = arranged(evidence, inferred)
    skipped = unscored(evidence, rows, inferred)
    if test is not None:
        X = test.X.drop(columns=inferred.ids, errors="ignore")
        rows, test = rows.take(~is_test), replace(rows.take(is_test), X=X)
    return Followed(inferred, rows, test, used[:count], skipped[:count])


def regrouped(rows: Rows, inferred: InferredSplit, table: RawTable) -> Rows:
    """New typed rows, read from `table`, in groups like those that a run inferred."""
    columns: dict[str, Column] = {str(name): each.values for name, each in rows.X.items()}
    if inferred.copies and table.images is not None:
        columns = _checksums(table)
    links = [sets_of([*columns.values(), *rows.y.reshape(len(rows), -1).T])] * bool(inferred.copies)
    for name in (set(inferred.entity) - set(columns)) & set(table.columns):
        columns[name] = to_levels(table.columns[name])
    if key := [columns[name] for name in inferred.entity if name in columns]:
        links.append(entities_of(key, inferred.entity_by))
    return replace(rows, groups=joined(*links)) if links else rows


def _other_columns(table: RawTable, roles: Roles, data: DataSpec) -> Iterator[tuple[str, Column]]:
    """The columns that are dropped or left out, typed as far as an ID or a date needs."""
    names = [n for n in table.columns if n not in (*roles.targets, roles.weight, roles.time)]
    for name in sorted(names, key=lambda name: not is_named_as_id(name))[:_MOST_OTHERS]:
        cells = table.columns[name].without(WEAK_MARKERS)
        if not cells.texts:
            yield name, cells.numbers
        elif _starts_with_dates(cells):
            with suppress(InputError):  # The dates could be read two ways.
                yield name, kind_named("date").parse(name, cells, ColumnProfile(data.date_order))[0]
        elif len(cells.texts) <= _MOST_DISTINCT * len(cells) or _has_parts(cells):
            yield name, to_levels(cells)


def _has_parts(cells: Cells) -> bool:
    return any(parts_in(to_levels(cells.take(slice(_ROWS_FOR_A_KIND)))))


def _starts_with_dates(cells: Cells) -> bool:
    return infer_kind(cells.take(slice(_ROWS_FOR_A_KIND))) == "date"


def _checksums(table: RawTable) -> dict[str, Column]:
    """Columns that are equal for equal images, and for one picture that was saved in two ways."""
    images = np.asarray(table.images)
    flat = np.ascontiguousarray(images).reshape(len(images), -1)
    firsts = same_pictures(images) if table.picture_column else range(len(images))
    return {f.__name__: np.array([f(flat[row].data) for row in firsts]) for f in (crc32, adler32)}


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
