"""Kill one reproducible study 50 times, and compare its end with an unbroken run's.

python -m benchmarks kills [SEED]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from hpsearch.results.folder.stored import StoredRun

TRIALS = 250
STUDY = {
    "data": {"dataset": "digits"},
    "validation": {"holdout": 0.25},
    "model": {"hidden_layer_sizes": [32], "max_iter": 20},
    "search": {"trials": TRIALS, "reproducible": True},
    "final": "best",
}
# For each phase: its kills, the output that marks its start, and the longest wait after that.
# Trials are stored all the while, so kills among them also fall inside writes.
PHASES = {
    "start-up": (10, "", 3.0),
    "opening the database": (10, "Searching", 0.6),
    "trials": (24, "Trial ", 0.1),
    "finalists": (3, "Running the", 0.05),
    "refit and results": (3, "Refitting", 0.3),
}


def launch(folder: Path, out: str, workers: int) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "hpsearch", "run", "study.yaml", "--out", out]
    return subprocess.Popen(
        [*command, "--workers", str(workers)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_to_end(folder: Path, out: str, workers: int) -> None:
    with launch(folder, out, workers) as process:
        said = process.stderr.read()
    if process.returncode:
        sys.exit(f"A run failed:\n{said}")


def kill(process: subprocess.Popen[str], mark: str, delay: float) -> None:
    said = ""
    while mark not in said:
        if not (line := process.stderr.readline()):
            sys.exit(f"A run ended before '{mark}':\n{said}")
        said += line
    time.sleep(delay)
    if process.poll() is not None:
        sys.exit(f"A run ended before it could be killed:\n{said}{process.stderr.read()}")
    process.kill()
    # Workers share the pipe, so it ends only when the last of them has.
    process.communicate(timeout=30)


def outcome(folder: Path) -> dict[str, Any]:
    run = StoredRun(folder)
    return {
        "trials": [(each.params, each.state, each.value, each.curve) for each in run.trials()],
        "winner": run.summary.best,
        "test score": run.summary.test.value,
    }


def measure(seed: int = 0) -> None:
    rng = random.Random(seed)
    moments = [phase for phase, (kills, _, _) in PHASES.items() for _ in range(kills)]
    searching = sum(PHASES[phase][0] for phase in list(PHASES)[:3])
    moments[:searching] = rng.sample(moments[:searching], searching)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "study.yaml").write_text(json.dumps(STUDY))
        run_to_end(folder, "unbroken", workers=1)
        for number, phase in enumerate(moments, 1):
            _, mark, longest = PHASES[phase]
            with launch(folder, "killed", rng.randint(1, 3)) as process:
                kill(process, mark, rng.uniform(0, longest))
            print(f"Kill {number}: {phase}", file=sys.stderr)
        run_to_end(folder, "killed", workers=2)
        unbroken, killed = outcome(folder / "unbroken"), outcome(folder / "killed")
    states = Counter(str(state) for _, state, _, _ in killed["trials"])
    print(f"After {len(moments)} kills: {dict(states)}")
    for part in unbroken:
        print(f"  {part}: {'the same' if killed[part] == unbroken[part] else 'DIFFERENT'}")
    if killed != unbroken:
        sys.exit(1)


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:]))
