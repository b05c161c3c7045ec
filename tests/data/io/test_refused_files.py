"""Files that are no tables, or that unpack out of proportion."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpsearch.data.dataset import load_dataset
from hpsearch.data.io import limits
from hpsearch.data.io.limits import Limits
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x)")
    return connection.serialize()


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "a picture"),
        (b"\xff\xd8\xff\xe0" + bytes(99), "a picture"),
        (database(), "an SQLite database"),
        (b"%PDF-1.7\n", "a PDF"),
        (pickle.dumps({}), "a pickle"),
        (gzip.compress(pickle.dumps({})), "a pickle"),
        (zipped("a.csv", "x,y"), "an archive"),
        (gzip.compress(tarfile.TarInfo("a.csv").tobuf()), "an archive"),
        (zipped("word/document.xml", ""), "a Word document"),
        (b'{"x": 1, "y": 2}\n', "JSON"),
        (b"<!DOCTYPE html>\n", "a web page"),
    ],
    ids=range(11),
)
def test_a_file_is_told_what_it_is(content, what, load):
    with pytest.raises(InputError, match=f"it is {what}"):
        load(content)


def test_a_folder_is_told_so(tmp_path):
    with pytest.raises(InputError, match="it is a folder"):
        load_dataset(DataSpec(path=tmp_path, target="y"), ValidationSpec(), 0)


def parquet(column):
    pq.write_table(pa.table({"x": column}), file := io.BytesIO(), store_schema=False)
    return file.getvalue()


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ300000"] = "x", 1
    book.save(file := io.BytesIO())
    return file.getvalue()


ROWS = b"x,y\n" + b"1,2\n" * 2**19
BOMBS = {
    "gzip": lambda: gzip.compress(ROWS),
    "bzip2": lambda: bz2.compress(b"1" * 2**21),
    "xz": lambda: lzma.compress(ROWS, preset=0),
    "workbook": lambda: zipped("xl/workbook.xml", ROWS),
    "npz": lambda: zipped("X.npy", ROWS),
    "far cell": far_cell,
    "repeated text": lambda: parquet(pa.DictionaryArray.from_arrays([0] * 9999, ["a" * 9999])),
    "repeated tags": lambda: parquet(pa.array([["a" * 999] * 99] * 99)),
    "many rows": lambda: parquet(np.zeros(2**20, bool)),
    "short lines": lambda: ",".join(f"c{i}" for i in range(1002)) + "\n" + "1\n" * 200_000,
}


@pytest.mark.parametrize("keeps_rows", [False, True])
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_file_out_of_proportion_is_refused_early(bomb, keeps_rows, save, monkeypatch):
    monkeypatch.setattr(limits, "_FREE_BYTES", 2**20)
    monkeypatch.setattr(limits, "_FREE_CELLS", 2**18)
    path = save(BOMBS[bomb]())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"the limit of|far shorter"):
            read_table(path, ReadOptions(keeps_rows=keeps_rows), None)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tight", [Limits(unpacked_bytes=999), Limits(cells=999)])
@pytest.mark.parametrize(
    "pack", [lambda f: gzip.compress(f.to_csv().encode()), pd.DataFrame.to_parquet]
)
def test_a_caller_can_set_tighter_limits(tight, pack, save):
    path = save(pack(pd.DataFrame(np.random.default_rng(0).random((400, 10))).add_prefix("x")))
    assert len(read_table(path, ReadOptions(), None)) == 400
    with pytest.raises(InputError, match="limit of 999"):
        read_table(path, ReadOptions(limits=tight), None)
