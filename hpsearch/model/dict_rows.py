"""Rows that are given as a dict, or as a list of dicts."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any
from warnings import warn

import pandas as pd
from pandas.api.types import is_list_like

from hpsearch.data.columns.base import LEVELLED
from hpsearch.data.columns.hashing import is_hashed
from hpsearch.data.columns.schema import Schema, refuse_repeats
from hpsearch.data.columns.typed import TypedColumns
from hpsearch.data.io.cells import quote_some, tidy
from hpsearch.data.io.table import match_names
from hpsearch.data.pictures.tables import images_for_model, paths_in
from hpsearch.utils.errors import InputError


def typed_columns(schema: Schema, raw: Any) -> TypedColumns:
    """Type rows as `schema.columns_of` does, and dicts and pictures' paths too."""
    if schema.image_shape and (files := paths_in(raw, schema)):
        warnings: list[str] = []
        raw = images_for_model(files, schema, warnings)
        for warning in warnings:
            warn(warning, stacklevel=2)
    if isinstance(raw, pd.Series) and match_names(schema.kinds, map(str, raw.index)):
        raw = raw.to_dict()  # One row of a DataFrame.
    if isinstance(raw, Mapping):
        is_table = raw and all(map(is_list_like, raw.values()))
        raw = _of_columns(raw) if is_table else [raw]
    if isinstance(raw, list | tuple) and any(isinstance(row, Mapping) for row in raw):
        return schema.columns_of_lists(columns_of_records(raw, schema), len(raw))
    if isinstance(raw, list) and not raw:
        raw = pd.DataFrame(columns=list(schema.kinds))
    return schema.columns_of(raw)


def takes_lists(schema: Schema, name: str) -> bool:
    """Whether a cell of this column can be a list, such as one of tags, or a record."""
    if schema.kind_of(name).encoded_as not in LEVELLED:
        return False
    levels = [level for level in schema.levels.get(name, ()) if not is_hashed(level)]
    return not levels or any(level.startswith(("[", "(", "{")) for level in levels)


def _of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(columns))
    except ValueError as error:
        raise InputError(f"the dict's lists do not make a table: {error}.") from None


def columns_of_records(
    records: Sequence[Any], schema: Schema, is_json: bool = False
) -> dict[str, list[Any]]:
    """Each feature's values. A key that only some rows lack is missing, or in JSON an error."""
    keys_by_layout: dict[tuple[Any, ...], dict[str, Any]] = {}
    wanted, rows = list(schema.kinds), []
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(
                f"row {number} is a {type(record).__name__}, among rows that are dicts."
            )
        if (layout := tuple(record)) not in keys_by_layout:
            refuse_repeats(wanted, [tidy(str(key)) for key in layout])
            keys = {tidy(str(key)): key for key in layout}
            keys_by_layout[layout] = {n: keys[k] for n, k in match_names(wanted, keys).items()}
        row = {name: record[key] for name, key in keys_by_layout[layout].items()}
        nested = (name for name, value in row.items() if is_list_like(value))
        if several := [name for name in nested if not takes_lists(schema, name)]:
            raise InputError(
                f"row {number} has several values for {quote_some(several)}. Give one."
            )
        if is_json and len(row) < len(wanted):
            absent = [name for name in wanted if name not in row]
            raise _lack(f"row {number} lacks", absent, set(layout).difference(wanted), "null")
        rows.append(row)
    found = keys_by_layout.values()
    if absent := [name for name in wanted if all(name not in keys for keys in found)]:
        spare = {str(key) for layout in keys_by_layout for key in layout}.difference(wanted)
        raise _lack("the rows lack", absent, spare, "None")
    if patchy := [name for name in wanted if any(name not in keys for keys in found)]:
        warn(f"Some rows lack the key(s) {quote_some(patchy, 10)}, read as missing.", stacklevel=2)
    return {name: [row.get(name) for row in rows] for name in wanted}


def _lack(subject: str, absent: list[str], spare: set[str], missing: str) -> InputError:
    near = get_close_matches(absent[0], sorted(spare), n=1)
    hint = f" Is {near[0]!r} a misspelling?" if near else ""
    return InputError(
        f"{subject} the key(s) {quote_some(absent, 10)}.{hint} Give {missing} for a value that is "
        "not known."
    )
