import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hpsearch.data.columns.schema import Schema
from hpsearch.data.encoders.table import PiecewiseLinearEncoder, TableEncoder
from hpsearch.model.file.stored_types import OURS


@parametrize_with_checks([PiecewiseLinearEncoder()])
def test_estimator_contract(estimator, check):
    check(estimator)


def skewed(rows=500):
    return np.random.default_rng(0).lognormal(size=(rows, 1))


def test_a_linear_model_on_the_encoding_fits_a_curve():
    x = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    encoded, y = PiecewiseLinearEncoder().fit_transform(x), np.cos(2 * x[:, 0])
    assert LinearRegression().fit(encoded, y).score(encoded, y) > 0.99


def test_a_spike_leaves_resolution_for_the_other_values():
    x = np.vstack([np.zeros((4500, 1)), skewed()])
    assert PiecewiseLinearEncoder(n_bins=24).fit_transform(x).shape[1] > 10


def test_every_output_grows_with_the_value_and_stays_bounded():
    grid = np.r_[-1e300, np.linspace(-1, 30, 400), 1e300][:, None]
    encoded = PiecewiseLinearEncoder().fit(skewed()).transform(grid)
    assert (np.diff(encoded, axis=0) >= -1e-9).all()
    assert np.abs(encoded).max() < 100


def test_the_unit_of_measurement_does_not_matter():
    encode = PiecewiseLinearEncoder().fit_transform
    np.testing.assert_allclose(encode(1e6 * skewed() - 40), encode(skewed()), atol=1e-6)


def test_gaps_get_a_named_indicator():
    frame = pd.DataFrame({"full": skewed()[:, 0], "gappy": skewed()[:, 0], "empty": np.nan})
    frame.loc[::5, "gappy"] = np.nan
    encoded = PiecewiseLinearEncoder().set_output(transform="pandas").fit_transform(frame)
    assert np.isfinite(encoded).all(axis=None)
    assert "full_missing" not in encoded
    assert (encoded.gappy_missing != encoded.gappy_missing[1]).equals(frame.gappy.isna())


@pytest.mark.parametrize("numeric", ["standard", "piecewise", "none"])
def test_new_levels_gaps_and_extremes_encode_to_finite_numbers(numeric, clean, load):
    dataset = load(clean, "churn")
    encoder = TableEncoder(dataset.schema, numeric).fit(dataset.train.X)
    later = clean[:2].assign(city="oslo", age=np.nan, joined=pd.NaT, member=None, income=1e300)
    with pytest.warns(UserWarning, match="training"):
        encoded = encoder.transform(dataset.schema.apply(later))
    assert (encoded.shape, encoded.dtype) == ((2, encoder.width), np.float32)
    assert np.isfinite(encoded).all()


@pytest.mark.parametrize("numeric", ["standard", "piecewise", "none"])
def test_a_row_encodes_the_same_alone_and_after_storage(numeric, clean, load):
    dataset = load(clean, "churn")
    encoder = TableEncoder(dataset.schema, numeric).fit(dataset.train.X)
    stored = skops.io.loads(skops.io.dumps(encoder), trusted=list(OURS))
    together = encoder.transform(dataset.train.X)
    for row in (0, 3, 5):
        alone = stored.transform(stored.schema.apply(clean[row : row + 1]))
        np.testing.assert_allclose(alone[0], together[row], atol=1e-6)


def test_standard_scaling_is_scikit_learns(clean, load):
    dataset = load(clean[["age", "income", "churn"]], "churn")
    encoded = TableEncoder(dataset.schema, "standard").fit_transform(dataset.train.X)
    np.testing.assert_allclose(encoded, StandardScaler().fit_transform(dataset.train.X), atol=1e-5)


def test_rare_and_new_levels_share_a_code(with_column, load):
    dataset = load(with_column(list("pppqqqrrst")), drop="other")
    encoder = TableEncoder(dataset.schema, max_levels=3)
    later = dataset.schema.apply(pd.DataFrame({"x": [*"pqrst", "new"]}))
    encoded = encoder.fit(dataset.train.X).transform(later)
    assert len(np.unique(encoded, axis=0)) == 4
    assert len(np.unique(encoded[3:], axis=0)) == 1


def test_a_date_reveals_its_weekday(with_column, load):
    days = pd.date_range("2024-01-01", periods=200)
    dataset = load(with_column(days, rows=200), drop="other")
    encoded = TableEncoder(dataset.schema, "piecewise").fit_transform(dataset.train.X)
    weekend = days.day_of_week >= 5
    assert LinearRegression().fit(encoded, weekend).score(encoded, weekend) > 0.99


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        ("D", 320, ["day", "day_of_week"]),
        ("D", 365, ["month", "day", "day_of_week"]),
        ("MS", 11, ["day_of_week"]),
        ("MS", 12, ["month", "day_of_week"]),
        ("D", 20, ["day_of_week"]),
        ("h", 100, ["hour"]),
        ("min", 600, []),
    ],
)
def test_only_a_cycle_that_the_dates_cover_is_an_input(with_column, load, step, count, parts):
    dates = pd.date_range("2022-01-25" if step == "h" else "2022-01-01", periods=count, freq=step)
    dataset = load(with_column(dates, rows=max(count, 60)), validation={"time": "none"})
    encoder = TableEncoder(dataset.schema).fit(dataset.train.X)
    assert encoder.calendar_["x"] == ["elapsed", *parts]
    assert ("year" in encoder.cycles_["x"]) == ("month" in parts)


def test_without_its_ramps_and_steps_a_table_keeps_values_gaps_and_levels():
    x = np.random.default_rng(0).uniform(size=3000)
    X = pd.DataFrame({"x": np.where(x < 0.1, np.nan, x), "kind": pd.Categorical(["a", "b"] * 1500)})
    schema = Schema({"x": "numeric", "kind": "categorical"})
    encoder = TableEncoder(schema, "piecewise").fit(X, (x > 0.4321).astype(float))
    value = PiecewiseLinearEncoder().fit_transform(X[["x"]])[:, 0]
    expected = np.column_stack([value, x < 0.1, X.kind == "a", X.kind == "b"])
    np.testing.assert_allclose(
        encoder.transform(X)[:, ~encoder.layout.is_detail], expected, atol=1e-6
    )
    assert not TableEncoder(schema, "standard").fit(X).layout.is_detail.any()
