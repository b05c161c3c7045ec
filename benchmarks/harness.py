"""What the benchmarks of whole studies share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.study import Study
from hpsearch.spec.source import StudySource

CHECKOUT = Path(__file__).resolve().parents[1]
# Each table's target, and the columns that are IDs or give the target away.
TABLES: dict[str, dict[str, Any]] = {
    "adult.csv": {"target": "income"},
    "bank-full.csv": {"target": "y"},
    "Telco-Customer-Churn.csv": {"target": "Churn", "drop": ["customerID"]},
    "german_credit.csv": {"target": "default"},
    "spambase.data": {"target": -1},
    "Dry_Bean_Dataset.csv": {"target": "Class", "drop": ["Bean ID"]},
    "letter.csv": {"target": "letter"},
    "penguins.csv": {"target": "species"},
    "winequality-white.csv": {"target": "quality"},
    "concrete.csv": {"target": "strength"},
    "auto-mpg.csv": {"target": "mpg", "drop": ["name"]},
    "bike_hour.csv": {"target": "cnt", "drop": ["instant", "dteday", "casual", "registered"]},
    "ENB2012_data.csv": {"target": ["Y1", "Y2"]},
}


def data_section(tables: Path, name: str) -> dict[str, Any]:
    return {"path": str((tables / name).resolve()), **TABLES[name]}


def prepared(study: dict[str, Any]) -> Study:
    """The rows and folds that `hpsearch run` makes of this study, for a peer to use."""
    return prepare(StudySource(study).spec, Path())


def command_for(study: dict[str, Any], folder: Path) -> list[str]:
    folder.mkdir(exist_ok=True)
    (file := folder / "benchmark.yaml").write_text(json.dumps(study))
    return [sys.executable, "-m", "hpsearch", "run", str(file), "--out", str(folder / "run")]


def run_command(
    study: dict[str, Any], folder: Path, **environment: str
) -> tuple[float, dict[str, Any]]:
    """The seconds that the whole command takes, and its summary."""
    command, began = command_for(study, folder), time.monotonic()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode:
        raise RuntimeError(done.stderr)
    return seconds, json.loads((folder / "run" / "summary.json").read_text())
