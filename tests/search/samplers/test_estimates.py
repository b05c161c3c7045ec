import math

import numpy as np
import pytest
from numpy.random import RandomState

from hpsearch import run_study
from hpsearch.search.samplers.gp.estimates import estimate
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial
from tests.search.samplers.test_gp import LOWER, PLANE, bowl, outcome, searched, space_of


def noisy_bowl(seed, sign=1):
    rng = RandomState(seed)
    return lambda x, y: sign * (bowl(x, y) + 0.05 * rng.randn())


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_under_noise_the_estimate_is_nearer_the_truth_than_the_luckiest_score(direction, sign):
    objectives, errors = Objectives(["value"], [direction], wants_estimates=True), []
    for seed in range(3):
        trials = searched(noisy_bowl(seed, sign), PLANE, 35, seed, objectives)
        found, luckiest = (
            estimate(space_of(PLANE), objectives, trials),
            objectives.ranked(trials)[0],
        )
        (value, low, high), true = found.score, sign * bowl(**found.winner.params)
        errors.append((value - true, luckiest.value - sign * bowl(**luckiest.params)))
        assert low < value < high < low + 0.15
    own, lucky = np.abs(errors).mean(axis=0)
    assert own < lucky / 2


@pytest.mark.parametrize("count", [60, 1500])
def test_a_lucky_trial_far_from_the_optimum_does_not_win(count):
    rng, noisy = RandomState(0), noisy_bowl(1)
    settings = [{"x": x, "y": y} for x, y in rng.rand(count, 2)]
    scored = [(each, noisy(**each)) for each in [settings[0], *settings]]
    scored.append(({"x": 0.5, "y": 0.5}, min(value for _, value in scored) - 0.001))
    trials = [outcome(number, *each) for number, each in enumerate(scored)]
    found = estimate(space_of(PLANE), LOWER, trials)
    assert LOWER.ranked(trials)[0] is trials[-1]
    assert bowl(**found.winner.params) < 0.05 < bowl(0.5, 0.5)
    assert trials[-1].value < found.score[1]


def test_whole_numbers_are_repeated_once_and_only_where_the_winner_is_estimated():
    def repeats(high, objectives):
        noisy, space = noisy_bowl(2), {name: {"low": 0, "high": high} for name in "xy"}
        trials = searched(lambda x, y: noisy(x / high, y / high), space, 36, objectives=objectives)
        found = estimate(space_of(space), objectives, trials)
        return 36 - len({tuple(each.params.values()) for each in trials}), bool(found.score)

    assert repeats(100, LOWER) == (1, True)
    assert repeats(5, LOWER) == repeats(100, Objectives.to("minimize")) == (0, False)


def test_pruned_trials_show_noise_and_do_not_shift_the_estimate():
    rng, noisy = RandomState(0), noisy_bowl(3)
    settings = [{"x": 0.8 + x / 20, "y": 0.3 + y / 20} for x, y in rng.randn(60, 2)]
    trials = [
        Trial(n, each, State.PRUNED, 5.0, curve=((1, 5.0),))
        if n % 2
        else Trial(n, each, State.COMPLETE, (value := noisy(**each)), curve=((1, 1.0), (2, value)))
        for n, each in enumerate([settings[0], *settings])
    ]
    found = estimate(space_of(PLANE), LOWER, trials)
    assert found.score[1] < bowl(**found.winner.params) < found.score[2] < 0.05


def test_the_best_score_of_a_rugged_objective_wins():
    def rugged(x, y):
        return bowl(x, y) + 0.05 * math.sin(90 * x) * math.sin(70 * y)

    for seed in range(2):
        found = estimate(space_of(PLANE), LOWER, trials := searched(rugged, PLANE, 30, seed))
        assert (found.winner, found.score) == (LOWER.ranked(trials)[0], None)


def test_more_trials_pay_until_the_optimum_is_found():
    def wide(**params):
        return sum(abs(each - 0.8) for each in params.values())

    space = space_of({f"x{i}": PLANE["x"] for i in range(10)})
    early = estimate(space, LOWER, searched(wide, space, 14))
    late = estimate(space_of(PLANE), LOWER, searched(bowl, PLANE, 30))
    assert (early.more_may_pay, late.more_may_pay) == (True, False)
    assert late.room < 0.01 < 0.5 < early.room


def test_a_run_names_its_estimated_winner_and_says_whether_to_go_on(tmp_path, hpsearch_cli, inline):
    def objective(x, y, seed):
        return bowl(x, y) + 0.05 * RandomState(seed).randn()

    search = {"trials": 40, "workers": 1}
    study = {
        "name": "noisy",
        "metric": "loss",
        "direction": "minimize",
        "space": PLANE,
        "search": search,
    }
    best = run_study(study, tmp_path / "run", function=objective).best
    assert best.estimate.low < bowl(**best.params) < best.estimate.high
    shown = " ".join(hpsearch_cli("show", tmp_path / "run").stdout.split())
    assert f"Trial {best.number} wins. Scores are noisy" in shown
    assert f" {best.number} * " in shown
    assert "More trials" in shown
    assert "More trials" in (tmp_path / "run" / "report.html").read_text()
