"""A pandas or Polars DataFrame, or an Arrow table, as a table of cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.table import RawTable, ReadOptions, assemble
from hpsearch.utils.errors import InputError


def read_frame(given: Any, options: ReadOptions) -> RawTable:
    """Its index is ignored, and its values are copied."""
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
    """Without any index that pandas left in it."""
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
    return assemble(names, list(map(_believed, cells, columns)), options)


def _believed(cells: Cells, column: pd.Series) -> Cells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return replace(cells, stored_as="category")
    return replace(cells, stored_as="text") if _is_text(column) else cells


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) == "string"
