"""Tables whose columns are parted by blanks."""

import numpy as np
import pytest

from hpsearch.cli.starter import starter_text


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "gaps",
    [
        ["  ", " "],
        ["\t", "\t\t"],
        [" \t", "\t "],
        ["\t", "   "],
        ["\xa0\xa0"],
        ["\u3000", " \u2003"],
    ],
)
@pytest.mark.parametrize("is_random", [True, False])
def test_any_blanks_part_an_aligned_table(gaps, is_random, header, load):
    rng = np.random.default_rng(0)
    rows = [["a", "b", "y"]] * header + [[i % 7 + 0.5, i % 5, "pq"[i % 2]] for i in range(30)]
    lines = []
    for a, b, y in rows:
        first, second = rng.choice(gaps, 2) if is_random else (gaps[0], gaps[-1])
        lines.append(f"{a}{first}{b}{second}{y}{' ' * rng.integers(2)}\n")
    assert load("".join(lines), -1).train.X.to_numpy().tolist() == [
        row[:2] for row in rows[header:]
    ]


def test_an_aligned_table_may_have_spaces_in_cells_and_decimal_commas(load):
    lines = [f"{['new york', 'oslo'][i % 2]:12}{i % 7},5   {'pqq'[i % 3]}\n" for i in range(30)]
    X = load("".join(["city        size  y\n", *lines])).train.X
    assert X[:2].to_numpy().tolist() == [["new york", 0.5], ["oslo", 1.5]]


def test_gaps_between_tabs_stay_gaps(load):
    lines = [
        f"{i % 7}\t{['', 'a b'][i % 2]}\t{['c', ''][i % 2]}\t{'pqq'[i % 3]}\n" for i in range(30)
    ]
    table = load("".join(["n\tfirst name\tc\ty\n", *lines]), kinds={"first name": "categorical"})
    assert table.train.X["first name"].isna().tolist()[:2] == [True, False]


def test_init_shows_what_a_run_would(save, load):
    rows = [f"{i},{i % 7},{'ab'[i % 2]}" for i in range(90)]
    content = "\n".join([*rows[:23], "id,x,y", *rows[23:40], ",,", *rows[40:]])
    said = " ".join(starter_text(save(content), ["y"], []).replace("#", "").split())
    warnings = load(content).warnings
    assert "Skipped 23 row(s) above the header, and 23 of them look like data" in warnings[0]
    assert all(each in said for each in [*warnings, "Skipped 1 empty row(s)."])
