"""The annotations from which routines and entry points get their Numba types.

Each holds a function from the precision, `float32` or `float64`, to the type.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import numba
import numpy as np
from numba import types

from hpsearch.nn.kernels.matrices import MatrixType
from hpsearch.nn.kernels.records import FACTORS, FRONT, HEAD, LAYER, LOOKUP, WAVES

_PLAIN = {int: types.intp, float: types.float64, bool: types.boolean, None: types.none}


def array(dimensions: int, dtype: Any = None, writable: bool = False) -> Callable[[Any], Any]:
    """A contiguous array, of the precision unless `dtype` is given."""
    own = None if dtype is None else numba.from_dtype(np.dtype(dtype))
    return lambda real: types.Array(own or real, dimensions, "C", readonly=not writable)


Matrix = Annotated[Any, MatrixType]
Cells = Annotated[Any, types.CPointer]
RowNumbers = Annotated[Any, lambda _: types.CPointer(types.intp)]

Layer = Annotated[Any, lambda _: numba.from_dtype(LAYER)]
Head = Annotated[Any, lambda _: numba.from_dtype(HEAD)]
Lookup = Annotated[Any, lambda _: numba.from_dtype(LOOKUP)]
Waves = Annotated[Any, lambda _: numba.from_dtype(WAVES)]
Factors = Annotated[Any, lambda _: numba.from_dtype(FACTORS)]
Front = Annotated[Any, lambda _: numba.from_dtype(FRONT)]
Layers = Annotated[np.ndarray, array(1, LAYER)]

Array1D = Annotated[np.ndarray, array(1)]
Array2D = Annotated[np.ndarray, array(2)]


def signature_of(function: Callable[..., Any], real: types.Float) -> Any:
    declared = inspect.signature(function)
    arguments = [_numba_type(each.annotation, real) for each in declared.parameters.values()]
    return _numba_type(declared.return_annotation, real)(*arguments)


def _numba_type(annotation: Any, real: types.Float) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1](real)
    if get_origin(annotation) is tuple:
        return types.Tuple([_PLAIN[each] for each in get_args(annotation)])
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    fields = [_PLAIN[each] for each in annotation.__annotations__.values()]  # A NamedTuple.
    return types.BaseTuple.from_types(fields, annotation)
