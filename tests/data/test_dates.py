"""Spellings of dates, the century of short years, and the order of a time column."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.dataset import read_rows
from hpsearch.errors import InputError

MOMENTS = pd.date_range("2023-01-02 20:47:50", periods=60, freq="271h")


@pytest.mark.parametrize(
    ("form", "precision"),
    [
        ("%Y-%m-%d %H:%M:%S CET", "s"),
        ("%m/%d/%Y %I:%M %p PDT", "min"),
        ("%Y-%m-%d %H:%M:%S GMT", "s"),
        ("%d-%b-%y %I.%M.%S.%f %p", "s"),
        ("%d%b%Y:%H:%M:%S", "s"),
        ("%d%b%y", "D"),
        ("%b %d, %y", "D"),
        ("%a %b %d %H:%M:%S %Y", "s"),
        ("%a %b %d %H:%M:%S EST %Y", "s"),
        ("{0.day}. {0.month}. %Y", "D"),
        ("{0.day}.{0.month}.%y", "D"),
        ("{0.day}.{0.month}.%Y %H.%M", "min"),
        ("%Y. %m. %d.", "D"),
        ("%Y年{0.month}月{0.day}日", "D"),
        ("%B %Y", "M"),
        ("%m/%Y", "M"),
        ("%YQ{0.quarter}", "Q"),
        ("Q{0.quarter} %Y", "Q"),
    ],
)
def test_a_spelling_gives_the_dates_that_were_written(form, precision, with_column, load):
    dataset = load(with_column([each.strftime(form).format(each) for each in MOMENTS]))
    assert dataset.train.X.x.tolist() == MOMENTS.to_period(precision).start_time.tolist()
    assert dataset.warnings == []


def test_versions_are_no_dates_even_if_some_could_be(with_column, load):
    versions = ["1.0.10", "1.2.10", "2.14.11", "10.11.12"]
    assert load(with_column(versions)).schema.kinds["x"] == "categorical"


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y"])
@pytest.mark.parametrize("years", [(1960, 2009), (1930, 1985), (1928, 2020), (2025, 2055)])
def test_short_years_stay_in_one_run_also_in_a_later_file(years, form, with_column, load, save):
    dates = pd.date_range(f"{years[0]}-01-15", f"{years[1]}-12-15", periods=200).normalize()
    frame = with_column(dates.strftime(form), rows=200)
    dataset = load(frame)
    assert dataset.train.X.x.tolist() == dates.tolist()
    for row in (0, 199):
        assert read_rows(save(frame[row : row + 1]), dataset.schema)[0].x[0] == dates[row]


@pytest.mark.parametrize(
    ("trained_on", "year"),
    [
        ([1921, 1938, 9999], 1925),
        ([1925, 1970, 2020], 2024),
        ([1900, 1900, 2021], 2021),
        ([2023, 2024], 1999),
        ([2025, 2055], 2060),
    ],
)
def test_whole_years_in_training_settle_short_ones_later(trained_on, year, with_column, load, save):
    schema = load(with_column([f"{each}-03-24" for each in trained_on])).schema
    assert read_rows(save(f"x,other\n24/03/{year % 100},1\n"), schema)[0].x[0].year == year


@pytest.mark.parametrize(
    "years", [[2025, 2030, 2035, 2045, 2055], [1946, 2025], [1945, 1998, 2005]]
)
def test_a_few_short_years_get_their_likely_century(years, with_column, load):
    dataset = load(with_column([f"15/03/{year % 100:02}" for year in years]))
    assert dataset.train.X.x.dt.year[: len(years)].tolist() == years


def test_short_years_that_fill_a_century_are_refused(with_column, load):
    with pytest.raises(InputError, match=r"'x'.*four digits"):
        load(with_column([f"15/01/{year:02}" for year in range(100)], rows=100))


@pytest.mark.parametrize(
    "form", ["%m.%Y", "%m%Y", "%V.%G", "%d%m%Y", "%m%d%Y", "%Y%m", "%Y%m%d", "%Y.%m", "%G.%V"]
)
def test_a_period_written_as_a_number_keeps_its_order(form, with_column, load):
    dates = pd.date_range("2019-01-15", periods=60, freq="12D")
    times = load(with_column(dates.strftime(form)), validation={"time": "x"}).train.times
    assert (np.diff(times) >= 0).all()
    assert len(set(times)) == dates.strftime(form).nunique()


@pytest.mark.parametrize("step", [0.1, 0.25, 1 / 12])
def test_decimal_years_are_numbers(step, with_column, load):
    years = (2000 + step * np.arange(60)).round(2)
    times = load(with_column(years), validation={"time": "x"}).train.times
    np.testing.assert_allclose(times, years)


@pytest.mark.parametrize("periods", [12, 52])
def test_unpadded_periods_after_a_point_are_refused(periods, with_column, load):
    frame = with_column([f"2024.{period + 1}" for period in range(periods)])
    with pytest.raises(InputError, match=r"'x'.*2024\.6.*out of order"):
        load(frame, validation={"time": "x"})


def test_an_unreadable_time_gets_a_spelling_that_works(with_column, load):
    with pytest.raises(InputError, match=r"'Jan-23'.*2025-04-03"):
        load(with_column(["Jan-23", "Feb-23"]), validation={"time": "x"})
