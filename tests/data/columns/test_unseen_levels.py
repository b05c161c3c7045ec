"""What later rows are told of levels that training never saw, and which only seem new."""

import json

import pandas as pd
import pytest

from hpsearch.data.new_rows import read_rows
from hpsearch.model.dict_rows import typed_columns
from hpsearch.model.server.json_rows import typed_json


def typed_rows(schema, raw):
    return typed_columns(schema, raw).frame


def of_json(schema, records):
    typed, warnings = typed_json(schema, {"dataframe_records": records}, lambda rows: None)
    return typed.frame, warnings


@pytest.mark.parametrize("rows", [3, 100])
def test_one_unseen_level_among_few_is_told(rows, with_column, load, save):
    schema = load(with_column(["red", "green", "blue"])).schema
    later = with_column(["red"] * (rows - 1) + ["mauve"], rows).drop(columns="y")
    told = "Column 'x' has 1 value(s) that training never saw: 'mauve'."
    assert read_rows(save(later), schema)[1] == [told]
    assert of_json(schema, later.to_dict("records"))[1] == [told]
    with pytest.warns(UserWarning, match="never saw: 'mauve'"):
        typed_rows(schema, later)


@pytest.mark.parametrize(("levels", "rows"), [(300, 900), (60, 60)])
def test_one_unseen_level_among_many_or_ids_is_not(levels, rows, with_column, load, save):
    names = [f"c{i}" for i in range(levels)]
    schema = load(with_column(names, rows), kinds={"x": "categorical"}).schema
    assert read_rows(save(with_column(["c1", "c2", "new"], 3)), schema)[1] == []


@pytest.mark.parametrize("rows", [24, 96], ids=["hashed", "named"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_a_date_that_is_a_level_matches_in_any_of_pandas_spellings(
    rows, spelling, with_column, load
):
    days = pd.to_datetime(["1969-12-31", "1970-01-01", "2024-03-01", "2024-03-02"])
    days += pd.Timedelta(hours=9 * ("%H" in spelling))
    trained = load(with_column(days.strftime(spelling), rows), kinds={"x": "categorical"})
    later, wanted = with_column(days, 4), trained.train.X.x[:4].tolist()
    assert typed_rows(trained.schema, later).x.tolist() == wanted
    for options in ({"date_format": "iso"}, {"date_format": "epoch"}):
        records = json.loads(later.to_json(orient="records", **options))
        typed, warnings = of_json(trained.schema, records)
        assert (typed.x.tolist(), warnings) == (wanted, [])
