"""An epoch of the default network on a table, on one core, against an older checkout.

    python benchmarks/table_epochs.py TABLES_FOLDER OLDER_CHECKOUT

Both train the older checkout's untuned network on the first fold that its study makes. An epoch
includes averaging the weights and scoring the validation rows. The checkouts take turns.
"""

import argparse
import json
import pickle
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

from harness import CHECKOUT, data_section, prepared, python

NAMES = ("adult.csv", "spambase.data")
INPUT_NOISES = (0.0, 0.1)
EPOCHS, ROUNDS = 10, 3


def save_fit(data: str, file: str) -> None:
    objective = prepared({"data": json.loads(data)}).objective
    fold, network = objective.folds[0], objective.build({}, 0)
    rows = {"X": fold.X, "y": fold.y, "X_val": fold.X_val, "y_val": fold.y_val}
    Path(file).write_bytes(pickle.dumps((type(network).__name__, network.get_params(), rows)))


def time_epoch(file: str, input_noise: str) -> None:
    import hpsearch

    kind, settings, rows = pickle.loads(Path(file).read_bytes())
    network = getattr(hpsearch, kind)(**settings | {"input_noise": float(input_noise)})
    # The first epoch also checks the rows and loads the kernels.
    ends = [time.perf_counter() for _ in islice(network.iter_fit(**rows), 1 + EPOCHS)]
    print((ends[-1] - ends[0]) / (len(ends) - 1))


def measure(tables: Path, older: Path) -> None:
    def call(checkout: Path, step: object, *arguments: object) -> str:
        script = f"import sys; sys.path.append({str(CHECKOUT / 'benchmarks')!r}); "
        script += f"import table_epochs; table_epochs.{step.__name__}(*sys.argv[1:])"
        return python(checkout, Path(folder), "-c", script, *arguments, OMP_NUM_THREADS="1")

    print("| Table | `input_noise` | Older, ms | This one, ms | × as fast |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in NAMES:
            call(older, save_fit, json.dumps(data_section(tables, name)), "fit.pickle")
            for noise in INPUT_NOISES:
                rounds = [
                    [
                        float(call(each, time_epoch, "fit.pickle", noise))
                        for each in (older, CHECKOUT)
                    ]
                    for _ in range(ROUNDS)
                ]
                theirs, ours = (1000 * median(times) for times in zip(*rounds, strict=True))
                print(f"| {name} | {noise} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("older", type=Path)
    given = parser.parse_args()
    measure(given.tables.resolve(), given.older.resolve())
