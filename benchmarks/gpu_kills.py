"""Run 200 trials on four stand-in GPUs under kills, and count those that found their GPU taken.

python -m benchmarks gpu_kills [SEED]

The kernel keeps the count: a trial locks a file for its GPU, and all its children hold that lock.
It needs `flock` and `setsid`, and no GPU.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from hpsearch.results.folder.stored import StoredRun

GPUS, TRIALS = "5,2,GPU-8932f937,7", 200
RUN_KILLS = [signal.SIGKILL] * 4 + [signal.SIGTERM]
# It leaves an orphan in a session of its own. It takes a while to save, or ignores SIGTERM.
PROGRAM = """
exec 9> "gpu-$CUDA_VISIBLE_DEVICES"
flock -n 9 || echo "$1" >> shared
echo "$$ $PPID $CUDA_VISIBLE_DEVICES" >> started
(setsid sleep 600 &)
if [ $(($1 % 5)) = 0 ]; then trap '' TERM; else trap 'sleep 0.2; exit' TERM; fi
for step in 1 2 3 4; do sleep 0.2; echo "step=$step loss=$2"; done
"""
STUDY = {
    "command": ["sh", "train.sh", "{trial}", "{x}"],
    "resources": {"gpus": 1},
    "metric": "loss",
    "direction": "minimize",
    "space": {"x": {"low": 0.1, "high": 0.9}},
    "search": {"trials": TRIALS, "sampler": "random", "grace": 0.5},
}


def starts(folder: Path) -> list[list[str]]:
    return [line.split() for line in (folder / "started").read_text().splitlines()]


def run(folder: Path, rng: random.Random, kills: Counter[str], end: signal.Signals | None) -> None:
    """Kill a trial or a worker twice a second and, after 30 starts, the run with `end`."""
    command = [sys.executable, "-m", "hpsearch", "run", "study.yaml"]
    variables, before = os.environ | {"CUDA_VISIBLE_DEVICES": GPUS}, len(starts(folder))
    with (folder / "said").open("w") as said:
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=said, stderr=said)
    while process.poll() is None:
        time.sleep(rng.uniform(0, 1))
        if end and len(starts(folder)) > before + 30:
            process.send_signal(end)
            process.wait()
            kills[f"the run, by {end.name}"] += 1
            return
        with suppress(psutil.Error, LookupError):
            own = {child.pid: child for child in process.children(recursive=True)}
            place = rng.randrange(2)
            own[int(rng.choice(starts(folder)[-4:])[place])].kill()
            kills[("trials", "workers")[place]] += 1
    assert process.returncode == 0, (folder / "said").read_text()


def measure(seed: int) -> None:
    rng, kills = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {"train.sh": PROGRAM, "study.yaml": json.dumps(STUDY), "started": "", "shared": ""}
        for file, text in files.items():
            (folder / file).write_text(text)
        for end in [*RUN_KILLS, None]:
            run(folder, rng, kills, end)
        states = Counter(trial.state.name for trial in StoredRun(folder / "runs/study").trials())
        print(f"Trials: {dict(states)}\nKills: {dict(kills)}")
        print(f"Starts by GPU: {dict(Counter(gpu for *_, gpu in starts(folder)))}")
        print(f"Starts that found their GPU taken: {len((folder / 'shared').read_text().split())}")
        left = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == name]
        print(f"Processes left behind: {len(left)}")


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 0)
