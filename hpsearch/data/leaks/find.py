"""The search of a sample of the training rows for columns that give the target away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpsearch.data.columns.categorical import word_column
from hpsearch.data.columns.schema import Schema
from hpsearch.data.leaks.pairs import formulas
from hpsearch.data.leaks.single import gives_away_alone, gives_away_by_absence
from hpsearch.data.leaks.text import gives_away_in_text
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target

_MOST_CELLS, _SAMPLE_ROWS = 1_000_000, (500, 4_000)
_ROWS_OF_A_RARE_CLASS, _FEW_CLASSES = 60, 10
_FEWEST_ROWS = 40
_FEWEST_COLUMNS, _MOST_COLUMNS = 50, 2_000
_MOST_CHARACTERS = 600_000
_TARGETS_FOR_PAIRS = 4
_GROUPS_TO_HALVE = 20
_DAY = np.timedelta64(1, "D")
_PHRASES = {
    "column": "Column {0!r} alone almost gives {target!r} away.",
    "missing": "Whether column {0!r} is missing gives {target!r} away.",
    "text": "A word or number in column {0!r} gives {target!r} away.",
}
_OF_A_PAIR = "Columns {0!r} and {1!r} together give {target!r} away, by their {kind}."


class Leak(NamedTuple):
    """A suspicion. Only the user knows whether the columns are known at the time of prediction."""

    kind: str
    """column, missing or text; of two columns, sum, difference, product or ratio."""
    columns: tuple[str, ...]
    target: str

    def __str__(self) -> str:
        phrase = _PHRASES.get(self.kind, _OF_A_PAIR)
        return phrase.format(*self.columns, target=self.target, kind=self.kind)

    def warning(self) -> str:
        it, them = ("it", "it") if len(self.columns) == 1 else ("they", "them")
        advice = f"If {it} would not be known at the time of prediction, add {them} to `data.drop`."
        return f"{self} {advice}"


def suspected_columns(leaks: Sequence[Leak]) -> list[str]:
    return list(dict.fromkeys(name for leak in leaks for name in leak.columns))


def find_leaks(
    rows: Rows,
    target: Target,
    schema: Schema,
    sentinels: Sequence[float] = (),
    time: str | None = None,
) -> list[Leak]:
    """The suspected leaks. A target among `sentinels` may only say that its row is missing.

    The column that orders the rows in `time` is no suspect, however well a trend follows it.
    """
    names = [name for name in rows.X.columns if name != time]
    # Several targets share the work. Their kin tend to lie at a table's ends.
    end = max(_MOST_COLUMNS // len(target.names) // 2, _FEWEST_COLUMNS // 2)
    del names[end:-end]
    count = int(np.clip(_MOST_CELLS / max(len(names), 1) / len(target.names), *_SAMPLE_ROWS))
    owners = {word_column(name): name for name in schema.words}
    whole = {name: rows.X[name].array for name in names}
    texts = [name for name in schema.text + schema.named_levels if name in whole]
    leaks = []
    for name, classes, y in zip(
        target.names, target.classes, rows.y.reshape(len(rows), -1).T, strict=True
    ):
        is_known = ~np.isnan(y) & ~np.isin(y, np.array(sentinels, y.dtype))
        known = np.flatnonzero(is_known if classes is None else y >= 0)
        if len(known) < _FEWEST_ROWS:
            continue
        y = y.astype(float) if classes is None else np.nan_to_num(y).astype(int)
        taken = _sample(known, y, count)
        columns = {key: each.take(taken) for key, each in whole.items()}
        learns = _half(None if rows.groups is None else rows.groups[taken], len(taken))
        characters = _MOST_CHARACTERS / max(len(texts), 1) / len(target.names)
        found, numbers = _alone(columns, texts, characters, y[taken], classes, learns)
        if name in target.names[:_TARGETS_FOR_PAIRS]:
            found += formulas(numbers, y[taken])
        leaks += [Leak(kind, tuple(owners.get(n, n) for n in own), name) for kind, own in found]
    return _distinct(leaks)


def _distinct(leaks: Sequence[Leak]) -> list[Leak]:
    """Each suspicion once, and none of a column alone that is one of a suspected pair."""
    pairs = [leak for leak in leaks if len(leak.columns) > 1]
    said = {((name,), leak.target) for leak in pairs for name in leak.columns}
    by_key = {(leak.columns, leak.target): leak for leak in leaks}
    return [leak for key, leak in by_key.items() if key not in said]


def _alone(
    columns: dict[str, pd.api.extensions.ExtensionArray],
    texts: Sequence[str],
    characters: float,
    y: np.ndarray,
    classes: np.ndarray | None,
    learns: np.ndarray,
) -> tuple[list[tuple[str, tuple[str, ...]]], dict[str, np.ndarray]]:
    """The kinds and names of the columns that are leaks alone, and all numbers and dates."""
    found: list[tuple[str, tuple[str, ...]]] = []
    numbers = {}
    for name, column in columns.items():
        if isinstance(column, pd.Categorical):
            values = np.where(column.codes < 0, np.nan, column.codes)
        elif column.dtype.kind == "M":
            values = numbers[name] = (column.to_numpy() - np.datetime64(0, "ms")) / _DAY
        else:
            values = numbers[name] = column.to_numpy(float, na_value=np.nan)
        if gives_away_by_absence(np.isnan(values), y):
            found.append(("missing", (name,)))
        elif gives_away_alone(values, name not in numbers, y, learns):
            found.append(("column", (name,)))
        elif name in texts and gives_away_in_text(column, y, classes, characters):
            found.append(("text", (name,)))
    return found, numbers


def _sample(known: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Some of the `known` positions in random order, with enough of each rare class to judge it."""
    taken, rest = np.split(np.random.default_rng(0).permutation(known), [count])
    if y.dtype.kind == "f" or y.max() >= _FEW_CLASSES or not len(rest):
        return taken
    lacking = (_ROWS_OF_A_RARE_CLASS - np.bincount(y[taken], None, y.max() + 1)).clip(0)
    more = [rest[y[rest] == code][: lacking[code]] for code in np.flatnonzero(lacking)]
    return np.random.default_rng(0).permutation(np.concatenate([taken, *more])) if more else taken


def _half(groups: np.ndarray | None, count: int) -> np.ndarray:
    """A mask of half the rows. Groups stay whole, or a column that names them would be suspect."""
    units = np.arange(count) if groups is None else pd.factorize(groups)[0]
    return (units if units.max() >= _GROUPS_TO_HALVE else np.arange(count)) % 2 == 0
