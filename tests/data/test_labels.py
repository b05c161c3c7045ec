"""Class labels come back as they were written."""

import io

import numpy as np
import pandas as pd
import pytest

from hpsearch.utils.errors import InputError


def workbook(frame):
    frame.to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


FORMS = {
    "csv": lambda f: f.to_csv(index=False),
    "csv with an index": lambda f: f.to_csv(),
    "no header": lambda f: f.to_csv(index=False, header=False, lineterminator=",\n"),
    "parquet": lambda f: f.to_parquet(),
    "workbook": workbook,
}


def decoded(dataset, rows="train"):
    return dataset.target.classes[0][getattr(dataset, rows).y].tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["01", "02", "007", "10", "25"], {}),
        (["1", "01", "001"], {}),
        (["1.1", "1.10", "1.2", "2.5"], {}),
        (["1.1", "1.10", "2"], {"task": "classification"}),
        (["01", "1.10", "1E5", "other", "none"], {}),
        (["EU", "NA", "APAC"], {}),
        (["null", "alt"], {"not_missing": [None]}),
        (["N/A", "good", "bad", "None"], {"not_missing": "n/a"}),
        (["0", "1", "None"], {"not_missing": "None"}),
    ],
)
def test_labels_keep_their_spelling(labels, options, form, with_column, load):
    frame = with_column(labels)[["other", "x"]].assign(other=lambda f: f.other + 0.5)
    for target in (-1, 1):
        dataset = load(FORMS[form](frame), target, **options)
        assert decoded(dataset) == frame.x.tolist()
    np.testing.assert_array_equal(dataset.target.encode(frame.x), dataset.train.y)


def test_a_test_file_keeps_them_too(with_column, load, save):
    frame = with_column(["01", "1", "NA"])
    later = save(frame[:9].to_csv(index=False, header=False), "test.csv")
    assert decoded(load(frame, "x", test=later, not_missing="NA"), "test") == frame.x[:9].tolist()


def test_labels_that_were_read_as_numbers_still_match(with_column, load):
    target = load(with_column(["01", "02", "007"]), "x").target
    assert target.classes[0][target.encode([7, 1, 2])].tolist() == ["007", "01", "02"]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["01", "02", "007"], {"task": "regression"}),
        ([f"{7 * i:04}" for i in range(60)], {}),
        (["1.50", "2.25", "3.00", "3"], {}),
    ],
)
def test_padded_quantities_stay_numbers(cells, options, with_column, load):
    frame = with_column(cells)
    assert load(frame, "x", **options).train.y.tolist() == frame.x.astype(float).tolist()


@pytest.mark.parametrize("marker", ["NA", "N/A", "null", "?"])
def test_a_marker_is_a_gap_until_the_advice_is_followed(marker, with_column, load):
    frame = with_column(["YES", "NO", marker, None])
    dataset = load(frame, "x")
    assert dataset.rows == 30
    assert f"15 row(s) say {marker!r}: if that is a class, set `data.not_m" in dataset.warnings[0]
    kept = load(frame, "x", not_missing=[marker])
    assert decoded(kept) == frame.x.dropna().tolist()
    assert kept.warnings[0] == "15 of 60 rows have no target, and are left out."


def test_na_among_codes_can_be_made_a_gap(with_column, load):
    frame = with_column(["EU", "AS", "NA"])
    assert "data.missing: [NA]" in load(frame, "x").warnings[0]
    assert load(frame, "x", missing="NA").rows == 40


def test_one_class_beside_a_marker_names_the_remedy(with_column, load):
    with pytest.raises(InputError, match=r"only one class.*not_missing"):
        load(with_column(["null", "alt"]), "x")


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("labels", "dtype", "kind"),
    [
        ([True, False], "boolean", "b"),
        ([True, False], "category", "b"),
        ([3, 7], "Int64", "i"),
        ([3, 7], "UInt8", "i"),
        ([3, 7], "category", "i"),
        (["a", "b"], "string", "O"),
    ],
)
def test_nullable_labels_keep_their_type(labels, dtype, kind, form, with_column, load):
    frame = with_column([0]).assign(x=pd.Series([*labels, None] * 20, dtype=dtype))
    dataset = load(FORMS[form](frame), "x")
    assert (dataset.target.classes[0].dtype.kind, decoded(dataset)) == (kind, labels * 20)
    assert dataset.target.encode(frame.x)[:3].tolist() == [*dataset.train.y[:2], -1]
