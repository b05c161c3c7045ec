"""One sheet of a workbook, as a table of cells."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import Cells, quote_some, tidy
from hpsearch.data.io.files import SAVE_IT
from hpsearch.data.io.layout import decimal_marks, find_layout
from hpsearch.data.io.limits import Limits
from hpsearch.data.io.numerals import spell
from hpsearch.data.io.table import RawTable, ReadOptions, assemble, match_names
from hpsearch.utils.errors import InputError, did_you_mean

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})[^<>]*[^/<>]>""")


def check_sheets(archive: zipfile.ZipFile, limits: Limits) -> None:
    """Refuse too many bytes, and cells so far apart that calamine could not allocate the sheet."""
    limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if not name.endswith(".xml"):
            continue
        letters: set[bytes] = set()
        rows, tail = 0, b""
        with archive.open(name) as file:
            while block := file.read(1 << 20):
                found = _FILLED_CELL.findall(tail + block)
                letters.update(column for column, _ in found)
                rows = max([rows, *map(int, {row for _, row in found})])
                tail = block[-1000:]
        last = max(letters, key=lambda each: (len(each), each), default=b"")
        limits.check_table(rows, sum((c - 64) * 26**i for i, c in enumerate(reversed(last))))


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    """The sheet that is asked for, or else the one that fits."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            sheets = [book.get_sheet_by_name(name) for name in _sheet_choices(names, options.sheet)]
            promises = {each.name: _promise(each, options) for each in sheets}
            sheet = max(sheets, key=lambda each: promises[each.name])
            if options.keeps_rows:
                _refuse_rivals(sheets, sheet, promises, options)
            options.limits.check_table(sheet.height, sheet.width)
            grid = sheet.to_python(skip_empty_area=options.skip is None)[options.skip or 0 :]
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened ({error}). {SAVE_IT}") from None
    filled = [i for i, row in enumerate(grid) if any(str(cell).strip() for cell in row)]
    if not filled:
        raise InputError(f"sheet {sheet.name!r} is empty.")
    top = [
        [spell(c) if isinstance(c, float) else tidy(str(c)) for c in grid[i]] for i in filled[:200]
    ]
    layout = find_layout(top, options)
    body = [grid[i] for i in filled[layout.first_row :]]
    if options.keeps_rows:
        body = grid[0 if layout.header is None else filled[layout.header] + 1 :]
    typed = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in body[:2000]]
    marks = decimal_marks(typed, len(grid[0]), options)
    header = None if layout.header is None else top[layout.header]
    labels = options.label_positions(header, len(grid[0]), body)
    columns = [
        Cells.of(_sheet_column(values), marks[i], i in labels)
        for i, values in enumerate(zip(*body, strict=True))
    ]
    for i in options.verbatim_positions(header, len(grid[0])) & set(range(len(columns))):
        columns[i] = replace(columns[i], verbatim=pd.Series([_shown(row[i]) for row in body]))
    table = assemble(header, columns, options)
    table.detected["sheet"] = sheet.name
    rows = filled[max(layout.first_row - 1, 0) :]
    table.count_empty_rows(0 if options.keeps_rows else rows[-1] - rows[0] + 1 - len(rows))
    alike = [name for name, (found, _) in promises.items() if 0 < found == promises[sheet.name][0]]
    if len(alike) > 1:
        table.warnings.append(
            f"Sheets {quote_some(alike)} all fit, and only the largest, {sheet.name!r}, is read. "
            "Choose one with `data.sheet`."
        )
    elif len(names) > 1:
        is_news = options.keeps_rows and options.sheet is None
        said = table.skipped if is_news else table.notes
        said.append(f"Read sheet {sheet.name!r}, of {quote_some(names)}.")
    layout.report_to(table)
    return table


def _shown(cell: Any) -> str:
    """A cell as a spreadsheet shows it without a format. It stores 7 as 7.0."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if not isinstance(cell, float):
        return str(cell)
    return np.format_float_positional(cell, 15, fractional=False, trim="-")


def _sheet_column(values: Sequence[Any]) -> pd.Series:
    """Python would spell a duration of 90 minutes as the time of day 1:30:00."""
    values = [pd.Timedelta(each) if isinstance(each, timedelta) else each for each in values]
    return pd.Series(values, dtype=object)


def _refuse_rivals(
    sheets: list[Any], best: Any, promises: dict[str, tuple[int, int]], options: ReadOptions
) -> None:
    """The sheet that is meant may have a misspelt name, or no header."""

    def is_rival(sheet: Any) -> bool:
        top = (cell for row in sheet.to_python(nrows=50) for cell in row)
        has_shape = sheet.width in (best.width, len(options.expected))
        has_names = 2 * promises[sheet.name][0] >= promises[best.name][0]
        return (has_names and sheet.width >= len(options.expected)) or (
            has_shape and any(isinstance(cell, int | float) for cell in top)
        )

    if len(rivals := [each.name for each in sheets if each is best or is_rival(each)]) > 1:
        raise InputError(
            f"sheets {quote_some(rivals)} could each hold the rows to predict. Choose one with "
            "--sheet, or save it as a file of its own."
        )


def _promise(sheet: Any, options: ReadOptions) -> tuple[int, int]:
    """How many of the expected names are near a sheet's top, and then its size."""
    top = (str(cell) for row in sheet.to_python(nrows=50) for cell in row)
    is_table = sheet.height > 1 and (sheet.width > 1 or options.keeps_rows)
    return len(match_names(options.expected, top)) * is_table, sheet.height * sheet.width


def _sheet_choices(names: list[str], wanted: int | str | None) -> list[str]:
    if wanted is None:
        return names
    if isinstance(wanted, int) and -len(names) <= wanted < len(names):
        return [names[wanted]]
    if found := match_names([str(wanted)], names):
        return list(found.values())
    raise InputError(
        f"it has no sheet {wanted!r}. {did_you_mean(str(wanted), names)}", "data.sheet"
    )
