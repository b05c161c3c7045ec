"""How a search is shared between model families, and that each is pruned by its own trials."""

from collections import Counter

import pytest

from hpsearch.search.job import Decision, Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.scheduler import Scheduler
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.families import FamilySpace, qualified
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import PrunerSpec, SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial

LINE = {"x": Range(low=0, high=1, type="float")}
SPACE = FamilySpace({"a": Space(LINE, {}), "b": Space(LINE, {}, require=["x > 0.5"])})
LEAST = Objectives.to("minimize")


def searched(errors, seconds, space=SPACE, count=150, **search):
    """A family whose error is None fails."""
    sampler, trials = make_sampler(space, SearchSpec(sampler="random", **search), LEAST, 0), []
    while len(trials) < count and (params := sampler.suggest(len(trials), trials)):
        error, spent = errors[params["family"]], seconds[params["family"]]
        state = State.FAIL if error is None else State.COMPLETE
        trials.append(Trial(len(trials), params, state, error, seconds=spent))
    return trials


def time_share(trials):
    return sum(t.seconds for t in trials if t.params["family"] == "b") / sum(
        t.seconds for t in trials
    )


@pytest.mark.parametrize(
    ("error", "low", "high"),
    [(1, 0.45, 0.55), (1.04, 0.25, 0.4), (2, 0.05, 0.15), (0.5, 0.8, 0.95)],
)
def test_time_goes_to_the_family_that_pays_however_cheap_its_trials(error, low, high):
    trials = searched({"a": 1, "b": error}, {"a": 3, "b": 1})
    assert low < time_share(trials) < high
    assert all(map(SPACE.holds, (trial.params for trial in trials)))
    assert min(trial.params.get("b.x", 1) for trial in trials) > 0.5


@pytest.mark.parametrize(("left", "place"), [(60, 10), (9, None)])
def test_a_slow_family_waits_its_turn_and_begins_nothing_that_it_cannot_end(left, place):
    sampler, trials = make_sampler(SPACE, SearchSpec(sampler="random"), LEAST, 0), []
    sampler.expect({"a": 1, "b": 10.5})
    for number in range(12):
        params = sampler.suggest(number, trials, seconds=left)
        trials.append(Trial(number, params, State.COMPLETE, 1, seconds=1))
    assert next((t.number for t in trials if t.params["family"] == "b"), None) == place


def test_a_broken_family_gets_few_trials_though_it_fails_at_once():
    trials = searched({"a": 1, "b": None}, {"a": 3, "b": 0})
    assert 0 < sum(trial.state == State.FAIL for trial in trials) < 0.12 * len(trials)


@pytest.mark.parametrize("search", [{"trials": 20}, {"reproducible": True}])
def test_without_a_clock_starts_come_first_and_seconds_count_for_nothing(search):
    start = [qualified("b", {"x": x}) for x in (0.6, 0.7, 0.8)]
    one, other = (
        [t.params for t in searched({"a": 1, "b": 1}, seconds, count=20, start=start, **search)]
        for seconds in ({"a": 9, "b": 1}, {"a": 1, "b": 9})
    )
    assert one == other and one[:3] == start
    assert Counter(each["family"] for each in one) == {"a": 10, "b": 10}


def test_the_others_go_on_when_one_family_is_used_up():
    parts = {"a": Space({}, {}), "b": Space({"x": Choices(values=[1, 2, 3])}, {})}
    trials = searched({"a": 1, "b": 5}, {"a": 1, "b": 1}, space := FamilySpace(parts))
    assert sorted(space.key(t.params) for t in trials) == sorted(map(space.key, space.grid()))


def test_a_trial_is_pruned_only_against_its_own_family():
    pruner = PrunerSpec(startup=1, warmup=1)
    start = [qualified(name, {"x": x}) for x in (0.6, 0.7) for name in "ab"]
    search = SearchSpec(trials=4, start=start)
    families = {"a": (pruner, 3), "b": (pruner, 3)}
    scheduler = Scheduler(SearchPlan(SPACE, search, LEAST, 0, None, families=families))
    for value in (1, 10):
        number = scheduler.begin().number
        assert scheduler.on_result(number, Progress(1, value)) == Decision.CONTINUE
        scheduler.on_result(number, Result(value))
    decisions = [scheduler.on_result(scheduler.begin().number, Progress(1, 5)) for _ in "ab"]
    assert decisions == [Decision.STOP, Decision.CONTINUE]
