"""Column kinds, what is left out, what is ambiguous, and the task."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.spec.study import json_schema
from hpsearch.utils.errors import InputError

DAYS = [f"2024-03-{day:02}" for day in range(1, 29)]


@pytest.mark.parametrize(
    ("cells", "kind", "first"),
    [
        (["1.5", "2", "1e3"], "numeric", 1.5),
        (["12.5%", "7 %"], "numeric", 12.5),
        (["40 kg", "52 kg"], "numeric", 40),
        (["3.3K", "580", "1.2M"], "numeric", 3300),
        (["$1.5M", "$300K", "$20"], "numeric", 1_500_000),
        (["300 K", "290 K"], "numeric", 300),
        (["273K", "300K"], "numeric", 273),
        ([*(f"{i} K" for i in range(270, 300)), "301"], "numeric", 270),
        (["CAD1", "CAD2"], "categorical", "cad1"),
        (["2010/11", "2011/12", "2012/13"], "categorical", "2010/11"),
        (["3.8.10", "3.10.12", "10.11.12"], "categorical", "3.8.10"),
        (["studio"] * 7 + ["1", "2", "3"], "categorical", "studio"),
        (["kr 290", "kr 35"], "numeric", 290),
        (["Rs. 12.5", "Rs. 3"], "numeric", 12.5),
        (["S/ 5.50", "S/ 12"], "numeric", 5.5),
        (["zł 5", "zł12"], "numeric", 5),
        (["RM 101", "RM 205"], "categorical", "rm 101"),
        ([f"E{10 + i // 10}.{i % 10}" for i in range(30)], "categorical", "e10.0"),
        ([f"{i}-{i + 4}" for i in range(0, 110, 5)], "categorical", "0-4"),
        ([f"{i} out of 10" for i in range(1, 11)], "categorical", "1 out of 10"),
        (["%5", "%12"], "numeric", 5),
        (["5.-", "7.50"], "numeric", 5),
        (["Fr. 1'200.–", "Fr. 7.50"], "numeric", 1200),
        (["1.200,- €", "7,50 €"], "numeric", 1200),
        (["-5,--", "7,50"], "numeric", -5),
        (["5.00-", "7.50"], "numeric", -5),
        (["08:00", "16:00"], "categorical", "08:00"),
        ([f"store_{i}" for i in range(30)], "categorical", "store_0"),
        (["₺12", "₺3"], "numeric", 12),
        (["12°", "3°"], "numeric", 12),
        (["t", "f"], "boolean", 1),
        (["N", "Y", "y"], "boolean", 0),
        (["WAHR", "FALSCH"], "boolean", 1),
        (["F", "M"], "categorical", "F"),
        (["N", "T", "F"], "categorical", "N"),
        (["12,34,567", "5"], "numeric", 1234567),
        (["−3", "4"], "numeric", -3),
        (["1700000001", "1700000002", "1700000004"], "numeric", 1700000001),
        (["TRUE", "false"], "boolean", 1),
        (["No", "Yes"], "boolean", 0),
        (["yes", "no", "maybe"], "categorical", "yes"),
        (["PARIS", "Paris ", "Rome"], "categorical", "paris"),
        (["Aa", "AA", "aa"], "categorical", "Aa"),
        (["1.2.10", "1.3.11"], "categorical", "1.2.10"),
        (["03/04/2025", "13/04/2025"], "date", pd.Timestamp("2025-04-03")),
        (["03/04/2025", "03/14/2025"], "date", pd.Timestamp("2025-03-04")),
        (["2025-04-03 14:00+02:00", "2025-04-04"], "date", pd.Timestamp("2025-04-03 12:00")),
    ],
)
def test_kinds_are_inferred(cells, kind, first, with_column, load):
    dataset = load(with_column(cells))
    assert dataset.schema.kinds["x"] == kind
    assert np.asarray(dataset.train.X.x, object)[0] == first
    assert dataset.warnings == []


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*range(0, 90, 3), "unknown"], "numeric"),
        ([1, 2, "unknown"], "numeric"),
        ([*range(0, 75, 3), *["unknown"] * 35], "numeric"),
        ([*DAYS, "unknown"], "date"),
        ([*DAYS[:2], "unknown"], "date"),
    ],
)
def test_stray_words_are_named_and_become_missing(cells, kind, with_column, load):
    frame = with_column(cells)
    dataset = load(frame)
    assert dataset.schema.kinds["x"] == kind
    assert dataset.train.X.x.isna().tolist() == (frame.x == "unknown").tolist()
    assert "'x'" in dataset.warnings[0]
    assert "'unknown'" in dataset.warnings[0]


@pytest.mark.parametrize(
    "cells",
    [
        [1, 2, 3, "low", "mid", "high"],
        [1.5, 2.25, 7, 9, *["unknown"] * 26],
        [580, "1.0 K", "3.3 K"],
        ["12M", "2T", "3T", "4T"],
        ["1M", "3M", "6M", "1Y", "2Y"],
    ],
)
def test_numbers_never_become_categories_silently(cells, with_column, load):
    dataset = load(with_column(cells))
    assert dataset.schema.kinds["x"] == "categorical"
    assert "mixes numbers with text" in dataset.warnings[0]


@pytest.mark.parametrize(
    "cells",
    [
        [f"RM{i}.50" for i in range(30)],
        [f"{4 + i // 12} ft {i % 12} in" for i in range(30)],
        [f"{i}h {i + 5}m" for i in range(30)],
        [*(f"{i}:30" for i in range(45, 60)), *(f"1:{i:02}:30" for i in range(15))],
        [f"{i}:30" for i in range(1, 26)],
        [f"1:{i}.250" for i in range(10, 40)],
        [*(f"1:{i:02}" for i in range(30)), "58", "59"],
        [f"{i} ledna 2021" for i in range(1, 31)],
    ],
)
def test_an_unknown_spelling_draws_a_warning_that_a_kind_settles(cells, with_column, load):
    dataset = load(with_column(cells))
    assert dataset.schema.kinds["x"] == "categorical"
    assert repr(cells[0]) in dataset.warnings[0]
    assert load(with_column(cells), kinds={"x": "categorical"}).warnings == []


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S%p", "%H:%M:%S.%f"])
def test_a_time_of_day_is_a_number_of_hours(form, decimal, with_column, load):
    since_midnight = pd.timedelta_range(0, periods=60, freq="1423s" if "%S" in form else "23min")
    cells = (pd.Timestamp("2025") + since_midnight).strftime(form)
    dataset = load(with_column(cells), decimal=decimal)
    np.testing.assert_allclose(dataset.train.X.x, since_midnight.total_seconds() / 3600, rtol=1e-6)
    assert dataset.warnings == []


def test_times_as_a_target_are_classes_unless_the_task_is_given(with_column, load):
    slots = [f"{hour:02}:30" for hour in range(24)]
    frame = with_column(slots, rows=120)
    assert load(frame, "x").target.classes[0].tolist() == slots
    assert load(frame, "x", task="regression").train.y[:2].tolist() == [0.5, 1.5]


def test_one_mistyped_unit_is_a_stray(with_column, load):
    dataset = load(with_column([*(f"{i} kg" for i in range(40, 158, 2)), "70k"]))
    assert (dataset.train.X.x[0], dataset.train.X.x.isna().sum()) == (40, 1)


def test_infinite_features_become_missing(with_column, load):
    dataset = load(with_column([1, 2, 3, np.inf, -np.inf]))
    assert dataset.train.X.x.isna().sum() == 24
    assert "infinite" in dataset.warnings[0]


@pytest.mark.parametrize("cells", [[45292, 45300], [20240101, 20240109]])
def test_dates_written_as_numbers_draw_a_warning_that_a_kind_settles(cells, with_column, load):
    frame = with_column(cells).rename(columns={"x": "order date"})
    assert "data.kinds" in load(frame).warnings[0]
    dataset = load(frame, kinds={"order date": "date"})
    assert dataset.train.X["order date"][1] == pd.Timestamp("2024-01-09")
    assert dataset.warnings == []


@pytest.mark.parametrize(
    ("cells", "override", "first"),
    [
        (["1,234", "999"], {"decimal": ","}, np.float32(1.234)),
        (["1,234", "999"], {"thousands": ","}, 1234),
        (["1.234", "999"], {"decimal": "."}, np.float32(1.234)),
        (["1.234", "999"], {"thousands": "."}, 1234),
        (["03/04/2025", "05/06/2025"], {"date_order": "dmy"}, pd.Timestamp("2025-04-03")),
        (["03/04/2025", "05/06/2025"], {"date_order": "mdy"}, pd.Timestamp("2025-03-04")),
    ],
)
def test_an_ambiguity_names_the_column_and_the_override(cells, override, first, with_column, load):
    content = with_column(cells).to_csv(index=False, sep=";")
    with pytest.raises(InputError, match=rf"'x'.*{cells[0]}.*data\.{next(iter(override))}"):
        load(content)
    assert load(content, **override).train.X.x[0] == first


def test_another_column_settles_the_decimal_mark(with_column, load):
    frame = with_column(["1,234", "999"])
    assert load(frame.assign(other=["0.5", "2.25"] * 30)).train.X.x[0] == 1234
    assert load(frame.assign(other=["0,5", "2,25"] * 30)).train.X.x[0] == np.float32(1.234)


@pytest.mark.parametrize(
    ("cells", "reason", "kind"),
    [
        ([5], "constant", "numeric"),
        ([None], "empty", "numeric"),
        (range(100, 160), "an ID", "numeric"),
        ([f"C-{i}x" for i in range(60)], "an ID", "categorical"),
    ],
)
def test_useless_columns_are_left_out_unless_named(cells, reason, kind, with_column, load):
    dataset = load(with_column(cells))
    assert list(dataset.schema.kinds) == ["other"]
    assert reason in dataset.left_out["x"]
    assert "'x'" in dataset.warnings[0]
    assert load(with_column(cells), kinds={"x": kind}).schema.kinds["x"] == kind


def test_a_measurement_whose_values_all_differ_is_no_id(with_column, load):
    assert load(with_column([i * i + 1000 for i in range(60)])).left_out == {}


def test_dropped_columns_are_not_reported(with_column, load):
    dataset = load(with_column([5]), drop=[0])
    assert (list(dataset.schema.kinds), dataset.warnings) == (["other"], [])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_only_a_column_that_gives_the_target_away_draws_a_warning(task, load):
    signal, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = signal > 0 if task == "classification" else signal
    frame = pd.DataFrame({"useful": signal + noise, "leak": 3 * y + 0.01 * noise, "y": y})
    [warning] = load(frame).warnings
    assert "'leak' alone almost gives 'y' away" in warning


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["cat", "Dog", "DOG", "Dog"], ["Dog", "cat"]),
        (["None", "mild", "severe"], ["None", "mild", "severe"]),
        ([True, False], [False, True]),
        (["10%", "20%", "10.0%", "20 %"], [10, 20]),
        (["ja", "nein", "#NV"], ["ja", "nein"]),
        ([1, 2], [1, 2]),
        (range(10), list(range(10))),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        ([3, 4, 5, 5, 6, 6, 6, 7, 8], None),
        ([0.5, 1.5, 4.25], None),
    ],
)
def test_the_task_is_inferred_and_said(labels, classes, with_column, load):
    dataset = load(with_column(labels), target="x")
    found = dataset.target.classes[0]
    assert (None if found is None else found.tolist()) == classes
    assert ("regression" if classes is None else "classification") in dataset.notes[0]


def test_a_given_task_wins(with_column, load):
    assert load(with_column([1, 2]), "x", task="regression").train.y[:2].tolist() == [1, 2]
    assert load(with_column([3, 9, 20, 50]), "x", task="classification").train.y.max() == 3


def test_several_targets(with_column, load):
    frame = with_column([0.5, 1.5, 4.25]).assign(z=np.linspace(0, 1, 60))
    assert load(frame, ["x", "z"]).target.task == "regression"
    mixed = load(frame, ["x", "y"])
    assert (mixed.target.task, mixed.train.y.shape) == ("multitask", (60, 2))


def test_rows_without_a_target_are_counted(with_column, load):
    frame = with_column(["a", "b", None, "a", "NA", "b"])
    dataset = load(frame, "x")
    assert (dataset.rows, len(dataset.train)) == (40, 40)
    assert "20 of 60 rows have no target" in dataset.warnings[0]
    kept = load(frame, "x", keep_unlabelled=True, test=0.25)
    assert (len(kept.train), len(kept.test), kept.test.labelled.all()) == (50, 10, True)


def test_the_fingerprint_notices_one_changed_cell(clean, load):
    before = load(clean, "churn").fingerprint
    clean.loc[7, "age"] += 1
    assert load(clean, "churn").fingerprint != before


def test_a_study_file_can_name_every_kind():
    kinds = json_schema()["$defs"]["DataSpec"]["properties"]["kinds"]
    assert kinds["additionalProperties"]["enum"] == list(COLUMN_KINDS)
