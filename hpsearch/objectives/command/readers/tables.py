"""The rows of a CSV, JSON or JSON Lines file that a program may still be writing."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from hpsearch.objectives.command.readers.base import Row, number_in

_SEPARATORS = ",;\t| "
_MISSING = {"", "na", "n/a", "none", "null", "-"}
_DECIMAL_COMMA = re.compile(r"(?i)^([-+]?\d+),(\d+(?:e[-+]?\d+)?)$")
_COMMENT = re.compile(r"(?m)^(?:#|//).*")
_SPACE = re.compile(r"\s*")


def rows_of(content: bytes, names: Sequence[str], is_whole: bool) -> list[Row]:
    """Until the file `is_whole`, its unfinished end is left out. After, that is a ValueError."""
    text = content.decode(json.detect_encoding(content), "replace")
    if (bare := _COMMENT.sub("", text)).lstrip()[:1] in ("{", "["):
        return [row for value in _json_values(bare, is_whole) for row in _json_rows(value, names)]
    if not is_whole:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    try:
        return list(_csv_rows(text, names))
    except csv.Error as error:
        raise ValueError(error) from None


def _json_values(text: str, is_whole: bool) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if is_whole:
                raise ValueError(error) from None
            return
        yield value


def _json_rows(value: Any, names: Sequence[str]) -> list[Row]:
    """A list holds rows, or a column as in Keras's history. Nested keys are joined by dots."""
    if isinstance(value, list):
        return [row for each in value for row in _json_rows(each, names)]
    own: Row = {}
    columns, rows = {}, []
    for key, each in _flat(value if isinstance(value, dict) else {}):
        if isinstance(each, list) and any(isinstance(item, dict) for item in each):
            rows += _json_rows(each, names)
        elif isinstance(each, list):
            columns[key] = each
        else:
            own[key] = each
    if columns.keys() & set(names):
        rows += [dict(zip(columns, cells, strict=True)) for cells in zip_longest(*columns.values())]
    if rows and not own.keys() & set(names):
        own = {}  # Such values change as the file grows, and would pass for a new row.
    return list(filter(None, map(_cleaned, [*rows, own])))


def _flat(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, each in tree.items():
        if isinstance(each, dict):
            yield from _flat(each, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", each


def _csv_rows(text: str, names: Sequence[str]) -> Iterator[Row]:
    """The header is the line that names the metric, and may come again."""
    spelt = {name.lower(): name for name in names}
    named = re.compile(rf"(?i)(?<![\w/.-]){re.escape(names[0])}(?![\w/.-])")
    lines = text.splitlines(keepends=True)
    for start, line in enumerate(lines):
        for separator in _SEPARATORS if named.search(line) else "":
            if names[0].lower() in map(str.lower, next(_cells(line.lstrip("# "), separator))):
                header: list[str] = []
                for cells in _cells("".join(lines[start:]).lstrip("# "), separator):
                    if names[0].lower() in map(str.lower, cells):
                        titles = (each.lstrip("# ") for each in cells if each != "#")
                        header = [spelt.get(each.lower(), each) for each in titles]
                    elif cells and not cells[0].startswith("#"):
                        yield from _csv_row(header, cells, separator)
                return


def _csv_row(header: list[str], cells: list[str], separator: str) -> Iterator[Row]:
    if any(cells[len(header) :]):
        raise ValueError(f"a row has more cells than the header: {separator.join(cells)[:200]}")
    numbers = (_DECIMAL_COMMA.sub(r"\1.\2", each) for each in cells)
    if row := _cleaned(dict(zip(header, numbers, strict=False))):
        yield row


def _cells(text: str, separator: str) -> Iterator[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in rows)


def _cleaned(row: Row) -> Row:
    return {
        name: number_in(each) if isinstance(each, str) else each
        for name, each in row.items()
        if name and str(each).strip().lower() not in _MISSING
    }
