"""New labelled rows for a saved model, in whatever form their file was saved."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.features import Features
from hpsearch.data.columns.schema import Schema
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.dates import date_style
from hpsearch.data.io.table import RawTable, ReadOptions, match_names, name_key
from hpsearch.data.new_rows import check_shape, options_for
from hpsearch.data.pictures.tables import read_for_model
from hpsearch.data.roles import read_times, read_weights
from hpsearch.data.rows import Rows
from hpsearch.data.spellings import respell
from hpsearch.data.target import Target, has_label
from hpsearch.spec.data import Column, DataSpec, ValidationSpec
from hpsearch.spec.from_python import FRAMES, NOTHING, FromPython
from hpsearch.spec.resolved import Spellings
from hpsearch.utils.errors import InputError


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    table: RawTable
    """The cells, under the model's names."""
    options: ReadOptions
    spellings: Spellings
    schema: Schema
    target: Target
    from_python: FromPython = NOTHING

    @classmethod
    def read(
        cls, given: Any, schema: Schema, target: Target, data: DataSpec, sheet: str | None
    ) -> Self:
        """Read a file or a frame with the model's features and targets. `data` is its study's."""
        if isinstance(given, str | os.PathLike):
            path, from_python = Path(given).expanduser(), NOTHING
        else:
            path, from_python = FRAMES["path"], FromPython(given)
        # Without a header, the file has its targets where the training file does.
        labels: list[int | str] = [*target.names, *map(schema.file_columns.index, target.names)]
        options = options_for(schema, sheet=sheet, keeps_rows=False, frames=from_python.frames)
        options = replace(
            options,
            expected=[*options.expected, *target.names],
            labels=[*options.labels, *labels, *data.kinds],
        )
        errors = []
        for each in _readings(options, data):
            try:
                table = read_for_model(path, each, schema, key=None, is_labelled=True)
                spellings = _spellings(path, table, schema, target)
            except InputError as error:
                errors.append(error)
                continue
            respell(table, spellings)
            return cls(path, table, each, spellings, schema, target, from_python)
        raise errors[-2 if len(errors) > 1 else 0]

    @property
    def warnings(self) -> list[str]:
        return self.table.warnings

    def name_of(self, column: Column | None) -> str | None:
        """The name of a column that the study gave by its name, or by its position in training."""
        trained = RawTable(dict.fromkeys(self.schema.file_columns, Cells(np.empty(0))))
        return None if column is None else trained.find(column, "data")

    def cells(self, name: str) -> Cells:
        return self.table.columns[name].without(self.schema.missing)

    def unseen_labels(self) -> tuple[np.ndarray, list[str]]:
        """For each target, which rows have a class that training never saw; and those classes."""
        y, rows, labels = self.y().reshape(len(self.table), -1).T, [], []
        for name, classes, codes in zip(self.target.names, self.target.classes, y, strict=True):
            rows.append(self.cells(name).present() & ~(codes >= 0) & (classes is not None))
            labels += list(self.cells(name).take(rows[-1]).labels().categories)
        return np.column_stack(rows), labels

    def y(self) -> np.ndarray:
        return self.target.encode_cells(list(map(self.cells, self.target.names)))

    def rows(self, data: DataSpec, validation: ValidationSpec) -> Rows:
        """Every row, typed as in training. What is to be said of them is added to `warnings`."""
        # A whole file may prove another order of day and month than the training file had.
        orders = {
            name: date_style(name, self.cells(name).texts, order, self.schema.first_years[name])[0]
            for name, order in self.schema.date_orders.items()
            if order
        }
        schema = replace(self.schema, date_orders=self.schema.date_orders | orders)
        X, warnings = schema.apply_to_table(replace(self.table, has_header=True))
        y, weights, groups = self.y(), None, None
        if (name := self.name_of(data.weight)) in self.table.columns and has_label(y).any():
            weights, zeros = read_weights(name, self.cells(name), has_label(y))
            warnings += zeros
        elif name and name not in self.table.columns:
            warnings.append(f"There is no column {name!r}, so every row has the same weight.")
        if (name := self.name_of(validation.group)) in self.table.columns:
            groups = to_levels(self.cells(name)).codes.astype(np.int64)
        self.warnings.extend(warnings)
        self.warn_of_groups([name] if name else [])
        return Rows(X, y, groups, self._times(self.name_of(validation.time), data), weights)

    def warn_of_groups(self, columns: list[str]) -> None:
        """Warn if one of the columns that make a group is missing."""
        self.warnings.extend(
            f"There is no column {name!r}, so each row counts as a group of its own, and the "
            "interval may be too narrow."
            for name in columns
            if name not in self.table.columns
        )

    def _times(self, name: str | None, data: DataSpec) -> np.ndarray | None:
        if name is None:
            return None
        schema = self.schema
        kind, order = schema.kinds.get(name), schema.date_orders.get(name) or data.date_order
        with suppress(InputError):
            if name in self.table.columns:
                return read_times(name, self.cells(name), kind, order, schema.first_years.get(name))
        self.warnings.append(
            f"Not every row has its time in a column {name!r}, so the rows count as independent, "
            "and the interval may be too narrow."
        )
        return None

    def reading(self, data: DataSpec) -> dict[str, Any]:
        """The keys by which a study reads the file as it was read here. `data` is the model's."""
        table, marks = self.table, {cells.decimal for cells in self.table.columns.values()}
        return {
            "separator": data.separator if data.separator == table.separator else None,
            "decimal": marks.pop() if len(marks) == 1 else None,
            "thousands": None,
            "encoding": data.encoding and table.detected.get("encoding"),
            "header": table.has_header,
            "skip": self.options.skip,
            "sheet": table.detected.get("sheet"),
            "images": table.picture_column,
            "size": table.picture_column and (self.schema.image_shape or [])[:2],
        }

    def other_kinds(self, given: dict[str, str], order: str | None) -> dict[str, str]:
        """The model's kind for each feature that these rows alone would give another, or none.

        The rest are best left to inference, which also finds frequent words and named levels.
        """
        kinds, named = {}, match_names(self.schema.kinds, given)
        for name, kind in self.schema.kinds.items() if self.table.images is None else ():
            inferred = Features()
            with suppress(InputError):
                inferred.add(name, self.cells(name), None, order)
            if name in named or inferred.kinds.get(name) != kind:
                kinds[name] = kind
        return kinds


def _readings(options: ReadOptions, data: DataSpec) -> list[ReadOptions]:
    """The study's sheet if there is one, then what is detected, and last all that the study says.

    What the study says is of its training file, and a later file may have been saved otherwise.
    """
    sheet = options.sheet or data.sheet
    said = {key: getattr(data, key) for key in ("separator", "encoding", "header", "skip")}
    as_trained = replace(options, sheet=sheet, **said)
    first = [replace(options, sheet=sheet)] if sheet != options.sheet else []
    return [*first, options, *([as_trained] if first or as_trained != options else [])]


def _spellings(path: Path, table: RawTable, schema: Schema, target: Target) -> Spellings:
    names = list(table.columns)
    while not table.has_header and len(names) > len(schema.file_columns):
        if table.columns[names[-1]].present().any():
            break
        del table.columns[names.pop()]  # a separator at the end of each line
    try:
        check_shape(table, schema, is_strict=False)
        if table.images is not None:
            if len(table.default_target) != len(target.names):
                raise InputError("its images have no labels.")
            columns = dict(zip(table.default_target, target.names, strict=True))
        else:
            found = schema.locate([*target.names, *schema.kinds], names, table.has_header)
            columns = {own: name for name, own in match_names(schema.file_columns, names).items()}
            if any(name_key(names[i]) != name_key(name) for name, i in found.items()):
                columns = dict(zip(names, schema.file_columns, strict=True))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    classes = {
        name: list(map(str, labels))
        for name, labels in zip(target.names, target.classes, strict=True)
        if labels is not None and labels.dtype.kind not in "iuf"
    }
    return Spellings(columns=columns, classes=classes)
