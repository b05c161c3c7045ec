"""The feature columns and their kinds, as learnt from the training file and stored in a model."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from warnings import warn

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import LEVELLED, ColumnKind, ColumnProfile, Encoding, kind_named
from hpsearch.data.columns.categorical import split_off_words, word_column
from hpsearch.data.columns.typed import TypedColumns
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, fold, quote_some, tidy
from hpsearch.data.io.frames import from_arrow, is_arrow_table, refuse_if_lazy
from hpsearch.data.io.numerals import parse_number, split_unit, with_exponent
from hpsearch.data.io.plain_cells import plain_cells
from hpsearch.data.io.table import RawTable, match_names, name_key
from hpsearch.utils.errors import InputError

FEW_ROWS = 64
"""The most rows that are typed sooner a cell at a time than a column at a time."""


@dataclass(frozen=True)
class Schema:
    """How raw rows become typed rows. Its fields are a stored format: plain values and arrays."""

    kinds: dict[str, str]
    """Feature column -> the name of its kind, in the model's order."""
    file_columns: list[str] = field(default_factory=list)
    """Every column of the training file, to name those of a file without a header."""
    targets: list[str] = field(default_factory=list)
    has_header: bool = True
    precise: list[str] = field(default_factory=list)
    """Numeric columns that need float64."""
    missing: list[str] = field(default_factory=list)
    """The study's own missing markers, in lower case."""
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    """The training file's mark, separator and encoding, to settle what a later one does not."""
    date_orders: dict[str, str | None] = field(default_factory=dict)
    first_years: dict[str, int] = field(default_factory=dict)
    """Date column -> the start of the century that years of two digits lie in."""
    earliest_years: dict[str, int] = field(default_factory=dict, compare=False)
    """Date column -> its earliest year, which tells seconds since 1970 from milliseconds."""
    decimals: dict[str, str] = field(default_factory=dict, compare=False)
    """The decimal mark of each column that had another than `decimal`."""
    sizes: dict[str, list[float]] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    """Training's sizes and levels, to warn of later values that are unlike them."""
    spellings: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Categorical column -> its common levels as training spelt them, one a line.

    A model holds any other level, here and elsewhere, only as `columns/hashing.py` hashes it.
    """
    rare_spellings: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    """Rows of a spelling's hash and the key of the rare level that it spells, for export."""
    literals: dict[str, list[str]] = field(default_factory=dict)
    """Categorical column -> the levels, such as 1.10 beside 1.1, that count as they are written."""
    units: dict[str, str] = field(default_factory=dict)
    """Numeric column -> its unit, which is empty for plain numbers."""
    fractions: list[str] = field(default_factory=list)
    """Columns of plain numbers within ±1. In them a later 7% is 0.07, as in a spreadsheet."""
    words: dict[str, list[str]] = field(default_factory=dict)
    """Numeric or date column -> its frequent words, which become a second typed column."""
    many_levels: list[str] = field(default_factory=list)
    """Categorical columns that are also encoded by frequency and target."""
    named_levels: list[str] = field(default_factory=list)
    """The columns of `many_levels` whose levels are also read as text."""
    is_hurried: bool = False
    """Whether a time limit allows text to be learnt from only a small sample of the rows."""
    whole_cycles_only: bool = False
    """Whether a calendar cycle is an input only if the training dates cover it."""
    image_shape: list[int] | None = None
    pixel_scale: float = 1.0
    """The divisor of raw pixels."""
    picture_column: str | None = None
    """The column of paths, if the images were picture files. Their raw white is 255."""

    def kind_of(self, column: str) -> ColumnKind:
        """A feature column's kind."""
        return kind_named(self.kinds[column])

    def encoded_as(self, *encodings: Encoding) -> list[str]:
        """The feature columns that have one of these encodings, in the model's order."""
        return [n for n, kind in self.kinds.items() if kind_named(kind).encoded_as in encodings]

    @property
    def numeric(self) -> list[str]:
        """The numeric feature columns."""
        return self.encoded_as("numeric")

    @property
    def categorical(self) -> list[str]:
        """The columns of categories, booleans and dates."""
        return self.encoded_as("categorical", "boolean", "date")

    @property
    def text(self) -> list[str]:
        """The text columns."""
        return self.encoded_as("text")

    @property
    def word_columns(self) -> list[str]:
        """The columns of levels that a typed table has after those of `kinds`."""
        return list(map(word_column, self.words))

    def with_columns(self, kinds: dict[str, str], profiles: dict[str, ColumnProfile]) -> Self:
        """The schema with these feature columns, and what training found out about each."""
        found = profiles.items()
        return replace(
            self,
            kinds=kinds,
            precise=[name for name, each in found if each.is_precise],
            date_orders={name: each.date_order for name, each in found if each.first_year},
            first_years={name: each.first_year for name, each in found if each.first_year},
            earliest_years={name: each.earliest_year for name, each in found if each.earliest_year},
            decimals={n: e.decimal for n, e in found if e.decimal and e.decimal != self.decimal},
            sizes={name: each.sizes for name, each in found if each.sizes is not None},
            levels={name: each.levels for name, each in found if each.levels is not None},
            spellings={name: each.spellings for name, each in found if each.spellings},
            rare_spellings={n: e.rare_spellings for n, e in found if e.rare_spellings is not None},
            literals={name: list(each.literals) for name, each in found if each.literals},
            units={name: each.unit for name, each in found if each.unit is not None},
            words={name: each.words for name, each in found if each.words},
            fractions=[name for name, each in found if each.is_fraction],
            many_levels=[name for name, each in found if each.has_many_levels],
            named_levels=[name for name, each in found if each.has_named_levels],
        )

    def with_levels_of(self, typed: pd.DataFrame) -> Self:
        """The schema with the levels of these rows too, for a model that is to learn them."""
        profiles = self.profiles()
        levels, spellings, rare = dict(self.levels), dict(self.spellings), dict(self.rare_spellings)
        for name in self.encoded_as("categorical"):
            cells, values = Cells.of(typed[name]), typed[name].array
            found = self.kind_of(name).describe(name, cells, values, profiles[name])
            if name in levels and found.levels is not None:
                levels[name] = found.levels
            known = spellings.get(name, "").splitlines()
            named, spelt = set(map(fold, known)), (found.spellings or "").splitlines()
            if new := [each for each in spelt if fold(each) not in named]:
                spellings[name] = "\n".join([*known, *new])
            if found.rare_spellings is not None:
                both = np.concatenate([rare.get(name, found.rare_spellings), found.rare_spellings])
                rare[name] = np.unique(both, axis=0)
        return replace(self, levels=levels, spellings=spellings, rare_spellings=rare)

    def without(self, columns: Sequence[str]) -> Self:
        """The schema of the other feature columns."""
        kinds = {name: kind for name, kind in self.kinds.items() if name not in columns}
        return replace(
            self,
            kinds=kinds,
            words={name: each for name, each in self.words.items() if name in kinds},
            many_levels=[name for name in self.many_levels if name in kinds],
            named_levels=[name for name in self.named_levels if name in kinds],
        )

    def profiles(self) -> dict[str, ColumnProfile]:
        """What training found out about each feature column."""
        precise, fractions = set(self.precise), set(self.fractions)
        return {
            name: ColumnProfile(
                date_order=self.date_orders.get(name),
                first_year=self.first_years.get(name),
                earliest_year=self.earliest_years.get(name),
                unit=self.units.get(name),
                is_fraction=name in fractions,
                is_precise=name in precise,
                sizes=self.sizes.get(name),
                levels=self.levels.get(name),
                literals=self.literals.get(name, ()),
                words=self.words.get(name),
                has_many_levels=name in self.many_levels,
                has_named_levels=name in self.named_levels,
            )
            for name in self.kinds
        }

    def apply(self, raw: Any) -> pd.DataFrame:
        """Type a DataFrame or an array as in training: one row out for each row in."""
        return self.columns_of(raw).frame

    def columns_of(self, raw: Any) -> TypedColumns:
        """Type rows as `apply` does, but make no DataFrame until one is asked for."""
        if not isinstance(raw, pd.DataFrame) and is_arrow_table(raw):
            raw = from_arrow(raw)
        if not isinstance(raw, pd.DataFrame):
            refuse_if_lazy(raw)
            array = raw if isinstance(raw, np.ndarray) else np.array(raw, dtype=object)
            if self.image_shape and array.ndim > 1 and array[:1].size == len(self.kinds):
                return TypedColumns.of(self.scale_images(array))
            if array.ndim != 2:
                raise InputError(f"expected rows and columns, not an array of shape {array.shape}.")
            raw = pd.DataFrame(array, copy=False)
        labels = raw.columns.tolist()
        positions = self.positions_in(labels)
        if self.image_shape and all(dtype.kind in "iuf" for dtype in raw.dtypes):
            pixels = raw.iloc[:, list(positions.values())].to_numpy(np.float32)
            return TypedColumns.of(self.scale_images(pixels))
        by_position = raw.to_numpy(object).T.tolist() if len(raw) <= FEW_ROWS else None
        columns, warnings = self._typed(
            lambda name: self._cells(name, raw.iloc[:, positions[name]]),
            {name: by_position[i] for name, i in positions.items()} if by_position else {},
        )
        for name in set(self.word_columns).intersection(labels):  # The rows were typed already.
            columns[name] = raw[name].array
        return _warned(TypedColumns(columns, len(raw), self.kinds), warnings)

    def columns_of_lists(self, lists: Mapping[str, list[Any]], rows: int) -> TypedColumns:
        """Type a list of values for each of `kinds`."""
        if self.image_shape:
            return self.columns_of(pd.DataFrame(lists, dtype=object))
        return _warned(*self.type_lists(lists, rows))

    def type_lists(
        self, lists: Mapping[str, list[Any]], rows: int, is_strict: bool = False
    ) -> tuple[TypedColumns, list[str]]:
        """The typed rows and warnings. With `is_strict`, a cell that does not fit is an error."""
        columns, warnings = self._typed(
            # As objects, since one None would turn a column of long codes into rounded floats.
            lambda name: self._cells(name, pd.Series(lists[name], dtype=object)),
            lists if rows <= FEW_ROWS else {},
            is_strict,
        )
        return TypedColumns(columns, rows, self.kinds), warnings

    def apply_to_table(
        self, table: RawTable, is_strict: bool = False
    ) -> tuple[pd.DataFrame, list[str]]:
        """Type a table from our reader, with warnings about cells that do not fit, or an error."""
        if table.images is not None:
            return self.apply(table.images), []
        columns = list(table.columns.values())
        while not table.has_header and columns and self._names_for(len(columns)) is None:
            if columns[-1].present().any():
                break
            columns.pop()  # a separator at the end of each line
        positions = self.locate(self.kinds, list(table.columns)[: len(columns)], table.has_header)
        typed, warnings = self._typed(
            lambda name: columns[positions[name]], {}, is_strict, is_file=not is_strict
        )
        return pd.DataFrame(typed, copy=False), warnings

    def positions_in(self, labels: Sequence[Any]) -> dict[str, int]:
        """Where each feature stands among columns in memory. Labels 0, 1, ... need be no names."""
        names = [tidy(str(label)) for label in labels]
        named = not all(isinstance(label, int) for label in labels) or (
            self.has_header and set(self.kinds) <= set(names)
        )
        if named:
            refuse_repeats(self.kinds, names)
        return self.locate(self.kinds, names, named)

    def locate(self, wanted: Iterable[str], names: list[str], named: bool) -> dict[str, int]:
        """The position of each wanted column: by name, or by the count of unnamed columns."""
        wanted = list(wanted)
        found = match_names(wanted, names) if named else {}
        if not named or not (found or self.has_header):
            known = self._names_for(len(names))
            if known is None:
                raise InputError(
                    f"the rows have {len(names)} columns without the model's names, and it needs "
                    f"{len(self.kinds)}: {quote_some(self.kinds, 10)}."
                )
            names, found = known, match_names(wanted, known)
        if absent := [name for name in wanted if name not in found]:
            raise InputError(f"the rows lack the column(s) {quote_some(absent, 10)}.")
        position = {name: i for i, name in reversed(list(enumerate(names)))}
        return {name: position[found[name]] for name in wanted}

    def scale_images(self, images: np.ndarray) -> pd.DataFrame:
        """Raw images as one float32 block."""
        pixels = images.reshape(len(images), len(self.kinds)).astype(np.float32, order="C")
        pixels /= self.pixel_scale
        return pd.DataFrame(pixels, columns=list(self.kinds), copy=False)

    def _names_for(self, width: int) -> list[str] | None:
        without_targets = [name for name in self.file_columns if name not in self.targets]
        layouts = (list(self.kinds), self.file_columns, without_targets)
        return next((names for names in layouts if len(names) == width), None)

    def _cells(self, name: str, values: pd.Series) -> Cells:
        """A column in memory. Training settles 1,234, and its other cells can only cast doubt."""
        if values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed"):
            # True equals 1, so pandas would read both as whichever comes first.
            spelt = [str(each) if isinstance(each, bool | np.bool_) else each for each in values]
            values = pd.Series(spelt, dtype=object)
        trained = self.decimals.get(name, self.decimal)
        cells = Cells.of_whole(values, trained)
        if cells.decimal in (trained, trained or "."):
            return cells
        for text in (each for each in values.tolist() if isinstance(each, str)):
            number = split_unit(with_exponent(tidy(text)))[0]
            if abs(parse_number(number, ".") - parse_number(number, ",")) > 0:
                raise InputError(
                    f"column {name!r} has {quote_some([text])}, which could have decimals or "
                    "thousands, and other cells have another decimal mark than training had. "
                    "Give them as numbers."
                )
        return cells

    def _typed(
        self,
        cells_of: Callable[[str], Cells],
        lists: Mapping[str, Sequence[Any]],
        is_strict: bool = False,
        is_file: bool = False,
    ) -> tuple[dict[str, Any], list[str]]:
        """Each typed column, and warnings. A column in `lists` is spared `Cells` if it is plain."""
        columns: dict[str, Any] = {}
        word_levels: dict[str, Any] = {}
        markers, warnings = WEAK_MARKERS.union(self.missing), []

        def texts_of(name: str) -> Sequence[str]:
            return [tidy(str(c)) for c in lists[name]] if name in lists else cells_of(name).texts

        for name, profile in self.profiles().items():
            kind = self.kind_of(name)
            kind.refuse_doubtful(name, partial(texts_of, name), profile, is_file)
            if name in lists and not self.image_shape:
                plain = plain_cells(lists[name], markers)
                if plain and (values := kind.parse_plain(plain, profile)) is not None:
                    columns[name] = values
                    if profile.words:  # They are cells that do not parse, and all of these did.
                        word_levels[word_column(name)] = [None] * len(plain)
                    continue
            cells = cells_of(name).without(markers)
            if cells.unknown_type and kind.encoded_as in LEVELLED:  # Elsewhere, it is a stray.
                warnings.append(
                    f"Column {name!r} has values of type {cells.unknown_type}, which are read as "
                    "the text that stands for them."
                )
            if profile.words:
                cells, word_levels[word_column(name)] = split_off_words(cells, profile.words)
            values, strays = kind.parse(name, cells, profile)
            if strays and is_strict:
                what = kind.in_a_sentence + (f", in {profile.unit}" if profile.unit else "")
                raise InputError(f"column {name!r} is {what}, but has {quote_some(strays)}.")
            if strays:
                warnings.append(kind.strays_warning(name, strays))
            if warning := kind.drift_warning(name, values, profile):
                warnings.append(warning)
            if self.image_shape:
                values = values / self.pixel_scale
            columns[name] = kind.compact(values, profile)
        return columns | word_levels, warnings


def _warned(typed: TypedColumns, warnings: list[str]) -> TypedColumns:
    for warning in warnings:
        warn(warning, stacklevel=3)
    return typed


def refuse_repeats(wanted: Iterable[str], names: Sequence[str]) -> None:
    """Raise if two of these tidy names could each be a wanted column."""
    exact, wanted = Counter(names), dict.fromkeys(wanted)
    loose = Counter(name_key(name) for name in names if name not in wanted)
    if twice := [name for name in wanted if (exact[name] or loose[name_key(name)]) > 1]:
        raise InputError(f"the column(s) {quote_some(twice)} are given twice.")
