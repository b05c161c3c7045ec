"""Importing scikit-learn without `scipy.stats`, which takes half of its time."""

import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

_STATS = "scipy.stats"


def import_sklearn() -> None:
    """scikit-learn has `import scipy.stats` at its top, and SciPy loads that on first use anyway.

    So a stand-in answers that one statement. It is gone afterwards, and no other thread sees it.
    """
    if _STATS in sys.modules or threading.active_count() > 1:
        return

    def withdraw() -> None:
        if sys.modules.get(_STATS) is stand_in:
            del sys.modules[_STATS]

    def from_the_real_one(name: str) -> Any:
        if name.startswith("__") and name != "__path__":  # Only someone who lists modules asks.
            raise AttributeError(name)
        withdraw()
        return getattr(import_module(_STATS), name)

    sys.modules[_STATS] = stand_in = ModuleType(_STATS)
    vars(stand_in)["__getattr__"] = from_the_real_one
    try:
        import_module("sklearn")
    finally:
        withdraw()
