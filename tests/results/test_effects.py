"""Parameters' effects, on trials whose values follow a known formula."""

import numpy as np

from hpsearch.objective_kinds import KINDS
from hpsearch.results.effects import effects
from hpsearch.results.findings import Case, advise
from hpsearch.results.summary import Diagnostics
from hpsearch.spec.study import StudySpec
from hpsearch.trial import State, Trial

UNIT = {"low": 0.0, "high": 1.0}


def judge(space, trials):
    study = {"command": ["true"], "metric": "loss", "direction": "minimize", "space": space}
    spec = StudySpec.model_validate(study)
    found = effects(spec.space, trials, "minimize")
    advice = advise(Case(spec, KINDS["command"], trials, found, Diagnostics()))
    return found, [each.finding.evidence for each in advice if each.finding.kind == "no_effect"]


def test_a_parameter_that_pays_off_only_in_complete_trials_counts():
    trials = []
    for number, (rate, noise) in enumerate(np.random.default_rng(0).random((80, 2)).tolist()):
        state, value = (State.COMPLETE, 1 - noise) if rate > 0.8 else (State.PRUNED, 2 - rate)
        trials.append(Trial(number, {"rate": rate, "noise": noise}, state, value))
    found, idle = judge({"rate": UNIT, "noise": UNIT}, trials)
    assert found["noise"].importance > 0.25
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
