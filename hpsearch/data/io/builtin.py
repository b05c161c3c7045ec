"""The data sets that a study can name: scikit-learn's, MNIST and Fashion-MNIST."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.reading import DAMAGE, read_idx, table_from_arrays
from hpsearch.data.io.table import RawTable
from hpsearch.utils.errors import InputError

IDX_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class Download:
    """Where a data set's `IDX_FILES` are published, and their MD5 sums in that order."""

    url: str
    md5: tuple[str, ...]


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def load_builtin(name: str) -> RawTable:
    """A data set by its name in the study file."""
    table = _load_idx(name) if name in DOWNLOADS else _load_bundled(name)
    table.default_task = "regression" if name == "diabetes" else "classification"
    return table


def _load_bundled(name: str) -> RawTable:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    if name == "digits":
        return table_from_arrays(bunch.images, bunch.target)
    columns = dict(zip(map(str, bunch.feature_names), map(Cells.of, bunch.data.T), strict=True))
    return RawTable(columns | {"target": Cells.of(bunch.target)}, default_target=["target"])


def _load_idx(name: str) -> RawTable:
    import pooch

    folder = Path(os.environ.get("HPSEARCH_DATA") or pooch.os_cache("hpsearch")).expanduser() / name
    source = DOWNLOADS[name]
    arrays = []
    for file, md5 in zip(IDX_FILES, source.md5, strict=True):
        path = folder / file
        if not path.exists() and path.with_suffix("").is_file():
            path = path.with_suffix("")  # Some browsers unpack what they download.
        if not path.exists():
            _download(source.url + file, md5, path)
        try:
            arrays.append(read_idx(path))
        except (InputError, OSError, *DAMAGE) as error:
            message = f"{path} is damaged ({error}). Delete it, and it is downloaded again."
            raise InputError(message, "data.dataset") from None
    images, labels, test_images, test_labels = arrays
    table = table_from_arrays(
        np.concatenate([images, test_images]), np.concatenate([labels, test_labels])
    )
    table.standard_test_rows = len(test_labels)
    return table


def _download(url: str, md5: str, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, known_hash=f"md5:{md5}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
        raise InputError(
            f"could not download {url} ({reason}). Put the data set's four files in "
            f"{path.parent}, or set HPSEARCH_DATA to the folder that holds {path.parent.name}/.",
            key="data.dataset",
        ) from None
