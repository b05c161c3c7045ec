"""A table as it was read: how its columns are named and found, and which rows hold no data."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.data.io.cells import EXTRA_ZEROS, MOST_CODES, Cells, tidy
from hpsearch.data.io.limits import DEFAULT_LIMITS, Limits
from hpsearch.utils.errors import InputError, did_you_mean

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_POSITION = re.compile(r"-?\d{1,9}")
_TOTAL = re.compile(
    r"((grand )?totals?( g[eé]n[eé]ral| geral)?|sum|summe|gesamt(ergebnis|summe)?"
    r"|totale( complessivo)?|(eind)?totaal):?",
    re.IGNORECASE,
)
_DASHES = re.compile(r":?-+:?")
_LEAST_SUMMED = 10


@dataclass(frozen=True)
class ReadOptions:
    """What is known about a file before it is read. Whatever is None is detected."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: int | str | None = None
    expected: Sequence[str] = ()
    """Column names that the header should hold."""
    likely_decimal: str | None = None
    """The decimal mark to assume when the file proves none, and has the likely separator."""
    likely_separator: str | None = None
    """A separator to consider beside the usual ones."""
    likely_encoding: str | None = None
    """An encoding to consider beside the usual ones."""
    labels: Sequence[int | str] = ()
    """Columns that may hold class labels, whose spelling is kept in `Cells.written`."""
    verbatim: Sequence[str] = ()
    """Columns to copy as they stand into `Cells.verbatim`. This needs `keeps_rows`."""
    is_all_verbatim: bool = False
    frames: Mapping[Path, Any] = field(default_factory=dict)
    """Tables in memory, by the paths that stand for them."""
    limits: Limits = DEFAULT_LIMITS
    keeps_rows: bool = False
    """Whether output must line up with the rows, so that all below the header is a row."""
    likely_header: bool = True
    """Whether a first row that could be a header or data is a header."""

    def verbatim_positions(self, header: Sequence[str] | None, width: int) -> set[int]:
        """Where `verbatim` may stand. A column without a name of its own may be given any."""
        if self.is_all_verbatim:
            return set(range(width))
        if not self.verbatim:
            return set()
        counts = Counter(header or ())
        renamed = {i for i, name in enumerate(header or ()) if counts[name] > 1 or not name}
        return renamed | replace(self, labels=self.verbatim).label_positions(header, width)

    def label_positions(
        self, header: Sequence[str] | None, width: int, rows: Sequence[Sequence[Any]] = ()
    ) -> set[int]:
        """Where `labels` may stand in a file, and where `rows` have a few codes such as 1.10.

        Dropping an unnamed column shifts positions.
        """
        names = [f"column{i}" for i in range(width)] if header is None else list(header)
        wanted = {name_key(str(each)) for each in self.labels}
        found = {i for i, name in enumerate(names) if name_key(name) in wanted}
        numbers = [int(each) for each in self.labels if _POSITION.fullmatch(str(each))]
        if header is None:
            used = (i for row in rows[:200] for i, cell in enumerate(row) if str(cell).strip())
            slack = width - 1 - max(used, default=0)
        else:
            slack = sum(bool(_UNNAMED.fullmatch(name)) for name in names)
        for number in numbers:
            first = number if number >= 0 else width + number - slack
            found.update(range(first, first + slack + 1))
        for i, column in enumerate(zip_longest(*rows, fillvalue="")):
            own = set(column)
            if len(own) <= 2 * MOST_CODES and any(map(EXTRA_ZEROS.fullmatch, map(str, own))):
                found.add(i)
        return found


@dataclass
class RawTable:
    """Columns without kinds, or images and their labels."""

    columns: dict[str, Cells]
    has_header: bool = True
    separator: str | None = None
    detected: dict[str, Any] = field(default_factory=dict)
    """Further fields of `ReadOptions` that would read it alike, such as the sheet."""
    images: np.ndarray | None = None
    picture_column: str | None = None
    """The column that names each row's picture, if the images come from files."""
    picture_files: list[Path] = field(default_factory=list)
    default_target: list[str] = field(default_factory=list)
    default_task: str | None = None
    standard_test_rows: int = 0
    """How many of the last rows are the data set's own test set."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Notes on rows that hold no data. They are warnings where output must line up with rows."""
    warnings: list[str] = field(default_factory=list)
    row_numbers: dict[str, Cells] = field(default_factory=dict)
    """An export's index, which is not among the `columns`."""
    repeated_names: list[str] = field(default_factory=list)
    cut_rows: list[int] = field(default_factory=list)
    """The rows, counted from 1, that lack fields. They are looked for only with `keeps_rows`."""

    def __len__(self) -> int:
        if self.images is not None:
            return len(self.images)
        return len(next(iter(self.columns.values()), ()))

    def count_empty_rows(self, count: int) -> None:
        """Report that the reader passed over so many."""
        if count:
            self.skipped.append(f"Skipped {count:,} empty row(s).")

    def find(self, column: int | str, key: str) -> str:
        """The name of the column that a study file's `key` refers to."""
        names = list(self.columns)
        if found := match_names([str(column)], names) if isinstance(column, str) else None:
            return found[str(column)]
        if _POSITION.fullmatch(str(column)):
            if -len(names) <= int(column) < len(names):
                return names[int(column)]
            if str(column) in names:
                return str(column)
            problem = f"there is no column {column}: positions run from 0 to {len(names) - 1}."
        elif self.has_header:
            problem = f"there is no column {column!r}. {did_you_mean(str(column), names)}"
        else:
            problem = (
                f"there is no column {column!r}, as the file seems to have no header. "
                "Give a position (-1 is the last column), or set `data.header: true`."
            )
        if len(names) == 1 and self.images is None:
            problem += " Only one column was found: `data.separator` may need to be set."
        raise InputError(problem, key=key)


def name_key(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return tidy(name).casefold()


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """The spelling in `names` of each wanted name that is there. An exact match wins."""
    wanted, exact = list(wanted), dict.fromkeys(names)
    taken = set(wanted)
    loose = {name_key(name): name for name in reversed(exact) if name not in taken}
    found = {name: name if name in exact else loose.get(name_key(name)) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def assemble(
    header: Sequence[str] | None, columns: Sequence[Cells], options: ReadOptions
) -> RawTable:
    """Name the columns, and leave behind what an export adds: an index, margins and totals."""
    table = RawTable({}, has_header=header is not None)
    for i, cells in enumerate(columns):
        name = f"column{i}" if header is None else tidy(header[i]) if i < len(header) else ""
        if _UNNAMED.fullmatch(name):
            if not cells.present().any():
                continue
            could_be_index = not table.columns or name.startswith("__")
            if could_be_index and np.all(cells.numbers == np.round(cells.numbers)):
                table.notes.append("Ignored an unnamed column of row numbers.")
                table.row_numbers[name] = cells
                continue
            name = name or f"Unnamed: {i}"
        unique, repeats = name, 0
        while unique in table.columns:
            repeats += 1
            unique = f"{name}.{repeats}"
        if repeats:
            table.repeated_names.append(name)
            table.warnings.append(f"Another column is also called {name!r}; it is now {unique!r}.")
        table.columns[unique] = cells
    if options.keeps_rows and len(table):
        _name_extra_rows(table)
    elif len(table) > 2:
        _leave_out_extra_rows(table)
    return table


def _name_extra_rows(table: RawTable) -> None:
    columns = list(table.columns.values())
    extra = _repeated_headers(table.columns)
    extra[0] |= _starts_with_a_rule(columns)
    extra[-1] |= len(table) > 2 and _ends_with_totals(columns)
    empty = np.ones(len(table), bool)
    for cells in columns:
        empty &= ~cells.present()
    for rows, what in [(extra, "look like a header, a rule or totals"), (empty, "are empty")]:
        if rows.any():
            table.warnings.append(
                f"{rows.sum():,} row(s) {what}, first row {rows.argmax() + 1:,}. Each gets a "
                "prediction, so that the output lines up with the input."
            )


def _leave_out_extra_rows(table: RawTable) -> None:
    extra = _repeated_headers(table.columns)
    if extra.any():
        table.warnings.append(f"{extra.sum():,} row(s) repeat the header, and are left out.")
    if _starts_with_a_rule(list(table.columns.values())):
        extra[0] = True
        table.skipped.append("Skipped 1 row of dashes below the header.")
    if _ends_with_totals(list(table.columns.values())):
        extra[-1] = True
        table.warnings.append("The last row holds totals, and is left out.")
    if extra.any():
        table.columns = {name: cells.take(~extra) for name, cells in table.columns.items()}


def _repeated_headers(columns: Mapping[str, Cells]) -> np.ndarray:
    """Which rows name every column, as where files were joined end to end."""
    found = np.full(len(next(iter(columns.values()))), len(columns) > 1)
    for name, cells in columns.items():
        if not found.any():
            break
        found &= cells.per_row(np.array([text == name for text in cells.texts], bool), False)
    return found


def _starts_with_a_rule(columns: Sequence[Cells]) -> bool:
    """Whether the first row is a line of dashes. One or two in each cell are missing values."""
    texts = [_text_at(cells, 0) for cells in columns]
    return all(map(_DASHES.fullmatch, texts)) and any("---" in text for text in texts)


def _ends_with_totals(columns: Sequence[Cells]) -> bool:
    """Whether the last row says "Total" and has a blank or a sum, or has sums beyond chance."""
    if any(map(_ends_with_its_label, columns)):
        return any(not cells.present()[-1] or _ends_with_its_sum(cells) for cells in columns)
    numeric = [cells for cells in columns if not np.isnan(cells.numbers[-1])]
    summed = list(filter(_ends_with_its_sum, numeric))
    return 2 * len(summed) > len(numeric) and any(map(_ends_far_above_many, summed))


def _text_at(cells: Cells, row: int) -> str:
    return "" if cells.codes is None or cells.codes[row] < 0 else cells.texts[cells.codes[row]]


def _ends_with_its_label(cells: Cells) -> bool:
    text = _text_at(cells, -1)
    return bool(_TOTAL.fullmatch(text) and cells.text_counts()[cells.texts.index(text)] == 1)


def _ends_with_its_sum(cells: Cells) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.nansum(cells.numbers[:-1])
    # The cells were rounded for display, each on its own.
    return bool(np.isfinite(total) and np.isclose(total, cells.numbers[-1], rtol=1e-4))


def _ends_far_above_many(cells: Cells) -> bool:
    sizes = np.abs(np.nan_to_num(cells.numbers))
    return bool(np.count_nonzero(sizes[:-1]) >= _LEAST_SUMMED and sizes[-1] / 2 > sizes[:-1].max())
