"""Any supported file, as a table without kinds."""

import lzma
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsearch.data.io.cells import Cells, quote_some
from hpsearch.data.io.delimited import read_delimited
from hpsearch.data.io.files import (
    SAVE_IT,
    check_unpacked,
    open_unpacked,
    refuse_known,
    refuse_unless_workbook,
)
from hpsearch.data.io.frames import read_frame, read_parquet
from hpsearch.data.io.limits import DEFAULT_LIMITS, Limits
from hpsearch.data.io.table import RawTable, ReadOptions, assemble
from hpsearch.data.io.workbook import check_sheets, read_workbook
from hpsearch.utils.errors import InputError, did_you_mean

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_FEATURE_ARRAYS = ("x", "x_train", "train_x", "images", "train_images", "data", "features", "arr_0")
_TARGET_ARRAYS = ("y", "y_train", "train_y", "labels", "train_labels", "target", "arr_1")
_TEST_ARRAYS = (("x_test", "y_test"), ("test_x", "test_y"), ("test_images", "test_labels"))
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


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
        beside = [each.name for each in path.parent.glob("*")]
        hint = f" {did_you_mean(path.name, beside)}" if beside else ""
        raise InputError(f"there is no file {path}.{hint}", key=key) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.", key=key) from None
    except DAMAGE as error:
        raise InputError(f"{path.name} is damaged or incomplete: {error}.", key=key) from None
    return table


def table_from_arrays(
    features: np.ndarray, targets: np.ndarray | None, limits: Limits = DEFAULT_LIMITS
) -> RawTable:
    """Columns x0, x1, ... or, from more than two dimensions, images; then y, or y0, y1, ..."""
    if features.ndim == 0 or not features.size:
        raise InputError("its array of features is empty.")
    table = RawTable({}, has_header=False)
    flat = features.reshape(len(features), -1)
    limits.check_table(*flat.shape)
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
        for name, column in zip(table.default_target, columns, strict=True):
            table.columns[name] = Cells.of(column, are_labels=True)
    return table


def _read(path: Path, options: ReadOptions) -> RawTable:
    if path in options.frames:
        return read_frame(options.frames[path], options)
    if path.is_dir():  # The systems' own errors differ, and Windows's speaks of permission.
        raise InputError("it is a folder. Name one table in it, or join its files into one.")
    limits = replace(options.limits, file_bytes=path.stat().st_size)
    options = replace(options, limits=limits)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PAR1"):
        return read_parquet(path, options)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            if all(name.endswith(".npy") for name in archive.namelist()):
                limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
                return _read_npz(path, options)
            refuse_unless_workbook(archive.namelist())
            check_sheets(archive, limits)
        return read_workbook(path, options)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return read_workbook(path, options)
    with open_unpacked(path) as unpacked:
        refuse_known(unpacked.read(512))
    if path.suffix.lower() in (".json", ".jsonl", ".pkl"):
        raise InputError(f"it is a {path.suffix} file. {SAVE_IT}")
    check_unpacked(path, limits)
    if is_idx(path):
        return table_from_arrays(read_idx(path, limits), None)
    return read_delimited(path, options)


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
        options.limits.check_table(min(shapes)[0], len(arrays))
        labels = options.label_positions(list(arrays), len(arrays))
        columns = [Cells.of(each, None, i in labels) for i, each in enumerate(arrays.values())]
        return assemble(list(arrays), columns, options)
    if features is None:
        raise InputError(f"it needs arrays called X and y, and has {quote_some(arrays)}.")
    pairs = ([folded[x], folded[y]] for x, y in _TEST_ARRAYS if x in folded and y in folded)
    test = [] if targets is None else next(pairs, [])
    read = {id(each) for each in (features, targets, *test)}
    if test and targets is not None:
        try:
            features = np.concatenate([features, test[0]])
            targets = np.concatenate([targets, test[1]])
        except (ValueError, TypeError):
            raise InputError("its training and test arrays do not match in shape.") from None
    table = table_from_arrays(features, targets, options.limits)
    table.standard_test_rows = len(test[0]) if test else 0
    if unread := [f"{name} {each.shape}" for name, each in arrays.items() if id(each) not in read]:
        table.skipped.append(f"Skipped the array(s) {quote_some(unread, 10)}.")
    return table


def _first(arrays: Mapping[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray | None:
    return next((arrays[name] for name in names if name in arrays), None)


def is_idx(path: Path) -> bool:
    """Whether the file, compressed or not, starts as an IDX file does."""
    with open_unpacked(path) as file:
        start = file.read(4)
    return (
        len(start) == 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 1 <= start[3] <= 4
    )


def read_idx(path: Path, limits: Limits = DEFAULT_LIMITS) -> np.ndarray:
    """MNIST's format: two zeros, a type, the number of dimensions, their sizes and the data."""
    if not is_idx(path):
        raise InputError("it is not an IDX file.")
    with open_unpacked(path) as file:
        _, _, code, dimensions = file.read(4)
        shape = [int.from_bytes(file.read(4)) for _ in range(dimensions)]
        limits.check_table(shape[0], math.prod(shape[1:]))
        dtype = np.dtype(_IDX_TYPES[code])
        size = math.prod(shape) * dtype.itemsize
        content = file.read(size + 1)
    if len(content) != size:
        raise InputError(f"its header promises an array of shape {shape}, and its size differs.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
