import math
from dataclasses import replace
from statistics import median

import numpy as np
import pytest
from numpy.random import RandomState
from pydantic import TypeAdapter
from scipy import integrate, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from hpsearch.search.samplers import auto
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.cube import UnitCube
from hpsearch.search.samplers.gp.acquisition import log_expected_improvement
from hpsearch.search.samplers.gp.features import Features
from hpsearch.search.samplers.gp.process import Kernel, Posterior, Warp
from hpsearch.search.samplers.gp.sampler import GP
from hpsearch.search.samplers.gp.surrogate import BEST_KEPT, LATEST_KEPT, Surrogate
from hpsearch.search.samplers.tpe import TPE
from hpsearch.spec.dimensions import Dimension
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space, with_types
from hpsearch.spec.trial import RECORDED, State, Trial

UNIT = {"low": 0.0, "high": 1.0}
PLANE = {"x": UNIT, "y": UNIT}
MIXED = {
    "rate": {"low": 1e-4, "high": 1.0, "scale": "log", "or": 0},
    "depth": {"low": 1, "high": 5},
    "size": [64, 16, 32],
    "solver": ["sgd", "adam", "lbfgs"],
    "nesterov": {"values": [True, False], "when": {"solver": "sgd"}},
    "momentum": UNIT | {"when": {"nesterov": True}},
}
LOWER = Objectives(["value"], ["minimize"], wants_estimates=True)


def space_of(dimensions, require=None):
    typed = TypeAdapter(dict[str, Dimension]).validate_python(dimensions)
    return Space(with_types(typed, lambda name: None), {}, require=require)


def features_of(dimensions):
    space = space_of(dimensions)
    return Features(space, UnitCube(space, 0))


def outcome(number, params, result):
    if result is None:
        return Trial(number, params, State.FAIL)
    value, recorded = result if isinstance(result, tuple) else (result, {})
    return Trial(number, params, State.COMPLETE, value, details={RECORDED: recorded})


def searched(function, space, trials, seed=0, objectives=LOWER, earlier=(), **search):
    space = space if isinstance(space, Space) else space_of(space)
    done = list(earlier)
    sampler = make_sampler(space, SearchSpec(**{"sampler": "gp"} | search), objectives, seed, done)
    for number in range(len(done), trials):
        params = sampler.suggest(number, done)
        done.append(outcome(number, params, function(**params)))
    return done


def least(trials, objectives=LOWER):
    return objectives.ranked(trials)[0].value


def bowl(x, y):
    return (x - 0.8) ** 2 + (y - 0.3) ** 2


def test_the_posterior_is_scikit_learns():
    rng, lengths = RandomState(0), np.array([0.3, 0.9])
    rows, new, values = rng.rand(20, 2), rng.rand(9, 2), rng.randn(20)
    kernel = Kernel(features_of(PLANE), lengths, joint=2.0, additive=0.0, noise=0.1, offset=None)
    same = 2.0 * kernels.Matern(lengths, nu=2.5) + 1.0
    peer = GaussianProcessRegressor(same, alpha=0.1, optimizer=None)
    expected = peer.fit(rows, stats.zscore(values)).predict(new, return_std=True)
    np.testing.assert_allclose(Posterior(kernel, rows, values, rows[:0])(new), expected, atol=1e-5)


def test_a_running_trial_shrinks_the_variance_and_leaves_the_mean():
    rng, features = RandomState(1), features_of(PLANE)
    rows, running, values = rng.rand(8, 2) - 0.5, rng.rand(2, 2) - 0.5, rng.randn(8)
    kernel = Kernel(features, np.array([0.3, 0.3]), 1.0, 0.1, 1e-6, 1.0)
    before, after = (Posterior(kernel, rows, values, each)(running) for each in (rows[:0], running))
    np.testing.assert_allclose(after[0], before[0], atol=1e-6)
    assert (after[1] < before[1] / 20).all()


@pytest.mark.parametrize("warps", [True, False])
def test_the_likelihoods_gradient_is_its_slope(warps):
    rng, features = RandomState(2), features_of(MIXED)
    rows, values = features(features.at_random(rng, 25)), rng.lognormal(size=25)
    given = rows, features.polynomials(rows), Warp(values, None).gaps(values)

    def surprise(logs):
        *lengths, joint, additive, noise, offset = np.exp(logs)
        kernel = Kernel(
            features, np.array(lengths), joint, additive, noise, offset if warps else None
        )
        return kernel.surprise(*given)

    logs = rng.randn(len(features.sizes) + 4) / 2
    slopes = optimize.approx_fprime(logs, lambda each: surprise(each)[0], 1e-6)
    np.testing.assert_allclose(surprise(logs)[1], slopes, atol=1e-3)


def test_the_fit_finds_the_noise_and_the_idle_parameter():
    rng, features = RandomState(3), features_of(PLANE)
    rows = rng.rand(120, 2) - 0.5
    values = np.sin(8 * rows[:, 0]) + 0.2 * rng.randn(120)
    kernel = Kernel.fit(features, rows, values, warps=False)
    assert math.sqrt(kernel.noise) * values.std() == pytest.approx(0.2, rel=0.2)
    assert kernel.lengths[1] > 5 * kernel.lengths[0]


@pytest.mark.parametrize("z", [3, 0, -2, -30])
def test_expected_improvement_is_its_integral(z):
    area, _ = integrate.quad(lambda t: t * math.exp(z * t - t * t / 2), 0, 20)
    expected = math.log(2 * area) + stats.norm.logpdf(z)
    assert log_expected_improvement(1 - 2 * z, 2, 1) == pytest.approx(expected)


def test_points_have_one_row_exactly_if_they_make_one_trial():
    cube = UnitCube(space := space_of(MIXED), 0)
    points = (features := Features(space, cube)).at_random(RandomState(4), 600)
    settings = [space.key(space.settle(cube.values(each))) for each in points.tolist()]
    rows = [(row + 0.0).round(3).tobytes() for row in features(points)]
    discrete = [pair for pair in zip(settings, rows, strict=True) if "." not in pair[0]]
    assert len(discrete) > 150
    assert len(set(discrete)) == len(dict(discrete)) == len({row for _, row in discrete})


def test_a_list_of_numbers_is_ordered():
    rows = features_of({"size": [64, 16, 32]})(np.array([[0], [1], [2]]))
    assert rows[:, 0].argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize(("direction", "scale"), [("minimize", 1e-9), ("maximize", -1e12)])
def test_it_closes_in_on_the_optimum_at_any_scale(direction, scale):
    objectives = Objectives.to(direction)
    found = searched(lambda **p: scale * (1 + bowl(**p)), PLANE, 20, objectives=objectives)
    assert least(found, objectives) / scale < 1.001


@pytest.mark.parametrize("function", [lambda x, y: 1.0, lambda x, y: 1e300 if x < 0.5 else y])
def test_level_and_huge_scores_give_new_settings(function):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert len({tuple(each.params.values()) for each in searched(function, PLANE, 14)}) == 14


def test_a_resumed_search_goes_on_as_an_unbroken_one():
    unbroken = searched(bowl, PLANE, 20)
    assert searched(bowl, PLANE, 20, earlier=unbroken[:15]) == unbroken


def test_it_keeps_out_of_a_region_that_fails():
    found = searched(lambda x, y: None if x < 0.7 else bowl(x, y), PLANE, 30)
    assert sum(each.state == State.FAIL for each in found[10:]) < 14 / 2  # Random draws: 14.
    assert least(found) < 1e-3


def test_it_finds_an_optimum_on_a_constraint():
    objectives = Objectives(["loss"], ["minimize"], {"cost": {"max": 0.5}})
    found = searched(lambda x, y: (bowl(x, y), {"cost": x}), PLANE, 25, objectives=objectives)
    assert least(found, objectives) == pytest.approx(0.3**2, abs=0.005)


def test_it_finds_an_optimum_on_a_rule():
    found = searched(bowl, space_of(PLANE, ["x + y <= 0.7"]), 20)
    assert least(found) == pytest.approx(0.08, abs=0.005)


def test_it_spreads_along_the_front_of_two_metrics():
    objectives = Objectives(["a", "b"], ["minimize", "maximize"])

    def both(x, y):
        return x + (y - 0.7) ** 2, {"b": math.sqrt(x) - (y - 0.7) ** 2}

    front = objectives.front(searched(both, PLANE, 30, objectives=objectives))
    places = sorted(each.params["x"] for each in front if abs(each.params["y"] - 0.7) < 0.1)
    assert max(np.diff([0, *places, 1])) < 0.25


def test_it_gets_out_of_a_categorys_trap():
    def trap(kind, x, y):
        if kind == "narrow":
            return math.tanh(6 * ((x - 0.15) ** 2 + (y - 0.85) ** 2))
        return 0.2 + 0.1 * bowl(x, y) + 0.05 * (kind == "poor")

    space = PLANE | {"kind": ["wide", "poor", "narrow"]}
    assert all(least(searched(trap, space, 80, seed)) < 0.01 for seed in range(2))


@pytest.mark.parametrize("seed", range(3))
def test_it_does_not_stall_at_an_end_beside_the_optimum(seed):
    assert least(searched(lambda x: abs(x - 0.03), {"x": UNIT}, 25, seed)) < 0.005


def test_it_tries_the_edges_while_every_trial_fails():
    found = searched(lambda x, y: None if x < 0.86 else y, PLANE, 10)
    assert any(each.state == State.COMPLETE for each in found)


def test_workers_are_sent_to_different_places():
    done = searched(bowl, PLANE, 6)

    def spread(sampler, tells):
        source, running = make_sampler(space_of(PLANE), SearchSpec(sampler=sampler), LOWER, 0), []
        for number in range(6, 12):
            params = source.suggest(number, done, running if tells else ())
            running.append(Trial(number, params, State.RUNNING))
        return np.std([list(each.params.values()) for each in running], axis=0).sum()

    assert spread("gp", tells=True) > 3 * spread("gp", tells=False)


def test_tpe_keeps_away_from_running_trials():
    model, rng = TPE([None], "minimize"), RandomState(0)
    for number, x in enumerate(rng.rand(40)):
        model.learn([x], outcome(number, {}, abs(x - 0.5)))

    def distance(running):
        return median(abs(model.draw(RandomState(i), running)[0] - 0.5) for i in range(20))

    assert distance([[0.5]] * 8) > 1.5 * distance([])


def test_a_guess_helps_and_the_evidence_overrules_a_wrong_one():
    def regret(x, y, trials, seed):
        space = {"x": UNIT | {"guess": x}, "y": UNIT | {"guess": y}}
        return [each.value for each in searched(bowl, space, trials, seed)]

    plain = [each.value for each in searched(bowl, PLANE, 8)]
    assert np.mean(regret(0.75, 0.35, 8, 0)[1:]) < 0.6 * np.mean(plain[1:])
    assert min(regret(0.05, 0.95, 25, 0)) < 2e-3


def test_a_pruned_trial_stands_at_what_it_would_have_reached():
    surrogate = Surrogate(features := features_of({"x": UNIT}), LOWER)
    whole = Trial(0, {}, State.COMPLETE, 1.0, curve=((1, 5.0), (2, 3.0), (3, 1.0)))
    pruned = Trial(1, {}, State.PRUNED, 3.5, curve=((1, 6.0), (2, 3.5)))
    for x, trial in enumerate([whole, pruned, replace(whole, value=1.0), outcome(3, {}, None)]):
        surrogate.learn([x / 4], trial)
    beliefs = surrogate.beliefs(features(np.empty((0, 1))))
    assert beliefs.losses.tolist() == [1.0, 1.5, 1.0, 1.5]
    assert beliefs.can_win.tolist() == [True, False, True, False]


def test_a_long_search_keeps_the_best_and_the_latest_trials():
    surrogate = Surrogate(features := features_of({"x": UNIT}), LOWER)
    for number in range(1500):
        surrogate.learn([number / 1500], outcome(number, {}, float(number)))
    kept = surrogate.beliefs(features(np.empty((0, 1)))).losses
    assert kept.tolist() == [*range(BEST_KEPT), *range(1500 - LATEST_KEPT, 1500)]


@pytest.mark.parametrize(
    ("search", "seconds", "finished", "expected"),
    [
        ({"trials": 200}, 0.0, 199, GP),
        ({"trials": 5000}, 0.0, auto.FEW_OF_MANY - 1, GP),
        ({"trials": 5000}, 0.0, auto.FEW_OF_MANY, TPE),
        ({"timeout": 60}, 0.1, 100, TPE),
        ({"trials": 5000}, 60.0, 300, GP),
        ({"trials": 5000, "reproducible": True}, 0.0, 199, GP),
        ({"trials": 5000, "reproducible": True}, 60.0, 200, TPE),
    ],
)
def test_auto_turns_to_tpe_for_many_cheap_trials(monkeypatch, search, seconds, finished, expected):
    for x, kind in enumerate((GP, TPE)):
        monkeypatch.setattr(kind, "draw", lambda self, rng, running, x=x: [x])
    done = [Trial(n, {"x": 0.5}, State.COMPLETE, 1.0, seconds=seconds) for n in range(finished)]
    sampler = make_sampler(space_of({"x": UNIT}), SearchSpec(**search), LOWER, 0)
    assert sampler.suggest(finished, done) == {"x": (GP, TPE).index(expected)}
