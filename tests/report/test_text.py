import random
import traceback

import pytest

from hpsearch.report.drawing import BOTTOM, LEFT, RIGHT, TOP, draw, shortened
from hpsearch.report.plots import Plot, Series
from hpsearch.report.text import aligned
from hpsearch.search.job import Failure
from hpsearch.spec.dimensions import digits_for, show
from hpsearch.utils.terminal import printable


def test_control_characters_are_spelt_out():
    assert printable("é\x1b]0;x\x07\r\x9b\u202e\n") == "é\\x1b]0;x\\x07\\r\\x9b\\u202e\n"
    assert aligned([["a\nb", "1"], ["c", "2"]]) == ["  a\\nb  1", "  c     2"]


@pytest.mark.parametrize("values", [[1.0], [0, 0], [1e-9, 1, 1e300], [-5, -1e-12], [1, 1 + 1e-15]])
@pytest.mark.parametrize("worse", [-1, 0, 1])
def test_any_scores_are_drawn_inside_the_frame(values, worse):
    drawing = draw(Plot("", "", "", [Series("complete", list(enumerate(values)))], worse=worse))
    places = [each.removesuffix("h0").split() for each in drawing.paths[0][1].split("M")[1:]]
    assert len(places) == len(values)
    assert all(LEFT <= float(x) <= RIGHT and TOP <= float(y) <= BOTTOM for x, y in places)
    assert 1 <= len(drawing.y_ticks) <= 12


def test_close_scores_are_told_apart():
    assert list(map(show, [0.99995, 0.99997, 99.9996, 1.0, 1 - 1e-15, 0.123456, 12345.6])) == [
        *("0.99995", "0.99997", "99.9996", "1", "1", "0.1235", "12,346")
    ]
    rng = random.Random(0)
    for _ in range(200):
        base, gap = 10 ** rng.uniform(-9, 8), 10 ** rng.uniform(-8, 0)
        scores = [base, base * (1 + gap), base * (1 + 2 * gap)]
        assert len({show(each, digits_for(scores)) for each in scores}) == 3
    assert digits_for([0.1, 0.1 + 1e-16, 0.2, None, "a"]) == 4


def test_a_told_traceback_is_headed_by_its_cause():
    try:
        try:
            raise KeyError("first")
        except KeyError as error:
            raise ValueError("no such layer\nTry another.") from error
    except ValueError:
        text = traceback.format_exc()
    assert Failure.told(text, "").reason == f"ValueError: no such layer\n{text.strip()}"
    assert Failure.told(" one\n two\n", "").reason == "one\n two"
    assert Failure.told(" ", "no cause").reason == "no cause"


def test_long_names_keep_the_part_that_tells_them_apart():
    for form in (
        "{}_and_then_a_long_end",
        "a_long_start_then_{}",
        "a_long_start_{}_and_a_long_end",
    ):
        short = shortened([form.format(each) for each in ("min", "max", "mean")], 9)
        assert len(set(short)) == 3 and max(map(len, short)) <= 9
    assert shortened(["short", "a_name_that_is_long"], 9) == ["short", "a_na…long"]
