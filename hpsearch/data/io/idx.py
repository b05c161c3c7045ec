"""MNIST's file format: two zeros, a type, the number of dimensions, their sizes and the data."""

import math
from pathlib import Path

import numpy as np

from hpsearch.data.io.compression import open_unpacked
from hpsearch.data.io.limits import DEFAULT_LIMITS, Limits
from hpsearch.utils.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(path: Path) -> bool:
    """Whether the file, compressed or not, starts as an IDX file does."""
    with open_unpacked(path) as file:
        start = file.read(4)
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _TYPES and 1 <= start[3] <= 4


def read_idx(path: Path, limits: Limits = DEFAULT_LIMITS) -> np.ndarray:
    """The file's array."""
    if not is_idx(path):
        raise InputError("it is not an IDX file.")
    with open_unpacked(path) as file:
        _, _, code, dimensions = file.read(4)
        shape = [int.from_bytes(file.read(4)) for _ in range(dimensions)]
        limits.check_table(shape[0], math.prod(shape[1:]))
        dtype = np.dtype(_TYPES[code])
        size = math.prod(shape) * dtype.itemsize
        content = file.read(size + 1)
    if len(content) != size:
        raise InputError(f"its header promises an array of shape {shape}, and its size differs.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
