"""A model's speed in Python, in onnxruntime and behind `serve-model`, beside LightGBM.

    python -m benchmarks serving TABLES_FOLDER NAME RUN...

Each RUN is a run folder of the table NAME. LightGBM has its default 100 trees. It gets a frame
whose categories are typed already, and also an array of numbers, which is its fastest input. A
row's time is the median over 100 rows, and a batch has 5,000. Then 32 clients send 10,000 requests
of one row to the first RUN, and each answer is checked against Python.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import pandas as pd
import psutil
from lightgbm import LGBMClassifier, LGBMRegressor

from benchmarks.compact import onnx_feed
from benchmarks.harness import TABLES
from hpsearch import load_model
from hpsearch.model.onnx.file import onnx_bytes

ALONE, BATCH, CLIENTS, REQUESTS = 100, 5000, 32, 10_000


def speeds(predict, rows_at):
    """`rows_at` makes the input for a slice of the rows."""

    def seconds(inputs):
        predict(inputs[0])
        times = []
        for each in inputs:
            began = time.perf_counter()
            predict(each)
            times.append(time.perf_counter() - began)
        return median(times)

    alone = seconds([rows_at(slice(i, i + 1)) for i in range(ALONE)])
    return f"{1000 * alone:.3f} ms | {BATCH / seconds([rows_at(slice(BATCH))] * 3):,.0f}"


@contextmanager
def served(run):
    command = [sys.executable, "-m", "hpsearch", "serve-model", run, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield (
                int(re.search(r":(\d+)/", server.stderr.readline())[1]),
                psutil.Process(server.pid),
            )
        finally:
            server.terminate()


def poster(port, path="/invocations"):
    connection = HTTPConnection("127.0.0.1", port)

    def post(body):
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["predictions"]

    return post


def body_of(rows):
    return f'{{"dataframe_split": {rows.to_json(orient="split", index=False)}}}'.encode()


def time_ours(run, path, X):
    model, records = load_model(run), X.to_dict("records")
    label = f"{len(model.members_)} network(s)"
    print(f"| {label} | Python, dicts | {speeds(model.predict, records.__getitem__)} |")
    session = onnxruntime.InferenceSession(onnx_bytes(model)[0])
    feed = {
        n: v.astype(object) if v.dtype.kind == "U" else v
        for n, v in onnx_feed(model, path)[0].items()
    }
    found = speeds(
        lambda rows: session.run(None, rows), lambda at: {n: v[at] for n, v in feed.items()}
    )
    print(f"| {label} | onnxruntime | {found} |")
    with served(run) as (port, _):
        print(f"| {label} | The endpoint | {speeds(poster(port), lambda at: body_of(X[at]))} |")


def time_lightgbm(X, y):
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = (LGBMRegressor if y.dtype.kind == "f" else LGBMClassifier)(verbose=-1).fit(X, y)
    print(f"| LightGBM | `predict`, a frame | {speeds(model.predict, X.__getitem__)} |")
    array = X.apply(lambda each: each.cat.codes if each.dtype == "category" else each).to_numpy(
        float
    )
    found = speeds(model.booster_.predict, array.__getitem__)
    print(f"| LightGBM | `Booster.predict`, an array | {found} |")


def load(run, X):
    model, rows = load_model(run), X[:BATCH]
    has_classes = hasattr(model, "classes_")
    wanted = model.predict_proba(rows) if has_classes else model.predict(rows)[:, None]
    bodies, memory = [body_of(rows[i : i + 1]) for i in range(len(rows))], {}
    with served(run) as (port, process):

        def client(first):
            post, right = poster(port, "/invocations" + "?proba=true" * has_classes), 0
            for number in range(first, REQUESTS, CLIENTS):
                (found,) = post(bodies[number % BATCH])
                found = list(found.values()) if has_classes else found
                right += np.abs(found - wanted[number % BATCH]).max() <= 1e-4 * np.ptp(wanted)
                if number % 1000 == 999:
                    memory[number + 1] = process.memory_info().rss / 1e6
            return right

        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            right = sum(pool.map(client, range(CLIENTS)))
    print(
        f"\n{CLIENTS} clients got {right:,} right answers of {REQUESTS:,}, "
        f"{REQUESTS / (time.perf_counter() - began):,.0f} a second. The server held "
        f"{memory[1000]:.0f} MB after 1,000, and {memory[REQUESTS]:.0f} MB at the end."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("name", choices=TABLES)
    parser.add_argument("runs", type=Path, nargs="+")
    given = parser.parse_args()
    table = pd.read_csv(path := given.tables / given.name, skipinitialspace=True)
    X = table[load_model(given.runs[0]).feature_names_in_]
    print("| Model | Through | One row | Rows a second |\n|---|---|---|---|")
    for run in given.runs:
        time_ours(run, path, X)
    time_lightgbm(X, table[TABLES[given.name]["target"]])
    load(given.runs[0], X)


if __name__ == "__main__":
    main()
