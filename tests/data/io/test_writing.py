import csv
import io
from pathlib import PurePath

import pandas as pd
import pytest

from hpsearch.data.io.writing import csv_text


@pytest.mark.parametrize("dtype", [object, str, "category"])
@pytest.mark.parametrize(
    "text",
    ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "\t=A1", "a\r=A1", "a;=A1", 'a;"=A1', "a,=A1"],
)
def test_no_cell_or_name_starts_a_formula(text, dtype):
    written = csv_text(pd.DataFrame({text: pd.Series([text], dtype=dtype)}))
    assert [len(row) for row in csv.reader(io.StringIO(written))] == [1, 1]
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(written), delimiter=separator):
            assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_numbers_and_plain_text_are_untouched():
    frame = pd.DataFrame({"n": [-1.5, 2e-9], "label": ["-1", 'a-b, "c"']}, index=[7, 7])
    written = pd.read_csv(io.StringIO(csv_text(frame)))
    pd.testing.assert_frame_equal(written, frame.reset_index(drop=True))


@pytest.mark.parametrize("cell", [str, PurePath])
@pytest.mark.parametrize(
    ("raw", "spelt"), [("\x1b", r"\x1b"), ("\x9b", r"\x9b"), ("\b", r"\x08"), ("\u202e", r"\u202e")]
)
def test_control_characters_are_spelt_out(raw, spelt, cell):
    written = csv_text(pd.DataFrame({f"é{raw}": [cell(f"{raw}[2J")]}))
    assert written == f"é{spelt}\n{spelt}[2J\n"
