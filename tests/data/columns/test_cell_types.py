"""Cells that are neither numbers nor text."""

from decimal import Decimal

import numpy as np
import pytest

from hpsearch.data.dataset import load_dataset
from hpsearch.spec.from_python import FromPython
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError


def of_frame(frame, **keys):
    source = StudySource({"data": {"target": "y", **keys}}, from_python=FromPython(frame))
    return load_dataset(source.spec.data, source.spec.validation, 0, from_python=source.from_python)


@pytest.mark.parametrize(
    "make",
    [
        np.ones,
        lambda n: [1.5] * n,
        lambda n: (n, 2),
        lambda n: {"a": n},
        lambda n: {n},
        range,
        lambda n: n * 1j,
        lambda n: b"\xff" * n,
        lambda n: object(),
    ],
)
def test_cells_of_an_unknown_type_are_refused_unless_dropped(make, with_column):
    frame = with_column([make(1), make(2), None])
    with pytest.raises(InputError, match=r"'x' holds values of type.*data\.drop"):
        of_frame(frame)
    with pytest.raises(InputError, match="'x' holds values of type"):
        of_frame(frame, target="x")
    assert list(of_frame(frame, drop="x").schema.kinds) == ["other"]


def test_vectors_in_parquet_are_refused(with_column, load):
    with pytest.raises(InputError, match="type ndarray"):
        load(with_column([np.ones(3), np.zeros(3)]).to_parquet())


def test_tags_read_the_same_in_any_sequence(with_column):
    frames = [
        with_column([make(["a", "b"]), make(["c"]), None]) for make in (list, tuple, np.array)
    ]
    assert len({of_frame(each).fingerprint for each in frames}) == 1


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1j", "2j", "3j"], "categorical"),
        (["1 J", "2 J"], "numeric"),
        ([Decimal(1), 2], "numeric"),
    ],
)
def test_an_imaginary_number_is_no_number(cells, kind, with_column):
    assert of_frame(with_column(cells)).schema.kinds["x"] == kind
