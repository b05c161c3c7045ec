"""The rows in a JSON body, in the forms of MLflow's protocol and the spellings of pandas."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.numeric import DAYS
from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.typed import Typed
from hpsearch.data.io.date_spellings import MS_TO_YEAR_10000
from hpsearch.data.io.numerals import DURATION_UNIT
from hpsearch.model.dict_rows import columns_of_records, takes_lists
from hpsearch.utils.errors import InputError, did_you_mean

_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_SPLIT_KEYS = ("columns", "data", "index")
_MS_A_DAY = 86_400_000
_LAST_EPOCH_SECONDS = 4_200_000_000
"""A time in 2103. As milliseconds, smaller numbers lie within seven weeks of the start of 1970."""
_FAR = 3


def parsed(body: bytes) -> dict[str, Any]:
    try:
        given = json.loads(body, object_pairs_hook=_object)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not valid JSON: {error}.") from None
    if not isinstance(given, dict) or sum(form in given for form in _FORMS) != 1:
        raise InputError(f"send a JSON object with exactly one of the keys {', '.join(_FORMS)}.")
    return given


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = pd.Index([key for key, _ in pairs], dtype=object)
        raise InputError(f"the key {keys[keys.duplicated()][0][:60]!r} is given twice.")
    return found


def typed_json(
    schema: Schema, given: dict[str, Any], check_rows: Callable[[int], None]
) -> tuple[Typed, list[str]]:
    """The typed rows of what `parsed` gave, and warnings about them."""
    rows, names = _rows_and_names(given)
    check_rows(len(rows))
    if not rows:
        lists: dict[str, list[Any]] = {name: [] for name in schema.kinds}
    elif isinstance(rows[0], dict):
        lists = columns_of_records(rows, schema, is_json=True)
    elif schema.image_shape and names is None:
        return _images(schema, rows), []
    else:
        lists = _columns(schema, rows, names)
    lists = {name: _respelled(schema, name, values) for name, values in lists.items()}
    return schema.type_lists(lists, len(rows), is_strict=True)


def _rows_and_names(given: dict[str, Any]) -> tuple[list[Any], list[Any] | None]:
    form = next(each for each in _FORMS if each in given)
    rows, names = given[form], None
    for key in given.keys() & _SPLIT_KEYS:
        raise InputError(f"`{key}` belongs inside `dataframe_split`.")
    if form == "dataframe_split":
        if not isinstance(rows, dict) or "data" not in rows:
            raise InputError("must be an object with `columns` and `data`.", form)
        for key in rows.keys() - _SPLIT_KEYS:
            raise InputError(f"{key!r} is not known. {did_you_mean(key, _SPLIT_KEYS)}", form)
        rows, names = rows["data"], rows.get("columns")
    elif isinstance(rows, dict) and form != "dataframe_records":
        rows, names = _transposed(rows, form), list(rows)
    if not isinstance(rows, list) or not isinstance(names, list | None):
        raise InputError("must hold a list of rows.", form)
    return rows, names


def _transposed(columns: dict[str, Any], form: str) -> list[Any]:
    values = list(columns.values())
    if values and all(isinstance(each, dict) for each in values):  # pandas's usual orient
        if any(each.keys() != values[0].keys() for each in values):
            raise InputError("its columns differ in their rows' labels.", form)
        return [[each[label] for each in values] for label in values[0]]
    lists = [each if isinstance(each, list) else [each] for each in values]
    if len(set(map(len, lists))) > 1:
        raise InputError("its columns differ in length.", form)
    return list(map(list, zip(*lists, strict=True)))


def _columns(schema: Schema, rows: list[Any], names: list[Any] | None) -> dict[str, list[Any]]:
    width = len(names if names is not None else rows[0] if isinstance(rows[0], list) else ())
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != width:
            raise InputError(f"row {number} must be a list of {width or len(schema.kinds)} values.")
    places = schema.positions_in(names or range(width))
    return {name: [row[place] for row in rows] for name, place in places.items()}


def _images(schema: Schema, rows: list[Any]) -> Typed:
    try:
        pixels = np.array(rows, np.float32).reshape(len(rows), len(schema.kinds))
    except (ValueError, TypeError, OverflowError):
        shape = " × ".join(map(str, schema.image_shape or ()))
        raise InputError(f"each row must be an image of {shape} numbers.") from None
    return schema.scale_images(pixels)


def _respelled(schema: Schema, name: str, values: list[Any]) -> list[Any]:
    """The values, with each that JSON has no type for as it was before pandas wrote it."""
    if any(isinstance(each, list | dict) for each in values):
        if not takes_lists(schema, name):
            raise InputError(
                f"column {name!r} has a list or an object in it. Give one value a row."
            )
        return [_of_object(each) if isinstance(each, dict) else each for each in values]
    if schema.kind_of(name).encoded_as == "date":
        earliest = schema.earliest_years.get(name)
        return [_of_epoch(each, earliest) if _is_whole(each) else each for each in values]
    if (unit := schema.units.get(name)) == DAYS:
        return [v / _MS_A_DAY if type(v) is int and v % _MS_A_DAY == 0 else v for v in values]
    return _as_seconds(name, values, schema.sizes.get(name)) if unit == DURATION_UNIT else values


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _of_object(value: dict[str, Any]) -> Any:
    with suppress(KeyError, ValueError, TypeError):
        return str(pd.Interval(value["left"], value["right"], value["closed"]))
    return value


def _of_epoch(number: float, earliest_year: int | None) -> Any:
    """The time in UTC, or the number: as a serial day, as 20240101, or to be refused."""
    count = int(number)
    if abs(count) >= _LAST_EPOCH_SECONDS:
        while abs(count) >= MS_TO_YEAR_10000 and abs(number) < 2**63:  # micro- or nanoseconds
            count //= 1000
    elif earliest_year and earliest_year > 1970 and count >= 10**8:
        count *= 1000
    elif not (earliest_year and earliest_year <= 1970 and count % _MS_A_DAY == 0):
        return number
    if abs(count) >= MS_TO_YEAR_10000:
        return number
    text = str(np.datetime64(count, "ms"))
    return text if "1678" <= text < "2262" or text.startswith(("0001", "9999")) else number


def _as_seconds(name: str, values: list[Any], sizes: list[float] | None) -> list[Any]:
    """Durations in seconds. pandas writes integers of milliseconds; other numbers are seconds."""
    counts = [abs(each) for each in values if type(each) is int and each]
    if counts and sizes and max(counts) * _FAR < 1000 * sizes[0] and max(counts) <= _FAR * sizes[1]:
        raise InputError(
            f"column {name!r} holds durations, and {counts[0]} could be seconds or milliseconds. "
            "Write them as text, such as '0 days 01:30:00'."
        )
    return [each / 1000 if type(each) is int and abs(each) < 2**63 else each for each in values]
