"""A pandas or Polars DataFrame, an Arrow table or a Parquet file, as a table of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pandas as pd

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.limits import Limits
from hpsearch.data.io.table import RawTable, ReadOptions, assemble
from hpsearch.utils.errors import InputError

_SHORT_TEXT = 32


def read_frame(given: Any, options: ReadOptions) -> RawTable:
    """A table in memory as cells. Its index is ignored, and its values are copied."""
    if given is None:
        raise InputError(
            "the run folder keeps no copy of it. Pass it to run_study again, or name a file."
        )
    if not (isinstance(given, pd.DataFrame) or is_arrow_table(given)):
        raise InputError(
            f"its type is {type(given).__name__}. Pass a pandas or Polars DataFrame or an Arrow "
            f"table{_advice(given) or ', or name a file in the `data` section of the study'}."
        )
    frame = from_arrow(given) if is_arrow_table(given) else given
    options.limits.check_table(*frame.shape)
    if hidden := set(options.expected).intersection(frame.index.names).difference(frame.columns):
        raise InputError(f"{hidden.pop()!r} is its index, which is ignored. Use reset_index().")
    columns = [column.copy() for _, column in frame.items()]
    return table_of_series(list(map(str, frame.columns)), columns, options)


def refuse_if_lazy(given: Any) -> None:
    if advice := _advice(given):
        raise InputError(f"pass the rows themselves{advice}.")


def _advice(given: Any) -> str:
    return ": call .collect() on it first" if hasattr(given, "collect") else ""


def is_arrow_table(given: Any) -> bool:
    is_pandas = isinstance(given, pd.DataFrame | pd.Series)
    return hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns") and not is_pandas


def from_arrow(given: Any) -> pd.DataFrame:
    """An Arrow table as a DataFrame, without any index that pandas left in it."""
    import pyarrow

    # Polars's own export has plainer types than its stream.
    table = given.to_arrow() if hasattr(given, "to_arrow") else pyarrow.table(given)
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    table = table.drop_columns([name for name in index if name in table.column_names])
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def table_of_series(
    names: Sequence[str], columns: Sequence[pd.Series], options: ReadOptions
) -> RawTable:
    spelt = options.label_positions(names, len(names))
    cells = [Cells.of_whole(each, options.decimal, i in spelt) for i, each in enumerate(columns)]
    for i in options.verbatim_positions(names, len(names)) & set(range(len(names))):
        cells[i] = replace(cells[i], verbatim=columns[i].reset_index(drop=True))
    return assemble(names, list(map(_believed, cells, columns)), options)


def _believed(cells: Cells, column: pd.Series) -> Cells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return replace(cells, stored_as="category")
    is_text = pd.api.types.infer_dtype(column, skipna=True) == "string"
    return replace(cells, stored_as="text") if is_text else cells


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """The file's columns in its order. pandas writes an index as the last ones."""
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            layout = pyarrow.parquet.ParquetFile(file)
            names = layout.schema_arrow.names
            _check_size(file, layout.metadata, options.limits)
            frame = pd.read_parquet(file, dtype_backend="numpy_nullable", use_threads=False)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, KeyError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"it is not a sound Parquet file: {reason}") from None
    values = [column for _, column in frame.items()]
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    if len(values) < len(names):
        values += map(pd.Series, levels)
    elif frame.index.name is not None:
        # An index that counts in equal steps is stored only as a note.
        names, values = [str(frame.index.name), *names], [pd.Series(levels[0]), *values]
    # pandas restores only categories of text.
    noted = (layout.schema_arrow.pandas_metadata or {}).get("columns", ())
    levels_in = {e.get("field_name") for e in noted if e.get("pandas_type") == "categorical"}
    pairs = zip(names, values, strict=True)
    values = [each.astype("category") if name in levels_in else each for name, each in pairs]
    return table_of_series(names, values, options)


def _check_size(file: IO[bytes], metadata: Any, limits: Limits) -> None:
    """A text is stored once however many rows hold it, and a cell may be a list of any length."""
    import pyarrow.compute
    import pyarrow.parquet

    limits.check_table(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    limits.check_table(sum(chunk.num_values for chunk in chunks), 1)
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    widths = {column.path: column.length for column in metadata.schema}
    size += sum(chunk.num_values * max(widths[chunk.path_in_schema], 0) for chunk in chunks)
    limits.check_unpacked(size)
    texts = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    packed, size = pyarrow.parquet.ParquetFile(file, read_dictionary=texts), 0
    for batch in packed.iter_batches(columns=texts, use_threads=False) if texts else ():
        for leaf in _leaves(batch.columns):
            if pyarrow.types.is_dictionary(leaf.type):
                lengths = pyarrow.compute.binary_length(leaf.dictionary).take(leaf.indices)
                # Short levels count as cells, and may pack as well as numbers do.
                size += max((lengths.sum().as_py() or 0) - _SHORT_TEXT * len(leaf), 0)
        limits.check_unpacked(size)


def _leaves(arrays: Iterable[Any]) -> Iterator[Any]:
    for array in arrays:
        if hasattr(array, "field"):  # records
            yield from _leaves(array.flatten())
        else:
            yield from _leaves([array.values]) if hasattr(array, "values") else [array]
