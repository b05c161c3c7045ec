"""Each contestant takes a written study and a scratch folder, and gives its error and seconds."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import prepared, run_command
from benchmarks.suite.boosting import averaged_outputs
from hpsearch import load_model
from hpsearch.model.tuned import blended_outputs

HERE = Path(__file__).resolve().parent
LABEL = "the target"


def _run(command, folder, **environment):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)


def _error(study, outputs):
    return float(study.metric.of(study.dataset.test.y, outputs))


def network(written, folder, settings):
    """`hpsearch run`, with these top-level keys added to the study."""
    seconds, summary = run_command(written | settings, folder)
    error = summary["test"]["value"]
    if any("of the test rows" in cut for cut in summary["cuts"]):  # The peers are scored on all.
        if summary["model"]["learnt_test_rows"]:
            raise RuntimeError("the run had time for only some test rows. Is the machine quiet?")
        study = prepared(written)
        error = _error(study, blended_outputs(load_model(folder / "run"), study.dataset.test.X))
    verdict = (summary.get("verdict") or {}).get("kind")
    families = {"families": shares} if (shares := summary["model"]["families"]) else {}
    return {"error": error, "seconds": seconds, "verdict": verdict} | families


def boosted(written, folder, booster, threads):
    study, began = prepared(written), time.monotonic()
    error = _error(study, averaged_outputs(booster, study, threads))
    return {"error": error, "seconds": time.monotonic() - began, "threads": threads}


def tuned(written, folder, tuner, seconds, threads):
    """A peer that tunes LightGBM. Its limit, unlike ours, leaves out the reading and the refit."""
    study, began = prepared(written), time.monotonic()
    error = _error(study, tuner(study, seconds, threads))
    return {"error": error, "seconds": time.monotonic() - began, "threads": threads}


def autogluon(written, folder, python, seconds, threads):
    study = prepared(written)
    dataset, outputs = study.dataset, study.metric.outputs
    problem = "binary" if outputs.widths[0] == 2 else "multiclass"
    problem = "regression" if outputs.task == "regression" else problem
    dataset.train.X.assign(**{LABEL: dataset.train.y}).to_parquet(folder / "train.parquet")
    dataset.test.X.to_parquet(folder / "test.parquet")
    arguments = HERE / "autogluon_fit.py", folder, LABEL, problem, seconds, threads
    # Our folder stays off its path, since it needs a package that is also called `catalogue`.
    _run([python, *map(str, arguments)], folder, PYTHONPATH="", PYTHONSAFEPATH="1")
    fit = json.loads((folder / "fit.json").read_text())
    return {"error": _error(study, np.load(folder / "outputs.npy")), "threads": threads} | fit
