"""Numbers as a user's code gives them."""

from contextlib import suppress
from numbers import Integral
from typing import Any


def as_number(given: Any) -> Any:
    """NumPy's scalars and PyTorch's tensors of one element as plain numbers. The rest stay."""
    if isinstance(given, bool | str) or not hasattr(given, "__float__"):
        return given
    with suppress(TypeError, ValueError, RuntimeError):
        return int(given) if isinstance(given, Integral) else float(given)
    return given
