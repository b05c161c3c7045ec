"""Where the time of a whole command goes, by the CPU time of its processes."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.harness import command_for
from hpsearch.results.folder.stored import StoredRun

_SECONDS_BETWEEN_LOOKS = 0.05


def time_spent(study: dict[str, Any], folder: Path) -> dict[str, float]:
    """Seconds that add up to the command's. In the search, each core counts for its share."""
    cores, command = study["search"]["workers"], command_for(study, folder)
    began, looks, workers, used = time.time(), [], [], {}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            if len(workers) < cores:  # They are the children of the fork server.
                workers = [each for child in process.children() for each in child.children()]
            for each in (process, *workers):
                used[each] = sum(each.cpu_times()[:2])
        looks.append((time.time(), used[process], sum(used.values()) - used[process]))
        with suppress(psutil.TimeoutExpired):
            process.wait(_SECONDS_BETWEEN_LOOKS)
    ended = time.time()
    assert process.returncode == 0
    trials = StoredRun(folder / "run").trials()
    first = min(trial.started for trial in trials).timestamp()
    last = max(trial.ended for trial in trials).timestamp()
    times, *cpu = np.transpose(looks)
    coordinator, training = (np.ptp(np.interp([first, last], times, each)) / cores for each in cpu)
    return {
        "Start-up, to the first trial": first - began,
        "Workers training": training,
        "The coordinator, in the search": coordinator,
        "Idle cores in the search": last - first - training - coordinator,
        "Finish, after the last trial": ended - last,
    }
