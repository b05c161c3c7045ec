"""The table that a study names: reading it, and typing its target and features."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.data.columns.features import Features
from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.builtin import load_builtin
from hpsearch.data.io.layout import usual_mark
from hpsearch.data.io.table import RawTable, ReadOptions
from hpsearch.data.pictures.tables import read_for_study
from hpsearch.data.positive import with_positive
from hpsearch.data.roles import (
    Roles,
    read_weights,
)
from hpsearch.data.sentinels import find_sentinels
from hpsearch.data.target import (
    Target,
    has_label,
    infer_target,
    marker_hint,
    markers,
)
from hpsearch.spec.data import DataSpec
from hpsearch.spec.resolved import ResolvedData
from hpsearch.utils.errors import InputError


def read_options(data: DataSpec) -> ReadOptions:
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


def read_source(data: DataSpec, options: ReadOptions) -> RawTable:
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


def detected_options(table: RawTable, schema: Schema) -> dict[str, Any]:
    found = table.detected | {"separator": table.separator, "header": table.has_header}
    found["decimal"] = None if schema.decimals else schema.decimal
    return {name: value for name, value in found.items() if value is not None}


def checked_cells(table: RawTable, roles: Roles, data: DataSpec) -> tuple[DataSpec, list[float]]:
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


def read_target(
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


def _keep_rows(table: RawTable, kept: np.ndarray) -> None:
    for name, cells in table.columns.items():
        table.columns[name] = cells.take(kept)
    table.images = None if table.images is None else table.images[kept]
    table.standard_test_rows = int(kept[len(kept) - table.standard_test_rows :].sum())


def type_features(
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
