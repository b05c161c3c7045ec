"""Digests of functions and classes in memory, as a notebook makes them, with all that they use.

They follow what a worker gets: a copy of whatever cannot be imported, and the files of the rest.
"""

import dis
import hashlib
import inspect
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache, partial, reduce
from importlib.machinery import SourceFileLoader
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from hpsearch.objectives.shipping import Variables, plain_function
from hpsearch.objectives.sources import is_installed, local_sources
from hpsearch.search.storage.identity import Sources
from hpsearch.utils.errors import InputError

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
# Their state moves with every draw, and differs in every process if they have no seed.
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_BOOKKEEPING = {"__module__", "__firstlineno__", "__slotnames__", "__dict__", "__weakref__"}
_BOOKKEEPING |= {"_abc_impl", "__annotations__", "__dataclass_fields__", "__doc__"}
_VALUES = (int, float, str, np.number, np.ndarray, pd.DataFrame, pd.Series)
_ADDERS = ("append", "extend", "add")


class LiveCode:
    """Digests that are the same in every process, and do not depend on comments or line numbers.

    Code that `runs_here` may count its calls, so the variables that it writes are left out.
    """

    def __init__(self, runs_here: bool = False) -> None:
        self._runs_here = runs_here
        self._modules: set[str] = set()
        self._written: set[str] = set()
        self._names: set[str] = set()
        self._classes: list[type] = []
        self._functions: list[FunctionType] = []
        self._path: set[int] = set()
        self._known: dict[int, tuple[Any, str]] = {}

    @property
    def files(self) -> Sources:
        """The digests of the user's own modules that the values so far come from or import."""
        return local_sources(sorted(self._modules))

    def variables(self) -> Variables:
        """What the values so far may read from the user's modules and their classes.

        The caller may have set any of it since the import, as in `config.EPOCHS = 50`.
        """
        found: Variables = {}
        while new := {key: each for key, each in self._named() if key not in found}:
            found |= new
            for each in new.values():
                self.digest(each)
        return found

    def sources_of(self, variables: Variables) -> Sources:
        """The digests of those that are neither the code's own state nor a module's definitions."""
        return {
            ".".join(filter(None, key)): [self.digest(each)]
            for key, each in variables.items()
            if key[-1] not in self._written and not _is_defined_as(each, key)
        }

    def refuse_outdated(self) -> None:
        """Raise if a worker would import other code than this process has."""
        compiled = cache(_code_in)
        for function in self._functions:
            home = sys.modules.get(function.__globals__.get("__name__", ""))
            code = function.__code__
            is_plain = type(getattr(home, "__loader__", None)) is SourceFileLoader
            if not (home and is_plain and _is_in_a_file(home, function)) or is_installed(home):
                continue
            in_file = compiled(home) if code.co_filename == home.__file__ else []
            namesakes = (each for each in in_file if each.co_name == code.co_name)
            if in_file and self.digest(code) not in map(self.digest, namesakes):
                raise InputError(
                    f"{home.__name__}.{code.co_name} was edited since it was imported, and workers "
                    "would run the file's version. Reload the module, or restart Python.",
                    "function",
                )

    def _named(self) -> Iterator[tuple[tuple[str, str, str], Any]]:
        modules = filter(None, map(sys.modules.get, self._modules - {"__main__"}))
        holders: list[Any] = [(m.__name__, "", m) for m in modules if not is_installed(m)]
        holders += [(each.__module__, each.__name__, each) for each in self._classes]
        for home, owner, holder in holders:
            for name in sorted(self._names & vars(holder).keys()):
                each = vars(holder)[name]
                is_method = owner and hasattr(each, "__get__")
                if not (name.startswith("__") or is_method or isinstance(each, ModuleType)):
                    yield (home, owner, name), each

    def digest(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return repr(value)
        if (key := id(value)) in self._path:
            return "itself"
        if key not in self._known:
            self._path.add(key)
            found = hashlib.sha256(type(value).__name__.encode())
            with suppress(Exception):  # What cannot be taken apart is known by its type.
                for part in self._parts(value):
                    found.update(self.digest(part).encode() + b"\0")
            self._path.remove(key)
            self._known[key] = value, found.hexdigest()  # Holding the value keeps its ID unique.
        return self._known[key][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, ModuleType):
            # `import package.part` binds only the package's name.
            inside = [name for name in list(sys.modules) if name.startswith(f"{value.__name__}.")]
            self._modules.update([] if is_installed(value) else [value.__name__, *inside])
            return [value.__name__]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if hasattr(type(value), "__get__") and hasattr(value, "func"):  # As cached_property.
            return [value.func]
        if "__wrapped__" in dir(value):  # As staticmethod and lru_cache.
            return [value.__wrapped__]
        return () if isinstance(value, _GENERATORS) else self._content(value)

    def _content(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple):
            return value
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if type(value) is dict:
            return sorted(f"{self.digest(key)} {self.digest(each)}" for key, each in value.items())
        if isinstance(value, pd.DataFrame):
            return [value.index, *value.items()]
        if hasattr(value, "__array__"):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            if array.dtype.kind in "OVT":
                return [array.tolist()]
            content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            return [array.dtype.str, array.shape, content.hexdigest()]
        pickled = value.__reduce_ex__(4)
        return [type(value), *(list(e) if isinstance(e, Iterator) else e for e in pickled)]

    def _definition(self, value: FunctionType | type) -> Iterator[Any]:
        yield value.__name__
        module = sys.modules.get(value.__module__)
        is_imported = value.__module__ != "__main__" and _found_in(module, value) is value
        if is_imported and module and is_installed(module):
            yield value.__module__.partition(".")[0]
            return
        if is_imported:
            self._modules.add(value.__module__)
        if isinstance(value, type):
            if is_imported and "." not in value.__qualname__ and not issubclass(value, Enum):
                self._classes.append(value)
            own = {name: each for name, each in vars(value).items() if name not in _BOOKKEEPING}
            # scikit-learn generates these as a class is made or used.
            own = {name: each for name, each in own.items() if not name.endswith("_request")}
            methods = {n: e for n, e in own.items() if callable(e) or hasattr(e, "__get__")}
            yield from (value.__bases__, methods)
            yield {} if is_imported else self._unwritten(own)
            return
        self._functions.append(value)
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        names = self._read(value.__code__)
        around = {name: value.__globals__[name] for name in names & value.__globals__.keys()}
        if (home := sys.modules.get(value.__globals__.get("__name__", ""))) and (
            is_installed(home) or (vars(home) is value.__globals__ and _is_in_a_file(home, value))
        ):
            around = {}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                around[name] = cell.cell_contents
        yield self._unwritten(around)

    def _read(self, code: CodeType) -> set[str]:
        """The globals that code reads. What it imports and writes is noted."""
        names, package = set(), ""
        self._names.update(code.co_names, (each for each in code.co_consts if type(each) is str))
        for step, after in pairwise(dis.get_instructions(code)):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                self._modules.add(package := step.argval)
            elif step.opname == "IMPORT_FROM":
                self._modules.add(f"{package}.{step.argval}")
            is_stored = step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
            if self._runs_here and (is_stored or after.argval in _ADDERS):
                self._written.add(str(step.argval))
        inner = (self._read(each) for each in code.co_consts if isinstance(each, CodeType))
        return names.union(*inner)

    def _unwritten(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in variables.items() if name not in self._written}


def _found_in(module: ModuleType | None, value: FunctionType | type) -> Any:
    return reduce(lambda at, name: getattr(at, name, None), value.__qualname__.split("."), module)


def _is_in_a_file(module: ModuleType, function: FunctionType) -> bool:
    """Whether it is at the top of an importable module or of one of its classes."""
    return module.__name__ != "__main__" and "<" not in function.__qualname__


def _code_in(module: ModuleType) -> list[CodeType]:
    """All the code in a module's file as it stands. A worker will say why it cannot be read."""
    found: list[CodeType] = []
    with suppress(OSError, SyntaxError):
        file = str(module.__file__)
        found.append(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True))
    for code in found:
        found += (each for each in code.co_consts if isinstance(each, CodeType))
    return found


def _is_defined_as(value: Any, key: tuple[str, str, str]) -> bool:
    return (getattr(value, "__module__", None), "", getattr(value, "__name__", None)) == key


def function_sources(function: Callable[..., Any], name: str) -> tuple[Sources, Variables]:
    """What identifies the function, and the variables that a worker needs beside its copy."""
    own = [_text_digest(function), LiveCode().digest(function)]
    code = LiveCode(runs_here=True)  # The caller may have tried it.
    code.digest(function)
    variables = code.variables()
    code.refuse_outdated()
    sources = {f"The function {name}, or a value that it uses,": own} | code.sources_of(variables)
    return sources | code.files, variables


def _text_digest(function: Callable[..., Any]) -> str:
    """A digest of its source, and of the numbers, texts and tables that it takes from around it."""
    plain, source, around = plain_function(function), "", {}
    with suppress(OSError, TypeError):  # It was typed at a prompt, or is compiled.
        source = inspect.getsource(plain)
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(plain)
        around = {**found.globals, **found.nonlocals}
    if isinstance(function, partial):
        around |= function.keywords
        around |= {f"argument {i}": each for i, each in enumerate(function.args)}
    values = {key: each for key, each in around.items() if isinstance(each, _VALUES)}
    return str(joblib.hash([source, values]))
