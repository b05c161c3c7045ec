"""The sizes past which data is refused, before memory runs out."""

from hpsearch.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
MAX_ENCODED_CELLS = 500_000_000
MAX_CLASSES = 1_000


def check_table_size(rows: int, columns: int) -> None:
    """Refuse a table that has, or has already reached, too many columns or cells."""
    if columns > MAX_COLUMNS:
        raise InputError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows × {columns:,} columns is past the limit of {MAX_CELLS:,} cells. "
            "Use a sample of the rows."
        )


def check_encoded_size(rows: int, width: int) -> None:
    """Refuse to allocate an encoded table of this shape."""
    if rows * width > MAX_ENCODED_CELLS:
        raise InputError(
            f"{rows:,} rows × {width:,} encoded columns is past the limit of "
            f"{MAX_ENCODED_CELLS:,} cells. Set `preprocess: {{numeric: standard}}`, "
            "drop columns or use fewer rows.",
            key="preprocess.numeric",
        )
