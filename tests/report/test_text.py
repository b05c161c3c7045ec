import pytest

from hpsearch.report.drawing import BOTTOM, LEFT, RIGHT, TOP, draw
from hpsearch.report.plots import Plot, Series
from hpsearch.report.text import aligned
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
