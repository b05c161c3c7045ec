import csv
import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.io.writing import csv_text
from hpsearch.data.target import Target
from hpsearch.model.outputs import Outputs
from hpsearch.model.predictions import predict_file
from hpsearch.model.tuned import TunedModel
from hpsearch.utils.errors import InputError


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """The CSV's columns, from a model that predicts y = 2x."""
    from sklearn.linear_model import LinearRegression

    encoder = TableEncoder(Schema({"x": "numeric"}, ["id", "x", "y"], ["y"]))
    outputs = Outputs("regression", [1], "predict")
    model = TunedModel(encoder, LinearRegression(), Target(["y"], "regression", [None]), outputs)
    model.fit({"x": [0, 1, 2]}, [0, 2, 4])
    path = tmp_path_factory.mktemp("keep") / "rows"

    def predicted(write, *keep, **more):
        path.write_text(write) if isinstance(write, str) else write(path)
        text = csv_text(predict_file(model, path, False, keep=keep, **more)[0])
        return {name: cells for name, *cells in zip(*csv.reader(io.StringIO(text)), strict=True)}

    return predicted


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7", "010"],
        ["1.10", "1.1", "1e3"],
        ["NA", "", "null"],
        ["03/04/2025", "25.12.24", "2025-04-03 10:00"],
        ["12345678901234567890", "", "9007199254740993"],
        ["-1,50", "1.234,5", "-5%"],
        ["TRUE", "false", "Zoë  two"],
    ],
)
def test_cells_are_copied_as_they_were_written(kept, cells):
    columns = kept("id;x\n" + "".join(f"{c};{x}\n" for x, c in enumerate(cells)), "id")
    assert list(columns) == ["id", "y"]
    assert columns["id"] == cells


def test_all_columns_are_kept_in_their_order_with_an_exports_index(kept):
    text = ",id,y,x,note\n5,007,1.10,1.50,=1+1\n9,NA,,02,\n"
    columns = kept(text, keeps_all=True)
    assert columns.pop("y") == kept(text)["y"]
    assert list(columns.items()) == [
        ("", ["5", "9"]),
        ("id", ["007", "NA"]),
        ("y_input", ["1.10", ""]),
        ("x", ["1.50", "02"]),
        ("note", ["'=1+1", ""]),
    ]


def test_a_kept_feature_is_read_as_ever_and_empty_rows_stay(kept):
    columns = kept("A title\n\nID;x\na;1,50\n;\nb;02\n", "x", "id", "X")
    assert (columns["x"], columns["ID"]) == (["1,50", "", "02"], ["a", "", "b"])
    np.testing.assert_allclose(np.array(columns["y"], float), [3, 2, 4], rtol=1e-5)


def test_a_formula_stays_text(kept):
    assert kept("=id,x\n=1+1,1\n@a,2\n-1-1,3\n", "=id")["'=id"] == ["'=1+1", "'@a", "'-1-1"]


def test_a_name_that_the_predictions_have_gets_a_suffix(kept):
    columns = kept("Y,Y_input,x\n5,a,1\n", "y", "Y_input")
    assert list(columns) == ["Y_input_input", "Y_input", "y"]
    assert columns["Y_input_input"] == ["5"]


def test_columns_without_a_name_of_their_own(kept):
    assert kept("007,1,\n008,2,\n", "column0")["column0"] == ["007", "008"]
    assert kept("id,id,x\na,1.50,1\nb,NA,2\n", "id.1")["id.1"] == ["1.50", "NA"]


def test_an_unknown_name_is_refused(kept):
    with pytest.raises(InputError, match=r"no column 'idd' to keep.*'?id"):
        kept("id,x\na,1\n", "idd")


def test_a_workbook(kept):
    cells = ["007", 7, 0.1 + 0.2, "NA", None, True, datetime.date(2025, 4, 3), 123456789012345]

    def write(path):
        with path.open("wb") as file:
            pd.DataFrame({"id": cells, "x": 1}).to_excel(file, index=False)

    expected = ["007", "7", "0.3", "NA", "", "TRUE", "2025-04-03", "123456789012345"]
    assert kept(write, "id")["id"] == expected


def test_parquet(kept):
    frame = pd.DataFrame(
        {
            "text": ["007", None],
            "whole": pd.array([2**60 + 1, None], "Int64"),
            "exact": [Decimal("1.10"), Decimal("-2.00")],
            "single": np.array([0.1, np.nan], np.float32),
            "day": pd.to_datetime(["2025-04-03", None]),
            "x": [1, 2],
        },
        index=pd.Index(["b", "a"], name="key"),
    )
    columns = kept(frame.to_parquet, "key", *frame)
    del columns["y"]
    assert columns == {
        "key": ["b", "a"],
        "text": ["007", ""],
        "whole": [str(2**60 + 1), ""],
        "exact": ["1.10", "-2.00"],
        "single": ["0.1", ""],
        "day": ["2025-04-03", ""],
        "x": ["1", "2"],
    }
