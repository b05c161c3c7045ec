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
from hpsearch.data.io.builtin import load_builtin
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.dates import dates_from_numbers
from hpsearch.data.io.layout import usual_mark
from hpsearch.data.io.table import RawTable, ReadOptions
from hpsearch.data.leaks.find import Leak, find_leaks
from hpsearch.data.pictures.tables import open_for_study, read_for_study
from hpsearch.data.positive import with_positive
from hpsearch.data.roles import (
    Roles,
    are_packed_dates,
    find_roles,
    hide_a_leap,
    read_times,
    read_weights,
)
from hpsearch.data.rows import Rows
from hpsearch.data.sentinels import find_sentinels
from hpsearch.data.spellings import respell
from hpsearch.data.splits import Split, hold_out, make_folds, remembered
from hpsearch.data.structure.follow import follow_data
from hpsearch.data.target import (
    Target,
    describe_task,
    has_label,
    infer_target,
    marker_hint,
    markers,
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
    options = replace(_read_options(data), frames=from_python.frames)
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
    table = _read_source(data, replace(options, **reading.options) if reading else options)
    respell(table, spellings := resolved.spellings if resolved else None)
    roles, stored = find_roles(table, data, validation), None
    if resolved and resolved.is_settled:
        stored = resolved.inferred.overruled(validation, roles.time)
        roles = replace(roles, time=None) if stored.time else roles  # Its study.yaml names it.
    open_for_study(table, roles, data, resolved)
    data, sentinels = (data, []) if reading else _checked_cells(table, roles, data)
    task = data.task or (table.default_task if roles.targets == table.default_target else None)
    target, y, weights, warnings = _read_target(table, roles, data, task, keep_unlabelled)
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
    schema, features = _type_features(table, roles, data, reading)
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
            options=_detected_options(table, schema),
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


def _read_target(
    table: RawTable, roles: Roles, data: DataSpec, task: str | None, keep_unlabelled: bool
) -> tuple[Target, np.ndarray, np.ndarray | None, list[str]]:
    """The target, its values, the weights and any warnings. Unused rows leave `table`."""
    labels = {name: table.columns[name] for name in roles.targets}
    target, target_warnings = infer_target(labels, task, data)
    y, weights = target.encode_cells(list(labels.values())), None
    if roles.weight is not None:
        used = has_label(y) | keep_unlabelled
        weights, zeros = read_weights(roles.weight, table.columns[roles.weight], used)
        if zeros:  # As if those rows were not in the file, where they may have made a class.
            table.warnings += zeros
            _keep_rows(table, weights != 0)
            weights = weights[weights != 0]
            labels = {name: table.columns[name] for name in roles.targets}
            target, target_warnings = infer_target(labels, task, data)
            y = target.encode_cells(list(labels.values()))
    target = with_positive(target, data.positive, y, weights)
    warnings = table.warnings + target_warnings
    if unlabelled := int((~has_label(y)).sum()):
        fate = "train, but are never scored" if keep_unlabelled else "are left out"
        unknown = [cells.take(~has_label(y)) for cells in labels.values()]
        hint = marker_hint(unknown) if target.task == "classification" else ""
        warnings.append(f"{unlabelled:,} of {len(y):,} rows have no target, and {fate}.{hint}")
        if not keep_unlabelled:
            _keep_rows(table, has_label(y))
            y, weights = y[has_label(y)], None if weights is None else weights[has_label(y)]
    return target, y, weights, warnings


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


def _read_options(data: DataSpec) -> ReadOptions:
    targets = data.target if isinstance(data.target, list) else [data.target]
    return ReadOptions(
        separator=data.separator,
        decimal=data.decimal or {",": ".", ".": ","}.get(data.thousands or ""),
        encoding=data.encoding,
        header=data.header,
        skip=data.skip,
        sheet=data.sheet,
        expected=[name for name in targets if isinstance(name, str)],
        labels=[each for each in targets if each is not None and data.task != "regression"]
        + [name for name, kind in data.kinds.items() if kind == "categorical"],
    )


def _detected_options(table: RawTable, schema: Schema) -> dict[str, Any]:
    found = table.detected | {"separator": table.separator, "header": table.has_header}
    found["decimal"] = None if schema.decimals else schema.decimal
    return {name: value for name, value in found.items() if value is not None}


def _read_source(data: DataSpec, options: ReadOptions) -> RawTable:
    if data.path is None:
        return load_builtin(str(data.dataset))
    table = read_for_study(data.path, options, key="data.path")
    while not table.has_header and len(table.columns) > 1:
        last = next(reversed(table.columns))
        if table.columns[last].present().any():
            break
        del table.columns[last]  # a separator at the end of each line
    if missing := markers(data.missing):
        for name, cells in table.columns.items():
            table.columns[name] = cells.without(missing)
    return table


def _checked_cells(table: RawTable, roles: Roles, data: DataSpec) -> tuple[DataSpec, list[float]]:
    """The study with the sure sentinels in `missing`, and those that stay in the table.

    Cells of an unknown type are refused.
    """
    for name in [*roles.targets, *roles.features, roles.group]:
        if name is not None and roles.kinds.get(name) not in ("text", "categorical"):
            table.columns[name].refuse_unknown_type(name)
    kept, denied = [], markers(data.not_missing)
    for found in find_sentinels(table.columns, roles.targets, roles.features):
        if found.spelling in denied:  # It stays a number, and does not become a class's name.
            others = [each for each in data.not_missing if found.spelling not in markers([each])]
            data = data.model_copy(update={"not_missing": others})
        else:
            table.warnings.append(found.warning())
        if found.spelling in denied or not found.is_sure:
            kept.append(found.value)
            continue
        data = data.model_copy(update={"missing": [*data.missing, found.spelling]})
        for name, cells in table.columns.items():
            table.columns[name] = cells.without([found.spelling])
    return data, kept


def _keep_rows(table: RawTable, kept: np.ndarray) -> None:
    for name, cells in table.columns.items():
        table.columns[name] = cells.take(kept)
    table.images = None if table.images is None else table.images[kept]
    table.standard_test_rows = int(kept[len(kept) - table.standard_test_rows :].sum())


def _type_features(
    table: RawTable, roles: Roles, data: DataSpec, reading: ResolvedData | None
) -> tuple[Schema, Features]:
    """Type the feature columns. Each that is kept leaves `table`, to free its memory."""
    features = Features()
    schema = Schema(
        kinds={},
        file_columns=list(table.columns),
        targets=roles.targets,
        has_header=table.has_header,
        missing=markers(data.missing),
        decimal=usual_mark([cells.decimal for cells in table.columns.values()]),
        separator=table.separator,
        encoding=data.encoding,
    )
    if table.images is not None:
        pixels = [f"pixel{i}" for i in range(table.images[0].size)]
        return replace(
            schema,
            kinds=dict.fromkeys(pixels, "numeric"),
            file_columns=pixels + schema.file_columns,
            image_shape=list(table.images.shape[1:]),
            pixel_scale=max(float(table.images.max()), -float(table.images.min()), 1.0),
            picture_column=table.picture_column,
        ), features

    for name in roles.features:
        cells, kind = table.columns[name], roles.kinds.get(name)
        order: str | None = data.date_order
        if reading and name in reading.left_out.keys() - reading.inferred.ids:
            features.left_out[name] = reading.left_out[name]
            continue
        if reading and name in reading.kinds:
            order = reading.date_orders.get(name, order)
            # A kind that is given is taken as it is, without words or named levels.
            (inferred := Features()).add(name, cells, kind, order)
            if inferred.kinds.get(name) not in reading.kinds[name]:
                kind = reading.kinds[name][0]
        features.add(name, cells, kind, order)
        if name in features.kinds:
            del table.columns[name]
    if not features.kinds:
        reasons = " ".join(features.left_out_warnings())
        raise InputError(f"no column is left to learn from. {reasons}".strip(), key="data.path")
    return schema.with_columns(features.kinds, features.profiles), features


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
