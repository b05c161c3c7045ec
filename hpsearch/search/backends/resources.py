"""What one slot of a backend, which runs one job at a time, may use."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from hpsearch.utils.machine import CORE_LIMIT

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Resources(NamedTuple):
    threads: int | None = 1
    """The thread limit. None leaves the user's own settings, and else every core."""
    is_default: bool = False
    """Whether the user's own settings outrank `threads`."""
    variables: tuple[tuple[str, str], ...] = ()
    """Those of the study's `env` that must be there when the process starts."""

    def environment(self) -> dict[str, str]:
        """The process's variables, with those that hold a child to these resources."""
        own = os.environ | dict(self.variables) if self.is_default else {}
        # MKL's and OpenBLAS's variables outrank OpenMP's, so they must follow it.
        threads = own_threads(own) or self.threads
        limits = dict.fromkeys([*THREAD_LIMITS, CORE_LIMIT] if threads else (), str(threads))
        limits |= {name: own[name] for name in THREAD_LIMITS if own.get(name)}
        return os.environ | limits | dict(self.variables)


def own_threads(variables: Mapping[str, str]) -> int:
    """The threads that the user has set for OpenMP, or 0."""
    given = variables.get(THREAD_LIMITS[0], "").partition(",")[0].strip()
    return int(given) if given.isdecimal() else 0


ONE_THREAD = Resources()
