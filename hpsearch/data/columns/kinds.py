"""The kinds of column, and which one some cells make."""

import numpy as np

from hpsearch.data.columns.base import ColumnKind
from hpsearch.data.columns.boolean import BooleanKind
from hpsearch.data.columns.categorical import CategoricalKind
from hpsearch.data.columns.date import DateKind
from hpsearch.data.columns.numeric import NumericKind
from hpsearch.data.columns.text import TextKind
from hpsearch.data.io.cells import Cells

KINDS: dict[str, ColumnKind] = {
    kind.name: kind
    for kind in (BooleanKind(), DateKind(), NumericKind(), CategoricalKind(), TextKind())
}
"""In the order in which they are tried. A study file may name those in `spec.data.Kind`.

Only a feature can be text, so `Features` tries that kind, on what is categorical here.
"""

_SAMPLE_ROWS = 10_000


def infer_kind(cells: Cells) -> str:
    """The name of the first kind that recognises these cells, which hold no missing markers."""
    if cells.are_stored_as_levels and not KINDS["boolean"].recognises(cells):
        return "categorical"
    if len(cells.texts) > _SAMPLE_ROWS:
        cells = cells.take(np.random.default_rng(0).integers(len(cells), size=_SAMPLE_ROWS))
    return next(name for name, kind in KINDS.items() if kind.recognises(cells))
