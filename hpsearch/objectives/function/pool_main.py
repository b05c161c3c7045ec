"""A main module for the processes that a notebook's function starts by spawn or forkserver.

They find the function's helpers by running the main module's file, and a notebook has none.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

_SCRIPT = """\
import pathlib, sys
from hpsearch.objectives.shipping import unpacked
unpacked(pathlib.Path(__file__).with_name("function").read_bytes())
globals().update({k: v for k, v in vars(sys.modules["__main__"]).items() if k[:2] != "__"})
"""


@contextmanager
def main_file_for(packed: bytes) -> Iterator[None]:
    """The file is written only if it is asked for, since the function may hold much data."""
    main = vars(sys.modules["__main__"])
    with ExitStack() as stack:

        @cache
        def attribute(name: str) -> str:
            if name != "__file__":
                raise AttributeError(f"module '__main__' has no attribute {name!r}")
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="hpsearch-")))
            (folder / "function").write_bytes(packed)
            (folder / "notebook.py").write_text(_SCRIPT)
            return str(folder / "notebook.py")

        if main.setdefault("__getattr__", attribute) is attribute:
            stack.callback(main.pop, "__getattr__", None)
        yield
