"""Keeping the garbage collector away from what imports make, which is there to stay."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Collect nothing meanwhile, and count what exists afterwards as old."""
    if not gc.isenabled() or gc.get_freeze_count():  # The caller has its own arrangement.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Into the oldest generation, unexamined.
        gc.enable()
