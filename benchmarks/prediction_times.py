"""Times one saved model for prediction.py, under whichever hpsearch PYTHONPATH names."""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import pandas as pd

from hpsearch import load_model

ROWS_ALONE, BATCH_ROWS = 100, 20_000


def median_seconds(predict: Callable[[Any], Any], inputs: list[Any]) -> float:
    predict(inputs[0])
    seconds = []
    for each in inputs:
        began = time.perf_counter()
        predict(each)
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def frame_times(predict: Callable[[Any], Any], table: pd.DataFrame) -> dict[str, float]:
    """The seconds for a frame of one row, and the rows a second in a large one."""
    batch = table.sample(BATCH_ROWS, replace=True, random_state=0)
    return {
        "frame": median_seconds(predict, [table[i : i + 1] for i in range(ROWS_ALONE)]),
        "batch": BATCH_ROWS / median_seconds(predict, [batch] * 2),
    }


def main(run: str, rows: str) -> None:
    model, table = load_model(run), pd.read_csv(rows)
    times = frame_times(model.predict, table) | {"members": len(model.members_)}
    dicts = table[:ROWS_ALONE].to_dict("records")
    try:
        times["dict"] = median_seconds(model.predict, dicts)
    except ValueError:  # An older release takes no dict, so its user makes a frame of one.
        times["dict"] = median_seconds(lambda row: model.predict(pd.DataFrame([row])), dicts)
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
