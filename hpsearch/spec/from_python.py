"""What a caller hands to `run_study` that no study file can hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hpsearch.utils.errors import InputError

FRAMES = {"path": Path("<data frame>"), "test": Path("<test frame>")}
"""What stands for a frame under each key of `data`. The run folder keeps no copy of it."""


@dataclass(frozen=True)
class FromPython:
    data: Any = None
    test: Any = None
    function: Callable[..., Any] | None = None

    @property
    def frames(self) -> dict[Path, Any]:
        """The frames, by the path that stands for each. None is a frame that was not given."""
        return {FRAMES["path"]: self.data, FRAMES["test"]: self.test}

    def named_in(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """The study, with these in place of any files or function that it names."""
        study = dict(written)
        if self.function is not None:
            study["function"] = f"<{_name(self.function)}>"
        paths = {key: str(path) for key, path in FRAMES.items() if self.frames[path] is not None}
        if paths and "function" in study:
            raise InputError("a function gets no frame. Let it use the frame as any variable.")
        if paths and isinstance(section := study.get("data") or {}, dict):
            others = {k: v for k, v in section.items() if k != "dataset" or "path" not in paths}
            study["data"] = others | paths
        return study


NOTHING = FromPython()


def _name(function: Any) -> str:
    if not callable(function):
        raise InputError(
            f"pass the function itself, not a {type(function).__name__}, as in function=train."
        )
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("<>")
