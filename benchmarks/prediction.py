"""Prediction by the default model, against an older checkout and LightGBM.

    python benchmarks/prediction.py TABLES_FOLDER OLDER_CHECKOUT [--runs FOLDER] [--only NAME]...

Each checkout trains its own model on the same study, with as many trials as a blend has candidates.
LightGBM has its default 100 trees, and gets frames whose categories are typed already. A row's time
is the median over 100 rows. The command predicts those rows from a file, and is timed warm.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
from harness import CHECKOUT, TABLES, data_section, python
from lightgbm import LGBMClassifier, LGBMRegressor
from prediction_times import ROWS_ALONE, frame_times, median_seconds

TIMER = Path(__file__).resolve().with_name("prediction_times.py")
NAMES = ("adult.csv", "concrete.csv")
TRIALS = 12


def train(checkout: Path, data: dict, run: Path) -> None:
    if not (run / "model.skops").exists():
        study = run.with_suffix(".yaml")
        study.write_text(json.dumps({"data": data, "search": {"trials": TRIALS}}))
        python(checkout, run.parent, "-m", "hpsearch", "run", study, "--out", run)


def times_of(checkout: Path, run: Path, table: Path, few_rows: Path) -> dict[str, float]:
    times = json.loads(python(checkout, run.parent, TIMER, run, table))
    command = "-m", "hpsearch", "predict", run, few_rows
    seconds = median_seconds(lambda _: python(checkout, run.parent, *command), [None])
    return times | {"command": seconds}


def lightgbm_times(table: pd.DataFrame, target: str) -> dict[str, float]:
    X, y = table.drop(columns=target), table[target]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = (LGBMRegressor if y.dtype.kind == "f" else LGBMClassifier)(verbose=-1).fit(X, y)
    return frame_times(model.predict, X)


def compare(tables: Path, name: str, older: Path, folder: Path) -> None:
    path = tables / name
    own_run, older_run = (folder / f"{path.stem}-{whose}" for whose in ("own", "older"))
    train(CHECKOUT, data_section(tables, name), own_run)
    train(older, data_section(tables, name), older_run)
    table, few_rows = pd.read_csv(path), folder / "rows.csv"
    table[:ROWS_ALONE].to_csv(few_rows, index=False)

    before = times_of(older, older_run, path, few_rows)
    results = {
        "the older checkout": before,
        "this one": times_of(CHECKOUT, own_run, path, few_rows),
        "this one, on the older model": times_of(CHECKOUT, older_run, path, few_rows),
    }
    for label, times in results.items():
        one_row = [
            f"{1000 * times[form]:.2f} ms ({before[form] / times[form]:.1f}×)"
            for form in ("dict", "frame")
        ]
        print(
            f"| {name} | {label} | {times['members']} | {' | '.join(one_row)} "
            f"| {times['batch']:,.0f} | {times['command']:.1f} s |"
        )
    peer = lightgbm_times(table, TABLES[name]["target"])
    print(f"| {name} | LightGBM | | | {1000 * peer['frame']:.2f} ms | {peer['batch']:,.0f} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("older", type=Path)
    parser.add_argument("--runs", type=Path, help="keep the models here, and use them again")
    parser.add_argument("--only", action="append", choices=NAMES)
    given = parser.parse_args()
    print("| Table | Code | Members | A dict | A frame of one row | Rows a second | `predict` |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(given.runs or scratch).resolve()).mkdir(exist_ok=True)
        for name in given.only or NAMES:
            compare(given.tables.resolve(), name, given.older.resolve(), folder)


if __name__ == "__main__":
    main()
