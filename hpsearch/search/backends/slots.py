"""Dividing a machine's cores and GPUs among a study's workers."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from hpsearch.search.backends.resources import THREAD_LIMITS, Resources, own_threads
from hpsearch.spec.resources import ResourcesSpec
from hpsearch.spec.search import MAX_WORKERS
from hpsearch.spec.study import StudySpec
from hpsearch.utils import machine
from hpsearch.utils.errors import InputError


class Slots(NamedTuple):
    workers: int
    resources: Resources
    gpus: Sequence[str] = ()
    """Each worker's CUDA_VISIBLE_DEVICES, if the study asks for GPUs."""


def slots_here(spec: StudySpec) -> Slots:
    """The study's slots on this machine. A study that does not fit is refused."""
    asked, cores, workers = spec.resources or ResourcesSpec(), machine.cores(), spec.search.workers
    gpus = machine.gpus() if asked.gpus else []
    limits = most_workers(asked, cores, len(gpus))
    for key, most in limits.items():
        if (workers or 1) > most:
            needs = f"each trial needs {key}: {getattr(asked, key)}, and this process may use "
            needs += {
                "gpus": f"{len(gpus)} GPU(s), {machine.why_these_gpus()}",
                "threads": f"{cores} core(s)",
            }[key]
            if not most:
                raise InputError(f"{needs}. Ask for less, or run it elsewhere.", f"resources.{key}")
            raise InputError(f"{needs}, so {most} can run at a time. Lower this.", "search.workers")
    # A lone fit may use every core, unless its last digits must repeat on any machine.
    is_lone = spec.space == {} and workers is None
    if not spec.runs_code:
        threads = None if is_lone and not spec.search.reproducible else 1
        return Slots(1 if is_lone else workers or cores, Resources(threads))
    usual = max(cores // (own_threads(os.environ | (spec.env or {})) or 1), 1)
    workers = 1 if is_lone else workers or min(min(limits.values(), default=usual), MAX_WORKERS)
    share = 1 if spec.search.reproducible else max(cores // workers, 1)
    # One GPU after another, so that none is shared while another is idle.
    sets = gpu_sets(gpus, asked.gpus_seen)
    own = [sets[place % len(sets)] for place in range(workers)] if sets else []
    return Slots(workers, resources_of(spec, share), own)


def most_workers(asked: ResourcesSpec, cores: int, gpus: int) -> dict[str, int]:
    """How many trials fit, by each resource that they ask for."""
    limits = {"gpus": asked.trials_on(gpus)} if asked.gpus else {}
    return limits | ({"threads": cores // asked.threads} if asked.threads else {})


def gpu_sets(gpus: Sequence[str], size: int) -> list[str]:
    """The GPUs in sets of a `size`, each as CUDA_VISIBLE_DEVICES takes it."""
    firsts = range(0, len(gpus) - size + 1, size) if size else ()
    return [",".join(gpus[first : first + size]) for first in firsts]


def resources_of(spec: StudySpec, share: int = 1) -> Resources:
    """What a worker gets besides GPUs, if its `share` of the cores is so many."""
    if not spec.runs_code:
        return Resources(share)
    asked = spec.resources or ResourcesSpec()
    # A function's libraries read theirs as they load. A program's must not disturb its worker.
    early = {
        name: value
        for name, value in (spec.env or {}).items()
        if {"{", "}"}.isdisjoint(value) and (spec.function or name in THREAD_LIMITS)
    }
    hidden = {machine.VISIBLE_GPUS: ""} if asked.gpus == 0 else {}
    return Resources(asked.threads or share, not asked.threads, tuple((early | hidden).items()))
