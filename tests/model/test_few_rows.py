"""A few rows take shortcuts past pandas and the kernels. They must fare as they do in a table."""

import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch import MultiTaskNetwork, NetworkClassifier, NetworkRegressor, load_model
from hpsearch.data.columns import schema as schema_module
from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.table import TableEncoder, _date_part
from hpsearch.data.io.cells import Cells
from hpsearch.model.dict_rows import typed_columns
from hpsearch.nn import fitted
from hpsearch.nn.backprop import UNITS

STORED = sorted(Path(__file__).parents[1].glob("formats/*/run/model.skops"))
GAPS = [None, np.nan, pd.NA, pd.NaT, "", " ", "NA", "?", "none", "-", ".", "#N/A", "nan", "absent"]
USUAL = {
    "numeric": [
        0,
        1,
        7,
        2.5,
        -0.0,
        -30.25,
        np.float32(0.1),
        np.int64(4),
        "12",
        "007",
        "0.125",
        -999,
    ],
    "boolean": [True, False, np.True_, 1, 0.0, "yes", "No ", "T", "n", "WAHR", "1"],
    "categorical": ["Lyon", " LYON", "Nice", "a", "A", "café", "cafe\u0301", 1, 1.0, "01", 2.5],
    "date": [
        *("2024-03-01", "1969-12-31 23:59:59", "2024-02-29T08:30", "1700-01-01", "2199-12-31"),
        *(date(2023, 5, 6), datetime(2023, 5, 6, 7, 8), pd.Timestamp("2022-01-02")),
        *("25/12/2023", "25.12.23 08:30", "3 March 2024"),
    ],
    "text": ["a fine  day", "A FINE DAY", "rain\tand hail", "3 rooms", "x", 5],
}
ODD = [
    *(np.inf, -np.inf, "inf", "-Infinity", 1e300, 1e-9, 4000, 2**53 + 1, 10**400, str(2**60 + 1)),
    *("1,234", "1.234", "1,5", "2.50", "1e3", "1E 3", "1e", "+5", " 5 ", "5-", "(5)", "½", "٣"),
    *("-12.345", "1234.567", "0.1234567890123", "0.12345678901234567", "1,5 kg", "5.", ".5"),
    *("$5", "7%", "40 kg", "3.3K", "12:30", "0x1A", "1_000", "1\0x", "e", "1d5", "low", "Paris"),
    *(Decimal("1.5"), b"Lyon", np.str_("Nice"), np.uint8(3), 1j, pd.Timedelta(hours=1), "true"),
    *(
        "2023-02-30",
        "2024-03-01 24:00",
        "2024-03-01 23:59:60",
        "03/04/2025",
        "13/04/25",
        "4/13/25",
        45292,
    ),
    *("2024-03-01T08:30Z", "0001-01-01", "9999-12-31", 20240101, np.datetime64("2024-03-01")),
    *(datetime(2023, 5, 6, tzinfo=UTC), pd.Timestamp("2022-01-02 03:04:05.678")),
]


def random_schema(rng):
    kind = rng.choice(list(USUAL))

    def maybe(value):
        return rng.choice([value, type(value)()])

    return Schema(
        {"x": kind},
        precise=maybe(["x"]),
        fractions=maybe(["x"]),
        missing=rng.choice([[], ["absent", "-999"], ["1", "true"]]),
        decimal=rng.choice([None, ".", ","]),
        date_orders={"x": rng.choice([None, "dmy", "ymd"])},
        sizes=maybe({"x": [1.0, 20.0]}),
        levels=maybe({"x": ["1", "a", "café", "lyon", "nice"]}),
        units=maybe({"x": "kg"}),
        words=maybe({"x": ["low"]}) if kind in ("numeric", "date") else {},
    )


def random_values(rng, kind):
    pools = [USUAL[kind], GAPS, ODD, rng.choice(list(USUAL.values()))]
    return [rng.choice(pool) for pool in rng.choices(pools, [12, 3, 3, 1], k=rng.choice([1, 2, 4]))]


def outcome(schema, rows):
    """The typed columns or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = typed_columns(schema, rows)
        except (ValueError, OverflowError) as error:
            result = repr(error)
    return result, [str(each.message) for each in caught]


def assert_read_as_in_a_table(schema, rows, monkeypatch):
    quick, said = outcome(schema, rows)
    with monkeypatch.context() as patch:
        patch.setattr(schema_module, "FEW_ROWS", 0)
        slow, expected = outcome(schema, rows)
    assert said == expected, (schema, rows)
    if isinstance(slow, str):
        assert quick == slow, (schema, rows)
    else:
        pd.testing.assert_frame_equal(quick.frame, slow.frame, check_exact=True, obj=str(rows))
        assert quick.with_missing() == slow.with_missing()


@pytest.mark.slow
def test_every_cell_alone_reads_as_in_a_table(monkeypatch):
    schema = Schema({kind: kind for kind in USUAL}, missing=["absent", "-999"], decimal=".")
    for value in [*GAPS, *ODD, *(each for pool in USUAL.values() for each in pool)]:
        assert_read_as_in_a_table(schema, dict.fromkeys(USUAL, value), monkeypatch)


@pytest.mark.slow
def test_random_columns_read_as_in_a_table(monkeypatch):
    rng = random.Random(0)
    for _ in range(400):
        schema = random_schema(rng)
        values = random_values(rng, schema.kinds["x"])
        rows = [{"x": value} for value in values]
        if rng.random() < 0.5 and not any(each == 10**400 for each in values if type(each) is int):
            rows = pd.DataFrame(rows).assign(**rng.choice([{}, {"unread": 0.5}]))
            if rows.x.dtype != object:
                rows = rng.choice([rows, rows.convert_dtypes(), rows.astype("category")])
        assert_read_as_in_a_table(schema, rows, monkeypatch)


def test_usual_cells_need_no_table(monkeypatch):
    monkeypatch.delattr(Cells, "of")
    for kind, values in USUAL.items():
        for value in [*values, *GAPS]:
            for rows in ({"x": value}, pd.DataFrame({"x": [value]})):
                assert len(typed_columns(Schema({"x": kind}, missing=["absent"]), rows)) == 1


@pytest.mark.parametrize("numeric", ["piecewise", "standard", "none"])
def test_a_row_is_encoded_as_in_a_table(numeric):
    rng, schema = random.Random(1), Schema({kind: kind for kind in USUAL}, words={"date": ["low"]})
    rows = [{k: rng.choice([*pool, None]) for k, pool in USUAL.items()} for _ in range(200)]
    rows = [row | {"numeric": row["numeric"] and rng.random()} for row in rows]
    typed = typed_columns(schema, rows).frame
    jumps = (typed.numeric.to_numpy() > 0.5) * 1.0
    encoder = TableEncoder(schema, numeric, max_levels=4).fit(typed, jumps)
    alone = [encoder.encode(typed_columns(schema, row)) for row in rows[:15]]
    np.testing.assert_allclose(np.vstack(alone), encoder.transform(typed)[:15], atol=1e-6)


def test_an_encoder_that_is_fitted_again_forgets_its_levels():
    schema = Schema({"x": "categorical"})
    encoder, rows = TableEncoder(schema), schema.apply([["a"], ["a"], ["a"], ["b"], ["b"]])
    assert encoder.fit(rows).transform(rows[4:]).tolist() == [[0, 1]]
    assert encoder.fit(rows[3:]).transform(rows[4:]).tolist() == [[1]]


@pytest.mark.parametrize("part", ["month", "day", "day_of_week"])
def test_the_parts_of_dates_are_those_of_pandas(part):
    times = np.random.default_rng(0).integers(-(2**43), 2**43, 2000).astype("datetime64[ms]")
    times[0] = "NaT"
    np.testing.assert_array_equal(_date_part(times, part), getattr(pd.Series(times).dt, part))


@pytest.mark.parametrize("activation", UNITS)
@pytest.mark.parametrize("hidden", [(), (9, 5)])
def test_the_numpy_pass_predicts_as_the_kernels_do(activation, hidden):
    X = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    classes, numbers = X[:, :3].argmax(axis=1), 50 * X[:, :2] + 7
    common = {"activation": activation, "hidden_layer_sizes": hidden, "max_iter": 2}
    for network, y in [
        (NetworkClassifier(**common), classes),
        (NetworkClassifier(**common, loss="squared_error", reconstruction=len(hidden)), classes),
        (NetworkRegressor(**common), numbers),
        (MultiTaskNetwork(**common), pd.DataFrame({"a": numbers[:, 0], "b": classes.astype(str)})),
    ]:
        network.set_params(random_state=0).fit(X, y)
        quick, expected = network._outputs(fitted.checked(X)), network._outputs(X)
        np.testing.assert_allclose(quick, expected, atol=1e-5, strict=True)
    with pytest.raises(ValueError, match="infinity"):
        network.predict(fitted.checked(abs(X) * np.inf))


@pytest.mark.filterwarnings("ignore:Column", "ignore:Some rows")
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parents[1].name)
def test_a_stored_model_predicts_a_row_as_in_a_table_from_any_thread(path, monkeypatch):
    (rows,) = path.parents[1].glob("rows.*")
    read = pd.read_parquet if rows.suffix == ".parquet" else pd.read_csv
    model, table = load_model(path), read(rows)[:12]
    predict = getattr(model, "predict_proba", model.predict)
    predict = model.predict_interval if hasattr(model, "intervals_") else predict
    stored = pickle.dumps(model)
    with ThreadPoolExecutor(4) as pool:
        of_dicts = np.concatenate(list(pool.map(predict, table.to_dict("records"))))
    assert (predict(table[3:4]) == of_dicts[3:4]).all()
    assert pickle.dumps(model) == stored
    monkeypatch.setattr(schema_module, "FEW_ROWS", 0)
    monkeypatch.setattr(fitted, "MOST_ROWS", 0)
    np.testing.assert_allclose(of_dicts, predict(table), rtol=1e-5, atol=1e-5)
