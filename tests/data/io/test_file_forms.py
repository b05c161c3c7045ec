"""A table reads the same however it was saved, for training and for prediction."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.io import delimited
from hpsearch.data.new_rows import read_rows


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def respelled(frame, spell):
    numbers = {name: frame[name].map(spell, na_action="ignore") for name in ("income", "balance")}
    return frame.assign(**numbers)


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def below_header(frame, line):
    return text(frame).replace("\n", f"\n{line}\n", 1)


def workbook(frame, before=None, **options):
    with pd.ExcelWriter(content := io.BytesIO()) as writer:
        if before is not None:
            before.to_excel(writer, sheet_name="Before", index=False)
        frame.to_excel(writer, sheet_name="Data", **{"index": False} | options)
    return content.getvalue()


def npz(**arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


def npz_of_columns(frame):
    arrays = {name: column.to_numpy() for name, column in frame.fillna({"city": ""}).items()}
    return npz(**{name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()})


FORMS = {
    "clean": text,
    "tabs": lambda f: text(f, sep="\t"),
    "semicolons": lambda f: text(f, sep=";"),
    "bars": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NA"),
    "declared separator": lambda f: "sep=;\n" + text(f, sep=";"),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands commas": lambda f: text(respelled(f, "{:,.2f}".format)),
    "thousands points": lambda f: text(respelled(f, german), sep=";"),
    "thousands spaces": lambda f: text(respelled(f, lambda n: german(n).replace(".", "\xa0"))),
    "accounting": lambda f: text(respelled(f, lambda n: f"(${-n})" if n < 0 else f"${n:,}")),
    "exponents": lambda f: text(f, float_format="%.12e"),
    "bom": lambda f: text(f).encode("utf-8-sig"),
    "windows-1252": lambda f: text(f).encode("cp1252"),
    "utf-16": lambda f: text(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda f: ("\ufeff" + text(f)).encode("utf-16-be"),
    "decomposed accents": lambda f: text(f).replace("ü", "u\u0308"),
    "crlf": lambda f: text(f, lineterminator="\r\n"),
    "cr": lambda f: text(f, lineterminator="\r"),
    "no last line end": lambda f: text(f).rstrip(),
    "gzip": lambda f: gzip.compress(text(f, sep="\t").encode("cp1252")),
    "bzip2 at level 1": lambda f: bz2.compress(text(f).encode(), 1),
    "bzip2 at level 9": lambda f: bz2.compress(text(f).encode(), 9),
    "xz": lambda f: lzma.compress(text(f).encode()),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "padding": lambda f: text(f, sep=";").replace(";", " ;  "),
    "title": lambda f: "Customers, 2024\n\n" + text(f, sep=";"),
    "padded title": lambda f: "Customers,,,,,,\n,,,,,,\n" + text(f),
    "empty rows": lambda f: below_header(f, "\n  \n,,,,,,") + ",,,,,,,\n\n",
    "units row": lambda f: below_header(f, ",,years,EUR,EUR,,"),
    "totals row": lambda f: text(f) + f"Total,,,{f.income.sum()},,,\n",
    "totals row without a label": lambda f: text(f) + f",,{f.age.sum()},{f.income.sum()},,,\n",
    "totals row of a pivot table": lambda f: text(f) + ",Gesamtergebnis,,1,,,\n",
    "joined files": lambda f: text(f[:20]) + text(f[20:]),
    "rule below the header": lambda f: below_header(f, "------,----,-,-,-,-,-----"),
    "trailing separator": lambda f: text(f, lineterminator=",\n"),
    "pandas index": lambda f: text(f, index=True),
    "pandas index saved twice": lambda f: text(f.reset_index(names="Unnamed: 0"), index=True),
    "R row names": lambda f: text(f, index=True, index_label=False),
    "names in capitals": lambda f: text(f.rename(columns=str.upper)),
    "columns reversed": lambda f: text(f[f.columns[::-1]]),
    "yes and no": lambda f: text(f.assign(member=f.member.map({True: "Yes", False: "no"}))),
    **{
        f"missing as {marker}": lambda f, marker=marker: text(f, na_rep=marker)
        for marker in ("NA", "?", " ", "n/a", "#N/A", "NULL", "None", "-")
    },
    **{
        f"dates as {form}": lambda f, form=form: text(f, date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ")
    },
    "excel": workbook,
    "excel with margins and index": lambda f: workbook(f, startrow=2, startcol=1, index=True),
    "excel with numbers as text": lambda f: workbook(respelled(f, german)),
    "excel after a larger sheet": lambda f: workbook(f, before=pd.DataFrame(np.eye(20))),
    "parquet": lambda f: f.to_parquet(),
    "parquet with an index": lambda f: f.set_index(["city", "age"]).to_parquet(),
    "npz of columns": npz_of_columns,
}
EXTRA_ROWS = {name: [48] for name in FORMS if name.startswith("totals row")} | {
    "empty rows": [0, 1, 2, 51],
    "units row": [0],
    "joined files": [20],
    "rule below the header": [0],
}
"""The rows that training leaves out, and that keep their place in a file for prediction."""


def assert_holds(typed, clean):
    typed = typed.rename(columns=str.lower)
    assert sorted(typed) == sorted(clean.columns.drop("churn"))
    for name in ("joined", "age", "income", "balance", "member"):
        np.testing.assert_array_equal(typed[name], clean[name])
    pd.testing.assert_series_equal(typed.city.astype("string"), clean.city.astype("string"))


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_values(form, clean, load, save):
    reference, content = load(clean, "churn"), FORMS[form](clean)
    dataset = load(content, "churn")
    assert_holds(dataset.train.X, clean)
    assert dataset.target.classes[0][dataset.train.y].tolist() == clean.churn.tolist()
    assert dataset.fingerprint == reference.fingerprint
    assert bool(dataset.warnings) == form.startswith(("units row", "totals row", "joined"))
    typed = read_rows(save(content), reference.schema)[0]
    assert_holds(typed.drop(index=EXTRA_ROWS.get(form, [])).reset_index(drop=True), clean)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"lineterminator": ",\n"}])
def test_without_a_header_the_first_row_is_data(options, clean, load):
    dataset = load(text(clean, header=False, **options), target=-1)
    assert_holds(dataset.train.X.set_axis(clean.columns[:-1], axis=1), clean)


def test_decimal_commas_that_outnumber_the_separators_are_not_separators(load):
    dataset = load("".join(f"{i},5;{i % 7},25;{i % 9},5\n" for i in range(30)), target=-1)
    assert dataset.train.X.iloc[1].tolist() == [1.5, 1.25]


def test_numbered_column_names_are_a_header(load):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)))
    assert load(frame, target=-1).rows == 30


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["€", "é", "°c"])
def test_a_lone_accent_late_in_a_file(word, encoding, with_column, load, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 200)
    frame = with_column(["p", "q"] * 29 + ["p", word])
    assert load(text(frame).encode(encoding)).train.X.x.tolist() == frame.x.tolist()


def test_a_file_read_in_pieces_loses_nothing_at_the_joins(with_column, load, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 500)
    monkeypatch.setattr(delimited, "_CELLS_A_PIECE", 1)
    frame = with_column(["7"] * 1500 + ["two\nlines", "é"] * 600, rows=2700)
    typed = load(frame, kinds={"x": "categorical"}).train.X
    assert typed.x.tolist() == frame.x.str.replace("\n", " ").tolist()
    assert typed.other.tolist() == frame.other.tolist()


def test_the_parser_gets_no_more_than_it_asks_for():
    # pandas keeps any surplus and copies it at each read, which takes quadratic time.
    stream = delimited._Stream(iter(["ééé", "", "abc"]))
    pieces = list(iter(lambda: stream.read(4), b""))
    assert max(map(len, pieces)) == 4
    assert b"".join(pieces).decode() == "éééabc"


def test_overrides_win(with_column, load):
    frame = with_column(["мир", "дом", "-999"])
    content = ("a:b:y\n" + text(frame, sep=":")).encode("cp1251")
    dataset = load(content, separator=":", encoding="cp1251", skip=1, missing=-999)
    assert dataset.train.X.x[:2].tolist() == ["мир", "дом"]
    assert dataset.train.X.x.isna().sum() == 20


def test_a_header_can_be_asserted_or_denied(load):
    content = "5,3\n" + "".join(f"{i % 9},{i * 1.5}\n" for i in range(30))
    assert load(content, -1, header=True).schema.numeric == ["5"]
    assert load(content, -1, header=False).rows == 31


def test_a_sheet_can_be_named(clean, load):
    content = workbook(clean[:30], before=clean)
    assert load(content, "churn").rows == 48
    assert load(content, "churn", sheet="data").rows == 30


def test_arrays_need_no_target_name(load):
    X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    dataset = load(npz(X=X, y=np.arange(30) % 2), target=None)
    np.testing.assert_array_equal(dataset.train.X, X)
    assert dataset.target.task == "classification"


def test_images_are_scaled_and_keep_their_own_test_set(load):
    images = np.random.default_rng(0).integers(0, 256, (40, 4, 5), np.uint8)
    y = np.arange(40) % 2
    content = npz(x_train=images[:30], y_train=y[:30], x_test=images[30:], y_test=y[30:])
    dataset = load(content, target=None, test=0.5)
    assert dataset.schema.image_shape == [4, 5]
    np.testing.assert_allclose(dataset.test.X, images[30:].reshape(10, -1) / 255, rtol=1e-6)
    pd.testing.assert_frame_equal(dataset.schema.apply(images[30:]), dataset.test.X)


@pytest.mark.parametrize("cells", [[0] * 30 + [1, 1], [1, -1] * 15 + [0], [1, 1, 2, 4, 8, 16]])
def test_a_last_value_that_is_the_sum_by_chance_stays(cells, with_column, load):
    assert load(with_column(cells, rows=len(cells))).rows == len(cells)


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("gap", [[], [None]])
def test_long_ids_stay_apart(form, gap, with_column, load):
    ids = [1234567890123456700 + i for i in range(6)]
    frame = with_column(ids)
    frame["x"] = pd.array(((ids + gap) * 10)[:60], "Int64")
    content = frame.to_parquet() if form == "parquet" else frame
    dataset = load(content, validation={"group": "x"}, kinds={"x": "categorical"})
    assert len(set(dataset.train.groups)) == len(ids + gap)
    assert dataset.train.X.x.cat.categories.tolist() == list(map(str, ids))
    pd.testing.assert_frame_equal(dataset.schema.apply(frame), dataset.train.X)
    assert load(frame.assign(x=frame.x * (frame.other + 1))).schema.kinds["x"] == "numeric"
