"""The cores and GPUs that this process may use."""

import math
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
CORE_LIMIT = "LOKY_MAX_CPU_COUNT"
"""The most cores that joblib counts, and that hpsearch does."""
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMITS = (CORE_LIMIT, "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
_DEVICE = re.compile(r"\d+|(GPU|MIG)-\S+")
_SECONDS_FOR_THE_DRIVER = 30


def cores() -> int:
    """The cores within any affinity mask, cgroup quota and Slurm allocation."""
    has_mask = hasattr(os, "sched_getaffinity")
    usable = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    given = [int(each) for name in _LIMITS if (each := os.environ.get(name, "")).isdecimal()]
    return max(min([usable, *given, *_quotas()]), 1)


def _quotas() -> Iterator[int]:
    """The quotas of this process's cgroup and of those above it."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for group in (own := Path(path.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # It has no quota.
                texts = ((_CGROUPS / controllers / group / file).read_text() for file in files)
                quota, period = map(int, " ".join(texts).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def gpus() -> list[str]:
    """The GPUs, by the numbers or UUIDs that CUDA_VISIBLE_DEVICES takes."""
    if (given := os.environ.get(VISIBLE_GPUS)) is not None:
        # As CUDA does, up to the first entry that names no device, such as -1.
        return list(dict.fromkeys(takewhile(_DEVICE.fullmatch, map(str.strip, given.split(",")))))
    try:
        listed = subprocess.check_output(
            ["nvidia-smi", "-L"], text=True, timeout=_SECONDS_FOR_THE_DRIVER
        )
    except (OSError, subprocess.SubprocessError):
        return []
    cards = [re.findall(r"UUID: (\S+)\)", each) for each in re.split(r"(?m)^GPU ", listed)[1:]]
    if any(len(card) > 1 for card in cards):  # A card that MIG divides counts as its parts.
        return [uuid for card in cards for uuid in card[1:] or card]
    return [str(number) for number in range(len(cards))]


def why_these_gpus() -> str:
    """Where `gpus` got its answer, for a message."""
    given = os.environ.get(VISIBLE_GPUS)
    return "as nvidia-smi tells it" if given is None else f"as {VISIBLE_GPUS} is '{given}'"
