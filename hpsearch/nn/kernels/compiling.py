"""How kernels are compiled.

A `kernel` is compiled into its callers. A `routine` is compiled and cached by itself, and called
through a pointer, so that processes can share out the compiling and skip what they do not need.
An `entry_point` is what Python calls. The last two take their types from their annotations.
"""

import ctypes
import inspect
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from hpsearch.nn.kernels.cache import CachedCode
from hpsearch.nn.kernels.signatures import signature_of

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_PRECISIONS = {np.dtype("float32"): types.float32, np.dtype("float64"): types.float64}
_LOADING = threading.RLock()


def kernel(function: Callable[..., Any]) -> Any:
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """LLVM calls back into Python, where a KeyboardInterrupt would be printed and then lost."""
    usual, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            usual(*held[0])


class Compiled(ABC):
    """A function with machine code of its own, for each precision."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = function.__name__
        self._function = function
        self._caches: dict[np.dtype, CachedCode] = {}
        self._code: dict[np.dtype, Any] = {}

    def is_ready(self, dtype: np.dtype) -> bool:
        """Whether `load` has nothing to compile."""
        return dtype in self._code or self._cache(dtype).is_intact()

    def load(self, dtype: np.dtype, wait: bool = True) -> None:
        """Without `wait`, give up if another process is compiling it."""
        if dtype in self._code:
            return
        with _LOADING, _interrupt_held():
            signature = signature_of(self._function, _PRECISIONS[dtype])
            compiler = partial(self._compile, signature)
            if dtype not in self._code and (code := self._cache(dtype).load(compiler, wait)):
                self._link(dtype, code)
                self._code[dtype] = code

    def _cache(self, dtype: np.dtype) -> CachedCode:
        with _LOADING:
            if dtype not in self._caches:
                self._caches[dtype] = CachedCode(self._function, dtype.name)
            return self._caches[dtype]

    @abstractmethod
    def _compile(self, signature: Any, function: Callable[..., Any], cache: bool) -> Any: ...

    def _link(self, dtype: np.dtype, code: Any) -> None:  # noqa: B027
        """Let other kernels find it."""


class EntryPoint(Compiled):
    def __getitem__(self, dtype: np.dtype) -> Callable[..., Any]:
        """The function in this precision."""
        self.load(dtype)
        return self._code[dtype]

    def _compile(self, signature: Any, function: Callable[..., Any], cache: bool) -> Any:
        return numba.njit(signature, cache=cache, no_cfunc_wrapper=True, **_OPTIONS)(function)


class Routine(Compiled):
    """Its callers can be compiled without it, but it must be loaded before they reach the call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._pointers = {real: ctypes.c_void_p() for real in _PRECISIONS.values()}
        for real, pointer in self._pointers.items():
            binding.add_symbol(self._symbol(real), ctypes.addressof(pointer))
        typer = wraps(function)(lambda *given: self._signature_for(given).return_type)
        typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(self)(lambda _: typer)
        lower_builtin(self, types.VarArg(types.Any))(self._emit_call)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.__name__} exists only in compiled code")

    def _compile(self, signature: Any, function: Callable[..., Any], cache: bool) -> Any:
        return numba.cfunc(signature, cache=cache, **_OPTIONS)(function)

    def _link(self, dtype: np.dtype, code: Any) -> None:
        self._pointers[_PRECISIONS[dtype]].value = code.address

    def _symbol(self, real: types.Float) -> str:
        return f"hpsearch_{self.__name__}_{real}"

    def _signature_for(self, given: Sequence[Any]) -> Any:
        """The first argument, a matrix or a pointer, tells the precision."""
        return signature_of(self._function, given[0].dtype)

    def _emit_call(self, context: Any, builder: ir.IRBuilder, given: Any, values: Any) -> ir.Value:
        wanted, name = self._signature_for(given.args), self._symbol(given.args[0].dtype)
        values = [
            context.cast(builder, *each)
            for each in zip(values, given.args, wanted.args, strict=True)
        ]
        kind = ir.FunctionType(context.get_value_type(wanted.return_type), [v.type for v in values])
        pointer = builder.module.globals.get(name) or cgutils.add_global_variable(
            builder.module, kind.as_pointer(), name
        )
        return builder.call(builder.load(pointer), values)


entry_point, routine = EntryPoint, Routine


def load_all(functions: Sequence[Compiled], dtype: np.dtype) -> None:
    """Processes that do this at once share the compiling. List the slowest to compile first."""
    for wait in (False, True):
        for function in functions:
            function.load(dtype, wait)
