"""The compact model against the blend that taught it, and its ONNX file against Python.

    python -m benchmarks compact TABLES_FOLDER [--runs FOLDER] [--runtime PYTHON] [--only NAME]...

Each table gets `final: compact` and 60 s. One of under 1,000 rows gets 12 s on each of eight
splits, and its errors are their means. `--runtime` is a Python that has only onnxruntime. It
predicts every row of the table, and the difference is a share of the output's range.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.harness import TABLES, run_command
from hpsearch import load_model
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions
from hpsearch.model.onnx.file import onnx_bytes
from hpsearch.model.tuned import blended_outputs

ALL_TABLES = TABLES | {
    "carbon_nanotubes.csv": {"target": [f"Calculated atomic coordinates {axis}'" for axis in "uvw"]}
}
PREDICT = """
import sys, numpy, onnxruntime
rows = numpy.load("rows.npz").items()
rows = {n: v.astype(object) if v.dtype.kind == "U" else v for n, v in rows}
numpy.save("outputs.npy", onnxruntime.InferenceSession("model.onnx").run(None, rows)[-1])
"""


def onnx_feed(model, path):
    """The file's cells, spelt as they are there, and the same rows typed for Python."""
    schema, table = model.encoder.schema, read_table(path, ReadOptions(), None)
    typed, feed = schema.apply_to_table(table)[0], {}
    for name, kind in schema.kinds.items():
        if kind == "categorical":
            cells = table.columns[name].labels()
            feed[name] = np.array(cells.add_categories("").fillna(""), str)
        else:
            feed[name] = typed[name].to_numpy(np.float32)
    return {name: values[:, None] for name, values in feed.items()}, typed


def onnx_difference(run, path, runtime):
    """With the file's size."""
    model = load_model(run)
    feed, typed = onnx_feed(model, path)
    with tempfile.TemporaryDirectory() as scratch:
        size = Path(scratch, "model.onnx").write_bytes(onnx_bytes(model)[0])
        np.savez(Path(scratch, "rows.npz"), **feed)
        subprocess.run([runtime, "-I", "-c", PREDICT], cwd=scratch, check=True)
        found = np.load(Path(scratch, "outputs.npy"))
    wanted = blended_outputs(model, typed)
    return size, (np.abs(found - wanted) / np.ptp(wanted, axis=0)).max()


def summary_of(study, folder):
    if not (done := folder / "run" / "report.html").exists():
        run_command(study, folder)
    return json.loads(done.with_name("summary.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--runs", type=Path, help="keep the runs here, and use them again")
    parser.add_argument("--runtime", default=sys.executable)
    parser.add_argument("--only", action="append", choices=ALL_TABLES)
    given, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print("| Table | Layers | Model file | ONNX | Compact | Blend | Ratio | ONNX − Python |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(given.runs or scratch).resolve()).mkdir(exist_ok=True)
        for name in given.only or ALL_TABLES:
            path = (given.tables / name).resolve()
            is_small = len(read_table(path, ReadOptions(), None)) < 1000
            study = {"data": {"path": str(path), **ALL_TABLES[name]}, "final": "compact"}
            study["time_limit"] = 12 if is_small else 60
            seeds = range(8 if is_small else 1)
            runs = [summary_of(study | {"seed": seed}, folder / f"{name}-{seed}") for seed in seeds]
            own = fmean(run["test"]["value"] for run in runs)
            blend = fmean(run["test"]["blend"]["value"] for run in runs)
            ratios.append(own / blend)
            size, difference = onnx_difference(folder / f"{name}-0" / "run", path, given.runtime)
            print(
                f"| {path.stem} | {' × '.join(map(str, runs[0]['model']['layers']))} "
                f"| {max(run['model']['size'] for run in runs) / 1e6:.2f} MB | {size / 1e6:.2f} MB "
                f"| {own:.4g} | {blend:.4g} | {ratios[-1]:.3f} | {difference:.0e} |",
                flush=True,
            )
    print(f"\nThe geometric mean of the ratios is {geometric_mean(ratios):.4f}.")


if __name__ == "__main__":
    main()
