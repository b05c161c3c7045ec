"""Every sampler keeps to the rules, however tight, and all but the grid begin with the guesses."""

import pytest

from hpsearch.search.samplers.base import make_sampler
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.samplers import SAMPLERS
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.trial import State, Trial
from tests.spec.test_rules import space_of

DRAWING = [name for name, entry in SAMPLERS.items() if not entry.walks_grid]


def tried(space, count, earlier=(), **search):
    """Trials that are better the higher their first parameter is."""
    trials, objectives = list(earlier), Objectives.to("maximize")
    sampler = make_sampler(space, SearchSpec(**search), objectives, 0, earlier)
    while len(trials) < count and (params := sampler.suggest(len(trials), trials)):
        trials.append(Trial(len(trials), params, State.COMPLETE, next(iter(params.values()))))
    return trials


def settings(*arguments, **search):
    return [tuple(trial.params.values()) for trial in tried(*arguments, **search)]


def ranges(names, low, high, **more):
    return {name: {"low": low, "high": high, **more} for name in names}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_allowed_setting_is_tried_once_and_a_start_is_completed_within_the_rules(sampler):
    space = space_of(ranges("ab", 1, 60, step=1), "a * b == 36")
    found = settings(space, 99, sampler=sampler, start=[{"b": 9}])
    assert found[0] == (4, 9)
    assert sorted(found) == [(a, 36 // a) for a in range(1, 37) if 36 % a == 0]


@pytest.mark.parametrize("sampler", DRAWING)
def test_an_equality_that_no_draw_would_meet(sampler):
    found = settings(space_of(ranges("ab", 1, 10**9), "a + 7 == b"), 14, sampler=sampler)
    assert len(set(found)) == 14
    assert all(a + 7 == b for a, b in found)


def test_shares_that_add_up_to_one_are_spread_over_all_mixtures():
    found = settings(space_of(ranges("abcd", 0.0, 1.0), "a + b + c + d == 1"), 20, sampler="random")
    assert list(map(sum, found)) == pytest.approx([1] * 20, abs=1e-11)
    # Drawn evenly, a share is below 0.01 in 3% of cases, and over 0.5 in 12%.
    shares = [share for each in found for share in each]
    assert sum(share < 0.01 for share in shares) < 16
    assert 3 < sum(share > 0.5 for share in shares) < 20


def test_parameters_in_order():
    found = settings(space_of(ranges("abcdefgh", 0.0, 1.0), "a<b<c<d<e<f<g<h"), 2, sampler="random")
    assert [list(each) for each in found] == [sorted(set(each)) for each in found]
    assert len(found) == 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_guesses_are_one_trial_after_the_starts_and_are_not_tried_again(sampler):
    written = (
        ranges("x", 0.0, 1.0, guess=0.123) | ranges("n", 1, 99, guess=7) | ranges("y", 0.0, 1.0)
    )
    space, search = space_of(written), {"sampler": sampler, "start": [{"x": 0.5}]}
    resumed = settings(space, 5, tried(space, 3, **search), **search)
    is_guess = [each[:2] == (0.123, 7) for each in resumed]
    assert is_guess == [False, sampler in DRAWING, False, False, False]
