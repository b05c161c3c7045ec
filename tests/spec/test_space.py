import random
from collections import Counter

import numpy as np
import pytest

from hpsearch.spec.dimensions import Choices, Range, canonical
from hpsearch.spec.space import Space, with_types
from hpsearch.utils.errors import InputError


def random_range(rng):
    kind = rng.choice(["linear", "log", "near-one", "step", "int", "int log"])
    if kind == "near-one":
        return Range(low=rng.uniform(0, 0.8), high=1 - 10 ** -rng.uniform(1, 5), scale=kind)
    if kind.startswith("int"):
        low, scale = rng.randint(1, 50), "log" if kind == "int log" else "linear"
        return Range(low=low, high=low + rng.randint(1, 900), type="int", scale=scale)
    low = 10 ** rng.uniform(-8, 2)
    high = low * 10 ** rng.uniform(0.1, 6)
    if kind == "step":
        return Range(low=low, high=high, step=(high - low) / rng.uniform(1, 20))
    return Range(low=low if kind == "log" else -low, high=high, scale=kind)


@pytest.mark.parametrize("seed", range(10))
def test_values_stay_in_their_range_in_order_and_survive_a_round_trip(seed):
    rng = random.Random(seed)
    for dimension in (random_range(rng) for _ in range(30)):
        values = [dimension.from_unit(unit) for unit in np.linspace(0, 1, 23).tolist()]
        assert values == sorted(values)
        assert all(map(dimension.holds, [*values, *dimension.grid()]))
        assert len(set(dimension.grid())) == len(dimension.grid())
        assert all(isinstance(value, int) == (dimension.type == "int") for value in values)
        again = [dimension.from_unit(dimension.to_unit(value)) for value in values]
        assert again == pytest.approx(values, rel=2e-3)


@pytest.mark.parametrize(
    ("written", "grid"),
    [
        ({"low": 1e-3, "high": 1, "scale": "log", "points": 4}, [0.001, 0.01, 0.1, 1]),
        ({"low": 0.9, "high": 0.999, "scale": "near-one", "points": 3}, [0.9, 0.99, 0.999]),
        ({"low": 0, "high": 0.5, "step": 0.1}, [0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        ({"low": 0, "high": 0.5, "step": 0.2}, [0, 0.2, 0.4]),
        ({"low": 8, "high": 128, "scale": "log", "points": 5, "type": "int"}, [8, 16, 32, 64, 128]),
        ({"low": 1e-4, "high": 1e-2, "scale": "log", "points": 2, "or": 0}, [0, 1e-4, 1e-2]),
    ],
)
def test_grids_are_exact(written, grid):
    assert Range(**written).grid() == grid


def test_each_step_gets_an_equal_share():
    dimension = Range(low=1, high=4, type="int")
    counts = Counter(dimension.from_unit((i + 0.5) / 400) for i in range(400))
    assert counts == {1: 100, 2: 100, 3: 100, 4: 100}


def test_an_inactive_parameter_is_left_out_of_the_grid():
    dimensions = {
        "nesterov": Choices(values=[True, False], when={"momentum": 0.9}),
        "momentum": Choices(values=[0, 0.9], when={"solver": "sgd"}),
        "solver": Choices(values=["sgd", "adam"]),
    }
    assert sorted(map(canonical, Space(dimensions, {}).grid())) == sorted(
        map(
            canonical,
            [
                {"solver": "adam"},
                {"solver": "sgd", "momentum": 0},
                {"solver": "sgd", "momentum": 0.9, "nesterov": True},
                {"solver": "sgd", "momentum": 0.9, "nesterov": False},
            ],
        )
    )


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ({"solvr": "sgd"}, "Did you mean 'solver'"),
        ({"solver": "sdg"}, "never"),
        ({"a": 1}, "circle"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(when, expected):
    with pytest.raises(InputError, match=expected):
        Space({"a": Choices(values=[1], when=when), "solver": Choices(values=["sgd"])}, {})


def test_a_huge_grid_is_refused():
    with pytest.raises(InputError, match="100,000 cells"):
        Space({name: Range(low=0, high=1, points=100) for name in "abcdef"}, {}).grid()


def test_types_come_from_the_parameter_or_else_from_the_bounds():
    ranges = {"a": Range(low=0, high=1), "b": Range(low=8, high=256), "c": Range(low=1, high=9)}
    typed = with_types(ranges, {"c": "float"}.get)
    assert [each.type for each in typed.values()] == ["float", "int", "float"]
