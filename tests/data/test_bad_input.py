"""What cannot be read or learnt from gets a message, and the key at fault."""

import gzip
import io

import numpy as np
import pytest

from hpsearch.data.dataset import load_dataset
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.io import limits
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError

GOOD = "size,colour,y\n" + "".join(f"{i % 9},{'rgb'[i % 3]},{'ab'[i % 2]}\n" for i in range(30))


def targets(values):
    return "x,y\n" + "".join(f"{i % 7},{value}\n" for i, value in enumerate(values))


def npz(**arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


CASES = {
    "empty": ("", {}, "it is empty", "data.path"),
    "blank": ("\n \n,,\n", {}, "it is empty", "data.path"),
    "header only": ("x,y\n", {}, "no rows", "data.path"),
    "binary": (bytes(range(256)), {}, "a binary file", "data.path"),
    "unknown encoding": (b"x,y\n\x81\x8d,\x90\n1,2", {}, "not UTF-8", "data.encoding"),
    "wrong encoding": ("é".encode("cp1252"), {"encoding": "utf-8"}, "not utf-8", "data.encoding"),
    "cut gzip": (gzip.compress(GOOD.encode())[:-12], {}, "damaged", "data.path"),
    "cut zip": (npz(X=np.eye(3))[:-30], {}, "damaged", "data.path"),
    "cut parquet": (b"PAR1" + bytes(40), {}, "Parquet", "data.path"),
    "pickled arrays": (npz(X=np.array([{}, {}])), {}, "unsafe", "data.path"),
    "unknown arrays": (npz(a=np.eye(3)), {}, "X and y", "data.path"),
    "unequal arrays": (npz(X=np.eye(3), y=np.ones(2)), {}, "3 rows", "data.path"),
    "open quote": (GOOD + '1,"r\n', {}, "'1,\"r' is never closed", "data.path"),
    "extra field": (GOOD + "1,r,g,a\n", {}, "row 31 has more fields", "data.path"),
    "no target": (GOOD, {"target": None}, "'size', 'colour', 'y'", "data.target"),
    "misspelt target": (GOOD, {"target": "color"}, "Did you mean 'colour'", "data.target"),
    "far position": (GOOD, {"target": 3}, "0 to 2", "data.target"),
    "misspelt drop": (GOOD, {"drop": "sise"}, "Did you mean 'size'", "data.drop"),
    "dropped target": (GOOD, {"drop": "y"}, "is the target", "data.drop"),
    "nothing left": (GOOD, {"drop": [0, 1]}, "no column is left", "data.path"),
    "impossible kind": (GOOD, {"kinds": {"colour": "date"}}, "no cell", "data.kinds.colour"),
    "regression on words": (GOOD, {"task": "regression"}, "needs numbers", "data.task"),
    "time of words": (GOOD, {"validation": {"time": "colour"}}, "a date or", "validation.time"),
    "empty target": (targets([""] * 9), {}, "is empty", "data.target"),
    "one class": (targets("a" * 9), {}, "only one class", "data.target"),
    "one value": (targets([2.5] * 9), {}, "only one class or value", "data.target"),
    "class too rare": (targets("aaaaaab"), {}, "'b' occur.* too rare", "data.target"),
    "infinite target": (targets([1, 2.5, "inf", 4]), {}, "infinite.*row 3", "data.target"),
    "many classes": (targets([f"c{i // 2}" for i in range(2002)]), {}, "of 1,000", "data.target"),
    "many columns": (",".join(["x"] * 20_001), {}, "limit is 20,000", "data.path"),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_input_gets_a_message(case, load):
    content, options, message, key = CASES[case]
    with pytest.raises(InputError, match=message) as raised:
        load(content, **options)
    assert raised.value.key == key


def test_a_missing_file_suggests_its_neighbour(save):
    path = save(GOOD, "churn.csv").with_name("chrun.csv")
    with pytest.raises(InputError, match=r"Did you mean 'churn\.csv'"):
        load_dataset(DataSpec(path=path, target="y"), ValidationSpec(), 0)


def test_a_class_of_one_row_only_trains(load):
    dataset = load(targets("ab" * 10 + "c"), test=0.5)
    assert "'c'" in dataset.warnings[0]
    assert (set(dataset.train.y), set(dataset.test.y)) == ({0, 1, 2}, {0, 1})


@pytest.mark.parametrize("content", [GOOD, npz(X=np.eye(10), y=np.arange(10))], ids=["csv", "npz"])
def test_too_many_cells_are_refused(content, load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 89)
    with pytest.raises(InputError, match="limit of 89 cells"):
        load(content)


def test_too_many_encoded_cells_are_refused(load, monkeypatch):
    dataset = load(GOOD)
    encoder = TableEncoder(dataset.schema).fit(dataset.train.X)
    monkeypatch.setattr(limits, "MAX_ENCODED_CELLS", 30 * encoder.width - 1)
    with pytest.raises(InputError, match="encoded columns is past the limit"):
        encoder.transform(dataset.train.X)


@pytest.mark.parametrize(
    ("section", "given", "message"),
    [
        (DataSpec, {}, "give `path`"),
        (DataSpec, {"path": "a", "dataset": "iris"}, "not both"),
        (DataSpec, {"dataset": "mnsit"}, "Did you mean 'mnist'"),
        (DataSpec, {"path": "a", "test": 20}, "a share below 1"),
        (DataSpec, {"path": "a", "target": []}, "a column's name"),
        (DataSpec, {"path": "a", "separator": "::"}, "one character"),
        (DataSpec, {"path": "a", "encoding": "klingon"}, "not a text encoding"),
        (DataSpec, {"path": "a", "decimal": ",", "thousands": ","}, "must differ"),
        (ValidationSpec, {"holdout": 1.5}, "a share between"),
        (ValidationSpec, {"holdout": 0.2, "folds": 5}, "not both"),
    ],
)
def test_bad_settings_get_a_message(section, given, message):
    with pytest.raises(ValueError, match=message):
        section(**given)


def test_settings_may_be_written_as_people_say_them():
    spec = DataSpec(dataset="Fashion_MNIST", test="20%", separator="tab")
    assert (spec.dataset, spec.test, spec.separator) == ("fashion-mnist", 0.2, "\t")
