"""What one slot of a backend, which runs one job at a time, may use."""

import os
from typing import NamedTuple

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class Resources(NamedTuple):
    threads: int | None = 1
    """The thread limit. None leaves the user's own settings, and else every core."""

    def environment(self) -> dict[str, str]:
        """The process's variables, with those that hold a child to these resources."""
        return os.environ | dict.fromkeys(_THREAD_LIMITS if self.threads else (), str(self.threads))


ONE_THREAD = Resources()
