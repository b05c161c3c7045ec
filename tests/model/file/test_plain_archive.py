"""Our own reader and writer of model files, against skops."""

import io
import json
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import skops.io

from hpsearch import Augment, NetworkClassifier
from hpsearch.model.file import plain_archive
from hpsearch.model.file.header import SCHEMA
from hpsearch.model.file.stored_types import trusted_types, with_current_paths

FORMATS = Path(__file__).parents[2] / "formats"
OF_NETWORKS = ["1", "1-blend", "1-regression", "2-blend"]
VALUES = [
    *(None, True, -1, 2**70, 0.1, float("inf"), "é", (), [(1, [2])], {}, {"a": {3: 4.0}}),
    *(np.float32(0.5), np.float64(2), np.int64(3), np.True_, np.array(1.5), np.zeros((0, 2))),
    *(np.array(["a", "b"]), np.array(["a", 1, None], object), np.eye(2, 3, dtype="f2").T),
    NetworkClassifier(class_weight={0: 2.0}, augment=Augment(shift=1.0)),
]


def described(value):
    """Every type and value within."""
    if isinstance(value, np.ndarray | np.generic):
        cells = described(value.tolist()) if value.dtype == object else value.tobytes()
        return type(value), value.dtype, value.shape, cells
    if isinstance(value, list | tuple):
        return type(value), list(map(described, value))
    if isinstance(value, dict):
        return type(value), described(list(value.items()))
    return type(value), described(vars(value)) if hasattr(value, "__dict__") else value


def by_skops(content):
    return skops.io.loads(with_current_paths(content), trusted=list(trusted_types()))


@pytest.mark.parametrize("name", OF_NETWORKS)
def test_a_stored_model_is_read_and_written_as_by_skops(name):
    content = (FORMATS / name / "run/model.skops").read_bytes()
    model, expected = plain_archive.loads(content), described(by_skops(content))
    assert described(model) == expected
    assert described(by_skops(plain_archive.dumps(model))) == expected


def test_each_reads_what_the_other_writes():
    values = [*VALUES, VALUES[-1]]
    ours, theirs = plain_archive.dumps(values), skops.io.dumps(values)
    for read in (by_skops(ours), plain_archive.loads(theirs), plain_archive.loads(ours)):
        assert described(read) == described(values)
        assert read[-1] is read[-2]


@pytest.mark.parametrize(
    "value", [Fraction, Fraction(1, 2), {1}, {0.5: 1}, np.full((2, 2), None), np.ma.zeros(2), print]
)
def test_anything_else_is_left_to_skops(value):
    with pytest.raises(plain_archive.NotPlainError):
        plain_archive.dumps([value])
    with pytest.raises(plain_archive.NotPlainError):
        plain_archive.loads(skops.io.dumps([value]))


def test_a_later_protocol_is_left_to_skops():
    root = json.loads(zipfile.ZipFile(io.BytesIO(plain_archive.dumps([]))).read(SCHEMA))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(SCHEMA, json.dumps(root | {"protocol": 99}))
    with pytest.raises(plain_archive.NotPlainError):
        plain_archive.loads(content.getvalue())


@pytest.mark.slow
def test_predict_imports_only_what_it_uses(tmp_path):
    stored, output = FORMATS / "2-blend", tmp_path / "predictions.csv"
    arguments = ["predict", stored / "run", stored / "rows.csv.gz", "--interval", 0.9, "-o", output]
    script = "import sys, hpsearch.cli as c; c.call(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True
    )
    assert output.exists(), done.stderr
    unused = {"numba", "skops", "optuna", "sqlalchemy", "jinja2", "rich", "ruamel.yaml"}
    unused |= {"hpsearch.spec.study", "hpsearch.results.summary", "sklearn.metrics"}
    assert not unused & set(done.stdout.split())
