"""Uploaded files and their names."""

import hashlib
import unicodedata

import numpy as np
import pytest

from hpsearch.service.uploads import content_of, file_name
from tests.fixtures.service import TOKEN

KEY = {"Authorization": f"Bearer {TOKEN}"}


def upload(home, name, content=b"x,y\n1,2\n"):
    sent = home.browser.post("/api/v1/files", params={"name": name}, content=content, headers=KEY)
    return sent.json()["id"]


def test_equal_files_keep_their_own_names_and_share_the_disk(home):
    names = ["layoffs (secret).csv", "売上データ.csv", "داده‌ها.csv"]
    ids = [upload(home, name) for name in names]
    paths = list(map(home.service.uploads.path, ids))
    assert [path.name for path in paths] == names
    assert len({path.stat().st_ino for path in paths}) == 1
    assert upload(home, names[1]) == ids[1]
    # An earlier release named a file by its whole hash.
    assert set(map(content_of, ids)) == {content_of(hashlib.sha256(b"x,y\n1,2\n").hexdigest())}
    assert content_of(upload(home, names[1], b"x,y\n1,3\n")) != content_of(ids[1])


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("C:\\Users\\ann\\sales.csv", "sales.csv"),
        ("../..", "data"),
        (unicodedata.normalize("NFD", "données.csv"), "données.csv"),
        ("a\0b\n\u202e.csv", "a_b__.csv"),
    ],
)
def test_a_name_loses_only_what_is_no_part_of_it(given, kept):
    assert file_name(given) == kept


def test_any_name_fits_the_disk_and_keeps_its_ending(tmp_path):
    rng = np.random.default_rng(0)
    for most in (0x80, 0x3000, 0x20000) * 30:
        name = file_name("".join(map(chr, rng.integers(most, size=rng.integers(300)))) + "a.csv.gz")
        (tmp_path / name).touch()
        assert name.endswith("a.csv.gz") and (tmp_path / name).parent == tmp_path
