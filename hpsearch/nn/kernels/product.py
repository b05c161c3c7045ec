"""The three matrix products of backpropagation: a b, aᵀ b and a bᵀ.

Each result is `m` by `n` and sums over `k`; `n` is a multiple of the vector width. Unlike BLAS,
the tiles read the operands where they lie, and skip zeros: most of the cells of pixels, one-hot
columns and ReLU units.
"""

from typing import Any

from hpsearch.nn.kernels.compiling import kernel, routine
from hpsearch.nn.kernels.matrices import (
    advanced,
    as_words,
    corner,
    matrix,
    prefetch,
    transpose_square,
)
from hpsearch.nn.kernels.signatures import Cells, Matrix
from hpsearch.nn.kernels.tiles import (
    DENSE_COLUMNS,
    DENSE_ROWS,
    SPARSE_COLUMNS,
    SPARSE_DEPTH,
    dense_tile,
    nonzero_bits,
    sparse_tile,
)
from hpsearch.nn.kernels.vectors import LANES, absolute, filled, if_less, sum_of

FLIP_NONE, FLIP_A, FLIP_B = range(3)

# This many rows of a tile-wide panel of b stay in the first-level cache.
_DENSE_DEPTH = 4096 // DENSE_COLUMNS
# Skipping zeros pays when few cells are left, and each of them meets a long row of b.
_SPARSE_SHARE = 0.6
_SPARSE_WIDTH = 48
_SAMPLED_ROWS = 3
# A panel whose rows lie apart fits the cache badly. A copy pays if it serves this many rows.
_ROWS_FOR_A_COPY = 24
_CELLS_A_LINE = 16
_PANEL_CELLS = SPARSE_DEPTH * SPARSE_COLUMNS


def scratch_cells(m: int, k: int, flip: int) -> int:
    """The room that `multiply` needs."""
    m, k = m + LANES, k + LANES
    for_sparse = _PANEL_CELLS + 2 * m + (m * k + SPARSE_DEPTH) * (flip == FLIP_A)
    return max(for_sparse, DENSE_COLUMNS * k * (flip == FLIP_B))


@routine
def transpose(target: Matrix, source: Matrix, rows: int, columns: int) -> None:
    """In whole squares, so both matrices need room to the next multiple of the vector width."""
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose_square(corner(target, j, i), corner(source, i, j))


@routine
def dense_product(
    c: Matrix, a: Matrix, a_step: int, b: Matrix, m: int, n: int, k: int, add: bool
) -> None:
    """c = a b, or c += a b with `add`. The cells of a row of `a` are `a_step` apart."""
    for first in range(0, k, _DENSE_DEPTH):
        depth = min(_DENSE_DEPTH, k - first)
        for j in range(0, n, DENSE_COLUMNS):
            columns, panel = min(DENSE_COLUMNS, n - j), corner(b, first, j)
            i = 0
            while i < m:
                # A tile of under four rows waits on its own sums, so share out the last rows.
                left = m - i
                rows = left if left <= DENSE_ROWS else min(DENSE_ROWS, (left + 1) >> 1)
                strip = corner(a, i, first * a_step)
                dense_tile(rows, columns, corner(c, i, j), strip, a_step, panel, depth, add)
                i += rows
        add = True


@routine
def sparse_product(
    c: Matrix, a: Matrix, b: Matrix, m: int, n: int, k: int, flip_b: bool, scratch: Cells
) -> None:
    copy, nonzero = matrix(scratch, 0, SPARSE_COLUMNS), as_words(advanced(scratch, _PANEL_CELLS))
    for first in range(0, k, SPARSE_DEPTH):
        depth = min(SPARSE_DEPTH, k - first)
        for i in range(m):
            nonzero[i] = nonzero_bits(corner(a, i, first), depth)
        for j in range(0, n, SPARSE_COLUMNS):
            columns, panel = min(SPARSE_COLUMNS, n - j), corner(b, first, j)
            if flip_b:
                transpose(copy, corner(b, j, first), columns, depth)
                panel = copy
            elif m >= _ROWS_FOR_A_COPY and b.stride > 2 * SPARSE_COLUMNS:
                for i in range(depth):
                    for column in range(0, columns, LANES):
                        copy[i, column] = panel[i, column]
                panel = copy
            for i in range(m):
                for column in range(0, SPARSE_COLUMNS, _CELLS_A_LINE):
                    prefetch(c, i + 1, j + column)
                for column in range(0, SPARSE_DEPTH, _CELLS_A_LINE):
                    prefetch(a, i + 1, first + column)
                cells = corner(a, i, first)
                sparse_tile(columns, corner(c, i, j), cells, nonzero[i], panel, first > 0)


@kernel
def _mostly_zeros(a: Any, rows: int, columns: int) -> bool:
    """Judged by the first rows of `a`."""
    rows, nonzero = min(rows, _SAMPLED_ROWS), filled(a, 0)
    for i in range(rows):
        for j in range(0, columns, LANES):
            nonzero += if_less(0, absolute(a[i, j]), 1, 0)
    return sum_of(nonzero) < _SPARSE_SHARE * rows * columns


@routine
def multiply(
    c: Matrix, a: Matrix, b: Matrix, m: int, n: int, k: int, flip: int, scratch: Cells
) -> None:
    """c = a b, with the operand that `flip` names transposed."""
    height, width = (k, m) if flip == FLIP_A else (m, k)
    if n >= _SPARSE_WIDTH and (m == 1 or _mostly_zeros(a, height, width)):
        if flip == FLIP_A:
            stride = (k + LANES - 1) // LANES * LANES
            flipped = matrix(scratch, _PANEL_CELLS + (2 * m + LANES) // LANES * LANES, stride)
            transpose(flipped, a, k, m)
            a = flipped
        sparse_product(c, a, b, m, n, k, flip == FLIP_B, scratch)
    elif flip == FLIP_A:
        dense_product(c, matrix(a.cells, 0, 1), a.stride, b, m, n, k, False)
    elif flip == FLIP_B:
        panel = matrix(scratch, 0, DENSE_COLUMNS)
        for j in range(0, n, DENSE_COLUMNS):
            columns = min(DENSE_COLUMNS, n - j)
            transpose(panel, corner(b, j, 0), columns, k)
            dense_product(corner(c, 0, j), a, 1, panel, m, columns, k, False)
    else:
        dense_product(c, a, 1, b, m, n, k, False)
