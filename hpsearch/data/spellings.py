"""A table with the names, the order of columns and the labels that a model has."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.table import RawTable
from hpsearch.data.target import Target

if TYPE_CHECKING:
    from hpsearch.spec.resolved import Spellings


def respell(table: RawTable, spellings: "Spellings | None") -> None:
    """Change the table in place. The columns that the model does not know come last."""
    if spellings is None:
        return
    others = dict(table.columns)
    known = {name: others.pop(own) for own, name in spellings.columns.items() if own in others}
    table.columns = known | {name: cells for name, cells in others.items() if name not in known}
    for name in spellings.classes.keys() & known.keys():
        table.columns[name] = _relabelled(name, known[name], spellings.classes[name])


def _relabelled(name: str, cells: Cells, labels: list[str]) -> Cells:
    """The cells with the model's spelling of each class that it knows: 007 for 7, True for 1."""
    classes = np.array([False, True]) if labels == ["False", "True"] else np.array(labels, object)
    codes = Target([name], "classification", [classes]).encode_cells([cells])
    own = pd.Series(cells.labels(), dtype=object)
    if cells.written is not None:
        own = pd.Series(cells.written, dtype=object).where(cells.present()).combine_first(own)
    return Cells.of(own.mask(codes >= 0, np.array(labels, object)[codes]), cells.decimal, True)
