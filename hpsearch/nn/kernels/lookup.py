"""The first layer as a lookup, for inputs such as ramps and one-hot columns.

Write input j as low + span · r. Along a chain of ramps r is 1, ..., 1, t, 0, ..., 0, so only two
of the differences dⱼ = rⱼ − rⱼ₊₁ are not zero. With Cⱼ the chain's running sum of span · w,

    x W = low · W + Σ dⱼ Cⱼ

which is exact for any x, and costs a row of C for each d that is not zero.

`low · W` is one more row of the table. With input noise there are several, (low + σ εₖ) · W, and
the rows of a batch take turns at them. Each row's noise is still Gaussian, and new in each batch.
"""

from typing import Any

from hpsearch.nn.kernels.compiling import kernel, routine
from hpsearch.nn.kernels.matrices import corner, matrix, prefetch, row
from hpsearch.nn.kernels.product import FLIP_NONE, dense_product, multiply
from hpsearch.nn.kernels.records import LINK, LOW, SPAN
from hpsearch.nn.kernels.signatures import Cells, Layer, Lookup, Matrix, RowNumbers
from hpsearch.nn.kernels.tiles import (
    SPARSE_COLUMNS,
    SPARSE_DEPTH,
    listed_tile,
    lowest_bit,
    nonzero_bits,
)
from hpsearch.nn.kernels.vectors import LANES, draw, filled

_ROWS_AHEAD = 3


@kernel
def _append(entries: Any, length: int, value: float, place: int) -> int:
    """A list is a row of cells: its length, then each entry's value and place."""
    entries[2 * length + 1], entries[2 * length + 2] = value, place
    return length + 1


@routine
def sum_listed(totals: Matrix, lists: Matrix, rows: int, table: Matrix, width: int) -> None:
    """For each of `rows` lists, a row of `totals` becomes Σ value · table[place]."""
    for j in range(0, width, SPARSE_COLUMNS):
        columns, panel = min(SPARSE_COLUMNS, width - j), corner(table, 0, j)
        for i in range(rows):
            listed_tile(columns, corner(totals, i, j), row(lists, i), panel)


@routine
def list_rows(
    memory: Cells,
    lookup: Lookup,
    X: Matrix,
    batch: RowNumbers,
    low: int,
    rows: int,
    bases: int,
    scratch: Cells,
) -> None:
    """List the differences of the rows in `batch`, which are the whole batch's from row `low`."""
    inputs, form = X.stride, matrix(memory, lookup.form, lookup.stride)
    lists = matrix(memory, lookup.by_row + low * lookup.row_room, lookup.row_room)
    d = matrix(scratch, 0, 0)
    r = corner(d, 0, lookup.stride)
    r[0, inputs] = filled(memory, 0)
    for i in range(rows):
        x, coming = corner(X, batch[i], 0), batch[min(i + _ROWS_AHEAD, rows - 1)]
        for start in range(0, inputs, LANES):
            j = min(start, inputs - LANES)  # The last vector overlaps, so as to stay within X.
            prefetch(X, coming, j)
            r[0, j] = (x[0, j] - form[LOW, j]) / form[SPAN, j]
        for j in range(0, inputs, LANES):
            d[0, j] = r[0, j] - form[LINK, j] * r[0, j + 1]
        entries = row(lists, i)
        length = _append(entries, 0, 1, inputs + (low + i) % bases)
        for first in range(0, inputs, SPARSE_DEPTH):
            bits = nonzero_bits(corner(d, 0, first), min(SPARSE_DEPTH, inputs - first))
            while bits:
                j = first + lowest_bit(bits)
                length = _append(entries, length, d.cells[j], j)
                bits &= bits - 1
        entries[0] = length


@routine
def fill_table(
    memory: Cells,
    lookup: Lookup,
    layer: Layer,
    inputs: int,
    bases: int,
    deviation: float,
    normal: Cells,
    key: int,
    scratch: Cells,
    member: int,
    size: int,
) -> None:
    """Make this member's rows of the table from the weights. `deviation` is the input noise."""
    form, width = matrix(memory, lookup.form, lookup.stride), layer.width
    weights = matrix(memory, layer.seen, layer.stride)
    table = matrix(memory, lookup.table, layer.stride)
    for first in range(member * layer.strip, inputs, size * layer.strip):
        for i in range(first, min(first + layer.strip, inputs)):
            span = row(form, SPAN)[i]
            if i > first and row(form, LINK)[i - 1]:
                for j in range(0, width, LANES):
                    table[i, j] = table[i - 1, j] + span * weights[i, j]
            else:
                for j in range(0, width, LANES):
                    table[i, j] = span * weights[i, j]

    low, high = bases * member // size, bases * (member + 1) // size
    own = matrix(memory, lookup.bases + low * lookup.stride, lookup.stride)
    for k in range(high - low):
        for j in range(0, inputs, LANES):
            own[k, j] = form[LOW, j] + deviation * draw(normal, key + (low + k) * lookup.stride + j)
    if high > low:
        sums = corner(table, inputs + low, 0)
        multiply(sums, own, weights, high - low, width, inputs, FLIP_NONE, scratch)


@routine
def list_columns(
    memory: Cells, lookup: Lookup, layer: Layer, inputs: int, bases: int, rows: int
) -> None:
    """Turn the rows' lists into one for each row of the table, and sum δ for each base."""
    by_row = matrix(memory, lookup.by_row, lookup.row_room)
    by_column = matrix(memory, lookup.by_column, lookup.column_room)
    for j in range(inputs + bases):
        row(by_column, j)[0] = 0
    for i in range(rows):
        entries = row(by_row, i)
        for n in range(int(entries[0])):
            column = row(by_column, int(entries[2 * n + 2]))
            column[0] = _append(column, int(column[0]), entries[2 * n + 1], i)
    sums = matrix(memory, lookup.base_deltas, layer.stride)
    deltas = matrix(memory, layer.deltas, layer.stride)
    sum_listed(sums, corner(by_column, inputs, 0), bases, deltas, layer.width)


@routine
def lookup_gradient(
    memory: Cells,
    lookup: Lookup,
    layer: Layer,
    bases: int,
    first: int,
    height: int,
    gradient: Matrix,
    scratch: Cells,
) -> None:
    """A strip of ∂loss/∂W: the bases' part, plus span times the later rows of the chain's ∂/∂C."""
    form, width = matrix(memory, lookup.form + first, lookup.stride), layer.width
    lists = matrix(memory, lookup.by_column + first * lookup.column_room, lookup.column_room)
    deltas = matrix(memory, layer.deltas, layer.stride)
    sum_listed(gradient, lists, height, deltas, width)
    later = matrix(scratch, 0, 0)
    for i in range(height - 1, -1, -1):
        span, is_linked = filled(memory, row(form, SPAN)[i]), row(form, LINK)[i] != 0
        for j in range(0, width, LANES):
            later[0, j] = total = gradient[i, j] + later[0, j] if is_linked else gradient[i, j]
            gradient[i, j] = span * total
    strip, sums = (
        matrix(memory, lookup.bases + first, 1),
        matrix(memory, lookup.base_deltas, layer.stride),
    )
    dense_product(gradient, strip, lookup.stride, sums, height, width, bases, True)
