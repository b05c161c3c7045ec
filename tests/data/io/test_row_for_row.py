"""Row n of what is read for prediction is row n of the file, and no quotation mark loses a row."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hpsearch.data.columns.schema import Schema
from hpsearch.data.io import delimited
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions
from hpsearch.data.new_rows import read_rows
from hpsearch.utils.errors import InputError

GAP = np.nan
TWO = Schema({"age": "numeric", "plan": "categorical"}, ["age", "plan", "y"], ["y"])
ONE = Schema({"age": "numeric"}, ["age", "y"], ["y"])
BARE = Schema({"column0": "numeric", "column1": "categorical"}, has_header=False)


def book(**sheets):
    made = openpyxl.Workbook()
    made.remove(made.active)
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    made.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("schema", "content", "ages"),
    [
        (TWO, "age,plan\n30,a\n,\n80,b\n", [30, GAP, 80]),
        (TWO, "age,plan\n30,a\n\n80,b\n\n \n", [30, GAP, 80]),
        (TWO, "age;plan\r\n;\r\n30;a\r\n;;;;\r\n", [GAP, 30, GAP]),
        (TWO, "age\tplan\n30\ta\n\t\n", [30, GAP]),
        (TWO, "age,plan\n,\n", [GAP]),
        (TWO, 'age,plan\n1,"a\n2,""\n3,b"\n4,a\n', [1, 2, 3, 4]),
        (TWO, "age,plan\n\n30,a\n", [GAP, 30]),
        (TWO, "age,plan\n\n\n30,a\n\n", [GAP, GAP, 30]),
        (ONE, "age\n\n30\n\n80\n\n", [GAP, 30, GAP, 80]),
        (TWO, 'age,plan\n"",""\n30,"a\n\nb"\n', [GAP, 30]),
        (TWO, "age,plan\r\r\n30,a\r\r\n,\r\r\n80,b\r\r\n", [30, GAP, 80]),
        (TWO, "Clients\n\nage,plan\n30,a\n,\n80,b\n9,a\n", [30, GAP, 80, 9]),
        (TWO, "age,plan\n30,a\n50,b\n80,Total\n", [30, 50, 80]),
        (TWO, "age,plan\n30,a\n50,b\n,Total\n", [30, 50, GAP]),
        (TWO, "age,plan\n30,a\nage,plan\n80,b\n", [30, GAP, 80]),
        (TWO, "age,plan\n---,---\n30,a\n80,b\n", [GAP, 30, 80]),
        (TWO, "age,plan\nthirty,\n30,a\n80,b\n9,a\n", [GAP, 30, 80, 9]),
        (TWO, "```\n| age | plan |\n|---|---|\n| 30 | a |\n| | |\n```\n", [30, GAP]),
        (TWO, "age,plan\n30,a\n```\n80,b\n", [30, GAP, 80]),
        (TWO, "age,plan\n1,30,a\n2,80,b\n3,9,a\n", [30, 80, 9]),
        (TWO, '"age","plan"\n"Ann",30,"a"\n', [30]),
        (TWO, pd.DataFrame({"age": 30, "plan": "a"}, range(50, 20, -2)).to_string(), [30] * 15),
        (TWO, "age plan\n 30    a\n       b\n 80     \n", [30, GAP, 80]),
        (TWO, "   age plan\n0   30    a\n1         b\n2   80  a b\n", [30, GAP, 80]),
        (TWO, "30,a\n,\n80,b\n", [30, GAP, 80]),
        (BARE, ",\n,a\n30,a\n80,b\n", [GAP, GAP, 30, 80]),
        (BARE, "thirty,a\n30,a\n80,a\n9,a\n", [GAP, 30, 80, 9]),
        (BARE, ",\n", [GAP]),
        (ONE, "age\n30\n\n80\n", [30, GAP, 80]),
        (ONE, "age\n\n30\n", [GAP, 30]),
        (ONE, 'age\n30\n""\n\n', [30, GAP]),
        (TWO, book(a=[["age", "plan"], [], [30, "a"], [], [80, "Total"]]), [GAP, 30, GAP, 80]),
        (ONE, book(a=[["age"], [30], [], [80]], notes=[["x", "y"]] * 9), [30, GAP, 80]),
        (
            TWO,
            pd.DataFrame({"age": [30, None, None], "plan": ["a", None, "Total"]}).to_parquet(),
            [30, GAP, GAP],
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_row_below_the_header_is_a_row(schema, content, ages, save):
    np.testing.assert_array_equal(read_rows(save(content), schema)[0].iloc[:, 0], ages)


@pytest.mark.parametrize(
    ("schema", "content", "message"),
    [
        (
            TWO,
            book(new=[["age", "plan"], [1, "a"]], old=[["age", "plan"]] + [[2, "b"]] * 9),
            "--sheet",
        ),
        (BARE, book(new=[[1, "a"]], old=[[2, "b"]] * 9), "'new', 'old'.*--sheet"),
        (TWO, "1,a\n2,b\nage,plan\n3,a\n4,b\n5,a\n", "2 row.* above its header"),
        (BARE, "Clients\n" + "1,a\n" * 5, "'Clients' could be a title"),
        (TWO, "age,plan,age\n1,a,2\n", "'age' are given twice"),
        (TWO, "age,plan,AGE\n1,a,2\n", "'age' are given twice"),
        (TWO, "age,plan\n40,50,a\n70,55,b\n9,1,a\n", "row 1 has more fields.*header.$"),
        (TWO, "age,plan\n1,Rome, Italy\n", "row 1 has more fields"),
        (TWO, book(old=[["age", "plan"], [2, "b"]], new=[["age", "pan"], [1, "a"]]), "--sheet"),
        (TWO, book(old=[["age", "plan"], [2, "b"]], new=[[1, "a"]]), "--sheet"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_ambiguous_file_is_asked_about(schema, content, message, save):
    with pytest.raises(InputError, match=message):
        read_rows(save(content), schema)


def test_a_choice_of_sheet_or_of_row_names_is_told(save):
    sheets = book(notes=[["Read me"]], rows=[["age", "plan"], [1, "a"]])
    assert "Read sheet 'rows'" in read_rows(save(sheets), TWO)[1][0]
    assert "first field" in read_rows(save('"age","plan"\n"1",30,"a"\n'), TWO)[1][0]


def test_a_cut_line_is_named_or_refused(save):
    path = save("age,plan\n30,a\n\n80\n")
    assert any("first row 3" in each for each in read_rows(path, TWO)[1])
    with pytest.raises(InputError, match=r"fewer fields.*row 3"):
        read_rows(path, TWO, is_strict=True)


def test_a_declared_encoding_is_obeyed(save):
    path = save("age,plan\n30,мир\n".encode("cp1251"))
    assert read_rows(path, TWO, encoding="cp1251")[0].plan.tolist() == ["мир"]
    with pytest.raises(InputError, match="not a text encoding"):
        read_rows(path, TWO, encoding="klingon")


@pytest.mark.parametrize("keeps_rows", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_stray_quotes_lose_no_row(seed, keeps_rows, save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 300 if seed % 2 else 1 << 20)
    rng, separator = np.random.default_rng(seed), ",;\t"[seed % 3]
    rows = [[str(i), f"note {i}", "ab"[i % 2], "xyz"[i % 3]] for i in range(40)]
    for i in rng.choice(40, rng.integers(1, 5), replace=False):
        j = rng.integers(1, 4)
        rows[i][j] = rng.choice(['"{}', '"{}', '{}"', '"']).format(rows[i][j])
    content = "\n".join(map(separator.join, [["n", "note", "plan", "y"], *rows]))
    table = read_table(save(content), ReadOptions(keeps_rows=keeps_rows), None)
    assert table.columns["n"].numbers.tolist() == list(range(40))
    assert list(table.columns["y"].labels()) == [row[3] for row in rows]


@pytest.mark.parametrize("seed", range(30))
def test_cells_of_several_lines_are_read_as_the_csv_module_wrote_them(seed, save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 300 if seed % 2 else 1 << 20)
    rng, pieces = np.random.default_rng(seed), ["word", "other ", ",", ", ", "\n", "\n\n", '"']
    texts = ["w" + "".join(rng.choice(pieces, rng.integers(0, 7))) for _ in range(40)]
    frame = pd.DataFrame({"text": texts, "y": ["yes", "no"] * 20, "n": range(40)})
    frame = frame[[["text", "y"], ["n", "text"], ["y", "text", "n"]][seed % 3]]
    content = frame.to_csv(
        index=False, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]).item()
    )
    table = read_table(save(content), ReadOptions(expected=list(frame), keeps_rows=True), None)
    assert list(table.columns["text"].labels()) == [" ".join(each.split()) for each in texts]


@pytest.mark.parametrize("empty", [1, 2, 5, 299, 300, 301, 1000])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_empty_lines_above_a_lone_row_are_rows_however_many(empty, end, save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 300)
    frame, warnings = read_rows(save(f"age,plan{end}{end * empty}30,a{end}"), TWO)
    np.testing.assert_array_equal(frame.age, [np.nan] * empty + [30])
    assert any("are empty" in each for each in warnings)


@pytest.mark.parametrize("block", range(40, 47))
def test_a_double_spaced_file_keeps_its_further_empty_lines(block, save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    content = "age,plan\n\n" + "30,a\n\n" * 20 + "\n" * 100 + "80,b\n\n"
    ages = read_rows(save(content), TWO)[0].age
    np.testing.assert_array_equal(ages, [30] * 20 + [np.nan] * 100 + [80])
