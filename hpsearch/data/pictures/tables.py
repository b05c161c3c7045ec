"""Tables whose rows are pictures, for a study and for a saved model.

`read_table` alone opens no picture, so a server can give it whatever it is sent.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch.data.columns.features import Features
from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.cells import quote_some
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import RawTable, ReadOptions, match_names
from hpsearch.data.pictures.folder import list_folder, with_files
from hpsearch.data.pictures.paths import Finder, names_pictures
from hpsearch.data.pictures.picture import SUFFIXES, WHITE, is_picture
from hpsearch.data.pictures.stack import stack, stack_for_training
from hpsearch.utils.errors import InputError

if TYPE_CHECKING:  # Predicting needs no study.
    from hpsearch.data.roles import Roles
    from hpsearch.spec.data import DataSpec
    from hpsearch.spec.resolved import ResolvedData

_LONGEST_PATH = 4096


def read_for_study(path: Path, options: ReadOptions, key: str | None) -> RawTable:
    """A folder of classes or any other table, whose pictures are not yet opened."""
    if not path.is_dir():
        return _read_paths(path, options, key)
    with _reading(path, key):
        return list_folder(path, is_labelled=True)


def open_for_study(
    table: RawTable, roles: Roles, data: DataSpec, resolved: ResolvedData | None
) -> None:
    """Give the table its `images`, if its rows are pictures. `resolved` is an earlier run's."""
    shape = resolved.picture_shape if resolved else None
    if data.path is not None and table.images is None and not table.picture_files:
        may_infer = resolved is None or shape is not None
        if column := _column_for_study(table, roles, data, Finder(data.path), may_infer):
            with _reading(data.path, "data.path"):
                _find_files(table, data.path, column)
    if data.path is None or not table.picture_files:
        if data.size is not None:
            message = "this is for a folder of pictures, or a table of their paths. Remove it."
            raise InputError(message, "data.size")
        return
    size = [data.size] * 2 if isinstance(data.size, int) else data.size
    with _reading(data.path, "data.path"):
        if shape and size in (None, shape[:2]):
            table.images = stack(table.picture_files, shape)
        else:
            table.images = stack_for_training(table.picture_files, size)
    table.picture_files = []
    height, width, *colours = table.images.shape[1:]
    table.notes.append(
        f"Pictures are read in {'colour' if colours == [3] else 'grey'}, {height} pixels high and "
        f"{width} wide." + " `data.size` sets another size." * (size is None)
    )
    if unused := [name for name in roles.features if name != table.picture_column]:
        table.notes.append(f"The model sees only the pictures, and not {quote_some(unused)}.")


def read_for_model(
    path: Path, options: ReadOptions, schema: Schema, key: str | None, is_labelled: bool
) -> RawTable:
    """Read as `read_table` does. For a model of images, open pictures as in training too."""
    if not schema.image_shape:
        if path.is_dir() or is_picture(path):
            what = "a folder" if path.is_dir() else "a picture"
            raise InputError(f"{path} is {what}, and the model takes the rows of one table.", key)
        return read_table(path, options, key)
    if path.is_dir():
        with _reading(path, key):
            table = list_folder(path, is_labelled)
    elif is_picture(path) and not is_labelled:
        table = with_files(RawTable({}), path.parent, [(path.name,)])
    else:
        expected = [*options.expected, *filter(None, [schema.picture_column])]
        table = _read_paths(path, replace(options, expected=expected), key)
        with _reading(path, key):
            if table.images is None and (column := _column_for_model(table, schema)):
                _find_files(table, path, column)
                table.default_target = _targets(table, schema)
    if table.picture_files:
        with _reading(path, key):
            table.images = images_for_model(table.picture_files, schema, table.warnings)
    return table


def paths_in(given: Any, schema: Schema) -> list[Path]:
    """The files, if Python's rows are one path, several, or a frame with training's column."""
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    if schema.picture_column in list(getattr(given, "columns", ())):
        given = given[schema.picture_column]
    if not isinstance(given, list | tuple) and len(getattr(given, "shape", ())) != 1:
        return []
    return list(map(Path, given)) if all(isinstance(e, str | os.PathLike) for e in given) else []


def images_for_model(files: Sequence[Path], schema: Schema, warnings: list[str]) -> np.ndarray:
    """The pictures in the shape, and on the scale, of the images that a model learnt."""
    shape = schema.image_shape or []
    if len(shape) < 2 or shape[2:] not in ([], [1], [3]):
        raise InputError(f"the model learnt arrays of shape {shape}, which no picture has.")
    images = stack(files, shape)
    if schema.picture_column or schema.pixel_scale == WHITE:
        return images
    warnings.append(
        "The model learnt from arrays, so black is taken to be 0 in them, and white their largest "
        f"value, {schema.pixel_scale:g}."
    )
    return images * np.float32(schema.pixel_scale / WHITE)


def _read_paths(path: Path, options: ReadOptions, key: str | None) -> RawTable:
    """Read a table, whose paths, if it has any, settle what the reader could only guess."""
    if options.header is None and _is_one_path(path):
        options = replace(options, header=False)
    table = read_table(path, options, key)
    if table.separator == " " and options.separator is None and _path_columns(table):
        with suppress(InputError):  # The blanks may be within the paths of a plain list.
            header = options.header if table.has_header else False
            whole = _read_paths(path, replace(options, separator="\t", header=header), key)
            if any(Finder(path).has_any(whole.columns[name]) for name in _path_columns(whole)):
                return whole
    if options.header is None and any(name.lower().endswith(SUFFIXES) for name in table.columns):
        rows = read_table(path, replace(options, header=False), key)
        if _path_columns(rows):
            return rows
    if _path_columns(table):
        table.skipped = [note for note in table.skipped if "for the header" not in note]
    return table


def _is_one_path(path: Path) -> bool:
    """Whether it is a list of one, which would be read as a header with no rows."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _LONGEST_PATH:
            [line] = path.read_text("utf-8").strip().splitlines()
            return line.lower().endswith(SUFFIXES)
    return False


def _path_columns(table: RawTable) -> list[str]:
    return [name for name, cells in table.columns.items() if names_pictures(cells)]


def _column_for_study(
    table: RawTable, roles: Roles, data: DataSpec, finder: Finder, may_infer: bool
) -> str | None:
    """The column of paths. Unasked, pictures never take the place of another useful column."""
    if data.images == "none":
        return None
    if data.images is not None:
        return table.find(data.images, "data.images")
    features = [name for name in roles.features if name not in roles.kinds]
    if not (columns := [name for name in features if names_pictures(table.columns[name])]):
        return None
    if data.size is not None:
        if len(columns) > 1:
            message = f"the columns {quote_some(columns)} all name pictures. Name one of them."
            raise InputError(message, "data.images")
        return columns[0]
    column = columns[0]
    is_alone = not any(_is_useful(table, name) for name in roles.features if name != column)
    are_there = finder.has_any(table.columns[column])
    if may_infer and is_alone and are_there:
        return column
    if are_there:
        table.warnings.append(
            f"Column {column!r} names pictures, which are not opened. To learn from them, and "
            "from no other column, name it in `data.images`."
        )
    elif is_alone:
        why = "were not found" if finder.may_look else "the service does not open"
        table.warnings.append(
            f"Column {column!r} names pictures that {why}, so the model sees only their names."
        )
    return None


def _is_useful(table: RawTable, name: str) -> bool:
    features = Features()
    with suppress(InputError):
        features.add(name, table.columns[name], None, None)
    return name not in features.left_out


def _column_for_model(table: RawTable, schema: Schema) -> str | None:
    """The column that training had, or else the only one of its kind. Others may be of pixels."""
    named = match_names(filter(None, [schema.picture_column]), table.columns).values()
    if found := [*named] or _path_columns(table):
        if len(found) > 1:
            raise InputError(f"the columns {quote_some(found)} all name pictures. Keep one.")
        return found[0]
    if schema.picture_column and len(table.columns) < len(schema.kinds):
        raise InputError(f"it has no column of pictures' paths, such as {schema.picture_column!r}.")
    return None


def _targets(table: RawTable, schema: Schema) -> list[str]:
    """The model's targets by name, or else the only columns beside the paths."""
    if len(named := match_names(schema.targets, table.columns)) == len(schema.targets):
        return list(named.values())
    others = [name for name in table.columns if name != table.picture_column]
    return others if len(others) == len(schema.targets) else []


def _find_files(table: RawTable, path: Path, column: str) -> None:
    table.picture_column = column
    table.picture_files = Finder(path).files(column, table.columns[column])


@contextmanager
def _reading(path: Path, key: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = path.name or path
        raise InputError(f"cannot read {name}: {error}", key and (error.key or key)) from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}.", key) from None
