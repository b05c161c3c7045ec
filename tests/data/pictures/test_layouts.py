"""Folders and tables of paths, as people have them."""

import os
import shutil
import unicodedata

import numpy as np
import pytest

from hpsearch.data.dataset import load_dataset
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError
from tests.fixtures.pictures import bars, listed, save


def load(path, resolved=None, **data):
    return load_dataset(DataSpec(path=path, **data), ValidationSpec(), 0, resolved=resolved)


def pixels_of(rows):
    return np.rint(255 * rows.X.to_numpy()).reshape(-1, 8, 8)


def labels_of(dataset):
    return dataset.target.classes[0][dataset.train.y].tolist()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pictures"


@pytest.fixture
def saved(folder):
    return bars(folder)


def test_a_folder_is_the_array_of_its_pictures(folder, saved):
    dataset = load(folder, test=0)
    assert (pixels_of(dataset.train) == list(saved.values())).all()
    assert labels_of(dataset) == ["flat"] * 20 + ["upright"] * 20
    assert not dataset.warnings
    assert load(folder, size=[4, 6]).schema.image_shape == [4, 6]


def test_clutter_changes_nothing(folder, saved):
    clean = load(folder).fingerprint
    junk = [".DS_Store", "flat/Thumbs.db", "flat/._00.png", "__MACOSX/flat/00.png", "README.md"]
    for name in [*junk, "flat/.ipynb_checkpoints/00.png", "docs/notes.txt", "upright/a.gif"]:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text("junk")
    (folder / "empty").mkdir()
    (folder / "flat/loop").symlink_to(folder)
    (folder / "flat/03.png").rename(folder / "flat/03.PNG")
    (folder / "flat/04.png").rename(folder / "flat/04.JPEG")
    (folder / "flat/19.png").rename(folder / os.fsdecode(b"flat/19 caf\xe9.png"))
    (folder / "upright/more").mkdir()
    (folder / "upright/19.png").rename(folder / "upright/more/19.png")
    shutil.copy(folder / "flat/00.png", folder / "cover.png")
    for path in (folder, folder.parent):
        dataset = load(path)
        assert dataset.fingerprint == clean
        assert ["a.gif" in dataset.warnings[0], "cover.png" in dataset.warnings[1]] == [True] * 2


@pytest.mark.parametrize(
    ("parts", "training", "test"),
    [
        (["train", "test"], [0], 1),
        (["Training", "Validation"], [0], 1),
        (["train", "val", "test"], [0, 1], 2),
        (["data/seg_train/seg_train", "data/seg_test/seg_test"], [0], 1),
    ],
)
def test_a_folders_own_test_pictures_are_the_test_rows(folder, parts, training, test):
    saved = [list(bars(folder / part, 6, seed).values()) for seed, part in enumerate(parts)]
    dataset = load(folder)
    assert (pixels_of(dataset.train) == np.concatenate([saved[i] for i in training])).all()
    assert (pixels_of(dataset.test) == saved[test]).all()
    assert dataset.target.classes[0].tolist() == ["flat", "upright"]


def test_no_copy_of_a_test_picture_trains(folder):
    training, test = bars(folder / "train"), bars(folder / "test", 5, seed=1)
    shutil.copytree(folder / "test/flat", folder / "train/flat/again")
    dataset = load(folder)
    assert (pixels_of(dataset.train) == list(training.values())).all()
    assert (pixels_of(dataset.test) == list(test.values())).all()


def test_test_pictures_without_classes_are_left_out(folder):
    pixels = bars(folder / "train")["flat/00.png"]
    save(folder / "test/1.png", pixels)
    dataset = load(folder)
    assert (len(dataset.train), len(dataset.test)) == (32, 8)
    assert "test/1.png" in dataset.warnings[0]


@pytest.mark.parametrize(
    "names",
    [
        ["bus", "train"],
        ["test", "train"],
        ["NA", "null"],
        ["10 kg", "5 kg"],
        ["01", "02"],
        ["0", "1", "none"],
        ["2024-01-01", "2024-02-01"],
        [2, 10],
    ],
)
def test_any_folder_is_a_class(folder, names):
    bars(folder, 6, names=list(map(str, names)))
    assert load(folder).target.classes[0].tolist() == names


def test_what_is_no_folder_of_classes_is_told_so(folder, saved):
    with pytest.raises(InputError, match="a subfolder for each class"):
        load(folder / "flat")
    with pytest.raises(InputError, match="it is a picture"):
        load(folder / "flat/00.png")
    with pytest.raises(InputError, match="this is for a folder of pictures"):
        load(None, dataset="iris", size=8)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a.csv", lambda saved, _: listed(saved, "pictures/")),
        ("a.csv", lambda saved, _: listed(saved)),
        ("a.csv", lambda saved, folder: listed(saved, f"{folder}/")),
        ("a.csv", lambda saved, _: listed(saved, "./Pictures/").replace("/", "\\")),
        ("a.csv", lambda saved, _: listed(saved, "pictures/", header="")),
        ("a.csv", lambda saved, _: listed(saved, "", "file;by;kind\n", "{path};me;{label}\n")),
        ("lists/a.csv", lambda saved, _: listed(saved, "pictures/")),
    ],
)
def test_a_table_of_paths_reads_as_the_folder_does(folder, saved, name, written):
    (path := folder.parent / name).parent.mkdir(exist_ok=True)
    path.write_text(written(saved, folder))
    dataset = load(path, target=-1, test=0)
    assert (pixels_of(dataset.train) == list(saved.values())).all()
    assert labels_of(dataset) == ["flat"] * 20 + ["upright"] * 20


def test_blanks_and_accents_in_a_path_are_kept(folder, saved):
    name = unicodedata.normalize("NFD", "flat/é  1\u202fPM.png")
    (folder / "flat/00.png").rename(folder / name)
    (path := folder / "a.csv").write_text(listed(saved).replace("flat/00.png", name))
    assert (pixels_of(load(path, target="kind", test=0).train) == list(saved.values())).all()


def test_paths_that_fit_two_folders_are_refused_unless_the_tables_name_tells(folder):
    saved = bars(folder / "train")
    bars(folder / "test", seed=1)
    for name in ("train.csv", "labels.csv"):
        (folder / name).write_text(listed(saved))
    dataset = load(folder / "train.csv", target="kind", test=0)
    assert (pixels_of(dataset.train) == list(saved.values())).all()
    with pytest.raises(InputError, match="could be those in"):
        load(folder / "labels.csv", target="kind")


@pytest.mark.parametrize(
    ("cell", "said"), [("flat/x.png", r"flat/x\.png' does not exist"), ("", "data row 4")]
)
def test_a_row_without_its_picture_is_named(folder, saved, cell, said):
    (path := folder / "a.csv").write_text(listed(saved).replace("flat/03.png", cell))
    with pytest.raises(InputError, match=said):
        load(path, target="kind")


def test_pictures_take_the_place_of_other_features_only_when_asked(folder, saved):
    rows = [f"{name},{i % 7},{name[0]}\n" for i, name in enumerate(saved)]
    (path := folder / "a.csv").write_text("photo,rooms,y\n" + "".join(rows))
    plain = load(path, target="y")
    assert "rooms" in plain.schema.kinds
    assert "name it in `data.images`" in plain.warnings[0]
    assert load(path, target="y", images="photo").images
    assert load(path, target="y", size=8).images
    grouped = DataSpec(path=path, target="y")
    assert load_dataset(grouped, ValidationSpec(group="rooms"), 0).images


def test_a_stored_run_keeps_how_it_read_the_table(folder, saved, monkeypatch):
    (path := folder / "a.csv").write_text(listed(saved))
    as_names = load(path, target="kind", images="none")
    assert not load(path, as_names.resolved, target="kind").images
    first = load(path, target="kind")
    monkeypatch.setattr("hpsearch.data.pictures.stack._MOST_PIXELS_KEPT", 0)
    assert load(path, first.resolved, target="kind").fingerprint == first.fingerprint


def test_the_test_rows_may_be_a_folder_or_a_table(folder, saved, tmp_path):
    later = bars(tmp_path / "later", 3, seed=1, side=16)
    (table := folder / "a.csv").write_text(listed(saved))
    (tmp_path / "later.csv").write_text(listed(later, header="path,class\n"))
    one = load(table, target="kind", test=tmp_path / "later").test
    other = load(folder, test=tmp_path / "later.csv").test
    assert one.y.tolist() == other.y.tolist() == [0, 0, 0, 1, 1, 1]
    assert (pixels_of(one) == pixels_of(other)).all()
