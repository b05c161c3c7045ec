import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.columns.schema import Schema
from hpsearch.model.dict_rows import typed_columns
from hpsearch.model.file.model_file import model_bytes

SCHEMA = Schema({"age": "numeric", "city": "categorical", "member": "boolean", "day": "date"})
ROW = {"age": 31, "city": "Lyon", "member": True, "day": "2024-03-01"}


def typed_rows(schema, raw):
    return typed_columns(schema, raw).frame


def test_dicts_are_typed_as_a_frame_is():
    other = {"day": pd.Timestamp("2024-03-02"), "member": None, "City": "Nice", "age": None}
    columns = {"age": [31, np.nan], "city": ["Lyon", "Nice"], "member": [True, None]}
    columns["day"] = ["2024-03-01", "2024-03-02"]
    expected = SCHEMA.apply(pd.DataFrame(columns))
    pd.testing.assert_frame_equal(typed_rows(SCHEMA, [ROW | {"tags": [1]}, other]), expected)
    pd.testing.assert_frame_equal(typed_rows(SCHEMA, columns), expected)
    assert typed_rows(SCHEMA, dict.fromkeys(ROW)).isna().to_numpy().tolist() == [[True] * 4]


def test_a_long_code_keeps_its_digits_beside_a_gap():
    typed = typed_rows(Schema({"code": "categorical"}), [{"code": 2**60 + 1}, {"code": None}])
    assert typed.code[0] == str(2**60 + 1)


def test_a_key_that_some_rows_lack_is_a_gap_with_a_warning():
    with pytest.warns(UserWarning, match="lack the key.*'age'"):
        typed = typed_rows(SCHEMA, [ROW, {key: ROW[key] for key in ("city", "member", "day")}])
    assert typed.age.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"agee": 3, "city": "a", "member": 1, "day": None}, "'age'. Is 'agee' a misspelling"),
        ({}, "lack the key"),
        ([ROW, [1, 2]], "row 1 is a list"),
        (ROW | {"age": [1, 2]}, "several values for 'age'"),
        ({"age": [1], "city": []}, "do not make a table"),
    ],
)
def test_bad_dicts_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        typed_rows(SCHEMA, rows)


def test_a_model_takes_dicts_and_warns_while_it_is_early(fit_table, hpsearch_cli):
    rows = pd.DataFrame({"x": np.linspace(0, 1, 60), "y": ["a"] * 30 + ["b"] * 30})
    model = fit_table(rows, estimator="naive_bayes.GaussianNB").model
    assert model.predict({"x": 0.9}).tolist() == ["b"]
    assert (model.predict_proba(rows.to_dict("records")) == model.predict_proba(rows)).all()
    with pytest.raises(ValueError, match="this model predicts classes"):
        model.predict_interval(rows)

    assert hpsearch_cli("predict", "run", "run.csv").stderr == ""
    summary = Path("run/summary.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"concluded": None}))
    Path("run/model.skops").write_bytes(model_bytes(model, rows, True)[0])
    for run in ("run", "run/model.skops"):
        assert "an early model" in hpsearch_cli("predict", run, "run.csv").stderr
    assert "has not ended" in hpsearch_cli("compare", "run", "run").stderr


def test_a_frames_row_and_an_empty_list_are_rows_too():
    pd.testing.assert_frame_equal(typed_rows(SCHEMA, pd.Series(ROW)), typed_rows(SCHEMA, ROW))
    assert typed_rows(SCHEMA, []).shape == (0, 4)
