"""CSV, TSV and their kin, read in pieces so that numbers are never all held as text."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from hpsearch.errors import InputError
from hpsearch.tables.cells import (
    MARKERS,
    Cells,
    GrowingCells,
    is_long_integer,
    is_marker,
    quote_some,
    tidy,
)
from hpsearch.tables.compression import open_unpacked
from hpsearch.tables.layout import decimal_marks, find_layout, usual_mark
from hpsearch.tables.limits import check_table_size
from hpsearch.tables.table import RawTable, ReadOptions, assemble

# Commas and spaces come last because they also occur inside numbers and text.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 24
_SAMPLE_ROWS = 2_000
_CELLS_A_PIECE = 1_000_000
_MARKER_SPELLINGS = sorted(MARKERS | {each.upper() for each in MARKERS} | {"NaN"})


def read_delimited(path: Path, options: ReadOptions) -> RawTable:
    """Read a text table, compressed or not."""
    encoding = options.encoding or _detect_encoding(path, options.likely_encoding)
    try:
        with io.TextIOWrapper(open_unpacked(path), encoding=encoding) as file:
            for _ in islice(file, options.skip or 0):
                pass
            table = _read_text(_blocks(file), options)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding} text. Set `data.encoding`, or save it as UTF-8.",
            key="data.encoding",
        ) from None
    if encoding != "utf_8":
        table.notes.append(f"Read the text as {encoding}.")
    return table


def _detect_encoding(path: Path, likely: str | None) -> str:
    with open_unpacked(path) as file:
        # The first accent may come anywhere, and the text before it tells nothing.
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if not sample:
        return "utf_8"

    from charset_normalizer import from_bytes

    code_page = likely if likely and not codecs.lookup(likely).name.startswith("utf") else "cp1252"
    match = from_bytes(
        sample + b"\0" * (len(sample) % 2),  # a line's end can lie within a UTF-16 character
        cp_isolation=["utf_8", "utf_16", code_page],
        # A table is no prose. Its "mess" is no evidence, so as little as possible is measured.
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            "it is not UTF-8, UTF-16 or Windows-1252 text. If it is a table, set `data.encoding`.",
            key="data.encoding",
        )
    return match.encoding


def _blocks(file: IO[str]) -> Iterator[str]:
    """The text in runs of whole lines."""
    while block := file.read(_BLOCK):
        rest = file.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters.")
        yield (block + rest).replace("\0", "").removesuffix("\n") + "\n"


def _blank_row(separator: str) -> str:
    """The pattern of a line of bare separators, or a code fence. A row of markers is not blank."""
    # No possessive repeats in this file: Python before 3.11.5 matches them wrongly.
    bare = rf"[ \t{re.escape(separator)}]*"
    return rf'\n(?:{bare}(?:""{bare})*|```\w*)(?=\n)'


def _without_blank_rows(text: str, separator: str) -> str:
    return re.sub(_blank_row(separator), "", "\n" + text)[1:]


class _Body:
    """The runs of text below the header, without their blank rows, which it counts."""

    def __init__(self, blocks: Iterator[str], separator: str, lines_above: int) -> None:
        self._blocks, self._separator, self._lines_above = blocks, separator, lines_above
        self.blank_rows = 0

    def __iter__(self) -> Iterator[str]:
        blank = re.compile(_blank_row(self._separator))
        start = rf"(?<=[\n{re.escape(self._separator)}]) *"
        quoted = re.compile(rf'{start}"(?:[^"]|"")[^"]*(?:""[^"]*)*"')
        line = rf"(?:{blank.pattern})*(?!{blank.pattern})\n.*"
        above = re.compile(rf"(?:{line}){{{self._lines_above}}}")
        text = ""
        for i, block in enumerate(self._blocks):
            text = above.sub("", "\n" + block, count=1) if i == 0 else "\n" + block
            kept, count = blank.subn("", text)
            if count:  # A blank line within quotes is no row.
                self.blank_rows += len(blank.findall(quoted.sub("text", text)))
            yield kept[1:]
        # Nor are the line ends after the last row.
        self.blank_rows -= text[len(text.rstrip("\n ")) :].count("\n") - 1 if text else 0


def _records(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's fields, and the number of lines up to its end."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield row, reader.line_num
    except csv.Error:  # an overlong field: the rows before it are sample enough
        return


def _choose_separator(text: str, likely: str | None) -> str:
    """The separator that gives most rows the same number of fields, above one.

    DuckDB's sniffer splits `1,5;2,5` at the commas, and `csv.Sniffer` gives up at a title.
    """

    def steadiness(separator: str) -> float:
        records = islice(_records(_without_blank_rows(text, separator), separator), 200)
        widths = [len(row) for row, _ in records]
        counts = Counter(width for width in widths if width > 1)
        if not counts:
            return 0
        if separator == " ":
            return 0.5 * (max(counts.values()) >= 0.9 * len(widths) and widths[0] > 1)
        return (max(counts.values()) + counts.total()) / (2 * len(widths))

    unusual = [likely] if likely and likely not in _SEPARATORS else []
    scores = {separator: steadiness(separator) for separator in [*unusual, *_SEPARATORS]}
    best = max(scores.values())
    # Tags such as a|b can split every row of data, but leave the header whole.
    least = best if best == 1 else 0.95 * best
    return next(s for s, score in scores.items() if score >= least) if best > 0.2 else ","


def _read_text(blocks: Iterator[str], options: ReadOptions) -> RawTable:
    head = next(blocks, "").lstrip("\ufeff")
    declared = re.match(r'"?sep=(.)"?.*\n', head)
    head = head[declared.end() :] if declared else head
    separator = options.separator or (declared[1] if declared else None)
    separator = separator or _choose_separator(head, options.likely_separator)
    top = _without_blank_rows(head, separator)
    records = list(islice(_records(top, separator), _SAMPLE_ROWS))
    if not records:
        raise InputError("it is empty." if not top else "it does not look like a table.")
    check_table_size(0, max(len(row) for row, _ in records))
    rows = [[cell.strip() for cell in row] for row, _ in records]
    layout = find_layout(rows, options)
    header = None if layout.header is None else [tidy(cell) for cell in rows[layout.header]]
    body = rows[layout.first_row :]
    if header and body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header] if len({row[0] for row in body}) == len(body) else header  # from R

    if separator != options.likely_separator:  # another program wrote it
        options = replace(options, likely_decimal=None)
    widest = max(map(len, [header or [], *body]))
    marks = decimal_marks(body, widest + 1, options)
    if separator != "," and not any(marks):
        _refuse_unclear_points(body, header, separator)
    lines_above = records[layout.first_row - 1][1] if layout.first_row else 0
    text = _Body(chain([head], blocks), separator, lines_above)
    exact = {i for row in body[:200] for i, cell in enumerate(row) if is_long_integer(cell)}
    width = len(header) if header else Counter(map(len, body)).most_common(1)[0][0]
    labels = options.label_positions(header, width, body)
    columns, multiline = _parse(iter(text), separator, marks, exact, labels)
    _refuse_overflow(columns[width:], width)

    table = assemble(header, columns[:width])
    table.separator = separator
    table.count_empty_rows(text.blank_rows)
    if swallowed := [cell for cell in multiline if _holds_rows(cell, separator, width)]:
        rows_inside = sum(cell.count("\n") for cell in swallowed)
        table.warnings.append(
            f"{rows_inside:,} line(s) look like rows, but lie within quotation marks and are read "
            f"as part of a cell, as in {quote_some(swallowed, 1)}. Look for a stray one."
        )
    style = _SEPARATORS.get(separator, repr(separator))
    if style != "commas" or usual_mark(marks) == ",":
        commas = ", with decimal commas" if usual_mark(marks) == "," else ""
        table.notes.append(f"Fields are separated by {style}{commas}.")
    layout.report_to(table)
    return table


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has the separators that so many rows would have."""
    return cell.count(separator) >= max(cell.count("\n") - 1, 1) * (width - 1)


def _refuse_unclear_points(rows: list[list[str]], header: list[str] | None, separator: str) -> None:
    """Stop at 1.234 where nothing settles it, and semicolons or whole numbers hint at thousands."""
    for i, column in enumerate(zip(*rows, strict=False)):
        cells = [cell for cell in column if not is_marker(cell)]
        dotted = [cell for cell in cells if re.fullmatch(r"-?\d{1,3}\.\d{3}", cell)]
        whole = sum(cell.removeprefix("-").isdigit() for cell in cells)
        if dotted and len(dotted) + whole == len(cells) and (whole or separator == ";"):
            name = header[i] if header and i < len(header) else f"column{i}"
            raise InputError(
                f"column {name!r} has numbers such as {dotted[0]}, where the point could mark "
                "decimals or thousands. Set `data.decimal: .` or `data.thousands: .`, "
                "or save it with commas between the fields.",
                key="data.decimal",
            )


class _Stream(io.RawIOBase):
    """Runs of text as a UTF-8 file."""

    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._current.readinto(buffer)):
            if (text := next(self._texts, None)) is None:
                break
            self._current = io.BytesIO(text.encode())
        return count


def _parse(
    text: Iterator[str], separator: str, marks: list[str | None], exact: set[int], labels: set[int]
) -> tuple[list[Cells], list[str]]:
    """The columns, and the cells that span lines.

    The columns in `exact` have numbers that pandas would round if there is a gap.
    """
    usual = usual_mark(marks) or "."
    as_text = exact | labels | {i for i, mark in enumerate(marks) if (mark or ".") != usual}
    columns = [GrowingCells(mark, i in labels) for i, mark in enumerate(marks)]
    multiline: list[str] = []
    header = separator.join(f"c{i}" for i in range(len(marks))) + "\n"
    rows = 0
    try:
        with pd.read_csv(
            _Stream(chain([header], text)),
            sep=separator,
            engine="c",
            index_col=False,
            skipinitialspace=True,
            decimal=usual,
            dtype={f"c{i}": object for i in as_text},
            na_values={f"c{i}": _MARKER_SPELLINGS for i in range(len(marks)) if i not in labels},
            keep_default_na=False,
            low_memory=False,
            chunksize=max(_CELLS_A_PIECE // len(marks), 1_000),
        ) as pieces:
            for piece in pieces:
                rows += len(piece)
                check_table_size(rows, len(marks) - 1)
                for column, (_, values) in zip(columns, piece.items(), strict=True):
                    column.extend(values)
                    if values.dtype.kind == "O":
                        multiline += [each for each in values.unique() if "\n" in str(each)]
    except pd.errors.ParserError as error:
        raise InputError(_explain(str(error))) from None
    return [column.finish() for column in columns], multiline


def _explain(parser_error: str) -> str:
    if found := re.search(r"EOF inside string starting at row (\d+)", parser_error):
        return f"a quotation mark in data row {found[1]} is never closed."
    if found := re.search(r"in line (\d+), saw (\d+)", parser_error):
        return _too_many_fields(int(found[1]) - 1, "the rows before it")
    return parser_error.strip()


def _refuse_overflow(extra: list[Cells], width: int) -> None:
    rows = np.flatnonzero(np.any([cells.present() for cells in extra], axis=0))
    if len(rows):
        raise InputError(_too_many_fields(rows[0] + 1, f"the table's {width} columns"))


def _too_many_fields(row: int, than: str) -> str:
    return (
        f"data row {row:,} has more fields than {than}. Put quotes around a value that holds "
        "the separator, or set `data.separator` or `data.skip`."
    )
