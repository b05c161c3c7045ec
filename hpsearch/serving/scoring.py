"""From the body of a request to that of its answer."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.data.later_rows import read_rows
from hpsearch.data.schema import Schema
from hpsearch.data.typed_columns import Typed
from hpsearch.errors import InputError, did_you_mean
from hpsearch.results.dict_rows import columns_of_records
from hpsearch.results.model import TunedModel, blended_outputs, check_intervals
from hpsearch.results.predictions import prediction_table
from hpsearch.spec.dimensions import is_number
from hpsearch.tables.cells import quote_some, tidy

MAX_BYTES, MAX_ROWS = 32 * 2**20, 200_000
MAX_OUTPUTS = 5_000_000
CSV, JSON = "text/csv", "application/json"
_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


@dataclass(frozen=True)
class Question:
    body: bytes
    content_type: str
    proba: bool = False
    interval: float | None = None


def answer(model: TunedModel, question: Question) -> bytes:
    schema, proba, level = model.encoder.schema, question.proba, question.interval
    if question.content_type == CSV:
        typed = _of_csv(schema, question.body)
    else:
        given = _parsed(question.body)
        proba, level = _options(given.get("params") or {}, proba, level)
        typed = _of_json(schema, given)
    _check_rows(len(typed), MAX_OUTPUTS // sum(model.outputs.widths))
    if proba and not hasattr(model, "predict_proba"):
        raise InputError("this model gives no probabilities.", "proba")
    if level is not None:
        check_intervals(model, level)
    predictions = _predictions(model, typed, proba, level) if len(typed) else []
    try:
        return json.dumps({"predictions": predictions}, allow_nan=False).encode()
    except ValueError:
        raise InputError(
            "some row is so far from the training rows that it has no prediction."
        ) from None


def _predictions(model: TunedModel, typed: Typed, proba: bool, level: float | None) -> list[Any]:
    if proba and len(model.target.names) == 1:
        outputs = blended_outputs(model, typed)
        shares = outputs / outputs.sum(axis=1, keepdims=True)
        columns = dict(zip(map(str, model.classes_), shares.T, strict=True))
    else:
        columns = prediction_table(model, typed, proba, level)[0]
    lists = [column.tolist() for column in columns.values()]
    if len(lists) == 1:
        return list(lists[0])
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _of_csv(schema: Schema, body: bytes) -> Typed:
    # A compressed body could unpack to far more than the limit.
    if body.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1")):
        raise InputError("the body is not plain text. Send it as CSV, uncompressed.")
    if schema.has_header and b"\n" not in body and b"\r" not in body:
        raise InputError("the body is one line. With curl, use --data-binary, since -d joins them.")
    _check_rows(body.count(b"\n") - 1)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "the body")).write_bytes(body)
        return read_rows(path, schema, is_strict=True)[0]


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not valid JSON: {error}.") from None
    if not isinstance(given, dict) or sum(form in given for form in _FORMS) != 1:
        raise InputError(f"send a JSON object with exactly one of the keys {', '.join(_FORMS)}.")
    return given


def _options(params: Any, proba: bool, level: float | None) -> tuple[bool, float | None]:
    """MLflow's clients send them as `params`."""
    if not isinstance(params, dict):
        raise InputError("must be an object.", "params")
    for name in params.keys() - {"proba", "interval"}:
        raise InputError(
            f"{name!r} is not known. {did_you_mean(name, ['proba', 'interval'])}", "params"
        )
    proba, level = params.get("proba", proba), params.get("interval", level)
    if not isinstance(proba, bool) or not (level is None or is_number(level)):
        raise InputError("`proba` is true or false, and `interval` a number such as 0.9.", "params")
    return proba, level


def _of_json(schema: Schema, given: dict[str, Any]) -> Typed:
    form = next(each for each in _FORMS if each in given)
    rows, names = given[form], None
    if form == "dataframe_split":
        if not isinstance(rows, dict) or "data" not in rows:
            raise InputError("must be an object with `columns` and `data`.", form)
        rows, names = rows["data"], rows.get("columns")
    elif isinstance(rows, dict) and form != "dataframe_records":
        rows, names = _transposed(rows, form), list(rows)
    if not isinstance(rows, list) or not isinstance(names, list | None):
        raise InputError("must hold a list of rows.", form)
    _check_rows(len(rows))
    if not rows or isinstance(rows[0], dict):
        lists = (
            columns_of_records(rows, list(schema.kinds), is_json=True)
            if rows
            else {n: [] for n in schema.kinds}
        )
    elif schema.image_shape and names is None:
        return _images(schema, rows)
    else:
        lists = _columns(schema, rows, names)
    for name, values in lists.items():
        if any(isinstance(each, list | dict) for each in values):
            raise InputError(
                f"column {name!r} has a list or an object in it. Give one value a row."
            )
    return schema.strictly(lists, len(rows))


def _transposed(columns: dict[str, Any], form: str) -> list[Any]:
    lists = [each if isinstance(each, list) else [each] for each in columns.values()]
    if len(set(map(len, lists))) > 1:
        raise InputError("its columns differ in length.", form)
    return list(map(list, zip(*lists, strict=True)))


def _columns(schema: Schema, rows: list[Any], names: list[Any] | None) -> dict[str, list[Any]]:
    width = len(names if names is not None else rows[0] if isinstance(rows[0], list) else ())
    for number, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != width:
            raise InputError(f"row {number} must be a list of {width or len(schema.kinds)} values.")
    labels = [tidy(str(name)) for name in names or range(width)]
    if twice := [name for name, n in Counter(labels).items() if n > 1 and name in schema.kinds]:
        raise InputError(f"the column(s) {quote_some(twice)} are given twice.")
    are_named = any(isinstance(name, str) for name in names or ())
    places = schema.locate(schema.kinds, labels, are_named)
    return {name: [row[place] for row in rows] for name, place in places.items()}


def _images(schema: Schema, rows: list[Any]) -> Typed:
    try:
        pixels = np.array(rows, np.float32).reshape(len(rows), len(schema.kinds))
    except (ValueError, TypeError, OverflowError):
        shape = " × ".join(map(str, schema.image_shape or ()))
        raise InputError(f"each row must be an image of {shape} numbers.") from None
    return schema.scale_images(pixels)


def _check_rows(count: int, most: int = MAX_ROWS) -> None:
    if count > min(most, MAX_ROWS):
        raise InputError(f"a request may hold {min(most, MAX_ROWS):,} rows. Send several.")
