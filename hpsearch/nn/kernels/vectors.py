"""A Numba type for eight floats at once, with arithmetic, `exp`, a cosine and random numbers.

It is LLVM's portable vector: one AVX register, or two on Arm. A plain number on either side of
an operator stands for eight copies of itself.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_INT32 = ir.IntType(32)
# Lets LLVM fuse a product and a sum, and nothing else that would change the rounding.
_FUSE = ("contract",)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def constant(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [ir.Constant(kind.element, value)] * LANES)


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, lanes: int = LANES) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    return shuffle(builder, builder.insert_element(blank, scalar, _INT32(0)), blank, [0] * lanes)


def multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _lanewise(function: Callable[..., Any], arity: int, emit: Callable[..., ir.Value]) -> None:
    """Teach Numba `function` on any mix of vectors and numbers; `emit` sees vectors only."""

    def result(*operands: types.Type) -> Vector | None:
        if all(isinstance(each, Vector | types.Number) for each in operands):
            return next((each for each in operands if isinstance(each, Vector)), None)
        return None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        dtype = signature.return_type.dtype
        operands = [
            value
            if isinstance(kind, Vector)
            else broadcast(builder, context.cast(builder, value, kind, dtype))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *operands)

    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        4: lambda a, b, c, d: result(a, b, c, d),
    }
    type_callable(function)(lambda _: typers[arity])
    for kinds in itertools.product([Vector, types.Number], repeat=arity):
        if Vector in kinds:
            lower_builtin(function, *kinds)(lower)


def _operation(emit: Callable[..., ir.Value]) -> Callable[..., Any]:
    """Turn a function that emits code for vectors into one that kernels call."""

    def stub(*operands: Any) -> Any:
        raise TypeError(f"{emit.__name__} exists only in compiled code")

    stub.__name__ = stub.__qualname__ = emit.__name__
    _lanewise(stub, emit.__code__.co_argcount - 1, emit)
    return stub


def _add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(a, b, flags=_FUSE)


def _subtract(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fsub(a, b, flags=_FUSE)


def _multiply(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fmul(a, b, flags=_FUSE)


# These two pass on a NaN in `a`, so that divergence shows.
def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _smaller(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


for _symbols, _emit in [
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
    ((operator.truediv,), ir.IRBuilder.fdiv),
]:
    for _symbol in _symbols:
        _lanewise(_symbol, 2, _emit)

maximum = _operation(_larger)
minimum = _operation(_smaller)


def _is_single(vector: ir.Value) -> bool:
    return isinstance(vector.type.element, ir.FloatType)


def _call_llvm(builder: ir.IRBuilder, name: str, x: ir.Value) -> ir.Value:
    full_name = f"llvm.{name}.v{LANES}f{32 if _is_single(x) else 64}"
    kind = ir.FunctionType(x.type, [x.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [x])


@_operation
def sqrt(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _call_llvm(builder, "sqrt", x)


@_operation
def absolute(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _call_llvm(builder, "fabs", x)


@_operation
def if_less(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation
def exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """eˣ = 2ⁿ eʳ with |r| ≤ ½ ln 2, and eʳ by its series. It saturates instead of overflowing."""
    bits, mantissa, bias, degree = (32, 23, 127, 6) if _is_single(x) else (64, 52, 1023, 12)
    integers = ir.VectorType(ir.IntType(bits), LANES)

    def number(value: float) -> ir.Constant:
        return constant(x.type, value)

    limit = (bias - 2) * math.log(2)
    x = _smaller(builder, _larger(builder, x, number(-limit)), number(limit))
    # Adding this rounds to a whole number and leaves n + bias in the lowest bits.
    rounder = number(1.5 * 2**mantissa + bias)
    rounded = multiply_add(builder, x, number(1 / math.log(2)), rounder)
    n = builder.fsub(rounded, rounder)
    coarse_ln2 = 355 / 512  # So few bits that its product with n is exact.
    r = multiply_add(builder, n, number(-coarse_ln2), x)
    r = multiply_add(builder, n, number(coarse_ln2 - math.log(2)), r)
    # Two terms at a time, in powers of r², which halves the chain of steps that wait on each other.
    square, series = builder.fmul(r, r), number(1 / math.factorial(degree))
    for power in reversed(range(0, degree, 2)):
        even, odd = (number(1 / math.factorial(each)) for each in (power, power + 1))
        series = multiply_add(builder, series, square, multiply_add(builder, odd, r, even))
    two_to_n = builder.shl(builder.bitcast(rounded, integers), constant(integers, mantissa))
    return builder.fmul(series, builder.bitcast(two_to_n, x.type))


@_operation
def cosine_of_turns(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """cos 2πx = sin 2πr with r = ¼ − |x − the nearest whole number|, and that by its series."""
    nearest = _call_llvm(builder, "floor", builder.fadd(x, constant(x.type, 0.5)))
    r = builder.fsub(constant(x.type, 0.25), _call_llvm(builder, "fabs", builder.fsub(x, nearest)))
    square, series = builder.fmul(r, r), constant(x.type, 0)
    for term in reversed(range(6 if _is_single(x) else 11)):
        factor = (-1) ** term * math.tau ** (2 * term + 1) / math.factorial(2 * term + 1)
        series = multiply_add(builder, series, square, constant(x.type, factor))
    return builder.fmul(series, r)


def _reduction(combine: Callable[..., ir.Value]) -> Any:
    def reduce(_: Any, vector: Vector) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            (x,) = values
            for distance in (4, 2, 1):
                partners = [lane ^ distance for lane in range(LANES)]
                x = combine(builder, x, shuffle(builder, x, x, partners))
            return builder.extract_element(x, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


sum_of = _reduction(_add)
product_of = _reduction(_multiply)
largest_of = _reduction(_larger)


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """Eight copies of `value`, in the precision of `like`: a vector, a matrix or a pointer."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return broadcast(builder, values[1])

    return Vector(like.dtype)(like, like.dtype), emit


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, ..., 7."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kind = context.get_value_type(signature.return_type)
        return ir.Constant(kind, [ir.Constant(kind.element, lane) for lane in range(LANES)])

    return Vector(like.dtype)(like), emit


def _random_bits(builder: ir.IRBuilder, counter: ir.Value, bits: int) -> ir.Value:
    """The top bits of a hash (Chris Wellons's lowbias32) of eight consecutive counters."""
    words = ir.VectorType(_INT32, LANES)
    first = broadcast(builder, builder.trunc(counter, _INT32))
    x = builder.add(first, ir.Constant(words, list(range(LANES))))
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = builder.xor(x, builder.lshr(x, constant(words, shift)))
        x = builder.mul(x, constant(words, multiplier))
    return builder.lshr(x, constant(words, 32 - bits))


UNIFORM_RANGE = 2**24


@intrinsic
def uniform(_: Any, like: Any, counter: Any) -> Any:
    """Whole numbers below `UNIFORM_RANGE` that depend only on `counter` to `counter + 7`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kind = context.get_value_type(signature.return_type)
        return builder.sitofp(_random_bits(builder, values[1], 24), kind)

    return Vector(like.dtype)(like, types.int64), emit


QUANTILES = 2**12


@intrinsic
def draw(_: Any, table: Any, counter: Any) -> Any:
    """Random entries of a table of `QUANTILES` numbers, from counters as in `uniform`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        positions = _random_bits(builder, values[1], 12)
        drawn = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in map(_INT32, range(LANES)):
            entry = builder.gep(values[0], [builder.extract_element(positions, lane)])
            drawn = builder.insert_element(drawn, builder.load(entry), lane)
        return drawn

    return Vector(table.dtype)(table, types.int64), emit


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set x86's floating-point control word and return the old one. Elsewhere, do nothing.

    Decaying velocities become denormal, which many x86 processors handle a hundred times slower.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        if not binding.get_process_triple().startswith("x86_64"):
            return values[0]
        old = cgutils.alloca_once(builder, _INT32)
        new = cgutils.alloca_once_value(builder, values[0])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, slot in (("llvm.x86.sse.stmxcsr", old), ("llvm.x86.sse.ldmxcsr", new)):
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
        return builder.load(old)

    return types.uint32(types.uint32), emit


# The usual control word, with "flush to zero" and "denormals are zero" switched on.
FLUSH_DENORMALS = 0x1F80 | 0x8040
