"""Sentinels, cells of unknown types, aligned tables, files that are no tables, and bombs."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpsearch.cli.starter import starter_text
from hpsearch.data.dataset import load_dataset
from hpsearch.data.io import limits
from hpsearch.data.io.limits import Limits
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.from_python import FromPython
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError


def sensors(code):
    frame = pd.DataFrame(np.random.default_rng(0).normal(20, 3, (400, 10))).add_prefix("s").round(2)
    frame.iloc[::10] = code
    return frame.rename(columns={"s9": "y"})


@pytest.mark.parametrize("code", [-200, -999, 9999, -99.9])
def test_a_usual_code_in_the_target_and_the_features_is_missing(code, load):
    dataset = load(sensors(code))
    assert dataset.warnings[0].startswith(f"{code} lies apart")
    assert dataset.fingerprint == load(sensors(np.nan)).fingerprint
    assert dataset.schema.apply(sensors(code)[:1]).isna().all(axis=None)


@pytest.mark.parametrize(
    ("code", "keys", "said"), [(-273.15, {}, 1), (-200, {"not_missing": -200}, 0)]
)
def test_a_sentinel_that_stays_makes_no_leaks(code, keys, said, load):
    dataset = load(sensors(code), **keys)
    assert (dataset.rows, [str(code) in each for each in dataset.warnings]) == (400, [True] * said)
    assert (dataset.target.task, dataset.train.y[0]) == ("regression", pytest.approx(code))


def test_a_real_leak_shows_beside_a_sentinel(load):
    frame = sensors(-273.15).assign(s0=lambda f: f.y)
    assert ["'s0' alone" in each for each in load(frame).warnings] == [False, True]


def of_frame(frame, **keys):
    source = StudySource({"data": {"target": "y", **keys}}, from_python=FromPython(frame))
    return load_dataset(source.spec.data, source.spec.validation, 0, from_python=source.from_python)


@pytest.mark.parametrize(
    "make",
    [
        np.ones,
        lambda n: [1.5] * n,
        lambda n: (n, 2),
        lambda n: {"a": n},
        lambda n: {n},
        range,
        lambda n: n * 1j,
        lambda n: b"\xff" * n,
        lambda n: object(),
    ],
)
def test_cells_of_an_unknown_type_are_refused_unless_dropped(make, with_column):
    frame = with_column([make(1), make(2), None])
    with pytest.raises(InputError, match=r"'x' holds values of type.*data\.drop"):
        of_frame(frame)
    with pytest.raises(InputError, match="'x' holds values of type"):
        of_frame(frame, target="x")
    assert list(of_frame(frame, drop="x").schema.kinds) == ["other"]


def test_vectors_in_parquet_are_refused(with_column, load):
    with pytest.raises(InputError, match="type ndarray"):
        load(with_column([np.ones(3), np.zeros(3)]).to_parquet())


def test_tags_read_the_same_in_any_sequence(with_column):
    frames = [
        with_column([make(["a", "b"]), make(["c"]), None]) for make in (list, tuple, np.array)
    ]
    assert len({of_frame(each).fingerprint for each in frames}) == 1


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1j", "2j", "3j"], "categorical"),
        (["1 J", "2 J"], "numeric"),
        ([Decimal(1), 2], "numeric"),
    ],
)
def test_an_imaginary_number_is_no_number(cells, kind, with_column):
    assert of_frame(with_column(cells)).schema.kinds["x"] == kind


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "gaps",
    [
        ["  ", " "],
        ["\t", "\t\t"],
        [" \t", "\t "],
        ["\t", "   "],
        ["\xa0\xa0"],
        ["\u3000", " \u2003"],
    ],
)
@pytest.mark.parametrize("is_random", [True, False])
def test_any_blanks_part_an_aligned_table(gaps, is_random, header, load):
    rng = np.random.default_rng(0)
    rows = [["a", "b", "y"]] * header + [[i % 7 + 0.5, i % 5, "pq"[i % 2]] for i in range(30)]
    lines = []
    for a, b, y in rows:
        first, second = rng.choice(gaps, 2) if is_random else (gaps[0], gaps[-1])
        lines.append(f"{a}{first}{b}{second}{y}{' ' * rng.integers(2)}\n")
    assert load("".join(lines), -1).train.X.to_numpy().tolist() == [
        row[:2] for row in rows[header:]
    ]


def test_an_aligned_table_may_have_spaces_in_cells_and_decimal_commas(load):
    lines = [f"{['new york', 'oslo'][i % 2]:12}{i % 7},5   {'pqq'[i % 3]}\n" for i in range(30)]
    X = load("".join(["city        size  y\n", *lines])).train.X
    assert X[:2].to_numpy().tolist() == [["new york", 0.5], ["oslo", 1.5]]


def test_gaps_between_tabs_stay_gaps(load):
    lines = [
        f"{i % 7}\t{['', 'a b'][i % 2]}\t{['c', ''][i % 2]}\t{'pqq'[i % 3]}\n" for i in range(30)
    ]
    table = load("".join(["n\tfirst name\tc\ty\n", *lines]), kinds={"first name": "categorical"})
    assert table.train.X["first name"].isna().tolist()[:2] == [True, False]


def test_init_shows_what_a_run_would(save, load):
    rows = [f"{i},{i % 7},{'ab'[i % 2]}" for i in range(90)]
    content = "\n".join([*rows[:23], "id,x,y", *rows[23:40], ",,", *rows[40:]])
    said = " ".join(starter_text(save(content), ["y"], []).replace("#", "").split())
    warnings = load(content).warnings
    assert "Skipped 23 row(s) above the header, and 23 of them look like data" in warnings[0]
    assert all(each in said for each in [*warnings, "Skipped 1 empty row(s)."])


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
    path = save(pack(sensors(1)))
    assert len(read_table(path, ReadOptions(), None)) == 400
    with pytest.raises(InputError, match="limit of 999"):
        read_table(path, ReadOptions(limits=tight), None)
