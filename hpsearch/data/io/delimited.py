"""CSV, TSV and their kin, read in pieces so that numbers are never all held as text."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import (
    MARKERS,
    Cells,
    GrowingCells,
    is_long_integer,
    is_marker,
    quote_some,
    tidy,
)
from hpsearch.data.io.files import SAVE_IT, open_unpacked
from hpsearch.data.io.layout import decimal_marks, find_layout, usual_mark
from hpsearch.data.io.lines import (
    LONGEST_LINE,
    SEPARATORS,
    Records,
    blank_line,
    choose_dialect,
    fields,
)
from hpsearch.data.io.table import RawTable, ReadOptions, assemble
from hpsearch.utils.errors import InputError

_BLOCK = 1 << 20
_SAMPLE_ROWS = 2_000
_FENCE = re.compile(r"(?m)^```\w*\n")
_OUTER_FENCE = re.compile(r"(?m)\A\s*```\w*\n|^```\n(?=\s*\Z)")
_RULE = re.compile(r"[-+=|: \t]*---[-+=|: \t]*\n")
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
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding.", key="data.encoding") from None
    except UnicodeError:
        raise InputError(
            f"it is not {encoding} text. Set `data.encoding`, or save it as UTF-8.",
            key="data.encoding",
        ) from None
    table.detected["encoding"] = encoding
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
    if match is None and b"\0" in sample:
        raise InputError(f"it is a binary file of an unknown kind. {SAVE_IT}")
    if match is None:
        raise InputError(
            "it is not UTF-8, UTF-16 or Windows-1252 text. If it is a table, set `data.encoding`.",
            key="data.encoding",
        )
    return match.encoding


def _blocks(file: IO[str]) -> Iterator[str]:
    """The text in runs of whole lines."""
    while block := file.read(_BLOCK):
        rest = file.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise InputError(f"a line is longer than the limit of {LONGEST_LINE:,} characters.")
        yield (block + rest).replace("\0", "").removesuffix("\n") + "\n"


class _Body:
    """The runs of lines below the header. Blank rows are counted and left out, or else kept."""

    def __init__(
        self, blocks: Iterable[str], separator: str, width: int, needed: int, options: ReadOptions
    ) -> None:
        self._blocks, self._separator, self._width = blocks, separator, width
        self._limits, self._keeps_rows = options.limits, options.keeps_rows
        self._blank, self._needed = blank_line(separator), needed
        self._rows = self._characters = self.blank_rows = 0
        self.cut_rows: list[int] = []

    def __iter__(self) -> Iterator[str]:
        pending = 0  # Empty lines are rows only if something follows them.
        for block in self._blocks:
            if filled := block.rstrip("\n "):
                end = block.index("\n", len(filled)) + 1
                yield self._as_rows(pending, block[:end])
                pending, block = 0, block[end:]
            pending += block.count("\n")

    def _as_rows(self, empty_lines: int, text: str) -> str:
        above = self._rows
        if not self._keeps_rows:
            text, count = self._blank.subn("", text)
            self.blank_rows += empty_lines + count
            empty_lines = 0
        self._rows += empty_lines + text.count("\n")
        self._characters += empty_lines + len(text)
        self._limits.check_table(self._rows, self._width, self._characters)
        if not self._keeps_rows:
            return text
        text = self._blank.sub('""\n', "\n" * empty_lines + text)
        for row, line in enumerate(text.split("\n")[:-1], above + 1):
            if line != '""' and len(fields(line, self._separator)) < self._needed:
                self.cut_rows.append(row)
        return text


def _read_text(blocks: Iterator[str], options: ReadOptions) -> RawTable:
    head = next(blocks, "").lstrip("\ufeff")
    declared = re.match(r'"?sep=(.)"?.*\n', head)
    head = head[declared.end() :] if declared else head
    given = options.separator or (declared[1] if declared else None)
    dialect = choose_dialect(_FENCE.sub("", head), given, options.likely_separator)
    separator, records = dialect.separator, Records(head, blocks, dialect)
    fence = _OUTER_FENCE if options.keeps_rows else _FENCE
    texts = (fence.sub("", text) if "```" in text else text for text in records)
    is_indented = (dialect.is_aligned or separator == " ") and head.startswith(" ")
    head = next(texts)
    blank = blank_line(separator)
    filled = (line for line in re.finditer(r".+\n", head) if not blank.match(line[0]))
    lines = list(islice(filled, _SAMPLE_ROWS))
    if not lines and not (options.keeps_rows and separator in head):
        raise InputError("it is empty.")
    rows = [[cell.strip() for cell in fields(line[0][:-1], separator)] for line in lines]
    rows = rows or [[""] * len(fields(head.strip("\n").partition("\n")[0], separator))]
    options.limits.check_table(0, max(map(len, rows)))
    layout = find_layout(rows, options)
    header = None if layout.header is None else [tidy(cell) for cell in rows[layout.header]]
    body = rows[layout.first_row :]
    is_quoted = all(line[0].startswith('"') for line in lines[layout.header :])
    if has_row_names := _has_row_names(header, body, is_quoted or is_indented):
        header = ["", *(header or ())]

    if separator != options.likely_separator:  # another program wrote it
        options = replace(options, likely_decimal=None)
    widest = max(map(len, [header or [], *body]))
    marks = decimal_marks(body, widest + 1, options)
    if separator != "," and not any(marks):
        _refuse_unclear_points(body, header, separator)
    exact = {i for row in body[:200] for i, cell in enumerate(row) if is_long_integer(cell)}
    width = len(header) if header else Counter(map(len, body)).most_common(1)[0][0]
    copied = options.verbatim_positions(header, width)
    labels = options.label_positions(header, width, body) | copied

    start = lines[layout.first_row - 1].end() if layout.first_row else 0
    is_printed = dialect.is_aligned or separator in "| "
    if options.keeps_rows and header and is_printed and (rule := _RULE.match(head, start)):
        start = rule.end()  # No spreadsheet shows it as a row.
    below: Iterable[str] = chain([head[start:]], texts)
    if options.keeps_rows and _is_double_spaced(head, len(lines), width):
        below = _single_spaced(below, follows_a_line=start > 0)
    named = max((i + 1 for i, name in enumerate(header or ()) if name), default=width)
    text = _Body(below, separator, widest, named, options)
    try:
        columns = _parse(iter(text), separator, marks, exact, labels, copied)
        _refuse_overflow(columns[width:], width)
    except _TooManyFieldsError as error:
        keys = "" if options.keeps_rows else " Or set `data.separator` or `data.skip`."
        raise InputError(
            f"data row {error.args[0]:,} has more fields than {error.args[1]}. Put quotes around "
            f"a value that holds the separator, or give each column a name in the header.{keys}"
        ) from None

    table = assemble(header, columns[:width], options)
    table.separator, table.cut_rows = separator, text.cut_rows
    table.count_empty_rows(text.blank_rows)
    if has_row_names:
        table.skipped.append("Took each row's first field for its name, as the header has none.")
    if records.strays:
        table.warnings.append(
            f"{len(records.strays):,} stray quotation mark(s) are read as part of a cell, as in "
            f"{quote_some(records.strays, 1)}."
        )
    if records.doubtful:
        table.warnings.append(
            f"{len(records.doubtful):,} cell(s) within quotation marks have several lines, as "
            f"from {quote_some(records.doubtful, 1)} on. Each is one row."
        )
    style = "blanks" if dialect.is_aligned else SEPARATORS.get(separator, repr(separator))
    if style != "commas" or usual_mark(marks) == ",":
        commas = ", with decimal commas" if usual_mark(marks) == "," else ""
        table.notes.append(f"Fields are separated by {style}{commas}.")
    layout.report_to(table)
    return table


def _has_row_names(header: list[str] | None, body: list[list[str]], is_marked: bool) -> bool:
    """Whether the one field too many in each row is plainly its first, as R and pandas write it.

    It is if it counts the rows, or `is_marked` by R's quotes or by a printed frame's indent.
    """
    if not (header and body and all(len(row) == len(header) + 1 and row[-1] for row in body)):
        return False
    names = {row[0] for row in body}
    counts = any(names == {str(i + first) for i in range(len(body))} for first in (0, 1))
    return len(names) == len(body) and (is_marked or (counts and len(body) > 2))


def _is_double_spaced(text: str, rows: int, width: int) -> bool:
    """Whether an empty line follows every line, as Python's csv module may write on Windows."""
    if width == 1 or re.search(r"[^\n](\n|\n{3,})[^\n]", text):
        return False
    return rows > 3 or (rows > 1 and text.endswith("\n\n"))


def _single_spaced(texts: Iterable[str], follows_a_line: bool) -> Iterator[str]:
    """The text without the one empty line that follows each line. Further ones are rows."""
    for text in filter(None, texts):
        yield re.sub(r"(.\n)\n", r"\1", text.removeprefix("\n") if follows_a_line else text)
        follows_a_line = bool(text[-2:].strip("\n"))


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
    text: Iterator[str],
    separator: str,
    marks: list[str | None],
    exact: set[int],
    labels: set[int],
    copied: set[int],
) -> list[Cells]:
    """The columns in `exact` have numbers that pandas would round beside a missing value."""
    usual = usual_mark(marks) or "."
    as_text = exact | labels | {i for i, mark in enumerate(marks) if (mark or ".") != usual}
    columns = [GrowingCells(mark, i in labels) for i, mark in enumerate(marks)]
    copies: dict[int, list[pd.Series]] = {i: [] for i in copied if 0 <= i < len(marks)}
    header = separator.join(f"c{i}" for i in range(len(marks))) + "\n"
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
                for column, (_, values) in zip(columns, piece.items(), strict=True):
                    column.extend(values)
                for i, copy in copies.items():
                    copy.append(piece.iloc[:, i])
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _TooManyFieldsError(int(found[1]) - 1, "the rows before it") from None
        raise InputError(str(error).strip()) from None
    verbatim = {i: pd.concat(copy, ignore_index=True) for i, copy in copies.items() if copy}
    return [replace(each.finish(), verbatim=verbatim.get(i)) for i, each in enumerate(columns)]


class _TooManyFieldsError(Exception):
    """A row that is too wide. The arguments are its number, and what it is wider than."""


def _refuse_overflow(extra: list[Cells], width: int) -> None:
    rows = np.flatnonzero(np.any([cells.present() for cells in extra], axis=0))
    if len(rows):
        raise _TooManyFieldsError(rows[0] + 1, f"the table's {width} columns")
