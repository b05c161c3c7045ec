"""Rows for prediction, and a test file, are typed as the training rows were."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.new_rows import read_rows
from hpsearch.utils.errors import InputError

FRAMES = {
    "as trained": lambda f: f,
    "no target": lambda f: f.drop(columns="churn"),
    "reordered, with an extra": lambda f: f[f.columns[::-1]].assign(extra=1),
    "own index": lambda f: f.set_axis(f.index[::-1] // 2),
    "nullable": lambda f: f.convert_dtypes(),
    "objects": lambda f: f.astype(object),
    "text": lambda f: f.astype(str),
    "categories": lambda f: f.astype("category"),
    "time zone": lambda f: f.assign(joined=f.joined.dt.tz_localize("UTC").dt.tz_convert("CET")),
    "bits": lambda f: f.assign(member=f.member.astype(int)),
    "array": lambda f: f.to_numpy(),
}


@pytest.fixture
def trained(clean, load):
    return load(clean, "churn")


@pytest.mark.parametrize("form", FRAMES)
def test_a_raw_frame_is_typed_as_in_training(form, clean, trained):
    pd.testing.assert_frame_equal(trained.schema.apply(FRAMES[form](clean)), trained.train.X)


def test_typing_typed_rows_changes_nothing(trained):
    pd.testing.assert_frame_equal(trained.schema.apply(trained.train.X), trained.train.X)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("dropped", [[], ["churn"]])
@pytest.mark.parametrize("rows", [1, 2, 48])
def test_a_file_gives_a_row_for_each_row(rows, dropped, header, clean, trained, save):
    content = clean[:rows].drop(columns=dropped).to_csv(index=False, header=header)
    typed, warnings = read_rows(save(content), trained.schema)
    assert typed.income.tolist() == clean.income[:rows].tolist()
    assert warnings == []


def test_a_missing_column_is_named(clean, trained, save):
    with pytest.raises(InputError, match=r"table\.csv.*'age'"):
        read_rows(save(clean.drop(columns="age")), trained.schema)
    with pytest.raises(InputError, match="'age'"):
        trained.schema.apply(clean.drop(columns="age"))


def test_a_stray_word_is_named_and_keeps_its_row(clean, trained, save):
    rows = clean[:3].assign(age=[30, "thirty", 40])
    typed, [warning] = read_rows(save(rows), trained.schema)
    np.testing.assert_array_equal(typed.age, [30, np.nan, 40])
    assert "'thirty'" in warning
    with pytest.warns(UserWarning, match="'thirty'"):
        trained.schema.apply(rows)


def test_kinds_come_from_training(with_column, load, save):
    schema = load(with_column(["a1", "b2", "c3", "7"])).schema
    typed, _ = read_rows(save("x,other\n7.0,1\n"), schema)
    assert typed.x.tolist() == ["7"]


def test_training_settles_the_order_of_day_and_month(with_column, load, save):
    schema = load(with_column(["03/24/2025", "03/04/2025"])).schema
    assert read_rows(save("x,other\n05/06/2025,1\n"), schema)[0].x[0].month == 5


def test_training_settles_the_decimal_mark_only_of_files_like_its_own(with_column, load, save):
    frame, later = with_column([0.5, 2.25]), save("x;other\n1,125;1\n", "later.csv")
    german = load(frame.to_csv(index=False, sep=";", decimal=",")).schema
    assert read_rows(later, german)[0].x[0] == 1.125
    with pytest.raises(InputError, match=r"'x'.*1,125"):
        read_rows(later, load(frame).schema)


def test_training_lends_its_overrides(with_column, load, save):
    content = with_column(["мир", "дом", "нет"]).to_csv(index=False, sep=":").encode("cp1251")
    dataset = load(content, separator=":", encoding="cp1251", missing="нет")
    pd.testing.assert_frame_equal(read_rows(save(content), dataset.schema)[0], dataset.train.X)


def test_a_second_file_holds_the_test_rows(clean, load, save):
    later = clean[36:].iloc[:, ::-1].to_csv(index=False, sep=";", decimal=",")
    dataset = load(clean[:36], "churn", test=save(later, "test.csv"))
    assert (dataset.rows, len(dataset.train)) == (48, 36)
    assert dataset.test.X.income.tolist() == clean.income[36:].tolist()
    assert dataset.test.y.tolist() == (clean.churn[36:] == "yes").tolist()


@pytest.mark.parametrize(
    ("validation", "message"),
    [({"group": "city"}, "in the training file too"), ({"time": "joined"}, "rows are later")],
)
def test_a_second_file_must_respect_groups_and_time(validation, message, clean, load, save):
    with pytest.raises(InputError, match=message):
        load(clean[:36], "churn", validation, test=save(clean[36:], "test.csv"))


def test_a_second_file_keeps_its_groups_for_the_interval(clean, load, save):
    clean["shop"] = np.arange(48) // 4
    dataset = load(clean[:36], "churn", {"group": "shop"}, test=save(clean[36:], "test.csv"))
    assert np.unique(dataset.test.groups, return_counts=True)[1].tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    ("trained_on", "expected"), [([0.02, 0.3], 0.07), ([2, 30], 7), (["0.5%", "1%", "9%"], 7)]
)
def test_a_percentage_takes_the_scale_of_training(trained_on, expected, with_column, load, save):
    schema = load(with_column(trained_on)).schema
    typed, warnings = read_rows(save("x,other\n7%,1\n"), schema)
    assert (typed.x[0], warnings) == (np.float32(expected), [])


@pytest.mark.parametrize(
    ("trained_on", "later", "message"),
    [
        (["2%", "30%"], [0.02, 0.07, 0.3], "unit"),
        ([1500, 80_000], [58.857, 21.194, 77.96], "decimal mark"),
        ([1.5, 1.9], [172], "unit"),
        (["male", "female"], ["M", "F", "male"], "never saw"),
    ],
)
def test_another_unit_or_coding_draws_a_warning(
    trained_on, later, message, with_column, load, save
):
    schema = load(with_column(trained_on)).schema
    [warning] = read_rows(save(with_column(later, len(later))), schema)[1]
    assert "'x'" in warning
    assert message in warning


@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson"])
@pytest.mark.parametrize("rows", [3, 200])
def test_rows_like_trainings_draw_no_warning(draw, rows, load, save):
    values = getattr(np.random.default_rng(0), draw)(size=(500 + rows, 30))
    frame = pd.DataFrame(values).add_prefix("x")
    assert read_rows(save(frame[500:], "later.csv"), load(frame[:500], 0).schema)[1] == []


def test_of_sheets_that_all_fit_one_must_be_chosen(clean, trained, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        clean.to_excel(writer, sheet_name="history", index=False)
        clean[:5].drop(columns="churn").to_excel(writer, sheet_name="new", index=False)
    with pytest.raises(InputError, match=r"'history', 'new'.*--sheet"):
        read_rows(book, trained.schema)
    typed, warnings = read_rows(book, trained.schema, sheet="New")
    assert (len(typed), warnings) == (5, [])


@pytest.mark.parametrize(
    ("trained_on", "later", "expected"),
    [
        (["580", "3.3K"], ["2K"], [2000]),
        ([580, 3300], ["2K"], [2000]),
        (["0.1 M", "0.5 M"], ["0.2M"], [0.2]),
        (["273K", "300K"], ["280K", "290"], [280, 290]),
        (["40 kg", "90 kg"], ["50 kg", "70k"], [50, np.nan]),
    ],
)
def test_training_settles_whether_a_letter_is_a_unit(
    trained_on, later, expected, with_column, load, save
):
    schema = load(with_column(trained_on)).schema
    typed, _ = read_rows(save(with_column(later, len(later))), schema)
    np.testing.assert_allclose(typed.x, expected)


@pytest.mark.parametrize(
    "body", [["--,--", "1,2", "3,4"], ["1,2", "---,-", "3,4"], ["1,3"] * 10 + ["10,3"]]
)
def test_rows_that_only_resemble_rules_or_totals_are_predicted(body, with_column, load, save):
    schema = load(with_column([1, 2, 10])).schema
    assert len(read_rows(save("\n".join(["x,other", *body])), schema)[0]) == len(body)
