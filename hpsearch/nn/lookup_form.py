"""Whether, and in what form, a fit's inputs suit the first layer of `kernels.lookup`."""

import math

import numpy as np
from scipy import sparse

from hpsearch.nn.kernels.records import Noise
from hpsearch.nn.rows import IndexedRows

_SAMPLED_ROWS = 256
_ROWS_A_BASE = 16
_FEWEST_INPUTS = 16
# A large offset would cancel against its span, and take the small terms' digits with it.
_LARGEST_OFFSET = 4.0
# Lists hold their places as floats, which count exactly this far. It bounds their memory too.
_MOST_CELLS = 2**24
# Costs for each unit of the first layer, where a cell of a dense product is 1.
_ENTRY_COST, _SKIPPING_COST, _TABLE_COST = 2.5, 1.6, 6.0


def bases_for(batch_size: int, noise: Noise) -> int:
    """How many draws of the input noise the rows of a batch share."""
    return math.ceil(batch_size / _ROWS_A_BASE) if noise.input_noise else 1


def lookup_form(rows: IndexedRows, batch_size: int, strip: int, noise: Noise) -> np.ndarray | None:
    """Each input's low, span and link, or None if a product would be as fast.

    They are judged on a sample. Rows that differ from it are slower, but as exact.
    """
    inputs = rows.X.shape[1]
    is_in_range = _FEWEST_INPUTS <= inputs <= _MOST_CELLS / batch_size
    if noise.input_dropout or sparse.issparse(rows.X) or not is_in_range:
        return None
    X = rows.X[rows.index[:: len(rows.index) // _SAMPLED_ROWS + 1]]
    low, high = X.min(axis=0), X.max(axis=0)
    is_tame = (np.maximum(-low, high) <= _LARGEST_OFFSET) | (low == 0)
    low = np.where(is_tame, low, 0)
    span = np.where((high <= _LARGEST_OFFSET) & is_tame & (high - low > 1e-3), high - low, 1)
    r = (X - low) / span
    alone, linked = np.count_nonzero(r, axis=0), np.full(inputs, len(X))
    linked[:-1] = np.count_nonzero(r[:, :-1] != r[:, 1:], axis=0)
    is_small = np.abs(r).max(axis=0) <= 1
    link = (linked < 0.8 * alone) & is_small & np.roll(is_small, -1)
    link[strip - 1 :: strip] = False

    # A column that stands alone may have its usual value at the top.
    under = np.count_nonzero(r != 1, axis=0)
    is_turned = (under < alone) & is_small & ~link & ~np.roll(link, 1)
    low, span = np.where(is_turned, high, low), np.where(is_turned, -span, span)

    entries = 1 + np.select([link, is_turned], [linked, under], alone).sum() / len(X)
    table = inputs * (_TABLE_COST + bases_for(batch_size, noise)) / batch_size
    nonzero = inputs if noise.input_noise else np.count_nonzero(X) / len(X)
    if _ENTRY_COST * entries + table > min(inputs, _SKIPPING_COST * nonzero):
        return None
    return np.array([low, span, link], X.dtype)
