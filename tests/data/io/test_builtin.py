"""Named data sets. Downloads come from a server that the test starts."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from hpsearch.data.dataset import load_dataset
from hpsearch.data.io import builtin
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 6, 6), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3


def load(name):
    return load_dataset(DataSpec(dataset=name), ValidationSpec(), 0)


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return gzip.compress(header + array.tobytes())


@pytest.fixture
def server(tmp_path, monkeypatch):
    arrays = IMAGES[:21], LABELS[:21], IMAGES[21:], LABELS[21:]
    files, requests = dict(zip(builtin.IDX_FILES, map(idx, arrays), strict=True)), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := self.path.lstrip("/"))
            self.send_response(200 if name in files else 404)
            self.end_headers()
            self.wfile.write(files.get(name, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        sums = tuple(hashlib.md5(content).hexdigest() for content in files.values())
        source = builtin.Download(f"http://127.0.0.1:{http.server_port}/", sums)
        monkeypatch.setattr(builtin, "DOWNLOADS", dict.fromkeys(builtin.DOWNLOADS, source))
        monkeypatch.setenv("HPSEARCH_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(files=files, requests=requests)
        http.shutdown()


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_a_data_set_is_downloaded_once_and_keeps_its_test_set(name, server, tmp_path):
    dataset = load(name)
    np.testing.assert_allclose(dataset.test.X, IMAGES[21:].reshape(9, -1) / 255, rtol=1e-6)
    np.testing.assert_array_equal(dataset.train.y, LABELS[:21])
    assert load(name).fingerprint == dataset.fingerprint
    assert server.requests == list(builtin.IDX_FILES)
    assert {path.name for path in (tmp_path / name).iterdir()} == set(builtin.IDX_FILES)


def test_a_download_with_the_wrong_checksum_is_not_kept(server, tmp_path):
    server.files[builtin.IDX_FILES[0]] = idx(IMAGES[1:22])
    with pytest.raises(InputError, match="checksum is wrong"):
        load("mnist")
    assert list((tmp_path / "mnist").iterdir()) == []


def test_a_failed_download_says_where_to_put_the_files(server):
    server.files.clear()
    with pytest.raises(InputError, match=r"could not download.*HPSEARCH_DATA"):
        load("mnist")


def test_a_damaged_file_is_named(server, tmp_path):
    load("mnist")
    (tmp_path / "mnist" / builtin.IDX_FILES[1]).write_bytes(idx(LABELS)[:20])
    with pytest.raises(InputError, match=f"{builtin.IDX_FILES[1]} is damaged"):
        load("mnist")


@pytest.mark.parametrize(
    ("name", "rows", "features", "task"),
    [
        ("digits", 1797, 64, "classification"),
        ("iris", 150, 4, "classification"),
        ("wine", 178, 13, "classification"),
        ("breast_cancer", 569, 30, "classification"),
        ("diabetes", 442, 10, "regression"),
    ],
)
def test_bundled_data_sets(name, rows, features, task):
    dataset = load(name)
    assert (dataset.rows, len(dataset.schema.numeric)) == (rows, features)
    assert (dataset.target.task, dataset.images) == (task, name == "digits")
