"""Splits that follow the data: copies, entities and time."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import hpsearch
from hpsearch.data.dataset import load_dataset
from hpsearch.data.rows import Rows
from hpsearch.data.structure import time_axis
from hpsearch.data.structure.near import same_pictures
from hpsearch.data.structure.repeats import are_too_even
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.outputs import Outputs
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.from_python import FRAMES, FromPython
from hpsearch.spec.resolved import InferredSplit, ResolvedData
from hpsearch.utils.errors import InputError

NOTHING = InferredSplit()


def load(frame, test=None, validation=None, resolved=None, **data):
    section = {"path": FRAMES["path"], "target": "y"} | data
    section |= {} if test is None else {"test": FRAMES["test"]}
    validation = ValidationSpec(**validation or {})
    return load_dataset(
        DataSpec(**section), validation, 0, False, resolved, FromPython(frame, test)
    )


def inferred(frame, **options):
    return load(frame, **options).resolved.inferred


def plain(rows=300, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return frame.assign(y=np.where(rng.random(rows) < share, "yes", "no"))


def visits(name="patient_id", count=120, each=6, spell="P{:03}".format):
    rng, who = np.random.default_rng(1), np.repeat(np.arange(count), each)
    frame = plain(len(who)).assign(y=rng.choice(["yes", "no"], count)[who], who=who)
    return frame.assign(**{name: list(map(spell, who))}).set_index("who")


def days(count=500, slope=0.05, name="day"):
    frame = plain(count)
    frame["y"] = frame["a"] + 0.3 * frame["b"] ** 2 + slope * np.arange(count)
    return frame.assign(**{name: pd.date_range("2020-01-01", periods=count).strftime("%Y-%m-%d")})


def assert_apart(dataset, frame):
    """No label of the frame's index is on both sides of the test split, a fold or a holdout."""
    unit_of = dict(zip(map(bytes, frame[["a", "b"]].to_numpy("f4")), frame.index, strict=True))
    train, test = (
        np.array([unit_of[bytes(row)] for row in rows.X[["a", "b"]].to_numpy("f4")])
        for rows in (dataset.train, dataset.test)
    )
    assert not set(train) & set(test)
    for validation in (ValidationSpec(folds=5), ValidationSpec(holdout=0.2)):
        for learnt, held in dataset.folds(validation, 0):
            assert not set(train[learnt]) & set(train[held])


@pytest.mark.parametrize("with_numbers", [False, True])
def test_copies_stay_on_one_side(with_numbers):
    frame = pd.concat([plain()] * 2).sample(frac=1, random_state=0)
    dataset = load(frame.assign(id=range(600)) if with_numbers else frame)
    assert_apart(dataset, frame)
    assert len(dataset.train) + len(dataset.test) == 600
    assert len(set(dataset.test.groups)) == len(dataset.test) / 2
    assert "300 rows are copies" in dataset.notes[-1]


def test_a_resampled_class_trains_as_given_and_is_tested_at_its_own_share():
    frame = plain(share=0.2)
    balanced = pd.concat([frame, *[frame[frame["y"] == "yes"]] * 3])
    dataset = load(balanced)
    assert_apart(dataset, balanced)
    assert not dataset.test.X.duplicated().any()
    assert dataset.test.y.mean() == pytest.approx((frame["y"] == "yes").mean(), abs=0.02)
    assert dataset.train.y.mean() == pytest.approx((balanced["y"] == "yes").mean(), abs=0.02)
    assert not dataset.warnings
    beside_a_test_file = load(balanced, test=pd.concat([plain(50, seed=1)] * 2))
    assert (len(beside_a_test_file.train), len(beside_a_test_file.test)) == (len(balanced), 100)


def coarse(rows, columns, values):
    frame = pd.DataFrame(np.random.default_rng(0).choice(values, size=(rows, columns)))
    return frame.add_prefix("x").assign(y=frame[0] + frame[1] > 0)


def shuffled(*parts):
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_copies_are_found_among_plain_rows_that_are_equal_by_chance():
    sparse, rich = coarse(500, 20, [0] * 40 + [1, 2]), coarse(1000, 20, [0, 0, 1, 2])
    assert inferred(shuffled(sparse, rich)) == NOTHING
    assert inferred(shuffled(sparse, rich, rich[:50], rich[:20])).copies


@pytest.mark.parametrize("times", [2, 3])
def test_a_table_of_few_values_that_was_saved_several_times_has_copies(times):
    frame = coarse(400, 5, [0, 1, 2, 3])
    assert inferred(frame) == NOTHING
    assert inferred(shuffled(*[frame] * times)).copies


@pytest.mark.parametrize("seed", range(5))
def test_independent_draws_are_never_too_even(seed):
    rng = np.random.default_rng(seed)
    for cells, skew in itertools.product([30, 300, 3000], [0.1, 1, 1000]):
        assert not are_too_even(rng.choice(cells, 2000, p=rng.dirichlet([skew] * cells)))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(("columns", "values"), [(1, 200), (3, 3), (4, 8), (12, 2), (2, 60)])
def test_rows_that_are_equal_by_chance_are_no_copies(columns, values, is_sorted):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(values, size=(1000, columns))).add_prefix("x")
    frame["y"] = frame.sum(axis=1) > frame.sum(axis=1).median()
    frame["again"] = frame["x0"] * 2
    frame = frame.drop(columns="again") if columns == 1 else frame
    assert frame.duplicated().sum() > 50
    assert inferred(frame.sort_values(list(frame)) if is_sorted else frame) == NOTHING


def test_no_copy_of_a_test_files_row_trains():
    frame = plain().assign(word=list("pqr") * 100)
    dataset = load(frame[:250], test=frame[200:][lambda rows: rows["word"] != "p"])
    assert len(dataset.test) == 67
    assert len(dataset.train) == 250 - 33
    assert not set(dataset.train.X["a"]) & set(dataset.test.X["a"])


def test_images_are_checked_for_copies(tmp_path):
    rng = np.random.default_rng(0)
    images, y = rng.integers(256, size=(60, 6, 6), dtype="u1"), np.arange(60) % 2
    np.savez(path := tmp_path / "twice.npz", X=np.tile(images, (2, 1, 1)), y=np.tile(y, 2))
    dataset = load_dataset(DataSpec(path=path), ValidationSpec(), 0)
    assert pd.merge(dataset.train.X, dataset.test.X).empty


@pytest.mark.parametrize(("mode", "size"), [("RGB", 12), ("L", None)])
def test_a_picture_that_was_resized_or_saved_again_is_a_copy(tmp_path, mode, size):
    rng, rows = np.random.default_rng(0), []
    for i in range(40):
        blots = Image.fromarray(rng.integers(256, size=(4, 5, 3), dtype="u1")).convert(mode)
        picture = blots.resize((60, 48))
        for name, side in {f"{i}.png": 60, f"{i}.jpg": 60, f"{i} large.jpg": 130}.items():
            picture.resize((side, side * 4 // 5)).save(tmp_path / name)
            rows.append((name, "ab"[i % 2], i + 1))
    pd.DataFrame(rows, columns=["file", "y", "w"]).to_csv(path := tmp_path / "t.csv", index=False)
    # The weights carry each original's number through the split.
    data = DataSpec(path=path, target="y", weight="w", size=size)
    dataset = load_dataset(data, ValidationSpec(), 0)
    assert not set(dataset.train.weights) & set(dataset.test.weights)
    assert "80 rows are copies" in dataset.notes[-1]


def test_alike_pictures_are_no_copies():
    digits, rng = load_digits().images, np.random.default_rng(0)
    one_scene = digits[0] + rng.normal(0, 0.2, (300, 8, 8))
    for images in (digits, one_scene):
        assert len(set(same_pictures(images))) == len(images)


@pytest.mark.parametrize(
    ("name", "spell", "data"),
    [
        ("patient_id", "P{:03}".format, {}),
        ("patient_id", int, {}),
        ("patient_id", "P{:03}".format, {"drop": ["patient_id"]}),
        ("pt", lambda number: 7 * number + 1000, {}),
        ("pt", "x{}".format, {}),
    ],
)
def test_an_entity_stays_on_one_side_and_its_id_is_no_feature(name, spell, data):
    frame = visits(name, spell=spell)
    dataset = load(frame, **data)
    assert_apart(dataset, frame)
    assert list(dataset.schema.kinds) == list(dataset.train.X) == ["a", "b", "c"]
    assert f"{name!r} names 120 entities" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("name", "form", "data"),
    [
        ("sample", "P{:03}_slice{}", {}),
        ("sample", "P{:03}_slice{}", {"drop": ["sample"]}),
        ("ref", "P{:03}s{}", {}),
        ("ref", "LAB7-{}-{}", {}),
        ("row_id", "{}-{}", {}),
        ("file", "scans/mr/P{:03} slice {}.dcm", {}),
        ("ref", "slice{1}_P{0:03}", {}),
        ("visit_id", "P{:03}_v{}", {"kinds": {"a": "numeric"}}),
    ],
)
def test_an_entity_is_found_in_a_part_of_an_id(name, form, data):
    frame = visits().drop(columns="patient_id")
    within = np.arange(len(frame)) % (2 if name == "visit_id" else 6)
    frame[name] = list(map(form.format, frame.index, within))
    dataset = load(frame, **data)
    assert_apart(dataset, frame)
    assert list(dataset.train.X) == ["a", "b", "c"]
    assert "names 120 entities" in dataset.notes[-1]
    assert load(frame, resolved=dataset.resolved, **data).fingerprint == dataset.fingerprint


def test_rows_without_an_id_are_not_counted_as_entities():
    assert "names 120 entities" in load(pd.concat([visits(), plain(170, 3)])).notes[-1]


def coded(name, spell, **options):
    frame = visits(name, **options)
    return frame.assign(**{name: [f"{spell(who)}-{row}" for row, who in enumerate(frame.index)]})


@pytest.mark.parametrize("distinct", [110, 120])
def test_an_entitys_own_measure_stays_a_feature(distinct):
    frame, incomes = visits(), np.random.default_rng(0).integers(10**6, size=distinct)
    found = inferred(frame.assign(income=incomes[frame.index % distinct]))
    assert found.entity == found.ids == ["patient_id"]


def test_an_id_that_is_left_out_still_groups_the_few_rows_that_repeat():
    frame = pd.concat([visits(count=600, each=1), visits(count=600, each=2)[1:100:2]])
    frame["a"] = np.random.default_rng(5).normal(size=len(frame))
    assert_apart(load(frame), frame)


@pytest.mark.parametrize("values", [[60, 50, 40], [3, 4, 2, 5, 3, 4, 2, 6, 3, 5]])
@pytest.mark.parametrize("count", [120, 1100])
def test_an_entity_is_found_without_an_id(values, count):
    frame, rng = visits(count=count).drop(columns="patient_id"), np.random.default_rng(2)
    for i, each in enumerate(values):
        frame[f"fixed{i}"] = rng.integers(each, size=count)[frame.index]
    dataset = load(frame.sample(frac=1, random_state=0))
    assert dataset.resolved.inferred.entity == [f"fixed{i}" for i in range(len(values))]
    assert_apart(dataset, frame)


def slices(seed=0, columns=4, count=80):
    frame, rng = visits(count=count)[["y"]], np.random.default_rng(seed)
    values = rng.normal(size=(count, columns))[frame.index]
    values += rng.normal(0, 0.05, values.shape)
    return frame.assign(**dict(zip("abcdefghijkl", values.T * 100, strict=False)))


@pytest.mark.parametrize("columns", [4, 12])
@pytest.mark.parametrize("seed", range(3))
def test_near_twins_stay_on_one_side(seed, columns):
    frame = slices(seed, columns).sample(frac=1, random_state=0)
    dataset = load(frame)
    assert_apart(dataset, frame)
    assert load(frame, resolved=dataset.resolved).fingerprint == dataset.fingerprint


NO_ENTITIES = {
    "twins whose target varies": lambda: slices().assign(y=plain(480)["y"].to_numpy()),
    "twins whose target follows them": lambda: slices().assign(y=lambda f: f["a"]),
    "a shop whose target varies": lambda: visits("shop_id").assign(y=plain(720)["y"].to_numpy()),
    "a product and its category": lambda: visits("product"),
    "a city with its coordinates": lambda: visits("city").assign(
        lat=lambda f: np.sin(f.index**2), lon=lambda f: np.cos(f.index**3)
    ),
    "a part whose target varies": lambda: coded("sample", str).assign(y=plain(720)["y"].to_numpy()),
    "a part that is a product": lambda: coded("sku", "A{}".format),
    "a part that is a word": lambda: coded("file", lambda n: chr(97 + n % 26) + chr(97 + n // 26)),
    "a part with few values": lambda: coded("ref", "B{}".format, count=20, each=30),
    "a few large levels": lambda: visits("k", count=30, each=24),
    "a measure that the target follows": lambda: visits("k", spell=int).assign(
        y=lambda f: f["k"] ** 0.5
    ),
    "few patients": lambda: visits(count=6, each=50),
    "one giant patient": lambda: pd.concat([visits(), plain(400, 3, 1).assign(patient_id="P999")]),
    "a class of one patient": lambda: visits(count=20, each=20).assign(y=lambda f: f.index == 3),
    "nothing else to learn from": lambda: visits()[["patient_id", "y"]].sample(
        frac=1, replace=True, random_state=0
    ),
}


@pytest.mark.parametrize("case", NO_ENTITIES)
def test_no_entity_is_inferred(case):
    assert inferred(NO_ENTITIES[case]()) == NOTHING


def test_an_id_alone_in_equal_sets_of_rows_makes_copies_and_stays_the_feature():
    dataset = load(visits()[["patient_id", "y"]])
    assert (dataset.resolved.inferred.copies, dataset.resolved.inferred.ids) == ("grouped", [])
    assert not set(dataset.train.X["patient_id"]) & set(dataset.test.X["patient_id"])


def test_a_test_file_says_whether_new_rows_are_of_new_entities():
    frame = visits()
    assert inferred(frame[::2], test=frame[1::2]) == NOTHING
    dataset = load(frame[:600], test=frame[600:])
    assert len(set(dataset.test.groups)) == 20
    assert list(dataset.test.X) == ["a", "b", "c"]


@pytest.mark.parametrize("data", [{}, {"drop": ["day"]}])
def test_harder_later_rows_are_split_as_if_the_time_were_named(data):
    frame = days().sample(frac=1, random_state=0)
    dataset, named = load(frame, **data), load(frame, validation={"time": "day"}, **data)
    assert dataset.train.times.max() < dataset.test.times.min()
    assert (dataset.fingerprint, dataset.time) == (named.fingerprint, named.time)


@pytest.mark.parametrize("data", [{}, {"drop": ["day"]}])
def test_a_few_rows_without_a_date_are_left_out_of_a_split_in_time(data):
    frame = days().assign(day=lambda f: f["day"].where(f.index % 200 != 7))
    dataset = load(frame, **data)
    assert len(dataset.train) + len(dataset.test) == 497
    assert dataset.train.times.max() < dataset.test.times.min()
    assert "the 3 that have no date" in dataset.notes[-1]
    stored = load(frame, validation={"time": "day"}, resolved=dataset.resolved, **data)
    assert stored.test.X.equals(dataset.test.X)


def months(count, slope, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"month": pd.period_range("2018-01", periods=count, freq="M").astype(str)})
    frame["ads"] = rng.normal(10, 2, count)
    return frame.assign(y=slope * frame.index + 15 * frame["ads"] + rng.normal(0, 10, count))


@pytest.mark.parametrize("count", [36, 72])
@pytest.mark.parametrize(("slope", "time"), [(25, "month"), (-25, "month"), (0, None)])
def test_a_short_table_is_split_in_time_if_its_trend_is_plain(count, slope, time):
    assert inferred(months(count, slope)).time == time


NO_AXES = {
    "no drift": lambda: days(slope=0),
    "a date of birth": lambda: days(name="birth_date"),
    "shuffled decades": lambda: (
        days()
        .assign(day=pd.date_range("1940", periods=500, freq="40D"))
        .sample(frac=1, random_state=0)
    ),
    "many missing dates": lambda: days().assign(day=lambda f: f["day"].where(f.index % 9 > 0)),
    "few dates": lambda: days().assign(day=lambda f: f["day"].str[:4] + "-01-01"),
    "a class of one period": lambda: days().assign(y=lambda f: f.index > 400),
}


@pytest.mark.parametrize("case", NO_AXES)
def test_no_time_axis_is_inferred(case):
    assert inferred(NO_AXES[case]()) == NOTHING


def test_the_probe_sees_the_test_rows_of_neither_split(monkeypatch):
    frame, seen = days(), []
    monkeypatch.setattr(time_axis, "later_error", lambda f, *rest: seen.extend(f["a"][rest[-1]]))
    at_random, in_time = load(frame), load(frame, validation={"time": "day"})
    assert set(seen) == set(at_random.train.X["a"]) & set(in_time.train.X["a"])


@pytest.mark.parametrize(
    ("make", "validation"),
    [
        (visits, {"group": "none"}),
        (visits, {"group": "a"}),
        (lambda: pd.concat([plain()] * 2), {"group": "None"}),
        (days, {"time": "none"}),
        (days, {"time": "b"}),
        (days, {"shuffle": False}),
    ],
)
def test_the_study_overrules(make, validation):
    assert inferred(make(), validation=validation) == NOTHING


@pytest.mark.parametrize("options", [{}, {"exclude_none": True}, {"exclude_unset": True}])
def test_none_survives_being_written_and_read(options):
    again = ValidationSpec(**ValidationSpec(time="none", group=None).model_dump(**options))
    assert (again.time, again.infers("time"), again.infers("group")) == (None, False, True)


def test_a_record_from_before_inference_keeps_its_split():
    before = load(visits(), validation={"group": "none"})
    again = load(visits(), resolved=ResolvedData(fingerprint=before.fingerprint))
    assert again.fingerprint == before.fingerprint
    assert again.test.X.equals(before.test.X)


def test_a_record_that_was_rebuilt_from_the_summary_gets_its_split_back():
    first = load(visits())
    rebuilt = ResolvedData(fingerprint=first.fingerprint, kinds=first.resolved.kinds)
    assert load(visits(), resolved=rebuilt).test.X.equals(first.test.X)


def run(frame, folder, trials=1, **study):
    study = {"data": {"target": "y"}, "final": "best", "validation": {"folds": 2}} | study
    study |= {"estimator": "sklearn.tree.DecisionTreeRegressor", "space": {"max_depth": [2, 3, 4]}}
    search = {"search": {"trials": trials}}
    return hpsearch.run_study(study | search, folder, data=frame, verbose=False)


@pytest.mark.usefixtures("inline", "few_resamples")
@pytest.mark.parametrize("key", ["group", "time"])
def test_a_run_says_and_keeps_its_split(key, tmp_path, monkeypatch, hpsearch_cli):
    frame = days() if key == "time" else visits().assign(y=lambda f: np.sin(f.index**2))
    first = run(frame, tmp_path)
    heading = "144 rows in 24 groups:" if key == "group" else "100 rows:"
    assert heading in hpsearch_cli("show", tmp_path).stdout
    line = json.loads((tmp_path / "summary.json").read_text())["data"]["split"]
    assert line.endswith(f"`validation: {{{key}: none}}`.")
    assert "Split inferred" in (tmp_path / "report.html").read_text()

    with monkeypatch.context() as later_rules:
        later_rules.setattr("hpsearch.data.structure.follow.infer_split", lambda *_: NOTHING)
        again = run(frame, tmp_path, trials=2)
    assert (len(again.trials), again.test.constant.value) == (2, first.test.constant.value)
    with pytest.raises(InputError, match=f"validation.{key}"):
        run(frame, tmp_path, validation={"folds": 2, key: "none"})


def test_check_says_what_is_inferred(tmp_path, hpsearch_cli):
    visits().to_csv(tmp_path / "visits.csv", index=False)
    (study := tmp_path / "study.yaml").write_text(
        "data: {path: visits.csv, target: y}\nestimator: sklearn.dummy.DummyClassifier\nspace: {}"
    )
    assert "Split inferred: 'patient_id' names 120 entities" in hpsearch_cli("check", study).stdout


def test_a_study_that_the_inferred_split_cannot_serve_goes_without(tmp_path):
    from hpsearch.objectives.prepare import prepare
    from hpsearch.spec.source import StudySource

    visits(count=20).to_csv(path := tmp_path / "visits.csv", index=False)
    written = {"data": {"path": str(path), "target": "y"}, "validation": {"folds": 18}}
    assert prepare(StudySource(written).spec, tmp_path).dataset.resolved.inferred == NOTHING


@pytest.mark.usefixtures("few_resamples")
def test_an_interval_in_time_covers_the_next_period():
    from scipy.signal import lfilter

    metric, covered = Metric("neg_mean_absolute_error", Outputs("regression", [1], "predict")), 0
    for seed in range(40):
        errors = lfilter([1], [1, -0.95], np.random.default_rng(seed).normal(size=800))[200:]
        rows = Rows(pd.DataFrame(index=range(300)), errors[:300], times=np.arange(300.0))
        score = Bootstrap(metric, rows, {"model": [np.zeros((300, 1))]}).score("model")
        covered += score.low <= np.abs(errors[300:]).mean() <= score.high
    assert covered >= 34  # Resampling rows covers about 16.
