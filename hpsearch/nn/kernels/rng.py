"""A stream of random keys, and the order of an epoch's rows."""

from typing import Annotated

import numpy as np

from hpsearch.nn.kernels.compiling import entry_point, kernel
from hpsearch.nn.kernels.signatures import array

_FRACTION_BITS = 48


@kernel
def next_key(key: int) -> int:
    """A step of Knuth's 64-bit generator, with its good high bits folded into the low ones."""
    key = key * 6364136223846793005 + 1442695040888963407
    return key ^ ((key >> 32) & 0xFFFFFFFF)


@entry_point
def shuffle(order: Annotated[np.ndarray, array(1, np.intp, writable=True)], key: int) -> None:
    """Fisher and Yates's shuffle, in place. NumPy's would take 3% of a small network's epoch."""
    for i in range(1, len(order)):
        key = next_key(key)
        fraction = ((key >> 16) & ((1 << _FRACTION_BITS) - 1)) / (1 << _FRACTION_BITS)
        j = int(fraction * (i + 1))
        order[i], order[j] = order[j], order[i]
