"""A text table's lines, respelt so that each is one record with one separator between fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from hpsearch.data.io.cells import is_marker, quote_some
from hpsearch.data.io.layout import is_value
from hpsearch.data.io.numerals import is_number
from hpsearch.utils.errors import InputError

# Commas and spaces come last because they also occur inside numbers and text.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
LONGEST_LINE = 1 << 24

# No possessive repeats in this file: Python before 3.11.5 matches them wrongly.
_MARGINS = re.compile(r"(?m)^[^\S\n]+|(?<=\S)[^\S\n]+$")
_GAPS = {" ": re.compile(r"[^\S\n]+"), "\t": re.compile(r"[^\S\n]{2,}|\t")}
"""What lies between an aligned table's columns. The second spares the space in "New York"."""
_CLOSING_QUOTE = re.compile(r'"(?<!"")(?:"")*(?!")')
_SAMPLE_LINES = 200


class Dialect(NamedTuple):
    """How fields are told apart."""

    separator: str
    is_aligned: bool = False
    """Whether the separator stands for a run of blanks of any kind."""
    ends: tuple[int, ...] = ()
    """Where each column but the last ends, if only its place tells which a cell is in."""

    def respelled(self, text: str) -> str:
        """The text with the separator itself between the fields."""
        if self.ends:
            spans = list(pairwise([0, *self.ends, None]))
            cut = ([line[a:b].strip() for a, b in spans] for line in text.split("\n"))
            return "\n".join(self.separator.join(row) * any(row) for row in cut)
        if not self.is_aligned:
            return text
        return _GAPS[self.separator].sub(self.separator, _MARGINS.sub("", text))


def fields(line: str, separator: str) -> list[str]:
    """The fields of one line. A quotation mark that it leaves open ends with it."""
    if '"' not in line and separator != " ":
        return line.split(separator)
    # The csv module limits a field's length, and only its start matters here.
    line = re.sub(rf'([^"{re.escape(separator)}]{{1000}})[^"{re.escape(separator)}]+', r"\1", line)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def blank_line(separator: str) -> re.Pattern[str]:
    """The pattern of a line of bare separators. A row of markers is not blank."""
    bare = rf"[ \t{re.escape(separator)}]*"
    return re.compile(rf'(?m)^{bare}(?:""{bare})*\n')


def choose_dialect(text: str, given: str | None, likely: str | None) -> Dialect:
    """The one that gives most rows the same number of fields, above one.

    DuckDB's sniffer splits `1,5;2,5` at the commas, and `csv.Sniffer` gives up at a title.
    """
    if given and given != " ":
        return Dialect(given)
    unusual = [likely] if likely and likely not in SEPARATORS else []
    scores = {
        each: _steadiness(text, Dialect(each))
        for each in ([given] if given else [*unusual, *SEPARATORS])
    }
    best = max(scores.values())
    # Tags such as a|b can split every row of data, but leave the header whole.
    least = best if best == 1 else 0.95 * best
    plain = next(each for each, score in scores.items() if score >= least)
    plain = plain if best > 0.2 else given or ","
    top = "\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]).strip("\n") + "\n"
    if (plain == " " or best <= 0.2) and (ends := _column_ends(top)):
        return Dialect("\t", True, ends)
    for aligned in (Dialect(" ", True), Dialect("\t", True)):
        if _is_aligned(top, aligned, Dialect(plain), best):
            return aligned
    return Dialect(plain)


def _column_ends(text: str) -> tuple[int, ...]:
    """The `ends` of a table that is aligned to the right, as pandas prints it, with empty cells."""
    header, *rows = lines = text.split("\n")[:-1]
    if len(rows) < 2 or any(len(row) != len(header) for row in rows):
        return ()
    used = "".join(" " if set(place) == {" "} else "x" for place in zip(*lines, strict=True))
    ends = [run.end() for run in re.finditer("x+", used)]
    has_index = bool(ends) and all(row[: ends[0]].strip().isdigit() for row in rows)
    ends = [end for end in ends if header[end - 1] != " " or (has_index and end == ends[0])]
    spans = list(pairwise([0, *ends]))
    has_empty = any(row[a:b].isspace() for row in rows for a, b in spans)
    return tuple(ends[:-1]) if has_empty and ends[-1:] == [len(header)] else ()


def _sample(text: str, dialect: Dialect) -> list[list[str]]:
    """The first records that are not blank."""
    text = blank_line(dialect.separator).sub("", dialect.respelled(text))
    reader = csv.reader(io.StringIO(text), delimiter=dialect.separator, skipinitialspace=True)
    records: list[list[str]] = []
    with suppress(csv.Error):  # an overlong field: the rows before it are sample enough
        records.extend(islice(reader, _SAMPLE_LINES))
    return records


def _steadiness(text: str, dialect: Dialect) -> float:
    widths = list(map(len, _sample(text, dialect)))
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    if dialect == Dialect(" "):
        return 0.5 * (max(counts.values()) >= 0.9 * len(widths) and widths[0] > 1)
    return (max(counts.values()) + counts.total()) / (2 * len(widths))


def _is_aligned(text: str, aligned: Dialect, plain: Dialect, plain_score: float) -> bool:
    """Whether runs of blanks part the columns better than the best single character does."""
    ours, theirs = _sample(text, aligned), _sample(text, plain)
    widths = Counter(map(len, ours))
    width, count = widths.most_common(1)[0] if ours else (0, 0)
    if width < 2 or count < 0.9 * len(ours):
        return False
    is_perfect = count == len(ours)
    if plain.separator == " ":
        return is_perfect or count > max(Counter(map(len, theirs)).values())
    if plain.separator != "\t":  # It may be a decimal comma, which no header has.
        return len(theirs[0]) == 1 and (is_perfect or (plain_score <= 0.2 and len(ours[0]) > 1))
    if plain_score < 1 and _steadiness(text, aligned) > plain_score:
        return True
    # Tabs part some columns, and other blanks the rest.
    mixed = sum(any(map(_holds_several, row)) for row in theirs)
    return is_perfect and width > len(theirs[0]) and 2 * mixed >= len(theirs)


def _holds_several(cell: str) -> bool:
    parts = cell.split()
    if len(parts) < 2 or is_value(cell.strip()):
        return False
    return all(map(is_number, parts)) or bool(re.search(r"\S\s\s+\S", cell))


class Records:
    """Runs of lines, with a cell's line breaks as spaces and a stray quotation mark as text.

    CSV's own rule makes one cell of all between two stray marks, and so loses the rows there.
    """

    def __init__(self, head: str, rest: Iterator[str], dialect: Dialect) -> None:
        self._head, self._rest = dialect.respelled(head), map(dialect.respelled, rest)
        self._separator = dialect.separator
        s = re.escape(dialect.separator)
        inside = r'[^"\n]*(?:""[^"\n]*)*'
        field = rf' *(?:"{inside}"(?!")[^{s}\n]*|[^ "{s}\n][^{s}\n]*)?'
        field = field.removeprefix(" *") if dialect.separator == " " else field
        self._left_open = re.compile(rf'(?m)^(?:{field}{s})*? *("{inside})$')
        self._may_be_open = re.compile(rf'"(?<![^ "{s}\n]")[^"\n]*\n')  # far quicker
        self._escape = re.compile(rf'[^{s}\n]""|""[^{s}\n]')  # Alone, "" is an empty field.
        self._ends_field = re.compile(rf" *[{s}\n]")
        self.strays: list[str] = []
        """The fields that start with a stray mark."""
        self.doubtful: list[str] = []
        """The starts of cells whose lines could be rows, though nothing else says so."""

    def __iter__(self) -> Iterator[str]:
        text: str | None = self._head
        while text is not None:
            yield from self._mended(text) if self._may_be_open.search(text) else [text]
            text = next(self._rest, None)

    def _mended(self, text: str) -> Iterator[str]:
        done: list[str] = []
        line, at = "", 0  # The record so far, and where its text goes on.
        while True:
            if line:
                end = text.index("\n", at)
                line, at = line + text[at:end], end
                found = self._left_open.match(line)
                if not found:
                    done.append(line + "\n")
                    line, at = "", at + 1
                    continue
            elif found := self._left_open.search(text, at):
                done.append(text[at : found.start()])
                line, at = found[0], found.end()
            else:
                yield "".join(done) + text[at:]
                return
            before, opened = line[: len(line) - len(found[1])], found[1]
            searched = at
            while not (closing := _CLOSING_QUOTE.search(text, searched)):
                if len(text) - at > LONGEST_LINE or (more := next(self._rest, None)) is None:
                    break
                if finished := "".join(done):
                    yield finished
                done, searched, text, at = [], len(text) - at, text[at:] + more, 0
            if closing and not self._is_stray(before, opened, text, at, closing.end()):
                line, at = line + text[at : closing.end()].replace("\n", " "), closing.end()
            else:
                line = before + self._as_text(before, opened)
            if len(line) > LONGEST_LINE:
                raise InputError(f"a row is longer than the limit of {LONGEST_LINE:,} characters.")

    def _as_text(self, before: str, opened: str) -> str:
        first, separator, others = opened[1:].partition(self._separator)
        if len(self._split(before + "x" + opened[1:])) < self._width:
            raise InputError(
                f"the quotation mark in {quote_some([before + opened])} is never closed."
            )
        self.strays.append('"' + first)
        return '"' + self.strays[-1].replace('"', '""') + '"' + separator + others

    def _is_stray(self, before: str, opened: str, text: str, start: int, end: int) -> bool:
        """Whether the lines between two marks are rows, by their width and by what they hold."""
        is_closed = bool(self._ends_field.match(text, end))
        quotes_all = before.startswith('"') and before.endswith(f'"{self._separator}')
        if is_closed and (quotes_all or self._escape.search(opened[1:] + text[start:end])):
            return False  # Its writer knows the rules of quoting.
        first = self._split(before + "x" + opened[1:])
        if len(first) < self._width:
            return False
        lines = text[start : text.index("\n", end)].split("\n", _SAMPLE_LINES)[1:_SAMPLE_LINES]
        later = [self._split(line) for line in lines if line.strip()]
        rows = [row for row in later if len(row) == self._width]
        if not is_closed:
            return bool(rows) or len(first) == self._width
        if 2 * len(rows) < len(later) or len(first) > self._width + (len(rows) > 2):
            return False
        # Only what lies between the marks is evidence: the rest fits either way.
        cells = list(enumerate(first))[len(self._split(before + "x")) : self._width]
        outside = len(self._split("x" + text[end : text.index("\n", end)]))
        for row in rows:
            cells += list(enumerate(row))[: self._width - outside if row is later[-1] else None]
        if self._width == 1:
            cells = [(0, row[0]) for row in rows]
        votes = Counter(self._fits(i, cell.strip(' "')) for i, cell in cells)
        if votes[True] or votes[False]:
            return votes[True] > votes[False]
        if len(rows) < len(later):
            return False
        if self._width > 1 and (self._separator != "," or len(rows) * (self._width - 1) > 3):
            raise InputError(
                f"the lines from {quote_some([before + opened])} on could be rows, or one cell "
                "within quotation marks. Delete the marks if they are stray, or else put the "
                "cell on one line."
            )
        self.doubtful.append(opened)  # Prose has a few commas and line breaks by chance.
        return False

    def _split(self, line: str) -> list[str]:
        if '"' in line and (found := self._left_open.match(line)):
            line = line[: found.start(1)] + line[found.start(1) + 1 :]
        return fields(line, self._separator)

    def _fits(self, position: int, cell: str) -> bool | None:
        """Whether a cell is like its column's others. None if that cannot be told."""
        holds_values, levels, repeats = self._columns[position]
        if is_marker(cell):
            return None
        if holds_values:
            return is_value(cell)
        return True if cell in levels else False if repeats else None

    @cached_property
    def _rows(self) -> list[list[str]]:
        return _sample(self._head, Dialect(self._separator)) or [[""]]

    @cached_property
    def _width(self) -> int:
        return Counter(map(len, self._rows)).most_common(1)[0][0]

    @cached_property
    def _columns(self) -> list[tuple[bool, set[str], bool]]:
        """Whether each column holds numbers or dates, its cells, and whether they repeat."""
        rows = [row for row in self._rows if len(row) == self._width]
        columns = []
        for column in zip(*rows[len(rows) > 1 :], strict=True):
            cells = [each.strip() for each in column if not is_marker(each) and "\n" not in each]
            values, levels = sum(map(is_value, cells)), set(cells)
            columns.append((2 * values > len(cells), levels, 0 < 2 * len(levels) <= len(cells)))
        return columns
