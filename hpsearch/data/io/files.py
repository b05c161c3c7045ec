"""A file's bytes, compressed or not, and what their start shows of a file that is no table."""

import bz2
import gzip
import io
import lzma
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from hpsearch.data.io.limits import Limits
from hpsearch.utils.errors import InputError

_OPENERS: tuple[Any, ...] = (gzip.open, bz2.open, partial(lzma.open, format=lzma.FORMAT_XZ))
_SMALLEST_ARCHIVE = 14
SAVE_IT = "Save the table as CSV, TSV, Parquet, Excel or .npz."
_PICTURE = "a picture, and no table. Pictures are read as PNG or JPEG, from a folder."
_ARCHIVE = "an archive. Unpack it, and name the table or the folder of pictures in it."
_DATABASE = "database. Export one table of it as CSV or Parquet."
_SIGNATURES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP": _PICTURE,
    rb"....ftyp(?:hei|avif|mif1)|.{128}DICM|8BPS\0|\s*(?:<\?xml[^>]*>\s*)?<svg": _PICTURE,
    rb"RIFF....(?:WAVE|AVI )|\0...ftyp|ID3[\x02-\x04]|OggS\0|fLaC\0": f"sound or video. {SAVE_IT}",
    rb"SQLite format 3\0": f"an SQLite {_DATABASE}",
    rb".{8}DUCK.\0\0": f"a DuckDB {_DATABASE}",
    rb"\0\x01\0\0Standard (?:Jet|ACE)": f"an Access {_DATABASE}",
    rb"PGDMP[\0-\x04]": f"a dump of a PostgreSQL {_DATABASE}",
    rb"%PDF-": f"a PDF document. {SAVE_IT}",
    rb"\{\\rtf": f"an RTF document. {SAVE_IT}",
    rb"(?i:\s*<(?:!doctype html|html|table)\b)": f"a web page. {SAVE_IT}",
    rb"\s*<\?xml": f"XML. {SAVE_IT}",
    rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:': f"JSON. {SAVE_IT}",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]|PK\x03\x04|PK\x05\x06": _ARCHIVE,
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18": "compressed with zstd or LZ4. Unpack it.",
    rb"PAR1\x15|\x1f\x8b\x08": "compressed twice over. Unpack it.",
    rb"\x80[\x02-\x05]": f"a pickle, which is unsafe to load. {SAVE_IT}",
    rb"\x93NUMPY": "one NumPy array. Save it with numpy.savez, as X.",
    rb"\x89HDF|MATLAB \d\.\d MAT": f"an HDF5 or MATLAB file. {SAVE_IT}",
    rb"ARROW1|FEA1\0": f"a Feather or Arrow file. {SAVE_IT}",
    rb"ORC[\0-\x1f]{2}|Obj\x01": f"an ORC or Avro file. {SAVE_IT}",
    rb"\$FL[23]@|<stata_dta>|\0{12}\xc2\xea|RD[AX][23]\n|X\n\0\0": (
        f"a file of SPSS, Stata, SAS or R. {SAVE_IT}"
    ),
    rb"\x7fELF|MZ\x90\0": f"a program. {SAVE_IT}",
}
_ZIP_MEMBERS = {"word/document.xml": "a Word document", "ppt/presentation.xml": "a presentation"}
_WORKBOOK_MEMBER = re.compile(r"(?i)xl[/\\]workbook\.(xml|bin)|content\.xml")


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


def refuse_known(start: bytes) -> None:
    """Say what a file is, if its first bytes show that it is no table that can be read."""
    for pattern, what in _SIGNATURES.items():
        if re.match(pattern, start.removeprefix(b"\xef\xbb\xbf"), re.DOTALL):
            raise InputError(f"it is {what}")


def refuse_unless_workbook(members: list[str]) -> None:
    """Say what a zip file is."""
    if not any(map(_WORKBOOK_MEMBER.fullmatch, members)):
        known = (f"{what}. {SAVE_IT}" for name, what in _ZIP_MEMBERS.items() if name in members)
        raise InputError(f"it is {next(known, _ARCHIVE)}")
