"""The index and its table, against plain Python on all the trials."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from hpsearch.service.trial_index import TrialIndex, standing
from hpsearch.service.web.trial_table import TableQuery, TrialTable
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import RECORDED, State, Trial

AIMS = Objectives(["loss", "size"], ["minimize", "maximize"], {"size": {"max": 7}})


def grown(rng, trials):
    """Some trials begin, and some that had begun end."""
    for number in range(len(trials), len(trials) + rng.randrange(12)):
        params = {"x": rng.randrange(9), "state": rng.choice(["b", "a", [1, 2], 0.5])}
        params = {name: each for name, each in params.items() if rng.random() < 0.9}
        trials = [*trials, Trial(number, params, State.RUNNING)]
    return [t if t.is_finished or rng.random() < 0.3 else ended(rng, t) for t in trials]


def ended(rng, trial):
    state = rng.choice([*State, State.COMPLETE, State.COMPLETE])
    if state not in (State.COMPLETE, State.PRUNED):
        return replace(trial, state=state, reason="No Memory\nleft" * (state == State.FAIL))
    scores = {"value": rng.randrange(20) / 4, "details": {RECORDED: {"size": rng.randrange(10)}}}
    return replace(trial, state=state, set_aside="why" * (rng.random() < 0.1), **scores)


def shown(index, **query):
    pages = range(1, TrialTable(index, index.ranked, TableQuery(**query)).pages + 1)
    tables = [TrialTable(index, index.ranked, TableQuery(**query, page=page)) for page in pages]
    return [row.trial.number for table in tables for row in table.rows]


@pytest.mark.parametrize("seed", range(4))
def test_an_index_that_follows_a_study_equals_a_fresh_look(seed):
    rng, trials, index = random.Random(seed), [], TrialIndex(AIMS)
    for _ in range(14):
        trials = grown(rng, trials)
        assert index.follow(trials)
        ranked = [trial.number for trial in AIMS.ranked(trials)]
        assert index.front == AIMS.front(trials)
        assert +index.counts == Counter(standing(trial, AIMS) for trial in trials)
        assert shown(index) == ranked + [t.number for t in trials[::-1] if t.number not in ranked]
        assert set(index.records()) == {
            n for i, n in enumerate(ranked) if n <= min(ranked[: i + 1])
        }
        scored = sorted((t for t in trials if t.value is not None), key=lambda t: -t.value)
        assert shown(index, sort="loss", down=True)[: len(scored)] == [t.number for t in scored]
    order = [0.5, [1, 2], "a", "b"]
    mixed = [trial for trial in trials if "state" in trial.params]
    mixed.sort(key=lambda trial: order.index(trial.params["state"]))
    assert shown(index, sort="params_state")[: len(mixed)] == [trial.number for trial in mixed]
    filters = {
        "x>=3 and x < 6": lambda t: 3 <= t.params.get("x", -1) < 6,
        "params_state = [1,2]": lambda t: t.params.get("state") == [1, 2],
        "params_state != 0.5 and x == 2": lambda t: (
            t.params.get("state") != 0.5 and t.params.get("x") == 2
        ),
        "no memory": lambda t: t.state == State.FAIL,
    }
    for where, rule in filters.items():
        assert shown(index, where=where, sort="trial") == [t.number for t in trials if rule(t)]
    assert len(shown(index, state="pruned")) == index.counts["pruned"] > 0
    assert (
        "no column called 'y'" in TrialTable(index, index.ranked, TableQuery(where="y < 1")).mistake
    )
    assert "needs a number" in TrialTable(index, index.ranked, TableQuery(where="x < a")).mistake
    changed = [replace(t, set_aside="now") if t.number == ranked[0] else t for t in trials]
    assert not index.follow(changed) and not index.follow(trials[:-1])
