"""Spellings of dates, the century of short years, and the order of a time column."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.new_rows import read_rows
from hpsearch.utils.errors import InputError

MOMENTS = pd.date_range("2023-01-02 20:47:50", periods=60, freq="271h")


@pytest.mark.parametrize(
    ("form", "precision"),
    [
        ("%Y-%m-%d %H:%M:%S CET", "s"),
        ("%m/%d/%Y %I:%M %p PDT", "min"),
        ("%Y-%m-%d %H:%M:%S GMT", "s"),
        ("%d-%b-%y %I.%M.%S.%f %p", "s"),
        ("%d%b%Y:%H:%M:%S", "s"),
        ("%d/%b/%Y:%H:%M:%S +0000", "s"),
        ("%a, %d %b %Y %H:%M:%S +0000", "s"),
        ("%B %d, %Y at %I:%M %p", "min"),
        ("%m/%d/%Y, %I:%M:%S %p", "s"),
        ("%Y-%m-%d %I:%M%p", "min"),
        ("%d %b %Y {0.hour}:%M", "min"),
        ("%d%b%y", "D"),
        ("%b %d, %y", "D"),
        ("%b %d,%Y", "D"),
        ("%a %b %d %H:%M:%S %Y", "s"),
        ("%a %b %d %H:%M:%S EST %Y", "s"),
        ("{0.day}. {0.month}. %Y", "D"),
        ("{0.day}.{0.month}.%y", "D"),
        ("{0.day}.{0.month}.%Y %H.%M", "min"),
        ("%Y. %m. %d.", "D"),
        ("%Y年{0.month}月{0.day}日", "D"),
        ("%B %Y", "M"),
        ("%m/%Y", "M"),
        ("{0.month}/%Y", "M"),
        ("%Y/%m", "M"),
        ("%YM%m", "M"),
        ("%Ym{0.month}", "M"),
        ("%Y年%m月", "M"),
        ("%b-%y", "M"),
        ("%b/%y", "M"),
        ("%b '%y", "M"),
        ("%b/%Y", "M"),
        ("%b%Y", "M"),
        ("%B, %Y", "M"),
        ("%Y %b", "M"),
        ("%Y-%b-%d", "D"),
        ("%Y/%b/%d %H:%M", "min"),
        ("%A, {0.day}th of %B %Y", "D"),
        ("%G-W%V", "W"),
        ("%Yq{0.quarter}", "Q"),
        ("%YQ{0.quarter}", "Q"),
        ("Q{0.quarter} %Y", "Q"),
    ],
)
def test_a_spelling_gives_the_dates_that_were_written(form, precision, with_column, load):
    dataset = load(with_column([each.strftime(form).format(each) for each in MOMENTS]))
    assert dataset.train.X.x.tolist() == MOMENTS.to_period(precision).start_time.tolist()
    assert dataset.warnings == []


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["14. März 2021", "Montag, 3. Mai 2021"], ["2021-03-14", "2021-05-03"]),
        (["Mrz-21", "Mai-21", "Jun-21"], ["2021-03-01", "2021-05-01"]),
        (["1er août 2021", "3 févr. 2022 14:30"], ["2021-08-01", "2022-02-03 14:30"]),
        (["14 de enero de 2021", "mar, 2 dic 2025"], ["2021-01-14", "2025-12-02"]),
        (["set/21", "out/21"], ["2021-09-01", "2021-10-01"]),
        (["5 października 2021", "05-LIS-21"], ["2021-10-05", "2021-11-05"]),
        (["3 марта 2021 г.", "4 фев 21"], ["2021-03-03", "2021-02-04"]),
        (["Sept. 3, 2021", "1 mei 2021"], ["2021-09-03", "2021-05-01"]),
    ],
)
def test_months_may_be_named_in_other_languages(cells, dates, with_column, load):
    dataset = load(with_column(cells))
    assert dataset.train.X.x[:2].tolist() == [pd.Timestamp(each) for each in dates]
    assert dataset.warnings == []


@pytest.mark.parametrize(("start", "months"), [("1995", 200), ("2001", 300), ("2025", 84)])
def test_short_months_are_dates_also_alone_in_a_later_file(start, months, with_column, load, save):
    dates = pd.date_range(start, periods=months, freq="MS")
    frame = with_column(dates.strftime("%b-%y"), rows=months)
    dataset = load(frame)
    assert dataset.train.X.x.tolist() == dates.tolist()
    assert read_rows(save(frame[-1:]), dataset.schema)[0].x[0] == dates[-1]


@pytest.mark.parametrize(("days", "step"), [(366, "D"), (39, "D"), (52, "W"), (22, "W")])
def test_days_without_a_year_are_not_taken_for_years(days, step, with_column, load):
    dates = pd.date_range("2024-02-10", periods=days, freq=step)
    dataset = load(with_column(dates.strftime("%b-%d"), rows=3 * days))
    assert dataset.schema.kinds["x"] == "categorical"
    assert "2025-04-03" in dataset.warnings[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["Gen-10", "Gen-11"],
        ["Market 2021", "Marketing 2022"],
        ["SET-01", "SET-02", "OUT-01", "OUT-02"],
        ["MAT-1901", "GEN-2010", "MAR-2020"],
        ["Mar-31", "Jun-30", "Sep-30", "Dec-31"],
        list(pd.date_range("2023", periods=12, freq="ME").strftime("%b-%d")),
        list(pd.date_range("2023", periods=24, freq="SMS").strftime("%b-%d")),
        ["2011/12"] * 3 + ["2012/13", "2013/14"],
        ["2018/1", "2018/2", "2019/1"],
        [f"2021/{week:02}" for week in range(1, 15)],
        [f"{year}/{(year + 1) % 100:02}" for year in range(2000, 2014)],
    ],
)
def test_codes_days_and_other_periods_are_no_months(cells, with_column, load):
    assert load(with_column(cells)).schema.kinds["x"] == "categorical"


@pytest.mark.parametrize("form", ["%Y-%m", "%YM%m", "%b %Y", "%%%j", "%j%%"])
def test_dates_and_percentages_above_plain_numbers_are_a_header(form, load):
    names = MOMENTS[::5].strftime(form).tolist()
    frame = pd.DataFrame(np.random.default_rng(0).random((60, len(names))), columns=names)
    assert list(load(frame, target=-1).train.X) == names[:-1]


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
    with pytest.raises(InputError, match=r"'Jan-30'.*2025-04-03"):
        load(with_column(["Jan-30", "Jan-31", "Feb-01"]), validation={"time": "x"})


def test_a_time_of_day_cannot_order_the_rows(with_column, load):
    with pytest.raises(InputError, match=r"'x'.*without a day"):
        load(with_column(MOMENTS.strftime("%H:%M")), validation={"time": "x"})


@pytest.mark.parametrize("form", ["%Y-W%U", "%Y-W%W", "%G-W%V"])
def test_weeks_stay_in_order_however_they_are_counted(form, with_column, load):
    days = pd.date_range("2015", "2026")
    frame = with_column(days.strftime(form), rows=len(days))
    dataset = load(frame, validation={"time": "x"})
    assert (np.diff(dataset.train.times) >= 0).all()
    assert (dataset.train.X.x - days).abs().max() < pd.Timedelta(days=14)


def test_a_given_or_trained_kind_settles_a_time_column(with_column, load, save):
    summers = [f"{month}-{year}" for year in range(15, 25) for month in ("Jun", "Jul", "Aug")]
    later = save(with_column(["Jun-25"]), "later.csv")
    frame = with_column(summers, rows=30)
    dataset = load(frame, validation={"time": "x"}, kinds={"x": "date"}, test=later)
    assert (np.diff(dataset.train.times) > 0).all()
    assert dataset.test.X.x[0] == pd.Timestamp("2025-06-01")
