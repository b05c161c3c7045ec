"""The search of a sample of the training rows for columns that give the target away."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpsearch.data.columns.categorical import word_column
from hpsearch.data.columns.schema import Schema
from hpsearch.data.leaks.pairs import formulas
from hpsearch.data.leaks.sample import Sample
from hpsearch.data.leaks.single import gives_away_alone, gives_away_by_absence
from hpsearch.data.leaks.text import gives_away_in_text
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target

_MOST_CELLS, _SAMPLE_ROWS = 1_000_000, (500, 4_000)
_FEWEST_ROWS = 40
_FEWEST_COLUMNS, _MOST_COLUMNS = 50, 2_000
_MOST_CHARACTERS = 600_000
_TARGETS_FOR_PAIRS = 4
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
    time: str | None = None
    """The column that orders the rows. It is known, so only its partner in a pair is suspect."""

    @property
    def suspects(self) -> list[str]:
        return [name for name in self.columns if name != self.time]

    def __str__(self) -> str:
        phrase = _PHRASES.get(self.kind, _OF_A_PAIR)
        return phrase.format(*self.columns, target=self.target, kind=self.kind)

    def warning(self) -> str:
        it = "it" if len(self.columns) == 1 else " or ".join(map(repr, self.suspects))
        return (
            f"{self} If {it} would not be known at the time of prediction, add it to `data.drop`."
        )


def suspected_columns(leaks: Sequence[Leak]) -> list[str]:
    return list(dict.fromkeys(name for leak in leaks for name in leak.suspects))


def find_leaks(
    rows: Rows,
    target: Target,
    schema: Schema,
    sentinels: Sequence[float] = (),
    time: str | None = None,
) -> list[Leak]:
    """The suspected leaks. A target among `sentinels` may only say that its row is missing."""
    names, targets = list(rows.X.columns), len(target.names)
    # Several targets share the work. Their kin tend to lie at a table's ends.
    end = max(_MOST_COLUMNS // targets, _FEWEST_COLUMNS) // 2
    del names[end:-end]
    count = int(np.clip(_MOST_CELLS / len(names) / targets, *_SAMPLE_ROWS))
    owners = {word_column(name): name for name in schema.words}
    whole = {name: rows.X[name].array for name in names}
    texts = [name for name in schema.text + schema.named_levels if name in whole]
    characters = dict.fromkeys(texts, _MOST_CHARACTERS / max(len(texts), 1) / targets)
    leaks = []
    for name, classes, y in zip(
        target.names, target.classes, rows.y.reshape(len(rows), -1).T, strict=True
    ):
        is_known = ~np.isnan(y) & ~np.isin(y, np.array(sentinels, y.dtype))
        known = np.flatnonzero(is_known if classes is None else y >= 0)
        if len(known) < _FEWEST_ROWS:
            continue
        y = y.astype(float) if classes is None else np.nan_to_num(y).astype(int)
        sample = Sample.of(rows, y, known, count)
        columns = {key: each.take(sample.positions) for key, each in whole.items()}
        has_pairs = name in target.names[:_TARGETS_FOR_PAIRS]
        for kind, own in _search(columns, sample, classes, characters, has_pairs):
            leaks.append(Leak(kind, tuple(owners.get(each, each) for each in own), name, time))
    return _distinct([leak for leak in leaks if leak.suspects])


def _search(
    columns: dict[str, pd.api.extensions.ExtensionArray],
    sample: Sample,
    classes: np.ndarray | None,
    characters: dict[str, float],
    has_pairs: bool,
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each leak's kind and columns. `characters` says how much to read of each column of text."""
    numbers = {}
    for name, column in columns.items():
        if isinstance(column, pd.Categorical):
            values = np.where(column.codes < 0, np.nan, column.codes)
        elif column.dtype.kind == "M":
            values = numbers[name] = (column.to_numpy() - np.datetime64(0, "ms")) / _DAY
        else:
            values = numbers[name] = column.to_numpy(float, na_value=np.nan)
        if gives_away_by_absence(np.isnan(values), sample):
            yield "missing", (name,)
        elif gives_away_alone(values, name not in numbers, sample):
            yield "column", (name,)
        elif name in characters and gives_away_in_text(column, sample.y, classes, characters[name]):
            yield "text", (name,)
    if has_pairs:
        yield from formulas(numbers, sample)


def _distinct(leaks: Sequence[Leak]) -> list[Leak]:
    """Each suspicion once, and none of a column alone that is one of a suspected pair."""
    pairs = [leak for leak in leaks if len(leak.columns) > 1]
    said = {((name,), leak.target) for leak in pairs for name in leak.columns}
    by_key = {(leak.columns, leak.target): leak for leak in leaks}
    return [leak for key, leak in by_key.items() if key not in said]
