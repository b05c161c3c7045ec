"""Any supported file, as a table without kinds."""

import lzma
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.errors import InputError, did_you_mean
from hpsearch.tables.cells import Cells, quote_some, tidy
from hpsearch.tables.delimited import read_delimited
from hpsearch.tables.frames import read_frame
from hpsearch.tables.idx import is_idx, read_idx
from hpsearch.tables.layout import decimal_marks, find_layout
from hpsearch.tables.limits import MAX_CELLS, check_table_size
from hpsearch.tables.numerals import spell
from hpsearch.tables.parquet import read_parquet
from hpsearch.tables.table import RawTable, ReadOptions, assemble, match_names

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_FEATURE_ARRAYS = ("x", "x_train", "train_x", "images", "train_images", "data", "features", "arr_0")
_TARGET_ARRAYS = ("y", "y_train", "train_y", "labels", "train_labels", "target", "arr_1")
_TEST_ARRAYS = (("x_test", "y_test"), ("test_x", "test_y"), ("test_images", "test_labels"))


def read_table(path: Path, options: ReadOptions, key: str | None) -> RawTable:
    """Read a file by its content, whatever its extension. Errors are charged to `key`."""
    try:
        table = _read(path, options)
        if not len(table):
            raise InputError("it has no rows of data.")
    except InputError as error:
        key = None if options.frames.get(path) is not None else key  # The study never named it.
        raise InputError(
            f"cannot read {path.name}: {error}", key=key and (error.key or key)
        ) from None
    except FileNotFoundError:
        beside = [each.name for each in path.parent.glob("*.*")]
        hint = f" {did_you_mean(path.name, beside)}" if beside else ""
        raise InputError(f"there is no file {path}.{hint}", key=key) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.", key=key) from None
    except DAMAGE as error:
        raise InputError(f"{path.name} is damaged or incomplete: {error}.", key=key) from None
    return table


def table_from_arrays(features: np.ndarray, targets: np.ndarray | None) -> RawTable:
    """Columns x0, x1, ... or, from more than two dimensions, images; then y, or y0, y1, ..."""
    if features.ndim == 0 or not features.size:
        raise InputError("its array of features is empty.")
    table = RawTable({}, has_header=False)
    flat = features.reshape(len(features), -1)
    check_table_size(*flat.shape)
    if features.ndim <= 2:
        table.columns = {f"x{i}": Cells.of(column) for i, column in enumerate(flat.T)}
    elif features.dtype.kind in "biuf" and np.isfinite([features.min(), features.max()]).all():
        table.images = features
    else:
        raise InputError("its images must hold finite numbers only.")
    if targets is not None:
        if targets.shape[:1] != features.shape[:1]:
            raise InputError(
                f"it has {len(features):,} rows, but targets of shape {targets.shape}."
            )
        columns = targets.reshape(len(targets), -1).T
        table.default_target = (
            ["y"] if len(columns) == 1 else [f"y{i}" for i in range(len(columns))]
        )
        table.columns |= dict(zip(table.default_target, map(_labels, columns), strict=True))
    return table


def _labels(values: np.ndarray) -> Cells:
    return Cells.of(values, are_labels=True)


def _read(path: Path, options: ReadOptions) -> RawTable:
    if path in options.frames:
        return read_frame(options.frames[path], options)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PAR1"):
        return read_parquet(path, options)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        if sum(member.file_size for member in members) > 8 * MAX_CELLS:
            raise InputError(f"it unpacks to more than the limit of {8 * MAX_CELLS:,} bytes.")
        if all(member.filename.endswith(".npy") for member in members):
            return _read_npz(path, options)
        return _read_workbook(path, options)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path, options)
    if path.suffix.lower() in (".json", ".jsonl", ".npy", ".pdf", ".pkl", ".feather", ".h5"):
        raise InputError("save it as CSV, TSV, Parquet, Excel or .npz.")
    if is_idx(path):
        return table_from_arrays(read_idx(path), None)
    return read_delimited(path, options)


def _read_workbook(path: Path, options: ReadOptions) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            sheets = [book.get_sheet_by_name(name) for name in _sheet_choices(names, options.sheet)]
            promises = {each.name: _promise(each, options.expected) for each in sheets}
            sheet = max(sheets, key=lambda each: promises[each.name])
            check_table_size(sheet.height, sheet.width)
            grid = sheet.to_python(skip_empty_area=options.skip is None)[options.skip or 0 :]
    except CalamineError as error:
        raise InputError(
            f"it is not a workbook that can be opened ({error}). If it is a zip archive, unpack it."
        ) from None
    filled = [i for i, row in enumerate(grid) if any(str(cell).strip() for cell in row)]
    grid = [grid[i] for i in filled]
    if not grid:
        raise InputError(f"sheet {sheet.name!r} is empty.")
    top = [[spell(c) if isinstance(c, float) else tidy(str(c)) for c in row] for row in grid[:200]]
    layout = find_layout(top, options)
    body = grid[layout.first_row :]
    typed = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in body[:2000]]
    marks = decimal_marks(typed, len(grid[0]), options)
    header = None if layout.header is None else top[layout.header]
    labels = options.label_positions(header, len(grid[0]), body)
    columns = [
        Cells.of(_sheet_column(values, options), marks[i], i in labels)
        for i, values in enumerate(zip(*body, strict=True))
    ]
    table = assemble(header, columns)
    rows = filled[max(layout.first_row - 1, 0) :]
    table.count_empty_rows(rows[-1] - rows[0] + 1 - len(rows))
    alike = [name for name, (found, _) in promises.items() if 0 < found == promises[sheet.name][0]]
    if len(alike) > 1:
        table.warnings.append(
            f"Sheets {quote_some(alike)} all fit, and only the largest, {sheet.name!r}, is read. "
            "Choose one with `data.sheet`, or with --sheet when you predict."
        )
    elif len(names) > 1:
        table.notes.append(f"Read sheet {sheet.name!r}, of {quote_some(names)}.")
    layout.report_to(table)
    return table


def _sheet_column(values: Sequence[Any], options: ReadOptions) -> pd.Series:
    """Python would spell a duration of 90 minutes as the time of day 1:30:00."""
    if options.first_format > 1:
        values = [pd.Timedelta(each) if isinstance(each, timedelta) else each for each in values]
    return pd.Series(values, dtype=object)


def _promise(sheet: Any, expected: Sequence[str]) -> tuple[int, int]:
    """How many of the expected names are near a sheet's top, and then its size."""
    top = (str(cell) for row in sheet.to_python(nrows=50) for cell in row)
    is_table = sheet.height > 1 and sheet.width > 1
    return len(match_names(expected, top)) * is_table, sheet.height * sheet.width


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


def _read_npz(path: Path, options: ReadOptions) -> RawTable:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except ValueError:
        raise InputError(
            "it holds Python objects, which are unsafe to load. Save numbers or `.astype(str)`."
        ) from None
    folded = {name.casefold(): array for name, array in arrays.items()}
    features, targets = _first(folded, _FEATURE_ARRAYS), _first(folded, _TARGET_ARRAYS)
    shapes = {array.shape for array in arrays.values()}
    is_columns = len(shapes) == 1 and len(min(shapes)) == 1
    if is_columns and (features is None or len(arrays) > 2):
        labels = options.label_positions(list(arrays), len(arrays))
        columns = [Cells.of(each, None, i in labels) for i, each in enumerate(arrays.values())]
        return assemble(list(arrays), columns)
    if features is None:
        raise InputError(f"it needs arrays called X and y, and has {quote_some(arrays)}.")
    pairs = ([folded[x], folded[y]] for x, y in _TEST_ARRAYS if x in folded and y in folded)
    test = [] if targets is None else next(pairs, [])
    read = {id(each) for each in (features, targets, *test)}
    if test and targets is not None:
        try:
            features, targets = (
                np.concatenate([features, test[0]]),
                np.concatenate([targets, test[1]]),
            )
        except (ValueError, TypeError):
            raise InputError("its training and test arrays do not match in shape.") from None
    table = table_from_arrays(features, targets)
    table.standard_test_rows = len(test[0]) if test else 0
    if unread := [f"{name} {each.shape}" for name, each in arrays.items() if id(each) not in read]:
        table.skipped.append(f"Skipped the array(s) {quote_some(unread, 10)}.")
    return table


def _first(arrays: Mapping[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray | None:
    return next((arrays[name] for name in names if name in arrays), None)
