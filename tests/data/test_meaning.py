"""Frequent words, typed columns and skipped rows: nothing that a table holds is lost unsaid."""

import gzip
import io
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.new_rows import read_rows
from hpsearch.utils.errors import InputError

STEPS = np.arange(60) ** 2 % 47
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * STEPS, "D")
DURATIONS = pd.to_timedelta(5400 * STEPS - 9000, "s")


@pytest.mark.parametrize(
    "cells",
    [
        ["0"] * 11 + ["clear"] * 5 + ["cloudy"] * 4,
        ["0"] * 54 + ["clear"] * 6,
        ["0", "1", "2", "3+"],
        ["2024-01-01"] * 4 + ["never", "pending"],
    ],
)
def test_frequent_words_among_few_values_are_levels(cells, with_column, load):
    frame = with_column(cells)
    assert load(frame).train.X.x.tolist() == frame.x.tolist()


@pytest.mark.parametrize("values", [np.arange(40) * 1.5, pd.date_range("2024", periods=40)])
def test_frequent_words_among_measurements_are_learnt_beside_them(values, with_column, load):
    frame = with_column([*map(str, values), *["low", "HIGH"] * 10]).assign(other=1)
    dataset = load(frame)
    typed = dataset.train.X
    np.testing.assert_array_equal(typed.x[:40], values)
    encoded = TableEncoder(dataset.schema).fit(typed).transform(typed)
    assert np.unique(encoded[40:], axis=0, return_counts=True)[1].tolist() == [10, 10]
    pd.testing.assert_frame_equal(dataset.schema.apply(frame), typed)
    pd.testing.assert_frame_equal(dataset.schema.apply(typed), typed)


TYPED = {
    "duration": (DURATIONS, 5400 * STEPS - 9000),
    "duration in ms": (DURATIONS.as_unit("ms") / 64, (5400 * STEPS - 9000) / 64),
    "month": (DAYS.to_period("M"), DAYS.to_period("M").start_time),
    "quarter": (DAYS.to_period("Q"), DAYS.to_period("Q").start_time),
    "week": (DAYS.to_period("W"), DAYS),
    "day": (DAYS.to_period("D"), DAYS),
    "date": ([date(d.year, d.month, d.day) for d in DAYS], DAYS),
    "time": ([time(s // 2, s % 2 * 30) for s in STEPS], STEPS / 2),
    "decimal": ([Decimal(int(s)) / 4 for s in STEPS], STEPS / 4),
    "zone": (DAYS.tz_localize("UTC").tz_convert("Europe/Paris"), DAYS),
}


@pytest.mark.parametrize("form", ["to_parquet", "to_csv"])
@pytest.mark.parametrize("name", TYPED)
def test_a_typed_column_is_the_same_in_a_file_and_a_frame(name, form, with_column, load):
    values, expected = TYPED[name]
    frame = with_column([0]).assign(x=values)
    frame["x"] = frame.x.mask(frame.index == 59)
    dataset = load(getattr(frame, form)(index=False))
    np.testing.assert_array_equal(dataset.train.X.x[:59], expected[:59])
    assert pd.isna(dataset.train.X.x[59])
    pd.testing.assert_frame_equal(dataset.schema.apply(frame), dataset.train.X)


def test_a_duration_can_be_the_target(with_column, load):
    dataset = load(with_column([0]).assign(x=DURATIONS).to_parquet(), "x")
    np.testing.assert_array_equal(dataset.train.y, DURATIONS.total_seconds())


def workbook(lines):
    rows = [[*line.split(","), "", ""][:3] for line in lines]
    pd.DataFrame(rows).to_excel(content := io.BytesIO(), index=False, header=False)
    return content.getvalue()


ROWS = [f"{i % 9},{i % 7},{'ab'[i % 2]}" for i in range(30)]


@pytest.mark.parametrize("write", ["\n".join, workbook])
@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["x,other,y", ",,", *ROWS[:9], "", " , ,", *ROWS[9:], "", ""], "Skipped 3 empty row(s)."),
        (["", "Sales", "", "x,other,y", *ROWS], "Skipped 1 row(s) above the table."),
        (["x,other,y", "-,-,---", *ROWS], "Skipped 1 row of dashes below the header."),
    ],
)
def test_skipped_rows_are_counted_in_every_file(lines, said, write, load, save):
    later = save(write(lines), "later.csv")
    dataset = load(write(lines), test=later)
    assert [note for note in dataset.notes if "Skipped" in note] == [said]
    assert dataset.warnings == [f"later.csv: {said}"]
    rows_below_the_header = lines.index(ROWS[-1]) - lines.index("x,other,y")
    assert len(read_rows(later, dataset.schema)[0]) == rows_below_the_header


def test_a_blank_line_within_quotes_is_no_row(with_column, load):
    assert not any("Skipped" in note for note in load(with_column(["a\n\nb", "c"])).notes)


def test_rows_between_stray_quotes_are_kept(load):
    dataset = load("\n".join(["x,other,y", *ROWS, '1,"2,a', *ROWS[:4], '1,2",a']))
    assert (dataset.rows, dataset.warnings[0][:17]) == (36, "1 stray quotation")


def test_a_first_row_that_is_taken_for_a_header_is_named(load, save):
    schema = load("\n".join(ROWS), -1).schema
    typed, [warning] = read_rows(save("\n".join(["low,high", *["1,2"] * 5])), schema)
    assert (len(typed), "'low', 'high'" in warning) == (5, True)


def test_unused_arrays_and_test_rows_are_named(load):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    np.savez(file := io.BytesIO(), x_train=X, y_train=y, x_test=X[:7], y_test=y[:7], x_val=X[:5])
    dataset = load(file.getvalue(), None)
    assert "'x_val (5, 3)'" in dataset.notes[0]
    assert dataset.warnings[0].startswith("7 rows are left out, as they are the data set's own")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (13, ">f4")])
def test_idx_images_can_be_predicted(code, dtype, pack, load, save):
    images = np.random.default_rng(0).integers(0, 256, (30, 4, 5), np.uint8)
    np.savez(file := io.BytesIO(), X=images, y=np.arange(30) % 2)
    dataset = load(file.getvalue(), None)
    header = bytes([0, 0, code, 3]) + np.array(images.shape, ">u4").tobytes()
    content = header + images.astype(dtype).tobytes()
    pd.testing.assert_frame_equal(
        read_rows(save(pack(content)), dataset.schema)[0], dataset.train.X
    )
    with pytest.raises(InputError, match="its size differs"):
        read_rows(save(pack(content[:-1])), dataset.schema)


@pytest.mark.parametrize("mark", "|;\t")
def test_tags_in_every_row_are_no_separator(mark, load):
    rows = "".join(f"{i / 7:.2f},a{mark}{'bc'[i % 2]},{i % 9 / 4}\n" for i in range(100))
    assert list(load(f"x,tags,y\n{rows}").schema.kinds) == ["x", "tags"]
