"""Studies that tune a Python function."""

import inspect
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from inspect import Parameter
from typing import Any

import joblib
import numpy as np
import pandas as pd

from hpsearch.objectives import shipping
from hpsearch.objectives.base import RunContext
from hpsearch.objectives.command.placeholders import BUILT_IN
from hpsearch.objectives.function.live_code import LiveCode
from hpsearch.objectives.function.objective import FunctionObjective
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.sources import forget_if_edited, local_sources
from hpsearch.search.job import Objective
from hpsearch.search.storage.identity import SOURCES, Identity, Sources
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

_KEY = "function"
_VALUES = (int, float, str, np.number, np.ndarray, pd.DataFrame, pd.Series)
Function = Callable[..., Any]


class FunctionKind(ProgramKind):
    def _objective(
        self, spec: StudySpec, space: Space, context: RunContext
    ) -> tuple[Objective, Identity]:
        path, given = str(spec.function).replace(":", "."), context.from_python.function
        module, _, name = path.strip("<>").rpartition(".")
        function = given or _imported(path, spec)
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise InputError("it is async. Wrap it in a function that calls asyncio.run.", _KEY)
        if spec.search.cluster:
            home = getattr(shipping.plain_function(function), "__module__", None)
            shipping.send_whole_if_local(home or "", spec.directory)
        objective = FunctionObjective(
            shipping.packed(function),
            spec.metrics,
            spec.model,
            _built_in_arguments(function, spec, space),
            context.trials_folder,
            None if given else spec.directory,
            spec.search.pruner.counts_reports,
        )
        if given:
            return objective, {_KEY: name, SOURCES: _live_sources(given, name)}
        files = local_sources([module.removesuffix(".py")], spec.directory)
        return objective, {_KEY: name, SOURCES: files | {"the function's module": [module]}}


def _imported(path: str, spec: StudySpec) -> Function:
    module_name, _, name = path.rpartition(".")
    if path.startswith("<"):
        raise InputError(
            "this study got its function from Python. Pass it to run_study again, or name one "
            "in a module, as in train.objective.",
            _KEY,
        )
    if not module_name or module_name.startswith(".") or name == "py" or "/" in path:
        raise InputError("write the module and the function, as in train.objective.", _KEY)
    forget_if_edited(module_name.removesuffix(".py"), spec.directory)
    with chdir(spec.directory):
        module = shipping.import_beside(module_name.removesuffix(".py"), spec.directory, _KEY)
    if not callable(function := getattr(module, name, None)):
        known = [each for each, found in vars(module).items() if inspect.isfunction(found)]
        hint = f" {did_you_mean(name, known)}" if known else ""
        raise InputError(f"{module_name} has no function {name}.{hint}", _KEY)
    return function


def _built_in_arguments(function: Function, spec: StudySpec, space: Space) -> list[str]:
    """Those that it needs and the study does not set. Any other mismatch is refused."""
    parameters = inspect.signature(function).parameters.values()
    by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    named = {each.name: each for each in parameters if each.kind in by_name}
    keys = {name: f"model.{name}" for name in spec.model}
    keys |= {name: f"space.{name}" for name in space.dimensions}
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in parameters)
    for name, key in keys.items():
        if name not in named and not takes_any:
            hint = f" {did_you_mean(name, named)}" if named else ""
            if list(named) == ["trial"]:
                hint = f" Write `def objective({', '.join(keys)})`: here `trial` is only a number."
            message = "the function has no such argument. It gets each setting by its name."
            raise InputError(f"{message}{hint}", key)
    required = [name for name, each in named.items() if each.default is Parameter.empty]
    for name in required:
        if name not in keys and name not in BUILT_IN:
            message = f"it needs '{name}'. Add that to `space` or `model`, or give it a default."
            raise InputError(message, _KEY)
        if name in space.dimensions and space.dimensions[name].when:
            message = "this is left out when its condition fails, so the function needs a default."
            raise InputError(message, keys[name])
    return [name for name in required if name not in keys]


def _live_sources(function: Function, name: str) -> Sources:
    code = LiveCode()
    own = [_text_digest(function), code.digest(function)]
    return {f"The function {name}, or a value that it uses,": own} | code.files


def _text_digest(function: Function) -> str:
    """Of its source, and of the numbers, texts and tables that it takes from around it."""
    plain, source, around = shipping.plain_function(function), "", {}
    with suppress(OSError, TypeError):  # It was typed at a prompt, or is compiled.
        source = inspect.getsource(plain)
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(plain)
        around = {**found.globals, **found.nonlocals}
    if isinstance(function, partial):
        around |= function.keywords | {
            f"argument {i}": each for i, each in enumerate(function.args)
        }
    values = {key: each for key, each in around.items() if isinstance(each, _VALUES)}
    return str(joblib.hash([source, values]))
