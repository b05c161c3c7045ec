"""What a rule means, what is refused, and that the solver misses nothing."""

import math
import random
from itertools import product

import pytest

from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space, with_types
from hpsearch.utils.errors import InputError

STUDY = {"external": True, "metric": "loss", "direction": "minimize"}
NUMBERS = {"a": {"low": -4, "high": 6}, "b": {"low": 0, "high": 5, "or": 9}, "c": [8, 0.5, -1, 3]}
SOLVERS = {
    "solver": ["sgd", "adam"],
    "lr": {"low": 0.0, "high": 1.0},
    "momentum": {"low": 0.0, "high": 1.0, "when": {"solver": "sgd"}},
}


def space_of(written, *require, **fixed):
    spec = StudySource(STUDY | {"space": written, "require": list(require)}).spec
    return Space(with_types(spec.space, lambda name: None), fixed, require=spec.require)


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "2", "3", "(-1)"])
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    forms = [f"({left} {sign} {right})" for sign in ("+", "-", "*", "//", "%")]
    forms += [f"min({left}, {right})", f"abs({left})", f"({left} ** 2)", f"({left} / 4)"]
    return rng.choice([*forms, f"({left} if a > b else {right})", f"floor({left})"])


def rule(rng, depth):
    if depth == 0:
        sign = rng.choice(["==", "<", "<=", "!=", ">", "< a <=", ">="])
        return f"{expression(rng, 2)} {sign} {expression(rng, 1)}"
    left, right = rule(rng, depth - 1), rule(rng, 0)
    return rng.choice([f"({left}) and {right}", f"({left}) or {right}", f"not ({left})", right])


@pytest.mark.parametrize("seed", range(40))
def test_a_rule_means_what_python_does_and_the_solver_finds_each_setting_that_meets_it(seed):
    text = rule(random.Random(seed), seed % 3)
    code = compile(text, "rule", "eval")

    def by_python(params):
        try:
            return eval(code, {"floor": math.floor}, params)
        except ZeroDivisionError:
            return False

    values = product(range(-4, 7), [*range(6), 9], NUMBERS["c"])
    every = [dict(zip("abc", each, strict=True)) for each in values]
    expected = list(filter(by_python, every))
    if not expected:
        with pytest.raises(InputError, match="no setting in the space meets"):
            space_of(NUMBERS, text)
        return
    space = space_of(NUMBERS, text)
    assert list(filter(space.allows, every)) == expected
    for found in (space.grid(), space.cells(lambda name: space.dimensions[name].grid(), seed)):
        assert sorted(map(space.key, found)) == sorted(map(space.key, expected))


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("net.depth * batch-size <= 8", [(1, 4), (1, 8), (2, 4)]),
        ("batch-size-net.depth == 2", [(2, 4)]),
        ("batch-size × net.depth ≥ limit", [(2, 8)]),
        ("lambda * batch-size + 0.2 == 0.6 and net.depth == len(layers)", [(2, 4)]),
        ("sum(layers) // batch-size == layers[-1] - net.depth", [(2, 8)]),
        ("batch-size == optimizer.every and optimizer['name'] in ('sgd', 'x')", [(1, 4), (2, 4)]),
        (
            "log2(batch-size) % net.depth == 0 and max == null and max(1, 2) > net.depth",
            [(1, 4), (1, 8)],
        ),
        ("batch-size / (net.depth - 1) > 4", [(2, 8)]),
    ],
)
def test_names_of_any_spelling_fixed_settings_and_rounding_errors(text, allowed):
    fixed = {"lambda": 0.1, "limit": 16, "layers": (42, 8), "max": None}
    fixed["optimizer"] = {"name": "sgd", "every": 4}
    space = space_of({"net.depth": [1, 2], "batch-size": [4, 8]}, text, **fixed)
    assert sorted(tuple(each.values()) for each in space.grid()) == allowed


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [
        ("lr + momentum < 0.1", True),
        ("not momentum > 0.5", True),
        ("lr < 0.1 or momentum < 0.1", True),
        ("momentum < 0.1 and lr < 0.1", False),
        ("lr + (momentum if solver == 'sgd' else 0) < 0.1", False),
    ],
)
def test_a_comparison_with_an_inactive_parameter_does_not_apply(text, is_allowed):
    assert space_of(SOLVERS, text).allows({"solver": "adam", "lr": 0.5}) == is_allowed


def test_a_rule_that_only_an_inactive_parameter_meets_rules_out_its_condition():
    space = space_of(SOLVERS, "momentum > 2")
    assert {each["solver"] for each in space.grid()} == {"adam"}
    assert space.can_have({"lr": 0.5}) and not space.can_have({"momentum": 0.5})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getpid() > 0", "no function '__import__'"),
        ("lr.__class__ == 1", "cannot be worked out"),
        ("[lr for lr in [1]] == [1]", "no parameter 'for'"),
        ("(lr := 1) > 0", "cannot be read"),
        ("solver * 999999999 == 'x'", "cannot be worked out for solver = sgd"),
        ("9 ** 9 ** 9 ** 9 > lr", "no setting in the space meets"),
        ("1 << 99999 > lr", "cannot be read"),
        ("-" * 900 + "lr < 1", "nested 100 levels"),
        ("(" * 400 + "lr" + ")" * 400, "cannot be read"),
        ("lr < 1" + " " * 1000, "1,000 characters"),
        ("sum(long) > lr", "2,000 terms"),
        ("lr = 0.5", "Write == for equality"),
        ("lr ^ 2 < 1", r"Write \*\* for a power"),
        ("lr > 0 && lr < 1", "Write `and`"),
        ("", "cannot be read"),
        ("lr * 2", "neither true nor false"),
        ("momentun < 1", "Did you mean 'momentum'"),
        ("solver == adam", "put it in quotes"),
        ("solver != 'adma'", "Did you mean 'adam'"),
        ("abs(lr, 2) > 0", "takes one value"),
        ("lr > 1", "no setting in the space meets `lr > 1`"),
        ("1 > 2", "no setting in the space meets `1 > 2`"),
    ],
    ids=lambda each: each[:30],
)
def test_a_faulty_rule_is_refused_by_its_place(text, message):
    with pytest.raises(InputError, match=message) as refusal:
        space_of(SOLVERS, "lr >= 0", text, long=list(range(5000)))
    assert refusal.value.key == "require.1"


def test_rules_that_contradict_each_other_are_refused():
    with pytest.raises(InputError, match="no setting in the space meets all the rules at once"):
        space_of(NUMBERS, "a > b", "a + b < 1")


def test_a_value_that_is_no_number_must_be_tested_for():
    depths = {"depth": {"low": 1, "high": 4, "or": None}}
    with pytest.raises(InputError, match="cannot be worked out for depth = null"):
        space_of(depths, "depth > 3")
    assert space_of(depths, "depth == null or depth > 3").grid() == [{"depth": 4}, {"depth": None}]


def test_a_grid_needs_a_cell_that_meets_the_rules_and_is_limited_by_those_alone():
    with pytest.raises(InputError, match="no cell of the grid"):
        space_of(SOLVERS, "0.1 < lr < 0.2").grid()
    wide = {name: {"low": 0, "high": 999, "step": 1} for name in "ab"}
    assert len(space_of(wide, "a + b == 99").grid()) == 100


def test_mending_moves_a_setting_a_little():
    space = space_of({name: {"low": 0.0, "high": 1.0} for name in "abc"}, "a + b == 1")
    for seed in range(10):
        mended = space.mended({"a": 0.3, "b": 0.72, "c": 0.123}, seed)
        assert mended["a"] + mended["b"] == pytest.approx(1, abs=1e-11)
        assert (mended["a"], mended["c"]) == (pytest.approx(0.3, abs=0.021), 0.123)


@pytest.mark.parametrize(
    ("written", "require", "guesses"),
    [
        ({"a": {"low": 0, "high": 96, "step": 32, "guess": 70}, "b": [1, 2]}, [], {"a": 64}),
        (SOLVERS | {"lr": {"low": 0.0, "high": 1.0, "guess": 1}}, [], {"lr": 1.0}),
        (
            SOLVERS
            | {"momentum": SOLVERS["momentum"] | {"guess": 0.9}}
            | {"beta": {"low": 0.0, "high": 1.0, "guess": 0.5, "when": {"solver": "adam"}}},
            [],
            {"solver": "sgd", "momentum": 0.9},
        ),
        ({"w": {"low": 1, "high": 999, "guess": 97}, "h": [8]}, ["w % h == 0"], {"w": 96}),
    ],
)
def test_the_guesses_are_values_that_one_trial_can_have(written, require, guesses):
    assert repr(space_of(written, *require).guesses()) == repr(guesses)


@pytest.mark.parametrize("guess", [0, 2, "much", True])
def test_a_guess_is_a_number_in_the_range(guess):
    with pytest.raises(InputError, match=r"space\.x\.guess: must"):
        space_of({"x": {"low": 0.1, "high": 1, "or": 0, "guess": guess}})
