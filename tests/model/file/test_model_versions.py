"""A model that does not load says whether other versions of the libraries wrote it."""

import io
import json
import zipfile

import numpy as np
import pytest
import sklearn

from hpsearch import load_model
from hpsearch.model.file.model_file import model_bytes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
OLD = {"scikit-learn": "0.24.2"}
# What another release of a library does to a file.
CHANGES = {
    "a module moved": (b'"sklearn.ensemble._gb"', b'"sklearn.ensemble._gone"'),
    "a class renamed": (b'"GradientBoostingClassifier"', b'"Boosting"'),
    "a state changed": (b'"node_count"', b'"count"'),
    "a loader added": (b'"__loader__": "NdArrayNode"', b'"__loader__": "NewNode"'),
}


@pytest.fixture(scope="module")
def model(repository):
    return load_model(repository / "tests/formats/1-estimator/run")


@pytest.fixture(scope="module")
def members(model):
    return members_of(model)


def members_of(model):
    with zipfile.ZipFile(io.BytesIO(model_bytes(model)[0])) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def written(folder, members, header, *changes):
    schema = members["schema.json"]
    for old, new in changes:
        assert old in schema
        schema = schema.replace(old, new)
    edited = members | {"schema.json": schema, "hpsearch.json": json.dumps(header)}
    with zipfile.ZipFile(path := folder / "model.skops", "w") as archive:
        for name, content in edited.items():
            archive.writestr(name, content)
    return path


def test_the_versions_of_the_libraries_in_a_model_are_recorded(model, members, monkeypatch):
    versions = json.loads(members["hpsearch.json"])["versions"]
    assert (versions["scikit-learn"], versions["numpy"]) == (sklearn.__version__, np.__version__)
    assert "lightgbm" not in versions
    lightgbm = pytest.importorskip("lightgbm")
    monkeypatch.setattr(model, "estimator", lightgbm.LGBMClassifier())
    versions = json.loads(members_of(model)["hpsearch.json"])["versions"]
    assert versions["lightgbm"] == lightgbm.__version__


@pytest.mark.parametrize("change", CHANGES)
def test_a_failure_names_both_versions(tmp_path, members, change):
    path = written(tmp_path, members, {"format": 2, "versions": OLD}, CHANGES[change])
    with pytest.raises(ValueError, match=r"pip install scikit-learn==0\.24\.2`") as raised:
        load_model(path, trusted=["sklearn.ensemble._gone.GradientBoostingClassifier"])
    assert f"0.24.2 (here {sklearn.__version__})" in str(raised.value)
    assert "damaged" not in str(raised.value)


def test_format_1_is_explained_by_what_skops_noted(tmp_path, members):
    older = f'\\"{sklearn.__version__}\\"'.encode(), b'\\"0.24.2\\"'
    path = written(tmp_path, members, {"format": 1}, older, CHANGES["a state changed"])
    with pytest.raises(ValueError, match=r"written with scikit-learn 0\.24\.2"):
        load_model(path)


def test_other_versions_alone_are_no_error(tmp_path, members, model):
    path = written(tmp_path, members, {"format": 2, "versions": OLD})
    assert load_model(path).classes_.tolist() == model.classes_.tolist()


@pytest.mark.parametrize("versions", [{"numpy": np.__version__}, {"numpy": "1; echo"}, ["numpy"]])
def test_without_another_version_to_blame_the_file_is_damaged(tmp_path, members, versions):
    header = {"format": 2, "versions": versions}
    with pytest.raises(ValueError, match="is damaged"):
        load_model(written(tmp_path, members, header, CHANGES["a state changed"]))


def test_a_broken_archive_is_damaged_whoever_wrote_it(tmp_path, members):
    path = written(tmp_path, members, {"format": 2, "versions": OLD})
    path.write_bytes(path.read_bytes().replace(b"NUMPY", b"NUMPZ"))
    with pytest.raises(ValueError, match="is damaged"):
        load_model(path)
