import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hpsearch import run_study
from hpsearch.data.dataset import load_dataset
from hpsearch.spec.from_python import FromPython
from hpsearch.spec.source import StudySource

STUDY = {
    "data": {"target": "y"},
    "model": {"hidden_layer_sizes": [4], "max_iter": 3},
    "space": {"l2": [0.0, 0.1]},
    "validation": {"folds": 2},
    "final": "best",
}
KINDS = {
    "amount": "numeric",
    "count": "numeric",
    "zip": "categorical",
    "shop": "categorical",
    "city": "categorical",
    "member": "boolean",
    "day": "date",
}


@pytest.fixture
def frame():
    rng, rows = np.random.default_rng(0), 120
    made = pd.DataFrame(
        {
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "count": pd.array([None, *rng.integers(0, 50, rows - 1)], dtype="Int64"),
            "zip": rng.choice(["02134", "10001", "94103"], rows),
            "shop": pd.Categorical(rng.choice([3, 17, 40], rows)),
            "city": rng.choice(["Lyon", "Oslo", None], rows),
            "member": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "y": pd.Categorical(rng.choice([10, 25, 70], rows)),
        }
    )
    return made.set_index(pd.Index(rng.permutation(rows) % 7, name="batch"))


def dataset_of(data=None, test=None, **keys):
    source = StudySource({"data": {"target": "y", **keys}}, from_python=FromPython(data, test))
    spec = source.spec
    return load_dataset(spec.data, spec.validation, 0, from_python=source.from_python)


def test_dtypes_are_believed_and_the_index_is_ignored(frame):
    dataset = dataset_of(frame)
    assert dataset.schema.kinds == KINDS
    assert dataset.target.classes[0].tolist() == [10, 25, 70]


def test_the_study_outranks_a_dtype(frame):
    dataset = dataset_of(frame, kinds={"zip": "numeric"}, task="regression")
    assert (dataset.schema.kinds["zip"], dataset.target.task) == ("numeric", "regression")


def test_parquet_arrow_and_polars_give_the_same_rows(frame, in_tmp):
    frame.to_parquet("rows.parquet", index=False)
    wanted = dataset_of(frame).fingerprint
    assert dataset_of(path="rows.parquet").fingerprint == wanted
    assert dataset_of(pa.Table.from_pandas(frame)).fingerprint == wanted
    words = frame.astype({"shop": str, "y": str}).astype({"shop": "category"})
    assert dataset_of(pl.from_pandas(words)).fingerprint == dataset_of(words).fingerprint


def test_a_study_is_that_of_the_parquet_files_and_leaves_the_frames_alone(frame, in_tmp, inline):
    train, test, before = frame.iloc[:90], frame.iloc[90:], frame.copy(deep=True)
    train.to_parquet("train.parquet", index=False)
    test.to_parquet("test.parquet", index=False)
    files = {"target": "y", "path": "train.parquet", "test": "test.parquet"}
    ours = run_study(STUDY, "a", data=train, test=test)
    theirs = run_study(STUDY | {"data": files}, "b")
    assert ours.test == theirs.test and ours.test.rows == 30 and ours.best == theirs.best
    pd.testing.assert_frame_equal(frame, before)
    wanted = theirs.model.predict_proba(test)
    for rows in (
        test,
        pa.Table.from_pandas(test),
        pl.from_pandas(test.astype({"shop": int, "y": int})),
    ):
        np.testing.assert_array_equal(ours.model.predict_proba(rows), wanted)


def test_the_same_frame_resumes_and_a_changed_one_is_refused(frame, in_tmp, inline, hpsearch_cli):
    first = run_study(STUDY | {"search": {"trials": 1}}, "run", data=frame)
    again = run_study(STUDY, "run", data=frame.reset_index(drop=True))
    assert (len(again.trials), again.trials.value[0]) == (2, first.trials.value[0])
    with pytest.raises(ValueError, match="data: the frame's content has changed"):
        run_study(STUDY, "run", data=frame.assign(amount=frame.amount + 1))
    assert "Pass it to run_study again" in hpsearch_cli("run", "run/study.yaml").stderr
    assert hpsearch_cli("show", "run").returncode == 0


def test_what_is_no_frame_is_refused_with_the_way_round(frame, in_tmp, inline):
    with pytest.raises(ValueError, match=r"its type is ndarray. Pass a pandas"):
        run_study(STUDY, data=np.ones((5, 2)))
    with pytest.raises(ValueError, match="'y' is its index"):
        run_study(STUDY, data=frame.set_index("y"))
    with pytest.raises(ValueError, match=r"call \.collect\(\)"):
        run_study(STUDY, data=pl.LazyFrame({"y": [1]}))
    with pytest.raises(ValueError, match=r"run_study\(study, data=frame\)"):
        run_study({"data": {"path": frame}})
    with pytest.raises(ValueError, match=r"data.target: name the column to predict"):
        run_study({}, data=frame)
