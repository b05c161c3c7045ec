"""The sizes past which data is refused, before memory runs out."""

import math
from dataclasses import dataclass

from hpsearch.utils.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
MAX_ENCODED_CELLS = 500_000_000
MAX_CLASSES = 1_000
MAX_FILES = 1_000_000
MAX_PICTURE_PIXELS, MAX_PICTURE_SIDE, MAX_PICTURE_BYTES = 8192**2, 65_535, 256 * 2**20

# Real tables pack by 3 to 30 times. What is small even when unpacked may pack as well as it can.
_BYTES_A_BYTE, _FREE_BYTES = 200, 64 * 2**20
_CELLS_A_BYTE, _FREE_CELLS = 100, 20_000_000
_CELLS_A_CHARACTER, _FREE_MISSING = 4, 2_000_000


@dataclass(frozen=True)
class Limits:
    """How large a table may be. A server passes smaller ones than a study has."""

    unpacked_bytes: int = 8 * MAX_CELLS
    """The most that a compressed file, a workbook or a Parquet file may unpack to."""
    cells: int = MAX_CELLS
    """The most rows × columns."""
    file_bytes: float = math.inf
    """The size of the file that is being read, which bounds both."""

    def check_unpacked(self, size: int) -> None:
        """Refuse a file that unpacks to this many bytes, or more."""
        if size > self.unpacked_bytes:
            raise InputError(f"it unpacks to more than the limit of {self.unpacked_bytes:,} bytes.")
        if size > max(_FREE_BYTES, _BYTES_A_BYTE * self.file_bytes):
            raise InputError(
                f"it unpacks to more than the limit of {_BYTES_A_BYTE} times its size. "
                "Unpack it, or save it as plain CSV."
            )

    def check_table(self, rows: int, columns: int, characters: int | None = None) -> None:
        """Refuse a table that has, or has already reached, too many columns or cells.

        `characters` is the length of these rows as text.
        """
        if columns > MAX_COLUMNS:
            raise InputError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        cells, shape = rows * columns, f"{rows:,} rows × {columns:,} columns"
        if cells > (most := min(self.cells, MAX_CELLS)):
            raise InputError(
                f"{shape} is past the limit of {most:,} cells. Use a sample of the rows."
            )
        if characters is not None and cells > max(_FREE_MISSING, _CELLS_A_CHARACTER * characters):
            raise InputError(
                f"most of its lines are far shorter than its {columns:,} columns. "
                "Give each row all its fields, empty or not."
            )
        if cells > max(_FREE_CELLS, _CELLS_A_BYTE * self.file_bytes):
            raise InputError(
                f"{shape} is past the limit of {_CELLS_A_BYTE} cells for each byte of the file. "
                "Delete stray cells far from the table, or save it as plain CSV."
            )


DEFAULT_LIMITS = Limits()


def check_encoded_size(rows: int, width: int) -> None:
    """Refuse to allocate an encoded table of this shape."""
    if rows * width > MAX_ENCODED_CELLS:
        raise InputError(
            f"{rows:,} rows × {width:,} encoded columns is past the limit of "
            f"{MAX_ENCODED_CELLS:,} cells. Set `preprocess: {{numeric: standard}}`, "
            "drop columns or use fewer rows.",
            key="preprocess.numeric",
        )
