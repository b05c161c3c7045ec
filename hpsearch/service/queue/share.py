"""What a study takes of the server's cores and GPUs while it runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hpsearch.search.backends.resources import Resources
from hpsearch.search.backends.slots import most_workers
from hpsearch.spec.resources import ResourcesSpec
from hpsearch.spec.study import StudySpec
from hpsearch.utils import machine
from hpsearch.utils.errors import InputError


class Share(NamedTuple):
    workers: int
    cores: int
    gpus: int = 0
    """Whole ones, so that two studies never share one."""


def limits_of(spec: StudySpec, cores: int, gpus: Sequence[str]) -> Resources:
    """What holds a study's process to its share. That of a program divides it among the trials."""
    if not spec.runs_code:
        return Resources(cores)
    own = {machine.VISIBLE_GPUS: ",".join(gpus)} if gpus else {}
    return Resources(None, variables=((machine.CORE_LIMIT, str(cores)), *own.items()))


def share_of(spec: StudySpec, cores: int, gpus: int) -> Share:
    """Its `workers` are cut down to what fits. A study of which no trial fits is refused."""
    asked, real_cores = spec.resources or ResourcesSpec(), min(cores, machine.cores())
    limits = most_workers(asked, real_cores, gpus)
    for key in (key for key, most in limits.items() if not most):
        has = f"{gpus} GPU(s)" if key == "gpus" else f"{real_cores} core(s)"
        message = f"the server has {has}. Ask for less, or run the trials with `hpsearch agent`."
        raise InputError(message, f"resources.{key}")
    workers = min(limits.values(), default=cores)
    workers = min(workers, spec.search.workers or workers)
    own = math.ceil(workers / asked.trials_a_gpu) * asked.gpus_seen
    if asked.gpus and not asked.threads:
        return Share(workers, max(cores * own // gpus, 1), own)
    return Share(workers, workers * (asked.threads or 1), own)
