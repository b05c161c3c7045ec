"""How many of some rows a model has learnt, from a record that cannot tell which."""

import base64
import math
from typing import Self

import numpy as np
import pandas as pd

from hpsearch.data.columns.hashing import level_keys
from hpsearch.data.rows import Rows
from hpsearch.data.structure.repeats import as_numbers
from hpsearch.results.summary import Record

_HASHED_COLUMNS = 32
_BITS_A_ROW, _MOST_BITS = 8, 1 << 18
_FLIPPED = 0.25
_STANDARD_ERRORS, _LEAST_SHARE = 3.3, 0.05
_MOST_CHANCE = 0.5


class LearntRows(Record):
    """A Bloom filter of one hash, with a quarter of its bits flipped (randomised response).

    An exact one would give a person's target to whoever knows their features. Its fields are a
    stored format.
    """

    bits: str
    stride: int
    """One row in so many is noted, as its hash decides."""
    chance: float
    """The share of fresh rows that equal a training row anyway, as in a small table."""
    chance_rows: int

    @classmethod
    def of(cls, train: Rows, test: Rows | None, learns_test: bool) -> Self:
        hashes = _row_hashes(train)
        if test is None:
            twins = pd.Series(hashes).duplicated(keep=False)
        else:
            twins = pd.Series(later := _row_hashes(test)).isin(hashes)
            hashes = np.concatenate([hashes, later]) if learns_test else hashes
        bits = np.zeros(min(_BITS_A_ROW * len(hashes), _MOST_BITS), bool)
        stride = math.ceil(_BITS_A_ROW * len(hashes) / _MOST_BITS)
        bits[_places(hashes, stride, len(bits))] = True
        # The study's seed is no secret, and all the rows together are.
        bits ^= np.random.default_rng(int(hashes.sum())).random(len(bits)) < _FLIPPED
        packed = base64.b64encode(np.packbits(bits).tobytes()).decode()
        return cls(bits=packed, stride=stride, chance=twins.mean(), chance_rows=len(twins))

    def marks(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """All the bits, and the places among them of those rows that would be noted."""
        bits = np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8))
        return bits, _places(_row_hashes(rows), self.stride, len(bits))

    def share_of(self, rows: Rows) -> float:
        """The share of these rows that were learnt, in twentieths. 0 if chance explains them."""
        bits, places = self.marks(rows)
        if not len(places) or self.chance > _MOST_CHANCE:
            return 0.0
        signal = 1 - _FLIPPED - bits.mean()
        excess = (bits[places].mean() - bits.mean()) / signal - self.chance
        # Equal rows share one bit, and so one flip.
        shares = np.unique(places, return_counts=True)[1] / len(places)
        variance = np.square(shares).sum() / (2 * signal) ** 2 + self.chance / self.chance_rows
        is_sure = excess > max(_STANDARD_ERRORS * math.sqrt(variance), _LEAST_SHARE)
        return min(round(20 * excess / (1 - self.chance)) / 20, 1.0) if is_sure else 0.0


def _row_hashes(rows: Rows) -> np.ndarray:
    """Hashes of the targets and some features, whatever file they came from. They never change."""
    names = list(rows.X)[:: math.ceil(rows.X.shape[1] / _HASHED_COLUMNS)]
    hashes = np.zeros(len(rows), np.uint64)
    for values in [*rows.y.reshape(len(rows), -1).T, *(rows.X[name].values for name in names)]:
        if isinstance(values, pd.Categorical):
            keys = np.append(level_keys(values.categories), np.uint64(0))[values.codes]
        else:  # Rounding to float32 hides how a number was printed.
            values = values.astype("datetime64[ms]") if values.dtype.kind == "M" else values
            with np.errstate(over="ignore"):
                rounded = np.nan_to_num(as_numbers(values), nan=np.inf).astype(np.float32) + 0
            keys = rounded.view(np.uint32)
        hashes = pd.util.hash_array(hashes + keys + np.uint64(1))
    return hashes


def _places(hashes: np.ndarray, stride: int, bits: int) -> np.ndarray:
    return np.asarray(hashes[hashes % stride == 0] // stride % bits)
