"""The innermost loops of a matrix product: a tile of the result, summed in registers.

`dense_tile` covers several rows. `sparse_tile` covers one, and skips the zeros of `a`. Both add
their terms in the same order, so the choice between them never changes a result. `listed_tile`
is for a row of `a` that is given as a list.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from hpsearch.nn.kernels.matrices import address, load, store
from hpsearch.nn.kernels.vectors import LANES, broadcast, multiply_add


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# The cells in one register. Arm's hold four, but it has twice as many as AVX2.
REGISTER = 2 * LANES if _has_avx512() else LANES
# Twelve sums, two registers of b and one cell of a fill AVX2's sixteen; AVX-512 has more.
DENSE_ROWS = 8 if REGISTER > LANES else 6
DENSE_COLUMNS = 2 * REGISTER
SPARSE_COLUMNS = 8 * REGISTER
# The zeros of this many cells are the bits of one word.
SPARSE_DEPTH = 64


class _Sums:
    """A tile of c while it is in registers."""

    def __init__(self, builder: ir.IRBuilder, c: Any, rows: int, columns: int, add: Any) -> None:
        self._builder, self._c = builder, c
        real = c.type.elements[0].pointee
        self._lanes = {j: min(REGISTER, columns - j) for j in range(0, columns, REGISTER)}
        self._sums = {
            (i, j): cgutils.alloca_once_value(builder, ir.VectorType(real, lanes)(None))
            for i in range(rows)
            for j, lanes in self._lanes.items()
        }
        with builder.if_then(add):
            for (i, j), total in self._sums.items():
                builder.store(load(builder, address(builder, c, i, j), self._lanes[j]), total)

    def add_products(self, column: list[ir.Value], b: ir.Value, k: ir.Value) -> None:
        """To row i, add the cell at `column[i]` times row k of b."""
        builder = self._builder
        right = {j: load(builder, address(builder, b, k, j), n) for j, n in self._lanes.items()}
        for (i, j), total in self._sums.items():
            left = broadcast(builder, builder.load(column[i]), self._lanes[j])
            builder.store(multiply_add(builder, left, right[j], builder.load(total)), total)

    def write(self) -> None:
        for (i, j), total in self._sums.items():
            store(self._builder, address(self._builder, self._c, i, j), self._builder.load(total))


def _for_each_size(builder: ir.IRBuilder, size: Any, largest: int, step: int) -> Iterator[int]:
    """Emit the loop's body once for each value of `size`, so that each can be unrolled."""
    done = builder.append_basic_block()
    cases = builder.switch(size, done)
    for value in range(step, largest + 1, step):
        block = builder.append_basic_block()
        cases.add_case(value, block)
        builder.position_at_end(block)
        yield value
        builder.branch(done)
    builder.position_at_end(done)


@contextmanager
def _for_each_bit(builder: ir.IRBuilder, word: ir.Value) -> Iterator[ir.Value]:
    """Emit a loop over the positions of the set bits, from the lowest."""
    left = cgutils.alloca_once_value(builder, word)
    loop, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(cgutils.is_true(builder, word), loop, done)
    builder.position_at_end(loop)
    bits = builder.load(left)
    yield builder.cttz(bits, cgutils.true_bit)
    bits = builder.and_(bits, builder.sub(bits, word.type(1)))
    builder.store(bits, left)
    builder.cbranch(cgutils.is_true(builder, bits), loop, done)
    builder.position_at_end(done)


@intrinsic
def dense_tile(
    _: Any, rows: Any, columns: Any, c: Any, a: Any, a_step: Any, b: Any, depth: Any, add: Any
) -> Any:
    """c = a b, or c += a b with `add`. The cells of a row of `a` are `a_step` apart."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        height, width, c, a, a_step, b, depth, add = values
        for columns in _for_each_size(builder, width, DENSE_COLUMNS, LANES):
            for rows in _for_each_size(builder, height, DENSE_ROWS, 1):
                sums = _Sums(builder, c, rows, columns, add)
                with cgutils.for_range(builder, depth) as loop:
                    k = builder.mul(loop.index, a_step)
                    column = [address(builder, a, i, k) for i in range(rows)]
                    sums.add_products(column, b, loop.index)
                sums.write()

    count = types.intp
    return types.void(count, count, c, a, count, b, count, types.boolean), emit


@intrinsic
def nonzero_bits(_: Any, a: Any, count: Any) -> Any:
    """A bit for each of a row's first `count` cells. It reads `SPARSE_DEPTH` of them."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        word = ir.IntType(SPARSE_DEPTH)
        cells = load(builder, address(builder, values[0], 0, 0), SPARSE_DEPTH)
        nonzero = builder.bitcast(builder.fcmp_unordered("!=", cells, cells.type(None)), word)
        counted = builder.lshr(word(-1), builder.sub(word(SPARSE_DEPTH), values[1]))
        return builder.and_(nonzero, counted)

    return types.int64(a, types.intp), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.intp(types.int64), emit


@intrinsic
def sparse_tile(_: Any, columns: Any, c: Any, a: Any, nonzero: Any, b: Any, add: Any) -> Any:
    """The same for one row, over the cells of `a` whose bits are set in `nonzero`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        width, c, a, nonzero, b, add = values
        for columns in _for_each_size(builder, width, SPARSE_COLUMNS, LANES):
            sums = _Sums(builder, c, 1, columns, add)
            with _for_each_bit(builder, nonzero) as k:
                sums.add_products([address(builder, a, 0, k)], b, k)
            sums.write()

    return types.void(types.intp, c, a, types.int64, b, types.boolean), emit


@intrinsic
def listed_tile(_: Any, columns: Any, c: Any, entries: Any, b: Any) -> Any:
    """c = a b for one row. `entries` holds a count, then each cell of `a` with its column."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        width, c, entries, b = values
        count, whole = builder.fptosi(builder.load(entries), width.type), width.type
        for columns in _for_each_size(builder, width, SPARSE_COLUMNS, LANES):
            sums = _Sums(builder, c, 1, columns, cgutils.false_bit)
            with cgutils.for_range(builder, count) as loop:
                entry = builder.gep(entries, [builder.mul(loop.index, whole(2))])
                k = builder.fptosi(builder.load(builder.gep(entry, [whole(2)])), whole)
                sums.add_products([builder.gep(entry, [whole(1)])], b, k)
            sums.write()

    return types.void(types.intp, c, entries, b), emit
