"""The kinds of column, and which one some cells make."""

import numpy as np

from hpsearch.data.columns.base import ColumnKind
from hpsearch.data.columns.boolean import BooleanKind
from hpsearch.data.columns.categorical import CategoricalKind
from hpsearch.data.columns.date import DateKind
from hpsearch.data.columns.numeric import NumericKind
from hpsearch.data.columns.text import TextKind
from hpsearch.data.io.cells import Cells
from hpsearch.data.io.date_spellings import WEEK_SPAN
from hpsearch.data.io.numerals import split_duration
from hpsearch.data.io.table import READING_FORMAT

KINDS: dict[str, ColumnKind] = {
    kind.name: kind
    for kind in (BooleanKind(), DateKind(), NumericKind(), CategoricalKind(), TextKind())
}
"""In the order in which they are tried. A study file may name those in `spec.data.Kind`.

Only a feature can be text, so `Features` tries that kind, on what is categorical here.
"""

_SAMPLE_ROWS = 10_000


def infer_kind(cells: Cells, first_format: int = READING_FORMAT) -> str:
    """The name of the first kind that recognises these cells, which hold no missing markers."""
    if cells.are_stored_as_levels and not KINDS["boolean"].recognises(cells):
        return "categorical"
    if len(cells.texts) > _SAMPLE_ROWS:
        cells = cells.take(np.random.default_rng(0).integers(len(cells), size=_SAMPLE_ROWS))
    if first_format == 1 and 2 * sum(map(_is_new_spelling, cells.texts)) > len(cells.texts):
        return "numeric" if cells.number_count() >= 0.9 * cells.present().sum() else "categorical"
    return next(name for name, kind in KINDS.items() if kind.recognises(cells))


def _is_new_spelling(text: str) -> bool:
    """Format 1 knew neither durations nor weekly periods."""
    return bool(split_duration(text) or WEEK_SPAN.fullmatch(text))
