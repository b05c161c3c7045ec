"""The typed training and test rows that a study's `data` section names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.features import Features
from hpsearch.data.columns.numeric import to_numbers
from hpsearch.data.columns.schema import Schema
from hpsearch.data.fingerprint import fingerprint
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.dates import dates_from_numbers
from hpsearch.data.io.table import RawTable, ReadOptions
from hpsearch.data.leaks.find import Leak, find_leaks
from hpsearch.data.pictures.tables import open_for_study
from hpsearch.data.roles import (
    Roles,
    are_packed_dates,
    find_roles,
    hide_a_leap,
    read_times,
)
from hpsearch.data.rows import Rows
from hpsearch.data.spellings import respell
from hpsearch.data.splits import Split, hold_out, make_folds, remembered
from hpsearch.data.structure.follow import follow_data
from hpsearch.data.study_table import (
    checked_cells,
    detected_options,
    read_options,
    read_source,
    read_target,
    type_features,
)
from hpsearch.data.target import (
    Target,
    describe_task,
)
from hpsearch.data.test_file import read_test_file
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.from_python import NOTHING, FromPython
from hpsearch.spec.resolved import InferredSplit, ResolvedData
from hpsearch.utils.errors import InputError

__all__ = ["Dataset", "Rows", "Schema", "Target", "load_dataset"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that a study knows about its data."""

    train: Rows
    test: Rows | None
    schema: Schema
    target: Target
    rows: int
    """How many rows were read with a target, test rows included."""
    left_out: dict[str, str]
    """Column -> why it is no feature, for those that the study did not drop itself."""
    notes: list[str]
    warnings: list[str]
    leaks: list[Leak]
    resolved: ResolvedData
    """How it was read and split, for the run's record."""
    time: str | None = None
    """The column that orders the rows, if a model could read it as a date or a number."""

    @property
    def fingerprint(self) -> str:
        return self.resolved.fingerprint

    @property
    def images(self) -> bool:
        """Whether each row is an image, of shape `schema.image_shape`."""
        return self.schema.image_shape is not None

    def with_time_as_a_feature(self) -> "Dataset":
        """The data with `time` among the features, as a date is already."""
        name, schema = str(self.time), self.schema
        if name in schema.kinds:
            return self
        assert self.train.times is not None
        is_date = are_packed_dates(self.train.times)
        kinds = schema.kinds | {name: "date" if is_date else "numeric"}
        kinds = {each: kinds[each] for each in schema.file_columns if each in kinds}
        schema = replace(schema, kinds=kinds, precise=[*schema.precise, *[name] * (not is_date)])

        def with_time(rows: Rows) -> Rows:
            X, times = rows.X.copy(deep=False), np.asarray(rows.times)
            X.insert(list(kinds).index(name), name, dates_from_numbers(times) if is_date else times)
            return replace(rows, X=X)

        test = self.test and with_time(self.test)
        return replace(self, train=with_time(self.train), test=test, schema=schema)

    def folds(self, validation: ValidationSpec, seed: int) -> list[Split]:
        """The folds of the training rows, or their one holdout split."""
        size = f"{validation.folds} folds" if validation.folds else f"holdout {validation.holdout}"
        rows = f"{self.train.labelled.sum()} of {len(self.train)} rows"
        key = f"{size}, {rows}, shuffle {validation.shuffle}, seed {seed}"
        make = partial(make_folds, self.train, self.target, validation, seed)
        return remembered(self.resolved.splits, key, len(self.train), make)


def load_dataset(
    data: DataSpec,
    validation: ValidationSpec,
    seed: int,
    keep_unlabelled: bool = False,
    resolved: ResolvedData | None = None,
    from_python: FromPython = NOTHING,
) -> Dataset:
    """Read, type and split. Rows without a target are dropped, or kept for training only.

    `resolved` is a stored run's. Where today's rules make another table, its reading is tried.
    """
    options = replace(read_options(data), frames=from_python.frames)
    load = partial(_load, data, validation, seed, keep_unlabelled, options)
    if resolved is None or not resolved.kinds:
        return load(resolved)
    attempts = [partial(load, resolved), partial(load, resolved, reading=resolved)]
    if not resolved.splits:  # The record was lost, and with it what had been inferred.
        attempts.append(partial(load, None))
    for attempt in attempts:
        with suppress(InputError):
            if (dataset := attempt()).fingerprint == resolved.fingerprint:
                return dataset
            del dataset
    return load(resolved)  # The data has changed, which the caller reports.


def _load(
    data: DataSpec,
    validation: ValidationSpec,
    seed: int,
    keep_unlabelled: bool,
    options: ReadOptions,
    resolved: ResolvedData | None,
    reading: ResolvedData | None = None,
) -> Dataset:
    """Load the data. What `reading` records is taken in place of what would be inferred."""
    if reading:
        data = data.model_copy(update={"missing": reading.missing})
    table = read_source(data, replace(options, **reading.options) if reading else options)
    respell(table, spellings := resolved.spellings if resolved else None)
    roles, stored = find_roles(table, data, validation), None
    if resolved and resolved.is_settled:
        stored = resolved.inferred.overruled(validation, roles.time)
        roles = replace(roles, time=None) if stored.time else roles  # Its study.yaml names it.
    open_for_study(table, roles, data, resolved)
    data, sentinels = (data, []) if reading else checked_cells(table, roles, data)
    task = data.task or (table.default_task if roles.targets == table.default_target else None)
    target, y, weights, warnings = read_target(table, roles, data, task, keep_unlabelled)
    if data.positive is None and resolved and resolved.positive is not None:
        target = replace(target, positive=resolved.positive)

    # Rows without a group share one, as they might belong together.
    groups = None if roles.group is None else to_levels(table.columns[roles.group])
    times = None
    if roles.time is not None:
        kind = roles.kinds.get(roles.time)
        times = read_times(roles.time, table.columns[roles.time], kind, data.date_order)
    codes = None if groups is None else groups.codes.astype(np.int64)
    bare = Rows(pd.DataFrame(index=range(len(y))), y, codes, times, weights)
    schema, features = type_features(table, roles, data, reading)
    if not (resolved and resolved.is_settled) or resolved.whole_cycles_only:
        schema = replace(schema, whole_cycles_only=True)
    test, test_warnings, labelled = None, list[str](), int(bare.labelled.sum())
    if isinstance(data.test, Path):
        test, test_warnings = read_test_file(data, options, schema, target, roles, groups, times)
        labelled += len(test)

    split_test = partial(_split_test, table, target, data, validation, seed)
    trial_split = partial(split_test, None)
    earlier = resolved.inferred if resolved else InferredSplit()
    found = follow_data(
        table, features, roles, bare, test, trial_split, data, validation, stored, earlier
    )
    bare, test = found.rows, found.test
    roles = replace(roles, time=roles.time or found.inferred.time)
    for name in found.inferred.ids:
        features.remove(name, "it looks like the ID of an entity, which can only be memorised")
        schema = schema.with_columns(features.kinds, features.profiles)
    warnings += features.left_out_warnings() + features.warnings + test_warnings

    content = list(_content(table, features, bare, target))
    if not found.used.all():
        content.append(("the rows that are used", found.used))
    if test is not None:
        content += [(f"the test rows' {name}", column.values) for name, column in test.X.items()]
        content.append(("the test rows' y", test.y))
        if test.weights is not None:
            content.append(("the test rows' weights", test.weights))
    digest = fingerprint(content)
    del content

    splits = dict(resolved.splits) if resolved and resolved.fingerprint == digest else {}
    split, lost = found.test_split(partial(split_test, splits))
    if lost:
        warnings.append(f"{lost:,} rows are left out, {_why_lost(table, bare)}.")
    train, held = _divide(table, schema, features.values, bare, split)
    leaks = [] if schema.image_shape else find_leaks(train, target, schema, sentinels, roles.time)
    return Dataset(
        train=train,
        test=held if len(held) else test,
        schema=schema,
        target=target,
        rows=labelled,
        left_out=features.left_out,
        notes=[
            *table.notes,
            *table.skipped,
            describe_task(target, inferred=task is None),
            *_role_notes(target, roles, data),
            *filter(None, [found.inferred.line]),
        ],
        warnings=[*warnings, *map(Leak.warning, leaks)],
        leaks=leaks,
        resolved=ResolvedData(
            fingerprint=digest,
            options=detected_options(table, schema),
            missing=data.missing,
            kinds={name: [kind] for name, kind in features.kinds.items()},
            date_orders=schema.date_orders,
            left_out=features.left_out,
            positive=target.positive if data.positive is None else None,
            inferred=found.inferred,
            splits=splits,
            spellings=spellings,
            picture_shape=schema.image_shape if schema.picture_column else None,
            whole_cycles_only=schema.whole_cycles_only,
        ),
        time=_readable_time(table, schema, roles, times),
    )


def _readable_time(
    table: RawTable, schema: Schema, roles: Roles, times: np.ndarray | None
) -> str | None:
    if roles.time in schema.encoded_as("date"):
        return roles.time
    if times is None:
        return None
    if roles.time in schema.encoded_as("numeric"):
        return None if hide_a_leap(times) else roles.time
    if (name := roles.counter) is None or schema.image_shape:
        return None
    if hide_a_leap(times) and not are_packed_dates(times):
        return None
    # A period such as 04.2025 is in order only once it is rewritten.
    return name if np.array_equal(to_numbers(name, table.columns[name])[0], times) else None


def _role_notes(target: Target, roles: Roles, data: DataSpec) -> Iterator[str]:
    if target.positive_label is not None:
        hint = " Set `data.positive` for the other." if data.positive is None else ""
        yield f"The positive class is {target.positive_label!r}.{hint}"
    if roles.weight is not None:
        yield f"Rows are weighted by {roles.weight!r}, in training and in every score."


def _why_lost(table: RawTable, rows: Rows) -> str:
    if table.standard_test_rows:
        return "as they are the data set's own test rows, which never train, and are not scored"
    rules = {"later than the training rows": rows.times, "from other groups": rows.groups}
    return "so that the test rows are " + " and ".join(r for r in rules if rules[r] is not None)


def _content(
    table: RawTable, features: Features, rows: Rows, target: Target
) -> Iterator[tuple[str, Any]]:
    """Everything that decides a study's results, as named columns."""
    yield from features.values.items()
    for name, classes in zip(target.names, target.classes, strict=True):
        if classes is not None:
            yield f"classes of {name}", Cells.of(classes).labels()
    parts = {"y": rows.y, "images": table.images, "groups": rows.groups, "times": rows.times}
    parts["weights"] = rows.weights
    yield from ((f"the rows' {name}", part) for name, part in parts.items() if part is not None)


def _split_test(
    table: RawTable,
    target: Target,
    data: DataSpec,
    validation: ValidationSpec,
    seed: int,
    known: dict[str, list[str]] | None,
    rows: Rows,
) -> Split:
    """The test split. It is taken from `known` or added to it, unless that is None."""
    positions = np.arange(len(rows))
    standard = positions >= len(rows) - table.standard_test_rows
    if isinstance(data.test, Path) or data.test == 0:
        return positions[~standard], positions[:0]
    if standard.any():
        table.notes.append("The test rows are the data set's standard ones.")
        return positions[~standard], positions[standard & rows.labelled]
    make = partial(hold_out, rows, target, data.test, validation.shuffle, seed, "data.test")
    key = f"test {data.test}, shuffle {validation.shuffle}, seed {seed}"
    return make() if known is None else remembered(known, key, len(rows), lambda: [make()])[0]


def _divide(
    table: RawTable, schema: Schema, columns: dict[str, Any], rows: Rows, split: Split
) -> tuple[Rows, Rows]:
    """The two sides of a split. `columns` is emptied as it goes, so no row is held twice."""
    if table.images is not None:
        frames = [schema.scale_images(table.images[side]) for side in split]
    else:
        sides: list[dict[str, Any]] = [{}, {}]
        for name in [*schema.kinds, *schema.word_columns]:
            values = columns.pop(name)
            for side, positions in zip(sides, split, strict=True):
                side[name] = values[positions]
        frames = [pd.DataFrame(side, copy=False) for side in sides]
    return replace(rows.take(split[0]), X=frames[0]), replace(rows.take(split[1]), X=frames[1])
