"""A file's bytes, whether or not it is compressed."""

import bz2
import gzip
import io
import lzma
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from hpsearch.data.io.limits import Limits

_OPENERS: tuple[Any, ...] = (gzip.open, bz2.open, partial(lzma.open, format=lzma.FORMAT_XZ))
_SMALLEST_ARCHIVE = 14


def open_unpacked(path: Path) -> IO[bytes]:
    """Each library is asked whether the file is its own, as pandas and fsspec go by the suffix."""
    for opener in _OPENERS if path.stat().st_size >= _SMALLEST_ARCHIVE else ():
        with suppress(OSError, lzma.LZMAError), opener(path) as file:
            file.read(1)
            return opener(path)
    return path.open("rb")


def check_unpacked(path: Path, limits: Limits) -> None:
    """Count a compressed file's bytes, and keep none. The size that it states may be false."""
    with open_unpacked(path) as file:
        size = 0
        while not isinstance(file, io.BufferedReader) and (block := file.read(1 << 20)):
            size += len(block)
            limits.check_unpacked(size)
