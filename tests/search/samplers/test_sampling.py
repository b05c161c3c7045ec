import random
from itertools import product
from statistics import median

import optuna
import pytest
from numpy.random import RandomState

from hpsearch.search.job import Failure, derive_seed
from hpsearch.search.plan import Ending
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.tpe import MEMORY, TPE
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import SearchError

TWELVE = {"a": ["p", "q", "r"], "b": {"low": 1, "high": 4}}
POINTS = sorted(product("pqr", range(1, 5)))
LINE = {"x": {"low": 0.0, "high": 1.0}}
DIVERGED = Failure("diverged", diverged=True)


def by_b(params):
    return [float(params["b"])]


def test_a_start_between_steps_is_one_trial_more(search):
    space = {"b": {"low": 0.0, "high": 1.0, "step": 0.5}}
    found = search(by_b, space, trials=50, start=[{"b": 0.2}, {"b": 0.5}])
    assert sorted(trial.params["b"] for trial in found.trials) == [0, 0.2, 0.5, 1]
    assert found.planned == 4


def test_a_grid_leaves_out_inactive_parameters(search):
    space = {"solver": ["sgd", "lbfgs"], "m": {"values": [1, 2], "when": {"solver": "sgd"}}}
    found = search(lambda params: [0.0], space, sampler="grid")
    assert sorted(tuple(trial.params.values()) for trial in found.trials) == [
        ("lbfgs",),
        ("sgd", 1),
        ("sgd", 2),
    ]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_tpe_closes_in_on_the_optimum(search, direction, sign):
    def late_distance(sampler):
        def bowl(params):
            return [sign * abs(params["x"] - 0.3)]

        found = search(bowl, LINE, direction=direction, sampler=sampler, trials=50)
        return median(abs(trial.value) for trial in found.trials[25:])

    assert late_distance("tpe") < late_distance("random") / 2


@pytest.mark.slow
@pytest.mark.parametrize(("direction", "trials"), [("minimize", 270), ("maximize", 40)])
def test_tpe_proposes_what_optunas_does(direction, trials):
    unit = Range(low=0, high=1, type="float")
    space = Space({"x": unit, "k": Choices(values=[0, 1, 2]), "y": unit}, {})
    axes = dict.fromkeys("xky", optuna.distributions.FloatDistribution(0, 1))
    axes["k"] = optuna.distributions.CategoricalDistribution([0, 1, 2])
    ours = make_sampler(space, SearchSpec(sampler="tpe"), Objectives.to(direction), 7)
    peer, rng = optuna.create_study(direction=direction), random.Random(0)
    for number in range(trials):
        peer.sampler = optuna.samplers.TPESampler(seed=derive_seed(7, "proposal", number, 0))
        asked = peer.ask(axes)
        peer.tell(asked, state=optuna.trial.TrialState.FAIL)
        params = ours.suggest(number)
        assert params == pytest.approx(asked.params, abs=1e-4)  # We round to a readable number.

        value = round(abs(params["x"] - 0.3) + params["k"] / 5 + rng.random(), 1)  # Many tie.
        state = rng.choices([State.COMPLETE, State.PRUNED, State.FAIL], [1, 12, 2])[0]
        curve = ((rng.randint(1, 3), value),) if state == State.PRUNED else ()
        ours.learn(Trial(number, params, state, None if state == State.FAIL else value, curve))
        told = {"params": params, "distributions": axes, "intermediate_values": dict(curve)}
        if state == State.COMPLETE:
            peer.add_trial(optuna.trial.create_trial(value=value, **told))
        else:  # Optuna ignores a failed trial, but ranks a pruned one with no curve last.
            peer.add_trial(optuna.trial.create_trial(state=optuna.trial.TrialState.PRUNED, **told))


def test_tpe_forgets_old_trials_but_never_the_best():
    def draws(old_and_poor):
        tpe, rng = TPE([None], "minimize"), RandomState(0)
        for x in rng.uniform(0.7, 0.8, 25):
            tpe.learn([x], Trial(0, {}, State.COMPLETE, 0.0))
        for x in [*old_and_poor, *rng.rand(MEMORY)]:
            tpe.learn([x], Trial(0, {}, State.COMPLETE, 1.0))
        return [tpe.draw(rng)[0] for _ in range(20)]

    assert draws([0.75] * 100) == draws([0.1] * 3000)
    assert 0.7 < median(draws([0.1] * 3000)) < 0.8


def test_tpe_is_steered_away_from_divergence(search):
    def late_divergences(sampler):
        # Were divergences ignored, TPE would keep probing what looks like unexplored ground.
        def cliff(params):
            return DIVERGED if params["x"] > 0.3 else [params["x"] * 1000 % 1]

        found = search(cliff, LINE, sampler=sampler, trials=70)
        return sum(trial.diverged for trial in found.trials[20:])

    assert late_divergences("tpe") < late_divergences("random") / 2


def test_all_diverging_gets_advice(search):
    with pytest.raises(SearchError, match=r"all 20 .* diverged\. Lower the range"):
        search(lambda params: DIVERGED, LINE, trials=20)


def test_start_comes_first_and_once(search, database):
    space = TWELVE | {"m": {"low": 0.0, "high": 1.0, "when": {"a": "r"}}}
    start = [{"a": "q", "b": 2}, {"m": 0.25}, {"a": "p", "m": 0.5}]
    search(by_b, space, database=database, start=start, trials=3)
    found = search(by_b, space, database=database, start=[*start, {"a": "r", "m": 1}], trials=4)
    first, second, third, fourth = (trial.params for trial in found.trials)
    assert first == {"a": "q", "b": 2}
    assert (second["a"], second["m"]) == ("r", 0.25)
    assert third["a"] == "p"
    assert fourth["m"] == 1


@pytest.mark.parametrize(("workers", "reproducible"), [(1, False), (1, True), (6, True)])
def test_patience_stops_that_many_trials_after_the_best(search, workers, reproducible):
    options = {"workers": workers, "reproducible": reproducible, "sampler": "random"}
    found = search(lambda params: [params["x"]], LINE, patience=5, trials=200, **options)
    best = min(found.trials, key=lambda trial: trial.value)
    assert len(found.trials) == best.number + 1 + 5
    assert found.ending == Ending.PATIENCE


def test_a_run_of_failures_ends_the_search_and_costs_no_budget(search, database):
    def broken(params):
        return Failure(f"no licence for b={params['b']}")

    with pytest.raises(SearchError, match=r"5 trial.* in a row failed: no licence"):
        search(broken, TWELVE, database=database, sampler="grid", workers=3)
    found = search(by_b, TWELVE, database=database, sampler="grid")
    complete = [trial.params for trial in found.trials if trial.state == "COMPLETE"]
    assert sorted(tuple(params.values()) for params in complete) == POINTS


def test_quick_failures_of_some_settings_do_not_end_a_wide_search(search):
    def some_invalid(params):
        return Failure("invalid") if params["x"] < 0.3 else [params["x"]] * 30

    found = search(some_invalid, LINE, sampler="random", pruner="none", trials=40, workers=32)
    assert len(found.trials) == 40
    assert sum(trial.state == "FAIL" for trial in found.trials) > 5


@pytest.mark.parametrize("name", ["tpe", "auto"])
def test_settings_that_the_time_left_is_too_short_for_are_passed_over(name):
    space = Space(
        {"units": Choices(values=[1, 10]), "x": Range(low=0.0, high=1.0, type="float")}, {}
    )
    search = SearchSpec(sampler=name, start=[{"units": 10, "x": 0.5}, {"units": 1, "x": 0.5}])
    hurried, easy = (make_sampler(space, search, Objectives.to("minimize"), 0) for _ in range(2))
    for number in range(8):
        units = [1, 10][number % 2]
        params = {"units": units, "x": number / 8}
        for sampler in (hurried, easy):
            sampler.learn(Trial(number, params, State.COMPLETE, -units, seconds=units))
    assert easy.suggest(8, seconds=15) == search.start[0]
    assert hurried.suggest(8, seconds=3) == search.start[1]
    assert [hurried.suggest(n, seconds=s)["units"] for n, s in ((9, 3), (10, 0.01))] == [1, 1]
