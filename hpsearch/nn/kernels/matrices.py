"""A Numba type for a row-major matrix that is just a pointer and a row stride.

`m[i, j]` reads or writes the vector of eight cells that starts at row i, column j, and
`row(m, i)[j]` the single cell. Unlike an array view, it costs nothing to make or to pass.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from hpsearch.nn.kernels.vectors import LANES, Vector, shuffle


class MatrixType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(name=f"Matrix({dtype})")


@register_model(MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: MatrixType) -> None:
        members = [("cells", types.CPointer(kind.dtype)), ("stride", types.intp)]
        super().__init__(manager, kind, members)


make_attribute_wrapper(MatrixType, "cells", "cells")
make_attribute_wrapper(MatrixType, "stride", "stride")


def address(builder: ir.IRBuilder, m: ir.Value, i: ir.Value | int, j: ir.Value | int) -> ir.Value:
    cells, stride = builder.extract_value(m, 0), builder.extract_value(m, 1)
    i, j = (stride.type(index) if isinstance(index, int) else index for index in (i, j))
    return builder.gep(cells, [builder.add(builder.mul(i, stride), j)])


def load(builder: ir.IRBuilder, cell: ir.Value, lanes: int = LANES) -> ir.Value:
    vector = ir.VectorType(cell.type.pointee, lanes)
    return builder.load(builder.bitcast(cell, vector.as_pointer()), align=4)


def store(builder: ir.IRBuilder, cell: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.bitcast(cell, vector.type.as_pointer()), align=4)


@type_callable(operator.getitem)
def _type_read(_: Any) -> Any:
    return lambda m, index: Vector(m.dtype) if isinstance(m, MatrixType) else None


@type_callable(operator.setitem)
def _type_write(_: Any) -> Any:
    return lambda m, index, value: types.none if isinstance(m, MatrixType) else None


@lower_builtin(operator.getitem, MatrixType, types.BaseTuple)
def _read(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    m, index = values
    return load(builder, address(builder, m, *cgutils.unpack_tuple(builder, index, 2)))


@lower_builtin(operator.setitem, MatrixType, types.BaseTuple, Vector)
def _write(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    m, index, vector = values
    store(builder, address(builder, m, *cgutils.unpack_tuple(builder, index, 2)), vector)
    return context.get_dummy_value()


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a contiguous array, which the caller keeps alive."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def matrix(_: Any, memory: Any, offset: Any, stride: Any) -> Any:
    """The matrix that starts `offset` cells after the pointer `memory`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return cgutils.make_anonymous_struct(
            builder, [builder.gep(values[0], [values[1]]), values[2]]
        )

    return MatrixType(memory.dtype)(memory, types.intp, types.intp), emit


@intrinsic
def corner(_: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i:, j:]`, as NumPy would write it."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.insert_value(values[0], address(builder, *values), 0)

    return m(m, types.intp, types.intp), emit


@intrinsic
def row(_: Any, m: Any, i: Any) -> Any:
    """A pointer to row i, for single cells."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return address(builder, values[0], values[1], 0)

    return types.CPointer(m.dtype)(m, types.intp), emit


@intrinsic
def copy_cells(_: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, itemsize=target.dtype.bitwidth // 8)

    return types.void(target, source, types.intp), emit


@intrinsic
def prefetch(_: Any, m: Any, i: Any, j: Any) -> Any:
    """Start to bring a cell into the first-level cache. Any address is allowed."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        cell = builder.bitcast(address(builder, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cell.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [cell, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(m, types.intp, types.intp), emit


@intrinsic
def transpose_square(_: Any, target: Any, source: Any) -> Any:
    """`target[:8, :8] = source[:8, :8].T`, in registers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        rows = [load(builder, address(builder, values[1], i, 0)) for i in range(LANES)]
        for size in (1, 2, 4):  # Swap the off-diagonal blocks of each size.
            upper = [j - size + LANES if j & size else j for j in range(LANES)]
            lower = [j + LANES if j & size else j + size for j in range(LANES)]
            for i in (i for i in range(LANES) if not i & size):
                a, b = rows[i], rows[i + size]
                rows[i] = shuffle(builder, a, b, upper)
                rows[i + size] = shuffle(builder, a, b, lower)
        for i, vector in enumerate(rows):
            store(builder, address(builder, values[0], i, 0), vector)

    return types.void(target, source), emit


@intrinsic
def as_words(_: Any, cells: Any) -> Any:
    """The same memory, for 64-bit integers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(cells), emit


@intrinsic
def advanced(_: Any, start: Any, count: Any) -> Any:
    """The pointer `count` items after `start`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.gep(values[0], [values[1]])

    return start(start, types.intp), emit
