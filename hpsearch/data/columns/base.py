"""What a kind of column does, which one some cells make, and what training remembers of it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import Cells, quote_some
from hpsearch.data.io.numerals import spell
from hpsearch.data.io.plain_cells import PlainCell
from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.utils.errors import InputError

ENOUGH_ROWS = 20
"""The rows below which all values may differ by chance."""
FEW_LEVELS = 20
"""The most distinct values that are learnt as well by name as by size."""
MOST_LEVELS = 200
"""The most levels of a column that get an input of their own."""

Encoding = Literal["numeric", "boolean", "date", "categorical", "text"]
LEVELLED = ("categorical", "text")
"""The encodings whose values are a `Categorical`. Those of the others are floats or dates."""
Parsed = tuple[Any, Counter[str]]
"""A column's values, and the cells that did not fit and became missing."""
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class ColumnProfile:
    """What is known of a column. `Schema` stores these fields, and says what they mean."""

    date_order: str | None = None
    first_year: int | None = None
    earliest_year: int | None = None
    decimal: str | None = None
    unit: str | None = None
    is_fraction: bool = False
    is_precise: bool = False
    sizes: list[float] | None = None
    levels: list[str] | None = None
    spellings: str | None = None
    rare_spellings: np.ndarray | None = None
    literals: Sequence[str] | None = None
    """The levels that count as written, or None until training has looked for them."""
    words: list[str] | None = None
    has_many_levels: bool = False
    has_named_levels: bool = False


class ColumnKind(ABC):
    """How one kind is recognised, parsed, encoded and exported. `spec.column_kinds` lists them.

    A new kind needs `encoded_as`, `recognises` and `parse`. Its cells hold no missing markers.
    """

    encoded_as: Encoding
    """The built-in kind whose type of values `parse` gives, and whose encoding they get."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __init_subclass__(cls) -> None:
        if "parse" in vars(cls) and "parse_plain" not in vars(cls):
            # An inherited shortcut would read a few rows by the parent's rules.
            cls.parse_plain = ColumnKind.parse_plain  # type: ignore[method-assign]

    @property
    def has_graph(self) -> bool:
        """Whether ONNX may take the column as it takes one of `encoded_as`, or must refuse it.

        Set it to True if `parse` reads that kind's plain values as that kind does.
        """
        return self.name == self.encoded_as

    @abstractmethod
    def recognises(self, cells: Cells) -> bool:
        """Whether the cells make a column of this kind, given that no earlier kind took them."""

    @abstractmethod
    def parse(self, column: str, cells: Cells, known: ColumnProfile) -> Parsed:
        """The values. `known` is what the study says or, for later rows, what training found."""

    def parse_plain(self, cells: list[PlainCell], known: ColumnProfile) -> Any:
        """A shortcut for a few later rows: what `parse` and `compact` give, with levels as a list.

        None leaves the cells to those. That is the answer whenever they might warn or fail.
        """
        return None

    def describe(
        self, column: str, cells: Cells, values: Any, known: ColumnProfile
    ) -> ColumnProfile:
        """What later rows need to know of this training column."""
        return ColumnProfile()

    def compact(self, values: Any, profile: ColumnProfile) -> Any:
        """The values as a typed table holds them."""
        return values

    def why_useless(self, column: str, present: Any) -> str | None:
        """The reason why a model cannot learn from these values, at least `ENOUGH_ROWS` of them."""
        return None

    def kind_warning(self, column: str, cells: Cells, values: Any) -> str | None:
        """A warning if the column was recognised as this kind, and could well be another."""
        return None

    def refuse_doubtful(
        self, column: str, texts: Callable[[], Sequence[str]], known: ColumnProfile, is_file: bool
    ) -> None:
        """Raise if some cell's meaning would depend on the other rows.

        A file has one author, so its rows may settle for one another what training left open.
        """
        return

    def drift_warning(self, column: str, values: Any, profile: ColumnProfile) -> str | None:
        """A warning if later values are unlike training's."""
        return None

    def strays_warning(self, column: str, strays: Counter[str]) -> str:
        """The warning for cells that are treated as missing."""
        examples = quote_some(text for text, _ in strays.most_common())
        return (
            f"Column {column!r} is {self.in_a_sentence}, so {strays.total():,} "
            f"cell(s) are treated as missing: {examples}."
        )

    @property
    def in_a_sentence(self) -> str:
        """What follows "the column is"."""
        return self.name


def is_mostly(cells: Cells, fits: np.ndarray, numbers: np.ndarray, enough: float) -> bool:
    """Whether these texts and numbers make the column, and the other cells are a few strays."""
    share = (len(numbers) + cells.text_counts()[fits].sum()) / cells.present().sum()
    strays = int((~fits).sum()) + cells.number_count() - len(numbers)
    varied = len(pd.unique(numbers)) + fits.sum() > FEW_LEVELS
    return bool(share >= enough or (share > 0.5 and strays <= 2) or (varied and strays <= 10))


def stray_texts(cells: Cells, unfit: np.ndarray) -> Counter[str]:
    """How often each of the unfit texts occurs."""
    counts = cells.text_counts()
    return Counter({cells.texts[i]: int(counts[i]) for i in np.flatnonzero(unfit)})


def stray_numbers(cells: Cells, unfit: np.ndarray) -> Counter[str]:
    """How often each number occurs in the unfit rows."""
    return Counter(map(spell, cells.numbers[unfit & ~np.isnan(cells.numbers)]))


@cache
def kind_named(name: str) -> ColumnKind:
    """The kind that a study or a stored model names."""
    if name not in COLUMN_KINDS:
        raise InputError(f"this hpsearch has no column kind {name!r}. Upgrade it.")
    return resolve_name(COLUMN_KINDS[name])(name)


def infer_kind(cells: Cells) -> str:
    """The name of the first kind that recognises these cells, which hold no missing markers."""
    if cells.are_stored_as_levels and not kind_named("boolean").recognises(cells):
        return "categorical"
    if len(cells.texts) > _SAMPLE_ROWS:
        cells = cells.take(np.random.default_rng(0).integers(len(cells), size=_SAMPLE_ROWS))
    return next(name for name in COLUMN_KINDS if kind_named(name).recognises(cells))
