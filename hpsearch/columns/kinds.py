"""The kinds of column, and which one some cells make."""

import numpy as np

from hpsearch.columns.base import ColumnKind
from hpsearch.columns.boolean import BooleanKind
from hpsearch.columns.categorical import CategoricalKind
from hpsearch.columns.date import DateKind
from hpsearch.columns.numeric import NumericKind
from hpsearch.tables.cells import Cells

KINDS: dict[str, ColumnKind] = {
    kind.name: kind for kind in (BooleanKind(), DateKind(), NumericKind(), CategoricalKind())
}
"""In the order in which they are tried. A study file may name those in `spec.data.Kind`."""

_SAMPLE_ROWS = 10_000


def infer_kind(cells: Cells) -> str:
    """The name of the first kind that recognises these cells, which hold no missing markers."""
    if len(cells.texts) > _SAMPLE_ROWS:
        cells = cells.take(np.random.default_rng(0).integers(len(cells), size=_SAMPLE_ROWS))
    return next(name for name, kind in KINDS.items() if kind.recognises(cells))
