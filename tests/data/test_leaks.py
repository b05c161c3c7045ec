"""Columns that give the target away, and honest ones that predict nearly as well."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn import datasets

ROWS = 600
DAYS, IN_TIME = pd.date_range("2020-01-01", periods=ROWS), {"validation": {"time": "day"}}
CLASSES = np.array(["eight", "nine", "golden retriever", "golden eagle"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def suspects(load, rng):
    """The kinds and columns that are suspected among these, beside some columns of noise."""

    def suspects(y, others=5, options=(), **columns):
        noise = pd.DataFrame(rng.lognormal(size=(len(y), others)).round(3)).add_prefix("x")
        dataset = load(noise.assign(**columns, y=y), **dict(options))
        assert sum("data.drop" in each for each in dataset.warnings) == len(dataset.leaks)
        return [(leak.kind, *leak.columns) for leak in dataset.leaks]

    return suspects


def prose(rng, vocabularies, length=12):
    return [" ".join(rng.choice(each, length)) for each in vocabularies]


def words(prefix, count):
    return [f"{prefix}{a}{b}" for a in "abcdefghij" for b in "abcdefghij"][:count]


@pytest.mark.parametrize(
    "path", ["imgs/{name}/{i}.png", "C:\\data\\{name}{i}.jpg", "train/set{code}/{i}.JPEG"]
)
def test_a_path_that_tells_its_class(path, suspects, rng):
    codes = rng.integers(4, size=ROWS)
    files = [
        path.format(name=CLASSES[code].replace(" ", "_"), code=code, i=i)
        for i, code in enumerate(codes)
    ]
    assert suspects(CLASSES[codes], others=0, file=files) == [("text", "file")]


def test_paths_in_folders_that_are_no_classes(suspects, rng):
    files = [f"imgs/{name}/{i}.png" for i, name in enumerate(rng.choice(CLASSES, ROWS))]
    assert suspects(rng.choice(CLASSES, ROWS), file=files) == []


def test_a_note_that_mostly_spells_its_class(suspects, rng):
    y, notes = rng.choice(CLASSES, ROWS), prose(rng, [words("w", 100)] * ROWS)
    notes = [
        f"{a} was {b.upper()}." if i % 5 else a
        for i, (a, b) in enumerate(zip(notes, y, strict=True))
    ]
    assert suspects(y, note=notes) == [("text", "note")]


def test_a_phrase_that_one_class_always_has(suspects, rng):
    y, notes = rng.random(ROWS) < 0.2, prose(rng, [words("w", 100)] * ROWS)
    notes = [note + " account closed" * int(left) for note, left in zip(notes, y, strict=True)]
    assert suspects(y, note=notes) == [("text", "note")]


def test_a_note_that_spells_a_number(suspects, rng):
    y = rng.uniform(500, 9000, ROWS).round(2)
    assert suspects(y, note=[f"it was sold for ${each:,.2f} today" for each in y]) == [
        ("text", "note")
    ]


@pytest.mark.parametrize(("vocabulary", "length"), [(30, 12), (8, 40)], ids=["topic", "language"])
def test_text_whose_classes_share_no_word_is_honest(vocabulary, length, suspects, rng):
    y = rng.choice(["red", "blue"], ROWS)
    texts = prose(rng, [[each, *words(each, vocabulary)] for each in y], length)
    y = y if vocabulary > 10 else np.where(y == "red", "en", "de")
    assert suspects(y, text=texts) == []


@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("target", ["two classes", "three classes", "an amount"])
def test_a_date_that_only_churners_have(share, target, suspects, rng):
    left = rng.random(ROWS) < 0.25
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=ROWS), "D")
    y = {
        "two classes": left,
        "three classes": np.where(left, rng.choice(["expired", "cancelled"], ROWS), "active"),
        "an amount": left * rng.lognormal(size=ROWS),
    }[target]
    closed_on = days.where(left & (rng.random(ROWS) < share))
    assert suspects(y, closed_on=closed_on) == [("missing", "closed_on")]


def test_a_rare_class_of_a_long_table_is_seen(suspects, rng):
    y = np.arange(30_000) % 1000 == 0
    assert suspects(y, 1, refund=np.where(y, rng.random(len(y)), np.nan)) == [("missing", "refund")]


def test_values_that_one_class_only_lacks_more_often(suspects, rng):
    y = rng.random(ROWS) < 0.3
    is_missing = rng.random(ROWS) < np.where(y, 0.7, 0.1)
    assert suspects(y, income=np.where(is_missing, np.nan, rng.random(ROWS))) == []


FORMULAS = [
    ("sum", lambda a, b: a + b),
    ("difference", lambda a, b: a - b),
    ("product", lambda a, b: a * b),
    ("ratio", lambda a, b: b / a),
]
WEIGHTED = [
    ("sum", lambda a, b: 0.4 * a + 0.6 * b),
    ("product", lambda a, b: a * (1 - b / 100)),
    ("ratio", lambda a, b: 1e4 * a / b**2),
]


@pytest.fixture
def pair(rng):
    return dict(zip("ab", rng.uniform(10, 90, (2, ROWS)).round(2), strict=True))


@pytest.mark.parametrize(("kind", "formula"), FORMULAS + WEIGHTED)
def test_a_number_computed_from_two_columns(kind, formula, pair, suspects):
    y = formula(**pair).round(2)
    y[::40] += 7  # typing errors
    pair["a"][3::10] = np.nan
    assert suspects(y, **pair) == [(kind, "a", "b")]


@pytest.mark.parametrize(("kind", "formula"), FORMULAS)
@pytest.mark.parametrize("cuts", [[0.5], [0.3, 0.6]])
def test_classes_computed_from_two_columns(kind, formula, cuts, pair, suspects):
    values = formula(**pair)
    y = CLASSES[np.digitize(values, np.quantile(values, cuts))]
    assert suspects(y, **pair) == [(kind, "a", "b")]


@pytest.mark.parametrize("formula", [formula for _, formula in FORMULAS])
def test_a_law_with_a_little_noise_is_honest(formula, pair, suspects, rng):
    values = formula(**pair)
    values += 0.02 * values.std() * rng.normal(size=ROWS)
    assert suspects(values.round(3), **pair) == []
    noisier = values + 0.05 * values.std() * rng.normal(size=ROWS)
    assert suspects(noisier > np.median(noisier), **pair) == []


def test_a_column_that_was_computed_from_the_target_and_rounded(suspects, rng):
    area, price = rng.integers(40, 200, ROWS), rng.integers(100_000, 900_000, ROWS)
    found = suspects(
        price, 5, {"kinds": {"rate": "numeric"}}, area=area, rate=(price / area).round()
    )
    assert found == [("product", "area", "rate")]


def test_a_number_that_is_mostly_0_or_1_is_no_formula(pair, suspects, rng):
    assert suspects(rng.poisson(0.15, ROWS), 5, {"task": "regression"}, **pair) == []


def test_days_between_two_dates(suspects, rng):
    stay = rng.integers(1, 30, ROWS)
    came = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=ROWS), "D")
    went, options = came + pd.to_timedelta(stay, "D"), {"task": "regression"}
    assert suspects(stay, 5, options, came=came, went=went) == [("difference", "came", "went")]


def test_a_pair_is_found_among_many_columns_and_beside_a_copy(pair, suspects):
    y = pair["a"] + pair["b"]
    assert suspects(y, 130, cents=100 * y, **pair) == [("column", "cents"), ("sum", "a", "b")]


def test_kinds_that_lie_apart_along_a_difference_are_honest(suspects, rng):
    y, size = rng.random(ROWS) < 0.5, rng.normal(50, 10, ROWS)
    assert suspects(y, a=size, b=size + 8 * y + rng.normal(size=ROWS)) == []


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_an_easy_table_has_no_suspected_pair_or_text(name, load):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    assert {leak.kind for leak in load(frame, "target").leaks} <= {"column"}


@pytest.mark.parametrize("options", [IN_TIME, {}], ids=["given", "inferred"])
def test_what_only_follows_a_trend_is_no_suspect(options, suspects, rng):
    y = np.arange(ROWS) + rng.normal(size=ROWS)
    assert suspects(y, 5, options, day=DAYS, month=np.arange(ROWS) // 30, lag=np.roll(y, 1)) == []


def test_a_leak_in_a_series_is_told_from_a_lag(suspects, rng):
    y = lfilter([1], [1, -0.98], rng.normal(size=4 * ROWS))
    columns = {"lag": np.roll(y, 1), "bill": np.exp(y / 9) + rng.normal(0, 0.005, len(y))}
    day = pd.date_range("2020-01-01", periods=len(y))
    assert suspects(y, 1, IN_TIME, day=day, **columns) == [("column", "bill")]


def test_of_a_pair_with_the_time_only_the_other_is_suspect(load, rng):
    stay = rng.integers(1, 30, ROWS)
    frame = pd.DataFrame({"day": DAYS, "went": DAYS + pd.to_timedelta(stay, "D"), "y": stay})
    [leak] = load(frame, task="regression", **IN_TIME).leaks
    assert (leak.kind, leak.columns, leak.suspects) == ("difference", ("day", "went"), ["went"])
    assert "If 'went' would not be known" in leak.warning()


@pytest.mark.parametrize("patients", [16, 25, 40])
def test_what_describes_a_few_groups_is_no_leak_by_chance(patients, load, rng):
    patient, traits = np.arange(ROWS) % patients, rng.lognormal(size=(patients, 30)).round(2)
    traits[:, :15][rng.random((patients, 15)) < 0.2] = np.nan
    y = rng.permutation(patients)[patient] % 2
    frame = pd.DataFrame(traits[patient]).add_prefix("x").assign(patient=patient, code=7 * y, y=y)
    assert [leak.columns for leak in load(frame, validation={"group": "patient"}).leaks] == [
        ("code",)
    ]


def test_the_test_rows_are_not_searched(load, pair):
    frame = pd.DataFrame(pair).assign(day=np.arange(ROWS))
    frame["y"] = np.where(frame.day >= 45, frame.a + frame.b, frame.a.to_numpy()[::-1])
    assert load(frame, drop=["day"], test=0.01).leaks
    assert not load(frame, validation={"time": "day"}, test=0.925).leaks


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_awkward_columns_of_noise_are_no_leaks(seed, load):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([45, 130]))
    normal, is_rare = partial(rng.normal, size=rows), np.arange(rows) < 2
    columns = {
        "huge": normal() * 1e300,
        "tiny": normal() * 1e-300,
        "zeros": rng.integers(-1, 2, rows),
        "empty": np.where(is_rare, normal(), np.nan),
        "flag": rng.choice([True, False, None], rows),
        "signs": [" ".join(rng.choice(list("+*?!😀"), 5)) for _ in range(rows)],
        "time": rng.integers(20, size=rows),
    }
    targets = [normal() * 1e30, is_rare * normal(), rng.choice(["+", "?!"], rows), is_rare]
    frame = pd.DataFrame(columns).assign(y=targets[seed % 4])
    validation = [{}, {"time": "time"}, {"group": "time"}][seed % 3]
    assert load(frame, validation=validation, kinds={"signs": "text"}).leaks == []
