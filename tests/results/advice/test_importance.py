"""Parameters' effects, on trials whose values follow a known formula."""

import numpy as np
import pytest

from hpsearch.objectives.command.objective import CommandKind
from hpsearch.results.advice.findings import SearchFacts, suggestions
from hpsearch.results.advice.importance import hyperparameter_importance
from hpsearch.results.summary import Diagnostics
from hpsearch.search.samplers.base import make_sampler
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial

UNIT = {"low": 0.0, "high": 1.0}


def spec_of(space, sampler="tpe"):
    study = {"command": ["true"], "metric": "loss", "direction": "minimize", "space": space}
    return StudySpec.model_validate(study | {"search": {"sampler": sampler}})


def searched(loss, names, count, noise, seed, sampler):
    space = dict.fromkeys(names, UNIT)
    spec, rng, trials = spec_of(space, sampler), np.random.default_rng(seed), []
    source = make_sampler(Space(spec.space, {}), spec.search, spec.objectives, seed)
    for number in range(count):
        params = source.suggest(number, trials)
        value = loss(np.array(list(params.values()))) + noise * rng.normal()
        trials.append(Trial(number, params, State.COMPLETE, float(value)))
    return space, trials


def judge(space, trials, kind="no_effect"):
    spec = spec_of(space)
    found = hyperparameter_importance(spec.space, trials, "minimize")
    advice = suggestions(SearchFacts(spec, CommandKind, trials, found, Diagnostics()))
    return found, [each.finding.evidence for each in advice if each.finding.kind == kind]


def test_a_parameter_that_pays_off_only_in_complete_trials_counts():
    trials = []
    for number, (rate, noise) in enumerate(np.random.default_rng(0).random((80, 2)).tolist()):
        state, value = (State.COMPLETE, 1 - noise) if rate > 0.8 else (State.PRUNED, 2 - rate)
        trials.append(Trial(number, {"rate": rate, "noise": noise}, state, value))
    found, idle = judge({"rate": UNIT, "noise": UNIT}, trials)
    assert found["noise"].share > 0.25
    assert not idle


def test_a_choice_is_called_idle_only_if_its_values_were_all_given_a_chance():
    def idle(every):
        trials = [
            Trial(number, {"x": x, "size": 1 + (number % every == 0)}, State.COMPLETE, x)
            for number, x in enumerate(np.random.default_rng(0).random(60).tolist())
        ]
        return judge({"x": UNIT, "size": [1, 2]}, trials)[1]

    assert idle(every=2)[0].startswith("size made no difference")
    assert not idle(every=20)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["random", "tpe"])
@pytest.mark.parametrize(
    ("loss", "names", "count", "noise"),
    [
        (lambda x: np.square(x - 0.4).sum(), "abcdef", 25, 0.1),
        (lambda x: 4 * (x[0] - 0.5) * (x[1] - 0.5) + x[2], "abc", 60, 0.05),
    ],
)
def test_an_effect_that_is_only_unproven_is_not_denied(loss, names, count, noise, sampler):
    assert not any(judge(*searched(loss, names, count, noise, s, sampler))[1] for s in range(5))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["random", "tpe"])
def test_an_inert_parameter_is_named_once_the_trials_show_it(sampler):
    runs = (searched(lambda x: x[0] + x[1], "abc", 80, 0.05, seed, sampler) for seed in range(5))
    named = [each.partition(" made")[0] for run in runs for each in judge(*run)[1]]
    assert set(named) == {"c"} and len(named) >= 4


@pytest.mark.slow
def test_noise_points_to_no_edge():
    runs = (searched(lambda x: 0, "abcd", 25, 1, seed, "tpe") for seed in range(8))
    assert not any(judge(*run, "edge")[1] for run in runs)


def test_divergence_is_blamed_on_the_rate_only_if_it_comes_at_high_ones():
    def evidence(diverges):
        trials = [
            Trial(n, {"lr": n / 30}, State.FAIL, diverged=True)
            if diverges(n)
            else Trial(n, {"lr": n / 30}, State.COMPLETE, 1.0)
            for n in range(30)
        ]
        return judge({"lr": UNIT}, trials, "diverged")[1][0]

    assert "all with lr of 0.8 or more" in evidence(lambda n: n >= 24)
    assert "not clearly for a high lr" in evidence(lambda n: n % 4 == 1)
