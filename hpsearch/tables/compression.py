"""A file's bytes, whether or not it is compressed."""

import bz2
import gzip
import lzma
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

_OPENERS: tuple[Any, ...] = (gzip.open, bz2.open, partial(lzma.open, format=lzma.FORMAT_XZ))
_SMALLEST_ARCHIVE = 14


def open_unpacked(path: Path) -> IO[bytes]:
    """Each library is asked whether the file is its own, as pandas and fsspec go by the suffix."""
    for opener in _OPENERS if path.stat().st_size >= _SMALLEST_ARCHIVE else ():
        with suppress(OSError, lzma.LZMAError), opener(path) as file:
            file.read(1)
            return opener(path)
    return path.open("rb")
