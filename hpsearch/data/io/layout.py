"""Where the table starts in a file's first rows, and how its numbers are written."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from statistics import median_high

from hpsearch.data.io.cells import is_marker, quote_some
from hpsearch.data.io.dates import is_date
from hpsearch.data.io.numerals import is_number, parse_number, shown_decimal, split_unit
from hpsearch.data.io.table import RawTable, ReadOptions, name_key
from hpsearch.utils.errors import InputError

Row = Sequence[str]

_MAX_ROWS_ABOVE = 50
_PROFILE_ROWS = 100
_PROFILE_COLUMNS = 200


@dataclass(frozen=True)
class Layout:
    """Positions among the rows that are not blank."""

    header: int | None
    first_row: int
    is_guess: bool = False
    """Whether only its look makes the header one: it has no expected name."""
    data_above: int = 0
    """How many of the rows above the header look like data."""

    def report_to(self, table: RawTable) -> None:
        """Add what a user should know about it to the table's notes and warnings."""
        if self.header is None:
            table.notes.append(
                "There is no header, so the columns are called column0, column1, ..."
            )
        if self.is_guess:
            names = quote_some(table.columns, 3)
            table.skipped.append(f"Took 1 row for the header, and not for data: {names}.")
        if self.data_above:
            table.warnings.append(
                f"Skipped {self.header} row(s) above the header, and {self.data_above} of them "
                "look like data. If they are, move the header above them."
            )
        elif above := self.first_row if self.header is None else self.header:
            table.skipped.append(f"Skipped {above} row(s) above the table.")
        if self.header is not None and self.first_row > self.header + 1:
            table.warnings.append("The row below the header seems to hold units, and is left out.")


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """Tell the header from titles above it, units below it and data."""
    rows = [row[:_PROFILE_COLUMNS] for row in rows[: _MAX_ROWS_ABOVE + _PROFILE_ROWS]]
    profile = _Profile(rows)
    top = rows[: 1 if options.skip is not None else _MAX_ROWS_ABOVE]
    wide = [i for i, row in enumerate(top) if profile.is_wide(row)] or [0]
    header = None if options.header is False else _row_with_names(rows, wide, options.expected)
    is_guess = header is None and options.header is None
    if header is None and options.header is not False:
        data = next((i for i in wide if profile.is_data(rows[i])), len(rows))
        if (above := [i for i in wide if i < data]) or options.header:
            header = max(above or wide[:1], key=lambda i: len(set(rows[i]) - {""}))
    is_doubted = is_guess and not options.likely_header
    if header is not None and is_doubted and not profile.is_surely_names(rows[header]):
        header = None
    if header is None:
        layout = Layout(None, wide[0])
    else:
        has_units = header + 2 < len(rows) and profile.is_units(rows[header + 1])
        data_above = sum(profile.is_like_the_body(rows[i]) for i in wide if i < header)
        layout = Layout(header, header + 1 + has_units, is_guess, data_above)
    return _with_every_row(layout, rows, profile) if options.keeps_rows else layout


def _with_every_row(layout: Layout, rows: Sequence[Row], profile: "_Profile") -> Layout:
    """The layout in which all is a row, but for a header and the titles above it."""
    if layout.data_above:
        raise InputError(
            f"{layout.data_above} row(s) above its header look like data. Move the header above "
            "them, or delete them."
        )
    if layout.header is not None:
        return replace(layout, first_row=layout.header + 1)
    for row in rows[: layout.first_row]:
        if not profile.could_be_data(row):
            raise InputError(
                f"it has no header, and {quote_some(filter(None, row), 1)} could be a title or a "
                "row. Add the columns' names above the first row, or delete the title."
            )
    return Layout(None, 0)


def decimal_marks(rows: Sequence[Row], width: int, options: ReadOptions) -> list[str | None]:
    """Each column's decimal mark: the given one, the one it proves, or the one the others prove."""
    if options.decimal:
        return [options.decimal] * width
    own = [shown_decimal(_telling(column)) for column in zip_longest(*rows, fillvalue="")]
    own += [None] * (width - len(own))
    usual = usual_mark(own) or options.likely_decimal
    return [mark or usual for mark in own[:width]]


def usual_mark(marks: Sequence[str | None]) -> str | None:
    """The decimal mark of most columns."""
    counts = Counter(mark for mark in marks if mark)
    return counts.most_common(1)[0][0] if counts else None


def _telling(column: Row) -> list[str]:
    """A few hundred of the cells that could show a decimal mark."""
    cells = [cell for cell in dict.fromkeys(column) if "." in cell or "," in cell]
    return [cell for cell in cells[:: len(cells) // 200 + 1] if not is_marker(cell)]


def _row_with_names(rows: Sequence[Row], among: list[int], names: Collection[str]) -> int | None:
    """The row that holds at least half of the expected column names."""
    keys = {name_key(name) for name in names if not is_number(name)}
    if not keys and len(names) > 1:  # Names that are numbers prove a header only all together.
        return next((i for i in among if set(names) <= set(rows[i])), None)
    hits = {i: len(keys.intersection(map(name_key, rows[i]))) for i in among}
    best = max(among, key=lambda i: (hits[i], _filled(rows[i])))
    return best if keys and 2 * hits[best] >= min(len(keys), _PROFILE_COLUMNS) else None


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_amount(cell: str) -> bool:
    return is_number(split_unit(cell)[0])


def is_value(cell: str) -> bool:
    """Whether a cell is a number, an amount or a date."""
    return _is_amount(cell) or is_date(cell)


class _Profile:
    """What the table's rows look like, judged from the later ones."""

    def __init__(self, rows: Sequence[Row]) -> None:
        body = rows[min(len(rows) // 2, _MAX_ROWS_ABOVE) :]
        self._filled = median_high(map(_filled, body))
        self._fields = median_high(map(len, body))
        self._fits: dict[int, Callable[[str], bool]] = {}
        self._levels: dict[int, Counter[str]] = {}
        everything = list(zip_longest(*rows, fillvalue=""))
        for i, column in enumerate(zip_longest(*body, fillvalue="")):
            cells = [cell for cell in column if not is_marker(cell)]
            # Above plain numbers 10% is a name, and above any numbers so is a date.
            if cells and all(map(is_number, cells)):
                self._fits[i] = is_number
            elif 2 * sum(map(_is_amount, cells)) > len(cells):
                self._fits[i] = _is_amount
            elif 2 * sum(map(is_value, cells)) > len(cells):
                self._fits[i] = is_value
            elif cells and 2 * len(set(cells)) <= len(cells):
                self._levels[i] = Counter(everything[i])

    def is_wide(self, row: Row) -> bool:
        """Whether the row spans the table, as a title does not."""
        if 2 * _filled(row) > self._filled:
            return len(row) >= self._fields - 1 or _filled(row) >= self._filled
        values, words = self._values_and_words(row)
        return len(row) == self._fields and values > words and not row[0].endswith(":")

    def is_data(self, row: Row) -> bool:
        """Whether the row resembles the later rows more than a header would."""
        values, words = self._values_and_words(row)
        seen = self._levels_seen(row)
        if all(map(is_marker, row)):
            return True
        if values == words == 0:
            return 2 * sum(seen) > len(seen)
        if values <= words or len(row) < self._fields - 1:
            return False
        return any(seen) or not self._counts_up(row, named=words + len(seen) > 0)

    def is_like_the_body(self, row: Row) -> bool:
        """Whether the row is data on evidence, and not for want of any."""
        has_all_fields = len(row) >= self._fields and _filled(row) > 1
        return has_all_fields and self.is_data(row) and not all(map(is_marker, row))

    def could_be_data(self, row: Row) -> bool:
        """Whether nothing in a row with few cells speaks against it."""
        return len(row) >= self._fields and not self._values_and_words(row)[1]

    def is_surely_names(self, row: Row) -> bool:
        """Whether the row counts up, or has only words above numbers and no known level."""
        values, words = self._values_and_words(row)
        if any(self._levels_seen(row)):
            return False
        return (words > 0 and not values) or self._counts_up(row, named=words > 0)

    def is_units(self, row: Row) -> bool:
        """Whether the row has words where the table has numbers, and nothing like data."""
        values, words = self._values_and_words(row)
        if values or not words or any(self._levels_seen(row)):
            return False
        return words > 1 or sum(not is_marker(cell) for cell in row) == 1

    def _levels_seen(self, row: Row) -> list[bool]:
        """Whether each of the row's categorical cells occurs in another row too."""
        return [
            counts[row[i]] > 1
            for i, counts in self._levels.items()
            if i < len(row) and not is_marker(row[i])
        ]

    def _values_and_words(self, row: Row) -> tuple[int, int]:
        filled = [i for i in self._fits if i < len(row) and not is_marker(row[i])]
        values = sum(self._fits[i](row[i]) for i in filled)
        return values, len(filled) - values

    def _counts_up(self, row: Row, named: bool) -> bool:
        """Whether its numbers are column names: 0, 1, 2, ..., or years beside other names."""
        numbers = [parse_number(cell, ".") for cell in row if cell.isdigit()]
        if len(numbers) < 2 or len(numbers) != sum(map(is_number, row)):
            return False
        steps = {b - a for a, b in pairwise(numbers)}
        if named:
            return len(steps) == 1 and min(steps) > 0
        return steps == {1} and numbers[0] == 0 and len(numbers) > 2
