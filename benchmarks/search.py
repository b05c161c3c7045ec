"""Whole searches on two cores: against Optuna with PyTorch, on more workers, and on more rows.

python -m benchmarks search TABLES_FOLDER [--only PART]...
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import optuna
import pandas as pd
import psutil

from benchmarks import torch_search
from benchmarks.harness import command_for, data_section, prepared, run_command
from benchmarks.time_spent import time_spent

TRIALS, WORKERS = 200, 2
REPEATS, SEEDS = 3, 5
FINALS = ("none", "ensemble")


def letter_study(tables, width, **search):
    model = {
        "solver": "sgd",
        "schedule": "constant",
        "averaging": 0,
        "max_iter": torch_search.EPOCHS,
    }
    return {
        "data": data_section(tables, "letter.csv"),
        "validation": {"holdout": 0.2},
        "preprocess": {"numeric": "standard"},
        "model": model | {"hidden_layer_sizes": [width, width], "n_iter_no_change": 100},
        "space": torch_search.SPACE,
        "search": {"pruner": {"name": "median", "warmup": torch_search.WARMUP}} | search,
    }


def stored_trials(folder):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/run/study.db").trials


def long_study(tables):
    return letter_study(tables, torch_search.WIDTH, sampler="tpe", trials=TRIALS, workers=WORKERS)


def our_search(study, folder):
    """The command's seconds, and its best validation loss."""
    seconds, _ = run_command(study, folder)
    trials = stored_trials(folder)
    return seconds, min(trial.value for trial in trials if trial.state.name == "COMPLETE")


def pytorch_search(study, scratch):
    """The script's seconds on our rows, and its best validation loss."""
    fold = prepared(study).evaluator.folds[0]
    np.savez(scratch / "rows.npz", fold.X, fold.y, fold.X_val, fold.y_val)
    peer = optuna.create_study(study_name="peer", storage=f"sqlite:///{scratch}/peer.db")
    script = [sys.executable, torch_search.__file__, scratch / "rows.npz", scratch / "peer.db"]
    began = time.monotonic()
    for process in [subprocess.Popen([*script, str(TRIALS), str(n)]) for n in range(WORKERS)]:
        assert process.wait() == 0
    return time.monotonic() - began, peer.best_value


def against_pytorch(tables, scratch):
    """The peer only searches. So does `final: none`, while the default goes on to a model."""
    study = long_study(tables)
    theirs, their_best = pytorch_search(study, scratch)
    print(f"{TRIALS} trials on letter.csv with PyTorch: {theirs:.1f} s, loss {their_best:.4f}.")
    for final in FINALS:
        # Which trials are drawn depends on which end first, so the time varies from run to run.
        folders = [scratch / f"{final}{number}" for number in range(REPEATS)]
        times, losses = zip(
            *(our_search(study | {"final": final}, f) for f in folders), strict=True
        )
        ours = median(times)
        print(
            f"  Ours, final: {final}: {ours:.1f} s ({min(times):.1f} to {max(times):.1f}), "
            f"{theirs / ours:.1f}× as fast, loss {median(losses):.4f}."
        )


def to_the_same_loss(tables, scratch):
    """The time to the loss of our own TPE trials, on the same split. At most, they take as many."""
    shares = {"The default sampler on the same space": [], "The default study": []}
    for seed in range(SEEDS):
        study = long_study(tables) | {"seed": seed, "final": "none"}
        whole, loss = our_search(study, scratch / f"tpe{seed}")
        print(f"Seed {seed}: {TRIALS} TPE trials reach {loss:.4f} in {whole:.1f} s.")
        search = {"trials": TRIALS, "workers": WORKERS, "target": loss}
        same_space = study | {"search": study["search"] | search | {"sampler": "auto"}}
        default = {key: study[key] for key in ("data", "validation", "seed", "final")}
        for at, (name, each) in enumerate(
            zip(shares, (same_space, default | {"search": search}), strict=True)
        ):
            seconds, reached = our_search(each, scratch / f"same{at}-{seed}")
            shares[name].append(seconds / whole if reached <= loss else math.inf)
            print(f"  {name}: {reached:.4f} in {seconds:.1f} s.")
    for name, each in shares.items():
        print(f"{name}: a median of {median(each):.2f} of the time.", *np.round(each, 2))


def where_time_goes(tables, scratch):
    runs = [time_spent(long_study(tables) | {"final": f}, scratch / f"spent-{f}") for f in FINALS]
    runs = [run | {"The whole command": sum(run.values())} for run in runs]
    print(f"| Seconds of {TRIALS} trials | {' | '.join(f'`final: {f}`' for f in FINALS)} |")
    print("|---" * (1 + len(runs)) + "|")
    for part in runs[0]:
        print(f"| {part} | {' | '.join(f'{run[part]:.1f}' for run in runs)} |")


def more_workers(tables, scratch, trials=60):
    """The search is reproducible, so both runs make the same trials."""
    rates = []
    for workers in (1, WORKERS):
        study = letter_study(tables, 256, trials=trials, workers=workers, reproducible=True)
        run_command(study | {"final": "none"}, folder := scratch / f"workers{workers}")
        stored = stored_trials(folder)
        span = max(each.datetime_complete for each in stored) - stored[0].datetime_start
        rates.append(60 * trials / span.total_seconds())
    print(
        f"Trials a minute with 256-256 units: {rates[0]:.0f} on one worker and {rates[1]:.0f} on "
        f"{WORKERS}, {rates[1] / rates[0]:.2f}× as many."
    )


def peak_memory(command):
    """The seconds, and the most memory that all its processes held, with shared pages once."""
    began, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.2)
    assert process.returncode == 0
    return time.monotonic() - began, peak


def more_rows(_, scratch):
    times = []
    for rows in (100_000, 1_000_000):
        X = np.random.default_rng(0).standard_normal((rows, 50), np.float32)
        table = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] * X[:, 1] > X[:, 2])
        table.to_csv(scratch / "large.csv", index=False, float_format="%.4f")
        study = {
            "data": {"path": str(scratch / "large.csv"), "target": "y"},
            "preprocess": {"numeric": "standard"},
            "model": {"hidden_layer_sizes": [64, 64], "max_iter": 5},
            "search": {"trials": 6, "workers": WORKERS},
        }
        seconds, peak = peak_memory(command_for(study, scratch / f"rows{rows}"))
        times.append(seconds)
        print(f"{rows:,} × 50 from CSV: {seconds:.1f} s, {peak / 1e9:.2f} GB in all.")
    print(f"Ten times the rows took {times[1] / times[0]:.1f} times as long.")


def compilation(_, scratch):
    script = (
        "import time; from hpsearch.nn import ensure_compiled; began = time.monotonic(); "
        "ensure_compiled(lambda: None); print(time.monotonic() - began)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")}
    seconds = subprocess.check_output([sys.executable, "-c", script], env=environment)
    print(f"Compiling from nothing: {float(seconds):.1f} s.")


PARTS = {
    part.__name__: part
    for part in (
        compilation,
        against_pytorch,
        to_the_same_loss,
        where_time_goes,
        more_workers,
        more_rows,
    )
}


def measure(tables, parts=PARTS):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        run_command(letter_study(tables, 8, trials=1), Path(folder, "warm"))
        for name in parts:
            PARTS[name](tables, Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS)
    given = parser.parse_args()
    measure(given.tables, given.only or PARTS)
