"""What a sweep's program imports as `wandb`: the real package, with its numbers copied to a file.

This runs in the program's own Python, which may be old and lack hpsearch.
"""

import atexit
import functools
import importlib
import json
import os
import sys
from collections.abc import Mapping
from typing import Any, Iterator  # noqa: UP035

_NAMES = set(json.loads(os.environ.get("HPSEARCH_WANDB_NAMES", "[]")))
_FILE = os.environ.get("HPSEARCH_WANDB_FILE", os.devnull)
_unwritten: "dict[str, float]" = {}
_summaries: "dict[str, dict[str, Any]]" = {}
"""For a name with `define_metric(summary="min")`, the least so far. The same for "max"."""


def _numbers(data: Any, prefix: str = "") -> "Iterator[tuple[str, float]]":
    for key, value in data.items() if isinstance(data, Mapping) else ():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}.")
        elif not isinstance(value, (str, bool)):
            try:
                yield f"{prefix}{key}", float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, RuntimeError, OverflowError):
                continue  # A picture, a table or an array.


def _copy(data: Any, is_a_step: bool) -> None:
    numbers = dict(_numbers(data))
    for name in numbers.keys() & _summaries.keys():
        for kind, best in _summaries[name].items():
            so_far = [numbers[name]] if best is None else [best, numbers[name]]
            numbers[f"{name}.{kind}"] = _summaries[name][kind] = (max, min)[kind == "min"](so_far)
    _unwritten.update(numbers)
    if _NAMES.intersection(numbers):  # The rest waits, as it may come after every batch.
        _write(is_a_step)


@atexit.register
def _write(is_a_step: bool = False) -> None:
    if _unwritten:
        row = dict(_unwritten) if is_a_step else {**_unwritten, "step": "summary"}
        _unwritten.clear()
        with open(_FILE, "a") as file:  # noqa: PTH123
            file.write(json.dumps(row) + "\n")


def _follow(run: Any) -> None:
    log, define, summary = run.log, getattr(run, "define_metric", None), type(run.summary)

    @functools.wraps(log)
    def logged(data: Any = None, *others: Any, **options: Any) -> Any:
        returned = log(data, *others, **options)
        _copy(data, is_a_step=True)
        return returned

    def defined(name: str, *others: Any, **options: Any) -> Any:
        kinds = [each for each in ("min", "max") if each in str(options.get("summary"))]
        _summaries[name] = dict.fromkeys(kinds)
        return define(name, *others, **options)  # type: ignore[misc]

    def updated(self: Any, data: Any, update: Any = summary.update) -> None:
        update(self, data)
        _copy(data, is_a_step=False)

    logged.is_followed = True  # type: ignore[attr-defined]
    run.log, run.define_metric = _real.log, _real.define_metric = logged, defined
    if summary is not dict and summary.update.__name__ != updated.__name__:
        summary.update = updated


def _init(*arguments: Any, **options: Any) -> Any:
    if options.get("mode") not in (None, "disabled"):
        options["mode"] = "offline"
    run = _real_init(*arguments, **options)
    if not hasattr(run.log, "is_followed"):
        _follow(run)
    return run


# This module must stay alive, though the real one takes its name.
_path, _this = list(sys.path), sys.modules.pop("wandb")
sys.path[:] = [each for each in _path if each != os.path.dirname(__file__)]  # noqa: PTH120
try:
    _real: Any = importlib.import_module("wandb")
finally:
    sys.path[:] = [*_path, *(each for each in sys.path if each not in _path)]
_real_init = _real.init
_real.init = functools.wraps(_real_init)(_init)
