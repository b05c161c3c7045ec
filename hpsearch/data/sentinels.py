"""Numbers such as -200 and 9999 that stand for a missing value."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpsearch.data.io.cells import Cells, quote_some
from hpsearch.data.io.numerals import spell

_NINES = re.compile(r"-9{2,}(\.9+|\.25)?|9{3,}(\.9+)?|-32768|-32767")
_ROUND = re.compile(r"-[1-9]0{2,}")
_SAMPLE_ROWS = 10_000
_FEWEST_ROWS, _FEWEST_VALUES = 3, 10


class Sentinel(NamedTuple):
    """A value that lies apart from all others in some columns."""

    value: float
    columns: list[str]
    is_sure: bool
    """Whether it is a usual code, and the rows that have it as a target have it as features too."""

    @property
    def spelling(self) -> str:
        return spell(self.value)

    def warning(self) -> str:
        found = f"{self.spelling} lies apart from the other values of {quote_some(self.columns)}"
        if self.is_sure:
            return (
                f"{found}, in the same rows, and is read as missing. If it is a real value, "
                "add it to `data.not_missing`."
            )
        return f"{found}. If it stands for a missing value, add it to `data.missing`."


def find_sentinels(
    columns: Mapping[str, Cells], targets: Sequence[str], features: Sequence[str]
) -> Iterator[Sentinel]:
    """The sentinels that several columns share, or that are usual codes."""
    apart = defaultdict(list)
    for name in [*targets, *features]:
        for value in _values_apart(columns[name].numbers):
            apart[value].append(name)
    for value, names in apart.items():
        is_code = bool(_NINES.fullmatch(spell(value)))
        if not (is_code or len(names) > 2):
            continue
        others = [columns[name].numbers for name in names if name not in targets]
        shared = [
            name
            for name in targets
            if len(rows := np.flatnonzero(columns[name].numbers == value))
            and sum(np.mean(numbers[rows] == value) > 0.5 for numbers in others) > 1
        ]
        if value == 0 and not (shared and set(shared) <= set(names)):  # Most zeros are real.
            continue
        is_code |= bool(_ROUND.fullmatch(spell(value)))
        yield Sentinel(value, list(dict.fromkeys(shared + names)), is_code and bool(shared))


def _values_apart(numbers: np.ndarray) -> Iterator[float]:
    """The least or greatest, if it is repeated, and far from the rest or alone below zero."""
    sample = numbers[:: len(numbers) // _SAMPLE_ROWS + 1]
    values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if len(values) <= _FEWEST_VALUES:
        return
    for end, rest in [(0, values[1:]), (-1, values[:-1])]:
        if counts[end] >= _FEWEST_ROWS:
            low, high = rest[[len(rest) // 10, -1 - len(rest) // 10]] / 2
            if abs(values[end] / 2 - rest[end] / 2) > high - low or values[end] < 0 <= rest[0]:
                yield float(values[end])
