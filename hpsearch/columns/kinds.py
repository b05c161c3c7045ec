"""What kind of column some cells make, and whether a model can learn from it."""

import re

import numpy as np
import pandas as pd

from hpsearch.columns.convert import are_booleans
from hpsearch.columns.units import has_clock_times, written_numbers
from hpsearch.tables.cells import Cells
from hpsearch.tables.dates import are_dates
from hpsearch.tables.numerals import split_clock

FEW_LEVELS = 20
"""So few are learnt as well by name as by size."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|no|nr)\.?$|^id[\W_])|[a-z]I[dD]$")
_MEASURE_NAME = re.compile(r"(?i)(^|[\W_])(year|age|day|week|month|time)s?($|[\W_])")
_SAMPLE_ROWS = 10_000
_ENOUGH_ROWS = 20
"""With fewer rows, all values may differ by chance."""


def infer_kind(cells: Cells) -> str:
    """numeric, boolean, date or categorical, for cells that hold no missing markers."""
    if len(cells.texts) > _SAMPLE_ROWS:
        cells = cells.take(np.random.default_rng(0).integers(len(cells), size=_SAMPLE_ROWS))
    if not cells.texts:
        return "numeric"
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    if are_booleans(cells):
        return "boolean"
    if _is_mostly(cells, are_dates(cells.texts), numbers[:0], 0.8):
        return "date"
    if has_clock_times(cells) and not _measure_the_day(cells):
        return "categorical"
    written = np.array([number is not None for number in written_numbers(cells)])
    return "numeric" if _is_mostly(cells, written, numbers, 0.9) else "categorical"


def _measure_the_day(cells: Cells) -> bool:
    """A few times name shifts or slots. Beside 58 or 35:05, they are durations in some unit."""
    others = (text for text in cells.texts if not split_clock(text))
    are_durations = cells.number_count() or any(text[0].isdigit() for text in others)
    return len(cells.texts) > FEW_LEVELS and not are_durations


def _is_mostly(cells: Cells, fits: np.ndarray, numbers: np.ndarray, enough: float) -> bool:
    """Whether these texts and numbers make the column, and the other cells are a few strays."""
    share = (len(numbers) + cells.text_counts()[fits].sum()) / cells.present().sum()
    strays = int((~fits).sum()) + cells.number_count() - len(numbers)
    varied = len(pd.unique(numbers)) + fits.sum() > _ENOUGH_ROWS
    return bool(share >= enough or (share > 0.5 and strays <= 2) or (varied and strays <= 10))


def why_useless(name: str, kind: str, values: np.ndarray | pd.Categorical) -> str | None:
    """Why a typed column should be left out, if it should."""
    present = values[~pd.isna(values)]
    if not len(present):
        return "it is empty"
    # One value beside gaps still tells rows apart.
    if len(present) == len(values) and (present == present[0]).all():
        return "it is constant"
    if len(present) < _ENOUGH_ROWS:
        return None
    if kind == "numeric" and _numbers_rows(name, present):
        return "it looks like an ID"
    if isinstance(present, pd.Categorical):
        levels = present.categories
        distinct = len(levels) / len(present)
        if distinct > 0.5 and np.mean([level.count(" ") for level in levels[:1000]]) >= 1.5:
            return "it looks like free text"
        if distinct > 0.9:
            return "it looks like an ID"
    return None


def _numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers all differ, and either leave no gaps or are called an ID."""
    if not (values == np.round(values)).all():
        return False
    if _ID_NAME.search(name):
        return len(pd.unique(values)) >= 0.98 * len(values)
    is_dense = np.ptp(values) < 1.05 * len(values) and not _MEASURE_NAME.search(name)
    return bool(is_dense) and len(pd.unique(values)) == len(values)
