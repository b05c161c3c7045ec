"""The kinds of column that `spec.column_kinds` lists, and which one some cells make."""

from functools import cache
from pkgutil import resolve_name

import numpy as np

from hpsearch.data.columns.base import ColumnKind
from hpsearch.data.io.cells import Cells
from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.utils.errors import InputError

_SAMPLE_ROWS = 10_000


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
